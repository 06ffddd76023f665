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
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/nereid-gpu/nereid/internal/daemon/machine"
)

// libvirt keeps one AppArmor profile for each domain and leaves it to the administrator once it
// exists. Nereid's rules go there, rather than into the abstraction that all domains share.
const (
	profileDir = "/etc/apparmor.d/libvirt"
	commonRule = "\n  include if exists <abstractions/nereid>"
	// ownRuleMark ends each rule that names the domain.
	ownRuleMark = " # nereid"
)

var nereidRules = regexp.MustCompile(`(?m)` + commonRule + `$|\n.*,` + ownRuleMark + `$`)

// rulesFor returns the lines that give a domain its own QMP socket and shader cache. All domains run as
// one user, so only the names in these rules keep them from each other's files.
func rulesFor(domain string) []byte {
	rules := []byte(commonRule)
	for _, path := range []string{
		`@{run}/nereid/[0-9]*/` + literal(machine.SocketName(domain)) + `{,.*}`,
		`/var/cache/nereid/[0-9]*/` + literal(machine.FileName(domain)) + `/{,**}`,
	} {
		rules = fmt.Appendf(rules, "\n  owner \"%s\" rwk,%s", path, ownRuleMark)
	}
	return rules
}

// literal escapes each byte of a name that could mean something to AppArmor's parser.
func literal(name string) string {
	var out strings.Builder
	for _, c := range []byte(name) {
		if c < utf8.RuneSelf && (unicode.IsLetter(rune(c)) || unicode.IsDigit(rune(c)) || strings.ContainsRune("-_.", rune(c))) {
			out.WriteByte(c)
		} else {
			fmt.Fprintf(&out, `\x%02x`, c)
		}
	}
	return out.String()
}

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
	rules := rulesFor(child(d.root, "name").Text())
	switch {
	case !enable && edit.before == nil, enable && bytes.Contains(edit.before, rules):
		return edit, nil
	case edit.before != nil:
		if edit.after = nereidRules.ReplaceAll(edit.before, nil); !enable {
			return edit, nil
		}
	default:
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
	edit.after = slices.Concat(edit.after[:at], rules, edit.after[at:])
	return edit, nil
}
