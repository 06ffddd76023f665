package device

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// The limits on fences keep a few programs from filling the control queue, which
// the whole VM shares, with commands that are not answered. A fence cannot be
// refused, because the guest would take it for finished. So every fence is
// accepted, and a context that stays over a limit is ended.

const (
	// fenceChecks is how often in Limits.HangTimeout the fences are counted while
	// they are over a limit.
	fenceChecks = 10
	// Fences that pass Limits.Fences by this fraction leave no room in a queue of
	// the usual size, so they are tolerated for one check only.
	fenceExcessFraction = 8
)

// A fenceCount is a number of pending fences, and the descriptors that they hold.
type fenceCount struct{ fences, descriptors uint64 }

func (n fenceCount) plus(p *pending) fenceCount {
	return fenceCount{n.fences + 1, n.descriptors + p.descriptors}
}

// watchFences starts the checks if a context or the VM is over its limit.
func (d *Device) watchFences(context uint32) {
	if d.fenceCheck != nil {
		return
	}
	if own, total := d.replies.count(context); own > d.limits.ContextFences || total > d.limits.Fences {
		d.fenceCheck = d.clock.AfterFunc(d.fencePeriod(), d.checkFences)
	}
}

func (d *Device) fencePeriod() time.Duration { return d.limits.HangTimeout / fenceChecks }

func (d *Device) checkFences() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.fenceCheck.Stop()
	d.fenceCheck = nil
	recent, old := d.replies.age()
	for id, n := range old {
		if n.fences > d.limits.ContextFences {
			d.failForFences(id, n, "context-fences", d.limits.ContextFences)
			delete(old, id)
			delete(recent, id)
		}
	}
	for _, id := range d.endLargest(recent, d.limits.Fences+d.limits.Fences/fenceExcessFraction) {
		delete(old, id)
	}
	d.endLargest(old, d.limits.Fences)
	for id := range d.contexts {
		d.watchFences(id)
	}
}

// endLargest ends the contexts that hold most descriptors, until the others hold
// no more than limit. It returns their ids.
func (d *Device) endLargest(held map[uint32]fenceCount, limit uint64) (ended []uint32) {
	var total uint64
	for _, n := range held {
		total += n.descriptors
	}
	largestFirst := func(a, b uint32) int {
		return cmp.Or(cmp.Compare(held[b].descriptors, held[a].descriptors), cmp.Compare(b, a))
	}
	for _, id := range slices.SortedFunc(maps.Keys(held), largestFirst) {
		if total <= limit {
			break
		}
		d.failForFences(id, held[id], "fences", d.limits.Fences)
		total, ended = total-held[id].descriptors, append(ended, id)
	}
	return ended
}

func (d *Device) failForFences(id uint32, n fenceCount, name string, limit uint64) {
	if c := d.contexts[id]; c != nil && c.state == ContextRunning {
		d.failContext(c, ContextHung, fmt.Errorf("it has kept %d fences waiting, %w", n.fences, d.overLimit(c, name, limit)))
	}
}

// count returns how many fences are pending on a context's timelines, and how
// many descriptors those of all contexts hold.
func (q *replies) count(context uint32) (own, total uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.perContext[context], q.descriptors
}

// age counts one more check for each fence on a context's timeline. It returns,
// by context, those that have waited since the last check, and those that have
// waited for all of Limits.HangTimeout.
func (q *replies) age() (recent, old map[uint32]fenceCount) {
	q.mu.Lock()
	defer q.mu.Unlock()
	recent, old = map[uint32]fenceCount{}, map[uint32]fenceCount{}
	for p := range q.all {
		if !p.line.onRing {
			continue
		}
		id := p.line.context
		if p.checks++; p.checks > 1 {
			recent[id] = recent[id].plus(p)
		}
		if p.checks > fenceChecks {
			old[id] = old[id].plus(p)
		}
	}
	return recent, old
}
