package main

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/nereid-gpu/nereid/internal/operator/exit"
)

func TestASecondVMOfOneNameIsRefused(t *testing.T) {
	a := newAccount(t)
	name := filepath.Base(a.dir)
	first := a.serve("--vm", name, "--socket-path=one")
	for _, qmp := range []string{"--qmp=", "--qmp=off", "--qmp=elsewhere"} {
		a.expect(int(exit.Failure), "is running already", "--vm", name, "--d3d11=off", "--socket-path=two", qmp)
	}
	a.expect(0, "", "ctl", "--vm", name, "quit")
	first.Succeed(t)

	// A device that was killed does not keep the name.
	killed := a.serve("--vm", name, "--socket-path=one")
	sendSignal(t, killed, syscall.SIGKILL)
	a.serve("--vm", name, "--socket-path=two")
}

func TestSIGHUPEndsOnlyADeviceThatHasNoVM(t *testing.T) {
	a := newAccount(t)
	alone := a.serve("--socket-path=gpu")
	sendSignal(t, alone, syscall.SIGHUP)
	if log := alone.Succeed(t); !strings.Contains(log, "ending on SIGHUP") {
		t.Errorf("the log does not tell why the device ended:\n%s", log)
	}
	a.expectFiles()

	inUse := a.serve("--socket-path=gpu", "--qmp=qmp")
	defer attachFrontEnd(t, a.dial("gpu"))()
	sendSignal(t, inUse, syscall.SIGHUP)
	inUse.Expect(t, "SIGHUP is ignored")
	a.expect(0, "commands", "ctl", "--qmp=qmp", "stats")
}

func TestCtlOverwritesNoFile(t *testing.T) {
	a := newAccount(t)
	a.serve("--socket-path=gpu", "--qmp=qmp")
	disk := writeFile(t, a.dir+"/disk.img", "data")
	if err := os.Symlink("disk.img", a.dir+"/link"); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"disk.img", "link"} {
		a.expect(int(exit.Failure), name+" exists already", "ctl", "--qmp=qmp", "trace-start", name)
	}
	if text, err := os.ReadFile(disk); string(text) != "data" {
		t.Errorf("the file holds %q, %v", text, err)
	}
}

func TestTheLogLevelChangesWhileTheDeviceRuns(t *testing.T) {
	a := newAccount(t)
	p := a.serve("--socket-path=gpu", "--qmp=qmp")
	a.expect(0, "", "ctl", "--qmp=qmp", "log-level", "error")
	a.expect(0, `"log-level": "error"`, "ctl", "--qmp=qmp", "--json", "device")
	sendSignal(t, p, syscall.SIGHUP)
	if log := p.Succeed(t); strings.Contains(log, "SIGHUP") {
		t.Errorf("a warning was logged:\n%s", log)
	}
}
