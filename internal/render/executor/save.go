package executor

import (
	"errors"
	"io"
	"maps"

	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/proto/saved"
)

// Saving is one save of a frozen context.
type Saving struct {
	*saved.Writer
	arms map[*Arm]uint32
}

// Arm gives an arm's number, or 0 for one that no longer matters.
func (v *Saving) Arm(a *Arm) uint32 { return v.arms[a] }

// PlaceOf describes part, which lies in b.
func PlaceOf(b *Blob, part []byte) Place {
	return Place{Key: b.key, Offset: offsetIn(b.mem, part), Size: uint32(len(part))}
}

func (s *Context) save(to io.Writer) error {
	if s.saves.thaw == nil {
		return errors.New("the context is not frozen")
	}
	v := &Saving{Writer: saved.NewWriter(to)}
	head := savedContext{APIs: len(s.apis), Gone: s.Rings.Gone(), Exports: map[uint64]uint64{}, Failed: s.Table.FailedIDs()}
	head.Events, v.arms = s.Events.save()
	s.exports.mu.Lock()
	for id, blobID := range s.exports.blobIDs {
		head.Exports[uint64(id)] = blobID
	}
	s.exports.mu.Unlock()
	if err := saved.Put(v.Writer, head); err != nil {
		return err
	}
	for _, api := range s.apis {
		if err := api.Save(v); err != nil {
			return err
		}
	}

	v.channel(s.control.channel, nil, s.Rings.Releases())
	s.saves.mu.Lock()
	rings := maps.Clone(s.saves.rings)
	s.saves.mu.Unlock()
	for ch, b := range rings {
		create, position := ch.ring.Save()
		v.channel(ch, &savedRing{transport.Append(nil, 0, 0, create), b.key, position}, nil)
	}
	for _, submit := range s.control.unexecuted() {
		v.channel(nil, nil, submit)
	}
	return v.Close()
}

// channel leaves its errors to the writer's Close.
func (v *Saving) channel(ch *Channel, r *savedRing, pending []byte) {
	e := savedChannel{Ring: r, Pending: uint32(len(pending))}
	if ch != nil && ch.reply.blob != nil {
		e.Reply, e.ReplySize = new(PlaceOf(ch.reply.blob, ch.reply.room)), ch.reply.size
	}
	_ = saved.Put(v.Writer, e)
	_, _ = v.Write(pending)
}
