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
	// Auto runs no renderer if the kernel leaves a gap. The device then confines
	// itself as far as the kernel can.
	Auto Mode = "auto"
	// Require refuses to run if the kernel leaves a gap.
	Require Mode = "require"
	// Off confines nothing.
	Off Mode = "off"
)

// landlockSignalABI is the first Landlock that keeps signals inside the sandbox, provided that
// signalErratum is mended. Until then go-landlock treats the kernel as the ABI before.
const (
	landlockSignalABI = 6
	signalErratum     = 1 << 1
)

// Support is what a kernel can enforce.
type Support struct {
	// LandlockABI is the version that is enforced, and 0 without Landlock.
	LandlockABI int
	Seccomp     bool
}

// Kernel asks the running kernel what it can enforce.
func Kernel() Support {
	abi, err := llsyscall.LandlockGetABIVersion()
	if err != nil {
		abi = 0
	}
	mended, err := llsyscall.LandlockGetErrata()
	if err != nil {
		mended = 0
	}
	return Support{LandlockABI: enforcedABI(abi, mended), Seccomp: seccomp.Supported()}
}

func enforcedABI(abi, mendedErrata int) int {
	if mendedErrata&signalErratum == 0 {
		return min(abi, landlockSignalABI-1)
	}
	return abi
}

// Gaps lists what cannot be enforced, each with its cure.
func (s Support) Gaps() []string {
	var gaps []string
	if s.LandlockABI == 0 {
		gaps = append(gaps, "the kernel has no Landlock, so it cannot keep a renderer from this user's files; use Linux 5.13 or later with landlock in its lsm= list")
	}
	if !s.Seccomp {
		gaps = append(gaps, "the kernel has no seccomp filters, so it cannot keep a renderer from the network and other programs; use a kernel with CONFIG_SECCOMP_FILTER")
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

// CheckRenderer returns an error unless a renderer can be confined, or mode is Off.
func (s Support) CheckRenderer(mode Mode) error {
	if gaps := s.Gaps(); mode != Off && len(gaps) > 0 {
		return errors.New(strings.Join(gaps, "; and ") + ", or set sandbox = off for a guest that you trust")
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
	if err := Kernel().CheckRenderer(mode); err != nil {
		return err
	}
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
