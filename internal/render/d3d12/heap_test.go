package d3d12

import (
	"image/color"
	"testing"

	virtual "github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/link"
	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

func TestSharedHeapsAreCoherentWithNoCommandBetween(t *testing.T) {
	a := start(t)
	from, to := a.sharedBuffer(placement), a.sharedBuffer(placement)
	l := a.closed(func(l guestList) { l.CopyResource(to.id, from.id) })
	for value := range byte(4) {
		letGo := a.hold()
		a.submit(l)
		a.sync()
		fill(from.bytes, 1+value) // after the submission
		letGo()
		a.finish()
		a.wantFilled("the copy", to.bytes, 1+value)
	}
}

func TestACustomSharedHeapTakesUploadsAndReadBacksAndRefusesTextures(t *testing.T) {
	a := start(t)
	heap, memory, err := a.NewSharedHeap(4*placement, d3d.D3D12_HEAP_TYPE_CUSTOM, 0)
	must(t, err)
	var buffers [2]d3d.ID
	for i, state := range []d3d.D3D12_RESOURCE_STATES{d3d.D3D12_RESOURCE_STATE_GENERIC_READ, copiedTo} {
		a.ok(a.CreatePlacedResource(heap, uint64(i)*placement, new(d3d.Buffer12(placement)), state, nil, d3d.ID3D12Resource.IID(), &buffers[i]))
	}
	if _, hr := a.placed(heap, 2*placement, client.Texture12(side, side, rgba)); hr != d3d.E_INVALIDARG {
		t.Errorf("a texture gave %v", hr)
	}
	fill(memory[:placement], 7)
	a.run(func(l guestList) { l.CopyResource(buffers[1], buffers[0]) })
	a.wantFilled("the read-back", memory[placement:2*placement], 7)
}

func TestThousandsOfSmallSharedHeapsFitTheDefaultLimits(t *testing.T) {
	a := start(t)
	const count = 3000
	all := a.sharedBuffer(count)
	a.run(func(l guestList) {
		for i := range uint64(count) {
			b := a.sharedBuffer(256)
			b.bytes[0] = 9
			l.CopyBufferRegion(all.id, i, b.id, 0, 1)
		}
	})
	a.wantFilled("the first byte of each", all.bytes, 9)
}

func TestABlobThatIsFreedBeforeItsHeapStaysValid(t *testing.T) {
	a := start(t)
	blob, err := a.ring.NewBlob(placement)
	must(t, err)
	heap, to := d3d.ID(a.Client.Link().NewID()), a.sharedBuffer(placement)
	a.ok(send(a, a.ID, transport.CreateHeap{HeapID: uint64(heap), BlobID: blob.ID(), Size: placement, HeapType: d3d.D3D12_HEAP_TYPE_CUSTOM}))
	from, hr := a.placed(heap, 0, d3d.Buffer12(placement))
	a.ok(hr)
	fill(blob.Bytes(), 3)
	letGo := a.hold()
	a.submit(a.closed(func(l guestList) { l.CopyResource(to.id, from) }))
	must(t, blob.Close())
	a.Client.Release(from, heap)
	fill(a.sharedBuffer(placement).bytes, 4) // which may get the same id and place
	letGo()
	a.finish()
	a.wantFilled("the copy", to.bytes, 3)
}

func TestMapsByCopyNeedNoReplyAndStopAtTheResourcesEnd(t *testing.T) {
	a := start(t)
	const size = 256
	var buffer d3d.ID
	a.ok(a.CreateCommittedResource(new(customProperties(d3d.D3D12_HEAP_TYPE_READBACK)), 0, new(d3d.Buffer12(size)), 0, nil, d3d.ID3D12Resource.IID(), &buffer))
	slot, err := a.Client.Link().Maps.Get(a.ring, 2*size)
	must(t, err)
	mapping := transport.Map{ResourceID: uint64(buffer), Access: transport.AccessWrite, BlobID: slot.Blob, BlobOffset: slot.Offset, ByteSize: 2 * size}
	fill(slot.Bytes, 5)
	link.Send(a.ring, 0, mapping)
	link.Send(a.ring, 0, transport.Unmap{ResourceID: uint64(buffer), BlobID: slot.Blob, BlobOffset: slot.Offset, ByteSize: 2 * size, WrittenEnd: 2 * size})
	a.sync() // a reply to either would have no window, and end the context
	fill(slot.Bytes, 6)
	mapping.Access = transport.AccessRead
	link.Send(a.ring, 0, mapping)
	a.sync()
	a.wantFilled("the buffer", slot.Bytes[:size], 5)
	a.wantFilled("what follows the buffer", slot.Bytes[size:], 6)
}

func TestAHeapWithNoFlagsHoldsABufferAndTexturesTogether(t *testing.T) {
	a := start(t)
	const size = 4 << 20
	var heap d3d.ID
	a.ok(a.CreateHeap(&d3d.D3D12_HEAP_DESC{SizeInBytes: size, Properties: customProperties(d3d.D3D12_HEAP_TYPE_DEFAULT)}, d3d.ID3D12Heap.IID(), &heap))
	whole, hr := a.placed(heap, 0, d3d.Buffer12(size))
	a.ok(hr)
	views := a.descriptors(targetHeap, 2)
	for i, c := range []color.RGBA{red, green} {
		texture, hr := a.placed(heap, 0, client.Texture12(side, side, rgba))
		a.ok(hr)
		target := a.canvasOf(texture, views.at(i))
		a.run(func(l guestList) { l.ClearRenderTargetView(target.view, floats(c), 0, nil) })
		a.wantColour("a texture over the buffer", target, c)
	}
	from, to := a.sharedBuffer(256), a.sharedBuffer(256)
	fill(from.bytes, 8)
	a.run(func(l guestList) { l.CopyBufferRegion(whole, size/2, from.id, 0, 256) })
	a.run(func(l guestList) { l.CopyBufferRegion(to.id, 0, whole, size/2, 256) })
	a.wantFilled("the buffer", to.bytes, 8)
}

func TestNewMemoryNeverShowsWhatItHeldBefore(t *testing.T) {
	a := start(t)
	const size = 4 * side * side
	marked, seen := a.sharedBuffer(size), a.sharedBuffer(size)
	fill(marked.bytes, 0xee)
	for range 8 {
		buffer, target := a.committed(d3d.Buffer12(size)), a.canvas()
		a.run(func(l guestList) { l.CopyResource(seen.id, buffer) })
		a.wantFilled("a new buffer", seen.bytes, 0)
		a.wantColour("a new texture", target, color.RGBA{})
		a.run(func(l guestList) {
			l.CopyResource(buffer, marked.id)
			l.ClearRenderTargetView(target.view, floats(red), 0, nil)
		})
		a.Client.Release(buffer, target.id)
	}
}

func TestMemoryCountsAgainstTheLimitUntilItIsReleased(t *testing.T) {
	const each = 32 << 20
	a := boot(t, virtual.Limits{ContextMemory: 100 << 20}).launch(client.Options{SyncCreation: true})
	for name, create := range map[string]func(*d3d.ID) d3d.HRESULT{
		"buffers": func(id *d3d.ID) d3d.HRESULT {
			return a.CreateCommittedResource(&inVideoMemory, 0, new(d3d.Buffer12(each)), 0, nil, d3d.ID3D12Resource.IID(), id)
		},
		"heaps": func(id *d3d.ID) d3d.HRESULT {
			return a.CreateHeap(&d3d.D3D12_HEAP_DESC{SizeInBytes: each, Properties: inVideoMemory}, d3d.ID3D12Heap.IID(), id)
		},
		"descriptors": func(id *d3d.ID) d3d.HRESULT {
			return a.CreateDescriptorHeap(&d3d.D3D12_DESCRIPTOR_HEAP_DESC{NumDescriptors: each / descriptorCost}, d3d.ID3D12DescriptorHeap.IID(), id)
		},
	} {
		var ids [4]d3d.ID
		for i, want := range []d3d.HRESULT{d3d.S_OK, d3d.S_OK, d3d.S_OK, d3d.E_OUTOFMEMORY} {
			if hr := create(&ids[i]); hr != want {
				t.Errorf("number %d of the %s gave %v, not %v", i, name, hr, want)
			}
		}
		a.Client.Release(ids[:3]...)
	}
}

func TestAGetterOnAFailedCreationAnswersZero(t *testing.T) {
	a := boot(t, virtual.Limits{ContextMemory: 100 << 20}).launch(client.Options{})
	tooLarge := proxy.AsID3D12Resource(a.Conn, a.committed(d3d.Buffer12(1<<30)))
	if address, desc := tooLarge.GetGPUVirtualAddress(), tooLarge.GetDesc(); address != 0 || desc != (d3d.D3D12_RESOURCE_DESC{}) {
		t.Errorf("the buffer that did not fit has the address %#x, and is %+v", address, desc)
	}
	if a.address(a.committed(d3d.Buffer12(256))) == 0 {
		t.Errorf("the next buffer has no address: %v", a.Client.Err())
	}
}

func TestObjectsOutliveTheWorkThatUsesThem(t *testing.T) {
	a := start(t)
	target, views := a.canvas(), a.descriptors(viewHeap, 1)
	before := a.s.live.Load()
	source, b, tint := a.canvas(), a.brush("ps_picture", 1), a.sharedBuffer(256)
	a.CreateShaderResourceView(source.id, nil, views.at(0))
	draw := func(l guestList) {
		aim(l, target)
		b.pickUp(l, red)
		l.SetDescriptorHeaps(1, []d3d.ID{views.id})
		l.SetGraphicsRootDescriptorTable(pictureParameter, views.table(0))
		l.SetGraphicsRootConstantBufferView(tintParameter, a.address(tint.id))
		l.DrawInstanced(4, 1, 0, 0)
	}
	copy(tint.bytes, bytesOf(floats(color.RGBA{B: 255})[:]))
	first, again := a.closed(func(l guestList) {
		l.ClearRenderTargetView(source.view, floats(green), 0, nil)
		barrier(l, source.id, drawnTo, d3d.D3D12_RESOURCE_STATE_PIXEL_SHADER_RESOURCE)
		draw(l)
	}), a.closed(draw)
	letGo := a.hold()
	a.submit(first)
	a.Client.Release(first.ID, source.id, b.pipeline, b.signature, tint.id, tint.heap)
	a.sync()
	a.s.FreeRefunded()
	letGo()
	a.wantColour("the work that was submitted before the release", target, color.RGBA{0, 255, 255, 255})

	testenv.Eventually(t, "the texture's burial", func() bool { return a.s.Refunded() > 0 })
	a.s.FreeRefunded()
	a.submit(again)
	a.wantColour("an old list with an old descriptor, which reads as null", target, color.RGBA{B: 255})
	a.Client.Release(again.ID)
	const left = 2 // the source's heap of descriptors, and the fence of hold
	testenv.Eventually(t, "the end of the objects", func() bool { return a.s.live.Load() == before+left })
}

func TestAShaderWritesToACustomHeapThatFollowsAReadBackHeap(t *testing.T) {
	a := start(t)
	var readBack, custom d3d.ID
	desc, iid := d3d.Buffer12(256), d3d.ID3D12Resource.IID()
	a.ok(a.CreateCommittedResource(&d3d.D3D12_HEAP_PROPERTIES{Type: d3d.D3D12_HEAP_TYPE_READBACK}, 0, &desc, copiedTo, nil, iid, &readBack))
	desc.Flags = allowUAV
	a.ok(a.CreateCommittedResource(new(customProperties(d3d.D3D12_HEAP_TYPE_READBACK)), 0, &desc, 0, nil, iid, &custom))
	counter, seen := a.tallyIn(custom), a.sharedBuffer(256)
	a.run(func(l guestList) {
		counter.bind(l)
		l.Dispatch(3, 1, 1)
	})
	a.run(func(l guestList) { l.CopyResource(seen.id, custom) })
	if got := le.Uint32(seen.bytes); got != 3 {
		t.Errorf("three threads counted to %d", got)
	}
}

// vkd3d-proton would write past its list of the texture's subresources.
func TestAHeapThatTheProcessorSeesHoldsNoDepth(t *testing.T) {
	a := start(t)
	var heap d3d.ID
	a.ok(a.CreateHeap(&d3d.D3D12_HEAP_DESC{SizeInBytes: 4 * placement, Properties: customProperties(d3d.D3D12_HEAP_TYPE_READBACK)}, d3d.ID3D12Heap.IID(), &heap))
	desc := client.Texture12(side, side, d3d.DXGI_FORMAT_D24_UNORM_S8_UINT)
	desc.Flags = 0
	if _, hr := a.placed(heap, 0, desc); hr != d3d.E_INVALIDARG {
		t.Errorf("it gave %v", hr)
	}
}
