// Package virtiogpu holds the wire format of the virtio GPU device (virtio 1.3,
// section 5.7) for both of its ends: the device and the Go driver.
//
// Every structure is little-endian and laid out exactly as on the wire, so that
// encoding and decoding are a copy.
package virtiogpu

import "fmt"

// Feature bits (5.7.3).
const (
	FeatureVirgl        uint64 = 1 << 0
	FeatureEDID         uint64 = 1 << 1
	FeatureResourceUUID uint64 = 1 << 2
	FeatureResourceBlob uint64 = 1 << 3
	FeatureContextInit  uint64 = 1 << 4
)

// Type says what a command or a reply is (5.7.6.7).
type Type uint32

// 2D commands.
const (
	CmdGetDisplayInfo Type = 0x0100 + iota
	CmdResourceCreate2D
	CmdResourceUnref
	CmdSetScanout
	CmdResourceFlush
	CmdTransferToHost2D
	CmdResourceAttachBacking
	CmdResourceDetachBacking
	CmdGetCapsetInfo
	CmdGetCapset
	CmdGetEDID
	CmdResourceAssignUUID
	CmdResourceCreateBlob
	CmdSetScanoutBlob
)

// 3D commands.
const (
	CmdCtxCreate Type = 0x0200 + iota
	CmdCtxDestroy
	CmdCtxAttachResource
	CmdCtxDetachResource
	CmdResourceCreate3D
	CmdTransferToHost3D
	CmdTransferFromHost3D
	CmdSubmit3D
	CmdResourceMapBlob
	CmdResourceUnmapBlob
)

// Cursor commands.
const (
	CmdUpdateCursor Type = 0x0300 + iota
	CmdMoveCursor
)

// Replies that report success.
const (
	OKNoData Type = 0x1100 + iota
	OKDisplayInfo
	OKCapsetInfo
	OKCapset
	OKEDID
	OKResourceUUID
	OKMapInfo
)

// Replies that report failure.
const (
	ErrUnspec Type = 0x1200 + iota
	ErrOutOfMemory
	ErrInvalidScanoutID
	ErrInvalidResourceID
	ErrInvalidContextID
	ErrInvalidParameter
)

var typeNames = map[Type][]string{
	CmdGetDisplayInfo: {
		"GET_DISPLAY_INFO", "RESOURCE_CREATE_2D", "RESOURCE_UNREF", "SET_SCANOUT", "RESOURCE_FLUSH",
		"TRANSFER_TO_HOST_2D", "RESOURCE_ATTACH_BACKING", "RESOURCE_DETACH_BACKING", "GET_CAPSET_INFO",
		"GET_CAPSET", "GET_EDID", "RESOURCE_ASSIGN_UUID", "RESOURCE_CREATE_BLOB", "SET_SCANOUT_BLOB",
	},
	CmdCtxCreate: {
		"CTX_CREATE", "CTX_DESTROY", "CTX_ATTACH_RESOURCE", "CTX_DETACH_RESOURCE", "RESOURCE_CREATE_3D",
		"TRANSFER_TO_HOST_3D", "TRANSFER_FROM_HOST_3D", "SUBMIT_3D", "RESOURCE_MAP_BLOB", "RESOURCE_UNMAP_BLOB",
	},
	CmdUpdateCursor: {"UPDATE_CURSOR", "MOVE_CURSOR"},
	OKNoData: {
		"OK_NODATA", "OK_DISPLAY_INFO", "OK_CAPSET_INFO", "OK_CAPSET", "OK_EDID", "OK_RESOURCE_UUID", "OK_MAP_INFO",
	},
	ErrUnspec: {
		"ERR_UNSPEC", "ERR_OUT_OF_MEMORY", "ERR_INVALID_SCANOUT_ID", "ERR_INVALID_RESOURCE_ID",
		"ERR_INVALID_CONTEXT_ID", "ERR_INVALID_PARAMETER",
	},
}

// String returns the specification's name for t, without its prefix.
func (t Type) String() string {
	if names := typeNames[t&^0xff]; int(t&0xff) < len(names) {
		return names[t&0xff]
	}
	return fmt.Sprintf("type %#x", uint32(t))
}

// Failed reports whether t is an error reply.
func (t Type) Failed() bool { return t&^0xff == ErrUnspec }

// Bits of Header.Flags.
const (
	FlagFence       uint32 = 1 << 0
	FlagInfoRingIdx uint32 = 1 << 1
)

// Values of ResourceCreateBlob.BlobMem.
const (
	BlobMemGuest       uint32 = 1
	BlobMemHost3D      uint32 = 2
	BlobMemHost3DGuest uint32 = 3
)

// Bits of ResourceCreateBlob.BlobFlags.
const (
	BlobFlagMappable    uint32 = 1 << 0
	BlobFlagShareable   uint32 = 1 << 1
	BlobFlagCrossDevice uint32 = 1 << 2
)

// Values of MapInfo.MapInfo.
const (
	MapCacheNone uint32 = iota
	MapCacheCached
	MapCacheUncached
	MapCacheWC
)

// Pixel formats (5.7.6.8). A name gives the bytes in memory order.
const (
	FormatB8G8R8A8 uint32 = 1
	FormatB8G8R8X8 uint32 = 2
	FormatA8R8G8B8 uint32 = 3
	FormatX8R8G8B8 uint32 = 4
	FormatR8G8B8A8 uint32 = 67
	FormatX8B8G8R8 uint32 = 68
	FormatA8B8G8R8 uint32 = 121
	FormatR8G8B8X8 uint32 = 134
)

// Further formats of swap chains, which the Windows driver names by their virgl
// numbers. A name gives the bits from the lowest up.
const (
	FormatB5G5R5A1          uint32 = 5
	FormatB4G4R4A4          uint32 = 6
	FormatB5G6R5            uint32 = 7
	FormatR10G10B10A2       uint32 = 8
	FormatR16G16B16A16Float uint32 = 94
)

const (
	// MaxScanouts is the most outputs that a device can have.
	MaxScanouts = 16
	// MaxTimelines is the number of values that Header.RingIdx can take.
	MaxTimelines = 64
	// CursorSize is the width and the height of the cursor's image.
	CursorSize = 64
	// EventDisplay is the bit of Config.EventsRead that reports new display information.
	EventDisplay uint32 = 1
	// ShmHostVisible is the id of the shared memory region that blobs are mapped into.
	ShmHostVisible = 1
	// ContextInitCapsetMask selects the capset id in CtxCreate.ContextInit.
	ContextInitCapsetMask uint32 = 0xff
	// ResourceFlagY0Top is the bit of ResourceCreate3D.Flags that puts row 0 at the top.
	ResourceFlagY0Top uint32 = 1
)

// The part of virgl that the Triton kernel driver sends in SUBMIT_3D. A command
// starts with a word that holds its length in words above bit 16, and its
// opcode in the low byte.
const (
	VirglResourceCopyRegion  = 17
	VirglPipeResourceSetType = 49
	// VirglTargetTexture2D is ResourceCreate3D.Target for a plain 2D texture.
	VirglTargetTexture2D uint32 = 2
)
