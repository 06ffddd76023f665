package renderer

import "os"

// MemoryKind says what a Memory's file is.
type MemoryKind uint32

const (
	// MemoryShared is a memfd, sealed against shrinking, that anyone can map.
	MemoryShared MemoryKind = iota + 1
	// MemoryOpaque is a Vulkan opaque descriptor. Only the GPU named in the
	// texture can open it; the device reaches it through a Copy.
	MemoryOpaque
	// MemoryDMABuf is a dma-buf that holds a linear texture.
	MemoryDMABuf
)

// Memory is the storage of a blob resource.
type Memory struct {
	Kind MemoryKind
	Size uint64
	// Texture is zero for plain memory.
	Texture Texture
	File    *os.File
}

func (m *Memory) code(c *coder) {
	c.u32((*uint32)(&m.Kind))
	c.u64(&m.Size)
	m.Texture.code(c)
	c.file(&m.File)
}

// Texture is a creator's account of the image in a Memory. The device hands it
// unchanged to each context that attaches the resource, which must not trust it.
type Texture struct {
	Width, Height uint32
	// Format is the virtio-gpu or virgl number of a format that a screen can show,
	// or 0 if the texture has none and so can be neither shown nor copied by the device.
	Format uint32
	// Stride and Offset place the rows of a linear texture, in bytes. Both are
	// 0 in opaque memory.
	Stride uint32
	Offset uint64
	// GPU is the Vulkan device UUID of the creator's GPU.
	GPU [16]byte
	// Description is the plugin's own, of at most 1024 bytes.
	Description []byte
}

func (t *Texture) code(c *coder) {
	c.u32(&t.Width, &t.Height, &t.Format, &t.Stride)
	c.u64(&t.Offset)
	c.uuid(&t.GPU)
	c.bytes(&t.Description, maxDescription)
}

// Attach makes a blob resource available to a context.
type Attach struct {
	Context  uint32
	Resource uint32
	Memory   Memory
	// Key names the memory in a Hold. It is the same in every context, and is
	// never reused.
	Key uint64
}

func (m *Attach) code(c *coder) messageType {
	c.u32(&m.Context, &m.Resource)
	m.Memory.code(c)
	c.added(&m.Key)
	return typeAttach
}

// Detach takes a resource from a context. Its id may come back for other
// memory at once. Mappings that the plugin still holds stay valid.
type Detach struct {
	Context  uint32
	Resource uint32
}

func (m *Detach) code(c *coder) messageType {
	c.u32(&m.Context, &m.Resource)
	return typeDetach
}

// Export stages memory with the device, for the guest to claim with a
// RESOURCE_CREATE_BLOB of the same context and a non-zero BlobID. It replaces an
// unclaimed export with that id. The plugin must not tell the guest before
// Exported has come.
type Export struct {
	Context uint32
	BlobID  uint64
	Memory  Memory
	// WriteCount is 0, or the offset in mappable memory of an aligned 32-bit word
	// to which the device adds 1 after each of its writes. It is for memory that
	// holds a copy of the texture, which the plugin must then fetch.
	WriteCount uint64
}

func (m *Export) code(c *coder) messageType {
	c.u32(&m.Context)
	c.u64(&m.BlobID)
	m.Memory.code(c)
	c.added(&m.WriteCount)
	return typeExport
}

// Exported answers an Export. Error is empty if the memory is staged.
type Exported struct {
	Context uint32
	BlobID  uint64
	Error   string
	// Key names the staged memory, as in Attach.
	Key uint64
}

func (m *Exported) code(c *coder) messageType {
	c.u32(&m.Context)
	c.u64(&m.BlobID)
	c.text(&m.Error)
	c.added(&m.Key)
	return typeExported
}

// Withdraw drops an export if the guest has not claimed it.
type Withdraw struct {
	Context uint32
	BlobID  uint64
}

func (m *Withdraw) code(c *coder) messageType {
	c.u32(&m.Context)
	c.u64(&m.BlobID)
	return typeWithdraw
}

// Copy asks a copier to move a rectangle between an opaque texture and Pixels,
// a sealed memfd that holds the rectangle alone from its start: rows with no
// gaps, in the texture's own format. The answer is Copied.
type Copy struct {
	Seq uint64
	// Key is the same for all copies of one texture and is never reused, so a
	// copier may keep the last few textures open.
	Key uint64
	// ToTexture is false for a read of the texture.
	ToTexture           bool
	X, Y, Width, Height uint32
	Memory              Memory
	Pixels              *os.File
}

func (m *Copy) code(c *coder) messageType {
	c.u64(&m.Seq, &m.Key)
	c.flag(&m.ToTexture)
	c.u32(&m.X, &m.Y, &m.Width, &m.Height)
	m.Memory.code(c)
	c.file(&m.Pixels)
	return typeCopy
}

// Copied says that a Copy or an Access is complete. Error is empty if it worked.
type Copied struct {
	Seq   uint64
	Error string
}

func (m *Copied) code(c *coder) messageType {
	c.u64(&m.Seq)
	c.text(&m.Error)
	return typeCopied
}
