// Package qemuargs reads QEMU's command line and its -readconfig files. The time
// that each function takes grows in proportion to the text.
package qemuargs

import (
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Command is a QEMU command line. It may begin with a wrapper such as taskset.
type Command []string

// emulatorName leaves out files that are named after QEMU, such as its log.
var emulatorName = regexp.MustCompile(`^(qemu-system-\w+|qemu-kvm|kvm|nereid-qemu)$`)

// IsEmulator says whether a program has one of the names under which QEMU is installed.
func IsEmulator(path string) bool { return emulatorName.MatchString(filepath.Base(path)) }

// Program returns the words up to and including QEMU's own name. If no word has
// such a name, it returns the first.
func (c Command) Program() Command {
	for i, word := range c {
		// "kvm" is also an accelerator and a group.
		isValue := strings.Contains(word, "=") ||
			filepath.Base(word) == "kvm" && i > 0 && strings.HasPrefix(c[i-1], "-") && c[i-1] != "--"
		if !isValue && IsEmulator(word) {
			return slices.Clip(c[:i+1])
		}
	}
	return slices.Clip(c[:min(1, len(c))])
}

// freeText lists the options whose value may itself begin with a dash.
var freeText = []string{"append", "name"}

// Options returns the options that follow the program.
//
// QEMU's options differ between versions and forks, so no table says which of
// them take a value. The word after an option counts as its value unless it
// begins with a dash. [Options.Words] gives the same words back either way.
func (c Command) Options() Options {
	var options Options
	for i := len(c.Program()); i < len(c); i++ {
		name, isOption := strings.CutPrefix(c[i], "-")
		option := Option{Words: c[i : i+1 : i+1]}
		if isOption {
			option.Name = strings.TrimPrefix(name, "-") // QEMU takes one dash or two.
			if i+1 < len(c) && (!strings.HasPrefix(c[i+1], "-") || slices.Contains(freeText, option.Name)) {
				option.Words = c[i : i+2 : i+2]
				i++
			}
		}
		options = append(options, option)
	}
	return options
}

// Name returns the guest's name, or "".
func (c Command) Name() string { return c.Options().Merged("guest", "name")["guest"] }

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

// Option is one option with its value, or a word that is neither.
type Option struct {
	// Name has no dashes. It is "" for a word that is no option, such as a disk image.
	Name string
	// Words is the option as it is typed.
	Words []string
}

// NewOption returns the option -name with a value.
func NewOption(name, value string) Option { return Option{name, []string{"-" + name, value}} }

// HasValue says whether a value follows the option.
func (o Option) HasValue() bool { return len(o.Words) > 1 }

// Value returns the option's value, or "".
func (o Option) Value() string {
	if !o.HasValue() {
		return ""
	}
	return o.Words[1]
}

// Options are options in the order in which QEMU reads them.
type Options []Option

// Words returns the options as they are typed.
func (s Options) Words() []string {
	var words []string
	for _, o := range s {
		words = append(words, o.Words...)
	}
	return words
}

// Has says whether an option with one of these names is present.
func (s Options) Has(names ...string) bool {
	return slices.ContainsFunc(s, func(o Option) bool { return slices.Contains(names, o.Name) })
}

// Values returns the value of each option that has one of these names.
func (s Options) Values(names ...string) []string {
	var values []string
	for _, o := range s {
		if o.HasValue() && slices.Contains(names, o.Name) {
			values = append(values, o.Value())
		}
	}
	return values
}

// Merged returns the properties of an option whose uses add up. The last use wins.
func (s Options) Merged(implied string, names ...string) Properties {
	all := Properties{}
	for _, value := range s.Values(names...) {
		maps.Copy(all, ParseProperties(value, implied))
	}
	return all
}
