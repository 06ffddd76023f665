package integration

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/nereid-gpu/nereid/internal/testenv"
)

var relativeLink = regexp.MustCompile(`\]\(([^)#: ]+)[)#]|src="([^":]+)"`)

func TestManualsLinksAndUnitsWhenInstalled(t *testing.T) {
	root := t.TempDir()
	install := fmt.Sprintf("PREFIX=/usr DESTDIR=%s %s/packaging/install ", root, testenv.Root())
	shellOutput(t, install+"manual system")
	links := 0
	err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".md" {
			return err
		}
		text, err := os.ReadFile(path)
		for _, m := range relativeLink.FindAllStringSubmatch(string(text), -1) {
			links++
			if _, err := os.Stat(filepath.Join(filepath.Dir(path), m[1]+m[2])); err != nil {
				t.Errorf("%s links to %s, which is not there", strings.TrimPrefix(path, root), m[1]+m[2])
			}
		}
		return err
	})
	if err != nil || links == 0 {
		t.Errorf("found %d links, %v", links, err)
	}
	expectMatch(t, shellOutput(t, "cd "+root+"/usr/lib/systemd; grep WantedBy system/* user/*"), `system/.*=multi-user.target\nuser/.*=default.target`)
	if left := shellOutput(t, install+"--remove manual system; cd "+root+"; find . -path '*nereid*'"); left != "" {
		t.Errorf("removing left\n%s", left)
	}
}

func TestUninstallingNamesTheDomainsThatNeedNereid(t *testing.T) {
	o := newOperator(t)
	prefix := o.dir + "/prefix"
	const mark = "<nereid:original xmlns:nereid='https://github.com/nereid-gpu/nereid/libvirt/1'/>"
	o.script(t, "getent", "echo ann:x:1000:1000::"+o.dir+":/bin/sh")
	uninstall := func() (string, error) {
		cmd := exec.Command("make", "-C", testenv.Root(), "uninstall", "PREFIX="+prefix)
		cmd.Env = append(os.Environ(), "PATH="+o.dir+":"+os.Getenv("PATH"))
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	program := o.write(t, "prefix/bin/nereid", "")
	o.write(t, ".config/libvirt/qemu/plain.xml", "<emulator>/usr/bin/kvm</emulator>")
	o.write(t, ".config/libvirt/qemu/elsewhere.xml", mark+"<emulator>/opt/bin/nereid-qemu</emulator>")
	enabled := o.write(t, ".config/libvirt/qemu/my games.xml", mark+"<emulator>"+prefix+"/bin/nereid-qemu</emulator>")

	out, err := uninstall()
	expectMatch(t, out, `devices:\n  nereid libvirt disable my\\ games --connect=qemu:///session  # as ann\nNothing was removed`)
	if _, statErr := os.Stat(program); err == nil || statErr != nil {
		t.Errorf("uninstalling gave %v, and the program %v", err, statErr)
	}
	if err := os.Remove(enabled); err != nil {
		t.Fatal(err)
	}
	if out, err := uninstall(); err != nil || os.Remove(program) == nil {
		t.Errorf("with no such domain, uninstalling gave %v and\n%s", err, out)
	}
}
