package transport

// The structs in this file are the wire layouts of the bodies that follow the
// header, field for field. Blank fields are padding.

// Window is a range of a blob.
type Window struct {
	ResourceID uint32 `json:"res_id"`
	Offset     uint32 `json:"offset"`
	Size       uint32 `json:"size"`
	_          uint32
}

// SetReplyStream selects where the channel's next replies go.
type SetReplyStream Window

// ExecuteStream runs the commands in a window as part of the current ring.
type ExecuteStream Window

// RingCreate starts a command ring in a blob.
type RingCreate struct {
	RingID       uint64 `json:"ring_id"`
	ResourceID   uint32 `json:"res_id"`
	HeadOffset   uint32 `json:"head_offset"`
	TailOffset   uint32 `json:"tail_offset"`
	StatusOffset uint32 `json:"status_offset"`
	BufferOffset uint32 `json:"buffer_offset"`
	BufferSize   uint32 `json:"buffer_size"`
	ExtraOffset  uint32 `json:"extra_offset"`
	ExtraSize    uint32 `json:"extra_size"`
	// IdleTimeout is in nanoseconds.
	IdleTimeout uint64 `json:"idle_timeout"`
	// HeartbeatPeriod is in microseconds; 0 asks for no heartbeat.
	HeartbeatPeriod uint32 `json:"monitor_report_period_us"`
	PriorityValid   uint32 `json:"priority_valid"`
	Priority        int32  `json:"priority"`
	// WorkaroundOffset is 0 when the guest wants no workaround word.
	WorkaroundOffset uint32 `json:"workaround_offset"`
}

// RingRef names a ring.
type RingRef struct {
	RingID uint64 `json:"ring_id"`
}

// RingDestroy executes what a ring has published and then stops it.
type RingDestroy RingRef

// RingNotify wakes a ring.
type RingNotify RingRef

// RingWriteExtra stores a word in a ring's extra region.
type RingWriteExtra struct {
	RingID uint64 `json:"ring_id"`
	Offset uint32 `json:"offset"`
	Value  uint32 `json:"value"`
}

// Seqno is a position in one of a ring's counters.
type Seqno struct {
	RingID uint64 `json:"ring_id"`
	Seqno  uint32 `json:"seqno"`
	_      uint32
}

// RingWaitSeqno blocks the context channel until a ring's head reaches Seqno.
type RingWaitSeqno Seqno

// SubmitVQSeqno raises a ring's virtqueue counter.
type SubmitVQSeqno Seqno

// WaitVQSeqno blocks a ring until the virtqueue counter reaches Seqno.
type WaitVQSeqno Seqno

// WaitPeer blocks a ring until another ring's head reaches Seqno.
type WaitPeer Seqno

// QueryInterface files another interface of the header's object under GuestID.
type QueryInterface struct {
	// IID is in Windows memory order.
	IID     [16]byte `json:"iid"`
	GuestID uint64   `json:"guest_id"`
}

// GetShaderIdentifier is D3D12's. A UTF-16 name follows it.
type GetShaderIdentifier struct {
	NameUnits uint32 `json:"name_units"`
	_         uint32
}

// Access is the access_flags of Map and Unmap.
type Access uint32

// The access flags. The last two are D3D12's.
const (
	AccessRead Access = 1 << iota
	AccessWrite
	AccessDiscard
	AccessNoOverwrite
	AccessPersistent
	AccessNoGPUSync
)

// MapType gives the D3D11_MAP that the flags stand for, or 0 for none.
func (a Access) MapType() uint32 {
	switch {
	case a&AccessRead != 0 && a&AccessWrite != 0:
		return 3
	case a&AccessRead != 0:
		return 1
	case a&AccessDiscard != 0:
		return 4
	case a&AccessNoOverwrite != 0:
		return 5
	case a&AccessWrite != 0:
		return 2
	}
	return 0
}

// Map maps a subresource and, for reading, copies it into a blob.
type Map struct {
	// ContextID is the D3D11 device context; 0 means D3D12.
	ContextID   uint64 `json:"context_id"`
	ResourceID  uint64 `json:"resource_id"`
	Subresource uint32 `json:"subresource"`
	Access      Access `json:"access_flags"`
	// MapFlags is a D3D11_MAP_FLAG.
	MapFlags   uint32 `json:"api_map_flags"`
	BlobID     uint32 `json:"shmem_res_id"`
	ReadBegin  uint64 `json:"read_range_begin"`
	ReadEnd    uint64 `json:"read_range_end"`
	ByteSize   uint64 `json:"byte_size"`
	MipRows    uint32 `json:"mip_rows"`
	MipDepth   uint32 `json:"mip_depth"`
	BlobOffset uint32 `json:"shmem_offset"`
	_          uint32
}

// Unmap ends a Map or, when Access is set, is a whole map, copy and unmap.
type Unmap struct {
	ContextID    uint64 `json:"context_id"`
	ResourceID   uint64 `json:"resource_id"`
	Subresource  uint32 `json:"subresource"`
	BlobID       uint32 `json:"shmem_res_id"`
	WrittenBegin uint64 `json:"written_range_begin"`
	WrittenEnd   uint64 `json:"written_range_end"`
	ByteSize     uint64 `json:"byte_size"`
	Access       Access `json:"access_flags"`
	BlobOffset   uint32 `json:"shmem_offset"`
}

// CreateHeap is D3D12's CREATE_HEAP_FROM_SHMEM.
type CreateHeap struct {
	HeapID     uint64 `json:"mint_heap_id"`
	BlobID     uint32 `json:"shmem_res_id"`
	BlobOffset uint32 `json:"shmem_offset"`
	Size       uint64 `json:"size"`
	HeapType   uint32 `json:"heap_type"`
	HeapFlags  uint32 `json:"heap_flags"`
}

// BindBuffer offers a blob as storage for a dynamic buffer.
type BindBuffer struct {
	BlobID   uint32 `json:"shmem_res_id"`
	Cookie   uint32 `json:"cookie"`
	ByteSize uint64 `json:"byte_size"`
	Reserved uint32 `json:"reserved"`
	_        uint32
}

// ExportBlob stages the header's texture under BlobID for RESOURCE_CREATE_BLOB,
// and writes its ExportRecord at DataOffset in blob DataResourceID.
type ExportBlob struct {
	BlobID         uint64 `json:"blob_id"`
	DataResourceID uint32 `json:"data_res_id"`
	DataOffset     uint32 `json:"data_off"`
}

// OpenResource opens a shared texture on the header's device.
type OpenResource struct {
	ObjectID       uint64 `json:"mint_object_id"`
	ResourceID     uint32 `json:"res_id"`
	Width          uint32 `json:"width"`
	Height         uint32 `json:"height"`
	MipLevels      uint32 `json:"mip_levels"`
	ArraySize      uint32 `json:"array_size"`
	Format         uint32 `json:"format"`
	SampleCount    uint32 `json:"sample_count"`
	Usage          uint32 `json:"usage"`
	BindFlags      uint32 `json:"bind_flags"`
	CPUAccessFlags uint32 `json:"cpu_access_flags"`
	MiscFlags      uint32 `json:"misc_flags"`
	_              uint32
	Record         ExportRecord `json:"record"`
}

// EventRef names an event.
type EventRef struct {
	Token uint64 `json:"event_token"`
}

// EventRegister adds a reference to an event.
type EventRegister EventRef

// EventRelease drops a reference to an event.
type EventRelease EventRef

// ArmAutoRelease in EventArm.Flags makes a new event that lives until its
// fence retires.
const ArmAutoRelease = 1

// EventArm pairs an event with the next fence of a timeline.
type EventArm struct {
	Token    uint64 `json:"event_token"`
	Timeline uint32 `json:"ring_idx"`
	Flags    uint32 `json:"flags"`
}

// GateWait is D3D12's arm without a token.
type GateWait struct {
	FenceID  uint64 `json:"fence_id"`
	Value    uint64 `json:"value"`
	Timeline uint32 `json:"ring_idx"`
	_        uint32
}

// RegisterQuery gives the header's query a feedback slot.
type RegisterQuery struct {
	ResourceID uint32 `json:"fb_res_id"`
	Offset     uint32 `json:"fb_offset"`
	DataSize   uint32 `json:"query_data_size"`
	_          uint32
}

// UnregisterQuery takes the header's query's feedback slot away.
type UnregisterQuery struct{}

// RegisterFence gives the header's fence a feedback slot.
type RegisterFence struct {
	ResourceID uint32 `json:"fb_res_id"`
	Offset     uint32 `json:"fb_offset"`
	// API is 11 or 12. Older guests send 0, or nothing, for 11.
	API uint32 `json:"fence_api"`
	_   uint32
}

// shortRegisterFence is the size of a RegisterFence that ends before API.
const shortRegisterFence = HeaderSize + 8

// Body is a transport command's fixed-size body.
type Body interface{ kind() Type }

func (SetReplyStream) kind() Type      { return TypeSetReplyStream }
func (ExecuteStream) kind() Type       { return TypeExecuteStream }
func (RingCreate) kind() Type          { return TypeRingCreate }
func (RingDestroy) kind() Type         { return TypeRingDestroy }
func (RingNotify) kind() Type          { return TypeRingNotify }
func (RingWriteExtra) kind() Type      { return TypeRingWriteExtra }
func (RingWaitSeqno) kind() Type       { return TypeRingWaitSeqno }
func (SubmitVQSeqno) kind() Type       { return TypeSubmitVQSeqno }
func (WaitVQSeqno) kind() Type         { return TypeWaitVQSeqno }
func (WaitPeer) kind() Type            { return TypeWaitPeer }
func (QueryInterface) kind() Type      { return TypeQueryInterface }
func (GetShaderIdentifier) kind() Type { return TypeGetShaderIdentifier }
func (Map) kind() Type                 { return TypeMap }
func (Unmap) kind() Type               { return TypeUnmap }
func (CreateHeap) kind() Type          { return TypeCreateHeap }
func (BindBuffer) kind() Type          { return TypeBindBuffer }
func (ExportBlob) kind() Type          { return TypeExportBlob }
func (OpenResource) kind() Type        { return TypeOpenResource }
func (EventRegister) kind() Type       { return TypeEventRegister }
func (EventRelease) kind() Type        { return TypeEventRelease }
func (EventArm) kind() Type            { return TypeEventArm }
func (GateWait) kind() Type            { return TypeGateWait }
func (RegisterQuery) kind() Type       { return TypeRegisterQuery }
func (UnregisterQuery) kind() Type     { return TypeUnregisterQuery }
func (RegisterFence) kind() Type       { return TypeRegisterFence }

// Append encodes a command. flags is 0 or FlagReply.
func Append[B Body](dst []byte, objectID uint64, flags uint32, body B) []byte {
	raw := bytesOf(&body)
	dst = Header{Type: body.kind(), Flags: flags, ObjectID: objectID, Size: uint32(HeaderSize + len(raw))}.Append(dst)
	return append(dst, raw...)
}

// SizeOf gives the size of the command that Append makes of a B.
func SizeOf[B Body]() int {
	var body B
	return HeaderSize + len(bytesOf(&body))
}

// Decode reads the body of cmd, a whole command of B's type. Bytes past the
// body are ignored, since later dialects lengthen commands.
func Decode[B Body](cmd []byte) (B, error) {
	var body B
	raw := bytesOf(&body)
	need := HeaderSize + len(raw)
	if body.kind() == TypeRegisterFence {
		need = shortRegisterFence
	}
	if len(cmd) < need {
		return body, tooShort(body.kind(), len(cmd), need)
	}
	copy(raw, cmd[HeaderSize:])
	return body, nil
}
