package executor

import (
	"errors"
	"fmt"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
	"github.com/nereid-gpu/nereid/internal/render/executor/ring"
)

// replyWindow is where a channel's next reply goes.
type replyWindow struct {
	blob *Blob
	room []byte
	size uint32
	// written says that the guest may be waiting for head.
	written bool
}

// Room gives what is left of the window.
func (w *replyWindow) Room() []byte { return w.room }

// Advance moves past a reply of n bytes.
func (w *replyWindow) Advance(n int) {
	w.room = w.room[n:]
	w.written = true
}

// set selects a window of b, which it holds until the next set.
func (w *replyWindow) set(b *Blob, room []byte) {
	if b != w.blob {
		w.blob.Drop()
		if w.blob = b; b != nil {
			b.Hold()
		}
	}
	w.room, w.size = room, uint32(len(room))
}

// Answer writes a transport command's reply, if the guest asked for one.
func Answer[R transport.Reply](ch *Channel, h transport.Header, result uint32, body R) error {
	w := &ch.reply
	if !h.WantsReply() {
		return nil
	}
	if need := transport.ReplySize[R](); len(w.room) < need {
		return fmt.Errorf("its reply takes %d bytes and the reply window has %d left", need, len(w.room))
	}
	w.Advance(len(transport.AppendReply(w.room[:0], h.Type, result, body)))
	return nil
}

// ReplyRoom gives the number of bytes that are left in the reply window.
func (ch *Channel) ReplyRoom() int { return len(ch.reply.room) }

// Result answers a transport command whose reply is only its status.
func (ch *Channel) Result(h transport.Header, hr d3d.HRESULT) error {
	return Answer(ch, h, uint32(hr), transport.Result{})
}

// Refusal says what to do about err, the reason why a command that the context
// can survive was not carried out: nil once it is logged, or err itself if the
// command has only to wait.
func (ch *Channel) Refusal(h transport.Header, err error) error {
	if errors.Is(err, dispatch.ErrMustWait) || errors.Is(err, ring.ErrStopped) {
		return err
	}
	ch.s.complain(h.Type, err)
	return nil
}

// Refuse fails a command with the HRESULT in err, or else E_INVALIDARG.
func (ch *Channel) Refuse(h transport.Header, err error) error {
	if err := ch.Refusal(h, err); err != nil {
		return err
	}
	return ch.Result(h, StatusOf(err))
}

// StatusOf gives the HRESULT with which a command fails for err.
func StatusOf(err error) d3d.HRESULT {
	if failure, ok := errors.AsType[d3d.Error](err); ok {
		return d3d.HRESULT(failure)
	}
	if errors.Is(err, dispatch.ErrTooManyObjects) {
		return d3d.E_OUTOFMEMORY
	}
	return d3d.E_INVALIDARG
}
