package d3d12

import (
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg12"
	"github.com/nereid-gpu/nereid/internal/render/d3d12/vkd3d"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
)

const (
	// increment is the distance between the guest's handles, in every type of heap.
	increment = 32
	// gpuHandleBit tells a GPU handle from the CPU handle of the same slot.
	gpuHandleBit = 1 << 63
	// descriptorCost is about what a descriptor takes in the library and the driver.
	descriptorCost = 128

	viewHeap    = d3d.D3D12_DESCRIPTOR_HEAP_TYPE_CBV_SRV_UAV
	samplerHeap = d3d.D3D12_DESCRIPTOR_HEAP_TYPE_SAMPLER
	targetHeap  = d3d.D3D12_DESCRIPTOR_HEAP_TYPE_RTV
	depthHeap   = d3d.D3D12_DESCRIPTOR_HEAP_TYPE_DSV
)

// hostHeap is one of the library's descriptor heaps, with its first handles.
type hostHeap struct {
	vkd3d.Object
	cpu, gpu, increment uint64
}

// descriptorHeap is an ID3D12DescriptorHeap. One of render targets or depth has none of the
// library's, since each of its views owns a descriptor there.
type descriptorHeap struct {
	object
	host   hostHeap
	desc   d3d.D3D12_DESCRIPTOR_HEAP_DESC
	number uint32
	// slots has what each descriptor names, or nil. gpu.descriptors guards it. It is nil once the heap is destroyed.
	slots []*view
}

func (h *descriptorHeap) visible() bool {
	return h.desc.Flags&d3d.D3D12_DESCRIPTOR_HEAP_FLAG_SHADER_VISIBLE != 0
}

func (h *descriptorHeap) cost() uint64 { return uint64(h.desc.NumDescriptors) * descriptorCost }

func (h *descriptorHeap) destroy() {
	g := h.gpu
	g.heaps.remove(h.number)
	g.descriptors.Lock()
	h.slots = nil
	g.descriptors.Unlock()
	h.host.Release()
	g.s.refund(h.cost())
}

func registerDescriptors(h *dispatch.Hooks) {
	on(h, (*device).createDescriptorHeap)
	answer(h, func(_ *device, m *msg12.ID3D12Device_GetDescriptorHandleIncrementSize) {
		if m.DescriptorHeapType <= depthHeap {
			m.Ret = increment
		}
	})
	answer(h, func(h *descriptorHeap, m *msg12.ID3D12DescriptorHeap_GetDesc) { m.Ret = h.desc })
	answer(h, func(h *descriptorHeap, m *msg12.ID3D12DescriptorHeap_GetCPUDescriptorHandleForHeapStart) {
		m.Ret.Ptr = uint64(h.number) << numberShift
	})
	answer(h, func(h *descriptorHeap, m *msg12.ID3D12DescriptorHeap_GetGPUDescriptorHandleForHeapStart) {
		if h.visible() {
			m.Ret.Ptr = uint64(h.number)<<numberShift | gpuHandleBit
		}
	})
	on(h, func(d *device, _ request, m *msg12.ID3D12Device_CopyDescriptorsSimple) error {
		return d.gpu.copyDescriptors(m.DestDescriptorRangeStart.Ptr, m.SrcDescriptorRangeStart.Ptr, m.NumDescriptors, m.DescriptorHeapsType)
	})
	on(h, (*device).copyDescriptorRanges)
}

func (d *device) createDescriptorHeap(r request, m *msg12.ID3D12Device_CreateDescriptorHeap) (err error) {
	g, h := d.gpu, &descriptorHeap{desc: *m.DescriptorHeapDesc}
	most := uint32(1 << 24)
	if h.visible() {
		most = map[d3d.D3D12_DESCRIPTOR_HEAP_TYPE]uint32{
			viewHeap: d3d.D3D12_MAX_SHADER_VISIBLE_DESCRIPTOR_HEAP_SIZE_TIER_2, samplerHeap: d3d.D3D12_MAX_SHADER_VISIBLE_SAMPLER_HEAP_SIZE,
		}[h.desc.Type]
	}
	if h.desc.Type > depthHeap || h.desc.Flags > 1 || h.desc.NodeMask > 1 || h.desc.NumDescriptors-1 >= most {
		return invalid("no heap of descriptors is like %+v", h.desc)
	}
	if err := g.s.charge(h.cost()); err != nil {
		return err
	}
	g.begin(h, d3d.ID3D12DescriptorHeap, d)
	if h.desc.Type <= samplerHeap {
		if h.host, err = g.newHostDescriptors(h.desc); err != nil {
			h.drop()
			return err
		}
	}
	h.slots = make([]*view, h.desc.NumDescriptors)
	h.number = g.heaps.add(h)
	return r.give(h, m.Riid, m.Heap)
}

func (g *gpu) newHostDescriptors(desc d3d.D3D12_DESCRIPTOR_HEAP_DESC) (h hostHeap, err error) {
	f := new(vkd3d.Frame)
	if h.Object, err = g.device.Create(f, d3d.SlotID3D12Device_CreateDescriptorHeap, d3d.ID3D12DescriptorHeap, vkd3d.Address(f, &desc)); err != nil {
		return h, err
	}
	h.cpu, h.increment = vkd3d.Get[uint64](h.Object, f, d3d.SlotID3D12DescriptorHeap_GetCPUDescriptorHandleForHeapStart), g.increments[desc.Type]
	if desc.Flags != 0 {
		h.gpu = vkd3d.Get[uint64](h.Object, f, d3d.SlotID3D12DescriptorHeap_GetGPUDescriptorHandleForHeapStart)
	}
	return h, nil
}

// makeBlankHeaps makes what stands in for a table or a render target that a list has not set.
func (g *gpu) makeBlankHeaps() (err error) {
	for t := range g.blank {
		desc := d3d.D3D12_DESCRIPTOR_HEAP_DESC{Type: d3d.D3D12_DESCRIPTOR_HEAP_TYPE(t), NumDescriptors: 1}
		if t != targetHeap {
			desc.Flags = d3d.D3D12_DESCRIPTOR_HEAP_FLAG_SHADER_VISIBLE
		}
		if g.blank[t], err = g.newHostDescriptors(desc); err != nil {
			return err
		}
	}
	g.writeNull(shaderView, 0, g.blank[viewHeap].cpu)
	return nil
}

// slots resolves count descriptors from a CPU handle, and returns the library's handle of the
// first. The caller holds g.descriptors.
func (g *gpu) slots(handle uint64, count uint32, t d3d.D3D12_DESCRIPTOR_HEAP_TYPE) (slots []*view, host uint64, err error) {
	h, ok := g.heaps.find(uint32(handle >> numberShift))
	index := uint64(uint32(handle) / increment)
	if !ok || h.desc.Type != t || handle%increment != 0 || index+uint64(count) > uint64(len(h.slots)) {
		return nil, 0, invalid("no heap of type %d has %d descriptors at %#x", t, count, handle)
	}
	return h.slots[index:][:count], h.host.cpu + index*h.host.increment, nil
}

// viewAt returns what one descriptor names now.
func (g *gpu) viewAt(handle uint64, t d3d.D3D12_DESCRIPTOR_HEAP_TYPE) (*view, error) {
	g.descriptors.Lock()
	defer g.descriptors.Unlock()
	slots, _, err := g.slots(handle, 1, t)
	if err != nil {
		return nil, err
	}
	return slots[0], nil
}

func (g *gpu) copyDescriptors(to, from uint64, count uint32, t d3d.D3D12_DESCRIPTOR_HEAP_TYPE) error {
	if count == 0 {
		return nil
	}
	g.descriptors.Lock()
	defer g.descriptors.Unlock()
	source, hostSource, err := g.slots(from, count, t)
	if err != nil {
		return err
	}
	destination, hostDestination, err := g.slots(to, count, t)
	switch {
	case err != nil || to == from:
		return err
	case max(to, from)-min(to, from) < uint64(count)*increment:
		return invalid("the descriptors at %#x and %#x overlap", to, from)
	case t <= samplerHeap:
		g.device.Call(d3d.SlotID3D12Device_CopyDescriptorsSimple, uint64(count), hostDestination, hostSource, uint64(t))
	}
	copy(destination, source)
	return nil
}

// ranges walks one side of CopyDescriptors. With no sizes, each range has one descriptor.
type ranges struct {
	starts []d3d.D3D12_CPU_DESCRIPTOR_HANDLE
	sizes  []uint32
	next   uint64
	left   uint32
}

func (r *ranges) refill() bool {
	for r.left == 0 && len(r.starts) > 0 {
		r.next, r.left, r.starts = r.starts[0].Ptr, 1, r.starts[1:]
		if len(r.sizes) > 0 {
			r.left, r.sizes = r.sizes[0], r.sizes[1:]
		}
	}
	return r.left > 0
}

func (r *ranges) take(count uint32) (first uint64) {
	first, r.next, r.left = r.next, r.next+uint64(count)*increment, r.left-count
	return first
}

func (d *device) copyDescriptorRanges(_ request, m *msg12.ID3D12Device_CopyDescriptors) error {
	to := ranges{starts: m.DestDescriptorRangeStarts[:m.NumDestDescriptorRanges], sizes: m.DestDescriptorRangeSizes}
	from := ranges{starts: m.SrcDescriptorRangeStarts[:m.NumSrcDescriptorRanges], sizes: m.SrcDescriptorRangeSizes}
	for to.refill() && from.refill() {
		count := min(to.left, from.left)
		if err := d.gpu.copyDescriptors(to.take(count), from.take(count), count, m.DescriptorHeapsType); err != nil {
			return err
		}
	}
	return nil
}
