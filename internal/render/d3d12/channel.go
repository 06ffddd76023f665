package d3d12

import (
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
	"github.com/nereid-gpu/nereid/internal/render/executor"
)

// channel is the Direct3D 12 part of one ring, or of the context channel.
type channel struct {
	*executor.Channel
	s *session
}

// NewWorker returns the Direct3D 12 part of a channel.
func (s *session) NewWorker(ch *executor.Channel) executor.Worker { return &channel{ch, s} }

// Forget has nothing to do, since a channel keeps no object from one command to the next.
func (*channel) Forget() {}

// Idle has nothing to do.
func (*channel) Idle() bool { return false }

// AdjustQuery leaves every query as it is.
func (*channel) AdjustQuery(*dispatch.Query) {}

// Serve executes the transport commands that name Direct3D 12's objects.
func (ch *channel) Serve(h transport.Header, cmd, whole []byte) error {
	if ch.s.opened.Load() == nil {
		return executor.ErrOtherAPI
	}
	switch h.Type {
	case transport.TypeCreateHeap:
		return executor.With(ch, h, cmd, (*channel).createSharedHeap)
	case transport.TypeRegisterFence:
		return executor.With(ch, h, cmd, (*channel).registerFence)
	case transport.TypeGateWait:
		return executor.With(ch, h, cmd, (*channel).gateWait)
	case transport.TypeMap:
		return executor.With(ch, h, cmd, (*channel).mapResource)
	case transport.TypeUnmap:
		return executor.With(ch, h, cmd, (*channel).unmap)
	case transport.TypeUpdate, transport.TypeExportBlob:
		// Only the object tells the APIs apart. The other one waits for an id that is yet to be created.
		r, ok := peek[*resource](ch, h.ObjectID)
		if !ok {
			break
		}
		if h.Type == transport.TypeUpdate {
			return ch.update(h, r, cmd, whole)
		}
		return executor.With(ch, h, cmd, func(ch *channel, h transport.Header, c transport.ExportBlob) error {
			return ch.conclude(h, ch.export(h, r, c))
		})
	}
	return executor.ErrOtherAPI
}

// conclude answers a command whose reply is only its status.
func (ch *channel) conclude(h transport.Header, err error) error {
	if err != nil {
		return ch.Refuse(h, err)
	}
	return ch.Result(h, d3d.S_OK)
}

// lookUp returns the record of an id, which is valid until the channel next flushes.
func lookUp[T record](ch *channel, id uint64, as d3d.Interface) (r T, err error) {
	o, _, err := ch.Stream().Lookup(d3d.ID(id), as)
	if err != nil {
		return r, err
	}
	return o.Annex.(T), nil
}
