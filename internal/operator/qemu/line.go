package qemu

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/nereid-gpu/nereid/internal/text/qemuargs"
)

// maxConfigSize bounds a -readconfig file. One with 10,000 devices has about 1 MiB.
const maxConfigSize = 16 << 20

// impliedKeys gives, for each option that is read here, the key of its first value.
var impliedKeys = map[string]string{
	"device": "driver", "object": "qom-type", "machine": "type", "m": "size", "name": "guest", "numa": "type",
	"net": "type", "nic": "type", "audio": "driver", "drive": "file", "display": "type", "chardev": "backend",
	"cpu": "model", "global": "driver", "spice": "port", "vga": "type", "mem-path": "path", "readconfig": "path",
}

// item is an option of the command line, or a section of a -readconfig file.
type item struct {
	// name is the option's. A section has the name of the option that does the same.
	name  string
	props qemuargs.Properties
	// An option has words, and a section has the file that it is in.
	words   []string
	in      *configFile
	dropped bool
	// reads is the file of a -readconfig option.
	reads *configFile
}

type configFile struct {
	groups   []string
	sections []*item
	// needsCopy is true if QEMU must get a copy, because the file was edited or cannot be read twice.
	needsCopy bool
}

func newItem(option qemuargs.Option) *item {
	it := &item{name: option.Name, words: slices.Clone(option.Words)}
	if it.name == "M" {
		it.name = "machine"
	}
	it.parse()
	return it
}

func newOption(name, value string) *item { return newItem(qemuargs.NewOption(name, value)) }

func (it *item) value() string { return qemuargs.Option{Words: it.words}.Value() }

func (it *item) parse() {
	if implied, isRead := impliedKeys[it.name]; isRead {
		it.props = qemuargs.ParseProperties(it.value(), implied)
	}
}

func (it *item) set(key, value string) {
	if it.in != nil {
		it.props[key], it.in.needsCopy = value, true
		return
	}
	it.words[1] = qemuargs.Set(it.value(), impliedKeys[it.name], key, value)
	it.parse()
}

// filter removes the properties for which keep is false.
func (it *item) filter(keep func(key string) bool) {
	if it.in != nil {
		maps.DeleteFunc(it.props, func(key, _ string) bool { return !keep(key) })
		it.in.needsCopy = true
		return
	}
	it.words[1] = qemuargs.Filter(it.value(), impliedKeys[it.name], keep)
	it.parse()
}

func (it *item) drop() {
	it.dropped = true
	if it.in != nil {
		it.in.needsCopy = true
	}
}

// Line is a QEMU command line together with the files that it names in -readconfig.
type Line struct {
	program qemuargs.Command
	// items are in the order in which QEMU reads them.
	items []*item
}

// Read parses a command line and reads its -readconfig files.
func Read(c qemuargs.Command) (*Line, error) {
	l := &Line{program: c.Program()}
	for _, option := range c.Options() {
		it := newItem(option)
		if it.props != nil && !option.HasValue() {
			return nil, fmt.Errorf("%s needs a value", option.Words[0])
		}
		l.items = append(l.items, it)
		if it.name != "readconfig" {
			continue
		}
		var err error
		if it.reads, err = readConfig(it.value()); err != nil {
			return nil, fmt.Errorf("-readconfig %s: %w", it.value(), err)
		}
		l.items = append(l.items, it.reads.sections...)
	}
	return l, nil
}

func readConfig(path string) (*configFile, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(io.LimitReader(f, maxConfigSize+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxConfigSize {
		return nil, fmt.Errorf("the file is over the limit of %d MiB", maxConfigSize>>20)
	}
	sections, err := qemuargs.ParseConfig(string(text))
	file := &configFile{needsCopy: !info.Mode().IsRegular()}
	for _, section := range sections {
		name := section.Group
		if name == "memory" {
			name = "m"
		}
		file.groups = append(file.groups, section.Group)
		file.sections = append(file.sections, &item{name: name, props: section.Properties, in: file})
	}
	return file, err
}

// all returns the options and sections that have one of these names.
func (l *Line) all(names ...string) []*item {
	var found []*item
	for _, it := range l.items {
		if !it.dropped && slices.Contains(names, it.name) {
			found = append(found, it)
		}
	}
	return found
}

func (l *Line) has(names ...string) bool { return l.all(names...) != nil }

// last returns the value of the last use of an option, or "".
func (l *Line) last(name string) string {
	if uses := l.all(name); uses != nil {
		return uses[len(uses)-1].value()
	}
	return ""
}

// merged returns the properties of an option whose uses add up. QEMU takes "_" for "-" in their keys.
func (l *Line) merged(name string) qemuargs.Properties {
	props := qemuargs.Properties{}
	for _, it := range l.all(name) {
		for key, value := range it.props {
			props[strings.ReplaceAll(key, "_", "-")] = value
		}
	}
	return props
}

// devices returns the devices in the order in which QEMU creates them: those in JSON come last.
func (l *Line) devices() []*item {
	devices := l.all("device")
	rank := func(it *item) int {
		if qemuargs.IsJSON(it.value()) {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(devices, func(a, b *item) int { return cmp.Compare(rank(a), rank(b)) })
	return devices
}

// Name returns the guest's name, or "".
func (l *Line) Name() string { return l.merged("name")["guest"] }

// Daemonizes says whether QEMU will go into the background once the VM has started.
func (l *Line) Daemonizes() bool { return l.has("daemonize") }

// LoadsState says whether QEMU is to continue a machine that was saved or is migrating.
// Proxmox's QEMU has the option -loadstate.
func (l *Line) LoadsState() bool { return l.has("incoming", "loadvm", "loadstate") }

// HasDevice says whether Nereid has been added to the line already.
func (l *Line) HasDevice() bool {
	return slices.ContainsFunc(l.all("chardev"), func(it *item) bool { return it.props["id"] == chardevID })
}

// Unchanged returns the command as it was typed. A -readconfig file that cannot
// be read twice, such as a pipe, is replaced by a copy.
func (l *Line) Unchanged() (qemuargs.Command, error) {
	var p Plan
	p.Command, p.copies = l.build()
	return p.Command, p.OpenCopies()
}

// build returns the command, and the text of each file that QEMU must get a copy
// of, by the index of the word that names the file.
func (l *Line) build() (qemuargs.Command, map[int]string) {
	command, copies := slices.Clone(l.program), map[int]string{}
	for _, it := range l.items {
		if it.dropped {
			continue
		}
		command = append(command, it.words...)
		if it.reads == nil || !it.reads.needsCopy {
			continue
		}
		var text strings.Builder
		for i, section := range it.reads.sections {
			if !section.dropped {
				text.WriteString(qemuargs.Section{Group: it.reads.groups[i], Properties: section.props}.String())
			}
		}
		copies[len(command)-1] = text.String()
	}
	return command, copies
}
