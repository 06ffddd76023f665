package device

import (
	"fmt"
	"image"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/nereid-gpu/nereid/blob"
	"github.com/nereid-gpu/nereid/internal/screen/pixel"
)

// maxDamage is how many rectangles an output tracks before it merges them.
const maxDamage = 16

// A screen holds the newest picture of each output, and what the viewer has yet
// to see of it. The guest draws into it at its own pace, and the viewer takes
// from it at another, so a frame that is overtaken is never sent.
type screen struct {
	log        *slog.Logger
	interval   time.Duration
	largeModes bool
	copyPixels func(dst, src pixel.Plane, size image.Point) error // survives a fault
	viewers    sync.WaitGroup

	mu      sync.Mutex
	outputs []picture
	viewer  *viewer
	modes   modeCache
	frames  uint64 // sent
	bytes   uint64
}

// A picture is the state of one output.
type picture struct {
	size         image.Point // zero while it is off
	frame, spare *frame
	dmabuf       *dmabufFrame // shown in place of frame, if not nil
	damage       []image.Rectangle

	cursor             cursorState
	cursorMoved, shape bool // since the viewer was told

	// QEMU keeps what it was last shown through a pause and a reset, and loses what
	// was on its way. So each new viewer is told again of what has been turned off.
	wasOn, hadCursor bool
}

// A frame is packed BGRA pixels. It does not change while a viewer reads it.
type frame struct {
	pix     []byte
	readers int
}

type dmabufFrame struct {
	memory *blob.Memory
	layout layout
	rect   image.Rectangle
}

type cursorState struct {
	pos, hot image.Point
	shape    []byte // never changed in place; nil while hidden
}

func (d *Device) newScreen() *screen { return newScreen(d.cfg, d.copyPixels) }

func newScreen(cfg Config, copyPixels func(dst, src pixel.Plane, size image.Point) error) *screen {
	return &screen{
		log: cfg.Logger, interval: time.Second / time.Duration(cfg.RefreshRate), largeModes: cfg.LargeModes,
		copyPixels: copyPixels, outputs: make([]picture, cfg.Outputs),
	}
}

// change edits an output and wakes the viewer.
func (s *screen) change(i int, edit func(*picture)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit(&s.outputs[i])
	s.viewer.poke()
}

func (p *picture) bounds() image.Rectangle { return image.Rectangle{Max: p.size} }

func (p *picture) plane(f *frame) pixel.Plane { return pixel.Packed(f.pix, p.size.X, pixel.BGRA) }

func (p *picture) dropDMABuf() {
	if p.dmabuf != nil {
		p.dmabuf.memory.Release()
		p.dmabuf = nil
	}
}

func (p *picture) hurt(r image.Rectangle) {
	if r.Empty() || slices.ContainsFunc(p.damage, r.In) {
		return
	}
	p.damage = append(slices.DeleteFunc(p.damage, func(old image.Rectangle) bool { return old.In(r) }), r)
	var area uint64
	for _, part := range p.damage {
		area, r = area+bytesIn(part.Size()), r.Union(part)
	}
	if len(p.damage) > maxDamage || area >= bytesIn(r.Size()) {
		p.damage = append(p.damage[:0], r)
	}
}

// resize makes an output black, or turns it off.
func (s *screen) resize(i int, size image.Point) {
	s.change(i, func(p *picture) {
		p.dropDMABuf()
		p.size, p.frame, p.spare, p.damage = size, nil, nil, p.damage[:0]
		if size != (image.Point{}) {
			p.frame, p.wasOn = &frame{pix: make([]byte, bytesIn(size))}, true
		}
	})
}

// draw has fill replace the pixels in r.
func (s *screen) draw(i int, r image.Rectangle, fill func(pixel.Plane) error) (err error) {
	s.change(i, func(p *picture) {
		p.dropDMABuf()
		err = fill(p.edit(r))
	})
	return err
}

// edit returns the pixels of r, which the caller is about to replace.
func (p *picture) edit(r image.Rectangle) pixel.Plane {
	if p.frame.readers > 0 {
		if p.spare == nil || p.spare.readers > 0 {
			p.spare = &frame{pix: make([]byte, len(p.frame.pix))}
		}
		p.frame, p.spare = p.spare, p.frame
		if r != p.bounds() {
			copy(p.frame.pix, p.spare.pix)
		}
	}
	p.hurt(r)
	return p.plane(p.frame).At(r.Min)
}

// readDMABuf copies the part of a dma-buf that is shown.
func (s *screen) readDMABuf(dst pixel.Plane, buf *dmabufFrame) error {
	pix, err := buf.memory.Bytes()
	if err != nil {
		return fmt.Errorf("the frame is a dma-buf that cannot be read: %w", err)
	}
	src := pixel.Plane{Pix: pix, Stride: int(buf.layout.stride), Order: buf.layout.order()}
	return s.copyPixels(dst, src.At(buf.rect.Min), buf.rect.Size())
}

func (s *screen) takesDMABuf() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.viewer == nil || !s.viewer.pixelsOnly
}

func (s *screen) drawDMABuf(i int, memory *blob.Memory, l layout, rect, damage image.Rectangle) {
	s.change(i, func(p *picture) {
		if next := (dmabufFrame{memory, l, rect}); p.dmabuf == nil || *p.dmabuf != next {
			p.dropDMABuf()
			p.dmabuf = &dmabufFrame{memory.Retain(), l, rect}
		}
		p.hurt(damage)
	})
}

func (s *screen) showsDMABuf(i int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.outputs[i].dmabuf != nil
}

func (s *screen) moveCursor(i int, pos image.Point) {
	s.change(i, func(p *picture) { p.cursor.pos, p.cursorMoved = pos, true })
}

// shapeCursor takes over shape. Nil hides the cursor.
func (s *screen) shapeCursor(i int, shape []byte, hot image.Point) {
	s.change(i, func(p *picture) {
		p.shape = p.shape || shape != nil || p.cursor.shape != nil
		p.hadCursor = p.hadCursor || shape != nil
		p.cursor.shape, p.cursor.hot = shape, hot
	})
}

func (s *screen) hideCursors() {
	for i := range s.outputs {
		s.shapeCursor(i, nil, image.Point{})
	}
}

// repaint has the whole picture sent again.
func (s *screen) repaint() {
	for i := range s.outputs {
		s.change(i, func(p *picture) {
			p.hurt(p.bounds())
			p.shape = p.hadCursor
		})
	}
}

// Screendump returns what an output shows, without the cursor.
func (d *Device) Screendump(output int) (*image.RGBA, error) {
	s := d.screen
	if output < 0 || output >= len(s.outputs) {
		return nil, fmt.Errorf("there is no output %d; the device has %d", output, len(s.outputs))
	}
	s.mu.Lock()
	p := s.outputs[output]
	if p.frame == nil {
		s.mu.Unlock()
		return nil, fmt.Errorf("the guest shows nothing on output %d", output)
	}
	p.frame.readers++
	if p.dmabuf != nil {
		defer p.dmabuf.memory.Retain().Release()
	}
	s.mu.Unlock()
	defer s.doneReading(p.frame)

	img := image.NewRGBA(p.bounds())
	if dst := pixel.Packed(img.Pix, p.size.X, pixel.RGBA); p.dmabuf == nil {
		pixel.Copy(dst, p.plane(p.frame), p.size)
	} else if err := s.readDMABuf(dst, p.dmabuf); err != nil {
		return nil, err
	}
	for i := 3; i < len(img.Pix); i += pixel.Size {
		img.Pix[i] = 0xff
	}
	return img, nil
}

func (s *screen) doneReading(f *frame) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f.readers--
}
