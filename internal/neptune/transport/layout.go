package transport

import (
	"fmt"
	"math/bits"
)

// Timelines. Fences below FirstEventTimeline retire in order with the context
// channel; the rest wait for an event.
const (
	Timelines          = 64
	FirstEventTimeline = 32
)

// Bits of a ring's status word.
const (
	StatusIdle  = 1 << 0
	StatusFatal = 1 << 1
	StatusAlive = 1 << 2
	// StatusTick is one step of the heartbeat counter in bits 8 to 31.
	StatusTick = 1 << 8
)

// Bits of the workaround word, with which a host asks Triton to patch shaders.
const (
	// WorkaroundTypedVertexInputs makes Triton bind a copy of each vertex shader
	// whose inputs have the integer types of the input layout. Windows gives it no
	// types, so it otherwise declares them all float, and Vulkan leaves an integer
	// attribute that is read as a float undefined.
	WorkaroundTypedVertexInputs = 1 << 1
	// WorkaroundsValid says that the word is filled in.
	WorkaroundsValid = 1 << 31
)

// MaxRingBuffer is the largest circular buffer that a ring may have.
const MaxRingBuffer = 16 << 20

// Where the real drivers put the parts of a ring in its blob.
const (
	RingHeadOffset       = 0
	RingTailOffset       = 64
	RingStatusOffset     = 128
	RingWorkaroundOffset = 160
	RingBufferOffset     = 192
)

// StandardRing describes a primary ring as the real drivers do. Its blob needs
// RingBufferOffset+bufferSize+4 bytes.
func StandardRing(ringID uint64, resourceID, bufferSize uint32) RingCreate {
	return RingCreate{
		RingID: ringID, ResourceID: resourceID,
		HeadOffset: RingHeadOffset, TailOffset: RingTailOffset, StatusOffset: RingStatusOffset,
		BufferOffset: RingBufferOffset, BufferSize: bufferSize,
		ExtraOffset: RingBufferOffset + bufferSize, ExtraSize: 4,
		IdleTimeout: 1_000_000, HeartbeatPeriod: 3_000_000,
		WorkaroundOffset: RingWorkaroundOffset,
	}
}

// Validate checks that the ring's regions are aligned, apart, and inside a
// blob of the given size.
func (c RingCreate) Validate(blobSize int) error {
	if bits.OnesCount32(c.BufferSize) != 1 || c.BufferSize > MaxRingBuffer {
		return fmt.Errorf("ring buffer size %d is not a power of two up to %d", c.BufferSize, MaxRingBuffer)
	}
	regions := [...]region{
		{"head", c.HeadOffset, 4}, {"tail", c.TailOffset, 4}, {"status", c.StatusOffset, 4},
		{"buffer", c.BufferOffset, c.BufferSize}, {"extra region", c.ExtraOffset, c.ExtraSize},
	}
	for i, r := range regions {
		if i < 3 && r.offset%4 != 0 {
			return fmt.Errorf("ring %s at offset %d is not aligned to 4", r.name, r.offset)
		}
		if r.end() > uint64(blobSize) {
			return fmt.Errorf("ring %s ends at %d, outside its blob of %d bytes", r.name, r.end(), blobSize)
		}
		for _, other := range regions[:i] {
			if r.overlaps(other) {
				return fmt.Errorf("ring %s overlaps its %s", r.name, other.name)
			}
		}
	}
	return nil
}

// WantsWorkarounds reports whether WorkaroundOffset names a word of its own in
// the blob. The first Triton drivers left the field as padding, so any other
// value is taken for none rather than refused.
func (c RingCreate) WantsWorkarounds(blobSize int) bool {
	w := region{offset: c.WorkaroundOffset, size: 4}
	if w.offset == 0 || w.offset%4 != 0 || w.end() > uint64(blobSize) {
		return false
	}
	for _, r := range [...]region{
		{"", c.HeadOffset, 4}, {"", c.TailOffset, 4}, {"", c.StatusOffset, 4},
		{"", c.BufferOffset, c.BufferSize}, {"", c.ExtraOffset, c.ExtraSize},
	} {
		if w.overlaps(r) {
			return false
		}
	}
	return true
}

type region struct {
	name         string
	offset, size uint32
}

func (r region) end() uint64 { return uint64(r.offset) + uint64(r.size) }

func (r region) overlaps(o region) bool {
	return r.size != 0 && o.size != 0 && uint64(r.offset) < o.end() && uint64(o.offset) < r.end()
}

// Feedback slots. A query slot is a state word and then the result; a fence
// slot starts with the completed value. Both words are 64-bit atomics.
const (
	SlotAlignment     = 64
	QuerySlotSize     = 128
	QueryResultOffset = 8
	MaxQueryResult    = QuerySlotSize - QueryResultOffset
	FenceSlotSize     = 16
)

// QueryState builds a query slot's state word.
func QueryState(version uint32, ready bool) uint64 {
	if ready {
		return uint64(version)<<32 | 1
	}
	return uint64(version) << 32
}

// MiscLinearExport is Neptune's private D3D11_RESOURCE_MISC_FLAG for a shared
// texture that will be displayed, and so must be linear.
const MiscLinearExport = 0x40000000

// ExportRecordSize is the encoded size of an ExportRecord.
const ExportRecordSize = 88

// Plane is one plane of an exported texture.
type Plane struct {
	Offset uint64 `json:"offset"`
	Pitch  uint64 `json:"pitch"`
}

// ExportRecord describes the memory of an exported texture.
type ExportRecord struct {
	// Modifier is a DRM format modifier; 0 is linear.
	Modifier       uint64 `json:"modifier"`
	AllocationSize uint64 `json:"allocation_size"`
	PlaneCount     uint32 `json:"plane_count"`
	// TextureLayout is a D3D11_TEXTURE_LAYOUT.
	TextureLayout uint32   `json:"texture_layout"`
	Planes        [4]Plane `json:"planes"`
}

// Append encodes the record.
func (r ExportRecord) Append(dst []byte) []byte { return append(dst, bytesOf(&r)...) }

// DecodeExportRecord reads a record and checks it as the real drivers do.
func DecodeExportRecord(b []byte) (ExportRecord, error) {
	var r ExportRecord
	if len(b) < ExportRecordSize {
		return r, fmt.Errorf("export record has %d bytes and needs %d", len(b), ExportRecordSize)
	}
	copy(bytesOf(&r), b)
	if r.PlaneCount < 1 || r.PlaneCount > uint32(len(r.Planes)) || r.AllocationSize == 0 {
		return ExportRecord{}, fmt.Errorf("export record has %d planes and %d bytes of memory", r.PlaneCount, r.AllocationSize)
	}
	return r, nil
}
