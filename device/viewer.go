package device

import (
	"errors"
	"image"
	"slices"
	"time"

	"github.com/nereid-gpu/nereid/internal/screen/pixel"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// DRM formats without alpha, by the order of their bytes.
var fourCC = [...]uint32{
	pixel.BGRA: 'X' | 'R'<<8 | '2'<<16 | '4'<<24,
	pixel.ARGB: 'B' | 'X'<<8 | '2'<<16 | '4'<<24,
	pixel.RGBA: 'X' | 'B'<<8 | '2'<<16 | '4'<<24,
	pixel.ABGR: 'R' | 'X'<<8 | '2'<<16 | '4'<<24,
}

var errViewerReplaced = errors.New("the viewer was replaced")

// A viewer is the goroutine that feeds one Display.
type viewer struct {
	screen  *screen
	display Display
	wake    chan struct{}

	pixelsOnly bool // it has refused a dma-buf; guarded by screen.mu

	shown []shown  // by output
	kept  []*frame // by output: the frame that the Display still reads, or nil
}

// unknownSize differs from every output's, and from off.
var unknownSize = image.Pt(-1, -1)

// shown is how the Display's output was last set up.
type shown struct {
	size   image.Point
	dmabuf *dmabufFrame
}

func (s *screen) setDisplay(display Display) {
	s.mu.Lock()
	s.viewer.poke()
	s.dropViewer()
	if display != nil {
		n := len(s.outputs)
		s.viewer = &viewer{screen: s, display: display, wake: make(chan struct{}, 1), shown: make([]shown, n), kept: make([]*frame, n)}
		for i := range s.outputs {
			if s.outputs[i].wasOn {
				s.viewer.shown[i].size = unknownSize
			}
		}
		s.modes.wanted, s.modes.overdue = true, false
		s.viewers.Go(s.viewer.run)
	}
	s.mu.Unlock()
	if display == nil {
		s.answerModes()
	}
	s.repaint()
}

// dropViewer takes the frames back from the viewer. The caller holds s.mu.
func (s *screen) dropViewer() {
	s.viewer = nil
	for i := range s.outputs {
		s.outputs[i].releaseAll()
	}
}

// wait returns once no call to a Display is in progress. The caller must not hold Device.mu.
func (s *screen) wait() { s.viewers.Wait() }

func (v *viewer) poke() {
	if v == nil {
		return
	}
	select {
	case v.wake <- struct{}{}:
	default:
	}
}

// lock takes the screen's lock, unless v is no longer its viewer.
func (v *viewer) lock() error {
	v.screen.mu.Lock()
	if v.screen.viewer != v {
		v.screen.mu.Unlock()
		return errViewerReplaced
	}
	return nil
}

func (v *viewer) run() {
	err := v.serve()
	if v.lock() == nil {
		s := v.screen
		s.dropViewer()
		s.mu.Unlock()
		s.log.Debug("the viewer is gone", "error", err)
		s.answerModes()
	}
}

func (v *viewer) serve() error {
	var due time.Time // of the next frame
	pace := time.NewTimer(0)
	defer pace.Stop()
	for {
		select {
		case <-v.wake:
		case <-pace.C:
		}
		if err := v.sendUrgent(); err != nil {
			return err
		}
		now := time.Now()
		if now.Before(due) {
			pace.Reset(due.Sub(now))
			continue
		}
		var sent bool
		for i := range v.shown {
			changed, err := v.sendFrame(i)
			if err != nil {
				return err
			}
			sent = sent || changed
		}
		if sent {
			// Half an interval of slack keeps a guest at the refresh rate from losing frames to jitter.
			if earliest := now.Add(-v.screen.interval / 2); due.Before(earliest) {
				due = earliest
			}
			due = due.Add(v.screen.interval)
		}
	}
}

// sendUrgent asks for the modes and sends the cursor, which do not wait for the next frame.
func (v *viewer) sendUrgent() error {
	if err := v.askModes(); err != nil {
		return err
	}
	for i := range v.shown {
		if err := v.lock(); err != nil {
			return err
		}
		p := &v.screen.outputs[i]
		cursor, moved, reshaped := p.cursor, p.cursorMoved, p.shape
		p.cursorMoved, p.shape = false, false
		v.screen.mu.Unlock()

		var err error
		switch visible := cursor.shape != nil; {
		case reshaped && visible:
			err = v.display.CursorShape(i, cursor.pos, cursor.hot, cursor.shape)
		case reshaped || moved && visible:
			err = v.display.CursorMove(i, cursor.pos, visible)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// sendFrame brings an output of the Display up to date, and reports whether it was not.
func (v *viewer) sendFrame(i int) (bool, error) {
	if err := v.lock(); err != nil {
		return false, err
	}
	s := v.screen
	p := &s.outputs[i]
	if buf := p.dmabuf; v.pixelsOnly && buf != nil {
		if err := p.draw(p.bounds(), func(dst pixel.Plane) error { return s.readDMABuf(dst, buf) }); err != nil {
			s.log.Warn("cannot show the frame", "output", i, "error", err)
		}
	}
	was, now := v.shown[i], shown{p.size, p.dmabuf}
	if now != was {
		p.addDamage(p.bounds())
	}
	damage := slices.Clone(p.damage)
	p.damage = p.damage[:0]
	if now == was && len(damage) == 0 {
		s.mu.Unlock()
		return false, nil
	}
	// The references keep the memory mapped even if the viewer is replaced meanwhile.
	var held *frame
	var f Frame
	if now.dmabuf != nil {
		defer now.dmabuf.memory.Retain().Release()
	} else if len(damage) > 0 {
		held, f = p.hold()
		defer held.memory.Retain().Release()
	}
	s.mu.Unlock()

	v.shown[i] = now
	kept, err := v.send(i, was, f, damage)
	if now.dmabuf != nil && errors.Is(err, errors.ErrUnsupported) {
		s.log.Warn("the viewer takes no dma-buf, so frames go as pixels")
		s.change(i, func(*picture) { v.pixelsOnly = true })
		return false, nil
	}
	if err == nil {
		err = v.lock()
	}
	if err != nil {
		return true, err
	}
	defer s.mu.Unlock()
	if len(damage) > 0 {
		s.frames++
	}
	if held != nil {
		s.bytes += areaBytes(damage)
	}
	p.release(v.kept[i])
	if v.kept[i] = held; !kept {
		p.release(held)
		v.kept[i] = nil
	}
	return true, nil
}

// send makes the calls to the Display for one frame, and reports whether it goes on reading f.
func (v *viewer) send(i int, was shown, f Frame, damage []image.Rectangle) (kept bool, err error) {
	now := v.shown[i]
	if now != was {
		err = v.setUp(i, was, now)
	}
	if err != nil || len(damage) == 0 {
		return false, err
	}
	r := union(damage)
	if now.dmabuf != nil {
		return false, v.display.UpdateDMABuf(i, r)
	}
	if display, ok := v.display.(FrameDisplay); ok {
		return display.ShowFrame(i, f, damage)
	}
	src := pixel.Plane{Pix: f.Pixels, Stride: f.Stride, Order: pixel.BGRA}.At(r.Min)
	if src.Stride != r.Dx()*pixel.Size {
		packed := pixel.Packed(make([]byte, bytesIn(r.Size())), r.Dx(), pixel.BGRA)
		pixel.Copy(packed, src, r.Size())
		src = packed
	}
	return false, v.display.Update(i, r, src.Pix[:bytesIn(r.Size())])
}

func (v *viewer) setUp(i int, was, now shown) error {
	if now.size != was.size || now.dmabuf == nil {
		if err := v.display.Scanout(i, now.size); err != nil {
			return err
		}
	}
	buf := now.dmabuf
	if buf == nil {
		return nil
	}
	fd, err := unixfd.Number(buf.memory.File())
	if err != nil {
		return err
	}
	return v.display.ScanoutDMABuf(i, DMABuf{
		FD: fd, Size: image.Pt(int(buf.layout.width), int(buf.layout.height)), Rect: buf.rect,
		Stride: buf.layout.stride, FourCC: fourCC[buf.layout.order()],
	})
}
