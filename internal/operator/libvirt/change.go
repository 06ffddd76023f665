package libvirt

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/aymanbagabas/go-udiff"
	"github.com/google/renameio/v2"
)

// Change is what enabling or disabling one domain would do.
type Change struct {
	// Notes say what the user should know besides the change itself.
	Notes []string

	conn                  Connection
	domain, before, after string
	files                 []fileEdit
}

// fileEdit is a file's contents now and to be. Nil means that there is no file.
type fileEdit struct {
	path          string
	before, after []byte
}

// readForEdit returns an edit that changes nothing yet.
func readForEdit(path string) (fileEdit, error) {
	contents, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return fileEdit{path, contents, contents}, err
}

// PlanEnable works out how to make the domain use Nereid.
func (c Connection) PlanEnable(ctx context.Context, domain string, host Host) (*Change, error) {
	var notes []string
	change, err := c.plan(ctx, domain, true, func(text string) (enabled string, err error) {
		enabled, notes, err = Enable(text, host)
		return enabled, err
	})
	if err != nil {
		return nil, err
	}
	change.Notes = notes
	selector, err := selectorEdit(DescriptorDirs(c.Session), host.Selector)
	change.add(selector)
	return change, err
}

// PlanDisable works out how to restore the domain. The selector goes with the last domain that needs it.
func (c Connection) PlanDisable(ctx context.Context, domain string) (*Change, error) {
	change, err := c.plan(ctx, domain, false, Disable)
	if err != nil {
		return nil, err
	}
	if err := c.refuseSaved(ctx, domain, change); err != nil {
		return nil, err
	}
	enabled, err := c.countEnabled(ctx)
	if err != nil || enabled > 1 {
		return change, err
	}
	selector, err := selectorEdit(DescriptorDirs(c.Session), "")
	change.add(selector)
	return change, err
}

// refuseSaved keeps a saved domain enabled. Its state has Nereid's device in it, which no other back end can load.
func (c Connection) refuseSaved(ctx context.Context, domain string, change *Change) error {
	saved, err := c.virsh(ctx, "", "list", "--all", "--uuid", "--with-managed-save")
	if err != nil || change.before == change.after {
		return err
	}
	for uuid := range strings.FieldsSeq(saved) {
		if strings.Contains(change.before, "<uuid>"+uuid+"</uuid>") {
			return fmt.Errorf("%s has a saved state, which only Nereid can restore; start it and shut it down, or drop the state with virsh managedsave-remove", domain)
		}
	}
	return nil
}

func (c Connection) plan(ctx context.Context, domain string, enable bool, edit func(string) (string, error)) (*Change, error) {
	before, err := c.xml(ctx, domain)
	if err != nil {
		if !c.Session {
			err = fmt.Errorf("%w\nFor a VM in your own session, add --connect=qemu:///session", err)
		}
		return nil, err
	}
	after, err := edit(before)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", domain, err)
	}
	if err := c.checkTarget(ctx, domain, before); err != nil {
		return nil, err
	}
	change := &Change{conn: c, domain: domain, before: before, after: after}
	if c.Session {
		return change, nil
	}
	profile, err := profileEdit(profileDir, before, enable)
	change.add(profile)
	return change, withSudoHint(err)
}

func (c *Change) add(edit fileEdit) {
	if !bytes.Equal(edit.before, edit.after) {
		c.files = append(c.files, edit)
	}
}

// Describe returns the change for a person to read, or "" if there is nothing to do.
func (c *Change) Describe() (string, error) {
	text, err := diffXML(c.domain, c.before, c.after)
	for _, file := range c.files {
		text += diff(file.path, string(file.before), string(file.after))
	}
	return text, err
}

// Apply makes the whole change, or none of it.
func (c *Change) Apply(ctx context.Context) (err error) {
	now, err := c.conn.xml(ctx, c.domain)
	if err != nil {
		return err
	}
	if now != c.before {
		return fmt.Errorf("%s was edited meanwhile; run the command again", c.domain)
	}
	for _, file := range c.files {
		if err := setFile(file.path, file.after); err != nil {
			return withSudoHint(err)
		}
		defer func() {
			if err != nil {
				err = errors.Join(err, setFile(file.path, file.before))
			}
		}()
	}
	return c.conn.define(ctx, c.after)
}

func withSudoHint(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; run this command with sudo", err)
	}
	return err
}

// setFile replaces a file in one step, or removes it if contents is nil. Whatever the umask, a new
// file is readable by all: every user's libvirt reads the descriptors, and so does the selector.
func setFile(path string, contents []byte) error {
	if contents == nil {
		return os.Remove(path)
	}
	defer syscall.Umask(syscall.Umask(0o022))
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return renameio.WriteFile(path, contents, 0o644, renameio.WithTempDir(filepath.Dir(path)))
}

func diff(name, before, after string) string {
	return udiff.Unified(name+" (now)", name+" (new)", before, after)
}

// diffXML compares two versions of a domain's XML, whatever their layout, and hides passwords.
func diffXML(name, before, after string) (string, error) {
	var texts [2]string
	for i, text := range []string{before, after} {
		d, err := parse(text)
		if err != nil {
			return "", err
		}
		for _, graphics := range d.devices.FindElements("graphics[@passwd]") {
			graphics.CreateAttr("passwd", "(hidden)")
		}
		d.doc.Indent(2)
		if texts[i], err = d.doc.WriteToString(); err != nil {
			return "", err
		}
	}
	return diff(name, texts[0], texts[1]), nil
}
