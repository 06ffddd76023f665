package vhostuser

import (
	"fmt"
	"math"

	"github.com/nereid-gpu/nereid/internal/proto/vhostmsg"
	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/proto/vring"
	"github.com/nereid-gpu/nereid/internal/sys/eventfd"
	"github.com/nereid-gpu/nereid/virtqueue"
)

func (s *session) ring(index uint64) (*ring, error) {
	if index >= uint64(len(s.rings)) {
		return nil, fmt.Errorf("there is no queue %d: a GPU has two, so give QEMU num_vqs=2", index)
	}
	return &s.rings[index], nil
}

func (s *session) decodeState(payload []byte) (*ring, vhostmsg.VringState, error) {
	state, _, err := vhostmsg.Decode[vhostmsg.VringState](payload)
	if err != nil {
		return nil, state, err
	}
	r, err := s.ring(uint64(state.Index))
	return r, state, err
}

func (s *session) setVringState(m *vhostmsg.Message) error {
	r, state, err := s.decodeState(m.Payload)
	if err != nil {
		return err
	}
	if state.Num > math.MaxUint16 && m.Request == vhostmsg.SetVringNum {
		return fmt.Errorf("queue size %d is too large", state.Num)
	}
	switch m.Request {
	case vhostmsg.SetVringNum:
		r.size = uint16(state.Num)
	case vhostmsg.SetVringBase:
		// QEMU's test device never announces a reset. A pause comes back with
		// the base that was reported, and a reset comes back with 0.
		if r.queue != nil && uint16(state.Num) != r.base {
			s.reset()
		}
		r.base = uint16(state.Num)
	case vhostmsg.SetVringEnable:
		r.enabled = state.Num != 0
		s.update(r)
	}
	return nil
}

func (s *session) setVringAddr(payload []byte) error {
	addr, _, err := vhostmsg.Decode[vhostmsg.VringAddr](payload)
	if err != nil {
		return err
	}
	r, err := s.ring(uint64(addr.Index))
	if err == nil {
		r.addr = addr
	}
	return err
}

func (s *session) setVringEvent(m *vhostmsg.Message) error {
	arg, _, err := vhostmsg.Decode[uint64](m.Payload)
	if err != nil {
		return err
	}
	r, err := s.ring(arg &^ vhostmsg.VringNoFD)
	if err != nil {
		return err
	}
	var event *eventfd.Event
	if arg&vhostmsg.VringNoFD == 0 || m.Request == vhostmsg.SetVringKick {
		f, err := m.TakeFile()
		if err != nil {
			return err
		}
		if event, err = eventfd.Adopt(f); err != nil {
			return err
		}
	}
	switch m.Request {
	case vhostmsg.SetVringCall:
		r.setCall(event)
	case vhostmsg.SetVringErr:
		r.setFault(event)
	default:
		r.setKick(event)
		r.enabled = r.enabled || s.features&vhostmsg.FeatureProtocol == 0
		s.update(r)
	}
	return nil
}

// getVringBase stops a ring. Chains in flight stay with the device, and are
// returned if the ring resumes.
func (s *session) getVringBase(payload []byte) ([]byte, error) {
	r, state, err := s.decodeState(payload)
	if err != nil {
		return nil, err
	}
	r.setKick(nil)
	s.update(r)
	state.Num = uint32(r.base)
	return vhostmsg.Encode(state), nil
}

// update starts or stops a ring's worker, as the ring's state demands.
func (s *session) update(r *ring) {
	if r.kick == nil || !r.enabled {
		r.halt()
	} else if r.worker == nil {
		// The request is not refused: the ring's place is the guest's choice, and
		// QEMU 11.1 does not recover from a start that fails.
		if err := s.start(r); err != nil {
			s.log.Error("a queue cannot start", "queue", r.name, "error", err)
			r.reportFault()
		}
	}
	s.noteRunning()
	r.release()
}

func (s *session) start(r *ring) error {
	s.cancelTransfer()
	for feature, d := range unservedFeatures {
		if s.features&feature != 0 {
			s.diagnose(d)
			return nil
		}
	}
	desc, ok1 := s.guestAddr(r.addr.Desc)
	avail, ok2 := s.guestAddr(r.addr.Avail)
	used, ok3 := s.guestAddr(r.addr.Used)
	if !ok1 || !ok2 || !ok3 {
		s.diagnose(unsharedRAM)
		return nil
	}
	// Firmware declines blobs on any QEMU, so blame only one that has no window.
	if s.features&virtiogpu.FeatureResourceBlob == 0 && !s.askedSize {
		s.diagnose(noBlobs)
	}

	cfg := virtqueue.Config{Size: r.size, Desc: desc, Avail: avail, Used: used, EventIdx: s.features&vring.FeatureEventIdx != 0}
	if r.queue != nil && cfg != r.cfg && r.used {
		s.reset()
	}
	if r.queue == nil || cfg != r.cfg {
		q, err := virtqueue.New(s.dev.Memory(), cfg, r.base, r.interrupt)
		if err != nil {
			return err
		}
		r.queue, r.cfg, r.used = q, cfg, false
		if err := s.flights.adopt(r); err != nil {
			return err
		}
	}
	return r.prepare(s.log)
}
