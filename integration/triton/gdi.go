package triton

import (
	"image"

	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
)

// This file is what Windows draws with no Direct3D: sequences B (mode set) and
// C (blt present).

// longestChain is how many backing entries fill a chain of 256 descriptors,
// beside the command and the reply. The first piece shares its page with the command.
const longestChain = (254*frontend.PageSize - 32) / 16

// A surface is a resource that a blt can name.
type surface struct {
	id     uint32
	size   image.Point
	memory *frontend.Pages // nil for a blob
	// setType is what the driver says of a blob: its format, width, height and stride.
	setType [4]uint32
}

func wire(r image.Rectangle) gpu.Rect {
	return gpu.Rect{X: uint32(r.Min.X), Y: uint32(r.Min.Y), Width: uint32(r.Dx()), Height: uint32(r.Dy())}
}

func (s *surface) bounds() image.Rectangle { return image.Rectangle{Max: s.size} }

func flush(id uint32, r gpu.Rect) []byte {
	return frontend.Request(plain(gpu.CmdResourceFlush, 0), gpu.ResourceFlush{Rect: r, ResourceID: id})
}

// desktop is the GDI device, and the surfaces of one mode.
type desktop struct {
	*kernel
	contexts               [2]uint32 // of which only the second is ever created
	blts                   bool
	seen                   map[uint32]bool // by the blt context
	frame, primary, shadow *surface
}

// newSurface attaches one entry for each page, and then more of the same up to entries.
func (d *desktop) newSurface(size image.Point, entries int, create func(id uint32) []byte) *surface {
	s := &surface{id: d.take(d.resources), size: size}
	d.post(create(s.id))
	d.back(s, entries)
	return s
}

func (d *desktop) back(s *surface, entries int) {
	var err error
	if s.memory, err = d.driver.Alloc(4 * s.size.X * s.size.Y); err != nil {
		d.fail(err)
		s.memory = &frontend.Pages{Bytes: make([]byte, 4*s.size.X*s.size.Y)}
		return
	}
	pages := s.memory.Entries()
	entries = max(entries, len(pages))
	var list []byte
	for i := range entries {
		list = gpu.Append(list, pages[i%len(pages)])
	}
	d.post(frontend.Request(plain(gpu.CmdResourceAttachBacking, 0), gpu.ResourceAttachBacking{ResourceID: s.id, NrEntries: uint32(entries)}, list...))
}

func (d *desktop) new3D(size image.Point, format uint32, entries int) *surface {
	return d.newSurface(size, entries, func(id uint32) []byte {
		return frontend.Request(plain(gpu.CmdResourceCreate3D, 0), gpu.ResourceCreate3D{
			ResourceID: id, Target: 2, Format: format, Bind: 0x4008a, Width: uint32(size.X), Height: uint32(size.Y), Depth: 1, ArraySize: 1,
		})
	})
}

// unback takes a surface's memory away, and wipes it.
func (d *desktop) unback(s *surface) {
	d.wait(frontend.Request(plain(gpu.CmdResourceDetachBacking, 0), gpu.Resource{ResourceID: s.id}))
	if d.failure() == nil {
		clear(s.memory.Bytes)
		s.memory.Free()
	}
}

func (d *desktop) free(surfaces ...*surface) {
	for _, s := range surfaces {
		d.forget(s)
		d.unback(s)
		d.wait(d.about(gpu.CmdResourceUnref, 0, s.id))
		d.give(d.resources, s.id)
	}
}

// forget takes a surface from the blt context.
func (d *desktop) forget(s *surface) {
	if d.seen[s.id] {
		delete(d.seen, s.id)
		d.wait(d.about(gpu.CmdCtxDetachResource, d.contexts[1], s.id))
	}
}

// setMode is sequence B.
func (d *desktop) setMode(size image.Point) {
	if d.frame != nil {
		d.free(d.frame, d.shadow, d.primary) // the primary is still on screen
	}
	d.frame = d.newSurface(size, 0, func(id uint32) []byte {
		return frontend.Request(plain(gpu.CmdResourceCreate2D, 0), gpu.ResourceCreate2D{
			ResourceID: id, Format: gpu.FormatB8G8R8X8, Width: uint32(size.X), Height: uint32(size.Y),
		})
	})
	d.blank()
	d.primary, d.shadow = d.new3D(size, gpu.FormatB8G8R8A8, 0), d.new3D(size, gpu.FormatB8G8R8A8, 0)
	d.tick()
}

// blank flushes the 2D frame buffer, which is never on screen.
func (d *desktop) blank() { d.post(flush(d.frame.id, wire(d.frame.bounds()))) }

// tick is the driver's 60 Hz timer.
func (d *desktop) tick() {
	all := wire(d.primary.bounds())
	d.post(frontend.Request(plain(gpu.CmdSetScanout, 0), gpu.SetScanout{Rect: all, ResourceID: d.primary.id}), flush(d.primary.id, all))
}

// blt is sequence C up to the tick. The rectangles are the source's, and land moved by shift.
func (d *desktop) blt(dst, src *surface, shift image.Point, dirty ...image.Rectangle) {
	ctx := d.contexts[1]
	if !d.blts {
		d.blts = true
		d.createContext(ctx, capsetVirgl, "virgl-gdi-blt")
	}
	var box image.Rectangle
	var copies []uint32
	for _, r := range dirty {
		box = box.Union(r)
		from, to := wire(r), wire(r.Add(shift))
		copies = append(copies, 0x000d0011, dst.id, 0, to.X, to.Y, 0, src.id, 0, from.X, from.Y, 0, from.Width, from.Height, 1)
	}
	var fresh []*surface
	for _, s := range []*surface{src, dst} {
		if !d.seen[s.id] {
			d.seen[s.id], fresh = true, append(fresh, s)
			d.post(d.about(gpu.CmdCtxAttachResource, ctx, s.id))
		}
	}
	if src.memory != nil && src != d.primary {
		d.transfer(gpu.CmdTransferToHost3D, src, box)
	}
	for _, s := range fresh {
		if t := s.setType; s.memory == nil {
			d.virgl(0x000a0031, s.id, t[0], 0x100002, t[1], t[2], 0, 0xffffffff, 0x00ffffff, t[3], 0)
		}
	}
	d.virgl(copies...)
	if dst.memory != nil && dst != d.primary {
		d.transfer(gpu.CmdTransferFromHost3D, dst, box.Add(shift))
	}
}

func (d *desktop) transfer(t gpu.Type, s *surface, box image.Rectangle) {
	r, stride := wire(box), uint32(4*s.size.X)
	d.wait(frontend.Request(d.fenced(t, d.contexts[1]), gpu.TransferHost3D{
		Box: gpu.Box{X: r.X, Y: r.Y, W: r.Width, H: r.Height, D: 1}, Offset: uint64(r.Y*stride + 4*r.X), ResourceID: s.id, Stride: stride,
	}))
}

func (d *desktop) virgl(words ...uint32) {
	stream := littleEndian(words)
	d.wait(frontend.Request(d.fenced(gpu.CmdSubmit3D, d.contexts[1]), gpu.Submit3D{Size: uint32(len(stream))}, stream...))
}
