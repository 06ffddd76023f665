package executor

import (
	"errors"
	"fmt"
	"slices"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/executor/ring"
)

// transport executes the transport command at the start of buf, which is well
// framed, and returns its size. After dispatch.ErrMustWait it has done nothing
// and is to be tried again. Any other error is fatal.
func (ch *Channel) transport(buf []byte) (int, error) {
	h := transport.HeaderOf(buf)
	cmd := buf[:h.Size]
	if err := ch.route(h, cmd); err != nil {
		return 0, fmt.Errorf("%v: %w", h.Type, err)
	}
	if h.Type != transport.TypeRingNotify {
		ch.counted++
	}
	if ch.s.recorder.active() {
		ch.recordTransport(h, cmd)
	}
	return len(cmd), nil
}

// With decodes a command's body for its handler.
func With[C any, B transport.Body](ch C, h transport.Header, cmd []byte, handle func(C, transport.Header, B) error) error {
	body, err := transport.Decode[B](cmd)
	if err != nil {
		return err
	}
	return handle(ch, h, body)
}

func (ch *Channel) route(h transport.Header, cmd []byte) error {
	if !h.Type.AllowedOn(ch.kind()) {
		return errors.New("not allowed on this channel")
	}
	switch h.Type {
	case transport.TypeSetReplyStream:
		return With(ch, h, cmd, (*Channel).setReplyStream)
	case transport.TypeExecuteStream:
		return With(ch, h, cmd, (*Channel).executeStream)
	case transport.TypeRelease:
		return ch.release(h, cmd)
	case transport.TypeQueryInterface:
		return ch.queryInterface(h, cmd)
	case transport.TypeEventRegister:
		return With(ch, h, cmd, (*Channel).eventRegister)
	case transport.TypeEventArm:
		return With(ch, h, cmd, (*Channel).eventArm)
	case transport.TypeEventRelease:
		return With(ch, h, cmd, (*Channel).eventRelease)
	case transport.TypeRingCreate:
		return With(ch, h, cmd, (*Channel).ringCreate)
	case transport.TypeRingDestroy:
		return With(ch, h, cmd, (*Channel).ringDestroy)
	case transport.TypeRingNotify:
		return With(ch, h, cmd, (*Channel).ringNotify)
	case transport.TypeRingWriteExtra:
		return With(ch, h, cmd, (*Channel).ringWriteExtra)
	case transport.TypeRingWaitSeqno:
		return With(ch, h, cmd, (*Channel).ringWaitSeqno)
	case transport.TypeSubmitVQSeqno:
		return With(ch, h, cmd, (*Channel).submitVQSeqno)
	case transport.TypeWaitVQSeqno:
		return With(ch, h, cmd, (*Channel).waitVQSeqno)
	case transport.TypeWaitPeer:
		return With(ch, h, cmd, (*Channel).waitPeer)
	}
	return ch.offer(h, cmd, cmd)
}

// offer gives a command to the API whose objects it names. The first API is asked last, and refuses what is nobody's.
func (ch *Channel) offer(h transport.Header, head, whole []byte) error {
	for _, w := range slices.Backward(ch.workers) {
		if err := w.Serve(h, head, whole); !errors.Is(err, ErrOtherAPI) {
			return err
		}
	}
	return ch.decline(h, head)
}

// decline answers a command that no API has taken, in a way that the guest survives.
func (ch *Channel) decline(h transport.Header, cmd []byte) error {
	switch h.Type {
	case transport.TypeMap:
		ch.s.complain(h.Type, ErrOtherAPI)
		return Answer(ch, h, uint32(d3d.E_INVALIDARG), transport.MapReply{Cookie: transport.NoCookie})
	case transport.TypeUnmap, transport.TypeRegisterFence:
		return ch.Refuse(h, ErrOtherAPI)
	case transport.TypeGateWait:
		return With(ch, h, cmd, (*Channel).FailGate)
	case transport.TypeCreateHeap, transport.TypeBindBuffer:
		return ch.Result(h, d3d.E_NOTIMPL)
	case transport.TypeGetShaderIdentifier:
		return Answer(ch, h, uint32(d3d.E_INVALIDARG), transport.ShaderIdentifier{})
	}
	return errors.New("there is no such command")
}

func (ch *Channel) setReplyStream(_ transport.Header, c transport.SetReplyStream) error {
	b, room, err := ch.Window(c.ResourceID, c.Offset, uint64(c.Size))
	if err == nil {
		ch.reply.set(b, room)
	}
	return err
}

func (ch *Channel) executeStream(_ transport.Header, c transport.ExecuteStream) error {
	if ch.depth > 0 {
		return errors.New("one stream cannot execute another")
	}
	b, stream, err := ch.Window(c.ResourceID, c.Offset, uint64(c.Size))
	if err != nil {
		return err
	}
	defer b.Hold().Drop()
	ch.depth++
	defer func() { ch.depth-- }()
	return ch.run(ring.Flat(stream))
}

func (ch *Channel) ringCreate(_ transport.Header, c transport.RingCreate) error {
	return ch.s.createRing(ch, c)
}

func (ch *Channel) ringDestroy(_ transport.Header, c transport.RingDestroy) error {
	return ch.s.destroyRing(c.RingID)
}

func (ch *Channel) ringNotify(_ transport.Header, c transport.RingNotify) error {
	ch.s.Rings.Notify(c.RingID)
	return nil
}

func (ch *Channel) ringWriteExtra(_ transport.Header, c transport.RingWriteExtra) error {
	return ch.s.Rings.WriteExtra(c)
}

func (ch *Channel) ringWaitSeqno(_ transport.Header, c transport.RingWaitSeqno) error {
	return ch.Block(func() error { return ch.s.Rings.WaitHead(c) })
}

func (ch *Channel) submitVQSeqno(_ transport.Header, c transport.SubmitVQSeqno) error {
	return ch.s.Rings.SubmitVQ(c)
}

func (ch *Channel) waitVQSeqno(_ transport.Header, c transport.WaitVQSeqno) error {
	return ch.Block(func() error { return ch.ring.WaitVQ(c) })
}

func (ch *Channel) waitPeer(_ transport.Header, c transport.WaitPeer) error {
	return ch.Block(func() error { return ch.ring.WaitPeer(c) })
}

func (ch *Channel) eventRegister(_ transport.Header, c transport.EventRegister) error {
	ch.s.Events.register(c.Token)
	return nil
}

func (ch *Channel) eventRelease(_ transport.Header, c transport.EventRelease) error {
	ch.s.Events.release(c.Token)
	return nil
}

func (ch *Channel) eventArm(h transport.Header, c transport.EventArm) error {
	if !ch.s.Events.arm(c) {
		return ch.Result(h, d3d.E_FAIL)
	}
	return ch.Result(h, d3d.S_OK)
}

// FailGate fails a gate as an arm does, so that no fence is left waiting for it.
func (ch *Channel) FailGate(h transport.Header, c transport.GateWait) error {
	return ch.eventArm(h, transport.EventArm{Timeline: c.Timeline})
}
