// Package wine puts Nereid's DLLs into a Wine prefix, takes them out again, and runs programs there.
// The DLLs' sources are in the folders dll and unixlib.
//
// A prefix that has the DLLs holds these files under drive_c/windows:
//
//	system32/nereid.dll    the Windows half
//	system32/NAME.dll      for each replaced DLL, one that only forwards to nereid.dll
//	nereid/nereid.so       the Linux half
//	nereid/NAME.dll        the DLL that was there before
//	nereid/installed       only after Install: the overrides that were in the registry before
//
// Without the last file, the DLLs pass each call to the earlier ones, except in a program that
// Command has started. So to run a program does not change what plain Wine does in the prefix.
package wine

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
)

// replaced names the DLLs that forward to nereid.dll.
var replaced = []string{"d3d11", "dxgi", "d3d10core", "d3d12"}

// forwardMark is in the export table of each DLL that forwards to nereid.dll.
const forwardMark = "nereid.Nereid"

// loadOrder takes Nereid's files first. Wine's own stay allowed, for 32-bit programs, and
// because they may be the earlier DLLs.
const loadOrder = "native,builtin"

// Prefix is a Wine prefix, which need not exist yet.
type Prefix struct {
	// Dir is an absolute path.
	Dir string
	// Wine is the path of the wine command.
	Wine string
}

func (p Prefix) system(name string) string {
	return filepath.Join(p.Dir, "drive_c", "windows", "system32", name)
}

func (p Prefix) own(name string) string {
	return filepath.Join(p.Dir, "drive_c", "windows", "nereid", name)
}

// lock keeps two commands from changing the prefix at once. Closing the file ends it.
func (p Prefix) lock() (*os.File, error) {
	dir, err := os.Open(p.Dir)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX); err != nil {
		return nil, errors.Join(fmt.Errorf("lock %s: %w", p.Dir, err), dir.Close())
	}
	return dir, nil
}

// Prepare makes the prefix if need be, and brings its copy of the DLLs in the folder from up to date.
func (p Prefix) Prepare(from string) error {
	if err := os.MkdirAll(p.Dir, 0o755); err != nil {
		return err
	}
	lock, err := p.lock()
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }() // Nothing was written.
	if err := p.create(); err != nil {
		return err
	}
	if err := os.MkdirAll(p.own(""), 0o755); err != nil {
		return err
	}
	if err := errors.Join(update(from, p.own("nereid.so")), update(from, p.system("nereid.dll"))); err != nil {
		return err
	}
	for _, name := range replaced {
		name += ".dll"
		// A launcher may have put a newer DXVK over Nereid's. That is then the one to give back.
		if !isOurs(p.system(name)) {
			if err := ignoreMissing(os.Rename(p.system(name), p.own(name))); err != nil {
				return err
			}
		}
		if err := update(from, p.system(name)); err != nil {
			return err
		}
	}
	return nil
}

// update replaces a file in one step, so that a program that is running keeps the one that it has.
func update(from, path string) error {
	want, err := os.ReadFile(filepath.Join(from, filepath.Base(path)))
	if err != nil {
		return err
	}
	if have, err := os.ReadFile(path); err == nil && bytes.Equal(have, want) {
		return nil
	}
	return renameio.WriteFile(path, want, 0o644, renameio.WithTempDir(filepath.Dir(path)))
}

func isOurs(path string) bool {
	data, _ := os.ReadFile(path) // A file that cannot be read is not one that update wrote.
	return bytes.Contains(data, []byte(forwardMark))
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// overrides holds the registry's load order of each DLL that has one.
type overrides map[string]string

// Install is Prepare, and then makes every program in the prefix use the DLLs, however it is started.
func (p Prefix) Install(from string) error {
	if err := p.Prepare(from); err != nil {
		return err
	}
	lock, err := p.lock()
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }() // Nothing was written.
	now, err := p.overrides()
	if err != nil {
		return err
	}
	before, installed, err := p.record()
	if err != nil {
		return err
	}
	for _, name := range replaced {
		if order, ok := now[name]; ok && (!installed || order != loadOrder) {
			before[name] = order
		}
	}
	// The record comes first, so that Uninstall can undo an installation that was cut short.
	record, _ := json.Marshal(before) // A map of strings always has a form in JSON.
	if err := renameio.WriteFile(p.own("installed"), record, 0o644, renameio.WithTempDir(p.own(""))); err != nil {
		return err
	}
	for _, name := range replaced {
		if now[name] != loadOrder {
			if err := p.setOverride(name, loadOrder); err != nil {
				return err
			}
		}
	}
	return nil
}

// record returns the overrides that the prefix had before Install.
func (p Prefix) record() (before overrides, installed bool, err error) {
	before = overrides{}
	data, err := os.ReadFile(p.own("installed"))
	if err != nil {
		return before, false, ignoreMissing(err)
	}
	if err := json.Unmarshal(data, &before); err != nil || before == nil {
		return nil, false, fmt.Errorf("%s is damaged; delete it, and check the overrides of d3d11, dxgi, d3d10core and d3d12 in winecfg", p.own("installed"))
	}
	return before, true, nil
}

// ErrNotInstalled is Uninstall's error for a prefix that does not have the DLLs.
var ErrNotInstalled = errors.New("Nereid's DLLs are not in this prefix") //nolint:staticcheck // It starts with a name.

// Uninstall gives back each file and override that Prepare or Install replaced. One that
// something else has replaced since then stays.
func (p Prefix) Uninstall() error {
	if _, err := os.Stat(p.own("")); errors.Is(err, fs.ErrNotExist) {
		return ErrNotInstalled
	}
	lock, err := p.lock()
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }() // Nothing was written.
	if err := p.restoreOverrides(); err != nil {
		return err
	}
	for _, name := range replaced {
		name += ".dll"
		if isOurs(p.system(name)) {
			if err := os.Remove(p.system(name)); err != nil {
				return err
			}
		}
		if _, err := os.Lstat(p.system(name)); errors.Is(err, fs.ErrNotExist) {
			if err := ignoreMissing(os.Rename(p.own(name), p.system(name))); err != nil {
				return err
			}
		}
	}
	if err := ignoreMissing(os.Remove(p.system("nereid.dll"))); err != nil {
		return err
	}
	return os.RemoveAll(p.own(""))
}

func (p Prefix) restoreOverrides() error {
	before, installed, err := p.record()
	if !installed {
		return err
	}
	now, err := p.overrides()
	if err != nil {
		return err
	}
	for _, name := range replaced {
		switch order, had := before[name]; {
		case now[name] != loadOrder:
		case had:
			err = errors.Join(err, p.setOverride(name, order))
		default:
			err = errors.Join(err, p.deleteOverride(name))
		}
	}
	return err
}
