package sandbox

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// Each variable makes this test program a child that tries things, and holds the child's argument.
const deviceVariable, rendererVariable = "SANDBOX_TEST_DEVICE", "SANDBOX_TEST_RENDERER"

func TestMain(m *testing.M) {
	for variable, child := range map[string]func(string) error{deviceVariable: confinedDevice, rendererVariable: filteredRenderer} {
		if path := os.Getenv(variable); path != "" {
			if err := child(path); err != nil {
				fmt.Println(err)
				os.Exit(1)
			}
			os.Exit(0)
		}
	}
	os.Exit(m.Run())
}

func runChild(t *testing.T, variable string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), variable)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("the confined process: %v\n%s", err, out)
	}
}

// confinedDevice confines this process as the device does, and tries things
// from a thread that existed before.
func confinedDevice(dir string) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	address := listener.Addr().String()
	if _, err := net.Dial("tcp", address); err != nil {
		return err
	}
	confined, result := make(chan struct{}), make(chan error)
	go func() {
		runtime.LockOSThread()
		result <- nil
		<-confined
		var faults []error
		expect := func(what string, ok bool) {
			if !ok {
				faults = append(faults, errors.New(what))
			}
		}
		_, err := listener.Accept()
		expect("cannot accept on its listener", err == nil)
		status, _ := os.ReadFile("/proc/thread-self/status")
		expect("has capabilities", strings.Contains(string(status), "CapEff:\t0000000000000000"))
		_, err = net.Dial("tcp", address)
		expect("can connect", err != nil)
		_, err = os.ReadDir(dir)
		expect("can list a folder", err != nil)
		expect("can make a file", os.WriteFile(filepath.Join(dir, "new"), nil, 0o600) != nil)
		expect("can signal its parent", unix.Kill(os.Getppid(), 0) != nil)
		expect("can exec", errors.Is(unix.Exec(filepath.Join(dir, "missing"), nil, nil), unix.EPERM))
		result <- errors.Join(faults...)
	}()
	<-result
	if err := Confine(Require, Device()); err != nil {
		return err
	}
	close(confined)
	return <-result
}

func TestConfineCoversEveryThread(t *testing.T) { runChild(t, deviceVariable+"="+t.TempDir()) }

func TestAGapStopsRenderersAndOnlyRequireStopsTheDevice(t *testing.T) {
	for _, c := range []struct {
		support Support
		gap     string
	}{
		{Support{LandlockABI: 1, Seccomp: true}, ""},
		{Support{LandlockABI: 0, Seccomp: true}, "no Landlock"},
		{Support{LandlockABI: 9}, "no seccomp"},
	} {
		if err := errors.Join(c.support.Check(Auto), c.support.Check(Off), c.support.CheckRenderer(Off)); err != nil {
			t.Errorf("%+v: %v", c.support, err)
		}
		for _, err := range []error{c.support.Check(Require), c.support.CheckRenderer(Auto), c.support.CheckRenderer("")} {
			if (err == nil) != (c.gap == "") || err != nil && !strings.Contains(err.Error(), c.gap) {
				t.Errorf("%+v: got %v, want %q", c.support, err, c.gap)
			}
		}
	}
}

func TestSignalsAreNotConfinedWhileTheErratumStands(t *testing.T) {
	for _, c := range []struct{ abi, mended, want int }{{0, 0, 0}, {4, 0, 4}, {6, 0, 5}, {7, 1, 5}, {6, 2, 6}, {7, 3, 7}} {
		if got := enforcedABI(c.abi, c.mended); got != c.want {
			t.Errorf("ABI %d with errata %#x mended counts as %d, want %d", c.abi, c.mended, got, c.want)
		}
	}
}

// filteredRenderer loads a renderer's filter without Landlock, so that the filter alone decides.
func filteredRenderer(path string) error {
	runtime.LockOSThread()
	if err := dropPrivileges(); err != nil {
		return err
	}
	pid := os.Getpid()
	compare := func(other, kind int) error {
		if _, _, errno := unix.Syscall6(unix.SYS_KCMP, uintptr(pid), uintptr(other), uintptr(kind), 1, 1, 0); errno == unix.EPERM {
			return errno
		}
		return nil // A kernel without kcmp answers ENOSYS once the filter has let the call through.
	}
	if err := rendererFilter(pid, newExecKey(), false).load(); err != nil {
		return err
	}
	if _, err := unix.FcntlInt(1, fcntlDupQuery, 1); errors.Is(err, unix.EPERM) {
		return errors.New("F_DUPFD_QUERY is refused")
	}
	if compare(pid, kcmpFile) != nil || compare(pid, kcmpFile+1) == nil || compare(os.Getppid(), kcmpFile) == nil {
		return errors.New("kcmp is not allowed for exactly the process's own files")
	}
	for _, mode := range []int{unix.O_RDONLY, unix.O_ACCMODE} {
		if _, err := unix.Open(path, mode|unix.O_TRUNC, 0); err == nil {
			return fmt.Errorf("access mode %d can empty a file", mode)
		}
	}
	return os.WriteFile(path, nil, 0o600)
}

func TestTheFilterLetsDriversCompareDescriptorsAndNoReaderTruncate(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte("kept"), 0o600); err != nil {
		t.Fatal(err)
	}
	runChild(t, rendererVariable+"="+path)
}
