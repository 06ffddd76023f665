package virgl

import (
	"hash/maphash"
	"image"
	"maps"
	"os"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/render/virgl/library"
	"github.com/nereid-gpu/nereid/renderer"
)

// A loan is an image that the device or another plugin keeps. Without dma-bufs
// OpenGL cannot use that memory, so the library gets a texture of its own, and
// pixels move between the two around the commands that use it.
type loan struct {
	bounds image.Rectangle
	// sum is the hash of the whole texture, or 0 if that is not known. It
	// spares uploads, and keeps commands that did not write from putting an old
	// picture back over their owner's new one.
	sum uint64
}

// loans is the shared memory that pixels travel through.
type loans struct {
	theirs window // for the device's Access messages
	ours   window
	file   *os.File
	size   int
	seq    uint64
}

var sumSeed = maphash.MakeSeed()

func (p *plugin) lend(m *renderer.Lend) {
	const target2D, renderTarget, samplerView = 2, 1 << 1, 1 << 3
	r := p.createResource(&renderer.CreateResource{
		Resource: m.Resource, Target: target2D, Format: m.Format, Bind: renderTarget | samplerView,
		Width: m.Width, Height: m.Height, Depth: 1, ArraySize: 1,
	})
	if r != nil {
		r.lent = &loan{bounds: rectangle(0, 0, m.Width, m.Height)}
	}
}

// submitWithLoans runs the commands of a context that has lent images bound.
// A region copy, which is all that Windows sends, moves only its rectangle.
func (p *plugin) submitWithLoans(c *context, stream []byte) error {
	start := 0
	for offset, cmd := range commands(stream) {
		if cmd[0] != cmdCopyRegion {
			continue
		}
		from, to := cmd.regionCopy()
		source, target := c.loan(from.resource), c.loan(to.resource)
		if source == nil && target == nil {
			continue
		}
		if err := p.runWithWholeLoans(c, stream[start:offset]); err != nil {
			return err
		}
		start = offset + len(cmd)
		if source != nil && from.rect.In(source.bounds) {
			report(from.resource, "reading", p.pull(from, source))
		}
		if err := p.execute(c, cmd); err != nil {
			return err
		}
		if target != nil && to.rect.In(target.bounds) {
			report(to.resource, "writing", p.push(to, target, false))
		}
	}
	return p.runWithWholeLoans(c, stream[start:])
}

func (c *context) loan(resource uint32) *loan {
	if r := c.bound[resource]; r != nil {
		return r.lent
	}
	return nil
}

// runWithWholeLoans runs commands that may use any part of a lent image.
func (p *plugin) runWithWholeLoans(c *context, stream []byte) error {
	if len(stream) == 0 {
		return nil
	}
	uses := maps.Clone(c.borrowed)
	for _, cmd := range commands(stream) {
		for _, ref := range cmd.references() {
			if lasting, ok := c.borrowed[ref.resource]; ok {
				uses[ref.resource] = max(uses[ref.resource], ref.use)
				if ref.lasting {
					c.borrowed[ref.resource] = max(lasting, ref.use)
				}
			}
		}
	}
	for id, u := range uses {
		if l := c.loan(id); u != unused {
			if err := p.pull(area{id, l.bounds}, l); err != nil {
				report(id, "reading", err)
				delete(uses, id) // a stale texture must not be written back
			}
		}
	}
	if err := p.run(c, stream); err != nil {
		return err
	}
	for id, u := range uses {
		if l := c.loan(id); u == written {
			report(id, "writing", p.push(area{id, l.bounds}, l, true))
		}
	}
	return nil
}

// pull brings an area of a lent image into the library's texture.
func (p *plugin) pull(a area, l *loan) error {
	pixels, err := p.loans.buffer(a.rect)
	if err == nil {
		err = p.ask(a, false)
	}
	if err != nil || !l.changed(a.rect, pixels) {
		return err
	}
	library.LeaveContext()
	return library.Copy(a.resource, true, a.rect, pixels)
}

// push takes an area of the library's texture back to the lent image.
func (p *plugin) push(a area, l *loan, onlyIfChanged bool) error {
	pixels, err := p.loans.buffer(a.rect)
	if err == nil {
		library.LeaveContext()
		err = library.Copy(a.resource, false, a.rect, pixels)
	}
	if err != nil || !l.changed(a.rect, pixels) && onlyIfChanged {
		return err
	}
	return p.ask(a, true)
}

// changed notes that the texture holds pixels in rect, and reports whether it
// may have held others.
func (l *loan) changed(rect image.Rectangle, pixels []byte) bool {
	before := l.sum
	l.sum = 0
	if rect == l.bounds {
		l.sum = maphash.Bytes(sumSeed, pixels)
	}
	return before == 0 || before != l.sum
}

// ask has the device move an area between the buffer and the lent image.
func (p *plugin) ask(a area, toImage bool) error {
	p.loans.seq++
	err := p.conn.Send(&renderer.Access{
		Seq: p.loans.seq, Resource: a.resource, ToImage: toImage, Pixels: p.loans.file,
		X: uint32(a.rect.Min.X), Y: uint32(a.rect.Min.Y), Width: uint32(a.rect.Dx()), Height: uint32(a.rect.Dy()),
	})
	if err != nil {
		return err
	}
	return p.inbox.awaitCopied()
}

// buffer returns room for a rectangle at the start of l.file.
func (l *loans) buffer(rect image.Rectangle) ([]byte, error) {
	if size := 4 * rect.Dx() * rect.Dy(); size > l.size {
		fd, err := unix.MemfdCreate("nereid-virgl-pixels", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
		if err != nil {
			return nil, err
		}
		file := os.NewFile(uintptr(fd), "pixels")
		if err = file.Truncate(int64(size)); err == nil {
			_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK)
		}
		if err != nil {
			_ = file.Close()
			return nil, err
		}
		_ = l.file.Close() // nil the first time, which Close allows
		l.file, l.size = file, size
	}
	return l.ours.mapped(l.file, rect)
}
