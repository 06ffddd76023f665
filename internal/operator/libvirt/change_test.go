package libvirt

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestOnlyTheNamedStoredDomainIsChanged(t *testing.T) {
	dir := t.TempDir()
	virsh := "#!/bin/sh\ncase $4 in dumpxml) echo \"$DOMAIN\";; list) echo a;; *) exit 1;; esac\n"
	if err := os.WriteFile(dir+"/virsh", []byte(virsh), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir)
	t.Setenv("XDG_CONFIG_HOME", dir)
	for _, c := range []struct{ domain, uuid, want string }{{"win", "a", "<nil>"}, {"win", "b", "is transient"}, {"11", "a", "the id of win"}} {
		t.Setenv("DOMAIN", domainXML("<uuid>"+c.uuid+"</uuid>", qxl))
		_, err := Connection{"qemu:///session", true}.PlanEnable(t.Context(), c.domain, host)
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%v gave %v", c, err)
		}
	}
}

func TestNewFilesIgnoreTheUmask(t *testing.T) {
	dir := t.TempDir() + "/vhost-user"
	defer syscall.Umask(syscall.Umask(0o077))
	if err := setFile(dir+"/file", []byte("{}")); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]os.FileMode{dir: 0o755, dir + "/file": 0o644} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: %v, %v", path, info, err)
		}
	}
}
