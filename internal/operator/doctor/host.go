package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"github.com/nereid-gpu/nereid/internal/daemon/machine"
	"github.com/nereid-gpu/nereid/internal/operator/qemu"
	"github.com/nereid-gpu/nereid/internal/sys/sandbox"
	"github.com/nereid-gpu/nereid/internal/text/qemuargs"
)

func checkQEMU(ctx context.Context, cfg Config) []Result {
	const check = "QEMU"
	program := cfg.QEMU
	if program == "" {
		var err error
		if program, err = qemu.FindBest(); err != nil {
			return []Result{{check, Fail, err.Error(), qemu.PatchCure + ", or name yours with --qemu"}}
		}
	}
	abilities, err := qemu.Probe(ctx, qemuargs.Command{program})
	if err != nil {
		return []Result{{check, Fail, err.Error(), qemu.PatchCure + ", or name another with --qemu"}}
	}
	found := fmt.Sprintf("%s, version %d.%d", program, abilities.Major, abilities.Minor)
	switch route, err := abilities.Choose(qemu.Auto); {
	case err != nil:
		return []Result{{check, Fail, found + ", has no vhost-user GPU device", qemu.PatchCure}}
	case route == qemu.Patched:
		return []Result{{check, OK, found + ", has Nereid's patches", ""}}
	case !cfg.D3D11:
		return []Result{{check, OK, found + ", is enough without Direct3D", ""}}
	}
	return []Result{{check, Fail, found + ", lacks blob resources, which Direct3D needs", qemu.PatchCure}}
}

// tryDevice opens a device file as its users do. With an error comes its cure.
func tryDevice(path string) (cure string, err error) {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err == nil {
		return "", f.Close()
	}
	cure = "check that its kernel driver is loaded, and that the device cgroup allows it"
	if info, statErr := os.Stat(path); statErr == nil && errors.Is(err, syscall.EACCES) {
		gid := strconv.Itoa(int(info.Sys().(*syscall.Stat_t).Gid))
		cure = fmt.Sprintf("give %s read and write access to it, with a udev rule", userName())
		if group, groupErr := user.LookupGroupId(gid); groupErr == nil && gid != "0" {
			cure = fmt.Sprintf("run 'sudo usermod -aG %s %s', then log in or start the VM again", group.Name, userName())
		}
	}
	return cure, err
}

func userName() string {
	uid := strconv.Itoa(os.Geteuid())
	if u, err := user.LookupId(uid); err == nil {
		return u.Username
	}
	return uid
}

var (
	virtualization      = regexp.MustCompile(`\b(vmx|svm)\b`)
	errNoVirtualization = errors.New("the CPU shows neither vmx nor svm")
)

func checkKVM(context.Context, Config) []Result {
	cure, err := tryDevice("/dev/kvm")
	// Some sandboxes have a /dev/kvm that opens but cannot run a guest.
	if cpus, _ := os.ReadFile("/proc/cpuinfo"); err == nil && runtime.GOARCH == "amd64" && !virtualization.Match(cpus) {
		err = errNoVirtualization
	}
	if err == nil {
		return []Result{{"KVM", OK, "/dev/kvm opens", ""}}
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, errNoVirtualization) {
		cure = "turn on virtualization (VT-x or AMD-V) in the host's firmware"
	}
	return []Result{{"KVM", Warn, err.Error() + ", so guests are emulated and slow", cure}}
}

// RenderNodes is the pattern of the GPUs' device files.
const RenderNodes = "/dev/dri/renderD*"

func checkGPUs(context.Context, Config) []Result {
	var results []Result
	for _, pattern := range []string{RenderNodes, "/dev/nvidiactl", "/dev/nvidia[0-9]*"} {
		nodes, _ := filepath.Glob(pattern) // The patterns are well formed.
		for _, node := range nodes {
			if cure, err := tryDevice(node); err != nil {
				results = append(results, Result{"GPU access", Warn, err.Error(), cure})
			} else {
				results = append(results, Result{"GPU access", OK, node + " opens", ""})
			}
		}
	}
	if results == nil {
		return []Result{{"GPU access", Warn, "there is no /dev/dri/renderD* and no /dev/nvidia*", "load the GPU's kernel driver; in a container, pass its device files in"}}
	}
	return results
}

func checkFolders(context.Context, Config) []Result {
	dir, err := machine.RuntimeDir()
	if err != nil {
		return []Result{{"sockets", Warn, err.Error(), "set XDG_RUNTIME_DIR to a folder of this user's, or give --qmp"}}
	}
	return []Result{{"sockets", OK, dir + " is private to " + userName(), ""}}
}

func checkSandbox(_ context.Context, cfg Config) []Result {
	const check = "sandbox"
	if cfg.Sandbox == sandbox.Off {
		return []Result{{check, Warn, "it is turned off", "set sandbox to auto or require"}}
	}
	support, status := sandbox.Kernel(), Warn
	if support.Check(cfg.Sandbox) != nil {
		status = Fail
	}
	var results []Result
	for _, gap := range support.Gaps() {
		detail, cure, _ := strings.Cut(gap, "; ")
		results = append(results, Result{check, status, detail, cmp.Or(cure, "boot a newer kernel")})
	}
	if results == nil {
		return []Result{{check, OK, fmt.Sprintf("Landlock ABI %d and seccomp", support.LandlockABI), ""}}
	}
	return results
}
