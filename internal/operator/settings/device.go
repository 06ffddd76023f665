package settings

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/nereid-gpu/nereid/internal/daemon/machine"
	"github.com/nereid-gpu/nereid/internal/text/config"
)

const noConfig = "none"

// Device holds the flags of every command that starts a device.
type Device struct {
	VM     string `name:"vm" placeholder:"NAME" help:"The VM's name, which selects its configuration file, QMP socket and shader cache."`
	Config string `placeholder:"FILE|none" help:"Read this configuration file instead of the usual ones."`

	// Typed holds only the command line; Resolve adds the files.
	Typed Settings `embed:""`

	given []typedSetting
}

type typedSetting struct {
	flag  *kong.Flag
	value string
}

// Set acts as if a setting had been typed last on the command line.
func (f *Device) Set(name, value string) {
	f.given = append(f.given, typedSetting{settingFlags()[name], value})
}

// arguments returns the settings that were typed. See argument for dir.
func (f *Device) arguments(dir string) []string {
	var args []string
	for _, s := range f.given {
		args = append(args, argument(s.flag, s.value, dir))
	}
	return args
}

// AfterApply is called by kong once the command line has been parsed.
func (f *Device) AfterApply(parsed *kong.Context) error {
	known := settingFlags()
	for _, step := range parsed.Path {
		if step.Flag == nil || known[step.Flag.Name] == nil {
			continue
		}
		values, repeated := step.Flag.Target.Interface().([]string)
		if !repeated {
			values = []string{fmt.Sprint(reflect.Indirect(step.Flag.Target))}
		}
		for _, value := range values {
			if err := checkVariables(known[step.Flag.Name], value); err != nil {
				return err
			}
			f.given = append(f.given, typedSetting{known[step.Flag.Name], value})
		}
		delete(known, step.Flag.Name)
	}
	_, err := newParser().parse(f.arguments("")...)
	return err
}

func settingFlags() map[string]*kong.Flag {
	flags := map[string]*kong.Flag{}
	for _, flag := range kong.Must(&Settings{}, kong.NoDefaultHelp()).Model.Flags {
		flags[flag.Name] = flag
	}
	return flags
}

// A parser turns arguments into settings. Making one takes far longer than using it.
type parser struct {
	kong     *kong.Kong
	settings Settings
}

func newParser() *parser {
	p := new(parser)
	p.kong = kong.Must(&p.settings, kong.NoDefaultHelp(), Switches)
	return p
}

// parse returns settings that are valid until the next call.
func (p *parser) parse(args ...string) (*Settings, error) {
	p.settings = Settings{args: args}
	if _, err := p.kong.Parse(args); err != nil {
		return nil, err
	}
	return &p.settings, p.settings.check()
}

// maxRepeats bounds a setting that adds up across lines. A plugin needs a capset id of its own.
const maxRepeats = 64

// readLines checks each line of a file. It adds the line to args, in place of any that it overrides.
func (p *parser) readLines(file string, args []string) ([]string, error) {
	flags := settingFlags()
	lines, err := config.Read(file, slices.Sorted(maps.Keys(flags)))
	for _, line := range lines {
		flag := flags[line.Key]
		arg := argument(flag, line.Value, filepath.Dir(file))
		if err := checkVariables(flag, line.Value); err != nil {
			return nil, line.Errorf("%w", err)
		}
		if _, err := p.parse(arg); err != nil {
			return nil, line.Errorf("%w", err)
		}
		prefix := "--" + line.Key + "="
		others := slices.DeleteFunc(slices.Clone(args), func(a string) bool { return strings.HasPrefix(a, prefix) })
		if !flag.IsSlice() {
			args = others
		} else if len(args)-len(others) == maxRepeats {
			return nil, line.Errorf("%s may be given %d times at most", line.Key, maxRepeats)
		}
		args = append(args, arg)
	}
	return args, err
}

// Resolve returns the settings of the configuration files with the command line
// on top.
func (f *Device) Resolve() (*Settings, error) {
	files := []string{ExpandHome(f.Config)}
	switch f.Config {
	case "":
		files = machine.ConfigFiles(f.VM)
	case noConfig:
		files = nil
	}
	p := newParser()
	var args, read []string
	for _, file := range files {
		more, err := p.readLines(file, args)
		if f.Config == "" && errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		args, read = more, append(read, file)
	}
	s, err := p.parse(append(args, f.arguments("")...)...)
	if err != nil {
		return nil, err
	}
	s.files = read
	return s, nil
}

// Forward returns the flags that make another nereid process find the same
// settings. If it has another working folder, dir must be this one's.
func (f *Device) Forward(dir string) []string {
	var args []string
	if f.VM != "" {
		args = append(args, "--vm="+f.VM)
	}
	if f.Config == noConfig {
		args = append(args, "--config="+noConfig)
	} else if f.Config != "" {
		args = append(args, "--config="+StartAt(dir, f.Config))
	}
	return append(args, f.arguments(dir)...)
}
