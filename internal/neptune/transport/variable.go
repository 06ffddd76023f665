package transport

import "fmt"

func tooShort(t Type, size, need int) error {
	return fmt.Errorf("%v has %d bytes and needs %d", t, size, need)
}

const seqnoSize = 16

// AppendRelease encodes COM_RELEASE, to take effect once every ring in waits
// has reached its seqno.
func AppendRelease(dst []byte, objectID uint64, waits ...Seqno) []byte {
	dst = Header{Type: TypeRelease, ObjectID: objectID, Size: uint32(HeaderSize + seqnoSize*len(waits))}.Append(dst)
	for i := range waits {
		dst = append(dst, bytesOf(&waits[i])...)
	}
	return dst
}

// DecodeRelease appends the wait list of cmd, a whole COM_RELEASE, to waits.
func DecodeRelease(waits []Seqno, cmd []byte) ([]Seqno, error) {
	if len(cmd) < HeaderSize || (len(cmd)-HeaderSize)%seqnoSize != 0 {
		return waits, fmt.Errorf("%v has %d bytes, which is not a header and a list of %d-byte waits", TypeRelease, len(cmd), seqnoSize)
	}
	for b := cmd[HeaderSize:]; len(b) > 0; b = b[seqnoSize:] {
		waits = append(waits, Seqno{RingID: le.Uint64(b), Seqno: le.Uint32(b[8:])})
	}
	return waits, nil
}

// Box is a D3D11_BOX.
type Box struct {
	Left   uint32 `json:"left"`
	Top    uint32 `json:"top"`
	Front  uint32 `json:"front"`
	Right  uint32 `json:"right"`
	Bottom uint32 `json:"bottom"`
	Back   uint32 `json:"back"`
}

// Update is the fixed part of RESOURCE_UPDATE, which carries UpdateSubresource
// and initial data. ByteSize bytes of data follow it.
type Update struct {
	Subresource uint32 `json:"subresource"`
	RowPitch    uint32 `json:"row_pitch"`
	DepthPitch  uint32 `json:"depth_pitch"`
	ByteSize    uint32 `json:"byte_size"`
	// HasBox is 0 for the whole subresource.
	HasBox uint32 `json:"has_box"`
	Box    Box    `json:"box"`
	_      uint32
	// ContextID is the deferred context to record on, or 0 for the immediate
	// one. Wire version 1 does not carry it.
	ContextID uint64 `json:"context_id"`
}

// The size of RESOURCE_UPDATE up to its data, in each wire version.
const (
	UpdateSizeV1 = 72
	UpdateSizeV2 = 80
)

func padded(n uint32) uint64 { return (uint64(n) + 7) &^ 7 }

// AppendUpdateHead encodes RESOURCE_UPDATE up to its data. The caller follows
// it with u.ByteSize bytes and then the given number of bytes of padding.
func AppendUpdateHead(dst []byte, wireVersion int, resourceID uint64, u Update) (out []byte, padding int) {
	fixed := UpdateSizeV2
	if wireVersion == 1 {
		fixed = UpdateSizeV1
	}
	data := padded(u.ByteSize)
	dst = Header{Type: TypeUpdate, ObjectID: resourceID, Size: uint32(fixed) + uint32(data)}.Append(dst)
	return append(dst, bytesOf(&u)[:fixed-HeaderSize]...), int(data - uint64(u.ByteSize))
}

// AppendUpdate encodes a whole RESOURCE_UPDATE, taking ByteSize from data.
func AppendUpdate(dst []byte, wireVersion int, resourceID uint64, u Update, data []byte) []byte {
	u.ByteSize = uint32(len(data))
	dst, padding := AppendUpdateHead(dst, wireVersion, resourceID, u)
	var zero [7]byte
	return append(append(dst, data...), zero[:padding]...)
}

// DecodeUpdate reads a RESOURCE_UPDATE of the given cmd_size in either
// dialect, and returns where its data starts. head holds the command's first
// min(size, UpdateSizeV2) bytes or more, so that the data need not be copied.
func DecodeUpdate(head []byte, size uint32) (u Update, dataOffset uint32, err error) {
	if len(head) < UpdateSizeV1 || size < UpdateSizeV1 {
		return Update{}, 0, tooShort(TypeUpdate, min(len(head), int(size)), UpdateSizeV1)
	}
	*(*[UpdateSizeV1 - HeaderSize]byte)(bytesOf(&u)) = [UpdateSizeV1 - HeaderSize]byte(head[HeaderSize:])
	switch uint64(size) - padded(u.ByteSize) {
	case UpdateSizeV1:
		return u, UpdateSizeV1, nil
	case UpdateSizeV2:
		if len(head) < UpdateSizeV2 {
			return Update{}, 0, tooShort(TypeUpdate, len(head), UpdateSizeV2)
		}
		u.ContextID = le.Uint64(head[UpdateSizeV1:])
		return u, UpdateSizeV2, nil
	}
	return Update{}, 0, fmt.Errorf("%v has size %d, which does not fit its %d bytes of data", TypeUpdate, size, u.ByteSize)
}
