package transport

import "fmt"

// NoCookie in MapReply says that the mapping is not on a bound blob.
const NoCookie = 0xFFFFFFFF

// Result is a reply with nothing after its header.
type Result struct{}

// MapReply answers Map.
type MapReply struct {
	RowPitch   uint32
	DepthPitch uint32
	MappedSize uint32
	Cookie     uint32
}

// ObjectRef answers QueryInterface in wire version 2.
type ObjectRef struct {
	ID        uint64
	PrimaryID uint64
	// Interface is the registry's id of the type that ID is filed under.
	Interface uint32
	_         uint32
}

// ShaderIdentifier answers GetShaderIdentifier.
type ShaderIdentifier [32]byte

// Reply is what follows a reply's header.
type Reply interface {
	Result | MapReply | ObjectRef | ShaderIdentifier
}

// ReplySize gives the size of a reply that carries R, header included.
func ReplySize[R Reply]() int {
	var body R
	return ReplyHeaderSize + len(bytesOf(&body))
}

// AppendReply encodes the reply to a command of type t. result is an HRESULT.
func AppendReply[R Reply](dst []byte, t Type, result uint32, body R) []byte {
	dst = le.AppendUint32(le.AppendUint32(dst, uint32(t)), result)
	return append(dst, bytesOf(&body)...)
}

// DecodeReply reads the reply to a command of type t.
func DecodeReply[R Reply](reply []byte, t Type) (result uint32, body R, err error) {
	raw := bytesOf(&body)
	if len(reply) < ReplyHeaderSize+len(raw) {
		return 0, body, fmt.Errorf("reply to %v has %d bytes and needs %d", t, len(reply), ReplyHeaderSize+len(raw))
	}
	if got := Type(le.Uint32(reply)); got != t {
		return 0, body, fmt.Errorf("%v was answered with a reply to %v", t, got)
	}
	copy(raw, reply[ReplyHeaderSize:])
	return le.Uint32(reply[4:]), body, nil
}
