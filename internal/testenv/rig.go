package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

func rig() string { return filepath.Join(Root(), "integration", "rig", "rig") }

// InRig reports whether this process runs inside the rig.
func InRig() bool { return os.Getenv("NEREID_RIG") != "" }

// EnterRig starts the test binary again inside the rig, unless it is there already. A package whose
// tests load DXVK or virglrenderer into their own process calls it first in TestMain. No step
// can be built from inside, so it names those that its tests need beside the root.
func EnterRig(steps ...string) {
	if InRig() {
		return
	}
	self, err := os.Executable()
	if err == nil && len(steps) > 0 {
		prepare := exec.Command(rig(), append([]string{"--prepare"}, steps...)...)
		prepare.Stderr = os.Stderr
		err = prepare.Run()
	}
	if err == nil {
		err = syscall.Exec(rig(), append([]string{rig(), self}, os.Args[1:]...), os.Environ())
	}
	fmt.Fprintln(os.Stderr, "cannot enter the rig:", err)
	os.Exit(1)
}

// Command returns a command that runs inside the rig. Its process becomes the named program, so the
// process id, signals, environment and ExtraFiles work as they do with exec.Command.
func Command(tb testing.TB, name string, args ...string) *exec.Cmd {
	tb.Helper()
	if InRig() {
		return exec.Command(name, args...)
	}
	Step(tb, "root") // so that building the rig does not count against the caller's deadlines
	return exec.Command(rig(), append([]string{name}, args...)...)
}

// Preloading is Command with a library in every process that follows, since the sandbox passes no
// LD_PRELOAD on. It changes the rig's root, which lasts as long as the command.
func Preloading(tb testing.TB, library, name string, args ...string) *exec.Cmd {
	tb.Helper()
	const script = `cp "$0" /usr/lib/preload.so && echo /usr/lib/preload.so >/etc/ld.so.preload && exec "$@"`
	return Command(tb, "sh", append([]string{"-c", script, library, name}, args...)...)
}

// hostCommand returns a command that runs outside the rig, where the compilers are.
func hostCommand(args ...string) *exec.Cmd {
	return exec.Command(rig(), append([]string{"--host"}, args...)...)
}

// Step returns the folder of one of the rig's steps, such as "root", "dxvk" or "kernel", after
// building it if need be. The path is the same inside and outside the rig.
func Step(tb testing.TB, name string) string {
	tb.Helper()
	return once(tb, "step "+name, func() (string, error) {
		cmd := exec.Command(rig(), "--path", name)
		cmd.Stderr = os.Stderr // progress
		return output(cmd)
	})
}
