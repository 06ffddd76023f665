package frontend

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"github.com/nereid-gpu/nereid/internal/proto/vhostmsg"
	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/sys/eventfd"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// Guest RAM starts neither at 0 nor at its own address in the front end, so a
// back end that mixes up the two kinds of address fails.
const (
	ramAddr     = 1 << 32
	ramUserAddr = 0x7f00 << 32
)

// ErrGone fails the commands of a back end that has closed its sockets.
var ErrGone = errors.New("the back end has gone")

// ConnOptions chooses which QEMU a Conn behaves like. The zero value is the
// patched vhost-user-gpu-pci.
type ConnOptions struct {
	// RAM is the size of guest RAM, which costs only what is touched. Default 1 GiB.
	RAM uint64
	// TestDevice mimics vhost-user-test-device-pci: there is no display, and a
	// reset is not announced.
	TestDevice bool
	// NoWindow mimics stock vhost-user-gpu-pci, which has no host-visible region.
	NoWindow bool
	// BeforeMap, if set, is called after a SHMEM_MAP was acknowledged and before
	// it takes effect, which is stock QEMU's order. It must not keep f.
	BeforeMap func(m vhostmsg.Mapping, f *os.File)
}

// Conn is a vhost-user front end. It implements Transport. Start, Reset, Pause,
// Resume and Close must not overlap.
type Conn struct {
	// Screen is the display.
	Screen *Screen

	options  ConnOptions
	offered  uint64
	protocol uint64
	ramFile  *os.File
	ram      []byte
	window   *window
	kicks    [2]*eventfd.Event
	calls    [2]*os.File
	workers  sync.WaitGroup

	control sync.Mutex // held for a request and its answer
	conn    *net.UnixConn

	features uint64
	rings    [2]Ring
	bases    [2]uint32
	running  bool

	mu       sync.Mutex
	listener Listener
	gone     bool
}

// Connect takes over conn, and greets the back end as QEMU does.
func Connect(conn *net.UnixConn, o ConnOptions) (*Conn, error) {
	if o.RAM == 0 {
		o.RAM = 1 << 30
	}
	c := &Conn{Screen: new(Screen), options: o, conn: conn, window: &window{beforeMap: o.BeforeMap, restored: make(chan error, 1)}}
	if err := c.connect(); err != nil {
		_ = c.Close()
		return nil, fmt.Errorf("connecting to the back end: %w", err)
	}
	return c, nil
}

func (c *Conn) connect() (err error) {
	if c.ramFile, err = unixfd.Memfd("guest-ram", c.options.RAM); err != nil {
		return err
	}
	if c.ram, err = unixfd.Map(c.ramFile, 0, c.options.RAM); err != nil {
		return err
	}
	for i := range c.kicks {
		if err := c.makeEvents(i); err != nil {
			return err
		}
	}
	if c.offered, err = query[uint64](c, vhostmsg.GetFeatures, nil); err != nil {
		return err
	}
	offered, err := query[uint64](c, vhostmsg.GetProtocolFeatures, nil)
	if err != nil {
		return err
	}
	protocol := offered & (vhostmsg.ProtocolMQ | vhostmsg.ProtocolReplyAck | vhostmsg.ProtocolBackendReq | vhostmsg.ProtocolConfig |
		vhostmsg.ProtocolBackendSendFD | vhostmsg.ProtocolResetDevice | vhostmsg.ProtocolShmem)
	if o := c.options; !o.TestDevice && !o.NoWindow && o.BeforeMap == nil {
		protocol |= offered & (vhostmsg.ProtocolShmemInPlace | vhostmsg.ProtocolDeviceState)
		c.Screen.features = vhostmsg.GPUProtocolShm
	}
	if err := c.Command(vhostmsg.SetProtocolFeatures, vhostmsg.Encode(protocol)); err != nil {
		return err
	}
	c.protocol = protocol
	if err := c.openWindow(); err != nil {
		return err
	}
	return c.Command(vhostmsg.SetOwner, nil)
}

func (c *Conn) makeEvents(queue int) (err error) {
	if c.kicks[queue], err = eventfd.New(); err != nil {
		return err
	}
	call, err := eventfd.New()
	if err != nil {
		return err
	}
	defer call.Close()
	// Through Go's poller, the goroutine that a reply wakes runs on the same thread.
	if c.calls[queue], err = call.File(); err != nil {
		return err
	}
	c.workers.Go(func() {
		var count [8]byte
		for {
			if _, err := c.calls[queue].Read(count[:]); err != nil {
				return
			}
			c.mu.Lock()
			l := c.listener
			c.mu.Unlock()
			if l != nil {
				l.Interrupt(queue)
			}
		}
	})
	return nil
}

func (c *Conn) openWindow() error {
	if c.protocol&vhostmsg.ProtocolBackendReq == 0 {
		return nil
	}
	if c.protocol&vhostmsg.ProtocolShmem != 0 && !c.options.NoWindow {
		config, err := query[vhostmsg.ShmemConfig](c, vhostmsg.GetShmemConfig, nil)
		if err != nil {
			return err
		}
		if err := c.window.reserve(config.Sizes[virtiogpu.ShmHostVisible]); err != nil {
			return err
		}
	}
	channel, err := c.sendSocket(vhostmsg.SetBackendReqFD)
	if err != nil {
		return err
	}
	c.window.channel = channel
	c.workers.Go(func() {
		c.window.serve()
		close(c.window.restored)
		c.lose()
	})
	return nil
}

// sendSocket gives the back end one end of a new socket, and returns the other.
func (c *Conn) sendSocket(r vhostmsg.Request) (*net.UnixConn, error) {
	near, far, err := unixfd.Pair(unixfd.Stream)
	if err != nil {
		return nil, err
	}
	defer unixfd.Close(far)
	if err := c.Command(r, nil, far); err != nil {
		_ = near.Close()
		return nil, err
	}
	return near, nil
}

func (c *Conn) lose() {
	c.mu.Lock()
	c.gone = true
	l := c.listener
	c.mu.Unlock()
	if l != nil {
		l.Lost(ErrGone)
	}
}

// Command sends a request that has no reply, and waits for its acknowledgement
// where the back end gives them.
func (c *Conn) Command(r vhostmsg.Request, payload []byte, files ...*os.File) error {
	c.control.Lock()
	defer c.control.Unlock()
	err := c.conn.SetDeadline(time.Now().Add(patience))
	switch {
	case err != nil:
	case c.protocol&vhostmsg.ProtocolReplyAck != 0:
		err = vhostmsg.CallAck(c.conn, r, payload, files...)
	default:
		err = vhostmsg.Write(c.conn, vhostmsg.Message{Request: r, Flags: vhostmsg.FlagVersion, Payload: payload, Files: files})
	}
	if err != nil {
		return fmt.Errorf("vhost-user request %d: %w", r, err)
	}
	return nil
}

// Ask sends a request that has a reply, and returns its payload.
func (c *Conn) Ask(r vhostmsg.Request, payload []byte, files ...*os.File) ([]byte, error) {
	reply, err := c.exchange(r, payload, files...)
	reply.Close()
	return reply.Payload, err
}

func (c *Conn) exchange(r vhostmsg.Request, payload []byte, files ...*os.File) (reply vhostmsg.Message, err error) {
	c.control.Lock()
	defer c.control.Unlock()
	if err = c.conn.SetDeadline(time.Now().Add(patience)); err == nil {
		reply, err = vhostmsg.Exchange(c.conn, vhostmsg.Message{Request: r, Flags: vhostmsg.FlagVersion, Payload: payload, Files: files})
	}
	if err != nil {
		return reply, fmt.Errorf("vhost-user request %d: %w", r, err)
	}
	return reply, nil
}

func query[P vhostmsg.Payload](c *Conn, r vhostmsg.Request, payload []byte, files ...*os.File) (p P, err error) {
	reply, err := c.Ask(r, payload, files...)
	if err == nil {
		p, _, err = vhostmsg.Decode[P](reply)
	}
	return p, err
}

// RAM implements Transport.
func (c *Conn) RAM() []byte { return c.ram }

// Addr implements Transport.
func (c *Conn) Addr(offset uint64) uint64 { return ramAddr + offset }

// Window implements Transport.
func (c *Conn) Window() []byte { return c.window.bytes }

// Mappings returns the number of blobs in the window.
func (c *Conn) Mappings() int { return c.window.count() }

// Features implements Transport.
func (c *Conn) Features() uint64 {
	if c.options.NoWindow {
		return c.offered &^ (virtiogpu.FeatureResourceBlob | virtiogpu.FeatureContextInit)
	}
	return c.offered
}

// QueueSize implements Transport, with the sizes of QEMU's GPU devices.
func (c *Conn) QueueSize(queue int) uint16 { return [...]uint16{256, 16}[queue] }

// Kick implements Transport.
func (c *Conn) Kick(queue int) { c.kicks[queue].Signal() }

// Config implements Transport.
func (c *Conn) Config() (config virtiogpu.Config, err error) {
	header := vhostmsg.Config{Size: uint32(virtiogpu.Size[virtiogpu.Config]())}
	reply, err := c.Ask(vhostmsg.GetConfig, virtiogpu.Append(vhostmsg.Encode(header), config))
	if err != nil {
		return config, err
	}
	_, space, err := vhostmsg.Decode[vhostmsg.Config](reply)
	virtiogpu.Decode(space, &config)
	return config, err
}

// Close hangs up and frees guest RAM and the window, which nobody may touch again.
func (c *Conn) Close() error {
	err := c.conn.Close()
	c.lose()
	c.Screen.detach()
	if c.window.channel != nil {
		_ = c.window.channel.Close()
	}
	unixfd.Close(c.calls[0], c.calls[1], c.ramFile)
	c.workers.Wait()
	for i, k := range c.kicks {
		k.Close()
		c.kicks[i] = nil
	}
	c.window.release()
	unixfd.Unmap(c.ram)
	c.ram = nil
	return err
}
