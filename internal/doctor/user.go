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

	"github.com/nereid-gpu/nereid/internal/machine"
)

// libvirtDir holds the system's domains. Only root can read them.
const libvirtDir = "/etc/libvirt"

// Owner is how a VM runs. Either member is empty where that is unknown.
type Owner struct {
	User *user.User
	QEMU string
}

// OwnerOf finds a VM's user from its running device or else from libvirt's
// settings, and its QEMU from libvirt's.
func OwnerOf(vm string) Owner {
	owner := libvirtOwner(libvirtDir, vm)
	if running, err := machine.Find(vm); err == nil {
		id := strconv.Itoa(running.UID)
		owner.User = cmp.Or(lookUp(id), &user.User{Uid: id, Gid: id, Username: id})
	}
	return owner
}

var userSetting = regexp.MustCompile(`(?m)^\s*user\s*=\s*"([^"]+)"`)

func libvirtOwner(dir, vm string) Owner {
	domain := etree.NewDocument()
	if strings.Contains(vm, "/") || domain.ReadFromFile(filepath.Join(dir, "qemu", vm+".xml")) != nil {
		return Owner{}
	}
	var owner Owner
	if e := domain.FindElement("/domain/devices/emulator"); e != nil {
		owner.QEMU = strings.TrimSpace(e.Text())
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
