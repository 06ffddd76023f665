package d3d11

import (
	"bytes"
	"slices"
	"testing"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/link"
	"github.com/nereid-gpu/nereid/internal/lab/scene"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

// expect reads every subresource back.
func (a *app) expect(id d3d.ID, want ...[]byte) {
	a.t.Helper()
	got, err := scene.ReadBack(a.Device, id)
	must(a.t, err)
	if !slices.EqualFunc(got, want, bytes.Equal) {
		a.t.Errorf("object %d holds\n%.48x, want\n%.48x", id, got, want)
	}
}

func (a *app) mapInto(slot link.Slot, c transport.Map) (d3d.HRESULT, transport.MapReply) {
	a.t.Helper()
	c.BlobID, c.BlobOffset = slot.Blob, slot.Offset+c.BlobOffset
	hr, reply, err := link.Call[transport.MapReply](a.ring, 0, c)
	must(a.t, err)
	return d3d.HRESULT(hr), reply
}

func TestInitialDataForEveryUsage(t *testing.T) {
	inBothVersions(t, func(t *testing.T, a *app) {
		for usage := range d3d.D3D11_USAGE(4) {
			// In a chunk, in the ring, and in an upload blob.
			for _, size := range []int{256, 40 << 10, 1 << 20} {
				data := pattern(size, byte(usage))
				a.expect(a.buffer(usage, size, data), data)
			}
			data := pattern(20*10*4, byte(usage))
			texture, err := a.NewTexture2D(new(textureDesc(d3d.DXGI_FORMAT_R8G8B8A8_UNORM, 20, 10, usage)), client.Data{Bytes: data})
			must(t, err)
			a.expect(texture, data)
		}
	})
}

func TestSplitInitialDataDoesNotOverwriteALaterMap(t *testing.T) {
	a := start(t)
	buffer, want := a.buffer(d3d.D3D11_USAGE_DYNAMIC, 128, nil), pattern(128, 9)
	for _, left := range []uint32{0, 64} {
		u := transport.Update{HasBox: 1, Box: transport.Box{Left: left, Right: left + 64, Bottom: 1, Back: 1}}
		a.ring.Write(transport.AppendUpdate(nil, 2, uint64(buffer), u, want[left:][:64]))
	}
	slot := a.slot(16, 0xEE)
	copy(want, slot.Bytes)
	link.Send(a.ring, 0, transport.Unmap{
		ContextID: uint64(a.Immediate.ID), ResourceID: uint64(buffer), BlobID: slot.Blob, BlobOffset: slot.Offset,
		ByteSize: 16, Access: transport.AccessWrite | transport.AccessNoOverwrite,
	})
	a.expect(buffer, want)
}

// The guest writes to a slot again as soon as head has passed its UNMAP.
func TestHeadPassesAnUnmapOnlyAfterTheCopy(t *testing.T) {
	const size = 1 << 20
	a := start(t)
	slot := a.slot(size, 0)
	for round := range byte(20) {
		buffer, want := a.buffer(d3d.D3D11_USAGE_DYNAMIC, size, nil), pattern(size, round)
		copy(slot.Bytes, want)
		end := link.Send(a.ring, 0, transport.Unmap{
			ContextID: uint64(a.Immediate.ID), ResourceID: uint64(buffer), BlobID: slot.Blob, BlobOffset: slot.Offset,
			ByteSize: size, Access: transport.AccessWrite | transport.AccessDiscard,
		})
		must(t, a.ring.Poll(func() bool { return a.ring.Passed(end) }))
		clear(slot.Bytes[size-4096:]) // the part that a copy reads last
		a.expect(buffer, want)
		a.Client.Release(buffer)
	}
}

// The rest of the blob holds other resources' slots.
func TestReadMapTouchesOnlyItsSlot(t *testing.T) {
	inBothVersions(t, func(t *testing.T, a *app) {
		data := pattern(100, 5)
		buffer := a.buffer(d3d.D3D11_USAGE_STAGING, len(data), data)
		for _, byteSize := range []uint64{0, 100, 1 << 40} {
			slot := a.slot(1024, 0xAA)
			want := slices.Clone(slot.Bytes)
			copy(want[256:], data)
			hr, reply := a.mapInto(slot, transport.Map{
				ContextID: uint64(a.Immediate.ID), ResourceID: uint64(buffer), Access: transport.AccessRead, BlobOffset: 256, ByteSize: byteSize,
			})
			if hr != d3d.S_OK || reply.MappedSize != 100 || reply.Cookie != transport.NoCookie || !bytes.Equal(slot.Bytes, want) {
				t.Errorf("byte_size %d: %v, %+v, slot %x", byteSize, hr, reply, slot.Bytes)
			}
		}
	})
}

// Rows of blocks, planes and slices each have another size than rows of texels.
func TestAwkwardSubresourcesCopyTheRightBytes(t *testing.T) {
	inBothVersions(t, func(t *testing.T, a *app) {
		for name, c := range map[string]struct {
			format               d3d.DXGI_FORMAT
			width, height, depth uint32
			sizes                []int
		}{
			"small mips": {d3d.DXGI_FORMAT_R8G8_UNORM, 13, 3, 0, []int{13 * 3 * 2, 6 * 2, 3 * 2, 2}},
			"compressed": {d3d.DXGI_FORMAT_BC1_UNORM, 20, 12, 0, []int{5 * 3 * 8, 3 * 2 * 8, 2 * 8, 8, 8}},
			"planar":     {d3d.DXGI_FORMAT_NV12, 16, 6, 0, []int{16 * 9}},
			"3D":         {d3d.DXGI_FORMAT_R8G8B8A8_UNORM, 5, 3, 4, []int{5 * 3 * 4 * 4, 2 * 2 * 4, 4}},
		} {
			var want [][]byte
			var initial []client.Data
			for mip, size := range c.sizes {
				want = append(want, pattern(size, byte(mip)))
				initial = append(initial, client.Data{Bytes: want[mip]})
			}
			var texture d3d.ID
			var err error
			if desc := textureDesc(c.format, c.width, c.height, d3d.D3D11_USAGE_DEFAULT); c.depth == 0 {
				desc.MipLevels = uint32(len(want))
				texture, err = a.NewTexture2D(&desc, initial...)
			} else {
				texture, err = a.NewTexture3D(&d3d.D3D11_TEXTURE3D_DESC{
					Width: c.width, Height: c.height, Depth: c.depth, MipLevels: uint32(len(want)), Format: c.format, BindFlags: desc.BindFlags,
				}, initial...)
			}
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			// A version 1 guest has no way to ask for the chroma rows.
			if name != "planar" || a.link.Version() > 1 {
				a.expect(texture, want...)
			}
		}
	})
}

// Both APIs share these commands, so a mix-up would call another method without any error.
func TestTwoMapsAtOnceAndNoDirect3D12(t *testing.T) {
	a := start(t)
	desc := textureDesc(d3d.DXGI_FORMAT_R8G8B8A8_UNORM, 16, 4, d3d.D3D11_USAGE_STAGING)
	desc.ArraySize = 2
	texture, err := a.NewTexture2D(&desc)
	must(t, err)
	want := [][]byte{pattern(256, 1), pattern(256, 2)}
	for layer := range want {
		data, hr := a.Immediate.Map(texture, uint32(layer), d3d.D3D11_MAP_WRITE, 0)
		must(t, hr.Err())
		copy(data.Bytes, want[layer])
	}
	a.Immediate.Unmap(texture, 0)
	a.Immediate.Unmap(texture, 1)
	a.expect(texture, want...)

	slot := a.slot(256, 0)
	if hr, _ := a.mapInto(slot, transport.Map{ResourceID: uint64(texture), Access: transport.AccessRead}); hr != d3d.E_INVALIDARG {
		t.Errorf("a map with context 0 gave %v", hr)
	}
	if hr := call(a, 0, transport.Unmap{ContextID: uint64(a.Immediate.ID), ResourceID: uint64(texture), BlobID: slot.Blob}); hr != d3d.E_FAIL {
		t.Errorf("an unmap with no map gave %v", hr)
	}
}

func TestDefaultBufferCanBeMappedAsTheCapsetSays(t *testing.T) {
	a := start(t)
	want, slot := pattern(64, 1), a.slot(64, 0)
	buffer, err := a.NewBuffer(&d3d.D3D11_BUFFER_DESC{
		ByteWidth: 64, BindFlags: d3d.D3D11_BIND_SHADER_RESOURCE, CPUAccessFlags: d3d.D3D11_CPU_ACCESS_READ,
	}, want)
	must(t, err)
	hr, _ := a.mapInto(slot, transport.Map{ContextID: uint64(a.Immediate.ID), ResourceID: uint64(buffer), Access: transport.AccessRead})
	if hr != d3d.S_OK || !bytes.Equal(slot.Bytes, want) {
		t.Errorf("%v, %x", hr, slot.Bytes)
	}
}

func TestHostileDataCommandsChangeNothing(t *testing.T) {
	a := start(t)
	want := pattern(16*16*4, 7)
	texture, err := a.NewTexture2D(new(textureDesc(d3d.DXGI_FORMAT_R8G8B8A8_UNORM, 16, 16, d3d.D3D11_USAGE_DEFAULT)), client.Data{Bytes: want})
	must(t, err)
	for _, u := range []transport.Update{
		{RowPitch: 64},
		{RowPitch: 1 << 31, HasBox: 1, Box: transport.Box{Right: 1, Bottom: 2, Back: 1}},
		{RowPitch: 4, HasBox: 1, Box: transport.Box{Left: 16, Right: 17, Bottom: 1, Back: 1}},
		{Subresource: 1},
		{ContextID: uint64(texture)},
	} {
		a.ring.Write(transport.AppendUpdate(nil, 2, uint64(texture), u, make([]byte, 64)))
	}
	slot := a.slot(1<<16, 0x11)
	unmap := transport.Unmap{
		ContextID: uint64(a.Immediate.ID), ResourceID: uint64(texture), BlobID: slot.Blob, BlobOffset: slot.Offset,
		ByteSize: 1 << 62, Access: transport.AccessDiscard,
	}
	if hr := call(a, 0, unmap); hr != d3d.E_INVALIDARG {
		t.Errorf("writing to a texture with no CPU access gave %v", hr)
	}
	a.expect(texture, want)

	small, neighbour := a.buffer(d3d.D3D11_USAGE_DYNAMIC, 16, nil), a.buffer(d3d.D3D11_USAGE_DYNAMIC, 16, want[:16])
	unmap.ResourceID, unmap.Access = uint64(small), transport.AccessNoOverwrite
	link.Send(a.ring, 0, unmap)
	a.expect(small, slot.Bytes[:16])
	a.expect(neighbour, want[:16])
}

func TestDrawsAndUploadsDoNotAllocate(t *testing.T) {
	a := start(t)
	constants, err := a.NewBuffer(&d3d.D3D11_BUFFER_DESC{ByteWidth: 64, BindFlags: d3d.D3D11_BIND_CONSTANT_BUFFER}, nil)
	must(t, err)
	dynamic, slot := a.buffer(d3d.D3D11_USAGE_DYNAMIC, 64, nil), a.slot(64, 1)
	for _, size := range []int{64, 8 << 10} {
		update := transport.AppendUpdate(nil, 2, uint64(a.buffer(d3d.D3D11_USAGE_DEFAULT, size, nil)), transport.Update{}, make([]byte, size))
		unmap := transport.Append(nil, 0, 0, transport.Unmap{
			ContextID: uint64(a.Immediate.ID), ResourceID: uint64(dynamic), BlobID: slot.Blob, BlobOffset: slot.Offset,
			ByteSize: 64, Access: transport.AccessDiscard,
		})
		buffers := []d3d.ID{constants}
		const draws = 1000
		// The count is the whole process's, so it includes a notification or two.
		allocations := testing.AllocsPerRun(3, func() {
			for range draws {
				a.ring.Write(update)
				a.ring.Write(unmap)
				a.Immediate.VSSetConstantBuffers(0, 1, buffers)
				a.Immediate.Draw(0, 0)
			}
			must(t, a.ring.Drain())
		})
		if allocations >= draws/2 {
			t.Errorf("%v allocations for %d draws with updates of %d bytes", allocations, draws, size)
		}
	}
}

// Direct3D gives no pointer into a DEFAULT texture, so the host copies its rows.
func TestMapOfDefaultTexture(t *testing.T) {
	a := start(t)
	desc := d3d.D3D11_TEXTURE3D_DESC{
		Width: 6, Height: 10, Depth: 4, MipLevels: 2, Format: d3d.DXGI_FORMAT_R8G8B8A8_UNORM,
		BindFlags: d3d.D3D11_BIND_SHADER_RESOURCE, CPUAccessFlags: d3d.D3D11_CPU_ACCESS_READ | d3d.D3D11_CPU_ACCESS_WRITE,
	}
	const mipSize = 3 * 5 * 2 * 4
	texture, err := a.NewTexture3D(&desc, client.Data{Bytes: pattern(8*mipSize, 1)}, client.Data{Bytes: pattern(mipSize, 2)})
	must(t, err)
	desc.Usage, desc.BindFlags = d3d.D3D11_USAGE_STAGING, 0
	staging, err := a.NewTexture3D(&desc)
	must(t, err)

	m, hr := a.Immediate.Map(texture, 1, d3d.D3D11_MAP_READ_WRITE, 0)
	must(t, hr.Err())
	if !bytes.Equal(m.Bytes, pattern(mipSize, 2)) {
		t.Errorf("the map shows %v", m)
	}
	copy(m.Bytes, pattern(mipSize, 3))
	a.Immediate.Unmap(texture, 1)
	a.Immediate.CopyResource(staging, texture)
	m, hr = a.Immediate.Map(staging, 1, d3d.D3D11_MAP_READ, 0)
	must(t, hr.Err())
	if last := m.Bytes[m.DepthPitch+4*m.RowPitch:][:12]; !bytes.Equal(last, pattern(mipSize, 3)[mipSize-12:]) {
		t.Errorf("the GPU sees %v", m)
	}
}
