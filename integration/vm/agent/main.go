// Command agent runs in a test's guest. It loads kernel modules, then starts the processes that the
// test asks for and reports their output. With arguments, it only loads the modules that they name.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"sync"
	"syscall"

	"github.com/nereid-gpu/nereid/integration/vm/internal/control"
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("agent: ")
	if len(os.Args) > 1 {
		if err := loadModules(os.Args[1:]); err != nil {
			log.Fatal(err)
		}
		return
	}
	port, err := boot()
	if err == nil {
		err = serve(port)
	}
	log.Print(err)
	// Powering off ends QEMU, which fails the test at once.
	log.Fatal(syscall.Reboot(syscall.LINUX_REBOOT_CMD_POWER_OFF))
}

type agent struct {
	processes map[int]process

	mu     sync.Mutex
	events *json.Encoder
}

type process struct {
	cmd   *exec.Cmd
	input io.WriteCloser
}

func serve(port io.ReadWriter) error {
	a := &agent{processes: map[int]process{}, events: json.NewEncoder(port)}
	// A reset may have cut the previous boot's last line short.
	if _, err := io.WriteString(port, "\n"); err != nil {
		return err
	}
	a.send(control.Event{Booted: true})
	for requests := json.NewDecoder(port); ; {
		var req control.Request
		if err := requests.Decode(&req); err != nil {
			return fmt.Errorf("reading a request: %w", err)
		}
		if err := a.handle(req); err != nil {
			log.Print(err)
		}
	}
}

func (a *agent) send(event control.Event) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.events.Encode(event); err != nil {
		log.Print(err)
	}
}

func (a *agent) handle(req control.Request) error {
	if req.Args != nil {
		if err := a.start(req); err != nil {
			a.send(control.Event{ID: req.ID, Output: []byte(err.Error()), Exited: true, Status: 127})
		}
		return nil
	}
	p, ok := a.processes[req.ID]
	switch {
	case !ok:
		return fmt.Errorf("no process has id %d", req.ID)
	case req.Signal != 0:
		return p.cmd.Process.Signal(syscall.Signal(req.Signal))
	case req.CloseInput:
		return p.input.Close()
	default:
		_, err := p.input.Write(req.Input)
		return err
	}
}

func (a *agent) start(req control.Request) error {
	cmd := exec.Command(req.Args[0], req.Args[1:]...)
	if req.InDebian {
		cmd = exec.Command("/usr/bin/env", req.Args...)
		cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: control.Debian}
		cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/guest", "HOME=/root", "XDG_RUNTIME_DIR=/run"}
		cmd.Dir = "/"
	}
	cmd.Stdout = output{a, req.ID}
	cmd.Stderr = cmd.Stdout
	input, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	a.processes[req.ID] = process{cmd, input}
	go func() { a.send(control.Event{ID: req.ID, Status: status(cmd.Wait()), Exited: true}) }()
	return nil
}

// status turns the result of Wait into a shell's exit status.
func status(err error) int {
	exit, exited := errors.AsType[*exec.ExitError](err)
	if !exited {
		if err != nil {
			log.Print(err)
			return 126
		}
		return 0
	}
	if wait, ok := exit.Sys().(syscall.WaitStatus); ok && wait.Signaled() {
		return 128 + int(wait.Signal())
	}
	return exit.ExitCode()
}

// output sends what one process prints.
type output struct {
	agent *agent
	id    int
}

func (o output) Write(p []byte) (int, error) {
	o.agent.send(control.Event{ID: o.id, Output: p})
	return len(p), nil
}
