package device

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nereid-gpu/nereid/internal/sys/awake"
	"github.com/nereid-gpu/nereid/renderer"
)

// This file gives contexts their turns with a shared texture; see renderer.AskTurn. A turn waits
// for each other context that has the texture. Two contexts can wait for each other, and the wire
// does not say whose commands came first. precedes decides that.

const (
	// turnPatience is half of the time after which Windows resets the GPU. A context that has let
	// a turn wait so long is not waited for again until it has answered.
	turnPatience = time.Second
	// maxOpenTurns bounds a context's requests, and the requests that it has yet to answer.
	maxOpenTurns = 2048
	// alternationsToTrust is how often two contexts must take strict turns again, once one of them
	// has written twice in a row, before they are expected to go on so.
	alternationsToTrust = 8
)

// contextTurns is one context's part in the turns.
type contextTurns struct {
	asked    []*turn
	settling map[uint64]*settlement // by Seq
}

// A turn is an AskTurn that has not been answered.
type turn struct {
	renderer.AskTurn
	context    *context
	allocation *allocation
	awaited    map[*context]*settlement
	deadline   *awake.Timer
}

// A settlement is a Settle that has not been answered.
type settlement struct {
	turn    *turn
	sent    time.Time
	onlyGPU bool
}

// turnHistory is how a texture has been used since more than one context has had it.
type turnHistory struct {
	last *context
	// flushes and wrote are from the last turn.
	flushes uint64
	wrote   bool
	// distrust is the number of alternations that are still needed.
	distrust int
}

func (h *turnHistory) note(t *turn) {
	switch {
	case h.last != t.context:
		h.distrust = max(h.distrust-1, 0)
	case h.wrote && t.Write:
		h.distrust = alternationsToTrust
	}
	h.last, h.flushes, h.wrote = t.context, t.Flushes, t.Write
}

// holds reports whether t's context has used a, and has not flushed since.
func (t *turn) holds(a *allocation) bool {
	return a.history.last == t.context && a.history.flushes == t.Flushes
}

// rank follows the order of contexts that have taken strict turns so far. Otherwise it puts a write
// first, since a frame that is newer than expected does less harm than an old one.
func (t *turn) rank() int {
	h := &t.allocation.history
	due, alternates := h.last != t.context, h.last != nil && h.distrust == 0
	switch {
	case t.Write && (due || !alternates):
		return 2
	case due && alternates:
		return 1
	}
	return 0
}

// precedes decides between t and a later turn that wait for each other.
func (t *turn) precedes(later *turn) bool {
	if mine, theirs := t.holds(later.allocation), later.holds(t.allocation); mine != theirs {
		return mine
	}
	return t.rank() >= later.rank()
}

func (t *turn) awaitsCommandsOf(c *context) bool { return t.awaited[c] != nil && !t.awaited[c].onlyGPU }

// awaitsCommandsOf follows the waits of any number of contexts. seen has those already visited.
func (c *context) awaitsCommandsOf(other *context, seen map[*context]bool) bool {
	seen[c] = true
	for _, t := range c.turns.asked {
		for peer := range t.awaited {
			if t.awaitsCommandsOf(peer) && (peer == other || !seen[peer] && peer.awaitsCommandsOf(other, seen)) {
				return true
			}
		}
	}
	return false
}

// peers returns the other contexts that have a, or that may have opened it in a command that they
// have yet to execute.
func (a *allocation) peers(c *context) []*context {
	peers := slices.Clone(a.holders)
	if a.resource != nil {
		for attached := range a.resource.contexts {
			if attached.holds[a] == 0 {
				peers = append(peers, attached)
			}
		}
	}
	return slices.DeleteFunc(peers, func(p *context) bool {
		return p == c || p.link == nil || !p.set.plugin.has(renderer.TakesTurns)
	})
}

func (d *Device) isLate(c *context) bool {
	now := d.clock.Now()
	return len(c.turns.settling) >= maxOpenTurns ||
		slices.ContainsFunc(slices.Collect(maps.Values(c.turns.settling)), func(s *settlement) bool { return now.Sub(s.sent) >= turnPatience })
}

func (d *Device) askTurn(c *context, m *renderer.AskTurn) error {
	if len(c.turns.asked) >= maxOpenTurns {
		return breach(fmt.Sprintf("it asks for more than %d turns at once", maxOpenTurns))
	}
	for seq, s := range c.turns.settling {
		s.onlyGPU = s.onlyGPU || seq <= m.CaughtUp
	}
	t := &turn{AskTurn: *m, context: c, allocation: d.allocations[m.Key], awaited: map[*context]*settlement{}}
	var peers []*context
	if t.allocation != nil {
		peers = t.allocation.peers(c)
	}
	if len(peers) == 0 {
		c.link.sendAtOnce(&renderer.Turn{Context: c.wireID, Seq: m.Seq})
		return nil
	}
	for _, peer := range slices.DeleteFunc(peers, d.isLate) {
		for _, earlier := range peer.turns.asked {
			if earlier.awaitsCommandsOf(c) && earlier.precedes(t) {
				d.settle(earlier, c, true)
			}
		}
		d.settle(t, peer, peer.awaitsCommandsOf(c, map[*context]bool{}))
	}
	c.turns.asked = append(c.turns.asked, t)
	t.deadline = d.clock.AfterFunc(turnPatience, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		for peer := range t.awaited {
			peer.log.Debug("another context has stopped waiting for this one's work on a shared texture", "waited", turnPatience)
		}
		clear(t.awaited)
		t.grantIfDue()
	})
	t.grantIfDue()
	return nil
}

// settle makes t wait for a peer, in place of any earlier wait for it.
func (d *Device) settle(t *turn, peer *context, onlyGPU bool) {
	if peer.turns.settling == nil {
		peer.turns.settling = map[uint64]*settlement{}
	}
	seq, s := d.nextSerial(), &settlement{t, d.clock.Now(), onlyGPU}
	peer.turns.settling[seq], t.awaited[peer] = s, s
	peer.link.sendAtOnce(&renderer.Settle{Context: peer.wireID, Seq: seq, Key: t.Key, Reads: t.Write, OnlyGPU: onlyGPU})
}

// settled takes in c's answer, and reports whether it was asked for.
func (c *context) settled(seq uint64) bool {
	s := c.turns.settling[seq]
	if s == nil {
		return false
	}
	delete(c.turns.settling, seq)
	if s.turn.awaited[c] == s {
		delete(s.turn.awaited, c)
		s.turn.grantIfDue()
	}
	return true
}

func (t *turn) grantIfDue() {
	c := t.context
	if at := slices.Index(c.turns.asked, t); at >= 0 && len(t.awaited) == 0 {
		c.turns.asked = slices.Delete(c.turns.asked, at, at+1)
		t.deadline.Stop()
		t.allocation.history.note(t)
		c.link.sendAtOnce(&renderer.Turn{Context: c.wireID, Seq: t.Seq})
	}
}

// endTurns is for a context that has lost its renderer.
func (c *context) endTurns() {
	for _, t := range c.turns.asked {
		t.deadline.Stop()
	}
	c.turns.asked = nil
	for seq := range c.turns.settling {
		c.settled(seq)
	}
}
