package renderer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"

	"github.com/nereid-gpu/nereid/internal/sys/spin"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

const (
	headerSize = 8        // u32 type, u32 body length
	packetSize = 32 << 10 // well under any socket's send buffer
	shortBody  = packetSize - headerSize
	maxFiles   = 2

	// inheritedFD is where a plugin that the device started finds its socket.
	inheritedFD = 3
)

// ErrProtocol is wrapped by each error that blames what the peer sent.
var ErrProtocol = errors.New("plugin protocol broken")

var errMissingFile = errors.New("a descriptor is missing")

// Conn is one end of a connection between the device and a plugin. Any number
// of goroutines may call Send and Close; one at a time may call Receive.
type Conn struct {
	socket *net.UnixConn
	// These three are Receive's.
	packet     []byte
	habit      spin.Habit
	awaitsData func() bool
	// fromPlugin is set at the device's end, which takes no long message but Hello.
	fromPlugin bool

	sending sync.Mutex // keeps the packets of one message together
}

// NewConn takes over a connected SOCK_SEQPACKET socket ("unixpacket").
func NewConn(socket *net.UnixConn) *Conn {
	return &Conn{socket: socket}
}

// Inherited returns the connection of a plugin that the device started.
func Inherited() (*Conn, error) {
	socket, err := unixfd.Conn(os.NewFile(inheritedFD, "device"))
	if err != nil {
		return nil, fmt.Errorf("this program is a renderer that nereid starts, with a socket as descriptor %d: %w", inheritedFD, err)
	}
	return NewConn(socket), nil
}

// Pair returns two connected ends, for a plugin that runs in a test's process.
func Pair() (*Conn, *Conn, error) {
	near, file, err := unixfd.Pair(unixfd.SeqPacket)
	if err != nil {
		return nil, nil, err
	}
	far, err := unixfd.Conn(file)
	if err != nil {
		return nil, nil, errors.Join(err, near.Close())
	}
	return NewConn(near), NewConn(far), nil
}

// Close closes the connection, and unblocks Send and Receive.
func (c *Conn) Close() error { return c.socket.Close() }

// encode gives a message's bytes, with its header, and its files.
func encode(m Message) ([]byte, []*os.File, error) {
	enc := coder{body: make([]byte, headerSize, 64)}
	kind := m.code(&enc)
	if enc.err != nil {
		return nil, nil, fmt.Errorf("sending %T: %w", m, enc.err)
	}
	length := uint32(len(enc.body) - headerSize)
	if length > kind.maxBody() {
		return nil, nil, fmt.Errorf("sending %T: %d bytes are over the limit of %d", m, length, kind.maxBody())
	}
	binary.LittleEndian.PutUint32(enc.body, uint32(kind))
	binary.LittleEndian.PutUint32(enc.body[4:], length)
	return enc.body, enc.files, nil
}

// TrySend is Send for a short message without files, and never blocks. If it reports false it has
// written nothing, and Send will write the message or give the error.
func (c *Conn) TrySend(m Message) bool {
	data, files, err := encode(m)
	if err != nil || len(files) > 0 || len(data) > packetSize || !c.sending.TryLock() {
		return false
	}
	defer c.sending.Unlock()
	return unixfd.TryWrite(c.socket, data)
}

// Send writes a message. It blocks while the peer is not reading.
func (c *Conn) Send(m Message) error {
	data, files, err := encode(m)
	if err != nil {
		return err
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	for len(data) > 0 {
		n := min(len(data), packetSize)
		if err := unixfd.Write(c.socket, data[:n], files...); err != nil {
			return err
		}
		data, files = data[n:], nil
	}
	return nil
}

// Receive returns the next message, which shares no memory with any other. It
// returns io.EOF once the peer has gone. After any error the connection is of
// no more use.
func (c *Conn) Receive() (Message, error) {
	if c.packet == nil {
		c.packet, c.awaitsData = make([]byte, packetSize), unixfd.Watch(c.socket)
	}
	var n int
	var files []*os.File
	var err error
	read := func() { n, files, err = c.read(c.packet, maxFiles) }
	c.habit.Wait(func() bool {
		ready := !c.awaitsData()
		if ready {
			read()
		}
		return ready
	}, read)
	if err != nil {
		return nil, err
	}
	m, err := c.finish(c.packet[:n], files)
	if err != nil {
		unixfd.Close(files...)
		return nil, err
	}
	return m, nil
}

// finish reads the rest of the message that starts with first, and decodes it.
func (c *Conn) finish(first []byte, files []*os.File) (Message, error) {
	if len(first) < headerSize {
		return nil, fmt.Errorf("%w: a packet of %d bytes has no header", ErrProtocol, len(first))
	}
	kind := messageType(binary.LittleEndian.Uint32(first))
	length := binary.LittleEndian.Uint32(first[4:])
	create, known := newMessage[kind]
	if !known {
		return nil, fmt.Errorf("%w: unknown message type %d", ErrProtocol, kind)
	}
	m := create()
	limit := kind.maxBody()
	if c.fromPlugin && kind != typeHello {
		limit = shortBody
	}
	if length > limit {
		return nil, fmt.Errorf("%w: %T of %d bytes is over the limit of %d", ErrProtocol, m, length, limit)
	}
	if want := min(headerSize+int(length), packetSize); len(first) != want {
		return nil, fmt.Errorf("%w: %T starts with a packet of %d bytes, not %d", ErrProtocol, m, len(first), want)
	}
	body := make([]byte, length)
	for have := copy(body, first[headerSize:]); have < len(body); {
		n, _, err := c.read(body[have:], 0)
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return nil, err
		}
		have += n
	}
	dec := coder{decoding: true, body: body, files: files}
	m.code(&dec)
	if dec.err == nil && len(dec.files) > 0 {
		dec.err = errors.New("too many descriptors")
	}
	if dec.err != nil {
		return nil, fmt.Errorf("%w: %T: %w", ErrProtocol, m, dec.err)
	}
	return m, nil
}

func (c *Conn) read(buf []byte, maxFiles int) (int, []*os.File, error) {
	n, files, err := unixfd.Read(c.socket, buf, maxFiles)
	if errors.Is(err, unixfd.ErrTruncated) {
		err = fmt.Errorf("%w: %w", ErrProtocol, err)
	}
	return n, files, err
}

// CloseFiles closes the files in a message, for a receiver that has no use for
// it or a sender that is done with it.
func CloseFiles(m Message) {
	switch m.(type) {
	case *Submit, *SetBacking: // long, and without files
	default:
		var enc coder
		m.code(&enc)
		unixfd.Close(enc.files...)
	}
}
