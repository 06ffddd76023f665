package libvirt

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

// libvirt keeps one AppArmor profile for each domain and leaves it to the administrator once it
// exists. Nereid's rules go there, rather than into the abstraction that all domains share.
const (
	profileDir  = "/etc/apparmor.d/libvirt"
	profileRule = "\n  include if exists <abstractions/nereid>"
)

var uuidPattern = regexp.MustCompile(`^[0-9a-f-]{36}$`)

// profileEdit adds Nereid's rules to the profile of the domain, or takes them out. It changes
// nothing where libvirt has no AppArmor support.
func profileEdit(dir, domainXML string, enable bool) (fileEdit, error) {
	d, err := parse(domainXML)
	if err != nil {
		return fileEdit{}, err
	}
	uuid := child(d.root, "uuid").Text()
	if !uuidPattern.MatchString(uuid) {
		return fileEdit{}, fmt.Errorf("the domain's UUID is %q", uuid)
	}
	name := "libvirt-" + uuid
	edit, err := readForEdit(filepath.Join(dir, name))
	if err != nil {
		return edit, err
	}
	const end = "\n}"
	switch {
	case !enable && edit.before != nil:
		edit.after = bytes.ReplaceAll(edit.before, []byte(profileRule), nil)
		return edit, nil
	case !enable, bytes.Contains(edit.before, []byte(profileRule)):
		return edit, nil
	case edit.before == nil:
		// The domain has never run. This is the profile that libvirt would make.
		template, err := os.ReadFile(filepath.Join(dir, "TEMPLATE.qemu"))
		if errors.Is(err, fs.ErrNotExist) {
			return edit, nil
		} else if err != nil {
			return edit, err
		}
		template = bytes.Replace(template, []byte("\nprofile LIBVIRT_TEMPLATE"), []byte("\nprofile "+name), 1)
		edit.after = bytes.ReplaceAll(template, []byte(end), []byte("\n  #include if exists <libvirt/"+name+".files>"+end))
	}
	at := bytes.LastIndex(edit.after, []byte(end))
	if at < 0 {
		return edit, fmt.Errorf("%s is not an AppArmor profile as libvirt writes them; delete it, and libvirt will make a new one", edit.path)
	}
	edit.after = slices.Concat(edit.after[:at], []byte(profileRule), edit.after[at:])
	return edit, nil
}
