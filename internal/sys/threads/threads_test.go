package threads

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const (
	childVariable = "THREADS_TEST_CHILD"
	sleepers      = 16
)

func TestMain(m *testing.M) {
	if mode := os.Getenv(childVariable); mode != "" {
		blockAtTheLimit(mode == "reserve")
		os.Exit(0)
	}
	os.Exit(m.Run())
}

// blockAtTheLimit forbids new tasks, and then has many goroutines in system calls at once.
func blockAtTheLimit(reserve bool) {
	if reserve {
		Reserve(2, sleepers+4)
	}
	if os.Getuid() == 0 { // RLIMIT_NPROC does not bind root
		const nobody = 65534
		if err := syscall.Setuid(nobody); err != nil {
			panic(err)
		}
	}
	if err := unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: 1, Max: 1}); err != nil {
		panic(err)
	}
	var pipe [2]int
	if err := unix.Pipe(pipe[:]); err != nil {
		panic(err)
	}
	var started, ended sync.WaitGroup
	started.Add(sleepers)
	for range sleepers {
		ended.Go(func() {
			started.Done()
			_, _ = unix.Read(pipe[0], make([]byte, 1))
		})
	}
	started.Wait()
	_ = unix.Close(pipe[1])
	ended.Wait()
}

func TestAProcessWithAReserveOutlivesTheLimit(t *testing.T) {
	run := func(mode string) (string, error) {
		cmd := exec.CommandContext(t.Context(), os.Args[0])
		cmd.Env = append(os.Environ(), childVariable+"="+mode, "GOMAXPROCS=2")
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	if out, err := run("none"); err == nil || !strings.Contains(out, "thread") {
		t.Fatalf("the limit does not end a process without a reserve, so the test shows nothing: %v\n%.500s", err, out)
	}
	if out, err := run("reserve"); err != nil {
		t.Errorf("%v\n%.500s", err, out)
	}
}

func TestTheLowestLimitOfAnyParentCounts(t *testing.T) {
	t.Chdir(t.TempDir())
	write := func(path, text string) error { return os.WriteFile(path, []byte(text), 0o600) }
	if err := errors.Join(os.MkdirAll("a/b/c", 0o700), write("self", "1:cpu:/x\n0::/a/b/c\n"),
		write("pids.max", "90\n"), write("a/pids.max", "40\n"), write("a/b/pids.max", "70\n"), write("a/b/c/pids.max", "max\n")); err != nil {
		t.Fatal(err)
	}
	if got := limit("self", "."); got != 40 {
		t.Errorf("the limit is %d, want 40", got)
	}
}
