package settings

import (
	"encoding/json"
	"fmt"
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

func writeFile(t *testing.T, path, text string) string {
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
		"context-memroy = 4G": `:2: unknown key "context-memroy"; the nearest is "context-memory"`,
		"hostmem = 3G":        ":2: --hostmem must be a power of two",
		"wire-version = 3":    ":2: --wire-version must be one of",
		"virgl = maybe":       ":2: --virgl",
		"qmp = On":            ":2: --qmp takes a path or off",
		"shader-cache = no":   ":2: --shader-cache takes a path or off",
		"metrics = 9477":      ":2: --metrics",
		"contexts = 0":        ":2: the limit contexts",
		"outputs =":           ":2: --outputs",
	} {
		file := writeFile(t, t.TempDir()+"/conf", "# settings\n"+line)
		if _, err := resolveArgs("--config=" + file); err == nil || !strings.HasPrefix(err.Error(), file+want) {
			t.Errorf("%s: got %v", line, err)
		}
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
