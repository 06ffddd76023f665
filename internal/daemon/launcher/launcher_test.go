package launcher_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"
	"go.uber.org/goleak"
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
	goleak.VerifyTestMain(m)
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

// A logBuffer can be read while it is written.
type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func start(t *testing.T, mode sandbox.Mode, plugins ...launcher.Plugin) (*launcher.Launcher, *logBuffer) {
	t.Helper()
	return startWith(t, launcher.Config{Sandbox: mode, Plugins: plugins})
}

func startWith(t *testing.T, config launcher.Config) (*launcher.Launcher, *logBuffer) {
	t.Helper()
	log := new(logBuffer)
	l, err := launcher.Start(config, slog.New(slog.NewTextHandler(log, nil)))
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
	path := filepath.Join(testenv.TempDir(t), "gpu.sock")
	listener, err := net.Listen("unix", path)
	must(t, err)
	defer func() { _ = listener.Close() }()
	l, _ := startWith(t, launcher.Config{Plugins: []launcher.Plugin{plugin(t, "deaf")}, RemoveAtExit: []string{path}})
	p := open(t, l)
	defer p.Kill()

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

func TestFilesAreNewOrReplaceOnlyAPicture(t *testing.T) {
	l, _ := start(t, sandbox.Auto)
	dir := t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	const png = "\x89PNG\r\n\x1a\n"
	picture := func(text string, result error) func(io.Writer) error {
		return func(w io.Writer) error {
			_, err := io.WriteString(w, png+text)
			return errors.Join(err, result)
		}
	}
	f, err := l.Create(t.Context(), in("trace"))
	must(t, err)
	_, err = f.WriteString("calls")
	must(t, errors.Join(err, f.Close(), os.Symlink(dir, in("link"))))
	if f.Name() != in("trace") {
		t.Errorf("errors will call the file %q", f.Name())
	}
	must(t, l.WritePNG(t.Context(), in("shot.png"), picture("first", nil)))
	must(t, l.WritePNG(t.Context(), in("shot.png"), picture("second", nil)))
	if err := l.WritePNG(t.Context(), in("shot.png"), picture("half", unix.ENOSPC)); !errors.Is(err, unix.ENOSPC) {
		t.Errorf("a failed write gave %v", err)
	}

	for _, path := range []string{in("trace"), in("link"), in("link/new"), dir, "", strings.Repeat("x", 1<<20)} {
		if _, err := l.Create(t.Context(), path); err == nil {
			t.Errorf("created %.40q", path)
		}
		if l.WritePNG(t.Context(), path, picture("", nil)) == nil {
			t.Errorf("wrote a picture to %.40q", path)
		}
	}
	for name, want := range map[string]string{"trace": "calls", "shot.png": png + "second"} {
		text, readErr := os.ReadFile(in(name))
		info, statErr := os.Stat(in(name))
		must(t, errors.Join(readErr, statErr))
		if string(text) != want || info.Mode() != 0o600 {
			t.Errorf("%s holds %q with mode %v", name, text, info.Mode())
		}
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 3 {
		t.Errorf("the folder holds %v", entries)
	}
	if _, err := launcher.Start(launcher.Config{RemoveAtExit: []string{in("trace")}}, slog.Default()); err == nil {
		t.Error("a plain file was accepted for removal")
	}
}

func TestACrashNamesItsSignalAndIsLoggedAfterAFlood(t *testing.T) {
	l, log := start(t, sandbox.Auto, plugin(t, "flood", "deaf"))
	p := open(t, l)
	defer p.Kill()
	// The Go runtime catches this signal, and exits with status 2.
	must(t, unix.Kill(p.PID(), unix.SIGSEGV))
	err := p.Wait()
	var ending interface{ Signal() syscall.Signal }
	if !errors.As(err, &ending) || ending.Signal() != unix.SIGSEGV || !strings.Contains(err.Error(), "SIGSEGV") {
		t.Errorf("Wait returned %v", err)
	}
	if !strings.Contains(log.String(), `level=ERROR msg="renderer crash report"`) || !strings.Contains(log.String(), `text="SIGSEGV: segmentation violation"`) {
		t.Errorf("the log lacks the crash report:\n%s", log)
	}
}

func parentOf(t *testing.T, pid int) int {
	t.Helper()
	p, err := procfs.NewProc(pid)
	must(t, err)
	stat, err := p.Stat()
	must(t, err)
	return stat.PPID
}

func gone(pid int) func() bool {
	return func() bool { return errors.Is(unix.Kill(pid, 0), unix.ESRCH) }
}

func TestRenderersOutliveTheLauncherAndNewOnesStart(t *testing.T) {
	l, log := start(t, sandbox.Auto, plugin(t, "echo"))
	talker, stopped, leftOver := open(t, l), open(t, l), open(t, l)
	defer talker.Kill()
	defer leftOver.Kill()
	must(t, errors.Join(unix.Kill(stopped.PID(), unix.SIGSTOP), unix.Kill(leftOver.PID(), unix.SIGSTOP)))

	must(t, unix.Kill(parentOf(t, talker.PID()), unix.SIGKILL))
	testenv.Eventually(t, "the log to tell of the launcher's death", func() bool {
		return strings.Contains(log.String(), `the launcher has ended and is started again; running programs go on" cause="signal: killed (SIGKILL)"`)
	})
	fresh := open(t, l)
	defer fresh.Kill()
	for i, p := range []renderer.Process{talker, talker, fresh} {
		must(t, p.Conn().Send(&renderer.Ping{Seq: uint64(i + 1)}))
		testenv.Eventually(t, "a renderer's line", func() bool { return strings.Contains(log.String(), fmt.Sprint("ping ", i+1)) })
	}

	stopped.Kill()
	if stopped.Wait() == nil {
		t.Error("a killed renderer counts as having ended cleanly")
	}
	testenv.Eventually(t, "the end of a stopped renderer of the old launcher", gone(stopped.PID()))
	must(t, l.Close())
	if !gone(leftOver.PID())() {
		t.Error("a renderer of the old launcher has outlived the device")
	}
}

func TestARendererReachesOnlyItsProgramsShaderCache(t *testing.T) {
	cache := t.TempDir()
	l, _ := startWith(t, launcher.Config{Plugins: []launcher.Plugin{plugin(t, "cache")}, ShaderCache: cache})
	// run has a program add a file to its cache. It returns what that held, and the other caches that it could read.
	run := func(program string, others ...string) (folder, found string) {
		t.Helper()
		p, err := l.Source(0).(programSource).OpenFor(t.Context(), program)
		must(t, err)
		defer func() { p.Kill(); _ = p.Wait() }()
		must(t, p.Conn().Send(&renderer.Setup{Version: renderer.Version, Role: renderer.RoleContexts}))
		hello, err := p.Conn().ReceiveHello()
		must(t, err)
		for _, other := range others {
			must(t, p.Conn().Send(&renderer.Submit{Data: []byte(other)}))
			if m, err := p.Conn().Receive(); err != nil || !strings.Contains(m.(*renderer.Fault).Reason, "permission denied") {
				t.Errorf("%q reading %s got %v, %v", program, other, m, err)
			}
		}
		return hello.Name, hello.Description
	}
	game, _ := run("game.exe")
	for _, name := range []string{"game exe", "../../game.exe", "", strings.Repeat("\xff", 300)} {
		if folder, found := run(name, game+"/shader", filepath.Dir(game)); folder == game || found != "" || filepath.Dir(folder) != cache+"/programs" {
			t.Errorf("%q got the folder %s, which holds %q", name, folder, found)
		}
	}
	if folder, found := run("game.exe"); folder != game || found != "compiled" {
		t.Errorf("the program's second run got %s, which holds %q", folder, found)
	}
}

type programSource interface {
	OpenFor(context.Context, string) (renderer.Process, error)
}
