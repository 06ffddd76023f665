// Package machine finds what belongs to one virtual machine by its name: its
// configuration files, its QMP socket and its shader cache.
package machine

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/nereid-gpu/nereid/internal/sys/listen"
)

const (
	hostConfigDir = "/etc/nereid"
	// Packages make these two sticky and writable by all, for users with no home.
	sharedRuntimeDir = "/run/nereid"
	sharedCacheDir   = "/var/cache/nereid"
	// fallbackRuntimeDir is followed by the user's id.
	fallbackRuntimeDir = "/tmp/nereid-"

	socketSuffix = ".qmp"
	// maxSocketName leaves room for the folder within a socket address.
	maxSocketName = 56
)

// FileName makes any VM's name safe as one path element, and leaves usual names alone.
func FileName(name string) string {
	name = strings.NewReplacer("%", "%25", "/", "%2F").Replace(name)
	if rest, hidden := strings.CutPrefix(name, "."); hidden {
		return "%2E" + rest
	}
	return name
}

var unescapeName = strings.NewReplacer("%25", "%", "%2F", "/", "%2E", ".")

// SocketName returns the name, without a folder, of the VM's default QMP socket.
func SocketName(name string) string {
	file := FileName(name)
	if len(file) > maxSocketName {
		sum := sha256.Sum256([]byte(name))
		file = fmt.Sprintf("%s-%x", strings.ToValidUTF8(file[:maxSocketName-9], ""), sum[:4])
	}
	return file + socketSuffix
}

// ConfigFiles lists the files that may configure the VM, weakest first. With no
// name it lists only those for every VM.
func ConfigFiles(name string) []string {
	dirs := []string{hostConfigDir}
	if dir, err := os.UserConfigDir(); err == nil && (ownedByUs(dir) || ownedByUs(filepath.Dir(dir))) {
		dirs = append(dirs, filepath.Join(dir, "nereid"))
	}
	var common, own []string
	for _, dir := range dirs {
		common = append(common, filepath.Join(dir, "nereid.conf"))
		if name != "" {
			own = append(own, filepath.Join(dir, "vm", FileName(name)+".conf"))
		}
	}
	return append(common, own...)
}

// ownedByUs matters because libvirt hands its own environment to a back end that
// it runs as another user.
func ownedByUs(path string) bool {
	info, err := os.Stat(path)
	return err == nil && Owner(info) == os.Geteuid()
}

// Owner returns the id of the user who owns a file.
func Owner(info fs.FileInfo) int {
	return int(info.Sys().(*syscall.Stat_t).Uid)
}

// privateDir returns the first of dirs that is, or can be made, a folder that
// no other user can write to.
func privateDir(dirs []string) (string, error) {
	var errs []error
	for _, dir := range dirs {
		if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			errs = append(errs, err)
			continue
		}
		if info, err := os.Lstat(dir); err == nil && info.IsDir() && Owner(info) == os.Geteuid() && info.Mode()&0o022 == 0 {
			return dir, nil
		}
		errs = append(errs, fmt.Errorf("%s is not a private folder of this user", dir))
	}
	return "", errors.Join(errs...)
}

func runtimeDirs() []string {
	uid := strconv.Itoa(os.Geteuid())
	dirs := []string{filepath.Join(sharedRuntimeDir, uid), fallbackRuntimeDir + uid}
	if dir := os.Getenv("XDG_RUNTIME_DIR"); ownedByUs(dir) {
		return append([]string{filepath.Join(dir, "nereid")}, dirs...)
	}
	return dirs
}

// RuntimeDir returns this user's private folder for sockets, and makes it.
func RuntimeDir() (string, error) {
	return privateDir(runtimeDirs())
}

// Socket returns the default path of the VM's QMP socket, and makes its folder.
func Socket(name string) (string, error) {
	dir, err := RuntimeDir()
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, SocketName(name)), nil
}

// Lock returns the path of the socket that holds the VM's name while its device runs, and makes its folder.
func Lock(name string) (string, error) {
	socket, err := Socket(name)
	return socket + ".lock", err
}

// SharedCache returns the folder on disk that a user with no home, such as libvirt's, can write to.
func SharedCache(uid int) string { return filepath.Join(sharedCacheDir, strconv.Itoa(uid)) }

// ShaderCache returns the VM's default shader cache, and makes it.
func ShaderCache(name string) (string, error) {
	dirs := []string{SharedCache(os.Geteuid())}
	if dir, err := os.UserCacheDir(); err == nil && (ownedByUs(dir) || ownedByUs(filepath.Dir(dir))) {
		_ = os.Mkdir(dir, 0o700) // privateDir reports the consequence.
		_ = os.Mkdir(filepath.Join(dir, "nereid"), 0o700)
		dirs = append([]string{filepath.Join(dir, "nereid", "shaders")}, dirs...)
	}
	dir, err := privateDir(dirs)
	if err != nil {
		return "", err
	}
	return privateDir([]string{filepath.Join(dir, FileName(name))})
}

// Running is a device that listens on a default QMP socket.
type Running struct {
	Name   string `json:"vm"`
	Socket string `json:"qmp"`
	// UID is the user whom the device runs as.
	UID int `json:"uid"`
}

// usersDirs returns the folders that match the pattern with their owner's id in the place of its star.
func usersDirs(pattern string) []string {
	dirs, _ := filepath.Glob(pattern) // The patterns are well formed.
	return slices.DeleteFunc(dirs, func(dir string) bool {
		info, err := os.Lstat(dir)
		return err != nil || !info.IsDir() || dir != strings.Replace(pattern, "*", strconv.Itoa(Owner(info)), 1)
	})
}

// List returns the running devices of this user; for root, those of every user.
func List() []Running {
	dirs := runtimeDirs()
	if os.Geteuid() == 0 {
		for _, pattern := range []string{sharedRuntimeDir + "/*", "/run/user/*/nereid", fallbackRuntimeDir + "*"} {
			dirs = append(dirs, usersDirs(pattern)...)
		}
	}
	slices.Sort(dirs)
	found := []Running{}
	for _, dir := range slices.Compact(dirs) {
		entries, _ := os.ReadDir(dir) // Most of these folders do not exist.
		for _, entry := range entries {
			path := filepath.Join(dir, entry.Name())
			file, ok := strings.CutSuffix(entry.Name(), socketSuffix)
			info, err := entry.Info()
			if !ok || err != nil || entry.Type() != fs.ModeSocket || (os.Geteuid() != 0 && Owner(info) != os.Geteuid()) {
				continue
			}
			if live, _ := listen.Live(path); live {
				found = append(found, Running{unescapeName.Replace(file), path, Owner(info)})
			}
		}
	}
	return found
}

// Find returns the named VM's device or, with no name, the only one running.
func Find(name string) (Running, error) {
	return choose(name, List())
}

func choose(name string, all []Running) (Running, error) {
	var matches []Running
	var names, sockets []string
	for _, r := range all {
		names = append(names, strconv.Quote(r.Name))
		if name == "" || r.Name == name || filepath.Base(r.Socket) == SocketName(name) {
			matches, sockets = append(matches, r), append(sockets, strconv.Quote(r.Socket))
		}
	}
	const hint = "give its socket with --qmp=PATH, or use sudo for a VM of another user, such as libvirt's"
	switch {
	case len(matches) == 1:
		return matches[0], nil
	case len(all) == 0:
		return Running{}, errors.New("no running device was found; " + hint)
	case name == "":
		return Running{}, fmt.Errorf("several VMs are running (%s); choose one with --vm", strings.Join(names, ", "))
	case len(matches) == 0:
		return Running{}, fmt.Errorf("no VM named %q was found, only %s; %s", name, strings.Join(names, ", "), hint)
	}
	return Running{}, fmt.Errorf("several users run a VM named %q; choose with --qmp among %s", name, strings.Join(sockets, ", "))
}
