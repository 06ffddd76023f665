package vhostmsg

import (
	"encoding/binary"
	"fmt"
)

// VringState is the payload of SET_VRING_NUM, SET_VRING_ENABLE and both requests
// about a ring's base.
type VringState struct{ Index, Num uint32 }

// VringAddr is the payload of SET_VRING_ADDR. The addresses are the front end's own.
type VringAddr struct {
	Index, Flags           uint32
	Desc, Used, Avail, Log uint64
}

// VringNoFD says, beside the ring's index, that no descriptor comes with
// SET_VRING_KICK, SET_VRING_CALL or SET_VRING_ERR.
const VringNoFD uint64 = 1 << 8

// MemTable starts the payload of SET_MEM_TABLE. Count MemRegion values follow.
type MemTable struct{ Count, _ uint32 }

// MemRegion is one region of guest memory.
type MemRegion struct{ GuestAddr, Size, UserAddr, Offset uint64 }

// SingleRegion is the payload of ADD_MEM_REG and REM_MEM_REG.
type SingleRegion struct {
	_ uint64
	MemRegion
}

// Log is the payload of SET_LOG_BASE, and places the dirty log in its file.
type Log struct{ Size, Offset uint64 }

// StateTransfer is the payload of SET_DEVICE_STATE_FD. The only Phase is 0, for a stopped device.
type StateTransfer struct{ Direction, Phase uint32 }

// The values of StateTransfer.Direction.
const (
	DirectionSave uint32 = iota
	DirectionLoad
)

// Config starts the payload of GET_CONFIG and SET_CONFIG. Size bytes follow.
type Config struct{ Offset, Size, Flags uint32 }

// ShmemConfig is the reply to GET_SHMEM_CONFIG. Sizes is indexed by region id.
type ShmemConfig struct {
	Count, _ uint32
	Sizes    [256]uint64
}

// Mapping is the payload of SHMEM_MAP and SHMEM_UNMAP.
type Mapping struct {
	Region                            uint8
	_                                 [7]uint8
	FileOffset, Offset, Length, Flags uint64
}

// MappingWritable is the one bit of Mapping.Flags.
const MappingWritable uint64 = 1

// Scanout is the payload of the display's SCANOUT.
type Scanout struct{ Output, Width, Height uint32 }

// Update is the payload of DMABUF_UPDATE and, followed by pixels, of UPDATE.
type Update struct{ Output, X, Y, Width, Height uint32 }

// CursorPos is the payload of CURSOR_POS and CURSOR_POS_HIDE.
type CursorPos struct {
	Output uint32
	X, Y   int32
}

// CursorUpdate starts the payload of CURSOR_UPDATE. CursorBytes of pixels follow.
type CursorUpdate struct {
	CursorPos
	HotX, HotY uint32
}

// CursorBytes is the size of a cursor image: 64 by 64 pixels of ARGB8888.
const CursorBytes = 64 * 64 * 4

// DMABufScanout is the payload of DMABUF_SCANOUT. In DMABUF_SCANOUT2 a 64-bit
// modifier follows.
type DMABufScanout struct {
	Update
	BufWidth, BufHeight, Stride, Flags, FourCC uint32
}

// ShmBuffer is the payload of SHM_BUFFER, which comes with a sealed memfd of
// XRGB8888 pixels, or with no descriptor to drop the buffer.
type ShmBuffer struct{ Output, Index, Width, Height, Stride uint32 }

// ShmFrame starts the payload of SHM_FRAME. Count Rect values follow.
type ShmFrame struct{ Output, Index, Count uint32 }

// Rect is a part of a frame that has changed.
type Rect struct{ X, Y, Width, Height uint32 }

// Bounds of SHM_BUFFER and SHM_FRAME.
const (
	MaxShmBuffers = 4 // of one output
	MaxShmRects   = 16
)

// Payload is any fixed part of a payload.
type Payload interface {
	uint64 | VringState | VringAddr | MemTable | MemRegion | SingleRegion | Log | StateTransfer | Config | ShmemConfig | Mapping |
		Scanout | Update | CursorPos | CursorUpdate | DMABufScanout | ShmBuffer | ShmFrame | Rect
}

// Append appends the encoding of p to b.
func Append[P Payload](b []byte, p P) []byte {
	b, err := binary.Append(b, binary.LittleEndian, &p)
	if err != nil {
		panic(err) // every Payload has a fixed size
	}
	return b
}

// Encode returns the encoding of p.
func Encode[P Payload](p P) []byte { return Append(nil, p) }

// Decode returns the P at the start of b, and the rest of b.
func Decode[P Payload](b []byte) (p P, rest []byte, err error) {
	n, err := binary.Decode(b, binary.LittleEndian, &p)
	if err != nil {
		return p, nil, fmt.Errorf("the payload has %d bytes, but needs %d", len(b), binary.Size(&p))
	}
	return p, b[n:], nil
}
