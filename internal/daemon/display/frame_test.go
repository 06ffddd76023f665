package display_test

import (
	"bytes"
	"image"
	"os"
	"testing"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/daemon/display"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// The protocol features of each kind of QEMU and display, as the two halves of the reply.
var (
	stock           = [2]uint32{3, 0}
	patched         = [2]uint32{1, 1 << 31}
	patchedGL       = [2]uint32{3, 1 << 31}
	patchedHeadless = [2]uint32{3, 3 << 30}
)

const (
	shmBuffer, shmFrame = 1000, 1001
	stride              = 256
)

var (
	size   = image.Pt(10, 8)
	damage = []image.Rectangle{image.Rect(1, 1, 3, 2), image.Rect(5, 4, 6, 7)}
)

func newFrame(t *testing.T, id uint64, slot int) device.Frame {
	f, err := unixfd.Memfd("frame", 4096)
	must(t, err)
	t.Cleanup(func() { unixfd.Close(f) })
	pixels := make([]byte, 4096)
	for i := range pixels {
		pixels[i] = byte(i % 251)
	}
	return device.Frame{ID: id, Slot: slot, File: f, Pixels: pixels, Size: size, Stride: stride}
}

func wrapByDup(f *os.File, _ uint64) (*os.File, error) { return unixfd.Dup(f) }

// start shows a first frame, with the replies already queued, and reads the negotiation.
func start(t *testing.T, consoles *display.Consoles, features [2]uint32, queue func(viewer)) (*display.Conn, viewer, bool) {
	c, v := connectTo(t, consoles)
	v.answer(1, features[:]...)
	queue(v)
	must(t, c.Scanout(0, size))
	kept := show(t, c, newFrame(t, 1, 0))
	v.expect(1, 0)
	v.expect(2, 0, features[0]&^1, features[1])
	return c, v, kept
}

func show(t *testing.T, c *display.Conn, f device.Frame) (kept bool) {
	t.Helper()
	kept, err := c.ShowFrame(0, f, damage)
	must(t, err)
	return kept
}

func (v viewer) accept(requests ...uint32) {
	for _, r := range requests {
		v.answer(r, 0, 0)
	}
}

func acceptFirstFrame(v viewer) { v.accept(shmBuffer, shmFrame) }

func (v viewer) expectFirstSharedFrame() {
	v.t.Helper()
	v.expect(shmBuffer, 1, 0, 0, 10, 8, stride)
	v.expect(shmFrame, 0, 0, 0, 1, 0, 0, 10, 8)
}

func (v viewer) expectFirstPixels() {
	v.t.Helper()
	v.expect(7, 0, 0, 10, 8)
	v.expect(8, 0, 0, 0, 0, 1, 1, 0x03020100) // the update that SPICE loses
	v.expect(8, 0, 0, 0, 0, 10, 8)
}

func (v viewer) expectFirstDMABuf() {
	v.t.Helper()
	v.expect(7, 0, 0, 10, 8)
	v.expect(8, 0, 0, 0, 0, 1, 1)
	v.expect(12, 1, 0, 0, 0, 10, 8, 10, 8, stride, 0, 0x34325258, 0, 0)
	v.expect(10, 0, 0, 0, 0, 10, 8)
}

func TestStockQEMUGetsEachFrameAsOneMessage(t *testing.T) {
	c, v, _ := start(t, consoles(display.Options{}), stock, func(viewer) {})
	v.expectFirstPixels()
	f := newFrame(t, 2, 1)
	show(t, c, f)
	var want []byte
	for y := 1; y < 7; y++ {
		want = append(want, f.Pixels[y*stride+4:y*stride+24]...)
	}
	if got := v.expect(8, 0, 0, 1, 1, 5, 6); !bytes.Equal(got, want) {
		t.Errorf("the pixels are %x, want %x", got, want)
	}
}

func TestFramesInSharedMemory(t *testing.T) {
	c, v, _ := start(t, consoles(display.Options{}), patched, acceptFirstFrame)
	v.expectFirstSharedFrame()
	v.accept(shmFrame, shmBuffer, shmFrame, shmBuffer, shmFrame, shmBuffer, shmBuffer)
	for _, f := range []device.Frame{newFrame(t, 1, 0), newFrame(t, 2, 1), newFrame(t, 3, 0)} {
		if show(t, c, f) {
			t.Error("QEMU is said to keep reading the frame")
		}
		if f.ID != 1 {
			v.expect(shmBuffer, 1, 0, uint32(f.Slot), 10, 8, stride)
		}
		v.expect(shmFrame, 0, 0, uint32(f.Slot), 2, 1, 1, 2, 1, 5, 4, 1, 3)
	}
	must(t, c.Scanout(0, image.Pt(20, 20)))
	v.expect(shmBuffer, 0, 0, 0)
	v.expect(shmBuffer, 0, 0, 1)
}

func TestRefusedFrameGoesAsPixels(t *testing.T) {
	c, v, _ := start(t, consoles(display.Options{}), patched, func(v viewer) { v.answer(shmBuffer, 1, 0) })
	v.expect(shmBuffer, 1)
	v.expectFirstPixels()
	show(t, c, newFrame(t, 1, 0))
	v.expect(8, 0, 0, 1, 1, 5, 6)
}

func TestWhichDisplaysGetDMABufs(t *testing.T) {
	auto, on := display.Options{Wrap: wrapByDup}, display.Options{Wrap: wrapByDup, AnyDisplay: true}
	tooLarge := display.Options{Wrap: func(*os.File, uint64) (*os.File, error) { return nil, os.ErrInvalid }}
	type way struct {
		queue, expect func(viewer)
		kept          bool
	}
	dmabuf := way{func(v viewer) { v.answer(10) }, viewer.expectFirstDMABuf, true}
	shared := way{acceptFirstFrame, viewer.expectFirstSharedFrame, false}
	pixels := way{func(viewer) {}, viewer.expectFirstPixels, false}
	for name, c := range map[string]struct {
		options  display.Options
		features [2]uint32
		want     way
	}{
		"OpenGL":                 {auto, patchedGL, dmabuf},
		"OpenGL with no udmabuf": {display.Options{}, patchedGL, shared},
		"a size over the limit":  {tooLarge, patchedGL, shared},
		"no OpenGL":              {on, patched, shared},
		"egl-headless":           {auto, patchedHeadless, shared},
		"egl-headless when told": {on, patchedHeadless, dmabuf},
		"stock":                  {auto, stock, pixels},
		"stock when told":        {on, stock, dmabuf},
	} {
		t.Run(name, func(t *testing.T) {
			_, v, kept := start(t, consoles(c.options), c.features, c.want.queue)
			if c.want.expect(v); kept != c.want.kept {
				t.Errorf("kept is %v", kept)
			}
		})
	}
}

// A DMABUF_SCANOUT with no descriptor turns a SPICE display off.
func TestDMABufIsTakenOffOnlyToLeaveDMABufs(t *testing.T) {
	qemu := consoles(display.Options{Wrap: wrapByDup})
	c, v, _ := start(t, qemu, patchedGL, func(v viewer) { v.answer(10) })
	v.expectFirstDMABuf()

	v.answer(10)
	show(t, c, newFrame(t, 2, 1))
	v.expect(12, 1)
	v.expect(10, 0, 0, 1, 1, 5, 6)

	v.answer(10)
	must(t, c.Scanout(0, image.Pt(20, 20)))
	must(t, c.Scanout(0, size))
	show(t, c, newFrame(t, 3, 0))
	v.expectFirstDMABuf()

	// QEMU still shows the dma-buf after a pause. A stock one may also answer for it then.
	c, v = connectTo(t, qemu)
	v.answer(10)
	v.answer(3, make([]uint32, 102)...)
	_, err := c.Modes()
	must(t, err)
	must(t, c.Scanout(0, image.Point{}))
	v.expect(3, 0)
	v.expect(9, 0, 0)
	v.expect(7, 0, 0, 0, 0)
}
