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
	"github.com/nereid-gpu/nereid/internal/sys/dmabuf"
)

// maxDamage is how many rectangles an output tracks before it merges them.
const maxDamage = 16

// A screen holds the newest picture of each output, and what the viewer has yet
// to see of it. The guest draws into it at its own pace, and the viewer takes
// from it at another, so a frame that is overtaken is never sent.
type screen struct {
	log        *slog.Logger
	interval   time.Duration
	resolution image.Point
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
	frames
	dmabuf *dmabufFrame // shown in place of the current frame, if not nil
	damage []image.Rectangle

	cursor             cursorState
	cursorMoved, shape bool // since the viewer was told

	// QEMU keeps what it was last shown through a pause and a reset, and loses what
	// was on its way. So each new viewer is told again of what has been turned off.
	wasOn, hadCursor bool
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

func (d *Device) newScreen() *screen {
	return &screen{
		log: d.log, interval: time.Second / time.Duration(d.cfg.RefreshRate), resolution: d.cfg.Resolution, largeModes: d.cfg.LargeModes,
		copyPixels: d.copyPixels, outputs: make([]picture, d.cfg.Outputs),
	}
}

// change edits an output and wakes the viewer.
func (s *screen) change(i int, edit func(*picture)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit(&s.outputs[i])
	s.viewer.poke()
}

func (p *picture) dropDMABuf() {
	if p.dmabuf != nil {
		p.dmabuf.memory.Release()
		p.dmabuf = nil
	}
}

// addDamage notes that the viewer has yet to see r.
func (p *picture) addDamage(r image.Rectangle) {
	if r.Empty() || slices.ContainsFunc(p.damage, r.In) {
		return
	}
	p.damage = append(slices.DeleteFunc(p.damage, func(old image.Rectangle) bool { return old.In(r) }), r)
	if all := union(p.damage); len(p.damage) > maxDamage || areaBytes(p.damage) >= bytesIn(all.Size()) {
		p.damage = append(p.damage[:0], all)
	}
}

func union(rects []image.Rectangle) (all image.Rectangle) {
	for _, r := range rects {
		all = all.Union(r)
	}
	return all
}

func areaBytes(rects []image.Rectangle) (bytes uint64) {
	for _, r := range rects {
		bytes += bytesIn(r.Size())
	}
	return bytes
}

// resize makes an output black, or turns it off. So does a failure.
func (s *screen) resize(i int, size image.Point) (err error) {
	s.change(i, func(p *picture) {
		p.dropDMABuf()
		err = p.setSize(size)
		p.damage, p.wasOn = p.damage[:0], p.wasOn || p.current != nil
	})
	return err
}

// draw has fill replace the pixels in r.
func (s *screen) draw(i int, r image.Rectangle, fill func(pixel.Plane) error) (err error) {
	s.change(i, func(p *picture) { err = p.draw(r, fill) })
	return err
}

func (p *picture) draw(r image.Rectangle, fill func(pixel.Plane) error) error {
	defer p.dropDMABuf()
	dst, err := p.edit(r)
	if err != nil {
		return err
	}
	p.addDamage(r)
	return fill(dst)
}

// excess returns the memory of earlier modes that the viewer still holds, beyond
// what the outputs are charged for.
func (s *screen) excess() (bytes uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range s.outputs {
		bytes += s.outputs[i].excess()
	}
	return bytes
}

// readDMABuf copies the part of a dma-buf that is shown.
func (s *screen) readDMABuf(dst pixel.Plane, buf *dmabufFrame) error {
	pix, err := buf.memory.Bytes()
	if err != nil {
		return fmt.Errorf("the frame is a dma-buf that cannot be read: %w", err)
	}
	src := pixel.Plane{Pix: pix, Stride: int(buf.layout.stride), Order: buf.layout.order()}
	return dmabuf.Read(buf.memory.File(), func() error { return s.copyPixels(dst, src.At(buf.rect.Min), buf.rect.Size()) })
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
		p.addDamage(damage)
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
			p.addDamage(p.bounds())
			p.shape = p.hadCursor
		})
	}
}

// read copies what an output shows. The caller holds s.mu.
func (s *screen) read(output int, dst pixel.Plane) error {
	switch p := &s.outputs[output]; {
	case p.current == nil:
		return fmt.Errorf("the guest shows nothing on output %d", output)
	case p.dmabuf != nil:
		return s.readDMABuf(dst, p.dmabuf)
	default:
		pixel.Copy(dst, p.current.plane, p.size)
		return nil
	}
}

// Screendump returns what an output shows, without the cursor.
func (d *Device) Screendump(output int) (*image.RGBA, error) {
	s := d.screen
	if output < 0 || output >= len(s.outputs) {
		return nil, fmt.Errorf("there is no output %d; the device has %d", output, len(s.outputs))
	}
	p := &s.outputs[output]
	s.mu.Lock()
	size := p.size
	s.mu.Unlock()
	// The guest's next flush waits for the lock, so all but the plain copy happens outside it.
	img := image.NewRGBA(image.Rectangle{Max: size})
	clear(img.Pix) // faults the pages in

	s.mu.Lock()
	if p.size != size {
		size, img = p.size, image.NewRGBA(p.bounds())
	}
	copied := pixel.Packed(img.Pix, size.X, pixel.BGRA)
	err := s.read(output, copied)
	s.mu.Unlock()
	if err != nil {
		return nil, err
	}
	pixel.Copy(pixel.Packed(img.Pix, size.X, pixel.RGBA), copied, size)
	for i := 3; i < len(img.Pix); i += pixel.Size {
		img.Pix[i] = 0xff
	}
	return img, nil
}
