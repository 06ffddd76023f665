package device

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/blob"
	"github.com/nereid-gpu/nereid/internal/sys/hostmem"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// maxBlobFiles stays well under the 65,530 mappings that Linux allows a process, and
// the 32,764 memory slots that KVM allows QEMU. Either process ends when it runs out.
const maxBlobFiles = 16384

// A hostShare is what the host can spare for a guest, whatever the Limits say. It
// is half of what there is, since the device does not survive running out.
type hostShare struct {
	files int
	ram   uint64
}

func newHostShare() hostShare {
	h := hostShare{files: maxBlobFiles, ram: hostmem.Size() / 2}
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) == nil {
		h.files = int(min(limit.Cur/2, maxBlobFiles))
	}
	return h
}

// roomForFileOf is roomForFile for one of c's blobs. The last quarter of the
// descriptors is for contexts that have few, so that new programs still start.
func (h *hostShare) roomForFileOf(c *context, m *blob.Memory) error {
	if c.account.files < h.files/32 {
		return roomBelow(h.files, m)
	}
	return h.roomForFile(m)
}

// roomForFile refuses to keep a new blob when three quarters of the descriptors are in use.
func (h *hostShare) roomForFile(m *blob.Memory) error { return roomBelow(h.files/4*3, m) }

// roomBelow refuses a blob whose descriptor has a high number. The kernel gives
// out the lowest free one, so this counts whatever holds the others.
func roomBelow(limit int, m *blob.Memory) error {
	fd, err := unixfd.Number(m.File())
	if err == nil && fd >= limit {
		err = outOfMemory(fmt.Errorf("the device has %d files open, and this context's blobs may not take it past %d; "+
			"blobs may take half of the hard limit on open files, up to %d", fd, limit, maxBlobFiles))
	}
	return err
}

// roomInRAM applies the bound on the host's RAM. One context leaves a quarter for
// the others, since its own limit may be above the host's.
func (d *Device) roomInRAM(c *context, bytes uint64) error {
	if own := d.host.ram / 4 * 3; c != nil && bytes > room(own, c.account.ram) {
		return outOfMemory(fmt.Errorf("one context's blobs may take %d bytes, which is three eighths of the host's memory", own))
	}
	if bytes > room(d.host.ram, d.account.ram) {
		return outOfMemory(fmt.Errorf("the device may allocate %d bytes, which is half of the host's memory", d.host.ram))
	}
	return nil
}

// chargeRAM is charge for memory that is the host's RAM, and not perhaps the GPU's.
func (d *Device) chargeRAM(c *context, bytes uint64) error {
	err := d.roomForMemory(c, bytes)
	if err == nil {
		err = d.roomInRAM(c, bytes)
	}
	if err == nil {
		d.book(c, func(a *account) { a.bytes, a.ram = a.bytes+bytes, a.ram+bytes })
	}
	return err
}

func (d *Device) refundRAM(c *context, bytes uint64) {
	d.book(c, func(a *account) { a.bytes, a.ram = a.bytes-bytes, a.ram-bytes })
}
