package doctor

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"

	"github.com/beevik/etree"

	"github.com/nereid-gpu/nereid/internal/daemon/machine"
	"github.com/nereid-gpu/nereid/internal/operator/libvirt"
	"github.com/nereid-gpu/nereid/internal/text/qemuargs"
)

// libvirtDir holds the system's domains. Only root can read them.
const libvirtDir = "/etc/libvirt"

// Owner is how a VM runs. A member is empty where that is unknown.
type Owner struct {
	User *user.User
	// The rest is known only of libvirt's domains.
	QEMU, RenderNode string
	// Enable is the command that makes the domain use Nereid, if it does not yet.
	Enable string
}

// OwnerOf finds a VM's user from its running device or else from libvirt's
// settings, and the rest from libvirt's.
func OwnerOf(vm string) Owner {
	owner := libvirtOwner(libvirtDir, vm, false)
	if dir, err := os.UserConfigDir(); err == nil && owner == (Owner{}) {
		owner = libvirtOwner(filepath.Join(dir, "libvirt"), vm, true)
	}
	if running, err := machine.Find(vm); err == nil {
		id := strconv.Itoa(running.UID)
		owner.User = cmp.Or(lookUp(id), &user.User{Uid: id, Gid: id, Username: id})
	}
	return owner
}

// Results says what there is to know before the checks.
func (o Owner) Results(vm string) []Result {
	var results []Result
	if o.Enable != "" {
		results = append(results, Result{"libvirt", Warn, "the domain is not set to use Nereid", "run: " + o.Enable})
	}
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

var userSetting = regexp.MustCompile(`(?m)^\s*user\s*=\s*"([^"]+)"`)

// libvirtOwner reads the settings of the system's libvirt or of this user's session.
func libvirtOwner(dir, vm string, session bool) Owner {
	text, err := os.ReadFile(filepath.Join(dir, "qemu", vm+".xml"))
	domain := etree.NewDocument()
	if strings.Contains(vm, "/") || err != nil || domain.ReadFromBytes(text) != nil {
		return Owner{}
	}
	var owner Owner
	if e := domain.FindElement("/domain/devices/emulator"); e != nil {
		owner.QEMU = strings.TrimSpace(e.Text())
	}
	if e := domain.FindElement("/domain/devices/video/model/acceleration"); e != nil {
		owner.RenderNode = e.SelectAttrValue("rendernode", "")
	}
	enable := qemuargs.Command{"sudo", "nereid", "libvirt", "enable", vm}
	if session {
		enable = append(enable[1:], "--connect=qemu:///session")
	}
	if !libvirt.Enabled(string(text)) {
		owner.Enable = enable.String()
	}
	if session {
		owner.User = lookUp(strconv.Itoa(os.Geteuid()))
		return owner
	}
	var names []string
	if e := domain.FindElement("/domain/seclabel[@model='dac']/label"); e != nil {
		name, _, _ := strings.Cut(strings.TrimSpace(e.Text()), ":")
		names = append(names, name)
	}
	settings, _ := os.ReadFile(filepath.Join(dir, "qemu.conf")) // Without it the defaults hold.
	if m := userSetting.FindSubmatch(settings); m != nil {
		names = append(names, string(m[1]))
	}
	for _, name := range append(names, "libvirt-qemu", "qemu") {
		owner.User = cmp.Or(owner.User, lookUp(name))
	}
	return owner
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
