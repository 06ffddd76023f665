package main

import (
	"context"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
	"github.com/nereid-gpu/nereid/internal/operator/console"
	"github.com/nereid-gpu/nereid/internal/qapi"
	"github.com/nereid-gpu/nereid/internal/testenv"
	"github.com/nereid-gpu/nereid/qmp"
)

// A countingVM is a device with the example plugin, and a driver attached to it.
type countingVM struct {
	*frontend.Driver
	t       *testing.T
	ctx     context.Context
	device  *vm.HostProcess
	monitor *qmp.Client
	socket  string
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startCounting runs the device as a user, unless that is nil.
func (a account) startCounting(name string, user *syscall.Credential) *countingVM {
	t := a.t
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), vm.Patience)
	t.Cleanup(cancel)
	cmd := a.command("--d3d11=off", "--vm="+name, "--socket-path="+name, "--hang-timeout=5m", "--plugin="+testenv.Program(t, "./examples/counter"))
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: user}
	v := &countingVM{t: t, ctx: ctx, device: vm.StartOnHost(t, "the device", cmd), socket: a.dir + "/nereid/" + name + ".qmp"}
	v.device.Expect(t, "ready")
	conn, err := frontend.Connect(a.dial(name), frontend.ConnOptions{})
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	v.Driver, err = frontend.NewDriver(conn, frontend.DriverOptions{})
	must(t, err)
	v.monitor, err = console.Dial(ctx, v.socket, false)
	must(t, err)
	t.Cleanup(func() { _ = v.monitor.Close() })
	return v
}

// run starts a program, and reports whether its renderer did its work.
func (v *countingVM) run(name string) (c vgpu.Context, counted bool) {
	v.t.Helper()
	sets, err := console.Call[[]qapi.Capset](v.ctx, v.monitor, "query-capsets", qapi.None{})
	must(v.t, err)
	c, err = v.NewContext(sets[len(sets)-1].ID, 1, name)
	must(v.t, err)
	blob, err := c.CreateShared(4096)
	if err != nil {
		return c, false
	}
	fence, err := c.SubmitFenced(0, binary.LittleEndian.AppendUint32(nil, blob.ID()))
	return c, err == nil && fence.Wait(v.ctx) == nil && blob.Bytes()[0] == 1
}

func (v *countingVM) mustRun(name string) vgpu.Context {
	v.t.Helper()
	c, counted := v.run(name)
	if !counted {
		v.t.Fatalf("%s could not render", name)
	}
	return c
}

func (v *countingVM) rendererPID() int {
	v.t.Helper()
	contexts, err := console.Contexts(v.ctx, v.monitor)
	must(v.t, err)
	if len(contexts) == 0 || contexts[0].PID <= 0 {
		v.t.Fatalf("no renderer runs: %+v", contexts)
	}
	return contexts[0].PID
}

func TestACrashNamesItsSignalAndItsVMAndStaysListed(t *testing.T) {
	a := newAccount(t)
	v := a.startCounting("win", nil)
	c := v.mustRun("game.exe")
	events, err := console.Dial(v.ctx, v.socket, true)
	must(t, err)
	defer func() { _ = events.Close() }()

	must(t, syscall.Kill(v.rendererPID(), syscall.SIGSEGV))
	var crash qmp.Event
	for crash, err = range events.Events(v.ctx) {
		break
	}
	if data := string(crash.Data); err != nil || crash.Name != qapi.EventContextCrashed || !strings.Contains(data, `"vm":"win"`) || !strings.Contains(data, `"signal":"SIGSEGV"`) {
		t.Errorf("the event is %s %s, %v", crash.Name, data, err)
	}
	if line := v.device.Expect(t, `msg="context crashed"`); !strings.Contains(line, "signal=SIGSEGV") || !strings.Contains(line, "vm=win") {
		t.Errorf("logged %s", line)
	}
	must(t, c.Close())
	if table := a.expect(0, "", "ctl", "--qmp="+v.socket, "contexts"); !regexp.MustCompile(`game.exe .* crashed .* gone .*SIGSEGV`).MatchString(table) {
		t.Errorf("ctl contexts shows:\n%s", table)
	}
	a.expect(0, `"signal": "SIGSEGV"`, "ctl", "--qmp="+v.socket, "--json", "ended")
}

func TestTopShowsAllVMsAnd3DCanBeTurnedOff(t *testing.T) {
	a := newAccount(t)
	// Root also sees the VMs of other tests, so the names are this test's own.
	first, second := filepath.Base(a.dir)+"-1", filepath.Base(a.dir)+"-2"
	one, two := a.startCounting(first, nil), a.startCounting(second, nil)
	one.mustRun("editor")
	two.mustRun("game")
	a.expect(0, "", "ctl", "--vm", second, "3d", "off")
	view := a.expect(0, second+" (3D is off): 1 contexts", "top", "-n1", "-d10ms")
	for _, row := range []string{first + ` +\d+ +running .* editor`, second + ` +\d+ +killed .* game`} {
		if !regexp.MustCompile(row).MatchString(view) {
			t.Errorf("no row matches %q:\n%s", row, view)
		}
	}
	if _, counted := two.run("another"); counted {
		t.Error("a program renders while 3D is off")
	}
	a.expect(0, "", "ctl", "--vm", second, "3d", "on")
	two.mustRun("a third")
}

func TestTheDeviceOutlivesALimitOnTasks(t *testing.T) {
	a := newAccount(t)
	var user *syscall.Credential
	if os.Getuid() == 0 { // RLIMIT_NPROC does not bind root
		const nobody = 65534
		user = &syscall.Credential{Uid: nobody, Gid: nobody}
		must(t, os.Chown(a.dir, nobody, nobody))
		for dir := filepath.Dir(testenv.Program(t, "nereid")); dir != "/"; dir = filepath.Dir(dir) {
			if info, err := os.Stat(dir); err != nil || info.Mode()&0o001 == 0 {
				t.Skipf("only root can enter %s, so no other user can run the device", dir)
			}
		}
	}
	v := a.startCounting("win", user)
	v.mustRun("early")
	// The renderer's ancestors are the launcher, the launcher's parent and the device.
	var limited []int
	for pid := v.rendererPID(); len(limited) < 3; limited = append(limited, pid) {
		p, err := procfs.NewProc(pid)
		must(t, err)
		stat, err := p.Stat()
		must(t, err)
		pid = stat.PPID
	}
	if d, err := console.Call[qapi.Device](v.ctx, v.monitor, "query-device", qapi.None{}); err != nil || d.PID != limited[2] {
		t.Fatalf("the device is process %d, not %d: %v", d.PID, limited[2], err)
	}
	var usual unix.Rlimit
	must(t, unix.Getrlimit(unix.RLIMIT_NPROC, &usual))
	setLimit := func(tasks uint64) {
		for _, pid := range limited {
			// Only the user can change a limit without CAP_SYS_RESOURCE, which root lacks in most containers.
			cmd := a.command()
			cmd.Path, cmd.Args = "/usr/bin/prlimit", []string{"prlimit", "--pid", strconv.Itoa(pid), "--nproc=" + strconv.FormatUint(tasks, 10) + ":"}
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: user}
			vm.StartOnHost(t, "prlimit", cmd).Succeed(t)
		}
	}

	setLimit(1)
	var clients errgroup.Group
	for range 32 {
		clients.Go(func() error {
			c, err := console.Dial(v.ctx, v.socket, false)
			if err != nil {
				return err
			}
			for i := 0; i < 20 && err == nil; i++ {
				_, err = console.Contexts(v.ctx, c)
			}
			return errors.Join(err, c.Close())
		})
	}
	for range 20 {
		if _, counted := v.run("late"); counted {
			t.Fatal("a renderer started in spite of the limit, so the test shows nothing")
		}
	}
	must(t, clients.Wait())
	v.device.Expect(t, "the limit on tasks is reached; raise TasksMax or RLIMIT_NPROC")
	setLimit(usual.Cur)
	v.mustRun("after")
	if log := v.device.Output(); strings.Contains(log, "the launcher has ended") {
		t.Errorf("the launcher died:\n%s", log)
	}
}
