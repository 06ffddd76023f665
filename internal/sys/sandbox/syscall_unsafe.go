package sandbox

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/sys/unix"
	"kernel.org/pub/linux/libs/security/libcap/psx"
)

// noCapabilities is the argument of capset. It is a global because psx takes
// plain integers, which would not follow a stack that moves.
var noCapabilities = struct {
	header unix.CapUserHeader
	sets   [2]unix.CapUserData
}{header: unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}}

// dropPrivileges clears the capabilities of every thread. With no_new_privs
// set, exec cannot bring them back, even for root.
func dropPrivileges() error {
	if _, _, errno := psx.Syscall6(unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0, 0); errno != 0 {
		return os.NewSyscallError("prctl", errno)
	}
	header, sets := uintptr(unsafe.Pointer(&noCapabilities.header)), uintptr(unsafe.Pointer(&noCapabilities.sets))
	if _, _, errno := psx.Syscall3(unix.SYS_CAPSET, header, sets, 0); errno != 0 {
		return os.NewSyscallError("capset", errno)
	}
	return nil
}

// load puts every thread under the filter.
func (f filter) load() error {
	info, err := arch.GetInfo("")
	if err != nil {
		return err
	}
	code := f.assemble(info)
	program := unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}
	thread, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return errno
	}
	if thread != 0 {
		return fmt.Errorf("thread %d has a filter of its own", thread)
	}
	return nil
}

// An execKey lets exactly one execve through a filter that is loaded before it.
// The filter wants these random words in two argument registers that execve
// ignores. They vanish with the old process image, and a process without
// capabilities cannot read its filter back.
type execKey [2]uint64

func newExecKey() execKey {
	var b [16]byte
	_, _ = rand.Read(b[:]) // never fails
	return execKey{binary.LittleEndian.Uint64(b[:]), binary.LittleEndian.Uint64(b[8:])}
}

func (k execKey) exec(argv, env []string) error {
	args, err := syscall.SlicePtrFromStrings(argv)
	if err != nil {
		return err
	}
	vars, err := syscall.SlicePtrFromStrings(env)
	if err != nil {
		return err
	}
	_, _, errno := unix.RawSyscall6(unix.SYS_EXECVE,
		uintptr(unsafe.Pointer(args[0])), uintptr(unsafe.Pointer(&args[0])), uintptr(unsafe.Pointer(&vars[0])),
		uintptr(k[0]), uintptr(k[1]), 0)
	runtime.KeepAlive(args)
	return errno
}
