package executor

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/renderer"
)

// drainPatience is how long the rings may stand still with commands in them before they are frozen so.
const drainPatience = 50 * time.Millisecond

// saves is a context's part in saving and restoring.
type saves struct {
	// thaw is set while the context is frozen. Only the goroutine that handles the messages uses it.
	thaw func()

	mu sync.Mutex
	// last is closed once the messages so far have been handled.
	last chan struct{}
	// rings has the memory of each ring's channel.
	rings map[*Channel]*Blob
}

func (v *saves) addRing(ch *Channel, b *Blob) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.rings == nil {
		v.rings = map[*Channel]*Blob{}
	}
	v.rings[ch] = b
}

func (v *saves) removeRing(ch *Channel) {
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.rings, ch)
}

// queueSaveMessage handles m after the earlier ones, away from the goroutine that answers pings.
func (s *Context) queueSaveMessage(m renderer.Message) {
	s.saves.mu.Lock()
	earlier, handled := s.saves.last, make(chan struct{})
	s.saves.last = handled
	s.saves.mu.Unlock()
	s.workers.Go(func() {
		defer close(handled)
		if earlier != nil {
			<-earlier
		}
		var done renderer.Done
		var err error
		switch m := m.(type) {
		case *renderer.Thaw:
			if thaw := s.saves.thaw; thaw != nil {
				s.saves.thaw = nil
				thaw()
			}
			return
		case *renderer.Freeze:
			done.Seq, err = m.Seq, s.freeze()
		case *renderer.Save:
			done.Seq, err = m.Seq, s.save(m.File)
		case *renderer.Restore:
			done.Seq, err = m.Seq, s.restore(m.File)
		}
		if renderer.CloseFiles(m); err != nil {
			done.Error = err.Error()
		}
		s.send(&done)
	})
}

func (s *Context) freeze() error {
	if s.saves.thaw == nil {
		patience := busyPatience * s.hangTimeout()
		ctx, cancel := context.WithCancelCause(context.Background())
		defer cancel(nil)
		defer s.clock.AfterFunc(patience, func() { cancel(fmt.Errorf("it has been inside one command for %v", patience)) }).Stop()
		var err error
		if s.saves.thaw, err = s.drain(ctx); err != nil {
			return err
		}
	}
	attached := s.blobs.attachedKeys()
	keep := func(key uint64, memory renderer.Memory) {
		if !attached[key] {
			attached[key] = true
			s.send(&renderer.Keep{Context: s.id, Key: key, Memory: memory})
		}
	}
	for _, api := range s.apis {
		if err := api.Freeze(keep); err != nil {
			return err
		}
	}
	return s.blobs.keepDetached(attached, keep)
}

// drain quiesces the context once its rings have executed what the guest has published, or stand still.
// Saved commands would run in whatever order the new renderers start in, and so lose that of the
// hand-overs between contexts.
func (s *Context) drain(ctx context.Context) (resume func(), err error) {
	tails := s.Rings.Tails(nil)
	for _, t := range tails {
		s.Rings.Notify(t.RingID)
	}
	calls, moved := s.Status.Calls.Load(), s.clock.Now()
	for !s.Rings.Reached(tails) && ctx.Err() == nil && !s.ended.Load() {
		time.Sleep(time.Millisecond)
		patience := drainPatience
		if s.turns.waiting() {
			patience = time.Second // as long as the device would let a running VM wait
		}
		if s.clock.Now().Sub(moved) >= patience {
			// One long call also looks like standing still. If it was that, Quiesce has to wait for it.
			began := s.clock.Now()
			if resume, err = s.Quiesce(ctx); err != nil || s.Status.Calls.Load() == calls && s.clock.Now().Sub(began) < drainPatience {
				return resume, err
			}
			resume()
			moved = s.clock.Now()
		}
		if now := s.Status.Calls.Load(); now != calls {
			calls, moved = now, s.clock.Now()
		}
	}
	return s.Quiesce(ctx)
}

func (t *turns) waiting() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.asked) > 0
}

func (t *blobs) attachedKeys() map[uint64]bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	keys := map[uint64]bool{}
	for _, b := range t.byID {
		keys[b.key] = true
	}
	return keys
}

// keepDetached gives keep a copy of each blob that is still in use after its detach. Their files are closed.
func (t *blobs) keepDetached(attached map[uint64]bool, keep func(uint64, renderer.Memory)) (err error) {
	t.mappedMu.Lock()
	defer t.mappedMu.Unlock()
	for b := range t.mapped {
		if attached[b.key] || err != nil {
			continue
		}
		memory := renderer.Memory{Kind: renderer.MemoryShared, Size: uint64(len(b.mem))}
		if memory.File, err = unixfd.Memfd("nereid-kept", memory.Size); err != nil {
			break
		}
		if _, err = memory.File.WriteAt(b.mem, 0); err == nil {
			keep(b.key, memory)
		}
		err = errors.Join(err, memory.File.Close())
	}
	return err
}
