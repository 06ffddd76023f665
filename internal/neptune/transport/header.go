// Package transport encodes and decodes the part of Neptune that the protocol
// registry does not describe: the command header, the group 0 commands, and
// the layouts that guest and host share in memory.
//
// Both ends use it. Decoders distrust their input, and must be given bytes
// that the peer can no longer change. Nothing here allocates on success.
package transport

import (
	"encoding/binary"
	"fmt"
)

var le = binary.LittleEndian

const (
	// HeaderSize is the size of the header that starts every command.
	HeaderSize = 24
	// ReplyHeaderSize is the size of the header that starts every reply.
	ReplyHeaderSize = 8
	// FlagReply in Header.Flags asks for a reply.
	FlagReply = 1
)

// Type is a cmd_type. Its top byte is the group.
type Type uint32

// The transport commands.
const (
	TypeSetReplyStream      Type = 0x00000000
	TypeRingCreate          Type = 0x00010000
	TypeRingDestroy         Type = 0x00010001
	TypeRingNotify          Type = 0x00010002
	TypeRingWriteExtra      Type = 0x00010003
	TypeRingWaitSeqno       Type = 0x00010004
	TypeSubmitVQSeqno       Type = 0x00010005
	TypeWaitVQSeqno         Type = 0x00010006
	TypeWaitPeer            Type = 0x00010007
	TypeRelease             Type = 0x00020000
	TypeQueryInterface      Type = 0x00020001
	TypeGetShaderIdentifier Type = 0x00020002
	TypeUpdate              Type = 0x00030000
	TypeMap                 Type = 0x00030001
	TypeUnmap               Type = 0x00030002
	TypeExecuteStream       Type = 0x00030003
	TypeCreateHeap          Type = 0x00030004
	TypeBindBuffer          Type = 0x00030005
	TypeExportBlob          Type = 0x00040000
	TypeOpenResource        Type = 0x00040001
	TypeEventRegister       Type = 0x00050000
	TypeEventArm            Type = 0x00050001
	TypeEventRelease        Type = 0x00050002
	TypeGateWait            Type = 0x00050003
	TypeRegisterQuery       Type = 0x00060000
	TypeUnregisterQuery     Type = 0x00060001
	TypeRegisterFence       Type = 0x00060002
)

// IsTransport reports whether t is in group 0.
func (t Type) IsTransport() bool { return t>>24 == 0 }

// Known reports whether t is one of the transport commands.
func (t Type) Known() bool {
	_, ok := kinds[t]
	return ok
}

// String gives the protocol's name for a transport command, and the number for
// anything else.
func (t Type) String() string {
	if k, ok := kinds[t]; ok {
		return k.name
	}
	return fmt.Sprintf("command %#08x", uint32(t))
}

// Channel says where a command may travel.
type Channel uint8

// The channels.
const (
	// ContextChannel is the payload of a SUBMIT_3D.
	ContextChannel Channel = 1 << iota
	// RingChannel is a command ring, or a stream that one executes.
	RingChannel
)

// AllowedOn reports whether transport command t may travel on c.
func (t Type) AllowedOn(c Channel) bool {
	switch t {
	case TypeRingCreate, TypeRingDestroy, TypeRingNotify, TypeRingWriteExtra, TypeRingWaitSeqno, TypeSubmitVQSeqno:
		return c == ContextChannel
	case TypeWaitVQSeqno, TypeWaitPeer:
		return c == RingChannel
	}
	return true
}

// Header starts every command.
type Header struct {
	Type     Type
	Flags    uint32
	ObjectID uint64
	// Size counts the header too.
	Size uint32
}

// WantsReply reports whether the guest waits for a reply.
func (h Header) WantsReply() bool { return h.Flags&FlagReply != 0 }

// Append encodes the header.
func (h Header) Append(dst []byte) []byte {
	dst = le.AppendUint32(dst, uint32(h.Type))
	dst = le.AppendUint32(dst, h.Flags)
	dst = le.AppendUint64(dst, h.ObjectID)
	return le.AppendUint64(dst, uint64(h.Size))
}

// HeaderOf reads the header of a command whose framing has been checked.
func HeaderOf(cmd []byte) Header {
	b := (*[HeaderSize]byte)(cmd)
	return Header{Type: Type(le.Uint32(b[:])), Flags: le.Uint32(b[4:]), ObjectID: le.Uint64(b[8:]), Size: le.Uint32(b[16:])}
}

// ParseHeader reads the header at the start of b, and checks that the command
// fits in the available bytes, of which b need hold only the first HeaderSize.
func ParseHeader(b []byte, available int) (Header, error) {
	if len(b) < HeaderSize || available < HeaderSize {
		return Header{}, fmt.Errorf("command is cut off: %d bytes are left and a header takes %d", min(len(b), available), HeaderSize)
	}
	h := HeaderOf(b)
	if h.Size < HeaderSize || h.Size%4 != 0 {
		return Header{}, fmt.Errorf("%v has size %d, which is not a multiple of 4 from %d up", h.Type, h.Size, HeaderSize)
	}
	if uint64(h.Size) > uint64(available) {
		return Header{}, fmt.Errorf("%v is cut off: its size is %d and %d bytes are left", h.Type, h.Size, available)
	}
	return h, nil
}

// Next splits the first command, with its header, from a stream.
func Next(stream []byte) (h Header, cmd, rest []byte, err error) {
	h, err = ParseHeader(stream, len(stream))
	if err != nil {
		return Header{}, nil, nil, err
	}
	return h, stream[:h.Size], stream[h.Size:], nil
}

// Reached reports whether a free-running 32-bit counter has got to seqno.
func Reached(counter, seqno uint32) bool { return int32(counter-seqno) >= 0 }
