package device

import (
	"bytes"
	"errors"
	"image"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/blob"
	"github.com/nereid-gpu/nereid/internal/virtiogpu"
)

// glViewer records frames. It panics on the calls that it does not expect.
type glViewer struct {
	Display
	refusal error
	buffers chan DMABuf
	damage  chan image.Rectangle
	pixels  chan []byte
}

func (*glViewer) Modes() ([]Mode, error)         { return nil, nil }
func (*glViewer) Scanout(int, image.Point) error { return nil }

func (v *glViewer) ScanoutDMABuf(_ int, buf DMABuf) error {
	v.buffers <- buf
	return v.refusal
}

func (v *glViewer) UpdateDMABuf(_ int, r image.Rectangle) error {
	v.damage <- r
	return nil
}

func (v *glViewer) Update(_ int, _ image.Rectangle, pixels []byte) error {
	v.pixels <- slices.Clone(pixels)
	return nil
}

func next[T DMABuf | image.Rectangle | []byte](t *testing.T, from chan T) (v T) {
	t.Helper()
	select {
	case v = <-from:
	case <-time.After(30 * time.Second):
		t.Fatalf("the viewer got no %T", v)
	}
	return v
}

// A memfd stands in for the dma-buf, so this shows what the viewer is told, and
// not that a real one works.
func TestDMABufGoesToAViewerThatTakesIt(t *testing.T) {
	d, err := New(Config{DMABuf: true, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = d.Close() }()
	memory, err := blob.New(4096)
	if err != nil {
		t.Fatal(err)
	}
	defer memory.Release()
	if _, err := memory.File().WriteAt([]byte{1, 2, 3, 4, 5, 6, 7, 8}, 64+4); err != nil {
		t.Fatal(err)
	}
	l, shown := layout{width: 8, height: 4, format: virtiogpu.FormatR8G8B8A8, stride: 64}, image.Rect(1, 1, 3, 2)
	d.screen.resize(0, shown.Size())
	d.screen.drawDMABuf(0, memory, l, shown, image.Rect(0, 0, 2, 1))
	connect := func(refusal error) *glViewer {
		v := &glViewer{refusal: refusal, buffers: make(chan DMABuf, 8), damage: make(chan image.Rectangle, 8), pixels: make(chan []byte, 8)}
		d.SetDisplay(v)
		return v
	}

	v := connect(nil)
	const xbgr8888 = 0x34324258
	if got := next(t, v.buffers); got != (DMABuf{FD: got.FD, Size: image.Pt(8, 4), Rect: shown, Stride: 64, FourCC: xbgr8888}) {
		t.Errorf("the viewer got %+v", got)
	}
	if got := next(t, v.damage); got != image.Rect(0, 0, 2, 1) || len(v.pixels) != 0 {
		t.Errorf("damage %v and %d pixel updates", got, len(v.pixels))
	}
	if dump, err := d.Screendump(0); err != nil || !bytes.Equal(dump.Pix, []byte{1, 2, 3, 255, 5, 6, 7, 255}) {
		t.Errorf("screendump %v: %v", dump, err)
	}

	v = connect(errors.ErrUnsupported)
	if got := next(t, v.pixels); !bytes.Equal(got, []byte{3, 2, 1, 4, 7, 6, 5, 8}) || d.screen.takesDMABuf() {
		t.Errorf("a viewer with no OpenGL got %v", got)
	}
}
