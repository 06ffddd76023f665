package main

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/nereid-gpu/nereid/internal/config"
	"github.com/nereid-gpu/nereid/internal/machine"
	"github.com/nereid-gpu/nereid/internal/server"
)

// deviceFlags belong to every command that starts a device.
type deviceFlags struct {
	VM     string `name:"vm" placeholder:"NAME" help:"The VM's name, which selects its configuration file, QMP socket and shader cache."`
	Config string `placeholder:"FILE|none" help:"Read this configuration file instead of the usual ones."`

	// Typed holds only the command line; resolve adds the files.
	Typed settings `embed:""`

	// given is the settings that were typed, each as --key=value.
	given []string
}

// AfterApply is called by kong once the command line has been parsed.
func (f *deviceFlags) AfterApply(parsed *kong.Context) error {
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
			f.given = append(f.given, "--"+step.Flag.Name+"="+value)
		}
		delete(known, step.Flag.Name)
	}
	return f.Typed.check()
}

func settingFlags() map[string]*kong.Flag {
	flags := map[string]*kong.Flag{}
	for _, flag := range kong.Must(&settings{}, kong.NoDefaultHelp()).Model.Flags {
		flags[flag.Name] = flag
	}
	return flags
}

func parseSettings(args []string) (*settings, error) {
	s := settings{args: args}
	if _, err := kong.Must(&s, kong.NoDefaultHelp()).Parse(args); err != nil {
		return nil, err
	}
	return &s, s.check()
}

// resolve returns the settings of the configuration files with the command line
// on top.
func (f *deviceFlags) resolve() (*settings, error) {
	files := []string{f.Config}
	switch f.Config {
	case "":
		files = machine.ConfigFiles(f.VM)
	case "none":
		files = nil
	}
	flags := settingFlags()
	var args, read []string
	for _, file := range files {
		lines, err := config.Read(file, slices.Sorted(maps.Keys(flags)))
		if f.Config == "" && errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		for _, line := range lines {
			arg := "--" + line.Key + "=" + flagValue(flags[line.Key], line)
			if _, err := parseSettings([]string{arg}); err != nil {
				return nil, line.Errorf("%w", err)
			}
			args = append(args, arg)
		}
		read = append(read, file)
	}
	s, err := parseSettings(append(args, f.given...))
	if err != nil {
		return nil, err
	}
	s.files = read
	return s, nil
}

// flagValue does for a file's value what a shell, or the current folder, would do for a flag's.
func flagValue(flag *kong.Flag, line config.Setting) string {
	value := line.Value
	switch lower := strings.ToLower(value); {
	case flag.IsBool() && (lower == "on" || lower == "off"):
		return fmt.Sprint(lower == "on")
	case flag.Enum != "", flag.Tag.Has("file") && lower == server.Off:
		return lower
	case !flag.Tag.Has("file") || value == "":
		return value
	}
	if rest, ok := strings.CutPrefix(value, "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	head, _, _ := strings.Cut(value, ",")
	if filepath.IsAbs(value) || (flag.Tag.Get("file") == "if-slash" && (!strings.Contains(head, "/") || strings.Contains(head, ":"))) {
		return value
	}
	return filepath.Dir(line.File) + "/" + value
}

// forward returns the flags that make another nereid process find the same settings.
func (f *deviceFlags) forward() []string {
	var args []string
	if f.VM != "" {
		args = append(args, "--vm="+f.VM)
	}
	if f.Config != "" {
		args = append(args, "--config="+f.Config)
	}
	return append(args, f.given...)
}
