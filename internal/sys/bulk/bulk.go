// Package bulk shares a large copy among processors. One core moves about 8 GB a second between
// two cores' caches, which is less than a game may upload or read back.
package bulk

import (
	"sync/atomic"
	"time"

	"github.com/nereid-gpu/nereid/internal/sys/bell"
	"github.com/nereid-gpu/nereid/internal/sys/spin"
	"github.com/nereid-gpu/nereid/internal/sys/threads"
)

const (
	// Piece is the size of the parts that a copy should be cut into.
	Piece = 64 << 10
	// least is the size below which handing work over costs more than it saves.
	least = 4 * Piece
	// coreCache is about the size of one core's own cache.
	coreCache = 2 << 20

	// A helper spins for a moment after its work, since copies come in bursts and waking takes as
	// long as copying a few pieces. After a longer rest its goroutine ends.
	spinFor = 150 * time.Microsecond
	restFor = 100 * time.Millisecond
)

type job struct {
	parts      int64
	work       func(part int)
	next, done atomic.Int64
}

// run does parts until none is left, and reports whether it did any.
func (j *job) run() (worked bool) {
	for j != nil && j.next.Load() < j.parts {
		if part := j.next.Add(1) - 1; part < j.parts {
			j.work(int(part))
			j.done.Add(1)
			worked = true
		}
	}
	return worked
}

type helper struct {
	running atomic.Bool
	bell    bell.Bell
}

// team is some helpers, and the one job that they are offered.
type team struct {
	offered atomic.Pointer[job]
	helpers []helper
}

var (
	// Two processors are left to the guest and the GPU driver.
	shared = &team{helpers: make([]helper, min(3, max(threads.Processors-2, 0)/2))}
	pair   = &team{helpers: make([]helper, min(1, len(shared.helpers)))}
)

func (t *team) help(h *helper) {
	defer h.running.Store(false)
	for last := time.Now(); time.Since(last) < restFor; {
		rung := h.bell.Count()
		if t.offered.Load().run() {
			last = time.Now()
		} else if time.Since(last) > spinFor {
			h.bell.Wait(rung, restFor)
		}
	}
}

// do never waits for a helper to start: the caller does whatever nobody else has taken.
func (t *team) do(parts int, work func(part int)) {
	j := &job{parts: int64(parts), work: work}
	if t.offered.CompareAndSwap(nil, j) {
		defer t.offered.Store(nil)
		for i := range t.helpers {
			if h := &t.helpers[i]; h.running.CompareAndSwap(false, true) {
				go t.help(h)
			} else {
				h.bell.Ring()
			}
		}
	}
	j.run()
	// A loop with no call in it can be stopped only by a signal, and Go sends no more of those to a C
	// program's thread once one has found it outside Go. A collection would then wait for ever.
	for j.done.Load() < j.parts {
		spin.Yield()
	}
}

// Pays reports whether a copy of this size is quicker when it is shared on this host.
func Pays(size int) bool { return size >= least && len(shared.helpers) > 0 }

// Do calls work for each number below parts, in any order and on several threads, and returns when
// all have been done.
func Do(parts int, work func(part int)) { shared.do(parts, work) }

// Copy is like the built-in copy, for memory that does not overlap.
func Copy(dst, src []byte) { shared.copy(dst, src) }

// CopyRefilled is Copy from memory that another processor is about to fill again. That one must take
// each line back from the cache of whoever has read it, so more than two readers only slow it.
func CopyRefilled(dst, src []byte) {
	if len(src) > coreCache {
		shared.copy(dst, src)
	} else {
		pair.copy(dst, src)
	}
}

func (t *team) copy(dst, src []byte) {
	size := min(len(dst), len(src))
	if !Pays(size) {
		copy(dst, src)
		return
	}
	t.do((size+Piece-1)/Piece, func(part int) { copy(dst[part*Piece:], src[part*Piece:min(size, (part+1)*Piece)]) })
}
