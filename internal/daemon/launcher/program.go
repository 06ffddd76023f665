package launcher

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/sys/sandbox"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// run starts a plugin, hands the device its socket and output, and returns how it ended. The end
// of ctx kills it.
func run(ctx context.Context, call *net.UnixConn, mode sandbox.Mode, plugin Plugin) (ending, error) {
	// Waiting for the signal takes no thread, as waiting in the kernel would.
	childEnded := make(chan os.Signal, 1)
	signal.Notify(childEnded, unix.SIGCHLD)
	defer signal.Stop(childEnded)
	cmd, files, err := start(mode, plugin)
	if err != nil {
		return ending{}, err
	}
	pid := cmd.Process.Pid
	err = send(call, reply{PID: pid}, files...)
	unixfd.Close(files...)
	for err == nil && !hasExited(pid) {
		select {
		case <-childEnded:
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	_ = unix.Kill(-pid, unix.SIGKILL)
	for !hasExited(pid) {
		<-childEnded
	}
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return ending{}, err
	}
	return endingOf(cmd.ProcessState.Sys().(syscall.WaitStatus)), nil
}

// hasExited leaves a zombie, which keeps the group's id from being reused.
func hasExited(pid int) bool {
	var info unix.Siginfo
	return unix.Waitid(unix.P_PID, pid, &info, unix.WEXITED|unix.WNOWAIT|unix.WNOHANG, nil) != nil || info.Signo != 0
}

// start returns the running confine stage, and the device's ends of the
// plugin's socket and output.
func start(mode sandbox.Mode, plugin Plugin) (*exec.Cmd, []*os.File, error) {
	if err := unix.Access(plugin.Program, unix.X_OK); err != nil {
		return nil, nil, fmt.Errorf("cannot run %s: %w", plugin.Program, err)
	}
	env, err := setup{Config: Config{Sandbox: mode, Plugins: []Plugin{plugin}}}.environment()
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
		Path: self, Args: []string{confineName}, Env: env,
		Stdout: input, Stderr: input, ExtraFiles: []*os.File{far},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := cmd.Start(); err != nil {
		unixfd.Close(near, output)
		return nil, nil, explainStart(err)
	}
	return cmd, []*os.File{near, output}, nil
}

// confineAndExec is the stage between the launcher and a plugin.
func confineAndExec() error {
	config, err := inheritedSetup()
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

// closeInherited closes what the device inherited without close-on-exec, such as
// the vhost-user socket of --fd. A renderer must not get it, and the launcher
// must not keep it open.
func closeInherited() error {
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		fd, err := strconv.Atoi(entry.Name())
		if err != nil || fd <= firstFile {
			continue
		}
		// Go opens all its own descriptors with close-on-exec.
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
	return nil
}
