package libvirt

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestProfileEdit(t *testing.T) {
	const (
		uuid     = "01234567-89ab-cdef-0123-456789abcdef"
		template = "#\nprofile LIBVIRT_TEMPLATE {\n  #include <abstractions/libvirt-qemu>\n}\n"
		start    = "#\nprofile libvirt-" + uuid + " {\n  #include <abstractions/libvirt-qemu>\n  #include if exists <libvirt/libvirt-" + uuid + ".files>\n"
		common   = "  include if exists <abstractions/nereid>\n"
		rule     = common + `  owner "@{run}/nereid/[0-9]*/win.qmp{,.*}" rwk, # nereid` + "\n" + `  owner "/var/cache/nereid/[0-9]*/win/{,**}" rwk, # nereid` + "\n"
	)
	for name, c := range map[string]struct {
		template, profile string
		enable            bool
		want              string
	}{
		"no AppArmor":            {enable: true},
		"never started":          {template, "", true, start + rule + "}\n"},
		"own rules are kept":     {template, start + "  /srv/** r,\n}\n", true, start + "  /srv/** r,\n" + rule + "}\n"},
		"enabled already":        {template, start + rule + "}\n", true, start + rule + "}\n"},
		"from the first release": {template, start + common + "}\n", true, start + rule + "}\n"},
		"renamed":                {template, start + strings.ReplaceAll(rule, "win", "old") + "}\n", true, start + rule + "}\n"},
		"disable":                {template, start + rule + "}\n", false, start + "}\n"},
		"disable makes no file":  {template: template},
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

func TestNamesStayTextInRules(t *testing.T) {
	const want = `/a\x20\x2a\x22\x2c\x40\x7b\x5c\xc3\xa9/`
	if rules := string(rulesFor(`a *",@{\é`)); !strings.Contains(rules, want) {
		t.Errorf("no %s in %s", want, rules)
	}
}

func TestCloneLacksTheRules(t *testing.T) {
	const first, second = "01234567-89ab-cdef-0123-456789abcdef", "11111111-89ab-cdef-0123-456789abcdef"
	f := folders{config: t.TempDir(), profiles: t.TempDir()}
	write := func(path, text string) {
		t.Helper()
		if err := setFile(path, []byte(text)); err != nil {
			t.Fatal(err)
		}
	}
	write(f.profiles+"/TEMPLATE.qemu", "#\nprofile LIBVIRT_TEMPLATE {\n}\n")
	enabled := enable(t, domainXML("<uuid>"+first+"</uuid>", qxl), host)
	profile, err := profileEdit(f.profiles, enabled, true)
	if err != nil {
		t.Fatal(err)
	}
	write(profile.path, string(profile.after))
	for name, c := range map[string]struct{ xml, want string }{
		"win":     {enabled, ""},
		"clone":   {strings.Replace(enabled, first, second, 1), "its AppArmor profile lacks"},
		"renamed": {strings.Replace(enabled, ">win<", ">renamed<", 1), "its AppArmor profile lacks"},
		"heads":   {strings.Replace(enabled, "'virtio' heads='2'", "'virtio' heads='3'", 1), "its video device's heads"},
	} {
		write(f.config+"/qemu/"+name+".xml", c.xml)
		if stored, ok := f.find(name); !ok || !strings.HasPrefix(stored.Stale, c.want) || (stored.Stale == "") != (c.want == "") {
			t.Errorf("%s: got %+v", name, stored)
		}
	}
}
