package settings

import (
	"encoding/json"
	"fmt"
	"image"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kong"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/qapi"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

func writeFile(t testing.TB, path, text string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

type command struct {
	Device Device `embed:""`
}

func resolveArgs(args ...string) (*Settings, error) {
	var c command
	if _, err := kong.Must(&c, Switches).Parse(args); err != nil {
		return nil, err
	}
	return c.Device.Resolve()
}

func TestCommandLineBeatsVMFileBeatsHostFile(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("XDG_CONFIG_HOME", dir)
	writeFile(t, dir+"/nereid/nereid.conf", "hostmem = 1G\noutputs = 2\nrefresh-rate = 75\nvirgl = on\nvenus = yes\nplugin = a,b\nhang-timeout = 90")
	writeFile(t, dir+"/nereid/vm/win 11.conf", "\ufeffoutputs = 3\r\nrefresh-rate = 90\r\nvenus = off\r\nshader-cache = cache # beside this file\r\nqmp = OFF\r\n")
	s, err := resolveArgs("--vm=win 11", "--refresh-rate", "60", "--virgl=off", "--plugin=c", "--plugin", "d e", "--context-memory=1.5g")
	if err != nil {
		t.Fatal(err)
	}
	cfg, err := s.Server("")
	if err != nil {
		t.Fatal(err)
	}
	d, r := cfg.Device, cfg.Renderers
	if d.HostMemory != 1<<30 || d.Outputs != 3 || d.RefreshRate != 60 || d.Limits.ContextMemory != 3<<29 || d.Limits.HangTimeout != 90*time.Second ||
		r.Virgl || r.Venus || r.ShaderCache != dir+"/nereid/vm/cache" || cfg.QMP != "off" ||
		!reflect.DeepEqual(r.Programs, [][]string{{"a", "b"}, {"c"}, {"d e"}}) {
		t.Errorf("got %+v", cfg)
	}
	if s, err := resolveArgs("--vm=win 11", "--config=none"); err != nil || s.Outputs != 1 {
		t.Errorf("with no files: %+v, %v", s, err)
	}
}

func TestPaths(t *testing.T) {
	t.Setenv("HOME", "/home/u")
	for typed, want := range map[string]string{
		"qmp=a": "/d/a", "qmp=~/a": "/home/u/a", "qmp=/a": "/a", "qmp=OFF": "off", "qmp=": "", "dxvk=off": "/d/off",
		"qmp=$HOME/a": "/home/u/a", "shader-cache=${HOME}/a": "/home/u/a", "dxvk=~": "/home/u", "metrics=unix:$HOME/m": "unix:/home/u/m",
		"metrics=unix:m": "unix:/d/m", "metrics=unix:~/m": "unix:/home/u/m", "metrics=a/m": "unix:/d/a/m", "metrics=[::1]:9477": "[::1]:9477",
		"plugin=p,a/b": "p,a/b", "plugin=a:b/p": "/d/a:b/p", "plugin=~/p,--in=a/../b/": "/home/u/p,--in=a/../b/",
	} {
		key, value, _ := strings.Cut(typed, "=")
		if got := argument(settingFlags()[key], value, "/d"); got != "--"+key+"="+want {
			t.Errorf("%s became %s, want %s", typed, got, want)
		}
	}

	var c command
	if _, err := kong.Must(&c).Parse([]string{"--config=conf", "--dxvk=lib", "--qmp=~/q"}); err != nil {
		t.Fatal(err)
	}
	for dir, want := range map[string]string{"": "--config=conf --dxvk=lib --qmp=/home/u/q", "/d": "--config=/d/conf --dxvk=/d/lib --qmp=/home/u/q"} {
		if got := strings.Join(c.Device.Forward(dir), " "); got != want {
			t.Errorf("from %q the flags are %s", dir, got)
		}
	}
}

func TestBadFileNamesItsLine(t *testing.T) {
	for line, want := range map[string]string{
		"context-memroy = 4G":              `:2: unknown key "context-memroy"; the nearest is "context-memory"`,
		"hostmem = 3G":                     ":2: --hostmem must be a power of two",
		"wire-version = 3":                 ":2: --wire-version must be one of",
		"virgl = maybe":                    ":2: --virgl",
		"qmp = On":                         ":2: --qmp takes a path or off",
		"shader-cache = no":                ":2: --shader-cache takes a path or off",
		"metrics = 9477":                   ":2: --metrics",
		"contexts = 0":                     ":2: the limit contexts",
		"shader-cache = $XDG_CACHE_HOME/a": `:2: --shader-cache: "$XDG_CACHE_HOME" is not expanded`,
		"qmp = /run/user/${UID}/q":         `:2: --qmp: "${UID}" is not expanded`,
		"dxvk = ~other/lib":                `:2: --dxvk: "~other" is not expanded`,
		strings.Repeat("plugin = a\n", 65): ":66: plugin may be given 64 times at most",
		"resolution = 1080p":               `:2: --resolution: "1080p" is not a size in pixels`,
		"resolution = 19200x1080":          `:2: --resolution: "19200x1080" is not a size in pixels up to 16384x16384`,
		"outputs =":                        ":2: --outputs",
	} {
		file := writeFile(t, t.TempDir()+"/conf", "# settings\n"+line)
		if _, err := resolveArgs("--config=" + file); err == nil || !strings.HasPrefix(err.Error(), file+want) {
			t.Errorf("%s: got %v", line, err)
		}
	}
}

func TestResolutionReachesTheDevice(t *testing.T) {
	for _, typed := range []string{"2560x1440", "2560 X 1440", "2560×1440"} {
		s, err := resolveArgs("--config=none", "--resolution="+typed)
		if err != nil {
			t.Fatal(err)
		}
		if cfg, err := s.Server(""); err != nil || cfg.Device.Resolution != image.Pt(2560, 1440) {
			t.Errorf("%q gave %v, %v", typed, cfg.Device.Resolution, err)
		}
	}
}

func TestADollarSignInAFolderThatExistsIsKept(t *testing.T) {
	folder := filepath.Dir(writeFile(t, t.TempDir()+"/$work/file", ""))
	if s, err := resolveArgs("--config=none", "--shader-cache="+folder+"/new"); err != nil || s.ShaderCache != folder+"/new" {
		t.Errorf("got %+v, %v", s, err)
	}
	if _, err := resolveArgs("--config=none", "--shader-cache="+folder+"s/new"); err == nil {
		t.Error("a variable in a flag was taken as a folder's name")
	}
}

// longFile has that many settings, of which the last two set 2 outputs and 7 contexts.
func longFile(tb testing.TB, lines int) string {
	var text strings.Builder
	for i := range lines/2 - 1 {
		fmt.Fprintf(&text, "outputs = %d\ncontexts = %d\n", 1+i%16, 1+i)
	}
	return writeFile(tb, tb.TempDir()+"/conf", text.String()+"outputs = 2\ncontexts = 7\n")
}

func TestOverriddenLinesLeaveNothingBehind(t *testing.T) {
	s, err := resolveArgs("--config=" + longFile(t, 1000))
	if err != nil || !slices.Equal(s.Args(), []string{"--outputs=2", "--contexts=7"}) || s.Outputs != 2 {
		t.Errorf("got %.200v, %v", s, err)
	}
}

func BenchmarkLongFile(b *testing.B) {
	for _, lines := range []int{1000, 10000} {
		b.Run(fmt.Sprint(lines, " lines"), func(b *testing.B) {
			file := longFile(b, lines)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := resolveArgs("--config=" + file); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestEveryLimitOfTheDeviceIsASetting(t *testing.T) {
	var members map[string]float64
	encoded, err := json.Marshal(qapi.LimitsOf(device.DefaultLimits()))
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(encoded, &members); err != nil {
		t.Fatal(err)
	}
	var args []string
	for name := range members {
		args = append(args, "--"+name+"=2097152")
	}
	s, err := resolveArgs(append(args, "--config=none")...)
	if err != nil {
		t.Fatal(err)
	}
	cfg, err := s.Server("")
	if err != nil {
		t.Fatal(err)
	}
	for field, value := range reflect.ValueOf(cfg.Device.Limits).Fields() {
		if !slices.Contains([]string{"2097152", (2097152 * time.Second).String()}, fmt.Sprint(value)) {
			t.Errorf("no flag sets %s", field.Name)
		}
	}
}

func TestManualHasEverySetting(t *testing.T) {
	manual, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "configuration.md"))
	if err != nil {
		t.Fatal(err)
	}
	for key := range settingFlags() {
		if !strings.Contains(string(manual), "`"+key+"`") {
			t.Errorf("the manual lacks %s", key)
		}
	}
}
