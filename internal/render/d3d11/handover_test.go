package d3d11

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

const rgba = d3d.DXGI_FORMAT_R8G8B8A8_UNORM

func (a *app) open(s *client.Shared) d3d.ID {
	a.t.Helper()
	id, err := a.OpenShared(vgpu.Handle{ID: s.Blob.ID()}, s.Description)
	must(a.t, err)
	return id
}

// handOver has a texture that one program writes and another reads, with only Flush between them.
type handOver struct {
	writer, reader *app
	written, read  d3d.ID
}

func onBothRoutes(t *testing.T, test func(*testing.T, handOver)) {
	t.Helper()
	for name, misc := range map[string]uint32{"in GPU memory": 0, "through a twin": transport.MiscLinearExport} {
		t.Run(name, func(t *testing.T) {
			writer := start(t)
			reader, shared := writer.launch(client.Options{}), writer.shared(rgba, misc)
			test(t, handOver{writer, reader, shared.ID, reader.open(shared)})
		})
	}
}

func (h handOver) write(n int) {
	h.writer.clear(h.written, uint8(n), uint8(n>>8), 0)
	h.writer.Immediate.Flush()
}

func (h handOver) newStaging() d3d.ID {
	id, err := h.reader.NewTexture2D(new(textureDesc(rgba, 64, 64, d3d.D3D11_USAGE_STAGING)))
	must(h.reader.t, err)
	return id
}

func (h handOver) copyTo(staging d3d.ID) {
	h.reader.Immediate.CopyResource(staging, h.read)
	h.reader.Immediate.Flush()
}

func (h handOver) frameIn(staging d3d.ID) int {
	data, hr := h.reader.Immediate.Map(staging, 0, d3d.D3D11_MAP_READ, 0)
	must(h.reader.t, hr.Err())
	defer h.reader.Immediate.Unmap(staging, 0)
	return int(data.Bytes[0]) | int(data.Bytes[1])<<8
}

func TestHandOverByFlushGivesNoStaleFrame(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, h handOver) {
		staging := h.newStaging()
		for n := 1; n <= 1000; n++ {
			h.write(n)
			if h.copyTo(staging); h.frameIn(staging) != n {
				t.Fatalf("frame %d was read as %d", n, h.frameIn(staging))
			}
		}
	})
}

func TestAReaderThatOnlyMapsGetsNoStaleFrame(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, h handOver) {
		staging := h.newStaging()
		for n := 1; n <= 200; n++ {
			h.write(n)
			h.reader.Immediate.CopyResource(staging, h.read)
			if got := h.frameIn(staging); got != n {
				t.Fatalf("frame %d was read as %d", n, got)
			}
		}
	})
}

func TestAWriteDoesNotOvertakeAFlushedRead(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, h handOver) {
		staging := h.newStaging()
		h.write(1)
		for n := 1; n <= 200; n++ {
			h.copyTo(staging)
			if h.write(n + 1); h.frameIn(staging) != n {
				t.Fatalf("frame %d was read as %d", n, h.frameIn(staging))
			}
		}
	})
}

func TestAReaderGetsTheLastOfSeveralWrites(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, h handOver) {
		staging := h.newStaging()
		h.write(0)
		h.write(0)
		h.writer.sync()
		for n := 2; n <= 400; n += 2 {
			h.write(n - 1)
			h.write(n)
			if h.copyTo(staging); h.frameIn(staging) != n {
				t.Fatalf("frame %d was read as %d", n, h.frameIn(staging))
			}
		}
	})
}

func TestACommandListHandsOverToo(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, h handOver) {
		deferred, err := h.writer.NewDeferredContext()
		must(t, err)
		var view d3d.ID
		h.writer.CreateRenderTargetView(h.written, nil, &view)
		staging := h.newStaging()
		for n := 1; n <= 50; n++ {
			var list d3d.ID
			deferred.ClearRenderTargetView(view, &[4]float32{float32(n) / 255})
			must(t, deferred.FinishCommandList(0, &list).Err())
			h.writer.Immediate.ExecuteCommandList(list, 0)
			h.writer.Immediate.Flush()
			if h.copyTo(staging); h.frameIn(staging) != n {
				t.Fatalf("frame %d was read as %d", n, h.frameIn(staging))
			}
		}
	})
}

func TestAStuckProgramHoldsUpAReaderOnlyOnce(t *testing.T) {
	writer := start(t)
	reader, shared := writer.launch(client.Options{}), writer.shared(rgba, 0)
	h := handOver{writer, reader, shared.ID, reader.open(shared)}
	staging := h.newStaging()
	h.write(1)
	writer.sync()
	open := writer.gate(writer.ring, 1)
	h.write(2)
	// With a wait of a second for each, these would outlast the test's time limit.
	for range 2000 {
		if h.copyTo(staging); h.frameIn(staging) != 1 {
			t.Fatalf("the reader got frame %d", h.frameIn(staging))
		}
	}
	open()
	testenv.Eventually(t, "the writer's frame is read", func() bool {
		h.copyTo(staging)
		return h.frameIn(staging) == 2
	})
}

func TestSharedTexturesOfEveryUsageHoldTheSameBytes(t *testing.T) {
	producer := start(t)
	consumer := producer.launch(client.Options{})
	const write, both = d3d.D3D11_CPU_ACCESS_WRITE, d3d.D3D11_CPU_ACCESS_READ | d3d.D3D11_CPU_ACCESS_WRITE
	for _, c := range []struct {
		usage  d3d.D3D11_USAGE
		access uint32
		how    d3d.D3D11_MAP
	}{
		{d3d.D3D11_USAGE_IMMUTABLE, 0, 0},
		{d3d.D3D11_USAGE_DYNAMIC, write, d3d.D3D11_MAP_WRITE_DISCARD},
		{d3d.D3D11_USAGE_STAGING, both, d3d.D3D11_MAP_WRITE},
		{d3d.D3D11_USAGE_DEFAULT, both, d3d.D3D11_MAP_READ_WRITE},
	} {
		for format, texel := range map[d3d.DXGI_FORMAT]int{rgba: 4, d3d.DXGI_FORMAT_R8_UNORM: 1, d3d.DXGI_FORMAT_R16G16B16A16_UNORM: 8} {
			t.Run(fmt.Sprint("usage ", c.usage, " format ", format), func(t *testing.T) {
				desc := textureDesc(format, 64, 16, c.usage)
				desc.CPUAccessFlags = c.access
				shared, err := producer.NewSharedTexture(desc)
				must(t, err)
				opened := consumer.open(shared)
				expect := func(want []byte) {
					t.Helper()
					producer.Immediate.Flush()
					staging, err := consumer.NewTexture2D(new(textureDesc(format, 64, 16, d3d.D3D11_USAGE_STAGING)))
					must(t, err)
					consumer.Immediate.CopyResource(staging, opened)
					got, hr := consumer.Immediate.Map(staging, 0, d3d.D3D11_MAP_READ, 0)
					if must(t, hr.Err()); !bytes.Equal(got.Bytes, want) {
						t.Fatalf("the copy starts with %v, want %v", got.Bytes[:8], want[:8])
					}
					consumer.Immediate.Unmap(staging, 0)
					consumer.Immediate.Flush()
				}
				first, second := pattern(64*16*texel, 1), pattern(64*16*texel, 2)
				must(t, producer.Immediate.Update(shared.ID, 0, nil, client.Data{Bytes: first}).Err())
				if expect(first); c.how == 0 {
					return
				}
				data, hr := producer.Immediate.Map(shared.ID, 0, c.how, 0)
				must(t, hr.Err())
				copy(data.Bytes, second)
				producer.Immediate.Unmap(shared.ID, 0)
				expect(second)
			})
		}
	}
}

func TestADeviceReleasedWithASharedTextureBoundFreesIt(t *testing.T) {
	a := start(t)
	shared := a.shared(rgba, transport.MiscLinearExport)
	var view d3d.ID
	a.CreateRenderTargetView(shared.ID, nil, &view)
	a.Immediate.OMSetRenderTargets(1, []d3d.ID{view}, 0)
	a.clear(shared.ID, 1, 2, 3)
	a.Client.Release(view, shared.ID)
	a.Close()
	a.sync()
	testenv.Eventually(t, "the texture is freed", func() bool { return a.s.textures.count.Load() == 0 })
}

func TestOnlyOneContextHoldsAKeyedMutex(t *testing.T) {
	first := start(t)
	second := first.launch(client.Options{})
	desc := textureDesc(rgba, 4, 4, d3d.D3D11_USAGE_DEFAULT)
	desc.MiscFlags = d3d.D3D11_RESOURCE_MISC_SHARED_KEYEDMUTEX
	shared, err := first.NewSharedTexture(desc)
	must(t, err)
	textures := map[*app]d3d.ID{first: shared.ID, second: second.open(shared)}
	expect := func(a *app, op transport.Type, key byte, want d3d.HRESULT) {
		t.Helper()
		mutex, hr := a.Client.QueryInterface(textures[a], d3d.IDXGIKeyedMutex.IID())
		must(t, hr.Err())
		body := []byte{0: key, 7: 0}
		if op == opAcquireSync {
			body = append(body, 0, 0, 0, 0)
		}
		if hr := a.waiting(op, mutex.ID, body...); hr != want {
			t.Fatalf("got %v, want %v", hr, want)
		}
	}
	acquire, release := opAcquireSync, opAcquireSync+1
	expect(first, acquire, 0, d3d.S_OK)
	expect(second, acquire, 0, waitTimeout)
	expect(second, release, 0, d3d.DXGI_ERROR_INVALID_CALL)
	expect(first, release, 7, d3d.S_OK)
	expect(second, acquire, 0, waitTimeout)
	expect(second, acquire, 7, d3d.S_OK)
	expect(first, acquire, 7, waitTimeout)
	second.quit()
	expect(first, acquire, 7, waitAbandoned)
}
