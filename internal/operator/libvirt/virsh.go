package libvirt

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os/exec"
	"slices"
	"strconv"
	"strings"
)

// Connection reaches a libvirt on this host through virsh, which knows how to start and
// authenticate to it.
type Connection struct {
	uri string
	// Session says that this is a user's own libvirt, not the system's.
	Session bool
}

// Connect checks the URI. It does not reach libvirt yet.
func Connect(uri string) (Connection, error) {
	u, err := url.Parse(uri)
	if err != nil || (u.Scheme != "qemu" && u.Scheme != "qemu+unix") || u.Host != "" || (u.Path != "/system" && u.Path != "/session") {
		return Connection{}, fmt.Errorf("%q is neither qemu:///system nor qemu:///session; run this command on the VM's own host", uri)
	}
	return Connection{uri, u.Path == "/session"}, nil
}

func (c Connection) virsh(ctx context.Context, input string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "virsh", append([]string{"--quiet", "--connect", c.uri}, args...)...)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	out, err := cmd.Output()
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return "", errors.New("virsh is not installed; install your distribution's package of libvirt's client programs")
	case err != nil && stderr.Len() > 0:
		return "", fmt.Errorf("%s: %s", c.uri, strings.TrimSpace(strings.ReplaceAll(stderr.String(), "error: ", "")))
	case err != nil:
		return "", fmt.Errorf("virsh %s: %w", args[0], err)
	}
	return string(out), nil
}

// xml returns the domain's stored definition, passwords included, so that defining it again loses nothing.
func (c Connection) xml(ctx context.Context, domain string) (string, error) {
	return c.virsh(ctx, "", "dumpxml", "--inactive", "--security-info", "--domain", domain)
}

// define stores a domain's definition.
func (c Connection) define(ctx context.Context, text string) error {
	_, err := c.virsh(ctx, text, "define", "--file", "/dev/stdin")
	return err
}

// stored returns the UUIDs of the domains that have a stored definition.
func (c Connection) stored(ctx context.Context) ([]string, error) {
	list, err := c.virsh(ctx, "", "list", "--all", "--persistent", "--uuid")
	return strings.Fields(list), err
}

// checkTarget makes sure that the XML is the stored definition of the domain that the user named.
func (c Connection) checkTarget(ctx context.Context, domain, domainXML string) error {
	d, err := parse(domainXML)
	if err != nil {
		return err
	}
	// virsh takes a number for the id of a running domain, even if it is another's name.
	if _, err := strconv.Atoi(domain); err == nil && child(d.root, "name").Text() != domain {
		return fmt.Errorf("%s is the id of %s; give a domain's name or UUID", domain, child(d.root, "name").Text())
	}
	uuids, err := c.stored(ctx)
	if err == nil && !slices.Contains(uuids, child(d.root, "uuid").Text()) {
		return fmt.Errorf("%s is transient, so it has no definition to change; make one with 'virsh define'", domain)
	}
	return err
}

// countEnabled returns how many domains are set to use Nereid.
func (c Connection) countEnabled(ctx context.Context) (int, error) {
	uuids, err := c.stored(ctx)
	if err != nil {
		return 0, err
	}
	count := 0
	for _, uuid := range uuids {
		text, err := c.xml(ctx, uuid)
		if err != nil {
			return 0, err
		}
		if Enabled(text) {
			count++
		}
	}
	return count, nil
}
