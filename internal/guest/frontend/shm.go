package frontend

import (
	"errors"
	"fmt"
	"image"
	"os"

	"github.com/nereid-gpu/nereid/internal/proto/vhostmsg"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// A buffer is shared memory in which the back end puts whole frames.
type buffer struct {
	pixels []byte
	size   image.Point
	stride int
}

// status returns the reply that tells the back end of err, and err.
func status(err error) ([]byte, error) {
	if err != nil {
		return vhostmsg.Encode(uint64(1)), err
	}
	return vhostmsg.Encode(uint64(0)), nil
}

func (s *Screen) dropBuffers() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range s.outputs {
		for _, b := range s.outputs[i].buffers {
			unixfd.Unmap(b.pixels)
		}
		clear(s.outputs[i].buffers[:])
	}
}

func (c *console) setBuffer(payload []byte, files []*os.File) error {
	m, _, err := vhostmsg.Decode[vhostmsg.ShmBuffer](payload)
	if err != nil || m.Index >= vhostmsg.MaxShmBuffers {
		return errors.Join(err, errors.New("it names no buffer"))
	}
	b := &c.buffers[m.Index]
	unixfd.Unmap(b.pixels)
	if *b = (buffer{}); len(files) == 0 {
		return nil
	}
	size := uint64(m.Stride) * uint64(m.Height)
	if m.Width == 0 || m.Stride/4 < m.Width || size > maxSurface {
		return fmt.Errorf("a buffer cannot be %dx%d with stride %d", m.Width, m.Height, m.Stride)
	}
	pixels, err := unixfd.MapSealed(files[0], size)
	if err == nil {
		*b = buffer{pixels, image.Pt(int(m.Width), int(m.Height)), int(m.Stride)}
	}
	return err
}

func (c *console) showFrame(payload []byte, stats *ScreenStats) error {
	m, rest, err := vhostmsg.Decode[vhostmsg.ShmFrame](payload)
	if err != nil || m.Index >= vhostmsg.MaxShmBuffers || c.buffers[m.Index].pixels == nil || m.Count == 0 || m.Count > vhostmsg.MaxShmRects {
		return errors.Join(err, errors.New("it has no buffer, or a wrong number of rectangles"))
	}
	b := c.buffers[m.Index]
	whole, damage := image.Rectangle{Max: b.size}, make([]image.Rectangle, m.Count)
	for i := range damage {
		var r vhostmsg.Rect
		if r, rest, err = vhostmsg.Decode[vhostmsg.Rect](rest); err != nil {
			return err
		}
		if damage[i] = image.Rect(0, 0, int(r.Width), int(r.Height)).Add(image.Pt(int(r.X), int(r.Y))); damage[i].Empty() || !damage[i].In(whole) {
			return fmt.Errorf("%v is not in a buffer of %v", damage[i], b.size)
		}
	}
	if c.size != b.size {
		c.size, c.pixels, damage = b.size, make([]byte, 4*b.size.X*b.size.Y), []image.Rectangle{whole}
	}
	for _, r := range damage {
		c.draw(r, b.pixels[r.Min.Y*b.stride+4*r.Min.X:], b.stride, stats)
	}
	stats.SharedFrames++
	return nil
}
