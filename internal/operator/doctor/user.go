package doctor

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"syscall"

	"github.com/nereid-gpu/nereid/internal/daemon/machine"
	"github.com/nereid-gpu/nereid/internal/operator/libvirt"
	"github.com/nereid-gpu/nereid/internal/text/qemuargs"
)

// Owner is how a VM runs. A member is empty where that is unknown.
type Owner struct {
	User *user.User
	// Domain is empty unless the VM is one of libvirt's.
	Domain libvirt.Stored
}

// OwnerOf finds a VM's user from its running device or else from libvirt's
// settings, and the rest from libvirt's.
func OwnerOf(vm string) Owner {
	var owner Owner
	owner.Domain, _ = libvirt.Find(vm)
	for _, name := range owner.Domain.Users {
		owner.User = cmp.Or(owner.User, lookUp(name))
	}
	if running, err := machine.Find(vm); err == nil {
		id := strconv.Itoa(running.UID)
		owner.User = cmp.Or(lookUp(id), &user.User{Uid: id, Gid: id, Username: id})
	}
	return owner
}

func checkDomain(vm string, d libvirt.Stored) []Result {
	const check = "libvirt"
	enable := qemuargs.Command{"sudo", "nereid", "libvirt", "enable", vm}
	if d.Session {
		enable = append(enable[1:], "--connect=qemu:///session")
	}
	var results []Result
	for _, advice := range d.Advice {
		results = append(results, Result{check, Warn, advice.Problem, advice.Cure})
	}
	switch {
	case d.State == "":
	case !d.Enabled:
		results = append(results, Result{check, Warn, "the domain is not set to use Nereid", "run: " + enable.String()})
	case d.Stale != "":
		results = append(results, Result{check, Fail, d.Stale, "run: " + enable.String()})
	}
	return results
}

// Results says what there is to know before the checks.
func (o Owner) Results(vm string) []Result {
	results := checkDomain(vm, o.Domain)
	switch {
	case o.User == nil && os.Geteuid() == 0:
		return append(results, Result{"user", Warn, fmt.Sprintf("no user is known for a VM named %q, so the checks run as root", vm),
			"check the name with 'virsh list --all' or 'nereid ctl list', or run this as the VM's user"})
	case o.User == nil:
		return append(results, Result{"user", Warn, "the VM's user is unknown, so the checks run as you",
			"for a VM of libvirt or of another user, run this with sudo"})
	case os.Geteuid() != 0 && o.User.Uid != strconv.Itoa(os.Geteuid()):
		return append(results, Result{"user", Warn, "the VM runs as " + o.User.Username + ", but the checks run as you", "run this with sudo"})
	}
	return append(results, Result{"user", OK, "the checks run as the VM's user, " + o.User.Username, ""})
}

// lookUp takes a name, a number or libvirt's "+number".
func lookUp(name string) *user.User {
	u, err := user.Lookup(name)
	if err != nil {
		u, _ = user.LookupId(strings.TrimPrefix(name, "+"))
	}
	return u
}

// CommandAs returns a command that runs as a user, with that user's groups and
// none of the caller's environment but PATH. The caller must be root.
func CommandAs(ctx context.Context, u *user.User, argv []string) (*exec.Cmd, error) {
	groups, _ := u.GroupIds() // A user with no entry has only the one group.
	var ids []uint32
	for _, text := range append([]string{u.Uid, u.Gid}, groups...) {
		id, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return nil, fmt.Errorf("the user %s: %w", u.Username, err)
		}
		ids = append(ids, uint32(id))
	}
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = "/", []string{"PATH=" + os.Getenv("PATH"), "HOME=" + u.HomeDir, "XDG_RUNTIME_DIR=/run/user/" + u.Uid}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	// A session of its own keeps that user from typing into root's terminal.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: &syscall.Credential{Uid: ids[0], Gid: ids[1], Groups: ids[2:]}}
	return cmd, nil
}
