package d3d11

import (
	"errors"
	"fmt"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
	"github.com/nereid-gpu/nereid/internal/render/executor/ring"
)

// transport executes the transport command at the start of buf, which is well
// framed, and returns its size. After dispatch.ErrMustWait it has done nothing
// and is to be tried again. Any other error is fatal.
func (ch *channel) transport(buf []byte) (int, error) {
	h := transport.HeaderOf(buf)
	cmd := buf[:h.Size]
	var err error
	switch {
	case h.Type == transport.TypeUpdate:
		err = ch.update(h, cmd, cmd)
	case h.Type != transport.TypeUnmap || h.WantsReply() || !ch.rewrite(transport.UnmapOf(cmd)):
		err = ch.route(h, cmd)
	}
	if err != nil {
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

// with decodes a command's body for its handler.
func with[B transport.Body](ch *channel, h transport.Header, cmd []byte, handle func(*channel, transport.Header, B) error) error {
	body, err := transport.Decode[B](cmd)
	if err != nil {
		return err
	}
	return handle(ch, h, body)
}

func (ch *channel) route(h transport.Header, cmd []byte) error {
	if !h.Type.AllowedOn(ch.kind()) {
		return errors.New("not allowed on this channel")
	}
	switch h.Type {
	case transport.TypeUnmap:
		return with(ch, h, cmd, (*channel).unmap)
	case transport.TypeMap:
		return with(ch, h, cmd, (*channel).mapResource)
	case transport.TypeSetReplyStream:
		return with(ch, h, cmd, (*channel).setReplyStream)
	case transport.TypeExecuteStream:
		return with(ch, h, cmd, (*channel).executeStream)
	case transport.TypeRelease:
		return ch.release(h, cmd)
	case transport.TypeQueryInterface:
		return ch.queryInterface(h, cmd)
	case transport.TypeExportBlob:
		return with(ch, h, cmd, (*channel).exportBlob)
	case transport.TypeOpenResource:
		return with(ch, h, cmd, (*channel).openResource)
	case transport.TypeEventRegister:
		return with(ch, h, cmd, (*channel).eventRegister)
	case transport.TypeEventArm:
		return with(ch, h, cmd, (*channel).eventArm)
	case transport.TypeEventRelease:
		return with(ch, h, cmd, (*channel).eventRelease)
	case transport.TypeRegisterQuery:
		return with(ch, h, cmd, (*channel).registerQuery)
	case transport.TypeUnregisterQuery:
		return with(ch, h, cmd, (*channel).unregisterQuery)
	case transport.TypeRegisterFence:
		return with(ch, h, cmd, (*channel).registerFence)
	case transport.TypeRingCreate:
		return with(ch, h, cmd, (*channel).ringCreate)
	case transport.TypeRingDestroy:
		return with(ch, h, cmd, (*channel).ringDestroy)
	case transport.TypeRingNotify:
		return with(ch, h, cmd, (*channel).ringNotify)
	case transport.TypeRingWriteExtra:
		return with(ch, h, cmd, (*channel).ringWriteExtra)
	case transport.TypeRingWaitSeqno:
		return with(ch, h, cmd, (*channel).ringWaitSeqno)
	case transport.TypeSubmitVQSeqno:
		return with(ch, h, cmd, (*channel).submitVQSeqno)
	case transport.TypeWaitVQSeqno:
		return with(ch, h, cmd, (*channel).waitVQSeqno)
	case transport.TypeWaitPeer:
		return with(ch, h, cmd, (*channel).waitPeer)

	// The capset offers neither Direct3D 12 nor external buffers.
	case transport.TypeGateWait:
		return with(ch, h, cmd, (*channel).gateWait)
	case transport.TypeCreateHeap, transport.TypeBindBuffer:
		return ch.result(h, d3d.E_NOTIMPL)
	case transport.TypeGetShaderIdentifier:
		return answer(&ch.reply, h, uint32(d3d.E_INVALIDARG), transport.ShaderIdentifier{})
	}
	return errors.New("there is no such command")
}

func (ch *channel) result(h transport.Header, hr d3d.HRESULT) error {
	return answer(&ch.reply, h, uint32(hr), transport.Result{})
}

// refusal says what to do about err, the reason why a command that the context
// can survive was not carried out: nil once it is logged, or err itself if the
// command has only to wait.
func (ch *channel) refusal(h transport.Header, err error) error {
	if errors.Is(err, dispatch.ErrMustWait) || errors.Is(err, ring.ErrStopped) {
		return err
	}
	ch.s.complain(h.Type, err)
	return nil
}

// refuse fails a command with the HRESULT in err, or else E_INVALIDARG.
func (ch *channel) refuse(h transport.Header, err error) error {
	if err := ch.refusal(h, err); err != nil {
		return err
	}
	return ch.result(h, statusOf(err))
}

func statusOf(err error) d3d.HRESULT {
	if failure, ok := errors.AsType[d3d.Error](err); ok {
		return d3d.HRESULT(failure)
	}
	if errors.Is(err, dispatch.ErrTooManyObjects) {
		return d3d.E_OUTOFMEMORY
	}
	return d3d.E_INVALIDARG
}

func (ch *channel) setReplyStream(_ transport.Header, c transport.SetReplyStream) error {
	b, room, err := ch.window(c.ResourceID, c.Offset, uint64(c.Size))
	if err == nil {
		ch.reply.set(b, room)
	}
	return err
}

func (ch *channel) executeStream(_ transport.Header, c transport.ExecuteStream) error {
	if ch.depth > 0 {
		return errors.New("one stream cannot execute another")
	}
	b, stream, err := ch.window(c.ResourceID, c.Offset, uint64(c.Size))
	if err != nil {
		return err
	}
	defer b.hold().drop()
	ch.depth++
	defer func() { ch.depth-- }()
	return ch.run(ring.Flat(stream))
}

func (ch *channel) ringCreate(_ transport.Header, c transport.RingCreate) error {
	return ch.s.createRing(ch, c)
}

func (ch *channel) ringDestroy(_ transport.Header, c transport.RingDestroy) error {
	return ch.s.rings.Destroy(c.RingID)
}

func (ch *channel) ringNotify(_ transport.Header, c transport.RingNotify) error {
	ch.s.rings.Notify(c.RingID)
	return nil
}

func (ch *channel) ringWriteExtra(_ transport.Header, c transport.RingWriteExtra) error {
	return ch.s.rings.WriteExtra(c)
}

func (ch *channel) ringWaitSeqno(_ transport.Header, c transport.RingWaitSeqno) error {
	return ch.block(func() error { return ch.s.rings.WaitHead(c) })
}

func (ch *channel) submitVQSeqno(_ transport.Header, c transport.SubmitVQSeqno) error {
	return ch.s.rings.SubmitVQ(c)
}

func (ch *channel) waitVQSeqno(_ transport.Header, c transport.WaitVQSeqno) error {
	return ch.block(func() error { return ch.ring.WaitVQ(c) })
}

func (ch *channel) waitPeer(_ transport.Header, c transport.WaitPeer) error {
	return ch.block(func() error { return ch.ring.WaitPeer(c) })
}

func (ch *channel) eventRegister(_ transport.Header, c transport.EventRegister) error {
	ch.s.events.register(c.Token)
	return nil
}

func (ch *channel) eventRelease(_ transport.Header, c transport.EventRelease) error {
	ch.s.events.release(c.Token)
	return nil
}

func (ch *channel) eventArm(h transport.Header, c transport.EventArm) error {
	if !ch.s.events.arm(c) {
		return ch.result(h, d3d.E_FAIL)
	}
	return ch.result(h, d3d.S_OK)
}

// gateWait fails as an arm does, so that no fence is left waiting for it.
func (ch *channel) gateWait(h transport.Header, c transport.GateWait) error {
	return ch.eventArm(h, transport.EventArm{Timeline: c.Timeline})
}
