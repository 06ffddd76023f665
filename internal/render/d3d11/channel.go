package d3d11

import (
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/executor"
)

// channel is the Direct3D 11 part of one ring, or of the context channel.
type channel struct {
	*executor.Channel
	s       *session
	context knownContext
}

// NewWorker returns the Direct3D 11 part of a channel.
func (s *session) NewWorker(ch *executor.Channel) executor.Worker { return &channel{Channel: ch, s: s} }

// Forget drops the device context that was looked up last.
func (ch *channel) Forget() { ch.context.id = 0 }

// Queue queues a run of draw calls, and of the UNMAPs and UPDATEs of buffers that come between them.
func (ch *channel) Queue(buf []byte) (n int) {
	calls := ch.Stream()
	for {
		n += calls.QueueDirect(buf[n:])
		if !executor.StartsWhole(buf[n:]) {
			return n
		}
		h := transport.HeaderOf(buf[n:])
		cmd := buf[n:][:h.Size]
		switch {
		case h.WantsReply():
			return n
		case h.Type == transport.TypeUnmap && ch.queueUnmap(transport.UnmapOf(cmd)):
		case h.Type == transport.TypeUpdate && ch.queueUpdate(h, cmd):
		default:
			return n
		}
		ch.Count(1)
		n += len(cmd)
	}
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
