package d3d11

import (
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/executor"
)

// channel is the Direct3D 11 part of one ring, or of the context channel.
type channel struct {
	*executor.Channel
	s       *session
	context knownContext
	copies  recentCopies
	// ended has the queries whose End is queued but has not been made.
	ended []*query
	// written has the data of the UNMAPs in a deferred context's run.
	written []byte
}

// NewWorker returns the Direct3D 11 part of a channel.
func (s *session) NewWorker(ch *executor.Channel) executor.Worker { return &channel{Channel: ch, s: s} }

// Forget drops the device context that was looked up last.
func (ch *channel) Forget() { ch.context.id = 0 }

// Queue queues a run of draw calls, and of the UNMAPs, UPDATEs, Begins and Ends that come between them.
func (ch *channel) Queue(buf []byte) int {
	querying := ch.s.attend()
	n := ch.queueRun(buf)
	if n > 0 && querying != nil {
		querying.queries.quiet.Store(false)
	}
	if len(ch.ended) > 0 {
		ch.awaitEnded()
	}
	if executor.StartsWhole(buf[n:]) && mayReplaceBuffers(transport.HeaderOf(buf[n:]).Type) {
		ch.copies = recentCopies{}
	}
	return n
}

// mayReplaceBuffers picks out the commands during which any dynamic buffer may be discarded, by a
// command list or by another ring, or its id be given to another.
func mayReplaceBuffers(t transport.Type) bool {
	if t.IsTransport() {
		return t != transport.TypeUnmap && t != transport.TypeUpdate && t != transport.TypeMap && t != transport.TypeSetReplyStream
	}
	return t == opExecuteCommandList || t == opFinishCommandList || t == opSetEventOnCompletion || t == opAcquireSync
}

var (
	opBegin              = new(msg.ID3D11DeviceContext_Begin).Op()
	opEnd                = new(msg.ID3D11DeviceContext_End).Op()
	opExecuteCommandList = new(msg.ID3D11DeviceContext_ExecuteCommandList).Op()
	opFinishCommandList  = new(msg.ID3D11DeviceContext_FinishCommandList).Op()
)

func (ch *channel) queueRun(buf []byte) (n int) {
	calls := ch.Stream()
	for {
		n += calls.QueueDirect(buf[n:])
		if !executor.StartsWhole(buf[n:]) {
			return n
		}
		h := transport.HeaderOf(buf[n:])
		cmd := buf[n:][:h.Size]
		switch {
		case h.Flags != 0:
			return n
		case h.Type == transport.TypeUnmap:
			switch ch.queueUnmap(transport.UnmapOf(cmd)) {
			case unmapLeft:
				return n
			case unmapInRun:
				n += ch.queueDeferred(buf[n:], len(cmd))
				continue
			}
		case h.Type == transport.TypeUpdate && ch.queueUpdate(h, cmd):
		case (h.Type == opBegin || h.Type == opEnd) && ch.queueQuery(h, cmd[transport.HeaderSize:]):
		default:
			return n
		}
		ch.Count(1)
		n += len(cmd)
	}
}

// queueDeferred goes on with a run on a deferred context, whose first n bytes are an UNMAP that has
// been queued. The journal takes the whole run at once, since it would otherwise cost a fifth of it.
func (ch *channel) queueDeferred(buf []byte, n int) int {
	const size = transport.UnmapSize
	calls, id, recorder, unmaps := ch.Stream(), ch.context.id, ch.context.recorder, 1
	for ; ; n, unmaps = n+size, unmaps+1 {
		if n += calls.QueueOn(d3d.ID(id), buf[n:]); len(buf)-n < size {
			break
		}
		cmd := buf[n:][:size]
		h, c := transport.HeaderOf(cmd), transport.UnmapOf(cmd)
		if h.Type != transport.TypeUnmap || h.Flags != 0 || int(h.Size) != size || c.ContextID != id || ch.queueUnmap(c) != unmapInRun {
			break
		}
	}
	ch.s.history.recordRun(recorder, buf[:n], ch.written)
	ch.Count(unmaps)
	ch.written = ch.written[:0]
	return n
}

// Serve executes the transport commands that name Direct3D 11's objects.
func (ch *channel) Serve(h transport.Header, cmd, whole []byte) error {
	switch h.Type {
	case transport.TypeUpdate:
		return ch.update(h, cmd, whole)
	case transport.TypeUnmap:
		return executor.With(ch, h, cmd, (*channel).unmap)
	case transport.TypeMap:
		return executor.With(ch, h, cmd, (*channel).mapResource)
	case transport.TypeBindBuffer:
		return executor.With(ch, h, cmd, (*channel).bindBuffer)
	case transport.TypeExportBlob:
		return executor.With(ch, h, cmd, (*channel).exportBlob)
	case transport.TypeOpenResource:
		return executor.With(ch, h, cmd, (*channel).openResource)
	case transport.TypeRegisterQuery:
		return executor.With(ch, h, cmd, (*channel).registerQuery)
	case transport.TypeUnregisterQuery:
		return executor.With(ch, h, cmd, (*channel).unregisterQuery)
	case transport.TypeRegisterFence:
		return executor.With(ch, h, cmd, (*channel).registerFence)
	}
	return executor.ErrOtherAPI
}
