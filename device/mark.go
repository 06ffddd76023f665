package device

import (
	"fmt"
	"maps"

	"github.com/nereid-gpu/nereid/renderer"
)

// maxMarks is far above one for each ring, and bounds the device's memory.
const maxMarks = 4096

// Neptune's RING_CREATE, as 32-bit words. Every Neptune command has its type in
// word 0 and its size in bytes in word 4.
const (
	neptuneSizeWord   = 4
	neptuneHeaderSize = 24
	ringCreateType    = 0x0001_0000
	ringCreateSize    = 88
	ringResourceWord  = 8
	ringStatusWord    = 11
	ringFatalBit      = 2
)

// A mark is a word in which the guest learns that its context has failed.
type mark struct {
	resource uint32
	offset   uint64
}

// fits reports whether m is a word of shared memory that is attached to c.
func (c *context) fits(m mark) bool {
	res := c.attached[m.resource]
	return res != nil && res.host != nil && res.host.kind == renderer.MemoryShared && m.offset%4 == 0 && m.offset/4 < res.host.Size()/4
}

// setMark ignores a mark that does not fit its resource: the guest may have
// given that id to other memory while the message was on its way.
func (c *context) setMark(m *renderer.Mark) error {
	key := mark{m.Resource, m.Offset}
	delete(c.newRings, key)
	switch {
	case m.Offset%4 != 0:
		return breach(fmt.Sprintf("a mark at offset %d is not aligned", m.Offset))
	case m.Bits == 0:
		delete(c.marks, key)
	case !c.fits(key):
	case len(c.marks) >= maxMarks:
		return breach(fmt.Sprintf("it set more than %d marks", maxMarks))
	default:
		c.marks[key] = m.Bits
	}
	return nil
}

// noteRings finds the rings that a Neptune submit creates. The guest does not
// wait for their creation, but polls their status words. So if the renderer ends
// before it has sent their marks, or never starts, only the device can tell it.
func (c *context) noteRings(commands words) {
	for len(commands) >= neptuneHeaderSize {
		size := uint64(commands.at(neptuneSizeWord))
		if size < neptuneHeaderSize || size > uint64(len(commands)) {
			break
		}
		if commands.at(0) == ringCreateType && size >= ringCreateSize && len(c.newRings) < maxMarks {
			if m := (mark{commands.at(ringResourceWord), uint64(commands.at(ringStatusWord))}); c.fits(m) {
				c.newRings[m] = ringFatalBit
			}
		}
		commands = commands[size:]
	}
	if c.failed() {
		c.applyMarks()
	}
}

// applyMarks tells the guest that c has failed, and forgets the marks.
func (c *context) applyMarks() {
	for _, marks := range []map[mark]uint32{c.marks, c.newRings} {
		for m, bits := range marks {
			if err := c.attached[m.resource].host.Or(m.offset, bits); err != nil {
				c.log.Warn("cannot tell the guest that its context has failed", "error", err)
			}
		}
		clear(marks)
	}
}

// forgetMarks drops the marks in a resource that is being detached.
func (c *context) forgetMarks(resource uint32) {
	within := func(m mark, _ uint32) bool { return m.resource == resource }
	maps.DeleteFunc(c.marks, within)
	maps.DeleteFunc(c.newRings, within)
}
