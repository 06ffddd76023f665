package settings

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/nereid-gpu/nereid/internal/daemon/metrics"
)

var (
	onWords  = []string{"on", "yes", "true", "1"}
	offWords = []string{"off", "no", "false", "0"}
	// switchWords are never taken for the name of a file where a path can be turned off.
	switchWords = slices.Concat(onWords, offWords, []string{"none", "auto"})
)

// Switches makes a parser take QEMU's on and off, which kong does not know.
var Switches = kong.KindMapper(reflect.Bool, switchMapper{})

type switchMapper struct{}

func (switchMapper) IsBool() bool { return true }

func (switchMapper) Decode(ctx *kong.DecodeContext, target reflect.Value) error {
	word := onWords[0]
	if ctx.Scan.Peek().Type == kong.FlagValueToken {
		word = strings.ToLower(ctx.Scan.Pop().String())
	}
	if !slices.Contains(onWords, word) && !slices.Contains(offWords, word) {
		return fmt.Errorf("%.60q is neither on nor off", word)
	}
	target.SetBool(slices.Contains(onWords, word))
	return nil
}

// argument returns --name=value, with the value in the one spelling that the
// device takes. Unless dir is empty, a relative path is made to start there.
func argument(flag *kong.Flag, value, dir string) string {
	lower := strings.ToLower(value)
	switch kind := flag.Tag.Get("file"); {
	case flag.Enum != "", strings.HasSuffix(flag.PlaceHolder, "|off") && slices.Contains(switchWords, lower):
		value = lower
	case kind == "address":
		if path, _ := metrics.SocketPath(value); path != "" { // check reports a bad address.
			value = "unix:" + StartAt(dir, path)
		}
	case kind == "program":
		if program, _, _ := strings.Cut(value, ","); strings.Contains(program, "/") {
			value = StartAt(dir, value)
		}
	case flag.Tag.Has("file"):
		value = StartAt(dir, value)
	}
	return "--" + flag.Name + "=" + value
}

// StartAt makes a relative path start at dir, unless dir is empty.
func StartAt(dir, path string) string {
	if path = ExpandHome(path); dir == "" || path == "" || filepath.IsAbs(path) {
		return path
	}
	return dir + "/" + path
}

var (
	leadingHome = regexp.MustCompile(`^(?:~|\$HOME|\$\{HOME\})(?:/|$)`)
	// variable matches a path up to the end of its first part that a shell would expand.
	variable = regexp.MustCompile(`^(?:~|.*?\$[A-Za-z_{(])[^/]*`)
)

// ExpandHome does what no shell does for a file's value, or for one after a flag's "=".
func ExpandHome(path string) string {
	if home, err := os.UserHomeDir(); err == nil && leadingHome.MatchString(path) {
		return home + path[len(strings.TrimSuffix(leadingHome.FindString(path), "/")):]
	}
	return path
}

// checkVariables refuses a path in which the user seems to expect more to be expanded, since the
// device would make a folder of that name. An absolute path that exists as it is written passes.
func checkVariables(flag *kong.Flag, value string) error {
	if !flag.Tag.Has("file") {
		return nil
	}
	path, _, _ := strings.Cut(strings.TrimPrefix(value, "unix:"), ",")
	start := variable.FindString(ExpandHome(path))
	if _, err := os.Lstat(start); start == "" || err == nil && filepath.IsAbs(start) {
		return nil
	}
	return fmt.Errorf("--%s: %.60q is not expanded; only ~ or $HOME at the start of a path is, if HOME is set, so write the path out",
		flag.Name, filepath.Base(start))
}
