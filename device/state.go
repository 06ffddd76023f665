package device

import (
	"github.com/nereid-gpu/nereid/capset"
	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/renderer"
)

// This file lists the values of a saved state, which is stored data; see package saved. They come in
// the order of the fields of entry, and each names only what came before it.

// An entry has one field set.
type entry struct {
	Header   *savedHeader   `cbor:"1,keyasint,omitempty"`
	Context  *savedContext  `cbor:"2,keyasint,omitempty"`
	Memory   *savedMemory   `cbor:"3,keyasint,omitempty"`
	Resource *savedResource `cbor:"4,keyasint,omitempty"`
	Running  *savedRunning  `cbor:"5,keyasint,omitempty"`
	// Renderer is a context's id. What its plugin wrote follows.
	Renderer uint32        `cbor:"6,keyasint,omitempty"`
	Output   *savedOutput  `cbor:"7,keyasint,omitempty"`
	Command  *savedCommand `cbor:"8,keyasint,omitempty"`
}

// savedHeader has what the guest was told of the device.
type savedHeader struct {
	PageSize   uint32        `cbor:"1,keyasint"`
	HostMemory uint64        `cbor:"2,keyasint"`
	Outputs    int           `cbor:"3,keyasint"`
	Capsets    []savedCapset `cbor:"4,keyasint"`
	// Serial is above every key and every fence's number.
	Serial uint64 `cbor:"5,keyasint"`
}

type savedCapset struct {
	ID         capset.ID `cbor:"1,keyasint"`
	MaxVersion uint32    `cbor:"2,keyasint"`
	Data       []byte    `cbor:"3,keyasint"`
	// Renderer is the plugin's description, which names its GPU and driver.
	Renderer string `cbor:"4,keyasint,omitempty"`
}

type savedContext struct {
	ID      uint32    `cbor:"1,keyasint"`
	Name    string    `cbor:"2,keyasint,omitempty"`
	Capset  capset.ID `cbor:"3,keyasint"`
	Renders bool      `cbor:"4,keyasint,omitempty"`
	// Failed is a final state, and is empty for a context that is idle or running.
	Failed   ContextState `cbor:"5,keyasint,omitempty"`
	Cause    string       `cbor:"6,keyasint,omitempty"`
	Signal   string       `cbor:"7,keyasint,omitempty"`
	LastCall string       `cbor:"8,keyasint,omitempty"`
}

// savedMemory is followed by its bytes, or if it is opaque by what a copier wrote.
type savedMemory struct {
	Key    uint64 `cbor:"1,keyasint"`
	Size   uint64 `cbor:"2,keyasint"`
	Opaque bool   `cbor:"3,keyasint,omitempty"`
	// Exporter is a capset of the plugin that exported it, or 0.
	Exporter   capset.ID     `cbor:"4,keyasint,omitempty"`
	Texture    *savedTexture `cbor:"5,keyasint,omitempty"`
	WriteCount uint64        `cbor:"6,keyasint,omitempty"`
	// Payer and MutexHolder are 0 for a context that has been destroyed.
	Payer       uint32 `cbor:"7,keyasint,omitempty"`
	MutexHeld   bool   `cbor:"8,keyasint,omitempty"`
	MutexHolder uint32 `cbor:"9,keyasint,omitempty"`
	MutexValue  uint64 `cbor:"10,keyasint,omitempty"`
}

// savedTexture is a renderer.Texture.
type savedTexture struct {
	Layout      savedLayout `cbor:"1,keyasint"`
	GPU         [16]byte    `cbor:"2,keyasint"`
	Description []byte      `cbor:"3,keyasint,omitempty"`
}

func saveTexture(t renderer.Texture) *savedTexture {
	if t.Width == 0 && len(t.Description) == 0 {
		return nil
	}
	return &savedTexture{savedLayout{t.Width, t.Height, t.Format, t.Stride, t.Offset}, t.GPU, t.Description}
}

func (t *savedTexture) texture() renderer.Texture {
	if t == nil {
		return renderer.Texture{}
	}
	l := t.Layout
	return renderer.Texture{Width: l.Width, Height: l.Height, Format: l.Format, Stride: l.Stride, Offset: l.Offset, GPU: t.GPU, Description: t.Description}
}

type savedLayout struct {
	Width  uint32 `cbor:"1,keyasint,omitempty"`
	Height uint32 `cbor:"2,keyasint,omitempty"`
	Format uint32 `cbor:"3,keyasint,omitempty"`
	Stride uint32 `cbor:"4,keyasint,omitempty"`
	Offset uint64 `cbor:"5,keyasint,omitempty"`
}

func (l layout) saved() savedLayout {
	return savedLayout{l.width, l.height, l.format, l.stride, l.offset}
}
func (l savedLayout) layout() layout { return layout{l.Width, l.Height, l.Format, l.Stride, l.Offset} }

// savedResource is followed by the address and the size of each extent, and then by its pixels if
// it has any and no Memory.
type savedResource struct {
	ID     uint32      `cbor:"1,keyasint"`
	Kind   string      `cbor:"2,keyasint"`
	Size   uint64      `cbor:"3,keyasint"`
	Layout savedLayout `cbor:"4,keyasint"`
	UUID   [16]byte    `cbor:"5,keyasint,omitzero"`
	// Memory is the key of a host blob's memory, or of pixels that were lent.
	Memory   uint64 `cbor:"6,keyasint,omitempty"`
	Mappable bool   `cbor:"7,keyasint,omitempty"`
	// Offset is its place in the window, if it is mapped.
	Offset   *uint64  `cbor:"8,keyasint,omitempty"`
	Creator  uint32   `cbor:"9,keyasint,omitempty"`
	Contexts []uint32 `cbor:"10,keyasint,omitempty"`
	// Extents is nil if it has no backing.
	Extents *uint32 `cbor:"11,keyasint,omitempty"`
	// Lost is set for a resource of the keeper's, whose contents are not saved. Create is the
	// body of its RESOURCE_CREATE_3D, unless it is a blob.
	Lost   bool   `cbor:"12,keyasint,omitempty"`
	Create []byte `cbor:"13,keyasint,omitempty"`
}

// savedRunning is the rest of a context that had a renderer.
type savedRunning struct {
	ID    uint32      `cbor:"1,keyasint"`
	Marks []savedMark `cbor:"2,keyasint,omitempty"`
	// Exports has the keys of unclaimed exports, by blob id.
	Exports map[uint64]uint64 `cbor:"3,keyasint,omitempty"`
	// Keeps has the keys of the renderer's Keep messages.
	Keeps []uint64 `cbor:"4,keyasint,omitempty"`
	// Lost, unless it is empty, is why the renderer's state was left out.
	Lost string `cbor:"5,keyasint,omitempty"`
}

type savedMark struct {
	Resource uint32 `cbor:"1,keyasint"`
	Offset   uint64 `cbor:"2,keyasint"`
	Bits     uint32 `cbor:"3,keyasint"`
	// New is set for a ring that the renderer has yet to create.
	New bool `cbor:"4,keyasint,omitempty"`
}

// savedOutput is followed by the rows of its picture, if it has a Resource.
type savedOutput struct {
	Index    uint32      `cbor:"1,keyasint"`
	Resource uint32      `cbor:"2,keyasint,omitempty"`
	Layout   savedLayout `cbor:"3,keyasint"`
	// Rect has x, y, width and height.
	Rect      [4]uint32 `cbor:"4,keyasint"`
	Flipped   bool      `cbor:"5,keyasint,omitempty"`
	CursorPos [2]int32  `cbor:"6,keyasint"`
	CursorHot [2]uint32 `cbor:"7,keyasint"`
	Cursor    []byte    `cbor:"8,keyasint,omitempty"`
}

// savedCommand is a command that the guest has had no answer to. It is followed by BodySize bytes.
// Those of one timeline are in their order.
type savedCommand struct {
	Flight Flight `cbor:"1,keyasint"`
	// Header is the command's own. It is empty if Reply is whole, and only waits for the queue.
	Header []byte         `cbor:"2,keyasint,omitempty"`
	Result virtiogpu.Type `cbor:"3,keyasint,omitempty"`
	Reply  []byte         `cbor:"4,keyasint,omitempty"`
	// Seq is not 0 for a fence that the renderer of the header's context is to retire.
	Seq uint64 `cbor:"5,keyasint,omitempty"`
	// Turn is not 0 for a command that has yet to run. It gives their order.
	Turn     uint32 `cbor:"6,keyasint,omitempty"`
	BodySize uint32 `cbor:"7,keyasint,omitempty"`
}
