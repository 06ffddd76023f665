// Package qemu attaches the device to QEMU: to a command line before it runs,
// or through QMP to a machine that is running.
package qemu

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Command is a QEMU command line. It may begin with a wrapper such as taskset.
type Command []string

// emulatorName leaves out files that are named after QEMU, such as its log.
var emulatorName = regexp.MustCompile(`^(qemu-system-\w+|qemu-kvm|kvm|` + PatchedProgram + `)$`)

// program returns the words up to and including QEMU's own name.
func (c Command) program() Command {
	for i, word := range c {
		base := filepath.Base(word)
		// "kvm" is also an accelerator and a group.
		isValue := strings.Contains(word, "=") || base == "kvm" && i > 0 && strings.HasPrefix(c[i-1], "-") && c[i-1] != "--"
		if emulatorName.MatchString(base) && !isValue {
			return slices.Clip(c[:i+1])
		}
	}
	return slices.Clip(c[:min(1, len(c))])
}

// find returns the index of each use of an option. QEMU takes one dash or two.
func (c Command) find(names ...string) []int {
	var found []int
	for i := len(c.program()); i < len(c); i++ {
		name, isOption := strings.CutPrefix(c[i], "-")
		name = strings.TrimPrefix(name, "-")
		if isOption && slices.Contains(names, name) {
			found = append(found, i)
		}
		if isOption && name == "append" {
			i++
		}
	}
	return found
}

func (c Command) has(name string) bool { return len(c.find(name)) > 0 }

// values returns the word after each use of an option.
func (c Command) values(names ...string) []string {
	var values []string
	for _, i := range c.find(names...) {
		if i+1 < len(c) {
			values = append(values, c[i+1])
		}
	}
	return values
}

// merged returns the properties of an option whose uses add up, the last winning.
func (c Command) merged(implied string, names ...string) properties {
	all := properties{}
	for _, value := range c.values(names...) {
		maps.Copy(all, parseProperties(value, implied))
	}
	return all
}

// machine returns the properties of -machine, in whose keys QEMU takes "_" for "-".
func (c Command) machine() properties {
	props := properties{}
	for key, value := range c.merged("type", "machine", "M") {
		props[strings.ReplaceAll(key, "_", "-")] = value
	}
	return props
}

// devices returns the properties of each -device.
func (c Command) devices() []properties {
	var all []properties
	for _, value := range c.values("device") {
		all = append(all, parseProperties(value, "driver"))
	}
	return all
}

// Name returns the guest's name, or "".
func (c Command) Name() string { return c.merged("guest", "name")["guest"] }

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// String returns the command as a shell would need it typed.
func (c Command) String() string {
	words := make([]string, len(c))
	for i, word := range c {
		if words[i] = word; !plainWord.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

type properties map[string]string

// parseProperties reads QEMU's "first,key=value" syntax, in which a doubled
// comma stands for itself, or its JSON form. implied is the key of the first value.
func parseProperties(text, implied string) properties {
	props := properties{}
	var members map[string]json.RawMessage
	if strings.HasPrefix(text, "{") && json.Unmarshal([]byte(text), &members) == nil {
		for key, raw := range members {
			value := string(raw)
			_ = json.Unmarshal(raw, &value) // Numbers and booleans stay as they are spelled.
			props[key] = value
		}
		return props
	}
	// An argument cannot hold a NUL, so that can stand in for a literal comma.
	for i, part := range strings.Split(strings.ReplaceAll(text, ",,", "\x00"), ",") {
		key, value, found := strings.Cut(strings.ReplaceAll(part, "\x00", ","), "=")
		switch {
		case found:
			props[key] = value
		case i == 0:
			props[implied] = key
		default:
			props[key] = "on"
		}
	}
	return props
}

// on reads a boolean property.
func (p properties) on(key string, otherwise bool) bool {
	value, ok := p[key]
	if !ok {
		return otherwise
	}
	return slices.Contains([]string{"on", "yes", "true", "y"}, value)
}

func escape(value string) string { return strings.ReplaceAll(value, ",", ",,") }
