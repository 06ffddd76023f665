package libvirt

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// State says what a domain is doing.
type State string

// A domain that was saved continues with the devices that it had.
const (
	ShutOff State = "shut-off"
	Running State = "running"
	Saved   State = "saved"
)

// Advice is something about a domain that makes its guest work worse than it could.
type Advice struct{ Problem, Cure string }

// Stored is what libvirt's own files say of a domain.
type Stored struct {
	// Session says that the domain is in this user's own libvirt.
	Session bool
	State   State
	// Users are the names that the domain's user may have, the best guess first.
	Users                []string
	Emulator, RenderNode string
	// Flags are the settings that the device gets from the domain, apart from the render node.
	Flags []string
	// HugePages says that the guest's RAM is in reserved huge pages.
	HugePages bool
	Enabled   bool
	// Stale says why an enabled domain needs "nereid libvirt enable" again, or is "".
	Stale  string
	Advice []Advice
}

// folders are where one libvirt keeps its files.
type folders struct {
	config, run, saves, profiles string
	session                      bool
}

// Find reads the files of the system's libvirt, which only root may, and then those of this user's
// session. It needs no daemon.
func Find(name string) (Stored, bool) {
	system := folders{config: "/etc/libvirt", run: "/run/libvirt/qemu", saves: "/var/lib/libvirt/qemu/save", profiles: profileDir}
	if stored, ok := system.find(name); ok {
		return stored, true
	}
	return findInSession(name)
}

func findInSession(name string) (Stored, bool) {
	config, err := os.UserConfigDir()
	if err != nil {
		return Stored{}, false
	}
	cache, _ := os.UserCacheDir() // It is known whenever the home is.
	run := cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), cache)
	return folders{config: config + "/libvirt", run: run + "/libvirt/qemu/run", saves: config + "/libvirt/qemu/save", session: true}.find(name)
}

var userSetting = regexp.MustCompile(`(?m)^\s*user\s*=\s*"([^"]+)"`)

func (f folders) find(name string) (Stored, bool) {
	text, err := os.ReadFile(filepath.Join(f.config, "qemu", name+".xml"))
	if err != nil || strings.Contains(name, "/") {
		return Stored{}, false
	}
	d, err := parse(string(text))
	if err != nil {
		return Stored{}, false
	}
	s := Stored{
		Session: f.session, State: ShutOff, Enabled: d.saved() != nil, Advice: d.advice(),
		Emulator: textOf(d.devices, "emulator"), RenderNode: attrOf(d.devices, "video/model/acceleration", "rendernode"),
		HugePages: d.root.FindElement("memoryBacking/hugepages") != nil,
	}
	if _, err := os.Stat(filepath.Join(f.run, name+".pid")); err == nil {
		s.State = Running
	} else if _, err := os.Stat(filepath.Join(f.saves, name+".save")); err == nil {
		s.State = Saved
	}
	if s.Enabled {
		s.Stale = f.staleness(d, string(text))
	}
	if video := d.ownVideo(); video != nil {
		s.Flags = aliasFlags(strings.TrimPrefix(aliasOf(video), videoAlias))
		// The selector corrects libvirt's reading of "no" only in a session.
		if accel3d := attrOf(video, "model/acceleration", "accel3d"); accel3d == "yes" || accel3d != "" && !f.session {
			s.Flags = append(s.Flags, "--virgl")
		}
	}
	if f.session {
		s.Users = []string{strconv.Itoa(os.Geteuid())}
		return s, true
	}
	labelled, _, _ := strings.Cut(textOf(d.root, "seclabel[@model='dac']/label"), ":")
	s.Users = []string{labelled}
	settings, _ := os.ReadFile(filepath.Join(f.config, "qemu.conf")) // Without it the defaults hold.
	if m := userSetting.FindSubmatch(settings); m != nil {
		s.Users = append(s.Users, string(m[1]))
	}
	s.Users = append(s.Users, "libvirt-qemu", "qemu")
	return s, true
}

func (f folders) staleness(d *domain, text string) string {
	video := d.ownVideo()
	switch {
	case video == nil:
		return "its video device is no longer Nereid's"
	case aliasOf(video) != d.wantedAlias(video):
		return "its video device's heads or hostmem have changed since it was enabled"
	case f.session:
		return ""
	}
	// A profile belongs to a UUID and its rules to a name, so a clone has neither.
	if edit, err := profileEdit(f.profiles, text, true); err == nil && !bytes.Equal(edit.before, edit.after) {
		return "its AppArmor profile lacks Nereid's rules for this domain, as happens after cloning, renaming or an upgrade"
	}
	return ""
}

// enoughEmulatorCPUs leaves one CPU each to QEMU, the device, and a renderer's two busy threads.
const enoughEmulatorCPUs = 4

func (d *domain) advice() []Advice {
	var list []Advice
	// libvirt puts the device in the emulator's cgroup, and every renderer inherits that.
	const pinCure = "give <emulatorpin> at least four CPUs beside those of the vCPUs"
	if set := attrOf(d.root, "cputune/emulatorpin", "cpuset"); set != "" && countCPUs(set) < enoughEmulatorCPUs {
		list = append(list, Advice{fmt.Sprintf("<emulatorpin> confines Nereid and all of its renderers to the host's CPUs %s", set), pinCure})
	}
	if quota, _ := strconv.ParseInt(textOf(d.root, "cputune/emulator_quota"), 10, 64); quota > 0 { // No quota reads as 0.
		list = append(list, Advice{"<emulator_quota> limits the CPU time of Nereid and all of its renderers", "remove it with 'virsh edit'"})
	}
	mode, model := cmp.Or(attrOf(d.root, "cpu", "mode"), "custom"), textOf(d.root, "cpu/model")
	if mode == "custom" && slices.Contains([]string{"", "qemu64", "kvm64"}, model) && d.root.FindElement("cpu/feature[@name='sse4.2']") == nil {
		list = append(list, Advice{"the guest's processor model lacks SSE4.2 and POPCNT, which Windows 11 and many games need", "set <cpu mode='host-passthrough'/> with 'virsh edit'"})
	}
	return list
}

// countCPUs counts the CPUs in a set such as "0-3,8", which is how libvirt stores one.
func countCPUs(set string) (count uint64) {
	for part := range strings.SplitSeq(set, ",") {
		first, last, _ := strings.Cut(part, "-")
		from, _ := strconv.ParseUint(first, 10, 16) // libvirt has checked the numbers.
		to, _ := strconv.ParseUint(last, 10, 16)
		count += max(from, to) - from + 1
	}
	return count
}
