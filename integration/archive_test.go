//go:build packages

package integration

import (
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/internal/lab/scene"
	"github.com/nereid-gpu/nereid/internal/lab/scene/planet"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

// The ordinary user of these tests, and where she has unpacked the release archive.
const (
	annHome    = "/home/ann"
	annArchive = annHome + "/Downloads/nereid"
)

// asAnn is a command that runs the words after it as that user, in her home.
var asAnn = []string{
	"setpriv", "--reuid=ann", "--regid=ann", "--init-groups", "env", "-i", "-C", annHome, "HOME=" + annHome, "LANG=C.UTF-8",
	"XDG_RUNTIME_DIR=/run/user/ann", "PATH=/usr/bin:" + annArchive + "/bin",
}

func annCommand(argv ...string) *exec.Cmd {
	return exec.Command(asAnn[0], slices.Concat(asAnn[1:], argv)...)
}

// annShell is shell for that user.
func annShell(t testing.TB, script string, args ...string) string {
	t.Helper()
	return shell(t, `exec "$@"`, slices.Concat(asAnn, []string{"bash", "-euo", "pipefail", "-c", script, "-"}, args)...)
}

func unpackArchive(t *testing.T) {
	t.Helper()
	shell(t, `apt-get install passwd; useradd --create-home ann; install -d /run/user; install -d -m 700 -o ann /run/user/ann
		install -o ann "$1"/out/release/nereid-*-linux-*.tar.gz "$2/nereid.tar.gz"`, testenv.Root(), annHome)
	annShell(t, `mkdir Downloads; tar -C Downloads -xf nereid.tar.gz; mv Downloads/nereid-* "$1"`, annArchive)
}

// TestInstalledFromArchive adds only a Vulkan driver and QEMU's firmware to a clean Debian 13.
func TestInstalledFromArchive(t *testing.T) {
	if !inCleanRoot(t, "base") {
		return
	}
	shell(t, `apt-get update; apt-get install mesa-vulkan-drivers qemu-system-data seabios ipxe-qemu`)
	unpackArchive(t)
	expectMatch(t, annShell(t, `nereid doctor`), `(?s)ok +QEMU +`+annArchive+`/bin/nereid-qemu.*Direct3D 12, wire version 2: vkd3d,.*ok +frame`)
	v := vm.Start(t, vm.Config{Programs: []string{scenesProgram}, Launch: func(qemu []string) *exec.Cmd {
		// The guest's files and sockets are root's so far.
		kernel, dir := slices.Index(qemu, "-kernel")+1, filepath.Dir(qemu[slices.Index(qemu, "-initrd")+1])
		shell(t, `cp "$1" "$2/kernel"; chown -R ann "$2"`, qemu[kernel], dir)
		qemu[kernel] = dir + "/kernel"
		return annCommand(append([]string{"nereid", "run", "--", "nereid-qemu"}, qemu[1:]...)...)
	}})
	showDemo(t, v.Guest, v.Screendump, planet.NewWorld(scene.DemoWidth, scene.DemoHeight), scene.DemoTimes[0])
}
