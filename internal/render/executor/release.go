package executor

import (
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

func (ch *Channel) release(h transport.Header, cmd []byte) error {
	var err error
	if ch.waits, err = transport.DecodeRelease(ch.waits[:0], cmd); err != nil {
		return err
	}
	if len(ch.waits) == 0 || ch.s.Rings.Reached(ch.waits) {
		ch.releaseNow(d3d.ID(h.ObjectID))
		return nil
	}
	// The FlushAndAdvance that passes this command takes the release if it has become due since.
	return ch.s.Rings.DeferRelease(h.ObjectID, ch.waits)
}

func (ch *Channel) releaseNow(id d3d.ID) {
	ch.s.recorder.release(id)
	ch.forget()
	ch.Stream().Release(id)
}

// releaseDue carries out the releases that waited for rings to pass their earlier
// uses of an object, and need wait no longer.
func (ch *Channel) releaseDue() {
	due := ch.s.Rings.TakeDue(ch.ring)
	for _, id := range due {
		ch.releaseNow(d3d.ID(id))
	}
	if len(due) > 0 {
		ch.calls.Flush()
		ch.s.ReportMemory()
	}
}
