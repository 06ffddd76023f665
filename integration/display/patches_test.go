package display

import (
	"errors"
	"fmt"
	"image"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/internal/daemon/vhostuser"
	"github.com/nereid-gpu/nereid/internal/lab/bench"
	"github.com/nereid-gpu/nereid/internal/proto/vhostmsg"
	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

const page = 4096

// A rawMachine is a patched QEMU whose display socket and back-end channel the test
// speaks on itself. A device serves the rest of the protocol.
type rawMachine struct {
	*machine
	display, channel *net.UnixConn
}

func startRaw(tb testing.TB) rawMachine {
	tb.Helper()
	log := slog.New(slog.DiscardHandler)
	dev, err := device.New(device.Config{Logger: log})
	must(tb, err)
	near, farFile, err := unixfd.Pair(unixfd.Stream)
	must(tb, err)
	far, err := unixfd.Conn(farFile)
	must(tb, err)
	var workers sync.WaitGroup
	tb.Cleanup(func() {
		workers.Wait()
		must(tb, dev.Close())
	})
	workers.Go(func() { _ = vhostuser.Serve(tb.Context(), far, dev, log) })

	taken := map[vhostmsg.Request]chan *net.UnixConn{
		vhostmsg.GPUSetSocket: make(chan *net.UnixConn, 16), vhostmsg.SetBackendReqFD: make(chan *net.UnixConn, 1),
	}
	m := start(tb, setup{backend: func(socket string) {
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
		must(tb, err)
		tb.Cleanup(func() { _ = listener.Close() })
		workers.Go(func() {
			if qemu, err := listener.AcceptUnix(); err == nil {
				workers.Go(func() { relay(near, qemu, nil) })
				relay(qemu, near, taken)
			}
		})
	}})
	r := rawMachine{m, <-taken[vhostmsg.GPUSetSocket], <-taken[vhostmsg.SetBackendReqFD]}
	must(tb, errors.Join(r.display.SetDeadline(time.Now().Add(vm.Patience)), r.channel.SetDeadline(time.Now().Add(vm.Patience))))
	return r
}

// relay passes messages on until either end closes, but keeps the sockets that come with some requests.
func relay(from, to *net.UnixConn, taken map[vhostmsg.Request]chan *net.UnixConn) {
	defer func() { _, _ = from.Close(), to.Close() }()
	for {
		m, err := vhostmsg.Read(from)
		if err != nil {
			return
		}
		if keep := taken[m.Request]; keep != nil {
			conn, err := unixfd.Conn(m.Files[0])
			keep <- conn
			_ = vhostmsg.Ack(from, m, err == nil)
			continue
		}
		_ = vhostmsg.Write(to, m)
		m.Close()
	}
}

func memfd(tb testing.TB, size uint64, sealed bool, start ...byte) (f *os.File) {
	tb.Helper()
	var err error
	if sealed {
		f, err = unixfd.Memfd("test", size)
	} else {
		fd, _ := unix.MemfdCreate("test", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
		f = os.NewFile(uintptr(fd), "test")
		err = f.Truncate(int64(size))
	}
	must(tb, err)
	tb.Cleanup(func() { unixfd.Close(f) })
	_, err = f.WriteAt(start, 0)
	must(tb, err)
	return f
}

// accepts sends a message of the display socket that has a status for its reply.
func (r rawMachine) accepts(request vhostmsg.Request, payload []byte, files ...*os.File) bool {
	r.tb.Helper()
	reply, err := vhostmsg.Call(r.display, vhostmsg.Message{Request: request, Payload: payload, Files: files})
	must(r.tb, err)
	return vhostmsg.Status(reply) == nil
}

func shmFrame(index, count uint32, rects ...vhostmsg.Rect) []byte {
	payload := vhostmsg.Encode(vhostmsg.ShmFrame{Index: index, Count: count})
	for _, r := range rects {
		payload = vhostmsg.Append(payload, r)
	}
	return payload
}

func TestQEMURefusesFalseFrames(t *testing.T) {
	r := startRaw(t)
	const side, stride, size = 64, 256, 64 * 256
	good := memfd(t, size, true, 0x11, 0x22, 0x33)
	plain, err := os.Create(r.path("plain"))
	must(t, err)
	defer unixfd.Close(plain)
	must(t, plain.Truncate(size))
	type buffer = vhostmsg.ShmBuffer
	whole := vhostmsg.Rect{Width: side, Height: side}
	for name, c := range map[string]struct {
		buffer
		file *os.File
	}{
		"no width":             {buffer{Height: side, Stride: stride}, good},
		"no height":            {buffer{Width: side, Stride: stride}, good},
		"too wide":             {buffer{Width: 16385, Height: 1, Stride: 4 * 16385}, memfd(t, 1<<20, true)},
		"a width that wraps":   {buffer{Width: 1<<30 + 1, Height: 1, Stride: 4}, good},
		"a height that wraps":  {buffer{Width: side, Height: 1<<24 + 1, Stride: stride}, good},
		"a short stride":       {buffer{Width: side, Height: side, Stride: stride - 4}, good},
		"an odd stride":        {buffer{Width: 1, Height: 1, Stride: 5}, good},
		"a stride that wraps":  {buffer{Width: 1, Height: 2, Stride: 1 << 31}, good},
		"a short file":         {buffer{Width: side, Height: side, Stride: stride}, memfd(t, size-1, true)},
		"a memfd with no seal": {buffer{Width: side, Height: side, Stride: stride}, memfd(t, size, false)},
		"a plain file":         {buffer{Width: side, Height: side, Stride: stride}, plain},
		"a second output":      {buffer{Output: 1, Width: side, Height: side, Stride: stride}, good},
		"a fifth buffer":       {buffer{Index: 4, Width: side, Height: side, Stride: stride}, good},
	} {
		if r.accepts(vhostmsg.GPUShmBuffer, vhostmsg.Encode(c.buffer), c.file) || r.accepts(vhostmsg.GPUShmFrame, shmFrame(0, 1, whole)) {
			t.Errorf("a buffer with %s was accepted", name)
		}
	}
	if r.accepts(vhostmsg.GPUShmBuffer, make([]byte, 8), good) {
		t.Error("half a message was accepted")
	}
	if !r.accepts(vhostmsg.GPUShmBuffer, vhostmsg.Encode(buffer{Width: side, Height: side, Stride: stride}), good) {
		t.Fatal("a good buffer was refused")
	}
	for name, payload := range map[string][]byte{
		"half a message":          make([]byte, 4),
		"no rectangle":            shmFrame(0, 0),
		"a missing rectangle":     shmFrame(0, 2, whole),
		"17 rectangles":           append(shmFrame(0, 17), strings.Repeat(string(vhostmsg.Encode(whole)), 17)...),
		"a count that wraps":      shmFrame(0, 1<<28+1, whole),
		"an empty rectangle":      shmFrame(0, 1, vhostmsg.Rect{Width: 1}),
		"a rectangle outside":     shmFrame(0, 2, whole, vhostmsg.Rect{Y: 1, Width: side, Height: side}),
		"a rectangle that wraps":  shmFrame(0, 1, vhostmsg.Rect{X: 1<<32 - 1, Width: 2, Height: 1}),
		"a buffer that is absent": shmFrame(1, 1, whole),
	} {
		if r.accepts(vhostmsg.GPUShmFrame, payload) {
			t.Errorf("a frame with %s was accepted", name)
		}
	}
	// These have no reply, and each crashes a stock QEMU.
	update := vhostmsg.Message{Request: vhostmsg.GPUUpdate, Payload: append(vhostmsg.Encode(vhostmsg.Update{Width: 1, Height: 1}), 0, 0, 0, 0)}
	for _, m := range []vhostmsg.Message{
		update, {Request: vhostmsg.GPUScanout, Payload: vhostmsg.Encode(vhostmsg.Scanout{Width: 1 << 31, Height: 1 << 31})}, update,
	} {
		must(t, vhostmsg.Write(r.display, m))
	}

	if !r.accepts(vhostmsg.GPUShmFrame, shmFrame(0, 1, whole)) {
		t.Fatal("a good frame was refused")
	}
	p := r.screendump(0)
	if first, _ := p.colour(); p.size != image.Pt(side, side) || first != 0x332211 {
		t.Errorf("QEMU shows %v pixels, of which the first is %06x", p.size, first)
	}
}

func (r rawMachine) change(request vhostmsg.Request, m vhostmsg.Mapping, files ...*os.File) error {
	m.Region = virtiogpu.ShmHostVisible
	return vhostmsg.CallAck(r.channel, request, vhostmsg.Encode(m), files...)
}

func (r rawMachine) mapPage(offset uint64, f *os.File) error {
	return r.change(vhostmsg.ShmemMap, vhostmsg.Mapping{Offset: offset, Length: page, Flags: vhostmsg.MappingWritable}, f)
}

func TestWindowIsOneRegion(t *testing.T) {
	r := startRaw(t)
	wantWord := func(offset uint64, want uint32) {
		t.Helper()
		if got := r.WindowAt(offset).Load(0, 4); got != want {
			t.Errorf("the guest reads %#x at %#x, want %#x", got, offset, want)
		}
	}
	blob := memfd(t, page, true, 7)
	must(t, r.mapPage(page, blob))
	wantWord(page, 7)
	r.WindowAt(page).Store(0, 4, 8)
	must(t, r.change(vhostmsg.ShmemMap, vhostmsg.Mapping{Offset: 3 * page, Length: page}, blob))
	wantWord(3*page, 8)
	r.WindowAt(3*page).Store(0, 4, 9) // it is mapped for reading
	wantWord(page, 8)

	for name, m := range map[string]vhostmsg.Mapping{
		"an overlap": {Offset: page, Length: page}, "no length": {}, "an odd length": {Length: 100}, "an odd offset": {Offset: 1, Length: page},
		"a short file": {Offset: 8 * page, Length: 2 * page}, "an offset past the file": {FileOffset: page, Length: page},
		"a place outside": {Offset: 8 << 30, Length: page}, "a place that wraps": {Offset: 1<<64 - page, Length: page},
	} {
		if err := r.change(vhostmsg.ShmemMap, m, blob); !errors.Is(err, vhostmsg.ErrRefused) {
			t.Errorf("a map with %s: %v", name, err)
		}
	}
	if err := r.change(vhostmsg.ShmemUnmap, vhostmsg.Mapping{Offset: page, Length: 3 * page}); !errors.Is(err, vhostmsg.ErrRefused) {
		t.Errorf("an unmap of two mappings: %v", err)
	}
	must(t, r.change(vhostmsg.ShmemUnmap, vhostmsg.Mapping{Offset: page, Length: page}))
	wantWord(page, 0)

	// The holes share a little memory, so a guest that fills them takes no more than that.
	r.WindowAt(5*page).Store(0, 4, 10)
	wantWord(4<<30+5*page, 10)

	r.reboot()
	wantWord(3*page, 0)
	must(t, r.mapPage(3*page, blob))
	wantWord(3*page, 8)
}

func TestDIMMThatWentWhileTheDeviceWasStopped(t *testing.T) {
	m := start(t, setup{qemu: []string{"-m", "256M,slots=1,maxmem=1G"}})
	m.qmp("object-add", `"qom-type":"memory-backend-memfd","id":"more","size":134217728,"share":true`)
	m.qmp("device_add", `"driver":"pc-dimm","id":"dimm","memdev":"more"`)
	must(t, m.Reset())
	const selectSlot, slotStatus, eject = 0xa00, 0xa14, 8 // docs/specs/acpi_mem_hotplug.rst
	must(t, errors.Join(m.Out(selectSlot, 0), m.Out(slotStatus, eject)))
	vm.Eventually(t, func() error {
		_, err := m.monitor.Run([]byte(`{"execute":"object-del","arguments":{"id":"more"}}`))
		return err
	})
	must(t, m.driver.Reset())
	m.show(0, image.Pt(64, 64), 1).want(t, func() ppm { return m.screendump(0) })
}

// BenchmarkMaps prints its own report, so run it with -benchtime=1x. Each side is
// the 50 maps up to the one that it is named for, in each of five rounds.
func BenchmarkMaps(b *testing.B) {
	const early, late, around, stride = 200, 2000, 50, 16 * page
	r := startRaw(b)
	var few, many bench.Samples
	for range 5 {
		for i := range uint64(late) {
			blob, err := unixfd.Memfd("blob", page)
			must(b, err)
			start := time.Now()
			must(b, r.mapPage(i*stride, blob))
			took := float64(time.Since(start).Nanoseconds()) / 1e3
			unixfd.Close(blob)
			if i >= late-around {
				many = append(many, took)
			} else if i < early && i >= early-around {
				few = append(few, took)
			}
		}
		for i := range uint64(late) {
			must(b, r.change(vhostmsg.ShmemUnmap, vhostmsg.Mapping{Offset: i * stride, Length: page}))
		}
	}
	target := &bench.Target{Rule: bench.RatioAtMost, Limit: 2}
	fmt.Print(bench.Heading, bench.Outcome{Results: []bench.Result{bench.Compare("QEMU's 2,000th map, beside its 200th", "us", many, few, target)}})
}
