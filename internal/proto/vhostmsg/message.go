// Package vhostmsg is the wire format of vhost-user and of its GPU display socket
// (QEMU's docs/interop/vhost-user.rst and vhost-user-gpu.rst), for both ends.
package vhostmsg

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"

	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// Request says what a message is. Each of the three sockets has its own numbers.
type Request uint32

// Requests of the front end, on the control socket.
const (
	GetFeatures         Request = 1
	SetFeatures         Request = 2
	SetOwner            Request = 3
	ResetOwner          Request = 4
	SetMemTable         Request = 5
	SetLogBase          Request = 6
	SetVringNum         Request = 8
	SetVringAddr        Request = 9
	SetVringBase        Request = 10
	GetVringBase        Request = 11
	SetVringKick        Request = 12
	SetVringCall        Request = 13
	SetVringErr         Request = 14
	GetProtocolFeatures Request = 15
	SetProtocolFeatures Request = 16
	GetQueueNum         Request = 17
	SetVringEnable      Request = 18
	SetBackendReqFD     Request = 21
	GetConfig           Request = 24
	SetConfig           Request = 25
	GPUSetSocket        Request = 33
	ResetDevice         Request = 34
	GetMaxMemSlots      Request = 36
	AddMemReg           Request = 37
	RemMemReg           Request = 38
	SetDeviceStateFD    Request = 42
	CheckDeviceState    Request = 43
	GetShmemConfig      Request = 44
)

// Requests of the back end, on its own channel.
const (
	SharedObjectRemove Request = 7
	ShmemMap           Request = 9
	ShmemUnmap         Request = 10
	// ShmemRestored comes with Nereid's patches. It follows the maps of a restored device, and its
	// payload is 0 if all were made.
	ShmemRestored Request = 1000
)

// Requests of the back end, on the display socket.
const (
	GPUGetProtocolFeatures Request = 1 + iota
	GPUSetProtocolFeatures
	GPUGetDisplayInfo
	GPUCursorPos
	GPUCursorPosHide
	GPUCursorUpdate
	GPUScanout
	GPUUpdate
	GPUDMABufScanout
	GPUDMABufUpdate
	GPUGetEDID
	GPUDMABufScanout2
)

// Requests that Nereid's patches add to the display socket. Their replies are a
// 64-bit status, 0 for success.
const (
	GPUShmBuffer Request = 1000 + iota
	GPUShmFrame
)

// Bits of Header.Flags. The display socket has no version.
const (
	FlagVersion   uint32 = 1
	FlagReply     uint32 = 4
	FlagNeedReply uint32 = 8
)

// FeatureProtocol is the device feature bit that enables protocol features.
const FeatureProtocol uint64 = 1 << 30

// FeatureLogAll is the device feature bit that turns the dirty log on.
const FeatureLogAll uint64 = 1 << 26

// Protocol features.
const (
	ProtocolMQ            uint64 = 1 << 0
	ProtocolLogShmFD      uint64 = 1 << 1
	ProtocolReplyAck      uint64 = 1 << 3
	ProtocolBackendReq    uint64 = 1 << 5
	ProtocolConfig        uint64 = 1 << 9
	ProtocolBackendSendFD uint64 = 1 << 10
	ProtocolResetDevice   uint64 = 1 << 13
	ProtocolDeviceState   uint64 = 1 << 19
	ProtocolShmem         uint64 = 1 << 22
	// ProtocolShmemInPlace comes with Nereid's patches. A front end that takes it
	// acknowledges a map only once it is made, never lists mapped blobs as guest
	// memory, and describes guest memory by ADD_MEM_REG and REM_MEM_REG.
	ProtocolShmemInPlace uint64 = 1 << 63
)

// Protocol features of the display socket. The last two come with Nereid's patches.
const (
	// GPUProtocolDMABuf2 is for dma-bufs with modifiers.
	GPUProtocolDMABuf2 uint64 = 1 << 1
	// GPUProtocolPreferShm says that the display would only read a dma-buf back.
	GPUProtocolPreferShm uint64 = 1 << 62
	// GPUProtocolShm is for frames in shared memory.
	GPUProtocolShm uint64 = 1 << 63
)

const (
	// HeaderSize is the size of Header on the wire.
	HeaderSize = 12
	// MaxRegions is the most regions in a memory table, and so the most
	// descriptors in any message.
	MaxRegions = 8
	// maxPayload is above every payload but the display's pixels and cursor.
	maxPayload = 4096
)

// Header starts every message.
type Header struct {
	Request     Request
	Flags, Size uint32
}

// Append appends the encoding of h to b.
func (h Header) Append(b []byte) []byte {
	b = binary.LittleEndian.AppendUint32(b, uint32(h.Request))
	b = binary.LittleEndian.AppendUint32(b, h.Flags)
	return binary.LittleEndian.AppendUint32(b, h.Size)
}

// Message is one message with its descriptors.
type Message struct {
	Request Request
	Flags   uint32
	Payload []byte
	Files   []*os.File
}

// Close closes the descriptors that nobody has taken.
func (m *Message) Close() {
	unixfd.Close(m.Files...)
	m.Files = nil
}

// TakeFile hands over the descriptor of a message that must have exactly one.
func (m *Message) TakeFile() (*os.File, error) {
	if len(m.Files) != 1 {
		return nil, fmt.Errorf("%d descriptors came instead of one", len(m.Files))
	}
	f := m.Files[0]
	m.Files = nil
	return f, nil
}

// Write sends m. Its descriptors stay open.
func Write(c *net.UnixConn, m Message) error {
	b := Header{m.Request, m.Flags, uint32(len(m.Payload))}.Append(make([]byte, 0, HeaderSize+len(m.Payload)))
	return unixfd.Write(c, append(b, m.Payload...), m.Files...)
}

// ReadHeader receives a header and the descriptors that came with it. It returns
// io.EOF if the peer has gone.
func ReadHeader(c *net.UnixConn) (Header, []*os.File, error) {
	var b [HeaderSize]byte
	n, files, err := unixfd.Read(c, b[:], MaxRegions)
	if err == nil {
		_, err = io.ReadFull(c, b[n:])
	}
	if err != nil {
		unixfd.Close(files...)
		return Header{}, nil, err
	}
	le := binary.LittleEndian
	return Header{Request(le.Uint32(b[:])), le.Uint32(b[4:]), le.Uint32(b[8:])}, files, nil
}

// Read receives one message, which the caller closes. After an error the stream
// is out of step and of no more use.
func Read(c *net.UnixConn) (Message, error) {
	h, files, err := ReadHeader(c)
	if err != nil {
		return Message{}, err
	}
	m := Message{Request: h.Request, Flags: h.Flags, Files: files}
	if h.Size > maxPayload {
		err = fmt.Errorf("request %d has a payload of %d bytes; the limit is %d", h.Request, h.Size, maxPayload)
	} else {
		m.Payload = make([]byte, h.Size)
		_, err = io.ReadFull(c, m.Payload)
	}
	if err != nil {
		m.Close()
		return Message{}, err
	}
	return m, nil
}

// Call sends m and returns the payload of the reply.
func Call(c *net.UnixConn, m Message) ([]byte, error) {
	reply, err := Exchange(c, m)
	reply.Close()
	return reply.Payload, err
}

// Exchange is Call for a reply that may bring files. The caller closes it.
func Exchange(c *net.UnixConn, m Message) (Message, error) {
	if err := Write(c, m); err != nil {
		return Message{}, err
	}
	reply, err := Read(c)
	if err == nil && (reply.Request != m.Request || reply.Flags&FlagReply == 0) {
		reply.Close()
		return Message{}, fmt.Errorf("request %d was answered by message %d with flags %#x", m.Request, reply.Request, reply.Flags)
	}
	return reply, err
}

// ErrRefused is a negative acknowledgement.
var ErrRefused = errors.New("the request was refused")

// CallAck sends a request that has no reply of its own and waits until the peer
// acknowledges it.
func CallAck(c *net.UnixConn, r Request, payload []byte, files ...*os.File) error {
	reply, err := Call(c, Message{r, FlagVersion | FlagNeedReply, payload, files})
	if err != nil {
		return err
	}
	return Status(reply)
}

// Status returns ErrRefused unless the payload of an acknowledgement says success.
func Status(reply []byte) error {
	status, _, err := Decode[uint64](reply)
	if err == nil && status != 0 {
		err = ErrRefused
	}
	return err
}

// Reply answers m with a payload.
func Reply(c *net.UnixConn, m Message, payload []byte, files ...*os.File) error {
	return Write(c, Message{Request: m.Request, Flags: m.Flags&FlagVersion | FlagReply, Payload: payload, Files: files})
}

// Ack tells the sender of m, if it asked, whether its request succeeded.
func Ack(c *net.UnixConn, m Message, ok bool) error {
	if m.Flags&FlagNeedReply == 0 {
		return nil
	}
	status := uint64(1)
	if ok {
		status = 0
	}
	return Reply(c, m, Encode(status))
}
