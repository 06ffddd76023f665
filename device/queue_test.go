package device_test

import (
	"bytes"
	"log/slog"
	"slices"
	"testing"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/proto/vring"
	"github.com/nereid-gpu/nereid/internal/testenv/frontendtest"
	"github.com/nereid-gpu/nereid/renderer"
)

// TestMalformedChains puts the whole device behind real virtqueues.
func TestMalformedChains(t *testing.T) {
	log := &guest{t: t}
	dev, err := device.New(device.Config{HostMemory: windowSize, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(func() { must(t, dev.Close()) })
	driver, _ := frontendtest.Attach(t, dev, slog.New(slog.NewTextHandler(log, nil)), frontend.Options{})
	ctx := t.Context()
	pages, err := driver.Alloc(2 * page)
	must(t, err)
	asked, room := pages.Bytes[:page], pages.Bytes[page:]
	const outside, whole = 1 << 60, gpu.HeaderSize + 16
	copy(asked, fenced(create2D(1, 1, 8, 8), -1, 77))

	for name, c := range map[string]struct {
		request []frontend.Descriptor
		want    gpu.Header
	}{
		"command outside RAM": {[]frontend.Descriptor{{Addr: outside, Len: whole}}, gpu.Header{Type: gpu.ErrUnspec}},
		"body outside RAM": {
			[]frontend.Descriptor{{Addr: pages.Addr(0), Len: gpu.HeaderSize}, {Addr: outside, Len: 16}},
			gpu.Header{Type: gpu.ErrUnspec, Flags: gpu.FlagFence, FenceID: 77},
		},
	} {
		t.Run(name, func(t *testing.T) {
			for i := range c.request {
				c.request[i].Flags, c.request[i].Next = vring.DescNext, uint16(i+1)
			}
			want := bytes.Repeat([]byte{0xee}, page)
			copy(room, want)
			copy(want, gpu.Append(nil, c.want))
			chain := slices.Concat(c.request, []frontend.Descriptor{{Addr: pages.Addr(page), Len: page, Flags: vring.DescWrite}})
			_, err := driver.SendChain(frontend.ControlQueue, chain...).Wait(ctx)
			if err != nil || !bytes.Equal(room, want) || dev.Info().Resources != 0 {
				t.Errorf("%v; the reply's page starts with %x, and the device has %+v", err, room[:48], dev.Info())
			}
		})
	}
	t.Run("reply outside RAM", func(t *testing.T) {
		_, err := driver.SendChain(frontend.ControlQueue,
			frontend.Descriptor{Addr: pages.Addr(0), Len: whole, Flags: vring.DescNext, Next: 1},
			frontend.Descriptor{Addr: outside, Len: page, Flags: vring.DescWrite}).Wait(ctx)
		must(t, err)
		must(t, driver.Do(ctx, unref(1)))
	})
	t.Run("descriptor loop", func(t *testing.T) {
		must(t, driver.Do(ctx, create2D(1, 1, 64, 64)))
		driver.SendChain(frontend.ControlQueue, frontend.Descriptor{Addr: pages.Addr(0), Len: whole, Flags: vring.DescNext})
		log.wantLog("form a loop")
		_, err := driver.Send(frontend.CursorQueue, request(gpu.CmdUpdateCursor, 0, gpu.UpdateCursor{ResourceID: 1}), page).Result(ctx)
		must(t, err)
		must(t, driver.Reset())
		if info := dev.Info(); info.Resources != 0 || info.Memory != 0 {
			t.Errorf("after a reset: %+v", info)
		}
		must(t, driver.Do(ctx, create2D(1, 1, 1, 1)))
	})
}

// Four programs fill the control queue with fences that are never retired. Windows
// uses no indirect descriptors, so each of its fences takes two.
func TestHeldFencesLeaveRoomInTheQueue(t *testing.T) {
	for name, c := range map[string]struct {
		windows bool
		each    uint64
	}{"linux": {false, 64}, "windows": {true, 32}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			quiet := slog.New(slog.DiscardHandler)
			m := newMock(t, renderer.ProcessPerContext)
			dev, err := device.New(device.Config{Plugins: m.plugins(), Logger: quiet})
			must(t, err)
			t.Cleanup(func() { must(t, dev.Close()) })
			driver, _ := frontendtest.Attach(t, dev, quiet, frontend.Options{DriverOptions: frontend.DriverOptions{Windows: c.windows}})
			for ctx := uint32(1); ctx <= 4; ctx++ {
				must(t, driver.Do(t.Context(), createContext(ctx, neptune, "")))
				for id := range c.each {
					driver.Send(frontend.ControlQueue, fenced(submit(ctx), 32, id), gpu.HeaderSize)
				}
			}
			must(t, driver.Do(t.Context(), create2D(1, 1, 1, 1)))
			if held := uint64(len(dev.Fences())); held != 3*c.each || dev.Stats().ContextsHung != 1 {
				t.Errorf("%d fences are held, want those of three programs; the contexts are %+v", held, dev.Contexts())
			}
		})
	}
}
