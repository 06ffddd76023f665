package device

import (
	"fmt"
	"slices"

	"github.com/nereid-gpu/nereid/renderer"
)

// An allocation is the entry in the account for a host blob or an export. It
// lasts while the device has the memory, and after that while a renderer holds it.
type allocation struct {
	key, size uint64
	ram       bool        // it is the host's RAM, and not perhaps the GPU's
	payer     *context    // its creator, and once the device has let go, a holder
	memory    *hostMemory // nil once the device has let go of its file
	holders   []*context
	resource  *resource // the guest's name for it, or nil
	history   turnHistory
	mutex     keyedMutex
}

func (a *allocation) addTo(books *account) {
	books.bytes += a.size
	if a.ram {
		books.ram += a.size
	}
}

func (a *allocation) takeFrom(books *account) {
	books.bytes -= a.size
	if a.ram {
		books.ram -= a.size
	}
}

// admit enters c's new memory in the account, or refuses it. Its pages are not
// in use yet, or are counted in no renderer's report any more.
func (d *Device) admit(c *context, h *hostMemory) error { return d.admitAs(d.nextSerial(), c, h) }

func (d *Device) admitAs(key uint64, c *context, h *hostMemory) error {
	a := &allocation{key: key, size: h.Size(), ram: h.kind != renderer.MemoryOpaque || h.plugin.has(renderer.Software), payer: c, memory: h}
	err := d.roomForMemory(c, a.size)
	if err == nil && a.ram {
		err = d.roomInRAM(c, a.size)
	}
	if err == nil {
		err = d.host.roomForFileOf(c, h.Memory)
	}
	if err != nil {
		return err
	}
	h.allocation, d.allocations[a.key] = a, a
	d.book(c, func(books *account) {
		a.addTo(books)
		books.files++
	})
	return nil
}

// key names h in a renderer's Hold. It is 0 for the keeper's memory.
func (h *hostMemory) key() uint64 {
	if h.allocation == nil {
		return 0
	}
	return h.allocation.key
}

// releaseMemory ends the device's own use of h.
func (d *Device) releaseMemory(h *hostMemory) {
	if a := h.allocation; a != nil {
		a.memory, a.resource = nil, nil
		d.book(a.payer, func(books *account) { books.files-- })
		d.reassign(a)
	}
	h.Release()
}

// reassign refunds memory that the device has let go, or moves its charge to a
// context that still holds it.
func (d *Device) reassign(a *allocation) {
	if a.memory != nil || a.payer.holds[a] > 0 {
		return
	}
	d.book(a.payer, a.takeFrom)
	if len(a.holders) == 0 {
		delete(d.allocations, a.key)
		return
	}
	a.payer = a.holders[0]
	d.book(a.payer, a.addTo)
}

// holdMemory keeps memory in the account for as long as c's renderer uses it.
func (d *Device) holdMemory(c *context, m *renderer.Hold) {
	a := d.allocations[m.Key]
	if c.holds[a] == 0 && uint64(len(c.holds)) >= d.limits.Resources {
		d.failContext(c, ContextCrashed, fmt.Errorf("it keeps more than %d resources alive; raise --resources", d.limits.Resources))
		return
	}
	if a == nil {
		// The guest freed it while the message was on its way. The size is the plugin's
		// word, so it counts no further than the plugin's report would.
		a = &allocation{key: m.Key, size: min(m.Size, maxExport, room(d.limits.ContextMemory, c.account.bytes)), payer: c}
		d.allocations[a.key] = a
		d.book(c, a.addTo)
	}
	if c.holds[a]++; c.holds[a] == 1 {
		a.holders = append(a.holders, c)
	}
}

// releaseHold undoes one of c's holds, and reports whether there was one.
func (d *Device) releaseHold(c *context, key uint64) bool {
	a := d.allocations[key]
	holds := c.holds[a]
	if holds == 1 {
		d.dropHolder(c, a)
	} else if holds > 1 {
		c.holds[a]--
	}
	return holds > 0
}

func (d *Device) dropHolder(c *context, a *allocation) {
	delete(c.holds, a)
	a.holders = slices.DeleteFunc(a.holders, func(holder *context) bool { return holder == c })
	d.reassign(a)
}
