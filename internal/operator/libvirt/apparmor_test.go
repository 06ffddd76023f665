package libvirt

import (
	"path/filepath"
	"testing"
)

func TestProfileEdit(t *testing.T) {
	const (
		uuid     = "01234567-89ab-cdef-0123-456789abcdef"
		template = "#\nprofile LIBVIRT_TEMPLATE {\n  #include <abstractions/libvirt-qemu>\n}\n"
		start    = "#\nprofile libvirt-" + uuid + " {\n  #include <abstractions/libvirt-qemu>\n  #include if exists <libvirt/libvirt-" + uuid + ".files>\n"
		rule     = "  include if exists <abstractions/nereid>\n"
	)
	for name, c := range map[string]struct {
		template, profile string
		enable            bool
		want              string
	}{
		"no AppArmor":           {enable: true},
		"never started":         {template, "", true, start + rule + "}\n"},
		"own rules are kept":    {template, start + "  /srv/** r,\n}\n", true, start + "  /srv/** r,\n" + rule + "}\n"},
		"enabled already":       {template, start + rule + "}\n", true, start + rule + "}\n"},
		"disable":               {template, start + rule + "}\n", false, start + "}\n"},
		"disable makes no file": {template: template},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			for file, text := range map[string]string{"TEMPLATE.qemu": c.template, "libvirt-" + uuid: c.profile} {
				if text == "" {
					continue
				}
				if err := setFile(filepath.Join(dir, file), []byte(text)); err != nil {
					t.Fatal(err)
				}
			}
			edit, err := profileEdit(dir, domainXML("<uuid>"+uuid+"</uuid>", ""), c.enable)
			if err != nil || string(edit.after) != c.want {
				t.Errorf("got %v and\n%s\nwant\n%s", err, edit.after, c.want)
			}
		})
	}
}
