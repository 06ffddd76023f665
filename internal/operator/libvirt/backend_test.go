package libvirt

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestBackend(t *testing.T) {
	gpu := func(binary string) string { return `{"type": "gpu", "binary": "` + binary + `"}` }
	const enabled, plain = "/run/3-win-ua-nereid-vhost-user-gpu.pid", "/run/4-ua-nereid-video0-vhost-user-gpu.pid"
	both := map[string]string{"usr/50-a.json": gpu("/bin/true"), "usr/90-b.json": gpu("/bin/false")}
	for name, c := range map[string]struct {
		files         map[string]string
		pidFile, want string
	}{
		"an enabled domain":     {both, enabled, ""},
		"settings in the alias": {both, "/run/3-win-ua-nereid-outputs_2-hostmem_512M-venus-vhost-user-gpu.pid", "--outputs=2 --hostmem=512M --venus"},
		"another domain":        {both, plain, "/bin/true"},
		"capabilities":          {both, "/dev/null", "/bin/true"},
		"no other back end":     {nil, plain, ""},
		"order across dirs":     {map[string]string{"usr/50-a.json": gpu("/bin/true"), "etc/60-b.json": gpu("/bin/false")}, plain, "/bin/true"},
		"a hidden descriptor":   {map[string]string{"usr/50-a.json": gpu("/bin/true"), "etc/50-a.json": "", "usr/60-b.json": gpu("/bin/false")}, plain, "/bin/false"},
		"unusable descriptors": {map[string]string{
			"usr/1.json": `{"type": "fs", "binary": "/bin/true"}`, "usr/2.json": "{", "usr/3.json": gpu("/absent"), "usr/4.json": gpu("/bin/false"),
		}, plain, "/bin/false"},
	} {
		t.Run(name, func(t *testing.T) {
			root, fds := t.TempDir(), t.TempDir()
			dirs := []string{filepath.Join(root, "usr"), filepath.Join(root, "etc")}
			selector, err := selectorEdit(dirs, "/bin/sh")
			if err == nil {
				err = setFile(selector.path, selector.after)
			}
			if err == nil {
				err = os.Symlink(c.pidFile, filepath.Join(fds, "7"))
			}
			for file, text := range c.files {
				if err == nil {
					err = setFile(filepath.Join(root, file), []byte(text))
				}
			}
			if err != nil {
				t.Fatal(err)
			}
			program, flags := Backend(dirs, fds, nil)
			if got := program + strings.Join(flags, " "); got != c.want {
				t.Errorf("chose %q, want %q", got, c.want)
			}
		})
	}
}

func TestAccel3dNoGivesNoOpenGLInASession(t *testing.T) {
	config, fds := t.TempDir(), t.TempDir()
	t.Setenv("XDG_CONFIG_HOME", config)
	if err := errors.Join(setFile(config+"/qemu/vhost-user/"+selectorFile, []byte("{}")), os.Symlink("/run/3-win-ua-nereid-vhost-user-gpu.pid", fds+"/7")); err != nil {
		t.Fatal(err)
	}
	enabled := enable(t, domainXML("", `<video><model type='virtio'><acceleration accel3d='yes'/></model></video>`), host)
	for accel3d, want := range map[string]string{"yes": "--fd=3 --virgl", "no": "--fd=3"} {
		if err := setFile(config+"/libvirt/qemu/win.xml", []byte(strings.ReplaceAll(enabled, "accel3d='yes'", "accel3d='"+accel3d+"'"))); err != nil {
			t.Fatal(err)
		}
		if _, args := Backend(nil, fds, []string{"--fd=3", "--virgl"}); strings.Join(args, " ") != want {
			t.Errorf("accel3d='%s' gave %q", accel3d, args)
		}
	}
}
