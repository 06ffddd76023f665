package device

import (
	"errors"
	"image"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/screen/pixel"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// bandBytes is the most that one update carries. QEMU's main loop, which also
// raises the guest's INTx interrupts, stands still while it reads an update.
const bandBytes = 512 << 10

// maxSpread is the longest that the bands of a frame are spread over.
const maxSpread = 8 * time.Millisecond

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

	shown  []shown // by output
	packed []byte  // small damage, copied out of the frame
	band   []byte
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
	s.viewer = nil
	if display != nil {
		s.viewer = &viewer{screen: s, display: display, wake: make(chan struct{}, 1), shown: make([]shown, len(s.outputs))}
		for i, p := range s.outputs {
			if p.wasOn {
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
		s.viewer = nil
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

// sendUrgent does what should wait neither for the next frame nor for the end of this one.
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

// A patch is a damaged rectangle, and its pixels.
type patch struct {
	rect   image.Rectangle
	pixels pixel.Plane
}

// sendFrame brings an output of the Display up to date, and reports whether it was not.
func (v *viewer) sendFrame(i int) (bool, error) {
	if err := v.lock(); err != nil {
		return false, err
	}
	s := v.screen
	p := &s.outputs[i]
	if v.pixelsOnly && p.dmabuf != nil {
		if err := s.readDMABuf(p.edit(p.bounds()), p.dmabuf); err != nil {
			s.log.Warn("cannot show the frame", "output", i, "error", err)
		}
		p.dropDMABuf()
	}
	was, now := v.shown[i], shown{p.size, p.dmabuf}
	if now != was {
		p.hurt(p.bounds())
	}
	var few [maxDamage]patch
	patches, borrowed := v.takeDamage(p, few[:0])
	if borrowed != nil {
		defer s.doneReading(borrowed)
	}
	if now.dmabuf != nil {
		defer now.dmabuf.memory.Retain().Release()
	}
	s.mu.Unlock()

	if now != was {
		v.shown[i] = now
		if err := v.setUp(i, was, now); now.dmabuf != nil && errors.Is(err, errors.ErrUnsupported) {
			s.log.Warn("the viewer takes no dma-buf, so frames go as pixels")
			s.change(i, func(*picture) { v.pixelsOnly = true })
			return false, nil
		} else if err != nil {
			return true, err
		}
	}
	var bytes uint64
	for _, patch := range patches {
		var err error
		if now.dmabuf != nil {
			err = v.display.UpdateDMABuf(i, patch.rect)
		} else {
			bytes += bytesIn(patch.rect.Size())
			err = v.sendPatch(i, patch)
		}
		if err != nil {
			return true, err
		}
	}
	if len(patches) == 0 {
		return now != was, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.frames++
	s.bytes += bytes
	return true, nil
}

// takeDamage copies small damage out. For large damage it borrows the frame, and
// the guest's next flush goes to the spare one.
func (v *viewer) takeDamage(p *picture, patches []patch) ([]patch, *frame) {
	damage := p.damage
	p.damage = damage[:0]
	var area uint64
	for _, r := range damage {
		area += bytesIn(r.Size())
		patches = append(patches, patch{r, p.plane(p.frame).At(r.Min)})
	}
	if len(patches) == 0 || p.dmabuf != nil {
		return patches, nil
	}
	if area > bytesIn(p.size)/4 {
		p.frame.readers++
		return patches, p.frame
	}
	v.packed = slices.Grow(v.packed[:0], int(area))
	free := v.packed[:area]
	for i, part := range patches {
		size := part.rect.Size()
		patches[i].pixels = pixel.Packed(free, size.X, pixel.BGRA)
		pixel.Copy(patches[i].pixels, part.pixels, size)
		free = free[bytesIn(size):]
	}
	return patches, nil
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

func (v *viewer) sendPatch(i int, p patch) error {
	rowBytes := p.rect.Dx() * pixel.Size
	rows := max(bandBytes/rowBytes, 1)
	start, spread := time.Now(), min(v.screen.interval/2, maxSpread)/time.Duration(len(v.shown))
	for y := p.rect.Min.Y; y < p.rect.Max.Y; y += rows {
		// QEMU holds its big lock for as long as one band follows another, so they are
		// spread over half an interval. Go's timers are too coarse for that.
		done := float64((y-p.rect.Min.Y)*rowBytes) / float64(bytesIn(v.shown[i].size))
		if early := time.Duration(done*float64(spread)) - time.Since(start); early > 0 {
			_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(early))), nil) // waking early is harmless
		}
		band := image.Rect(p.rect.Min.X, y, p.rect.Max.X, min(y+rows, p.rect.Max.Y))
		src, size := p.pixels.At(image.Pt(0, y-p.rect.Min.Y)), band.Dy()*rowBytes
		if src.Stride != rowBytes {
			v.band = slices.Grow(v.band[:0], size)
			packed := pixel.Packed(v.band[:size], band.Dx(), pixel.BGRA)
			pixel.Copy(packed, src, band.Size())
			src = packed
		}
		if err := v.display.Update(i, band, src.Pix[:size]); err != nil {
			return err
		}
		// A flush holds the lock while it copies a frame, and the bands need not wait for that.
		if !v.screen.mu.TryLock() {
			continue
		}
		v.screen.mu.Unlock()
		if err := v.sendUrgent(); err != nil {
			return err
		}
	}
	return nil
}
