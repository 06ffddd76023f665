package native

import (
	"cmp"
	"math"

	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// storage is the memory of a heap or a resource that the processor can reach.
type storage struct {
	// heap describes a heap, or that of a resource.
	heap d3d.D3D12_HEAP_DESC
	// shared is set if the memory is a blob's. Map then costs nothing, and never reaches the host.
	shared []byte
	// resource is zero for a heap.
	resource d3d.D3D12_RESOURCE_DESC
	mirror
}

// reachable reports whether a heap has properties that Direct3D allows, and pages for the processor.
func reachable(p d3d.D3D12_HEAP_PROPERTIES) bool {
	if p.Type == d3d.D3D12_HEAP_TYPE_CUSTOM {
		return p.CPUPageProperty-d3d.D3D12_CPU_PAGE_PROPERTY_WRITE_COMBINE <= 1 && p.MemoryPoolPreference == d3d.D3D12_MEMORY_POOL_L0
	}
	return p.Type-d3d.D3D12_HEAP_TYPE_UPLOAD <= 1 && p.CPUPageProperty == 0 && p.MemoryPoolPreference == 0
}

// newStorage returns nil for a heap that the processor cannot reach.
func newStorage(heap d3d.D3D12_HEAP_DESC, resource d3d.D3D12_RESOURCE_DESC) *storage {
	if !reachable(heap.Properties) {
		return nil
	}
	heap.Alignment = cmp.Or(heap.Alignment, d3d.D3D12_DEFAULT_RESOURCE_PLACEMENT_ALIGNMENT)
	heap.Properties.CreationNodeMask, heap.Properties.VisibleNodeMask = 1, 1
	return &storage{heap: heap, resource: resource}
}

// sharedHeap returns a reference to a new heap in shared memory, or 0 if the heap must be an ordinary one.
func (c *call) sharedHeap(desc d3d.D3D12_HEAP_DESC) address {
	const ordinary = d3d.D3D12_HEAP_FLAG_DENY_BUFFERS | d3d.D3D12_HEAP_FLAG_ALLOW_WRITE_WATCH | d3d.D3D12_HEAP_FLAG_HARDWARE_PROTECTED | d3d.D3D12_HEAP_FLAG_ALLOW_DISPLAY
	s := newStorage(desc, d3d.D3D12_RESOURCE_DESC{})
	if s == nil || desc.Flags&ordinary != 0 || s.heap.Alignment != d3d.D3D12_DEFAULT_RESOURCE_PLACEMENT_ALIGNMENT || desc.SizeInBytes-1 >= math.MaxUint32 {
		return 0
	}
	id, memory, err := c.host.AdoptDevice12(c.id).NewSharedHeap(desc.SizeInBytes, desc.Properties.Type, desc.Flags)
	if s.shared = memory; err != nil {
		return 0
	}
	graph.Lock()
	defer graph.unlock()
	o := newObject(id, d3d.ID3D12Heap, c.object)
	o.direct3D12, o.storage = true, s
	o.addRef()
	return o.main.address
}

func (c *call) createHeap(desc *d3d.D3D12_HEAP_DESC, iid *d3d.GUID, out *address) d3d.HRESULT {
	if desc == nil {
		return d3d.E_INVALIDARG
	}
	if out != nil {
		if shared := c.sharedHeap(*desc); shared != 0 {
			defer releaseAll(&shared)
			return shared.object().give(d3d.InterfaceOf(iid), out)
		}
	}
	return c.create12(d3d.ID3D12Heap, iid, out, func(iid *d3d.GUID, id *d3d.ID) d3d.HRESULT { return c.device12().CreateHeap(desc, iid, id) },
		func(o *object) error {
			o.storage = newStorage(*desc, d3d.D3D12_RESOURCE_DESC{})
			return nil
		})
}

// createHeap1 and the other later forms add a protected session, which cannot exist, or a region of sampler feedback.
func (c *call) createHeap1(desc *d3d.D3D12_HEAP_DESC, _ address, iid *d3d.GUID, out *address) d3d.HRESULT {
	return c.createHeap(desc, iid, out)
}

func (c *call) createCommitted(properties *d3d.D3D12_HEAP_PROPERTIES, flags d3d.D3D12_HEAP_FLAGS, desc *d3d.D3D12_RESOURCE_DESC,
	state d3d.D3D12_RESOURCE_STATES, clearValue *d3d.D3D12_CLEAR_VALUE, iid *d3d.GUID, out *address,
) d3d.HRESULT {
	if properties == nil || desc == nil {
		return d3d.E_INVALIDARG
	}
	heap := d3d.D3D12_HEAP_DESC{SizeInBytes: desc.Width, Properties: *properties, Flags: flags}
	if desc.Dimension == d3d.D3D12_RESOURCE_DIMENSION_BUFFER && out != nil {
		if shared := c.sharedHeap(heap); shared != 0 {
			defer releaseAll(&shared)
			return c.createPlaced(shared, 0, desc, state, clearValue, iid, out)
		}
	}
	return c.create12(d3d.ID3D12Resource, iid, out, func(iid *d3d.GUID, id *d3d.ID) d3d.HRESULT {
		return c.device12().CreateCommittedResource(properties, flags, desc, state, clearValue, iid, id)
	}, func(o *object) error {
		o.storage = newStorage(heap, *desc)
		return nil
	})
}

func (c *call) createCommitted1(properties *d3d.D3D12_HEAP_PROPERTIES, flags d3d.D3D12_HEAP_FLAGS, desc *d3d.D3D12_RESOURCE_DESC,
	state d3d.D3D12_RESOURCE_STATES, clearValue *d3d.D3D12_CLEAR_VALUE, _ address, iid *d3d.GUID, out *address,
) d3d.HRESULT {
	return c.createCommitted(properties, flags, desc, state, clearValue, iid, out)
}

func (c *call) createCommitted2(properties *d3d.D3D12_HEAP_PROPERTIES, flags d3d.D3D12_HEAP_FLAGS, desc *d3d.D3D12_RESOURCE_DESC1,
	state d3d.D3D12_RESOURCE_STATES, clearValue *d3d.D3D12_CLEAR_VALUE, _ address, iid *d3d.GUID, out *address,
) d3d.HRESULT {
	return c.createCommitted(properties, flags, desc.Older(), state, clearValue, iid, out)
}

func (c *call) createPlaced(heap address, offset uint64, desc *d3d.D3D12_RESOURCE_DESC,
	state d3d.D3D12_RESOURCE_STATES, clearValue *d3d.D3D12_CLEAR_VALUE, iid *d3d.GUID, out *address,
) d3d.HRESULT {
	return c.create12(d3d.ID3D12Resource, iid, out, func(iid *d3d.GUID, id *d3d.ID) d3d.HRESULT {
		return c.device12().CreatePlacedResource(c.in(heap, d3d.ID3D12Heap), offset, desc, state, clearValue, iid, id)
	}, func(o *object) error {
		graph.Lock()
		defer graph.unlock()
		o.held = heap.object().hold()
		if in := o.held.storage; in != nil {
			if o.storage = newStorage(in.heap, *desc); in.shared != nil {
				o.storage.shared = in.shared[offset:]
			}
		}
		return nil
	})
}

func (c *call) createPlaced1(heap address, offset uint64, desc *d3d.D3D12_RESOURCE_DESC1,
	state d3d.D3D12_RESOURCE_STATES, clearValue *d3d.D3D12_CLEAR_VALUE, iid *d3d.GUID, out *address,
) d3d.HRESULT {
	return c.createPlaced(heap, offset, desc.Older(), state, clearValue, iid, out)
}

// getHeapDesc answers for a shared heap, of which the host has only hints.
func (c *call) getHeapDesc() d3d.D3D12_HEAP_DESC {
	if s := c.object.storage; s != nil {
		return s.heap
	}
	return proxy.AsID3D12Heap(c, c.id).GetDesc()
}

func (c *call) getHeapProperties(properties *d3d.D3D12_HEAP_PROPERTIES, flags *d3d.D3D12_HEAP_FLAGS) d3d.HRESULT {
	s := c.object.storage
	if s == nil {
		return proxy.AsID3D12Resource(c, c.id).GetHeapProperties(properties, flags)
	}
	store(properties, s.heap.Properties)
	store(flags, s.heap.Flags)
	return d3d.S_OK
}
