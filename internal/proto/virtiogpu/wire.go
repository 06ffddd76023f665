package virtiogpu

// Config is the device's configuration space (5.7.4).
type Config struct {
	EventsRead, EventsClear, NumScanouts, NumCapsets, BlobAlignment uint32
}

// Header starts every command and every reply. The structures below are what
// follows it.
type Header struct {
	Type    Type
	Flags   uint32
	FenceID uint64
	CtxID   uint32
	RingIdx uint8
	_       [3]uint8
}

// HeaderSize is the size of Header on the wire.
const HeaderSize = 24

// Rect is a rectangle of pixels, with the origin at the top left.
type Rect struct{ X, Y, Width, Height uint32 }

// Box is a volume of texels.
type Box struct{ X, Y, Z, W, H, D uint32 }

// DisplayOne describes one output.
type DisplayOne struct {
	Rect           Rect
	Enabled, Flags uint32
}

// DisplayInfo is the body of OK_DISPLAY_INFO.
type DisplayInfo struct{ Modes [MaxScanouts]DisplayOne }

// Resource is the body of each command that only names a resource: UNREF,
// DETACH_BACKING, ASSIGN_UUID, CTX_ATTACH, CTX_DETACH and UNMAP_BLOB.
type Resource struct{ ResourceID, _ uint32 }

// ResourceCreate2D is the body of RESOURCE_CREATE_2D.
type ResourceCreate2D struct{ ResourceID, Format, Width, Height uint32 }

// SetScanout is the body of SET_SCANOUT.
type SetScanout struct {
	Rect                  Rect
	ScanoutID, ResourceID uint32
}

// ResourceFlush is the body of RESOURCE_FLUSH.
type ResourceFlush struct {
	Rect          Rect
	ResourceID, _ uint32
}

// TransferToHost2D is the body of TRANSFER_TO_HOST_2D.
type TransferToHost2D struct {
	Rect          Rect
	Offset        uint64
	ResourceID, _ uint32
}

// ResourceAttachBacking is the body of RESOURCE_ATTACH_BACKING. NrEntries
// MemEntry values follow it.
type ResourceAttachBacking struct{ ResourceID, NrEntries uint32 }

// MemEntry is a range of guest-physical memory.
type MemEntry struct {
	Addr      uint64
	Length, _ uint32
}

// GetCapsetInfo is the body of GET_CAPSET_INFO.
type GetCapsetInfo struct{ CapsetIndex, _ uint32 }

// CapsetInfo is the body of OK_CAPSET_INFO.
type CapsetInfo struct{ CapsetID, MaxVersion, MaxSize, _ uint32 }

// GetCapset is the body of GET_CAPSET. The capset's bytes are the body of the reply.
type GetCapset struct{ CapsetID, Version uint32 }

// GetEDID is the body of GET_EDID.
type GetEDID struct{ Scanout, _ uint32 }

// EDID is the body of OK_EDID.
type EDID struct {
	Size, _ uint32
	Data    [1024]byte
}

// ResourceUUID is the body of OK_RESOURCE_UUID.
type ResourceUUID struct{ UUID [16]byte }

// ResourceCreateBlob is the body of RESOURCE_CREATE_BLOB. NrEntries MemEntry
// values follow it.
type ResourceCreateBlob struct {
	ResourceID, BlobMem, BlobFlags, NrEntries uint32
	BlobID, Size                              uint64
}

// SetScanoutBlob is the body of SET_SCANOUT_BLOB.
type SetScanoutBlob struct {
	Rect                                            Rect
	ScanoutID, ResourceID, Width, Height, Format, _ uint32
	Strides, Offsets                                [4]uint32
}

// CtxCreate is the body of CTX_CREATE.
type CtxCreate struct {
	NameLen, ContextInit uint32
	Name                 [64]byte
}

// ResourceCreate3D is the body of RESOURCE_CREATE_3D.
type ResourceCreate3D struct {
	ResourceID, Target, Format, Bind, Width, Height, Depth uint32
	ArraySize, LastLevel, NrSamples, Flags, _              uint32
}

// TransferHost3D is the body of TRANSFER_TO_HOST_3D and TRANSFER_FROM_HOST_3D.
type TransferHost3D struct {
	Box                                    Box
	Offset                                 uint64
	ResourceID, Level, Stride, LayerStride uint32
}

// Submit3D is the body of SUBMIT_3D. Size bytes of commands follow it.
type Submit3D struct{ Size, _ uint32 }

// ResourceMapBlob is the body of RESOURCE_MAP_BLOB.
type ResourceMapBlob struct {
	ResourceID, _ uint32
	Offset        uint64
}

// MapInfo is the body of OK_MAP_INFO.
type MapInfo struct{ MapInfo, _ uint32 }

// UpdateCursor is the body of UPDATE_CURSOR and MOVE_CURSOR.
type UpdateCursor struct {
	ScanoutID, X, Y, _        uint32
	ResourceID, HotX, HotY, _ uint32
}

// Message is any structure that goes on the wire.
type Message interface {
	Config | Header | DisplayInfo | Resource | ResourceCreate2D | SetScanout | ResourceFlush |
		TransferToHost2D | ResourceAttachBacking | MemEntry | GetCapsetInfo | CapsetInfo | GetCapset |
		GetEDID | EDID | ResourceUUID | ResourceCreateBlob | SetScanoutBlob | CtxCreate |
		ResourceCreate3D | TransferHost3D | Submit3D | ResourceMapBlob | MapInfo | UpdateCursor
}

// Append appends the encoding of m to b.
func Append[M Message](b []byte, m M) []byte { return append(b, view(&m)...) }

// Decode fills m from the start of b and returns the rest of b. If b is too
// short it reports false and leaves m alone.
func Decode[M Message](b []byte, m *M) (rest []byte, ok bool) {
	to := view(m)
	if len(b) < len(to) {
		return nil, false
	}
	return b[copy(to, b):], true
}

// Size returns the number of bytes that an M takes on the wire.
func Size[M Message]() int {
	var m M
	return len(view(&m))
}
