package renderer

import "os"

// The messages in this file pass only between the device and a plugin that
// announced OwnsResources. Such a plugin keeps the guest's 3D resources and the
// blobs of its own contexts. A resource that it fails to make is one that it
// does not know: it ignores messages about it, or answers them with an error.

// MaxRanges is the most ranges in one SetBacking.
const MaxRanges = 1 << 20

// AddRAM gives the plugin a region of guest RAM, before any SetBacking that
// lies in it. For later messages it replaces each region that it overlaps.
type AddRAM struct {
	Address, Size uint64
	// Offset is where the region starts in File.
	Offset uint64
	File   *os.File
}

func (m *AddRAM) code(c *coder) messageType {
	c.u64(&m.Address, &m.Size, &m.Offset)
	c.file(&m.File)
	return typeAddRAM
}

// CreateResource is virtio-gpu's RESOURCE_CREATE_3D.
type CreateResource struct {
	Resource                             uint32
	Target, Format, Bind                 uint32
	Width, Height, Depth                 uint32
	ArraySize, LastLevel, Samples, Flags uint32
	// Size is the bytes that the device counts for the resource.
	Size uint64
}

func (m *CreateResource) code(c *coder) messageType {
	c.u32(&m.Resource, &m.Target, &m.Format, &m.Bind, &m.Width, &m.Height, &m.Depth,
		&m.ArraySize, &m.LastLevel, &m.Samples, &m.Flags)
	c.added(&m.Size)
	return typeCreateResource
}

// CreateBlob is virtio-gpu's RESOURCE_CREATE_BLOB of host memory. The answer is
// BlobCreated.
type CreateBlob struct {
	Seq      uint64
	Context  uint32
	Resource uint32
	// Flags are virtio-gpu's blob flags.
	Flags  uint32
	BlobID uint64
	Size   uint64
}

func (m *CreateBlob) code(c *coder) messageType {
	c.u64(&m.Seq)
	c.u32(&m.Context, &m.Resource, &m.Flags)
	c.u64(&m.BlobID, &m.Size)
	return typeCreateBlob
}

// BlobCreated answers CreateBlob. Error is empty if the blob exists.
type BlobCreated struct {
	Seq   uint64
	Error string
	// MapInfo is the caching that virtio-gpu's RESOURCE_MAP_BLOB reports.
	MapInfo uint32
	// Memory is set if the blob is mappable. Its kind is MemoryShared or MemoryDMABuf.
	Memory *Memory
}

func (m *BlobCreated) code(c *coder) messageType {
	c.u64(&m.Seq)
	c.text(&m.Error)
	c.u32(&m.MapInfo)
	mappable := m.Memory != nil
	c.flag(&mappable)
	if mappable {
		if c.decoding {
			m.Memory = new(Memory)
		}
		m.Memory.code(c)
	}
	return typeBlobCreated
}

// Lend tells the plugin of a 32-bit image that the device or another plugin
// keeps, before the first Bind of it. The plugin reaches its pixels with Access.
type Lend struct {
	Resource      uint32
	Width, Height uint32
	// Format is a virtio-gpu format.
	Format uint32
}

func (m *Lend) code(c *coder) messageType {
	c.u32(&m.Resource, &m.Width, &m.Height, &m.Format)
	return typeLend
}

// Bind makes a resource from CreateResource, CreateBlob or Lend available to a
// context. Detach undoes it.
type Bind Detach

func (m *Bind) code(c *coder) messageType {
	(*Detach)(m).code(c)
	return typeBind
}

// DestroyResource ends a resource from CreateResource, CreateBlob or Lend, even
// one that is still bound.
type DestroyResource struct{ Resource uint32 }

func (m *DestroyResource) code(c *coder) messageType {
	c.u32(&m.Resource)
	return typeDestroyResource
}

// Range is a run of guest RAM that lies within one region.
type Range struct {
	Address uint64
	Length  uint32
}

func (r *Range) code(c *coder) {
	c.u64(&r.Address)
	c.u32(&r.Length)
}

// SetBacking gives a resource its guest memory or, with no ranges, takes it away.
type SetBacking struct {
	Resource uint32
	Ranges   []Range
}

func (m *SetBacking) code(c *coder) messageType {
	c.u32(&m.Resource)
	list(c, &m.Ranges, MaxRanges, (*Range).code)
	return typeSetBacking
}

// Transfer is virtio-gpu's TRANSFER_TO_HOST_3D or TRANSFER_FROM_HOST_3D.
// Context is 0 if the guest named none of the plugin's.
type Transfer struct {
	Context, Resource             uint32
	ToHost                        bool
	X, Y, Z, Width, Height, Depth uint32
	Level, Stride, LayerStride    uint32
	Offset                        uint64
}

func (m *Transfer) code(c *coder) messageType {
	c.u32(&m.Context, &m.Resource)
	c.flag(&m.ToHost)
	c.u32(&m.X, &m.Y, &m.Z, &m.Width, &m.Height, &m.Depth, &m.Level, &m.Stride, &m.LayerStride)
	c.u64(&m.Offset)
	return typeTransfer
}

// Access asks the other side to move a rectangle between a 32-bit image that it
// keeps and Pixels, which is laid out as in Copy, top row first. The answer is
// Copied. The device sends it to show one of the plugin's resources; the plugin
// sends it for a lent one, and has at most one unanswered.
type Access struct {
	Seq      uint64
	Resource uint32
	// ToImage is false for a read of the image.
	ToImage             bool
	X, Y, Width, Height uint32
	Pixels              *os.File
}

func (m *Access) code(c *coder) messageType {
	c.u64(&m.Seq)
	c.u32(&m.Resource)
	c.flag(&m.ToImage)
	c.u32(&m.X, &m.Y, &m.Width, &m.Height)
	c.file(&m.Pixels)
	return typeAccess
}
