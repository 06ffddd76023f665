package launcher_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/daemon/launcher"
	"github.com/nereid-gpu/nereid/internal/sys/sandbox"
	"github.com/nereid-gpu/nereid/internal/testenv"
	"github.com/nereid-gpu/nereid/renderer"
)

func TestMain(m *testing.M) {
	launcher.Main()
	if len(os.Args) > 2 && os.Args[1] == "plugin" {
		testPlugin(os.Args[2], os.Args[3:])
		os.Exit(0)
	}
	os.Exit(m.Run())
}

// plugin runs this test program as a plugin with one of testPlugin's behaviours.
func plugin(t *testing.T, args ...string) launcher.Plugin {
	t.Helper()
	program, err := os.Executable()
	must(t, err)
	return launcher.Plugin{Program: program, Args: append([]string{"plugin"}, args...), Policy: sandbox.Renderer("")}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start returns a launcher and its log, which may be read once a process has
// been waited for.
func start(t *testing.T, mode sandbox.Mode, plugins ...launcher.Plugin) (*launcher.Launcher, *bytes.Buffer) {
	t.Helper()
	log := new(bytes.Buffer)
	l, err := launcher.Start(launcher.Config{Sandbox: mode, Plugins: plugins}, slog.New(slog.NewTextHandler(log, nil)))
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l, log
}

func open(t *testing.T, l *launcher.Launcher) renderer.Process {
	t.Helper()
	p, err := l.Source(0).Open(t.Context())
	must(t, err)
	must(t, p.Conn().Send(&renderer.Setup{Version: renderer.Version, Role: renderer.RoleContexts}))
	_, err = p.Conn().ReceiveHello()
	must(t, err)
	return p
}

func TestProbeExplainsFailures(t *testing.T) {
	for _, c := range []struct {
		name       string
		plugin     launcher.Plugin
		error, log string
	}{
		{"missing program", launcher.Plugin{Program: "/no/such/plugin"}, "cannot run /no/such/plugin", ""},
		{"nobody listens", launcher.Plugin{Socket: filepath.Join(testenv.TempDir(t), "none")}, "must listen there", ""},
		{"refusal", plugin(t, "refuse"), "install the library", ""},
		{"early exit", plugin(t, "crash"), "ended before it announced itself", "my last words"},
	} {
		t.Run(c.name, func(t *testing.T) {
			l, log := start(t, sandbox.Auto, c.plugin)
			_, err := renderer.Probe(t.Context(), l.Source(0))
			if err == nil || !strings.Contains(err.Error(), c.error) || !strings.Contains(log.String(), c.log) {
				t.Errorf("error %v, want %q; log %q, want %q", err, c.error, log, c.log)
			}
		})
	}
}

func TestKillEndsAStoppedRenderer(t *testing.T) {
	l, _ := start(t, sandbox.Auto, plugin(t, "deaf"))
	p := open(t, l)
	must(t, unix.Kill(p.PID(), unix.SIGSTOP))
	p.Kill()
	if err := p.Wait(); err == nil || !strings.Contains(err.Error(), "killed") {
		t.Errorf("Wait returned %v, want a kill", err)
	}
}

func TestRenderersAndSocketsEndWithTheDevice(t *testing.T) {
	l, _ := start(t, sandbox.Auto, plugin(t, "deaf"))
	p := open(t, l)
	defer p.Kill()
	path := filepath.Join(testenv.TempDir(t), "gpu.sock")
	listener, err := net.Listen("unix", path)
	must(t, err)
	defer func() { _ = listener.Close() }()
	must(t, l.RemoveAtExit(t.Context(), path))

	must(t, l.Close())
	if err := unix.Kill(p.PID(), 0); !errors.Is(err, unix.ESRCH) {
		t.Errorf("the renderer is still there: %v", err)
	}
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the socket is still there: %v", err)
	}
}

func TestOutputFloodIsCut(t *testing.T) {
	l, log := start(t, sandbox.Auto, plugin(t, "flood"))
	_, err := renderer.Probe(t.Context(), l.Source(0))
	must(t, err)
	if n := strings.Count(log.String(), "\n"); n > floodLines/4 || !strings.Contains(log.String(), "output dropped") {
		t.Errorf("%d lines of output gave %d log lines, or no word of the dropped ones", floodLines, n)
	}
}

func TestConnectsToAListeningPlugin(t *testing.T) {
	path := filepath.Join(testenv.TempDir(t), "plugin.sock")
	listener, err := net.ListenUnix("unixpacket", &net.UnixAddr{Name: path})
	must(t, err)
	defer func() { _ = listener.Close() }()
	ended := make(chan error, 1)
	go func() {
		socket, err := listener.AcceptUnix()
		if err == nil {
			conn := renderer.NewConn(socket)
			defer func() { _ = conn.Close() }()
			_, _ = conn.Accept(func(renderer.Role) (renderer.Hello, error) { return renderer.Hello{Name: "listener"}, nil })
			_, err = conn.Receive()
		}
		ended <- err
	}()
	l, _ := start(t, sandbox.Auto, launcher.Plugin{Socket: path})
	got, err := renderer.Probe(t.Context(), l.Source(0))
	must(t, err)
	if got.Hello.Name != "listener" {
		t.Errorf("got %+v", got.Hello)
	}
	if err := <-ended; !errors.Is(err, io.EOF) {
		t.Errorf("the plugin saw %v after the probe, want the end of its socket", err)
	}
}

func TestCreateTakesOnlyPlainFiles(t *testing.T) {
	l, _ := start(t, sandbox.Auto)
	dir := t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	f, err := l.Create(context.Background(), in("shot.png"))
	must(t, err)
	_, err = f.WriteString("pixels")
	must(t, errors.Join(err, f.Close(), os.Symlink(in("shot.png"), in("link")), unix.Mkfifo(in("pipe"), 0o600)))

	for _, path := range []string{in("link"), in("pipe"), dir, in("no/such/folder"), "", strings.Repeat("x", 1<<20)} {
		if _, err := l.Create(t.Context(), path); err == nil {
			t.Errorf("created %.40q", path)
		}
	}
	text, err := os.ReadFile(in("shot.png"))
	must(t, err)
	info, err := os.Stat(in("shot.png"))
	must(t, err)
	if string(text) != "pixels" || info.Mode() != 0o600 {
		t.Errorf("the file holds %q with mode %v", text, info.Mode())
	}
	if err := l.RemoveAtExit(t.Context(), in("shot.png")); err == nil {
		t.Error("a plain file was accepted for removal")
	}
}
