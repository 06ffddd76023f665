package launcher

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/sys/sandbox"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// run starts the one plugin in config, hands the device its socket and output,
// and returns how it ended. The end of ctx kills it.
func run(ctx context.Context, call *net.UnixConn, config Config) error {
	cmd, files, err := start(config)
	if err != nil {
		return err
	}
	pid := cmd.Process.Pid
	err = send(call, reply{PID: pid}, files...)
	unixfd.Close(files...)

	exited := make(chan struct{})
	go func() {
		defer close(exited)
		// WNOWAIT leaves a zombie, which keeps the group's id from being reused.
		for errors.Is(unix.Waitid(unix.P_PID, pid, nil, unix.WEXITED|unix.WNOWAIT, nil), unix.EINTR) {
			continue
		}
	}()
	if err == nil {
		select {
		case <-exited:
		case <-ctx.Done():
		}
	}
	_ = unix.Kill(-pid, unix.SIGKILL)
	<-exited
	return cmd.Wait()
}

// start returns the running confine stage, and the device's ends of the
// plugin's socket and output.
func start(config Config) (*exec.Cmd, []*os.File, error) {
	plugin := config.Plugins[0]
	if err := unix.Access(plugin.Program, unix.X_OK); err != nil {
		return nil, nil, fmt.Errorf("cannot run %s: %w", plugin.Program, err)
	}
	text, err := json.Marshal(config)
	if err != nil {
		return nil, nil, err
	}
	sockets, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	near, far := os.NewFile(uintptr(sockets[0]), "plugin"), os.NewFile(uintptr(sockets[1]), "device")
	defer unixfd.Close(far)
	output, input, err := os.Pipe()
	if err != nil {
		unixfd.Close(near)
		return nil, nil, err
	}
	defer unixfd.Close(input)
	cmd := &exec.Cmd{
		Path: self, Args: []string{confineName}, Env: append(sandbox.Environment(), configVariable+"="+string(text)),
		Stdout: input, Stderr: input, ExtraFiles: []*os.File{far},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := cmd.Start(); err != nil {
		unixfd.Close(near, output)
		return nil, nil, err
	}
	return cmd, []*os.File{near, output}, nil
}

// confineAndExec is the stage between the launcher and a plugin.
func confineAndExec() error {
	config, err := inheritedConfig()
	if err != nil {
		return err
	}
	if len(config.Plugins) != 1 {
		return errors.New("only nereid starts this program")
	}
	plugin := config.Plugins[0]
	// When the host runs out of memory, a renderer should go before QEMU does.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	// A core file would hold the guest's data, and delay the news of the crash.
	_ = unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{})
	argv := append([]string{plugin.Program}, plugin.Args...)
	return sandbox.Exec(config.Sandbox, plugin.Policy, argv, append(plugin.Env, sandbox.Environment()...))
}

// closeInherited closes what the device inherited without
// close-on-exec, such as the vhost-user socket of --fd. A renderer must not get
// it, and the launcher must not keep it open.
func closeInherited() error {
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		fd, err := strconv.Atoi(entry.Name())
		if err != nil || fd < firstFile {
			continue
		}
		// Go opens all its own descriptors with close-on-exec.
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
	return nil
}
