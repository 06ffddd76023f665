package sandbox

import (
	"strings"

	"golang.org/x/sys/unix"
)

// commonCalls touch only the caller and the descriptors that it holds, or
// paths, which Landlock judges. The Go runtime and libc need most of them.
const commonCalls = `
	futex read write readv writev pread64 pwrite64 sendmsg recvmsg sendto recvfrom
	epoll_pwait epoll_pwait2 epoll_wait epoll_ctl epoll_create1 poll ppoll eventfd2 pipe2
	sched_yield nanosleep clock_nanosleep clock_gettime clock_getres gettimeofday time restart_syscall
	mmap munmap mprotect madvise mremap mincore brk memfd_create ftruncate fallocate fsync fdatasync
	close dup dup2 dup3 lseek fstat fstatfs shutdown getsockname getpeername getsockopt setsockopt
	openat open newfstatat fstatat stat lstat statx getdents64 readlink readlinkat getcwd
	rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack timer_create timer_settime timer_delete setitimer
	set_robust_list set_tid_address rseq arch_prctl membarrier sched_getaffinity getcpu getrandom
	getpid gettid getppid getuid geteuid getgid getegid getrlimit getrusage sysinfo uname exit exit_group`

// rendererCalls are what GPU drivers, shader compilers and their caches add.
const rendererCalls = `
	ioctl access faccessat faccessat2 statfs mkdir mkdirat unlink unlinkat rmdir rename renameat renameat2
	flock fadvise64 msync mlock munlock get_mempolicy mbind select pselect6 timerfd_create timerfd_settime
	sched_getparam sched_getscheduler sched_get_priority_min sched_get_priority_max getpriority
	getresuid getresgid capget times pipe`

// childCalls are for a renderer whose policy names programs. Without setsid or
// setpgid, its children stay in the process group that the launcher kills.
const childCalls = `fork vfork execve wait4 waitid signalfd4 close_range`

// From Linux's headers.
const (
	fcntlDupQuery = 1027       // F_DUPFD_QUERY
	kcmpFile      = 0          // KCMP_FILE
	udmabufCreate = 0x40187542 // UDMABUF_CREATE
	dmaBufSync    = 0x40086200 // DMA_BUF_IOCTL_SYNC
)

const cloneNamespaces = unix.CLONE_NEWNS | unix.CLONE_NEWCGROUP | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC |
	unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNET

func (f *filter) allowAll(calls string) {
	for call := range strings.FieldsSeq(calls) {
		f.allow(call)
	}
}

// allowValues allows a call if an argument has one of the values.
func (f *filter) allowValues(call string, argument uint32, values ...uint32) {
	for _, v := range values {
		f.allow(call, is(argument, v))
	}
}

// allowCommon allows commonCalls, and the calls that could reach another
// process in the forms that cannot.
func (f *filter) allowCommon(pid int) {
	f.refuseTruncationByReaders()
	f.allowAll(commonCalls)
	// A filter cannot see clone3's flags. ENOSYS sends glibc back to clone.
	f.refuse("clone3", unix.ENOSYS)
	f.allow("clone", masked(0, unix.CLONE_THREAD|cloneNamespaces, unix.CLONE_THREAD))
	f.allowValues("tgkill", 0, uint32(pid))
	f.allowValues("kill", 0, uint32(pid))
	f.allowValues("prlimit64", 0, 0)
	f.allowValues("prctl", 0, unix.PR_SET_NAME, unix.PR_GET_NAME, unix.PR_SET_VMA, unix.PR_GET_DUMPABLE, unix.PR_SET_TIMERSLACK)
	// F_SETOWN is missing: it aims SIGIO at any process.
	f.allowValues("fcntl", 1, unix.F_DUPFD, unix.F_DUPFD_CLOEXEC, unix.F_GETFD, unix.F_SETFD, unix.F_GETFL, unix.F_SETFL,
		unix.F_GETLK, unix.F_SETLK, unix.F_SETLKW, unix.F_OFD_GETLK, unix.F_OFD_SETLK, unix.F_ADD_SEALS, unix.F_GET_SEALS, unix.F_SETPIPE_SZ, fcntlDupQuery)
	// A datagram pair is missing: it can send to any named socket.
	const typeMask = 0xf
	f.allow("socketpair", is(0, unix.AF_UNIX), masked(1, typeMask, unix.SOCK_STREAM))
	f.allow("socketpair", is(0, unix.AF_UNIX), masked(1, typeMask, unix.SOCK_SEQPACKET))
}

// refuseTruncationByReaders closes the gap in Landlock before ABI 3, which lets O_TRUNC empty a
// file that is not opened for writing. The access mode 3 asks for neither reading nor writing.
func (f *filter) refuseTruncationByReaders() {
	for _, mode := range []uint32{unix.O_RDONLY, unix.O_ACCMODE} {
		f.refuse("open", unix.EACCES, masked(1, unix.O_TRUNC|unix.O_ACCMODE, unix.O_TRUNC|mode))
		f.refuse("openat", unix.EACCES, masked(2, unix.O_TRUNC|unix.O_ACCMODE, unix.O_TRUNC|mode))
	}
}

func deviceFilter(pid int) filter {
	var f filter
	f.allowCommon(pid)
	f.allow("accept4")
	f.allowValues("ioctl", 1, dmaBufSync, udmabufCreate)
	return f
}

func rendererFilter(pid int, key execKey, children bool) filter {
	var f filter
	// Socket ioctls set a socket's owner, and describe the host's network.
	const socketIoctls = 0x8900
	f.refuse("ioctl", unix.EPERM, masked(1, ^uint32(0xff), socketIoctls))
	f.allowAll(rendererCalls)
	f.allowCommon(pid)
	f.allowValues("sched_setaffinity", 0, 0)
	f.allowValues("sched_setscheduler", 0, 0)
	// Mesa asks whether two of its own descriptors are one open file.
	f.allow("kcmp", is(0, uint32(pid)), is(1, uint32(pid)), is(2, kcmpFile))
	if !children {
		f.allow("execve", append(is64(3, key[0]), is64(4, key[1])...)...)
		return f
	}
	f.allowAll(childCalls)
	f.allow("clone", masked(0, cloneNamespaces|unix.CLONE_PARENT, 0))
	if Kernel().LandlockABI >= landlockSignalABI {
		f.allowAll("kill tgkill")
	}
	return f
}
