package executor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/klauspost/readahead"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/proto/saved"
	"github.com/nereid-gpu/nereid/internal/render/executor/ring"
	"github.com/nereid-gpu/nereid/renderer"
)

// Restoring rebuilds a saved context. The state is as hostile as a guest, and its commands meet the same checks.
type Restoring struct {
	*saved.Reader
	// Channel executes the commands. Worker is the part of it that belongs to the API in hand.
	Channel *Channel
	Worker  Worker

	blobs map[uint64]*Blob
	arms  []*Arm
}

// Run executes commands.
func (v *Restoring) Run(commands []byte) error { return v.Channel.run(ring.Flat(commands)) }

// Bytes reads n bytes of commands.
func (v *Restoring) Bytes(n uint32) ([]byte, error) {
	if uint64(n) > v.Channel.s.limits.memory.Load()+maxBacklog {
		return nil, v.Damaged(fmt.Sprintf("%d bytes of commands are more than the context may hold", n))
	}
	b := make([]byte, n)
	return b, v.Fill(b)
}

// Blob returns the memory that has a key. It is valid until the restore ends.
func (v *Restoring) Blob(key uint64) (*Blob, error) {
	if b := v.blobs[key]; b != nil {
		return b, nil
	}
	return nil, v.Damaged(fmt.Sprintf("memory %d is missing", key))
}

// Place is Blob for a part of plain memory.
func (v *Restoring) Place(p Place) (*Blob, []byte, error) {
	b, err := v.Blob(p.Key)
	if err != nil {
		return nil, nil, err
	}
	part, err := b.window(p.Offset, uint64(p.Size))
	return b, part, err
}

// Slot is Place for a feedback slot of the given size.
func (v *Restoring) Slot(p Place, size uint32) (*Blob, []byte, error) {
	if p.Size != size || p.Offset%8 != 0 {
		return nil, nil, v.Damaged("a slot is out of place")
	}
	return v.Place(p)
}

// Arm returns the arm that has a number, or nil.
func (v *Restoring) Arm(number uint32) *Arm {
	if int(number) >= len(v.arms) {
		return nil
	}
	return v.arms[number]
}

func (s *Context) restore(from io.Reader) error {
	if s.saves.thaw != nil || s.Table.Len()+s.Rings.Len() > 0 {
		return errors.New("the context has been used already")
	}
	// The stream goes on while the library works.
	ahead, err := readahead.NewReaderSize(from, 32, 256<<10)
	if err != nil {
		return err
	}
	defer func() { _ = ahead.Close() }() // which only ends a goroutine
	r, err := saved.NewReader(ahead)
	if err != nil {
		return err
	}
	v := &Restoring{Reader: r, Channel: s.newChannel(nil), blobs: map[uint64]*Blob{}}
	v.Channel.restoring = true
	s.blobs.mu.Lock()
	for _, b := range slices.AppendSeq(slices.Clone(s.blobs.kept), maps.Values(s.blobs.byID)) {
		if b != nil {
			v.blobs[b.key] = b.Hold()
		}
	}
	s.blobs.dropKept()
	s.blobs.mu.Unlock()
	defer func() {
		for _, b := range v.blobs {
			b.Drop()
		}
	}()

	if err := v.objects(); err != nil {
		return err
	}
	if s.saves.thaw, err = s.Quiesce(context.Background()); err != nil {
		return err
	}
	return v.channels()
}

func (v *Restoring) objects() error {
	s := v.Channel.s
	defer s.Watchdog.Watch(&v.Channel.activity, "the restore")()
	defer v.Channel.rest()
	head, err := saved.Next[savedContext](v.Reader)
	if err != nil {
		return err
	}
	if head.APIs < 0 || head.APIs > len(s.apis) {
		return fmt.Errorf("it has the state of %d APIs, and this renderer serves %d", head.APIs, len(s.apis))
	}
	if v.arms, err = s.Events.restore(head.Events); err != nil {
		return v.Damaged(err.Error())
	}
	s.Rings.SetGone(head.Gone)
	// Until the end, each object has a second id that the guest does not know.
	s.Table.AllowTemporaryIDs(true)
	defer s.Table.AllowTemporaryIDs(false)
	for i, api := range s.apis[:head.APIs] {
		v.Worker = v.Channel.workers[i]
		if err := api.Restore(v); err != nil {
			return err
		}
	}
	s.Table.SetFailedIDs(head.Failed)
	s.exports.mu.Lock()
	defer s.exports.mu.Unlock()
	s.exports.blobIDs = map[d3d.ID]uint64{}
	for id, blobID := range head.Exports {
		s.exports.blobIDs[d3d.ID(id)] = blobID
	}
	s.exports.count.Store(int32(len(head.Exports)))
	return nil
}

func (v *Restoring) channels() error {
	s := v.Channel.s
	var releases []byte
	for first := true; ; first = false {
		e, err := saved.Next[savedChannel](v.Reader)
		if errors.Is(err, io.EOF) {
			return s.deferReleases(releases)
		}
		var pending []byte
		if err == nil {
			pending, err = v.Bytes(e.Pending)
		}
		switch {
		case err != nil:
		case first:
			releases, err = pending, v.replyWindow(s.control.channel, e)
		case e.Ring != nil:
			err = v.ring(e)
		case len(pending) > 0:
			s.submit(pending)
		}
		if err != nil {
			return err
		}
	}
}

func (v *Restoring) replyWindow(ch *Channel, e savedChannel) error {
	if e.Reply == nil {
		return nil
	}
	b, room, err := v.Place(*e.Reply)
	if err == nil {
		ch.reply.set(b, room)
		ch.reply.size = e.ReplySize
	}
	return err
}

// deferReleases comes after the rings, or it would take them for destroyed.
func (s *Context) deferReleases(commands []byte) error {
	for len(commands) > 0 {
		h, cmd, rest, err := transport.Next(commands)
		if err != nil {
			return err
		}
		waits, err := transport.DecodeRelease(nil, cmd)
		if err == nil {
			err = s.Rings.DeferRelease(h.ObjectID, waits)
		}
		if commands = rest; err != nil {
			return err
		}
	}
	return nil
}

func (v *Restoring) ring(e savedChannel) error {
	s := v.Channel.s
	c, err := transport.Decode[transport.RingCreate](e.Ring.Create)
	if err != nil {
		return err
	}
	b, err := v.Blob(e.Ring.Key)
	if err != nil {
		return err
	}
	if limit := s.limits.rings.Load(); uint64(s.Rings.Live()) >= limit && e.Ring.Position.StopAt == nil || s.Rings.Len()-s.Rings.Live() > maxDraining {
		return fmt.Errorf("it has more than %d rings; raise --context-rings", limit)
	}
	r, err := s.Rings.Resume(c, b.mem, &e.Ring.Position)
	if err != nil {
		return err
	}
	ch := s.newChannel(r)
	err = v.replyWindow(ch, e)
	s.control.marks[c.RingID] = ringMark{renderer.Mark{Context: s.id, Resource: b.id, Offset: uint64(c.StatusOffset)}, b}
	s.startRing(ch, b)
	return err
}
