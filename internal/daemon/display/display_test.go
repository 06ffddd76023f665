package display_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"image"
	"io"
	"log/slog"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/daemon/display"
	"github.com/nereid-gpu/nereid/internal/proto/vhostmsg"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// viewer is QEMU's end. It spells messages out in words, as vhost-user-gpu.rst does.
type viewer struct {
	t    *testing.T
	conn *net.UnixConn
}

func connect(t *testing.T) (*display.Conn, viewer) { return connectTo(t, consoles(display.Options{})) }

func consoles(o display.Options) *display.Consoles {
	return display.NewConsoles(o, slog.New(slog.DiscardHandler))
}

func connectTo(t *testing.T, consoles *display.Consoles) (*display.Conn, viewer) {
	near, farFile, err := unixfd.Pair(unixfd.Stream)
	must(t, err)
	far, err := unixfd.Conn(farFile)
	must(t, err)
	must(t, far.SetDeadline(time.Now().Add(time.Minute)))
	c := consoles.Connect(near)
	t.Cleanup(func() { _, _ = c.Close(), far.Close() })
	return c, viewer{t, far}
}

func words(w ...uint32) (b []byte) {
	for _, v := range w {
		b = binary.LittleEndian.AppendUint32(b, v)
	}
	return b
}

// expect reads a message whose payload starts with start, and returns the rest.
func (v viewer) expect(request vhostmsg.Request, files int, start ...uint32) []byte {
	v.t.Helper()
	h, got, err := vhostmsg.ReadHeader(v.conn)
	must(v.t, err)
	unixfd.Close(got...)
	payload := make([]byte, h.Size)
	_, err = io.ReadFull(v.conn, payload)
	must(v.t, err)
	rest, ok := bytes.CutPrefix(payload, words(start...))
	if h.Request != request || len(got) != files || !ok {
		v.t.Fatalf("got request %d with %d files and %.48x; want %d with %v", h.Request, len(got), payload, request, start)
	}
	return rest
}

// answer queues a reply before its request is made.
func (v viewer) answer(request uint32, payload ...uint32) {
	_, err := v.conn.Write(append(words(request, 4, uint32(4*len(payload))), words(payload...)...))
	must(v.t, err)
}

func TestNothingThatWouldCrashQEMUIsSent(t *testing.T) {
	c, v := connect(t)
	one, pixel := image.Rect(0, 0, 1, 1), make([]byte, 4)
	errs := []error{c.Update(0, one, pixel), c.Update(16, one, pixel), c.UpdateDMABuf(0, one), c.CursorShape(0, image.Point{}, image.Point{}, pixel)}
	must(t, c.Scanout(0, image.Pt(2, 2)))
	errs = append(errs, c.Update(0, one.Add(image.Pt(2, 0)), pixel), c.Update(0, image.Rect(0, 0, 2, 2), pixel))
	for _, damage := range [][]image.Rectangle{nil, {{}}, {one.Add(image.Pt(2, 0))}, slices.Repeat([]image.Rectangle{one}, 17)} {
		_, err := c.ShowFrame(0, device.Frame{Size: image.Pt(2, 2)}, damage)
		errs = append(errs, err)
	}
	_, err := c.ShowFrame(0, device.Frame{Size: image.Pt(3, 2)}, []image.Rectangle{one})
	errs = append(errs, err)
	must(t, c.Scanout(0, image.Point{}))
	if i := slices.Index(append(errs, c.Update(0, one, pixel)), nil); i >= 0 {
		t.Errorf("bad call %d succeeded", i)
	}
	v.expect(7, 0, 0, 0, 0)
}

func TestCloseUnblocksAStalledViewer(t *testing.T) {
	c, v := connect(t)
	must(t, c.Scanout(0, image.Pt(2048, 2048)))
	sent := make(chan error, 1)
	go func() { sent <- c.Update(0, image.Rect(0, 0, 2048, 2048), make([]byte, 16<<20)) }()
	v.expect(7, 0)
	must(t, c.Close())
	if err := <-sent; !errors.Is(err, net.ErrClosed) {
		t.Errorf("got %v", err)
	}
}

func TestCursorAndModes(t *testing.T) {
	c, v := connect(t)
	shape := bytes.Repeat([]byte{1, 2, 3, 4}, 64*64)
	must(t, c.CursorShape(2, image.Pt(5, 6), image.Pt(7, 900), shape))
	must(t, c.CursorMove(2, image.Pt(-1, 9), true))
	must(t, c.CursorMove(2, image.Pt(0, 0), false))
	if !bytes.Equal(v.expect(6, 0, 2, 5, 6, 7, 63), shape) {
		t.Error("the cursor's pixels changed")
	}
	v.expect(4, 0, 2, 0xffffffff, 9)
	v.expect(5, 0, 2)

	info := make([]uint32, 6+16*6)
	copy(info[12:], []uint32{800, 0, 640, 480, 1})
	v.answer(3, info...)
	modes, err := c.Modes()
	if err != nil || modes[0].Enabled || modes[1] != (device.Mode{Rect: image.Rect(800, 0, 1440, 480), Enabled: true}) {
		t.Errorf("got %v, %v", modes, err)
	}
	v.answer(3, 1, 2)
	if _, err := c.Modes(); err == nil {
		t.Error("a short reply was accepted")
	}
}

func TestDMABuf(t *testing.T) {
	f, err := unixfd.Memfd("frame", 4096)
	must(t, err)
	defer unixfd.Close(f)
	fd, err := unixfd.Number(f)
	must(t, err)
	buf := device.DMABuf{FD: fd, Size: image.Pt(32, 16), Rect: image.Rect(1, 2, 11, 8), Stride: 128, FourCC: 0x34325258, Modifier: 5<<32 | 4}

	c, v := connect(t)
	v.answer(1, 1, 0)
	if err := c.ScanoutDMABuf(0, buf); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("a viewer with no GL: got %v", err)
	}

	c, v = connect(t)
	v.answer(1, 3, 0)
	v.answer(10)
	must(t, errors.Join(c.ScanoutDMABuf(3, buf), c.UpdateDMABuf(3, buf.Rect), c.Scanout(3, image.Point{})))
	v.expect(1, 0)
	v.expect(2, 0, 2, 0)
	v.expect(7, 0, 3, 10, 6)
	v.expect(8, 0, 3, 0, 0, 1, 1)
	v.expect(12, 1, 3, 1, 2, 10, 6, 32, 16, 128, 0, 0x34325258, 4, 5)
	v.expect(10, 0, 3, 1, 2, 10, 6)
	v.expect(9, 0, 3)
	v.expect(7, 0, 3, 0, 0)
}
