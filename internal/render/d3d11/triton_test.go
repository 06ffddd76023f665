package d3d11

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/guest/link"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
)

// The tests in this file send what Triton's user-mode driver does.

func (a *app) unmapOf(buffer d3d.ID, slot link.Slot, size int, access transport.Access) []byte {
	return transport.Append(nil, 0, 0, transport.Unmap{
		ContextID: uint64(a.Immediate.ID), ResourceID: uint64(buffer), BlobID: slot.Blob, BlobOffset: slot.Offset,
		ByteSize: uint64(size), Access: transport.AccessWrite | access,
	})
}

// The slot changes while the ring is between two UNMAPs, so the buffer shows whether the second copied.
func TestAppendsThatWerePublishedTogetherAreCopiedOnce(t *testing.T) {
	const size = 64 << 10
	a := start(t)
	for name, c := range map[string]struct {
		between func(buffer d3d.ID) []byte
		want    byte
	}{
		"nothing between": {func(d3d.ID) []byte { return nil }, 1},
		"a discard from another slot": {func(buffer d3d.ID) []byte {
			return a.unmapOf(buffer, a.slot(size, 9), size, transport.AccessDiscard)
		}, 2},
		"an update": {func(buffer d3d.ID) []byte {
			return transport.AppendUpdate(nil, 2, uint64(buffer), transport.Update{HasBox: 1, Box: transport.Box{Right: 4, Bottom: 1, Back: 1}}, make([]byte, 4))
		}, 2},
		"a wait for another ring": {func(d3d.ID) []byte { return transport.Append(nil, 0, 0, transport.WaitVQSeqno{RingID: 1}) }, 2},
	} {
		t.Log(name)
		buffer, slot := a.buffer(d3d.D3D11_USAGE_DYNAMIC, size, nil), a.slot(size, 1)
		// A MAP of a staging buffer into the same slot makes the renderer itself change it.
		change := transport.Append(nil, 0, 0, transport.Map{
			ContextID: uint64(a.Immediate.ID), ResourceID: uint64(a.buffer(d3d.D3D11_USAGE_STAGING, size, bytes.Repeat([]byte{2}, size))),
			Access: transport.AccessRead, BlobID: slot.Blob, BlobOffset: slot.Offset,
		})
		add := a.unmapOf(buffer, slot, size, transport.AccessNoOverwrite)
		between := c.between(buffer)
		must(t, a.ring.Drain())
		a.ring.Write(slices.Concat(add, change, between, add))
		a.expect(buffer, bytes.Repeat([]byte{c.want}, size))
		a.ring.Write(add)
		a.expect(buffer, bytes.Repeat([]byte{2}, size))
	}
}

func TestMapForWritingKeepsTheBytesThatAreLeftAlone(t *testing.T) {
	a := start(t)
	want := bytes.Repeat([]byte{0x11}, 8*8*4)
	desc := textureDesc(d3d.DXGI_FORMAT_R8G8B8A8_UNORM, 8, 8, d3d.D3D11_USAGE_DEFAULT)
	source, err := a.NewTexture2D(&desc, client.Data{Bytes: want})
	must(t, err)
	desc.Usage, desc.BindFlags, desc.CPUAccessFlags = d3d.D3D11_USAGE_STAGING, 0, d3d.D3D11_CPU_ACCESS_WRITE
	staging, err := a.NewTexture2D(&desc)
	must(t, err)
	a.Immediate.CopyResource(staging, source)
	slot := a.slot(len(want), 0xEE)
	hr, _ := a.mapInto(slot, transport.Map{ContextID: uint64(a.Immediate.ID), ResourceID: uint64(staging), Access: transport.AccessWrite})
	must(t, hr.Err())
	slot.Bytes[5], want[5] = 7, 7
	link.Send(a.ring, 0, transport.Unmap{ContextID: uint64(a.Immediate.ID), ResourceID: uint64(staging), BlobID: slot.Blob, BlobOffset: slot.Offset})
	a.expect(staging, want)
}

func TestUpdateOfLumaAloneKeepsTheChroma(t *testing.T) {
	const width, height = 64, 32
	a := start(t)
	want := pattern(width*height*3/2, 1)
	texture, err := a.NewTexture2D(new(textureDesc(d3d.DXGI_FORMAT_NV12, width, height, d3d.D3D11_USAGE_DEFAULT)), client.Data{Bytes: want})
	must(t, err)
	for i, box := range []transport.Box{{Right: width, Bottom: 8, Back: 1}, {Left: 10, Top: 20, Right: 30, Bottom: 26, Back: 1}} {
		fill, row := byte(0x80+i), box.Right-box.Left
		a.ring.Write(transport.AppendUpdate(nil, 2, uint64(texture), transport.Update{HasBox: 1, Box: box, RowPitch: row},
			bytes.Repeat([]byte{fill}, int(row*(box.Bottom-box.Top)))))
		for y := box.Top; y < box.Bottom; y++ {
			copy(want[y*width+box.Left:], bytes.Repeat([]byte{fill}, int(row)))
		}
		a.expect(texture, want)
	}
}

func TestResolveIntoAnotherFormatConvertsAndKeepsTheState(t *testing.T) {
	a := start(t)
	for _, c := range []struct {
		from d3d.DXGI_FORMAT
		want []byte
	}{
		{d3d.DXGI_FORMAT_R8G8B8A8_UNORM, []byte{0, 51, 255, 255}},
		{d3d.DXGI_FORMAT_R10G10B10A2_UNORM, []byte{0, 51, 255, 255}},
		{d3d.DXGI_FORMAT_R16G16B16A16_FLOAT, []byte{0, 124, 255, 255}},
	} {
		t.Log("from format", c.from)
		desc := textureDesc(c.from, 8, 8, d3d.D3D11_USAGE_DEFAULT)
		desc.SampleDesc.Count, desc.BindFlags = 4, d3d.D3D11_BIND_RENDER_TARGET
		samples, err := a.NewTexture2D(&desc)
		must(t, err)
		primary, err := a.NewTexture2D(new(textureDesc(d3d.DXGI_FORMAT_B8G8R8A8_UNORM, 8, 8, d3d.D3D11_USAGE_DEFAULT)))
		must(t, err)
		a.clear(samples, 255, 51, 0)
		a.Immediate.IASetPrimitiveTopology(d3d.D3D11_PRIMITIVE_TOPOLOGY_LINELIST)
		a.Immediate.ResolveSubresource(primary, 0, samples, 0, d3d.DXGI_FORMAT_B8G8R8A8_UNORM)
		a.expect(primary, bytes.Repeat(c.want, 8*8))
		var topology d3d.D3D_PRIMITIVE_TOPOLOGY
		if a.Immediate.IAGetPrimitiveTopology(&topology); topology != d3d.D3D11_PRIMITIVE_TOPOLOGY_LINELIST {
			t.Errorf("the topology has become %d", topology)
		}
	}
}

func TestAnIntegerClearReachesASharedTexture(t *testing.T) {
	a := start(t)
	for _, misc := range []uint32{0, transport.MiscLinearExport} {
		desc := textureDesc(rgba, 8, 8, d3d.D3D11_USAGE_DEFAULT)
		desc.BindFlags |= d3d.D3D11_BIND_UNORDERED_ACCESS
		desc.MiscFlags = d3d.D3D11_RESOURCE_MISC_SHARED | misc
		shared, err := a.NewSharedTexture(desc)
		must(t, err)
		var view d3d.ID
		a.CreateUnorderedAccessView(shared.ID, nil, &view)
		a.Immediate.ClearUnorderedAccessViewUint(view, &[4]uint32{1, 2, 3, 4})
		a.expect(shared.ID, bytes.Repeat([]byte{1, 2, 3, 4}, 8*8))
	}
}

func TestAnOpenedKernelSurfaceFollowsTransfersInBothDirections(t *testing.T) {
	const width, height = 50, 3
	a := start(t)
	pages, err := a.driver.Alloc(width * height * 4)
	must(t, err)
	surface, texture, context := a.driver.NewResourceID(), a.link.NewID(), a.link.GPU().(*frontend.Context).ID()
	do := func(request []byte) { must(t, a.driver.Do(t.Context(), request)) }
	transfer := func(command gpu.Type) {
		do(frontend.Request(gpu.Header{Type: command}, gpu.TransferHost3D{ResourceID: surface, Box: gpu.Box{W: width, H: height, D: 1}}))
	}
	do(frontend.Request(gpu.Header{Type: gpu.CmdResourceCreate3D}, gpu.ResourceCreate3D{
		ResourceID: surface, Target: gpu.VirglTargetTexture2D, Format: gpu.FormatB8G8R8A8, Width: width, Height: height, Depth: 1, ArraySize: 1,
	}))
	do(frontend.Request(gpu.Header{Type: gpu.CmdResourceAttachBacking}, gpu.ResourceAttachBacking{ResourceID: surface, NrEntries: 1}, gpu.Append(nil, pages.Entries()[0])...))
	copy(pages.Bytes, pattern(width*height*4, 1))
	transfer(gpu.CmdTransferToHost3D)

	do(frontend.Request(gpu.Header{Type: gpu.CmdCtxAttachResource, CtxID: context}, gpu.Resource{ResourceID: surface}))
	hr, _, err := link.Call[transport.Result](a.ring, uint64(a.ID), transport.OpenResource{
		ObjectID: texture, ResourceID: surface, Width: width, Height: height, MipLevels: 1, ArraySize: 1, SampleCount: 1,
		Format: uint32(d3d.DXGI_FORMAT_B8G8R8A8_UNORM), BindFlags: d3d.D3D11_BIND_SHADER_RESOURCE | d3d.D3D11_BIND_RENDER_TARGET,
	})
	must(t, errors.Join(err, d3d.HRESULT(hr).Err()))
	copied, err := a.NewTexture2D(new(textureDesc(d3d.DXGI_FORMAT_B8G8R8A8_UNORM, width, height, d3d.D3D11_USAGE_DEFAULT)))
	must(t, err)
	for seed := byte(1); seed < 4; seed++ {
		a.Immediate.CopyResource(copied, d3d.ID(texture))
		a.expect(copied, pattern(width*height*4, seed))
		copy(pages.Bytes, pattern(width*height*4, seed+1))
		transfer(gpu.CmdTransferToHost3D)
	}

	a.clear(d3d.ID(texture), 1, 2, 3)
	fence := a.fence()
	fence.signal(1)
	fence.finish(t, 1)
	if transfer(gpu.CmdTransferFromHost3D); !bytes.Equal(pages.Bytes[:width*height*4], bytes.Repeat([]byte{3, 2, 1, 255}, width*height)) {
		t.Errorf("after the program's clear, the surface holds %.16x", pages.Bytes)
	}
	do(frontend.Request(gpu.Header{Type: gpu.CmdResourceUnref}, gpu.Resource{ResourceID: surface}))
	a.Immediate.CopyResource(copied, d3d.ID(texture))
	a.expect(copied, bytes.Repeat([]byte{3, 2, 1, 255}, width*height))
}
