// Package sandbox confines a process with Landlock and a seccomp allow-list,
// after taking its privileges away. It assumes that the confined process may
// come to run a guest's code. docs/security.md says what stays within reach.
package sandbox

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	seccomp "github.com/elastic/go-seccomp-bpf"
	llsyscall "github.com/landlock-lsm/go-landlock/landlock/syscall"
)

// Mode says how much confinement to insist on. The empty Mode is Auto.
type Mode string

const (
	// Auto enforces all that the kernel can.
	Auto Mode = "auto"
	// Require refuses to run if the kernel leaves a gap.
	Require Mode = "require"
	// Off confines nothing.
	Off Mode = "off"
)

// landlockTruncateABI is the first Landlock that covers all that seccomp does not.
const landlockTruncateABI = 3

// Support is what a kernel can enforce.
type Support struct {
	// LandlockABI is 0 without Landlock.
	LandlockABI int
	Seccomp     bool
}

// Kernel asks the running kernel what it can enforce.
func Kernel() Support {
	abi, err := llsyscall.LandlockGetABIVersion()
	if err != nil {
		abi = 0
	}
	return Support{LandlockABI: abi, Seccomp: seccomp.Supported()}
}

// Gaps lists what cannot be enforced, each with its cure.
func (s Support) Gaps() []string {
	var gaps []string
	switch {
	case s.LandlockABI == 0:
		gaps = append(gaps, "the kernel has no Landlock, so renderers can reach all of this user's files; use Linux 6.2 or later with landlock in its lsm= list")
	case s.LandlockABI < landlockTruncateABI:
		gaps = append(gaps, fmt.Sprintf("Landlock ABI %d cannot keep renderers from truncating the files that they may read; use Linux 6.2 or later", s.LandlockABI))
	}
	if !s.Seccomp {
		gaps = append(gaps, "the kernel has no seccomp filters, so renderers can use the network and start programs; use a kernel with CONFIG_SECCOMP_FILTER")
	}
	return gaps
}

// Check returns an error if mode asks for more than can be enforced.
func (s Support) Check(mode Mode) error {
	if gaps := s.Gaps(); mode == Require && len(gaps) > 0 {
		return errors.New("--sandbox=require cannot be met: " + strings.Join(gaps, "; and "))
	}
	return nil
}

// Confine confines every thread of the calling process, for good. It can go on
// using the descriptors that it holds, and accept on its listeners.
func Confine(mode Mode, policy Policy) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	return confine(mode, policy, deviceFilter(os.Getpid()))
}

// Exec replaces the calling process with a confined program, so that the
// program needs no code for it and none of its threads escapes. It returns
// only on failure, and the caller must then exit.
func Exec(mode Mode, policy Policy, argv, env []string) error {
	runtime.LockOSThread()
	key := newExecKey()
	calls := rendererFilter(os.Getpid(), key, len(policy.Programs) > 0)
	policy.Programs = append([]string{argv[0]}, policy.Programs...)
	if err := confine(mode, policy, calls); err != nil {
		return err
	}
	return fmt.Errorf("starting %s: %w", argv[0], key.exec(argv, env))
}

func confine(mode Mode, policy Policy, calls filter) error {
	if mode == Off {
		return nil
	}
	support := Kernel()
	if err := support.Check(mode); err != nil {
		return err
	}
	if err := dropPrivileges(); err != nil {
		return fmt.Errorf("sandbox: giving up privileges: %w", err)
	}
	if err := policy.enforce(); err != nil {
		return fmt.Errorf("sandbox: entering Landlock: %w", err)
	}
	if !support.Seccomp {
		return nil
	}
	if err := calls.load(); err != nil {
		return fmt.Errorf("sandbox: loading the seccomp filter: %w", err)
	}
	return nil
}
