package virgl

import (
	"bytes"
	"os"
	"strconv"

	"github.com/nereid-gpu/nereid/internal/render/virgl/library"
)

// auditStep is how much a context may have added to the process before the heap is measured.
const auditStep = 8 << 20

// An audit finds memory that no inventory lists, such as linked programs, compiled shaders, and
// freed textures that are still bound to a slot. The total is how far the process has grown beyond all
// that is listed. A context is charged with no more of that than the process grew by during its own commands.
type audit struct {
	statm *os.File
	// The sizes of the process before it had a context.
	firstHeap, firstResident uint64
	// listed is the size of all resources and inventories.
	listed uint64
	// charged is the sum of the contexts' unlisted bytes.
	charged uint64
}

func newAudit() (audit, error) {
	statm, err := os.Open("/proc/self/statm")
	if err != nil {
		return audit{}, err
	}
	a := audit{statm: statm, firstHeap: library.HeapSize()}
	a.firstResident = a.resident()
	return a, nil
}

// unlisted takes the smaller of two measures. The heap includes pages that were never touched, and
// the resident size includes freed blocks and the plugin's own queue.
func (a *audit) unlisted() uint64 {
	return surplus(min(surplus(library.HeapSize(), a.firstHeap), surplus(a.resident(), a.firstResident)), a.listed)
}

// resident returns the size of the process's own memory. It is far quicker than library.HeapSize.
func (a *audit) resident() uint64 {
	var text [128]byte
	n, _ := a.statm.ReadAt(text[:], 0) // The file is shorter than the buffer.
	var pages [3]uint64                // all, resident, and resident but shared
	rest := text[:n]
	for i := range pages {
		var field []byte
		field, rest, _ = bytes.Cut(rest, []byte(" "))
		pages[i], _ = strconv.ParseUint(string(field), 10, 64)
	}
	return surplus(pages[1], pages[2]) * uint64(os.Getpagesize())
}

// surplus returns by how much a exceeds b, or 0.
func surplus(a, b uint64) uint64 { return a - min(a, b) }

// measure charges c with its part of the unlisted memory, and refunds what has been freed.
func (p *plugin) measure(c *context) {
	unlisted := p.audit.unlisted()
	p.setUnlisted(c, c.unlisted+min(c.unaudited, surplus(unlisted, p.audit.charged)))
	c.unaudited = 0
	refund := func(c *context) { p.setUnlisted(c, surplus(c.unlisted, surplus(p.audit.charged, unlisted))) }
	refund(c)
	for _, other := range p.contexts {
		refund(other)
	}
}

func (p *plugin) setUnlisted(c *context, bytes uint64) {
	p.audit.charged += bytes - c.unlisted
	c.unlisted = bytes
	p.publish(c)
}
