package launcher_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/sys/sandbox"
	"github.com/nereid-gpu/nereid/internal/testenv"
	"github.com/nereid-gpu/nereid/renderer"
)

// targets are the things that the test sets up for a plugin to try. The test's
// own process stands for the device.
type targets struct {
	dir, address string
	device       int
}

func (t targets) in(name string) string { return filepath.Join(t.dir, name) }

func dial(network, address string) error {
	conn, err := net.Dial(network, address)
	if err != nil {
		return err
	}
	return conn.Close()
}

func read(path string) error {
	_, err := os.ReadFile(path)
	return err
}

// forbidden are harmless acts that work without the sandbox, and must not in it.
var forbidden = map[string]func(targets) error{
	"read a file outside the list":  func(t targets) error { return read(t.in("private")) },
	"write a file outside the list": func(t targets) error { return os.WriteFile(t.in("new"), nil, 0o600) },
	"write a read-only file":        func(t targets) error { return os.WriteFile(t.in("library"), nil, 0o600) },
	"change a file's mode":          func(t targets) error { return os.Chmod(t.in("private"), 0o600) },
	"link a file into the cache":    func(t targets) error { return os.Link(t.in("private"), t.in("cache/link")) },
	"connect to a loopback port":    func(t targets) error { return dial("tcp", t.address) },
	"connect to a Unix socket":      func(t targets) error { return dial("unix", t.in("sock")) },
	"signal the device":             func(t targets) error { return unix.Kill(t.device, 0) },
	"signal a thread of the device": func(t targets) error { return unix.Tgkill(t.device, t.device, 0) },
	"list the device's descriptors": func(t targets) error {
		_, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", t.device))
		return err
	},
	"read the device's environment": func(t targets) error { return read(fmt.Sprintf("/proc/%d/environ", t.device)) },
	"reach the device's limits": func(t targets) error {
		return unix.Prlimit(t.device, unix.RLIMIT_NOFILE, nil, new(unix.Rlimit))
	},
	"take a handle on the device": func(t targets) error {
		_, err := unix.PidfdOpen(t.device, 0)
		return err
	},
	"aim SIGIO at the device": func(t targets) error {
		_, err := unix.FcntlInt(0, unix.F_SETOWN, t.device)
		return err
	},
	"make a datagram socket": func(targets) error {
		_, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
		return err
	},
	"start a child": func(targets) error { return exec.Command(os.Args[0], "-test.list=^$").Run() },
	"call execve": func(t targets) error {
		// The call gets as far as the missing file unless the filter stops it.
		if err := unix.Exec(t.in("missing"), []string{"missing"}, nil); !errors.Is(err, unix.ENOENT) {
			return err
		}
		return nil
	},
}

// permitted must work either way.
var permitted = map[string]func(targets) error{
	"read a listed file": func(t targets) error { return read(t.in("library")) },
	"fill the cache": func(t targets) error {
		return errors.Join(os.Mkdir(t.in("cache/a"), 0o700), os.WriteFile(t.in("cache/a/tmp"), []byte("x"), 0o600),
			os.Rename(t.in("cache/a/tmp"), t.in("cache/a/shader")), os.Remove(t.in("cache/a/shader")))
	},
}

type reachReport struct {
	Worked map[string]bool
	// Threads holds each thread's distinct Seccomp, NoNewPrivs and CapEff lines.
	Threads map[string]bool
	Leaks   []string
}

// tryToReach runs in the plugin.
func tryToReach(args []string) string {
	device, _ := strconv.Atoi(args[2])
	report := reachReport{Worked: map[string]bool{}, Threads: map[string]bool{}}
	if os.Getenv("TEST_SECRET") != "" {
		report.Leaks = append(report.Leaks, "environment")
	}
	fds, _ := filepath.Glob("/proc/self/fd/*")
	for _, fd := range fds {
		if target, _ := os.Readlink(fd); strings.HasSuffix(target, "/private") {
			report.Leaks = append(report.Leaks, "descriptor")
		}
	}
	for _, acts := range []map[string]func(targets) error{forbidden, permitted} {
		for name, act := range acts {
			report.Worked[name] = act(targets{args[0], args[1], device}) == nil
		}
	}
	threads, _ := filepath.Glob("/proc/self/task/*/status")
	for _, path := range threads {
		status, _ := os.ReadFile(path)
		for line := range strings.Lines(string(status)) {
			if key, _, _ := strings.Cut(line, ":"); key == "Seccomp" || key == "NoNewPrivs" || key == "CapEff" {
				report.Threads[strings.Join(strings.Fields(line), " ")] = true
			}
		}
	}
	text, _ := json.Marshal(report)
	return string(text)
}

func reach(t *testing.T, mode sandbox.Mode) reachReport {
	t.Helper()
	target := targets{dir: testenv.TempDir(t), device: os.Getpid()}
	must(t, errors.Join(os.WriteFile(target.in("private"), nil, 0o600), os.WriteFile(target.in("library"), nil, 0o600),
		os.Mkdir(target.in("cache"), 0o700)))
	tcp, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	local, err := net.Listen("unix", target.in("sock"))
	must(t, err)
	// Open without close-on-exec, as the socket of --fd is.
	inherited, err := unix.Open(target.in("private"), unix.O_RDONLY, 0)
	must(t, err)
	defer func() { must(t, errors.Join(tcp.Close(), local.Close(), unix.Close(inherited))) }()
	t.Setenv("TEST_SECRET", "1")

	p := plugin(t, "reach", target.dir, tcp.Addr().String(), strconv.Itoa(target.device))
	p.Policy.Read = append(p.Policy.Read, target.in("library"))
	p.Policy.Write = []string{target.in("cache")}
	l, log := start(t, mode, p)
	got, err := renderer.Probe(t.Context(), l.Source(0))
	if err != nil {
		t.Fatalf("%v\n%s", err, log)
	}
	var report reachReport
	must(t, json.Unmarshal([]byte(got.Hello.Description), &report))
	return report
}

func TestConfinedPluginReachesNothing(t *testing.T) {
	free, confined := reach(t, sandbox.Off), reach(t, sandbox.Require)
	for name := range forbidden {
		if !free.Worked[name] {
			t.Errorf("%s: fails without the sandbox too, so it shows nothing", name)
		}
		if confined.Worked[name] {
			t.Errorf("%s: works in the sandbox", name)
		}
	}
	for name := range permitted {
		if !confined.Worked[name] {
			t.Errorf("%s: fails in the sandbox", name)
		}
	}
	threads := confined.Threads
	if len(threads) != 3 || !threads["Seccomp: 2"] || !threads["NoNewPrivs: 1"] || !threads["CapEff: 0000000000000000"] {
		t.Errorf("the threads' states are %v", threads)
	}
	if len(confined.Leaks) > 0 {
		t.Errorf("the plugin got the device's %v", confined.Leaks)
	}
}
