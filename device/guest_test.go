package device_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/internal/testenv"
	"github.com/nereid-gpu/nereid/virtqueue"
)

const (
	patience   = 30 * time.Second
	page       = 4096
	ramBase    = 0x10_0000
	ramSize    = 64 << 20
	windowSize = 1 << 30
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// tester is what the helpers need of *testing.T and of *rapid.T.
type tester interface {
	Helper()
	Cleanup(func())
	Failed() bool
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Logf(format string, args ...any)
}

func must(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

var replyOrder atomic.Uint64

// A command stands in for a descriptor chain.
type command struct {
	request []byte
	room    int
	done    chan struct{} // a second reply panics
	reply   []byte
	order   uint64
}

func (c *command) Readable() int { return len(c.request) }
func (c *command) Writable() int { return c.room }

func (*command) Descriptors() int { return 1 }

func (c *command) ReadAt(p []byte, off int) error {
	if copy(p, c.request[off:]) < len(p) {
		return io.ErrUnexpectedEOF
	}
	return nil
}

func (c *command) Complete(reply []byte) {
	c.reply, c.order = slices.Clone(reply), replyOrder.Add(1)
	close(c.done)
}

func (c *command) answered() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

func (c *command) wait(t tester) (h gpu.Header, body []byte) {
	t.Helper()
	select {
	case <-c.done:
	case <-time.After(patience):
		gpu.Decode(c.request, &h)
		t.Fatalf("%v was not answered", h.Type)
	}
	body, _ = gpu.Decode(c.reply, &h)
	return h, body
}

func (c *command) expect(t tester, want gpu.Type) []byte {
	t.Helper()
	h, body := c.wait(t)
	if h.Type != want {
		var asked gpu.Header
		gpu.Decode(c.request, &asked)
		t.Fatalf("%v got %v, want %v", asked.Type, h.Type, want)
	}
	return body
}

// A guest drives a device directly, with RAM, a window and a viewer.
type guest struct {
	*device.Device
	t       tester
	ram     []byte
	ramFile *os.File
	used    int
	window  *fakeWindow
	viewer  *fakeViewer

	mu     sync.Mutex
	events []device.Event
	log    bytes.Buffer
}

func newGuest(t tester, cfg device.Config) *guest {
	t.Helper()
	g := &guest{t: t, window: &fakeWindow{blobs: map[uint64][]byte{}}, viewer: newViewer()}
	cfg.HostMemory, cfg.RefreshRate = cmp.Or(cfg.HostMemory, windowSize), cmp.Or(cfg.RefreshRate, 240)
	// A loaded machine must not look like a stuck renderer.
	cfg.Limits.HangTimeout, cfg.Limits.CopyTimeout = cmp.Or(cfg.Limits.HangTimeout, time.Hour), cmp.Or(cfg.Limits.CopyTimeout, time.Hour)
	cfg.Logger = slog.New(slog.NewTextHandler(g, nil))
	cfg.OnEvent = func(e device.Event) {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.events = append(g.events, e)
	}
	var err error
	g.Device, err = device.New(cfg)
	must(t, err)

	g.ramFile = unsealed(t, ramSize)
	g.ram, err = unixfd.Map(g.ramFile, 0, ramSize)
	must(t, err)
	// Two regions that touch, as with a VGA device, so that copies cross a seam.
	const seam = 5 * page
	must(t, g.Memory().SetRegions([]virtqueue.Region{
		{Addr: ramBase, Size: seam, File: dup(t, g.ramFile)},
		{Addr: ramBase + seam, Size: ramSize - seam, Offset: seam, File: dup(t, g.ramFile)},
	}))
	g.SetWindow(g.window)
	g.SetDisplay(g.viewer)
	t.Cleanup(func() {
		if err := g.Close(); err != nil {
			t.Errorf("closing the device: %v", err)
		}
		g.window.clear()
		unixfd.Unmap(g.ram)
		unixfd.Close(g.ramFile)
		if t.Failed() {
			t.Logf("the device's log:\n%s", g.logged())
		}
	})
	return g
}

func dup(t tester, f *os.File) *os.File {
	t.Helper()
	twin, err := unixfd.Dup(f)
	must(t, err)
	return twin
}

func (g *guest) Write(p []byte) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.log.Write(p)
}

func (g *guest) logged() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.log.String()
}

func (g *guest) wantLog(text string) {
	g.t.Helper()
	testenv.Eventually(g.t, "the log says "+text, func() bool { return strings.Contains(g.logged(), text) })
}

// event waits for the first event of a kind, and takes it from the list.
func (g *guest) event(kind device.EventKind) (found device.Event) {
	g.t.Helper()
	testenv.Eventually(g.t, "event "+string(kind), func() bool {
		g.mu.Lock()
		defer g.mu.Unlock()
		i := slices.IndexFunc(g.events, func(e device.Event) bool { return e.Kind == kind })
		if i >= 0 {
			found = g.events[i]
			g.events = slices.Delete(g.events, i, i+1)
		}
		return i >= 0
	})
	return found
}

func (g *guest) sendTo(queue func(device.Command), request []byte, room int) *command {
	c := &command{request: request, room: room, done: make(chan struct{})}
	queue(c)
	return c
}

func (g *guest) send(request []byte) *command { return g.sendTo(g.Control, request, page) }

// do sends commands one after the other, each of which must succeed.
func (g *guest) do(requests ...[]byte) {
	g.t.Helper()
	for _, request := range requests {
		c := g.send(request)
		if h, _ := c.wait(g.t); h.Type.Failed() {
			c.expect(g.t, gpu.OKNoData)
		}
	}
}

func (g *guest) context(id uint32) device.ContextInfo {
	g.t.Helper()
	list := g.Contexts()
	i := slices.IndexFunc(list, func(c device.ContextInfo) bool { return c.ID == id })
	if i < 0 {
		g.t.Fatalf("context %d is not listed", id)
	}
	return list[i]
}

// pages is guest memory whose pages lie in reverse order.
type pages struct {
	g       *guest
	entries []gpu.MemEntry
}

func (g *guest) alloc(size int) pages {
	p := pages{g: g}
	for ; size > 0; size -= page {
		p.entries = append(p.entries, gpu.MemEntry{Addr: uint64(ramBase + g.used), Length: page})
		g.used += page
	}
	slices.Reverse(p.entries)
	return p
}

func (p pages) write(data []byte) {
	for _, e := range p.entries {
		data = data[copy(p.g.ram[e.Addr-ramBase:][:page], data):]
	}
}

func (p pages) read() (data []byte) {
	for _, e := range p.entries {
		data = append(data, p.g.ram[e.Addr-ramBase:][:page]...)
	}
	return data
}

// The commands.

func request[M gpu.Message](t gpu.Type, ctx uint32, body M, tail ...byte) []byte {
	return frontend.Request(gpu.Header{Type: t, CtxID: ctx}, body, tail...)
}

func bare(t gpu.Type, ctx uint32) []byte { return gpu.Append(nil, gpu.Header{Type: t, CtxID: ctx}) }

func named(t gpu.Type, ctx, res uint32) []byte { return request(t, ctx, gpu.Resource{ResourceID: res}) }

func unref(res uint32) []byte       { return named(gpu.CmdResourceUnref, 0, res) }
func attach(ctx, res uint32) []byte { return named(gpu.CmdCtxAttachResource, ctx, res) }
func detach(ctx, res uint32) []byte { return named(gpu.CmdCtxDetachResource, ctx, res) }
func unmapBlob(res uint32) []byte   { return named(gpu.CmdResourceUnmapBlob, 0, res) }
func destroy(ctx uint32) []byte     { return bare(gpu.CmdCtxDestroy, ctx) }

// fenced adds a fence, on the device's own timeline if ring is negative.
func fenced(request []byte, ring int, id uint64) []byte {
	var h gpu.Header
	body, _ := gpu.Decode(request, &h)
	h.Flags, h.FenceID = gpu.FlagFence, id
	if ring >= 0 {
		h.Flags, h.RingIdx = gpu.FlagFence|gpu.FlagInfoRingIdx, uint8(ring)
	}
	return append(gpu.Append(nil, h), body...)
}

func entryBytes(entries []gpu.MemEntry) (b []byte) {
	for _, e := range entries {
		b = gpu.Append(b, e)
	}
	return b
}

func create2D(res, format, width, height uint32) []byte {
	return request(gpu.CmdResourceCreate2D, 0, gpu.ResourceCreate2D{ResourceID: res, Format: format, Width: width, Height: height})
}

func create3D(res, format, width, height uint32) []byte {
	return request(gpu.CmdResourceCreate3D, 0, gpu.ResourceCreate3D{
		ResourceID: res, Target: 2, Format: format, Bind: 0x4008a, Width: width, Height: height, Depth: 1, ArraySize: 1,
	})
}

func attachBacking(res uint32, entries ...gpu.MemEntry) []byte {
	return request(gpu.CmdResourceAttachBacking, 0, gpu.ResourceAttachBacking{ResourceID: res, NrEntries: uint32(len(entries))}, entryBytes(entries)...)
}

func guestBlob(res uint32, size uint64, entries ...gpu.MemEntry) []byte {
	return request(gpu.CmdResourceCreateBlob, 0, gpu.ResourceCreateBlob{
		ResourceID: res, BlobMem: gpu.BlobMemGuest, BlobFlags: gpu.BlobFlagShareable, NrEntries: uint32(len(entries)), Size: size,
	}, entryBytes(entries)...)
}

func hostBlob(ctx, res uint32, blobID, size uint64) []byte {
	return request(gpu.CmdResourceCreateBlob, ctx, gpu.ResourceCreateBlob{
		ResourceID: res, BlobMem: gpu.BlobMemHost3D, BlobFlags: gpu.BlobFlagMappable, BlobID: blobID, Size: size,
	})
}

func mapBlob(res uint32, offset uint64) []byte {
	return request(gpu.CmdResourceMapBlob, 0, gpu.ResourceMapBlob{ResourceID: res, Offset: offset})
}

func createContext(ctx, capset uint32, name string) []byte {
	body := gpu.CtxCreate{NameLen: uint32(len(name)), ContextInit: capset}
	copy(body.Name[:], name)
	return request(gpu.CmdCtxCreate, ctx, body)
}

func submit(ctx uint32, payload ...byte) []byte {
	return request(gpu.CmdSubmit3D, ctx, gpu.Submit3D{Size: uint32(len(payload))}, payload...)
}

func virgl(ctx uint32, words ...uint32) []byte {
	var stream []byte
	for _, w := range words {
		stream = binary.LittleEndian.AppendUint32(stream, w)
	}
	return submit(ctx, stream...)
}

func copyRegion(ctx, dst, x, y, src uint32, from gpu.Rect) []byte {
	return virgl(ctx, 0x000d0011, dst, 0, x, y, 0, src, 0, from.X, from.Y, 0, from.Width, from.Height, 1)
}

func rect(x, y, width, height uint32) gpu.Rect {
	return gpu.Rect{X: x, Y: y, Width: width, Height: height}
}

func transfer2D(res uint32, r gpu.Rect, offset uint64) []byte {
	return request(gpu.CmdTransferToHost2D, 0, gpu.TransferToHost2D{Rect: r, Offset: offset, ResourceID: res})
}

func transfer3D(t gpu.Type, res uint32, r gpu.Rect, offset uint64, stride uint32) []byte {
	return request(t, 0, gpu.TransferHost3D{
		Box: gpu.Box{X: r.X, Y: r.Y, W: r.Width, H: r.Height, D: 1}, Offset: offset, ResourceID: res, Stride: stride,
	})
}

func setScanout(output, res uint32, r gpu.Rect) []byte {
	return request(gpu.CmdSetScanout, 0, gpu.SetScanout{Rect: r, ScanoutID: output, ResourceID: res})
}

func setScanoutBlob(res, format, width, height, stride, offset uint32) []byte {
	return request(gpu.CmdSetScanoutBlob, 0, gpu.SetScanoutBlob{
		Rect: rect(0, 0, width, height), ResourceID: res, Width: width, Height: height, Format: format,
		Strides: [4]uint32{stride}, Offsets: [4]uint32{offset},
	})
}

func flush(res uint32, r gpu.Rect) []byte {
	return request(gpu.CmdResourceFlush, 0, gpu.ResourceFlush{Rect: r, ResourceID: res})
}
