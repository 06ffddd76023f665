package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/operator/exit"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

// account gives a test's programs their own folders for sockets, caches and settings.
type account struct {
	t   *testing.T
	dir string
}

func newAccount(t *testing.T) account { return account{t, testenv.TempDir(t)} }

func (a account) command(args ...string) *exec.Cmd {
	cmd := exec.Command(testenv.Program(a.t, "nereid"), args...)
	cmd.Dir = a.dir
	cmd.Env = append(os.Environ(), "XDG_RUNTIME_DIR="+a.dir, "XDG_CACHE_HOME="+a.dir, "XDG_CONFIG_HOME="+a.dir)
	return cmd
}

// expect runs nereid to its end, and checks its exit status and output.
func (a account) expect(status int, want string, args ...string) string {
	a.t.Helper()
	p := vm.StartOnHost(a.t, "nereid", a.command(args...))
	if got := p.Wait(a.t); got != status || !strings.Contains(p.Output(), want) {
		a.t.Errorf("nereid %q ended with %d, want %d and %q:\n%s", args, got, status, want, p.Output())
	}
	return p.Output()
}

func (a account) serve(args ...string) *vm.HostProcess {
	a.t.Helper()
	p := vm.StartOnHost(a.t, "the device", a.command(append([]string{"--d3d11=off"}, args...)...))
	p.Expect(a.t, "ready")
	return p
}

func (a account) expectFiles(want ...string) {
	a.t.Helper()
	entries, err := os.ReadDir(a.dir)
	var got []string
	for _, entry := range entries {
		got = append(got, entry.Name())
	}
	if err != nil || !slices.Equal(got, want) {
		a.t.Errorf("the folder holds %q, want %q (%v)", got, want, err)
	}
}

func (a account) dial(name string) *net.UnixConn {
	a.t.Helper()
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: a.dir + "/" + name})
	if err != nil {
		a.t.Fatal(err)
	}
	a.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// attachFrontEnd does what QEMU and a guest's driver do, and returns how to hang up.
func attachFrontEnd(t *testing.T, socket *net.UnixConn) (hangUp func()) {
	t.Helper()
	conn, err := frontend.Connect(socket, frontend.ConnOptions{})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := frontend.NewDriver(conn, frontend.DriverOptions{}); err != nil {
		t.Fatal(err)
	}
	return func() { _ = conn.Close() }
}

func sendSignal(t *testing.T, p *vm.HostProcess, s syscall.Signal) {
	t.Helper()
	if err := p.Signal(s); err != nil {
		t.Fatal(err)
	}
}

func TestConventions(t *testing.T) {
	a := newAccount(t)
	var caps struct {
		Type     string
		Features []string
	}
	if err := json.Unmarshal([]byte(a.expect(0, "", "--print-capabilities")), &caps); err != nil || caps.Type != "gpu" || !slices.Contains(caps.Features, "render-node") {
		t.Errorf("the capabilities are %+v, %v", caps, err)
	}
	a.expect(0, "nereid 0.", "--version")
	a.expect(0, "--socket-path=PATH    ", "--help")
	a.expect(0, "--dry-run", "help", "run")
	for _, shell := range []string{"bash", "zsh", "fish"} {
		a.expect(0, "complete", "completion", "-c", shell)
	}
	for line, want := range map[string]string{"nereid doc": "doctor", "nereid ctl query-con": "query-contexts", "nereid --wire": "--wire-version"} {
		cmd := a.command()
		cmd.Env = append(cmd.Env, "COMP_LINE="+line)
		if out, err := cmd.Output(); string(out) != want+"\n" {
			t.Errorf("%q completes to %q, %v", line, out, err)
		}
	}
}

func TestWrongFlagChangesNothing(t *testing.T) {
	a := newAccount(t)
	for flag, want := range map[string]string{
		"--hostmen=4G":          `did you mean "--hostmem"`,
		"--hostmem=3G":          "power of two",
		"--hostmem=4X":          "not a size",
		"--outputs=17":          "from 1 to 16",
		"--wire-version=3":      "must be one of",
		"--contexts=0":          "contexts must be from 1",
		"--context-memory=4096": "not 4096 bytes; give a unit",
		"--metrics=9477":        "HOST:PORT",
		"--qmp=on":              "a path or off",
		"--fd=3":                "not both",
	} {
		a.expect(int(exit.Usage), want, "--socket-path=gpu", "--qmp=qmp", flag)
	}
	for flag, want := range map[string]string{
		"--render-node=missing": "is not a device",
		"--plugin=missing":      "is in neither",
		"--config=missing":      "no such file",
	} {
		a.expect(int(exit.Failure), want, "--socket-path=gpu", "--qmp=qmp", "--d3d11=off", flag)
	}
	a.expect(int(exit.Usage), "give --socket-path")
	a.expect(int(exit.Usage), `the nearest is "doctor"`, "docter")
	a.expect(int(exit.Usage), `the nearest is "contexts"`, "ctl", "--json", "contexs")
	a.expect(int(exit.Usage), "one of these commands: list, query-device", "ctl")
	a.expect(int(exit.Usage), "one of these commands: enable, disable\n", "libvirt")
	a.expect(int(exit.Failure), "not an open Unix stream socket", "--fd=99")
	a.expectFiles()
}

func TestSocketsOverADevicesLife(t *testing.T) {
	a := newAccount(t)
	stale, err := net.ListenUnix("unix", &net.UnixAddr{Name: a.dir + "/gpu"})
	if err != nil {
		t.Fatal(err)
	}
	stale.SetUnlinkOnClose(false)
	_ = stale.Close()

	p := a.serve("--socket-path=gpu", "--qmp=qmp", "--metrics=unix:metrics")
	for _, name := range []string{"gpu", "qmp", "metrics"} {
		if info, err := os.Stat(a.dir + "/" + name); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("%s: %v, %v", name, info, err)
		}
	}
	a.expect(int(exit.Failure), "gpu is in use", "--socket-path=gpu", "--qmp=other")
	a.expect(int(exit.Failure), "qmp is in use", "--socket-path=other", "--qmp=qmp")

	// Neither silence nor nonsense takes QEMU's place.
	a.dial("gpu")
	_ = a.dial("gpu").Close()
	if _, err := io.WriteString(a.dial("gpu"), "GET / HTTP/1.0\r\n\r\n"); err != nil {
		t.Fatal(err)
	}
	p.Expect(t, "waiting for another")
	defer attachFrontEnd(t, a.dial("gpu"))()

	client := http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return a.dial("metrics"), nil }}}
	response, err := client.Get("http://nereid/metrics")
	if err != nil {
		t.Fatal(err)
	}
	body, err := io.ReadAll(response.Body)
	if err = errors.Join(err, response.Body.Close()); err != nil || !strings.Contains(string(body), "\nnereid_contexts 0\n") {
		t.Errorf("the metrics are %s, %v", body, err)
	}

	sendSignal(t, p, syscall.SIGTERM)
	p.Succeed(t)
	a.expectFiles()
}

func TestQEMUGoingAway(t *testing.T) {
	a := newAccount(t)
	once := a.serve("--socket-path=gpu")
	attachFrontEnd(t, a.dial("gpu"))()
	once.Succeed(t)

	again := a.serve("--socket-path=gpu", "--qmp=qmp", "--keep-listening", "--log-format=json")
	attachFrontEnd(t, a.dial("gpu"))()
	attachFrontEnd(t, a.dial("gpu"))()
	top := vm.StartOnHost(t, "nereid top", a.command("top", "--qmp=qmp", "-d10ms"))
	top.Expect(t, "0 contexts")
	a.expect(0, "", "ctl", "--qmp=qmp", "quit")
	top.Expect(t, "the device has ended")
	for line := range strings.Lines(again.Succeed(t)) {
		if !json.Valid([]byte(line)) {
			t.Errorf("logged %q", line)
		}
	}
	a.expectFiles()
}

// libvirt passes a connected socket, and leaves a pid file open.
func TestStartedAsLibvirtDoes(t *testing.T) {
	a := newAccount(t)
	name := filepath.Base(a.dir)
	name = name[:min(len(name), 19)]
	writeFile(t, a.dir+"/nereid/vm/"+name+".conf", "d3d11 = off\nrefresh-rate = 144\n")
	pidFile, err := os.Create(a.dir + "/7-" + name + "-ua-nereid-vhost-user-gpu.pid")
	if err != nil {
		t.Fatal(err)
	}
	near, far, err := unixfd.Pair(unixfd.Stream)
	if err != nil {
		t.Fatal(err)
	}
	cmd := a.command("--fd=3", "--render-node=/dev/null")
	cmd.ExtraFiles = []*os.File{far, pidFile}
	p := vm.StartOnHost(t, "the device", cmd)
	unixfd.Close(far, pidFile)
	hangUp := attachFrontEnd(t, near)

	a.expect(0, `"refresh-rate": 144`, "ctl", "--vm", name, "--json", "device")
	a.expect(0, name, "ctl", "list")
	a.expect(0, name+": 0 contexts", "top", "--vm", name, "-n1", "-d10ms")
	a.expect(int(exit.Failure), "no VM named", "ctl", "--vm", name+"x", "stats")
	if _, err := os.Stat(a.dir + "/nereid/shaders/" + name); err != nil {
		t.Error(err)
	}
	hangUp()
	p.Succeed(t)
}

func TestDoctorFindsASessionsDomain(t *testing.T) {
	testenv.Program(t, "nereid-lab")
	a := newAccount(t)
	name := filepath.Base(a.dir)
	writeFile(t, a.dir+"/libvirt/qemu/"+name+".xml", `<domain><devices><emulator>/absent/qemu</emulator>
		<video><model><acceleration rendernode='/absent/node'/></model></video></devices></domain>`)
	writeFile(t, a.dir+"/nereid/vm/"+name+".conf", "d3d11 = off\nqmp = moved\n")
	a.serve("--vm", name, "--socket-path=gpu")
	out := a.expect(int(exit.Failure), "cure: run: nereid libvirt enable "+name+" --connect=qemu:///session\n", "doctor", "--vm", name)
	for _, want := range []string{"run as the VM's user", "cannot run /absent/qemu", "/absent/node is not a device", "its device runs as pid"} {
		if !strings.Contains(out, want) {
			t.Errorf("%q is not in:\n%s", want, out)
		}
	}
}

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
