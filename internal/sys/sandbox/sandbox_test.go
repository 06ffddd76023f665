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

const childVariable = "SANDBOX_TEST_DIR"

func TestMain(m *testing.M) {
	if dir := os.Getenv(childVariable); dir != "" {
		if err := confinedDevice(dir); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		os.Exit(0)
	}
	os.Exit(m.Run())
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

func TestConfineCoversEveryThread(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), childVariable+"="+t.TempDir())
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("the confined device: %v\n%s", err, out)
	}
}

func TestOnlyRequireRefusesAGap(t *testing.T) {
	for _, c := range []struct {
		support Support
		gap     string
	}{
		{Support{LandlockABI: 3, Seccomp: true}, ""},
		{Support{LandlockABI: 0, Seccomp: true}, "no Landlock"},
		{Support{LandlockABI: 2, Seccomp: true}, "truncating"},
		{Support{LandlockABI: 9}, "no seccomp"},
	} {
		if err := errors.Join(c.support.Check(Auto), c.support.Check(Off)); err != nil {
			t.Errorf("%+v: %v", c.support, err)
		}
		err := c.support.Check(Require)
		if (err == nil) != (c.gap == "") || err != nil && !strings.Contains(err.Error(), c.gap) {
			t.Errorf("%+v: got %v, want %q", c.support, err, c.gap)
		}
	}
}
