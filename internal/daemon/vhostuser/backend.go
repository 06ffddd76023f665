// Package vhostuser serves a device to QEMU as a vhost-user back end.
//
// One goroutine serves the control socket and owns the session's state. QEMU
// blocks its main loop on that socket, so the goroutine never waits for anything
// that waits for QEMU: not the window, and not the display.
package vhostuser

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/daemon/display"
	"github.com/nereid-gpu/nereid/internal/proto/vhostmsg"
	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/proto/vring"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/virtqueue"
)

// protocolFeatures leaves out CONFIGURE_MEM_SLOTS, with which stock QEMU 11.1 aborts
// at the 512th blob and crashes on a reset. It is offered only through
// SHMEM_IN_PLACE, which that QEMU does not know.
const protocolFeatures = vhostmsg.ProtocolMQ | vhostmsg.ProtocolReplyAck | vhostmsg.ProtocolBackendReq |
	vhostmsg.ProtocolConfig | vhostmsg.ProtocolBackendSendFD | vhostmsg.ProtocolResetDevice | vhostmsg.ProtocolShmem |
	vhostmsg.ProtocolShmemInPlace | vhostmsg.ProtocolLogShmFD | vhostmsg.ProtocolDeviceState

// Device is what a back end needs of a *device.Device.
type Device interface {
	Memory() *virtqueue.Memory
	Features() uint64
	SetDriverFeatures(uint64)
	HostMemory() uint64
	ReadConfig() []byte
	WriteConfig(offset uint32, data []byte)
	SetWindow(device.Window)
	SetDisplay(device.Display)
	Control(device.Command)
	Cursor(device.Command)
	Pause()
	Resume()
	Reset()
	Save(context.Context, io.Writer, device.Queues) error
	Restore(context.Context, io.Reader, device.Queues) error
	Remap() error
}

// session is one front end's connection.
type session struct {
	conn *net.UnixConn
	dev  Device
	log  *slog.Logger

	features   uint64
	protocol   uint64
	regions    []vhostmsg.MemRegion
	rings      [2]ring
	running    bool // some ring is
	window     *window
	consoles   *display.Consoles
	display    *display.Conn
	askedSize  bool // the front end has asked for the window's size
	dirtyLog   []byte
	logFailure error     // fails the next save, since QEMU takes any reply to SET_LOG_BASE for a yes
	transfer   *transfer // from SET_DEVICE_STATE_FD until it has ended
	flights    flights
	tableDue   *time.Timer
	told       sync.Map // of diagnosis
}

// Options are a back end's settings.
type Options struct {
	Display display.Options
}

// Serve is Options.Serve with no options.
func Serve(ctx context.Context, conn *net.UnixConn, dev Device, log *slog.Logger) error {
	return Options{}.Serve(ctx, conn, dev, log)
}

// Serve serves dev to the front end on conn until it goes away or ctx ends, and
// then returns nil; an error means that the peer does not speak vhost-user. It
// closes conn, and leaves dev reset and ready for another front end.
func (o Options) Serve(ctx context.Context, conn *net.UnixConn, dev Device, log *slog.Logger) error {
	s := &session{conn: conn, dev: dev, log: log, consoles: display.NewConsoles(o.Display, log)}
	s.rings[0].name, s.rings[0].handle = "control", dev.Control
	s.rings[1].name, s.rings[1].handle = "cursor", dev.Cursor
	s.rings[0].diagnose, s.rings[1].diagnose = s.diagnoseAddresses, s.diagnoseAddresses
	s.flights.rings = &s.rings
	defer s.close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	for {
		err := s.serveOne()
		switch {
		case err == nil:
		case ctx.Err() != nil, errors.Is(err, io.EOF), errors.Is(err, syscall.EPIPE), errors.Is(err, syscall.ECONNRESET):
			return nil
		default:
			return fmt.Errorf("vhost-user: %w", err)
		}
	}
}

func (s *session) close() {
	s.settleTable()
	s.reset()
	s.setWindow(nil)
	s.setDisplay(nil)
	for i := range s.rings {
		s.rings[i].close()
	}
	s.setDirtyLog(nil)
	_ = s.dev.Memory().Close()
	_ = s.conn.Close()
}

func (s *session) serveOne() error {
	m, err := vhostmsg.Read(s.conn)
	if err != nil {
		return err
	}
	defer m.Close()
	if m.Flags&3 != vhostmsg.FlagVersion {
		return fmt.Errorf("message %d has version %d instead of 1", m.Request, m.Flags&3)
	}
	s.log.Debug("vhost-user request", "request", m.Request, "bytes", len(m.Payload), "files", len(m.Files))
	if m.Request == vhostmsg.SetDeviceStateFD {
		return s.answerTransfer(m)
	}
	reply, err := s.query(&m)
	if !errors.Is(err, errNotQuery) {
		if err != nil {
			// An empty reply is the protocol's way to refuse a query.
			s.log.Warn("refused a vhost-user request", "request", m.Request, "error", err)
		}
		return vhostmsg.Reply(s.conn, m, reply)
	}
	if err = s.command(&m); err != nil {
		s.log.Warn("refused a vhost-user request", "request", m.Request, "error", err)
	}
	return vhostmsg.Ack(s.conn, m, err == nil)
}

var errNotQuery = errors.New("not a query")

// query handles the requests that always get a reply.
func (s *session) query(m *vhostmsg.Message) ([]byte, error) {
	switch m.Request {
	case vhostmsg.GetFeatures:
		return vhostmsg.Encode(s.dev.Features() | vhostmsg.FeatureProtocol | vhostmsg.FeatureLogAll |
			vring.FeatureVersion1 | vring.FeatureIndirectDesc | vring.FeatureEventIdx), nil
	case vhostmsg.GetProtocolFeatures:
		return vhostmsg.Encode(protocolFeatures), nil
	case vhostmsg.GetQueueNum:
		return vhostmsg.Encode(uint64(len(s.rings))), nil
	case vhostmsg.GetMaxMemSlots:
		return vhostmsg.Encode(uint64(maxMemSlots)), nil
	case vhostmsg.GetShmemConfig:
		s.askedSize = true
		c := vhostmsg.ShmemConfig{Count: 1}
		c.Sizes[virtiogpu.ShmHostVisible] = s.dev.HostMemory()
		return vhostmsg.Encode(c), nil
	case vhostmsg.GetConfig:
		c, data, err := decodeConfig(m.Payload)
		if err != nil {
			return nil, err
		}
		clear(data)
		if space := s.dev.ReadConfig(); uint64(c.Offset) < uint64(len(space)) {
			copy(data, space[c.Offset:])
		}
		return m.Payload, nil
	case vhostmsg.GetVringBase:
		return s.getVringBase(m.Payload)
	case vhostmsg.SetLogBase:
		return nil, s.setLogBase(m)
	case vhostmsg.CheckDeviceState:
		return s.checkTransfer()
	}
	return nil, errNotQuery
}

// command handles the requests that get an acknowledgement at most.
func (s *session) command(m *vhostmsg.Message) error {
	switch m.Request {
	case vhostmsg.SetOwner:
		return nil
	case vhostmsg.SetProtocolFeatures:
		var err error
		s.protocol, _, err = vhostmsg.Decode[uint64](m.Payload)
		return err
	case vhostmsg.ResetOwner, vhostmsg.ResetDevice:
		s.reset()
		return nil
	case vhostmsg.SetFeatures:
		return s.setFeatures(m.Payload)
	case vhostmsg.SetMemTable:
		return s.setMemTable(m)
	case vhostmsg.AddMemReg:
		return s.addMemRegion(m)
	case vhostmsg.RemMemReg:
		return s.removeMemRegion(m.Payload)
	case vhostmsg.SetConfig:
		c, data, err := decodeConfig(m.Payload)
		if err == nil {
			s.dev.WriteConfig(c.Offset, data)
		}
		return err
	case vhostmsg.SetBackendReqFD:
		c, err := takeSocket(m)
		if err == nil {
			s.cancelTransfer()
			s.setWindow(newWindow(c, s.running, s.inPlace()))
		}
		return err
	case vhostmsg.GPUSetSocket:
		c, err := takeSocket(m)
		if err == nil {
			s.setDisplay(s.consoles.Connect(c))
			s.rings[0].resetsAnnounced, s.rings[1].resetsAnnounced = true, true
		}
		return err
	case vhostmsg.SetVringNum, vhostmsg.SetVringBase, vhostmsg.SetVringEnable:
		return s.setVringState(m)
	case vhostmsg.SetVringAddr:
		return s.setVringAddr(m.Payload)
	case vhostmsg.SetVringKick, vhostmsg.SetVringCall, vhostmsg.SetVringErr:
		return s.setVringEvent(m)
	}
	return errors.ErrUnsupported
}

func decodeConfig(payload []byte) (vhostmsg.Config, []byte, error) {
	c, data, err := vhostmsg.Decode[vhostmsg.Config](payload)
	if err == nil && uint64(c.Size) != uint64(len(data)) {
		err = fmt.Errorf("%d bytes of configuration came instead of %d", len(data), c.Size)
	}
	return c, data, err
}

func takeSocket(m *vhostmsg.Message) (*net.UnixConn, error) {
	f, err := m.TakeFile()
	if err != nil {
		return nil, err
	}
	return unixfd.Conn(f)
}

// setFeatures accepts bits that were never offered, because QEMU 11.1's GPU
// devices pass on whatever ring features the guest took from QEMU itself.
func (s *session) setFeatures(payload []byte) (err error) {
	s.expectTable()
	logged := s.features&vhostmsg.FeatureLogAll != 0
	s.features, _, err = vhostmsg.Decode[uint64](payload)
	if logged && s.features&vhostmsg.FeatureLogAll == 0 {
		s.setDirtyLog(nil)
	}
	s.dev.SetDriverFeatures(s.features)
	return err
}

// inPlace reports whether the front end is a QEMU with Nereid's patches.
func (s *session) inPlace() bool { return s.protocol&vhostmsg.ProtocolShmemInPlace != 0 }

func (s *session) setWindow(w *window) {
	old := s.window
	if s.window = w; w == nil {
		s.dev.SetWindow(nil)
	} else {
		s.dev.SetWindow(w)
	}
	old.close()
}

// setDisplay is the only place that closes a display socket, and QEMU has let go
// of it by then: QEMU 11.1 logs errors without end on one that closes under it.
func (s *session) setDisplay(d *display.Conn) {
	old := s.display
	if s.display = d; d == nil {
		s.dev.SetDisplay(nil)
	} else {
		s.dev.SetDisplay(d)
	}
	if old != nil {
		_ = old.Close()
	}
}

// reset drops the rings first, so that nothing the device does while it forgets
// its state can reach them.
func (s *session) reset() {
	s.cancelTransfer()
	s.flights.forget()
	for i := range s.rings {
		s.rings[i].halt()
		s.rings[i].queue = nil
	}
	s.noteRunning()
	s.window.setState(windowReset)
	s.dev.Reset()
}

// noteRunning tells the device and the window when the first ring has started or
// the last has stopped.
func (s *session) noteRunning() {
	running := s.rings[0].worker != nil || s.rings[1].worker != nil
	switch {
	case running == s.running:
	case running:
		s.window.setState(windowRunning)
		s.dev.Resume()
	default:
		s.window.setState(windowStopped)
		s.dev.Pause()
	}
	s.running = running
}
