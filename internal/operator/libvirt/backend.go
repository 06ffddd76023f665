package libvirt

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// libvirt gives every domain the first GPU back end that it finds among the host's descriptors, so
// the one that Nereid installs sorts last. For an enabled domain to get Nereid all the same, a
// second descriptor, which sorts first, names the selector: a program that becomes Nereid for
// enabled domains and, for all others, the back end that they would have had anyway.
const (
	// SelectorProgram is installed beside nereid.
	SelectorProgram = "nereid-libvirt-gpu"
	selectorFile    = "00-nereid-selector.json"
)

// descriptor is a file of QEMU's vhost-user.json schema.
type descriptor struct {
	Description string `json:"description"`
	Type        string `json:"type"`
	Binary      string `json:"binary"`
}

// DescriptorDirs returns the folders that libvirt searches, weakest first. A session daemon
// searches one more than the system's.
func DescriptorDirs(session bool) []string {
	dirs := []string{"/usr/share/qemu/vhost-user", "/etc/qemu/vhost-user"}
	if config, err := os.UserConfigDir(); err == nil && session {
		dirs = append(dirs, filepath.Join(config, "qemu", "vhost-user"))
	}
	return dirs
}

// selectorEdit makes the selector's descriptor name program, or removes it if program is empty.
func selectorEdit(dirs []string, program string) (fileEdit, error) {
	edit, err := readForEdit(filepath.Join(dirs[len(dirs)-1], selectorFile))
	edit.after = nil
	if err != nil || program == "" {
		return edit, err
	}
	contents, err := json.MarshalIndent(descriptor{
		Description: "Nereid for domains given to 'nereid libvirt enable', the usual back end for all others",
		Type:        "gpu", Binary: program,
	}, "", "  ")
	edit.after = fmt.Appendf(nil, "%s\n", contents)
	return edit, err
}

// ownPidFile matches the pid file of Nereid's video device, and captures the
// domain's name, which libvirt cuts at 20 characters, and the end of the alias.
var ownPidFile = regexp.MustCompile(`/\d+-([^/]*)-` + videoAlias + aliasSettings + `-vhost-user-gpu\.pid$`)

// Backend returns the program that the selector must become, or "" for Nereid, and its arguments.
// args are those that libvirt gave the selector.
//
// fdDir lists the selector's descriptors: libvirt leaves it that of its pid file, which is named after
// the video device. When libvirt only asks for capabilities there is none, and the other back end
// answers, so that libvirt prepares other domains exactly as it did before.
func Backend(dirs []string, fdDir string, args []string) (string, []string) {
	fds, _ := os.ReadDir(fdDir) // With no /proc, no domain is recognized.
	for _, fd := range fds {
		target, _ := os.Readlink(filepath.Join(fdDir, fd.Name()))
		if m := ownPidFile.FindStringSubmatch(target); m != nil {
			return "", append(withoutUnwantedOpenGL(m[1], args), aliasFlags(m[2])...)
		}
	}

	// A file hides those of the same name in weaker folders, even if it is empty.
	paths := map[string]string{}
	for _, dir := range dirs {
		entries, _ := os.ReadDir(dir) // Most of these folders do not exist.
		for _, entry := range entries {
			paths[entry.Name()] = filepath.Join(dir, entry.Name())
		}
	}
	delete(paths, selectorFile)
	for _, name := range slices.Sorted(maps.Keys(paths)) {
		var d descriptor
		text, err := os.ReadFile(paths[name])
		if err != nil || strings.HasPrefix(name, ".") || json.Unmarshal(text, &d) != nil ||
			d.Type != "gpu" || filepath.Base(d.Binary) == SelectorProgram {
			continue
		}
		if _, err := exec.LookPath(d.Binary); err == nil {
			return d.Binary, args
		}
	}
	return "", args
}

// withoutUnwantedOpenGL removes --virgl if the domain has accel3d='no', which Boxes writes into every
// domain and libvirt takes for yes. Only in a user's session can the selector read the domain.
func withoutUnwantedOpenGL(name string, args []string) []string {
	if !InSession() {
		return args
	}
	if stored, ok := findInSession(name); !ok || !stored.Enabled || slices.Contains(stored.Flags, "--virgl") {
		return args
	}
	return slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return arg == "--virgl" })
}

// InSession reports whether a session daemon, rather than the system's, started the selector.
func InSession() bool {
	dirs := DescriptorDirs(true)
	_, err := os.Stat(filepath.Join(dirs[len(dirs)-1], selectorFile))
	return err == nil
}
