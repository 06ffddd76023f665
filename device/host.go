package device

import (
	"fmt"
	"math"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/blob"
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
	h := hostShare{files: maxBlobFiles, ram: math.MaxUint64}
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) == nil {
		h.files = int(min(limit.Cur/2, maxBlobFiles))
	}
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) == nil {
		h.ram = (info.Totalram + info.Totalswap) * uint64(info.Unit) / 2
	}
	return h
}

// roomForFile refuses to keep a new blob whose descriptor has a high number. The
// kernel gives out the lowest free one, so this counts whatever holds the others.
func (h *hostShare) roomForFile(m *blob.Memory) error {
	fd, err := unixfd.Number(m.File())
	if err == nil && fd >= h.files {
		err = outOfMemory(fmt.Errorf("the device has %d files open; blobs may take half of the hard limit on open files, up to %d", fd, maxBlobFiles))
	}
	return err
}

// chargeRAM is charge for memory that is the host's RAM, and not perhaps the GPU's.
// One context leaves a quarter for the others, since its own limit may be above the host's.
func (d *Device) chargeRAM(c *context, bytes uint64) error {
	if err := d.charge(c, bytes); err != nil {
		return err
	}
	var err error
	if own := d.host.ram / 4 * 3; c != nil && bytes > room(own, c.account.ram) {
		err = fmt.Errorf("one context's blobs may take %d bytes, which is three eighths of the host's memory", own)
	} else if bytes > room(d.host.ram, d.account.ram) {
		err = fmt.Errorf("the device may allocate %d bytes, which is half of the host's memory", d.host.ram)
	}
	if err != nil {
		d.refund(c, bytes)
		return outOfMemory(err)
	}
	d.account.ram += bytes
	if c != nil {
		c.account.ram += bytes
	}
	return nil
}

func (d *Device) refundRAM(c *context, bytes uint64) {
	d.account.ram -= bytes
	if c != nil {
		c.account.ram -= bytes
	}
	d.refund(c, bytes)
}
