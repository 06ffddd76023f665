package d3d12

import (
	"cmp"
	"errors"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg12"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/d3d12/vkd3d"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
	"github.com/nereid-gpu/nereid/internal/render/executor"
	"github.com/nereid-gpu/nereid/internal/render/vulkan"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

const (
	placement = d3d.D3D12_DEFAULT_RESOURCE_PLACEMENT_ALIGNMENT
	// largest is above the size of any heap or resource that is served.
	largest = 1 << 40
	// heapCategories are the flags that limit what a heap holds. The library is given no others.
	heapCategories = d3d.D3D12_HEAP_FLAG_DENY_BUFFERS | d3d.D3D12_HEAP_FLAG_DENY_RT_DS_TEXTURES | d3d.D3D12_HEAP_FLAG_DENY_NON_RT_DS_TEXTURES
)

// heap is an ID3D12Heap.
type heap struct {
	object
	host    vkd3d.Object
	desc    d3d.D3D12_HEAP_DESC
	charged uint64

	// The rest is for a heap in shared memory. letGo ends its hold on pages.
	pages  []byte
	letGo  func()
	number uint32
	// traced has a hash of each piece of pages as a trace has it.
	traced  []uint64
	tracing sync.Mutex
}

func (h *heap) destroy() {
	h.host.Release()
	h.gpu.s.refund(h.charged)
	if h.pages != nil {
		h.gpu.shared.remove(h.number)
		h.letGo()
	}
}

func registerHeaps(h *dispatch.Hooks) {
	on(h, func(d *device, r request, m *msg12.ID3D12Device_CreateHeap) error {
		return d.createHeap(r, *m.Desc, m.Riid, m.Heap)
	})
	on(h, func(d *device, r request, m *msg12.ID3D12Device4_CreateHeap1) error {
		return d.createHeap(r, *m.Desc, m.Riid, m.Heap)
	})
	answer(h, func(h *heap, m *msg12.ID3D12Heap_GetDesc) { m.Ret = h.desc })
	answer(h, func(_ *device, m *msg12.ID3D12Device_GetCustomHeapProperties) { m.Ret = customProperties(m.HeapType) })
}

// customProperties are those of a GPU that has memory of its own, as every GPU is said to.
func customProperties(t d3d.D3D12_HEAP_TYPE) d3d.D3D12_HEAP_PROPERTIES {
	p := d3d.D3D12_HEAP_PROPERTIES{Type: d3d.D3D12_HEAP_TYPE_CUSTOM, MemoryPoolPreference: d3d.D3D12_MEMORY_POOL_L0, CreationNodeMask: 1, VisibleNodeMask: 1}
	switch t {
	case d3d.D3D12_HEAP_TYPE_DEFAULT:
		p.CPUPageProperty, p.MemoryPoolPreference = d3d.D3D12_CPU_PAGE_PROPERTY_NOT_AVAILABLE, d3d.D3D12_MEMORY_POOL_L1
	case d3d.D3D12_HEAP_TYPE_UPLOAD:
		p.CPUPageProperty = d3d.D3D12_CPU_PAGE_PROPERTY_WRITE_COMBINE
	case d3d.D3D12_HEAP_TYPE_READBACK:
		p.CPUPageProperty = d3d.D3D12_CPU_PAGE_PROPERTY_WRITE_BACK
	}
	return p
}

// hostProperties checks a guest's properties, and returns those for the library. That may have no
// pool of video memory.
func hostProperties(p d3d.D3D12_HEAP_PROPERTIES) (d3d.D3D12_HEAP_PROPERTIES, error) {
	switch custom, page, pool := p.Type == d3d.D3D12_HEAP_TYPE_CUSTOM, p.CPUPageProperty, p.MemoryPoolPreference; {
	case p.Type-1 >= d3d.D3D12_HEAP_TYPE_CUSTOM, p.CreationNodeMask > 1, p.VisibleNodeMask > 1, !custom && (page != 0 || pool != 0):
	case !custom:
		return d3d.D3D12_HEAP_PROPERTIES{Type: p.Type}, nil
	case page == d3d.D3D12_CPU_PAGE_PROPERTY_NOT_AVAILABLE && pool-1 < d3d.D3D12_MEMORY_POOL_L1:
		return d3d.D3D12_HEAP_PROPERTIES{Type: d3d.D3D12_HEAP_TYPE_DEFAULT}, nil
	case page-1 < d3d.D3D12_CPU_PAGE_PROPERTY_WRITE_BACK && pool == d3d.D3D12_MEMORY_POOL_L0:
		return p, nil
	}
	return p, invalid("no heap has the properties %+v", p)
}

// completed fills in what a program may leave out.
func completed(p d3d.D3D12_HEAP_PROPERTIES) d3d.D3D12_HEAP_PROPERTIES {
	p.CreationNodeMask, p.VisibleNodeMask = 1, 1
	return p
}

func (d *device) createHeap(r request, desc d3d.D3D12_HEAP_DESC, iid *d3d.GUID, out *d3d.ID) (err error) {
	g, asked := d.gpu, desc
	if asked.Properties, err = hostProperties(desc.Properties); err != nil {
		return err
	}
	if desc.SizeInBytes-1 >= largest || desc.Flags&d3d.D3D12_HEAP_FLAG_ALLOW_DISPLAY != 0 {
		return invalid("no heap has %d bytes and the flags %#x", desc.SizeInBytes, desc.Flags)
	}
	asked.Flags &= heapCategories
	desc.Properties, desc.Alignment = completed(desc.Properties), cmp.Or(desc.Alignment, placement)
	h := &heap{desc: desc, charged: alignUp(desc.SizeInBytes, placement)}
	if err := g.s.charge(h.charged); err != nil {
		return err
	}
	g.begin(h, d3d.ID3D12Heap1, d)
	if err := g.library.Zeroed(g.clearing, func() (err error) {
		h.host, err = g.newHostHeap(asked)
		return err
	}); err != nil {
		h.drop()
		return err
	}
	return r.give(h, iid, out)
}

func (g *gpu) newHostHeap(desc d3d.D3D12_HEAP_DESC) (vkd3d.Object, error) {
	f := new(vkd3d.Frame)
	desc.Properties = g.forAnyUse(desc.Properties)
	return g.device.Create(f, d3d.SlotID3D12Device_CreateHeap, d3d.ID3D12Heap, vkd3d.Address(f, &desc))
}

// forAnyUse spells a read-back heap as the custom one that it stands for. vkd3d-proton puts both kinds
// in one Vulkan buffer, which allows no views if a read-back heap came first.
func (g *gpu) forAnyUse(p d3d.D3D12_HEAP_PROPERTIES) d3d.D3D12_HEAP_PROPERTIES {
	if g.library.Proton && p.Type == d3d.D3D12_HEAP_TYPE_READBACK {
		return customProperties(p.Type)
	}
	return p
}

func alignUp(n, step uint64) uint64 { return (n + step - 1) / step * step }

var errNoImport = refused(d3d.E_NOTIMPL, "the GPU cannot use shared memory as a heap")

// importHeap makes a heap for buffers on pages, and a buffer that covers it.
func (g *gpu) importHeap(pages []byte) (host, whole vkd3d.Object, err error) {
	if !g.library.GPU().ImportsMemfd {
		return 0, 0, errNoImport
	}
	size := uint64(len(pages))
	// vkd3d-proton puts small heaps together in one allocation, but has a call of its own for this.
	if later := g.device.Query(d3d.ID3D12Device13); later != 0 {
		defer later.Release()
		host, err = later.Create(new(vkd3d.Frame), d3d.SlotID3D12Device13_OpenExistingHeapFromAddress1, d3d.ID3D12Heap, addressOf(&pages[0]), size)
	} else {
		vulkan.AllocateOn(pages, func() {
			host, err = g.newHostHeap(d3d.D3D12_HEAP_DESC{
				SizeInBytes: size, Properties: customProperties(d3d.D3D12_HEAP_TYPE_READBACK), Flags: d3d.D3D12_HEAP_FLAG_ALLOW_ONLY_BUFFERS,
			})
		})
	}
	if err == nil {
		whole, err = g.placeOn(host, pages, 0, d3d.Buffer12(size))
	}
	if err != nil {
		host.Release()
		return 0, 0, errors.Join(errNoImport, err)
	}
	return host, whole, nil
}

// placeOn makes a buffer in a heap that importHeap made. Both libraries succeed with other memory
// where that of the heap does not suit them, so it looks where the buffer is.
func (g *gpu) placeOn(host vkd3d.Object, pages []byte, offset uint64, desc d3d.D3D12_RESOURCE_DESC) (buffer vkd3d.Object, err error) {
	if g.library.Proton { // whose heaps on an address count as shared between GPUs
		desc.Flags |= d3d.D3D12_RESOURCE_FLAG_ALLOW_CROSS_ADAPTER
	}
	vulkan.BindOn(pages, func() { buffer, err = g.newHostPlaced(host, offset, desc, d3d.D3D12_RESOURCE_STATE_COMMON) })
	if err != nil {
		return 0, err
	}
	if mapped, err := mapHost(buffer, desc.Width); err != nil || &mapped[0] != &pages[offset] {
		buffer.Release()
		return 0, errNoImport
	}
	return buffer, nil
}

func anonymousPages(size uint64) ([]byte, error) {
	return unix.Mmap(-1, 0, int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANONYMOUS)
}

func (g *gpu) trySharedHeap() error {
	pages, err := anonymousPages(placement)
	if err != nil {
		return err
	}
	defer unixfd.Unmap(pages)
	host, whole, err := g.importHeap(pages)
	whole.Release()
	host.Release()
	return err
}

// createSharedHeap serves CREATE_HEAP_FROM_SHMEM.
func (ch *channel) createSharedHeap(header transport.Header, c transport.CreateHeap) error {
	h, err := ch.trySharedHeap(header, c)
	var token uintptr
	if err == nil {
		token = h.token
	} else if err := ch.Refusal(header, err); err != nil {
		return err
	}
	if err := ch.Stream().Register(d3d.ID(c.HeapID), token, d3d.ID3D12Heap); err != nil {
		return ch.Refuse(header, err)
	}
	if err != nil {
		return ch.Result(header, executor.StatusOf(err))
	}
	return ch.Result(header, d3d.S_OK)
}

func (ch *channel) trySharedHeap(header transport.Header, c transport.CreateHeap) (*heap, error) {
	d, err := lookUp[*device](ch, header.ObjectID, d3d.ID3D12Device)
	if err != nil {
		return nil, err
	}
	if c.HeapID == 0 || c.Size-1 >= largest || vulkan.PageAlign(c.Size) != c.Size || vulkan.PageAlign(uint64(c.BlobOffset)) != uint64(c.BlobOffset) {
		return nil, invalid("a heap needs an id and whole pages, and has id %d and %d bytes at %d", c.HeapID, c.Size, c.BlobOffset)
	}
	h := &heap{desc: d3d.D3D12_HEAP_DESC{SizeInBytes: c.Size, Alignment: placement, Flags: d3d.D3D12_HEAP_FLAGS(c.HeapFlags)}}
	h.desc.Properties = customProperties(d3d.D3D12_HEAP_TYPE_READBACK)
	if c.HeapType == d3d.D3D12_HEAP_TYPE_UPLOAD || c.HeapType == d3d.D3D12_HEAP_TYPE_READBACK {
		h.desc.Properties = completed(d3d.D3D12_HEAP_PROPERTIES{Type: d3d.D3D12_HEAP_TYPE(c.HeapType)})
	}
	if h.pages, h.letGo, err = ch.heapMemory(c); err != nil {
		return nil, err
	}
	var whole vkd3d.Object
	if h.host, whole, err = d.gpu.importHeap(h.pages); err != nil {
		h.letGo()
		return nil, err
	}
	whole.Release()
	d.gpu.begin(h, d3d.ID3D12Heap1, d)
	h.number = d.gpu.shared.add(h)
	return h, nil
}

// heapMemory keeps a blob mapped and in the device's account, since the guest may free it first.
func (ch *channel) heapMemory(c transport.CreateHeap) (pages []byte, letGo func(), err error) {
	if s := ch.s; s.Replaying() {
		if err := s.charge(c.Size); err != nil {
			return nil, nil, err
		}
		pages, err = anonymousPages(c.Size)
		return pages, func() {
			unixfd.Unmap(pages)
			s.refund(c.Size)
		}, err
	}
	b, pages, err := ch.Window(c.BlobID, c.BlobOffset, c.Size)
	if err != nil {
		return nil, nil, err
	}
	release := ch.s.Hold(b.Hold())
	return pages, func() {
		release()
		b.Drop()
	}, nil
}
