package machine

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nereid-gpu/nereid/internal/sys/listen"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

func TestAnyNameIsOnePathElement(t *testing.T) {
	dir := testenv.TempDir(t)
	t.Setenv("XDG_RUNTIME_DIR", dir)
	t.Setenv("XDG_CACHE_HOME", dir)
	long := strings.Repeat("ü", 100)
	for _, name := range []string{"Windows 11 für Spiele", "..", "../a", "..%2Fa", long + "1", long + "2", strings.Repeat("/", 80)} {
		path, err := Socket(name)
		if err != nil || filepath.Dir(path) != dir+"/nereid" {
			t.Fatalf("the socket of %q is %s, %v", name, path, err)
		}
		l, err := listen.Unix(path)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = l.Close() })
		if found, err := Find(name); found.Socket != path {
			t.Errorf("Find(%q) = %v, %v", name, found, err)
		}
		if cache, err := ShaderCache(name); filepath.Dir(cache) != dir+"/nereid/shaders" {
			t.Errorf("the cache of %q is %s, %v", name, cache, err)
		}
	}
}

func TestFolderThatOthersControlIsPassedOver(t *testing.T) {
	dir := t.TempDir()
	open, link, good := dir+"/open", dir+"/link", dir+"/good"
	for _, err := range []error{os.Mkdir(open, 0o700), os.Chmod(open, 0o777), os.Symlink(dir, link)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	if got, err := privateDir([]string{open, link, good}); got != good {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestChoose(t *testing.T) {
	all := []Running{{"a", "/1/a.qmp", 1}, {"b", "/1/b.qmp", 1}, {"b", "/2/b.qmp", 2}}
	for _, c := range []struct {
		name string
		from []Running
		want string
	}{
		{"", all[:1], "/1/a.qmp"}, {"a", all, "/1/a.qmp"}, {"", all, "choose one with --vm"},
		{"b", all, "several users"}, {"c", all[:1], `only "a"`}, {"", nil, "no running device"},
	} {
		got, err := choose(c.name, c.from)
		if err != nil {
			got.Socket = err.Error()
		}
		if !strings.Contains(got.Socket, c.want) {
			t.Errorf("%q among %v: got %s, want %s", c.name, c.from, got.Socket, c.want)
		}
	}
}

func TestOnlyAUsersOwnFolderIsSearched(t *testing.T) {
	prefix := t.TempDir() + "/nereid-"
	own := prefix + strconv.Itoa(os.Geteuid())
	for _, dir := range []string{own, own + "7", prefix + "x"} {
		if err := os.Mkdir(dir, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	if got := usersDirs(prefix + "*"); !slices.Equal(got, []string{own}) {
		t.Errorf("got %q", got)
	}
}

func TestConfigFilesGoFromGeneralToSpecific(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("XDG_CONFIG_HOME", dir)
	want := []string{"/etc/nereid/nereid.conf", dir + "/nereid/nereid.conf", "/etc/nereid/vm/w.conf", dir + "/nereid/vm/w.conf"}
	if got := ConfigFiles("w"); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestLibvirtName(t *testing.T) {
	spoken, err := os.Open(os.DevNull)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = spoken.Close() }()
	for file, want := range map[string]string{
		"12-win11-video0-vhost-user-gpu.pid":          "win11",
		"3-my-video1-box-video0-vhost-user-gpu.pid":   "my-video1-box",
		"3-my-ua-box-ua-nereid-vhost-user-gpu.pid":    "my-ua-box",
		"3-a-ua-gpu-1-vhost-user-gpu.pid":             "a",
		"3-win11-video0-vhost-user-gpu.pid.unrelated": "",
	} {
		f, err := os.Create(filepath.Join(t.TempDir(), file))
		if err != nil {
			t.Fatal(err)
		}
		if got := AwaitLibvirt(t.Context(), int(spoken.Fd())); got != want {
			t.Errorf("%s: got %q, want %q", file, got, want)
		}
		if err := f.Close(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestLongLibvirtNameComesFromQEMU(t *testing.T) {
	const short = "windows-11-developme"
	proc := t.TempDir()
	for id, name := range map[string]string{"1": short + "nt-a", "2": short + "nt-b"} {
		cmdline := "qemu\x00-name\x00guest=" + name + ",debug-threads=on\x00-object\x00file=/lib/domain-" + id + "-" + short + "/master-key.aes\x00"
		if err := os.Mkdir(filepath.Join(proc, id), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(proc, id, "cmdline"), []byte(cmdline), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for id, want := range map[string]string{"2": short + "nt-b", "3": short} {
		if got := fullName(proc, id, short); got != want {
			t.Errorf("domain %s: got %q, want %q", id, got, want)
		}
	}
}
