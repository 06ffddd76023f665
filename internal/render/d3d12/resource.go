package d3d12

import (
	"sync"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/neptune/msg12"
	"github.com/nereid-gpu/nereid/internal/render/d3d12/vkd3d"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
)

// resource is an ID3D12Resource.
type resource struct {
	object
	// host is not set for a texture with a twin until ready has succeeded.
	host  vkd3d.Object
	desc  d3d.D3D12_RESOURCE_DESC
	shape layout.Resource
	// askedMips is what GetDesc reports, which may be more than the texture has.
	askedMips uint16
	// heap is nil for a committed resource.
	heap       *heap
	properties d3d.D3D12_HEAP_PROPERTIES
	heapFlags  d3d.D3D12_HEAP_FLAGS
	charged    uint64
	// A buffer has a number, and the library's address.
	number  uint32
	address uint64
	twin    *twin

	// gpu.descriptors guards these. viewed is set once one of the library's descriptors has named it.
	viewed, buried bool
	targets        map[targetKey]*target

	mapMu   sync.Mutex
	mapping mapping
}

func (r *resource) described() *d3d.D3D12_RESOURCE_DESC {
	desc := r.desc
	desc.MipLevels = r.askedMips
	return &desc
}

func (r *resource) isBuffer() bool { return r.shape.Kind == layout.Buffer }

// isDepth reports whether the library keeps a texture as depth or stencil.
func (r *resource) isDepth() bool {
	return r.desc.Flags&allowDepth != 0 || isDepthFormat(r.desc.Format)
}

// subresources counts those of one plane.
func (r *resource) subresources() uint32 { return r.shape.MipLevels * r.shape.ArraySize }

func (r *resource) planes() uint32 {
	if hasStencil(r.desc.Format) {
		return 2
	}
	return 1
}

// holds reports whether r is a buffer that has size bytes at offset.
func (r *resource) holds(offset, size uint64) bool {
	return r != nil && r.isBuffer() && offset <= r.desc.Width && size <= r.desc.Width-offset
}

func (r *resource) destroy() {
	if r.number != 0 {
		r.gpu.buffers.remove(r.number)
	}
	r.gpu.s.refund(r.charged)
	if !r.gpu.bury(r) {
		r.free()
	}
}

// free follows the GPU's last use of the resource.
func (r *resource) free() {
	for _, t := range r.targets {
		t.heap.Release()
	}
	r.mapping.blob.Drop()
	r.host.Release()
	r.twin.free(r.gpu)
	if r.heap != nil {
		r.heap.drop()
	}
}

func registerResources(h *dispatch.Hooks) {
	// A clear value is only a hint, and no protected session can exist.
	on(h, func(d *device, r request, m *msg12.ID3D12Device_CreateCommittedResource) error {
		return d.createCommitted(r, *m.HeapProperties, m.HeapFlags, creation{*m.Desc, m.InitialResourceState, m.OptimizedClearValue, m.RiidResource, m.Resource})
	})
	on(h, func(d *device, r request, m *msg12.ID3D12Device4_CreateCommittedResource1) error {
		return d.createCommitted(r, *m.HeapProperties, m.HeapFlags, creation{*m.Desc, m.InitialResourceState, m.OptimizedClearValue, m.RiidResource, m.Resource})
	})
	on(h, func(d *device, r request, m *msg12.ID3D12Device8_CreateCommittedResource2) error {
		return d.createCommitted(r, *m.HeapProperties, m.HeapFlags, creation{*m.Desc.Older(), m.InitialResourceState, m.OptimizedClearValue, m.RiidResource, m.Resource})
	})
	on(h, func(d *device, r request, m *msg12.ID3D12Device_CreatePlacedResource) error {
		return d.createPlaced(r, m.Heap, m.HeapOffset, creation{*m.Desc, m.InitialState, m.OptimizedClearValue, m.Riid, m.Resource})
	})
	on(h, func(d *device, r request, m *msg12.ID3D12Device8_CreatePlacedResource1) error {
		return d.createPlaced(r, m.Heap, m.HeapOffset, creation{*m.Desc.Older(), m.InitialState, m.OptimizedClearValue, m.Riid, m.Resource})
	})
	answer(h, func(r *resource, m *msg12.ID3D12Resource_GetDesc) { m.Ret = *r.described() })
	answer(h, func(r *resource, m *msg12.ID3D12Resource2_GetDesc1) { m.Ret = newer(r.described()) })
	answer(h, func(r *resource, m *msg12.ID3D12Resource_GetGPUVirtualAddress) {
		m.Ret = uint64(r.number) << numberShift
	})
	answer(h, func(r *resource, m *msg12.ID3D12Resource_GetHeapProperties) {
		*m.HeapProperties, *m.HeapFlags = r.properties, r.heapFlags
	})
}

// creation is what all ways to make a resource have in common.
type creation struct {
	desc       d3d.D3D12_RESOURCE_DESC
	state      d3d.D3D12_RESOURCE_STATES
	clearValue *d3d.D3D12_CLEAR_VALUE
	iid        *d3d.GUID
	out        *d3d.ID
}

// newResource checks a creation, and returns a record that has nothing of the library's yet.
func (d *device) newResource(c *creation, properties d3d.D3D12_HEAP_PROPERTIES, flags d3d.D3D12_HEAP_FLAGS) (*resource, error) {
	asked := c.desc.MipLevels
	if err := d.gpu.checkResource(&c.desc); err != nil {
		return nil, err
	}
	r := &resource{shape: layout.OfResource12(&c.desc), properties: completed(properties), heapFlags: flags}
	c.desc.MipLevels = uint16(r.shape.MipLevels)
	r.desc, r.askedMips = c.desc, max(asked, c.desc.MipLevels)
	required, limited := map[d3d.D3D12_HEAP_TYPE]d3d.D3D12_RESOURCE_STATES{
		d3d.D3D12_HEAP_TYPE_UPLOAD: d3d.D3D12_RESOURCE_STATE_GENERIC_READ, d3d.D3D12_HEAP_TYPE_READBACK: d3d.D3D12_RESOURCE_STATE_COPY_DEST,
	}[properties.Type]
	switch {
	case !validState(c.state) || c.state == d3d.D3D12_RESOURCE_STATE_RENDER_TARGET && c.desc.Flags&allowTarget == 0:
		return nil, invalid("the resource cannot start in the state %#x", c.state)
	case c.clearValue != nil && r.isBuffer():
		return nil, invalid("a buffer has no clear value")
	case properties.CPUPageProperty > d3d.D3D12_CPU_PAGE_PROPERTY_NOT_AVAILABLE && !r.isBuffer() && (r.isDepth() || r.shape.Samples > 1):
		return nil, invalid("the processor cannot reach depth or samples")
	case limited && (!r.isBuffer() || c.desc.Flags&(allowTarget|allowUAV) != 0 || c.state != required):
		return nil, invalid("a heap of type %d holds only plain buffers in the state %#x", properties.Type, required)
	}
	d.gpu.begin(r, d3d.ID3D12Resource2, d)
	return r, nil
}

// deliver ends a creation whose work in the library gave err.
func (r *resource) deliver(to request, c creation, err error) error {
	if err != nil {
		r.drop()
		return err
	}
	if r.isBuffer() {
		r.address = uint64(r.host.Call(d3d.SlotID3D12Resource_GetGPUVirtualAddress))
		r.number = r.gpu.buffers.add(r)
	}
	return to.give(r, c.iid, c.out)
}

func (d *device) createCommitted(to request, properties d3d.D3D12_HEAP_PROPERTIES, flags d3d.D3D12_HEAP_FLAGS, c creation) error {
	asked, err := hostProperties(properties)
	if err != nil {
		return err
	}
	r, err := d.newResource(&c, properties, flags)
	if err != nil {
		return err
	}
	commit := func() error { return r.commit(asked, c.state) }
	if r.twin = newTwin(r); r.twin != nil {
		// Triton makes one for every render target, and never uses most.
		r.twin.ready = sync.OnceValue(func() error {
			if err := commit(); err != nil {
				return err
			}
			return r.twin.attach(r)
		})
		return r.deliver(to, c, nil)
	}
	return r.deliver(to, c, commit())
}

// ready makes sure that the library has the resource.
func (r *resource) ready() error {
	if r.twin == nil {
		return nil
	}
	return r.twin.ready()
}

func (r *resource) chargeFor(size uint64) error {
	err := r.gpu.s.charge(size)
	if err == nil {
		r.charged += size
	}
	return err
}

func (r *resource) commit(properties d3d.D3D12_HEAP_PROPERTIES, state d3d.D3D12_RESOURCE_STATES) error {
	g := r.gpu
	size := g.allocationInfo(r.desc).SizeInBytes
	if size > largest {
		return invalid("the GPU has no resource like %+v", r.desc)
	}
	if err := r.chargeFor(size); err != nil {
		return err
	}
	return r.create(func() (vkd3d.Object, error) { return g.newHostCommitted(properties, r.desc, state) })
}

// create has the library make the resource, and makes it ready for any use.
func (r *resource) create(host func() (vkd3d.Object, error)) error {
	if err := r.gpu.library.Zeroed(r.gpu.clearing, func() (err error) {
		r.host, err = host()
		return err
	}); err != nil {
		return err
	}
	return r.settle()
}

func (d *device) createPlaced(to request, in d3d.ID, offset uint64, c creation) error {
	g, h := d.gpu, input[*heap](to.inputs, in)
	r, err := d.newResource(&c, h.desc.Properties, h.desc.Flags)
	if err != nil {
		return err
	}
	h.hold()
	r.heap = h
	needs := g.allocationInfo(c.desc)
	category := d3d.D3D12_HEAP_FLAGS(d3d.D3D12_HEAP_FLAG_DENY_NON_RT_DS_TEXTURES)
	if r.isBuffer() {
		category, needs.SizeInBytes = d3d.D3D12_HEAP_FLAG_DENY_BUFFERS, c.desc.Width
	} else if c.desc.Flags&(allowTarget|allowDepth) != 0 {
		category = d3d.D3D12_HEAP_FLAG_DENY_RT_DS_TEXTURES
	}
	// The library knows a texture's true size, which may be less than what it reports.
	switch size := h.desc.SizeInBytes; {
	case h.desc.Flags&category != 0 || h.pages != nil && !r.isBuffer():
		err = invalid("the heap does not hold that kind of resource")
	case offset >= size || needs.SizeInBytes > largest || offset%max(needs.Alignment, 1) != 0 || r.isBuffer() && needs.SizeInBytes > size-offset:
		err = invalid("%d bytes at offset %d are not aligned, or not in a heap of %d", needs.SizeInBytes, offset, size)
	case h.pages != nil:
		r.host, err = g.placeOn(h.host, h.pages, offset, c.desc)
	default:
		err = r.create(func() (vkd3d.Object, error) { return g.newHostPlaced(h.host, offset, c.desc, c.state) })
	}
	return r.deliver(to, c, err)
}

func (g *gpu) newHostCommitted(properties d3d.D3D12_HEAP_PROPERTIES, desc d3d.D3D12_RESOURCE_DESC, state d3d.D3D12_RESOURCE_STATES) (vkd3d.Object, error) {
	f := new(vkd3d.Frame)
	return g.device.Create(f, d3d.SlotID3D12Device_CreateCommittedResource, d3d.ID3D12Resource,
		vkd3d.Address(f, new(g.forAnyUse(properties))), 0, vkd3d.Address(f, &desc), uint64(state), 0)
}

func (g *gpu) newHostBuffer(in d3d.D3D12_HEAP_TYPE, state d3d.D3D12_RESOURCE_STATES, size uint64) (vkd3d.Object, error) {
	return g.newHostCommitted(d3d.D3D12_HEAP_PROPERTIES{Type: in}, d3d.Buffer12(size), state)
}

func (g *gpu) newHostPlaced(in vkd3d.Object, offset uint64, desc d3d.D3D12_RESOURCE_DESC, state d3d.D3D12_RESOURCE_STATES) (vkd3d.Object, error) {
	f := new(vkd3d.Frame)
	return g.device.Create(f, d3d.SlotID3D12Device_CreatePlacedResource, d3d.ID3D12Resource, uint64(in), offset, vkd3d.Address(f, &desc), uint64(state), 0)
}

// mapHost maps one of the library's buffers for as long as it lives.
func mapHost(buffer vkd3d.Object, size uint64) ([]byte, error) {
	var f vkd3d.Frame
	defer f.Done()
	var data uintptr
	if err := buffer.Try(d3d.SlotID3D12Resource_Map, 0, 0, vkd3d.Address(&f, &data)).Err(); err != nil {
		return nil, err
	}
	return vkd3d.Bytes(data, size), nil
}
