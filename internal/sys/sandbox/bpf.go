package sandbox

import (
	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/sys/unix"
)

// A filter is a list of rules. The first that matches a call decides; a call
// that none matches fails with EPERM.
//
// go-seccomp-bpf 1.6.0 supplies only the call numbers. Its assembler does not
// reload the number after a failed argument test, so an argument can pose as
// another call.
type filter []rule

type rule struct {
	call   string
	tests  []test
	action uint32
}

// A test holds if a 32-bit word of struct seccomp_data, masked, has a value.
type test struct{ offset, mask, value uint32 }

// Offsets in struct seccomp_data.
const (
	callOffset      = 0
	archOffset      = 4
	argumentsOffset = 16
)

// masked tests an argument's low half, which is all that the kernel reads of
// each argument that the filters judge.
func masked(argument, mask, value uint32) test {
	return test{argumentsOffset + 8*argument, mask, value}
}

func is(argument, value uint32) test { return masked(argument, ^uint32(0), value) }

// is64 tests both halves of an argument on a little-endian machine.
func is64(argument uint32, value uint64) []test {
	high := is(argument, uint32(value>>32))
	high.offset += 4
	return []test{is(argument, uint32(value)), high}
}

func (f *filter) allow(call string, tests ...test) {
	*f = append(*f, rule{call, tests, unix.SECCOMP_RET_ALLOW})
}

func (f *filter) refuse(call string, errno unix.Errno, tests ...test) {
	*f = append(*f, rule{call, tests, unix.SECCOMP_RET_ERRNO | uint32(errno)})
}

// assemble skips the calls that only other architectures have.
func (f filter) assemble(info *arch.Info) []unix.SockFilter {
	const (
		load = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS
		and  = unix.BPF_ALU | unix.BPF_AND | unix.BPF_K
		jeq  = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
		ret  = unix.BPF_RET | unix.BPF_K
	)
	refuse := unix.SockFilter{Code: ret, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)}
	program := []unix.SockFilter{{Code: load, K: archOffset}, {Code: jeq, K: uint32(info.ID), Jt: 1}, refuse}
	for _, r := range f {
		number, known := info.SyscallNames[r.call]
		if !known {
			continue
		}
		// A miss skips three instructions for each later test, and the return.
		skip := uint8(3*len(r.tests) + 1)
		program = append(program, unix.SockFilter{Code: load, K: callOffset}, unix.SockFilter{Code: jeq, K: uint32(number), Jf: skip})
		for _, t := range r.tests {
			skip -= 3
			program = append(program, unix.SockFilter{Code: load, K: t.offset}, unix.SockFilter{Code: and, K: t.mask},
				unix.SockFilter{Code: jeq, K: t.value, Jf: skip})
		}
		program = append(program, unix.SockFilter{Code: ret, K: r.action})
	}
	return append(program, refuse)
}
