package d3d12

import (
	"math"
	"math/rand/v2"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// zoo has objects of every kind, and draws arguments from them. Most of those are nearly right,
// since a call with many wrong ones would never pass the first check.
type zoo struct {
	*app
	*rand.Rand
	textures, buffers, heaps, queryHeaps, signatures, pipelines, commands []d3d.ID
	addresses                                                             []uint64
	descriptorHeaps                                                       [depthHeap + 1]guestHeap
	queues                                                                map[listType]proxy.ID3D12CommandQueue
	bundle                                                                guestList
	// mark is what each list writes last.
	mark sharedBuffer
}

const zooSlots = 6

func pick[T any](z *zoo, from ...T) T { return from[z.IntN(len(from))] }

func several[T any](z *zoo, most int, one func() T) (count uint32, all []T) {
	for range z.IntN(most + 1) {
		all = append(all, one())
	}
	return uint32(len(all)), all
}

func (z *zoo) rarely() bool { return z.IntN(24) == 0 }

// number is one of the usual ones, or rarely one at an edge.
func (z *zoo) number(usual ...uint32) uint32 {
	if z.rarely() {
		return pick[uint32](z, 0, 1, 2, 3, 5, 7, 8, 9, 17, 33, 63, 65, 255, 4095, 4096, 16385, 1<<16, 1<<24, math.MaxInt32, 1<<31, math.MaxUint32-3, math.MaxUint32)
	}
	return pick(z, usual...)
}

func (z *zoo) small() uint32 { return z.number(0, 0, 0, 1, 1, 2) }

func (z *zoo) wide(usual ...uint32) uint64 {
	if n := z.number(usual...); n < 1<<31 || z.IntN(2) == 0 {
		return uint64(n)
	}
	return pick[uint64](z, 1<<32, 1<<63, math.MaxUint64-7, math.MaxUint64)
}

func (z *zoo) float() float32 {
	if z.rarely() {
		return pick(z, -1, 1e30, -1e30, float32(math.NaN()), float32(math.Inf(1)))
	}
	return pick[float32](z, 0, 1, 16)
}

func enum[T ~uint32](z *zoo, first, last uint32) T {
	return T(z.number(first + z.Uint32N(last-first+1)))
}

func (z *zoo) format() d3d.DXGI_FORMAT {
	if z.IntN(4) == 0 {
		return enum[d3d.DXGI_FORMAT](z, 0, 135)
	}
	return pick[d3d.DXGI_FORMAT](z, 0, rgba, rgba, d3d.DXGI_FORMAT_R32_UINT, d3d.DXGI_FORMAT_R32_TYPELESS, d3d.DXGI_FORMAT_D32_FLOAT,
		d3d.DXGI_FORMAT_D24_UNORM_S8_UINT, d3d.DXGI_FORMAT_BC1_UNORM, d3d.DXGI_FORMAT_R32G32_UINT, d3d.DXGI_FORMAT_R8_TYPELESS)
}

// words fills a union.
func (z *zoo) words(union []uint32) {
	for i := range union {
		union[i] = z.number(0, 0, 1, 1, 4, math.MaxUint32)
	}
}

func (z *zoo) either(usual, other []d3d.ID) d3d.ID {
	if z.rarely() {
		return pick(z, pick(z, other...), 0)
	}
	return pick(z, usual...)
}

func (z *zoo) texture() d3d.ID  { return z.either(z.textures, z.buffers) }
func (z *zoo) buffer() d3d.ID   { return z.either(z.buffers, z.textures) }
func (z *zoo) resource() d3d.ID { return pick(z, z.texture(), z.texture(), z.buffer()) }

func (z *zoo) gpuAddress() uint64 {
	if z.rarely() {
		return z.wide(0)
	}
	return pick(z, z.addresses...) + z.wide(0, 0, 256)
}

func (z *zoo) cpuHandle(t d3d.D3D12_DESCRIPTOR_HEAP_TYPE) cpuHandle {
	if z.rarely() {
		t = d3d.D3D12_DESCRIPTOR_HEAP_TYPE(z.IntN(len(z.descriptorHeaps)))
	}
	return z.descriptorHeaps[t].at(int(z.number(z.Uint32N(zooSlots))))
}

func (z *zoo) gpuHandle() gpuHandle {
	return z.descriptorHeaps[z.number(viewHeap)%2].table(int(z.number(z.Uint32N(zooSlots))))
}

func (z *zoo) rect() d3d.RECT {
	return d3d.RECT{Left: int32(z.small()), Top: int32(z.small()), Right: int32(z.number(4, 16, side)), Bottom: int32(z.number(4, 16, side))}
}

func (z *zoo) state() d3d.D3D12_RESOURCE_STATES {
	return d3d.D3D12_RESOURCE_STATES(z.number(0, 1<<z.IntN(14), d3d.D3D12_RESOURCE_STATE_GENERIC_READ))
}

func (z *zoo) description() d3d.D3D12_RESOURCE_DESC {
	d := client.Texture12(z.number(16, 16, 12), z.number(16, 16, 1), z.format())
	d.Dimension, d.Flags = enum[d3d.D3D12_RESOURCE_DIMENSION](z, 2, 4), d3d.D3D12_RESOURCE_FLAGS(z.number(0, allowTarget, allowDepth, allowUAV, allowTarget|allowUAV))
	d.DepthOrArraySize, d.MipLevels, d.SampleDesc.Count = uint16(z.number(1, 1, 6)), uint16(z.number(0, 1, 1, 3)), z.number(1, 1, 1, 4)
	if d.Layout = enum[d3d.D3D12_TEXTURE_LAYOUT](z, 0, 0); z.IntN(5) == 0 {
		flags := d.Flags
		d = d3d.Buffer12(z.wide(4, 4096))
		d.Flags = flags
	}
	d.Alignment, d.SampleDesc.Quality = z.wide(0), z.number(0)
	return d
}

// keep puts a new object in the place of an older one, which descriptors and lists may still name.
// The first ones stay, so that there are always some good ones.
func (z *zoo) keep(in *[]d3d.ID, of d3d.Interface, create func(*d3d.GUID, *d3d.ID) d3d.HRESULT) {
	const most, good = 16, 12
	var id d3d.ID
	if create(of.IID(), &id).Failed() {
		return
	}
	if len(*in) < most {
		*in = append(*in, id)
		return
	}
	at := &(*in)[good+z.IntN(most-good)]
	z.Client.Release(*at)
	*at = id
}

func (a *app) zoo(seed uint64) *zoo {
	z := &zoo{app: a, Rand: rand.New(rand.NewPCG(seed, 12)), queues: map[listType]proxy.ID3D12CommandQueue{direct: a.queue}}
	for t := range z.descriptorHeaps {
		z.descriptorHeaps[t] = a.descriptors(d3d.D3D12_DESCRIPTOR_HEAP_TYPE(t), zooSlots)
	}
	for _, kind := range []listType{d3d.D3D12_COMMAND_LIST_TYPE_COMPUTE, d3d.D3D12_COMMAND_LIST_TYPE_COPY} {
		z.queues[kind] = a.newQueue(kind)
	}
	for _, change := range []func(*d3d.D3D12_RESOURCE_DESC){
		func(d *d3d.D3D12_RESOURCE_DESC) { d.Flags |= allowUAV },
		func(d *d3d.D3D12_RESOURCE_DESC) { d.MipLevels, d.DepthOrArraySize = 3, 6 },
		func(d *d3d.D3D12_RESOURCE_DESC) { d.SampleDesc.Count = 4 },
		func(d *d3d.D3D12_RESOURCE_DESC) {
			d.Dimension, d.DepthOrArraySize = d3d.D3D12_RESOURCE_DIMENSION_TEXTURE3D, 4
		},
		func(d *d3d.D3D12_RESOURCE_DESC) {
			d.Dimension, d.Height, d.Flags = d3d.D3D12_RESOURCE_DIMENSION_TEXTURE1D, 1, allowUAV
		},
		func(d *d3d.D3D12_RESOURCE_DESC) { d.Format, d.Flags = d3d.DXGI_FORMAT_R32_TYPELESS, allowDepth },
		func(d *d3d.D3D12_RESOURCE_DESC) { d.Format, d.Flags = d3d.DXGI_FORMAT_R32_TYPELESS, allowUAV },
		func(d *d3d.D3D12_RESOURCE_DESC) { d.Format, d.Flags = d3d.DXGI_FORMAT_D24_UNORM_S8_UINT, allowDepth },
		func(d *d3d.D3D12_RESOURCE_DESC) { d.Format, d.Flags, d.MipLevels = d3d.DXGI_FORMAT_BC1_UNORM, 0, 0 },
		func(d *d3d.D3D12_RESOURCE_DESC) { d.Format, d.Width, d.Height = d3d.DXGI_FORMAT_R32G32_UINT, 4, 4 },
	} {
		desc := client.Texture12(16, 16, rgba)
		change(&desc)
		z.textures = append(z.textures, a.committed(desc))
	}
	z.textures = append(z.textures, a.companion(client.Texture12(16, 16, rgba)).ID)
	words := d3d.Buffer12(4096)
	words.Flags = allowUAV
	shared := a.sharedBuffer(4096)
	z.buffers, z.heaps = []d3d.ID{a.committed(words), a.committed(words), a.committed(d3d.Buffer12(260)), shared.id}, []d3d.ID{shared.heap}
	for _, b := range z.buffers {
		z.addresses = append(z.addresses, a.address(b))
	}
	for kind := range d3d.D3D12_QUERY_HEAP_TYPE(4) {
		z.keep(&z.queryHeaps, d3d.ID3D12QueryHeap, func(iid *d3d.GUID, id *d3d.ID) d3d.HRESULT {
			return a.CreateQueryHeap(&d3d.D3D12_QUERY_HEAP_DESC{Type: kind, Count: 2}, iid, id)
		})
	}
	for kind := range d3d.D3D12_INDIRECT_ARGUMENT_TYPE(3) {
		z.commands = append(z.commands, a.commandSignature(kind, 20))
	}
	for _, b := range []brush{a.brush("ps_colour", 1), a.brush("ps_picture", 1), a.brush("ps_three", 3), a.counter()} {
		z.signatures, z.pipelines = append(z.signatures, b.signature), append(z.pipelines, b.pipeline)
	}
	z.bundle, z.mark = a.newList(d3d.D3D12_COMMAND_LIST_TYPE_BUNDLE), a.sharedBuffer(4)
	z.bundle.Close()
	return z
}
