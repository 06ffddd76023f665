package device_test

import (
	"bytes"
	"encoding/binary"
	"flag"
	"image"
	"io"
	"log/slog"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/daemon/display"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/sys/dmabuf"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/renderer"
)

var udmabuf = flag.Bool("udmabuf", false, "make real dma-bufs with /dev/udmabuf, in place of memfds that pass for them")

// The words of QEMU's vhost-user-gpu.rst.
const (
	gpuGetFeatures    = 1
	gpuSetFeatures    = 2
	gpuGetDisplayInfo = 3
	gpuScanout        = 7
	gpuUpdate         = 8
	gpuDMABufScanout  = 9
	gpuDMABufUpdate   = 10
	gpuDMABufScanout2 = 12

	withOpenGL, withoutOpenGL = 3, 1 // protocol features
	xbgr8888                  = 0x34324258
)

// A console is QEMU's end of a display socket.
type console struct {
	t    *testing.T
	conn *net.UnixConn
}

func spell(request, flags uint32, words []uint32, tail []byte) (b []byte) {
	for _, w := range slices.Concat([]uint32{request, flags, uint32(4*len(words) + len(tail))}, words) {
		b = binary.LittleEndian.AppendUint32(b, w)
	}
	return append(b, tail...)
}

func (g *guest) openConsole(t *testing.T) console {
	near, file, err := unixfd.Pair(unixfd.Stream)
	must(t, err)
	far, err := unixfd.Conn(file)
	must(t, err)
	must(t, far.SetDeadline(time.Now().Add(patience)))
	t.Cleanup(func() { _, _ = near.Close(), far.Close() })
	g.SetDisplay(display.NewConsoles(display.Options{}, slog.New(slog.DiscardHandler)).Connect(near))
	c := console{t, far}
	c.expect(gpuGetDisplayInfo)
	c.reply(gpuGetDisplayInfo, make([]uint32, 408/4)...)
	return c
}

func (c console) reply(request uint32, words ...uint32) {
	_, err := c.conn.Write(spell(request, 4, words, nil))
	must(c.t, err)
}

// expectBytes reads exactly want, and returns the start of each file that came with it.
func (c console) expectBytes(want []byte) (contents []byte) {
	c.t.Helper()
	got := make([]byte, len(want))
	n, files, err := unixfd.Read(c.conn, got, 2)
	must(c.t, err)
	defer unixfd.Close(files...)
	if bytes.Equal(got[:n], want[:n]) {
		_, err = io.ReadFull(c.conn, got[n:])
	}
	if err != nil || !bytes.Equal(got, want) {
		c.t.Fatalf("%v; got %.64x, want %.64x", err, got, want)
	}
	for _, f := range files {
		start, err := unixfd.Map(f, 0, page)
		must(c.t, err)
		contents = append(contents, start...)
		unixfd.Unmap(start)
	}
	return contents
}

func (c console) expect(request uint32, words ...uint32) {
	c.t.Helper()
	if c.expectBytes(spell(request, 0, words, nil)) != nil {
		c.t.Fatalf("request %d came with a descriptor", request)
	}
}

func (c console) negotiate(features uint32) {
	c.t.Helper()
	c.expect(gpuGetFeatures)
	c.reply(gpuGetFeatures, features, 0)
	c.expect(gpuSetFeatures, features&2, 0)
}

func (c console) expectDamage(x, y, width, height uint32) {
	c.t.Helper()
	c.expect(gpuDMABufUpdate, 0, x, y, width, height)
	c.reply(gpuDMABufUpdate)
}

// expectSurface takes the messages that give the console its size.
func (c console) expectSurface(firstPixel []byte) {
	c.t.Helper()
	c.expect(gpuScanout, 0, 16, 16)
	c.expectBytes(spell(gpuUpdate, 0, []uint32{0, 0, 0, 1, 1}, firstPixel))
}

// expectDMABuf takes the first whole frame from one of withDMABufs' blobs.
func (c console) expectDMABuf(res int) {
	c.t.Helper()
	file := c.expectBytes(spell(gpuDMABufScanout2, 0, []uint32{0, 0, 0, 16, 16, 24, 20, 128, 0, xbgr8888, 0, 0}, nil))
	if !bytes.Equal(file, encode(pattern(res), "RGBA", 32, 32, 128)) {
		c.t.Fatalf("the descriptor is not that of resource %d", res)
	}
	c.expectDamage(0, 0, 16, 16)
}

// expectPixels takes a new surface and its first frame.
func (c console) expectPixels(p paint) {
	c.t.Helper()
	pixels := encode(p, "BGRA", 16, 16, 64)
	c.expectSurface(pixels[:4])
	c.expectBytes(spell(gpuUpdate, 0, []uint32{0, 0, 0, 16, 16}, pixels))
}

// newDMABuf turns the first textureSize bytes of a sealed memfd into a dma-buf.
func newDMABuf(t *testing.T, memfd *os.File) *os.File {
	defer unixfd.Close(memfd)
	dev, err := dmabuf.Open()
	must(t, err)
	defer func() { _ = dev.Close() }()
	buf, err := dev.Wrap(memfd, textureSize)
	must(t, err)
	return buf
}

// withDMABufs returns a guest that has the dma-bufs 1 and 2, and shows the first.
func withDMABufs(t *testing.T, option bool) *guest {
	m := newMock(t, 0)
	g := newGuest(t, device.Config{Plugins: m.plugins(), DMABuf: option})
	g.SetDisplay(nil)
	p := g.start(m, 1)
	for res := uint32(1); res <= 2; res++ {
		file := sealed(t, encode(pattern(int(res)), "RGBA", 32, 32, 128), textureSize)
		if *udmabuf {
			g.share(p, 1, res, renderer.Memory{Kind: renderer.MemoryDMABuf, Size: textureSize, File: newDMABuf(t, file)})
		} else {
			g.share(p, 1, res, renderer.Memory{Kind: renderer.MemoryShared, Size: textureSize, File: file})
			g.PretendDMABuf(res)
		}
	}
	g.flip(1, 0, 0)
	return g
}

// flip shows 16 by 16 pixels of a blob of 24 by 20.
func (g *guest) flip(res, x, offset uint32) {
	g.do(request(gpu.CmdSetScanoutBlob, 0, gpu.SetScanoutBlob{
		Rect: rect(x, 0, 16, 16), ResourceID: res, Width: 24, Height: 20, Format: gpu.FormatR8G8B8A8,
		Strides: [4]uint32{128}, Offsets: [4]uint32{offset},
	}), flush(res, whole))
}

func TestDMABufsOnTheDisplaySocket(t *testing.T) {
	g := withDMABufs(t, true)
	c := g.openConsole(t)
	c.negotiate(withOpenGL)
	c.expectSurface(make([]byte, 4))
	c.expectDMABuf(1)
	if dump, err := g.Screendump(0); err != nil || !matches(dump, 16, 16, pattern(1)) {
		t.Errorf("the screendump is not the dma-buf's picture: %v", err)
	}
	g.do(flush(1, rect(3, 4, 5, 6)))
	c.expectDamage(3, 4, 5, 6)
	g.flip(2, 0, 0)
	c.expectDMABuf(2)

	// QEMU cannot show a picture that starts further in.
	for _, start := range []struct{ x, offset uint32 }{{x: 2}, {offset: 8}} {
		g.flip(1, start.x, start.offset)
		c.expect(gpuDMABufScanout, make([]uint32, 10)...)
		c.expectPixels(over(nil, whole, pattern(1), image.Pt(2, 0)))
		g.flip(2, 0, 0)
		c.expectDMABuf(2)
	}

	g.do(unref(2))
	c.expect(gpuDMABufScanout, make([]uint32, 10)...)
	c.expect(gpuScanout, 0, 0, 0)
}

func TestDMABufsGoAsPixels(t *testing.T) {
	t.Run("to a display with no OpenGL", func(t *testing.T) {
		g := withDMABufs(t, true)
		c := g.openConsole(t)
		c.negotiate(withoutOpenGL)
		c.expectPixels(pattern(1))
		g.flip(2, 0, 0)
		c.expectBytes(spell(gpuUpdate, 0, []uint32{0, 0, 0, 16, 16}, encode(pattern(2), "BGRA", 16, 16, 64)))
	})
	t.Run("by default", func(t *testing.T) {
		c := withDMABufs(t, false).openConsole(t)
		c.negotiate(withOpenGL)
		c.expectPixels(pattern(1))
	})
}
