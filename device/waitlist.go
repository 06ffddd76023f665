package device

import (
	"slices"
	"time"

	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
)

// maxWaiting bounds the bytes of the commands in a waitList.
const maxWaiting = 16 << 20

// A waitList keeps queue order while a command waits for a plugin. That command
// claims what it names; a later one that names any of it waits too, and claims
// in turn. All other commands go past, though a fence among them is answered only
// after the earlier ones of its timeline.
type waitList struct {
	entries []*waiter // in queue order
	claimed map[claim]struct{}
	bytes   int
	running bool // runWaiting is on the stack
}

// A waiter is a command that has not run yet, or with no request one that is
// under way.
type waiter struct {
	request *request
	needs   needs
	done    bool
}

// needs are the claims that keep a command waiting, and those that it makes.
type needs struct{ waitsFor, claims []claim }

type claim struct {
	kind claimKind
	id   uint32
}

type claimKind uint8

const (
	claimResource claimKind = iota
	claimScanout
	claimWindow      // by one that frees a place, which a later map may take
	claimContextUse  // by a command that needs the context to exist
	claimContextLife // by one that creates or destroys it
)

func (n *needs) add(kind claimKind, id uint32) {
	if c := (claim{kind, id}); c != (claim{claimResource, 0}) && !slices.Contains(n.claims[max(len(n.claims)-4, 0):], c) {
		n.waitsFor, n.claims = append(n.waitsFor, c), append(n.claims, c)
	}
}

// resourceField gives the offset of the resource id in each body that has one.
var resourceField = map[virtiogpu.Type]int{
	virtiogpu.CmdResourceCreate2D: 0, virtiogpu.CmdResourceCreate3D: 0, virtiogpu.CmdResourceCreateBlob: 0,
	virtiogpu.CmdResourceUnref: 0, virtiogpu.CmdResourceAssignUUID: 0,
	virtiogpu.CmdResourceAttachBacking: 0, virtiogpu.CmdResourceDetachBacking: 0,
	virtiogpu.CmdCtxAttachResource: 0, virtiogpu.CmdCtxDetachResource: 0,
	virtiogpu.CmdResourceMapBlob: 0, virtiogpu.CmdResourceUnmapBlob: 0,
	virtiogpu.CmdResourceFlush: 16, virtiogpu.CmdSetScanout: 20, virtiogpu.CmdSetScanoutBlob: 20,
	virtiogpu.CmdTransferToHost2D: 24, virtiogpu.CmdTransferToHost3D: 32, virtiogpu.CmdTransferFromHost3D: 32,
}

// needsOf reads a request that no handler has decoded yet.
func (d *Device) needsOf(r *request) needs {
	var n needs
	ctx := r.header.CtxID
	if t := r.header.Type; t == virtiogpu.CmdCtxCreate || t == virtiogpu.CmdCtxDestroy {
		n.add(claimContextLife, ctx)
		n.waitsFor = append(n.waitsFor, claim{claimContextUse, ctx})
	} else if ctx != 0 {
		n.waitsFor, n.claims = []claim{{claimContextLife, ctx}}, []claim{{claimContextUse, ctx}}
	}
	var id uint32
	if at, ok := resourceField[r.header.Type]; ok {
		id = words(r.body).at(at / 4)
		n.add(claimResource, id)
	}
	switch r.header.Type {
	case virtiogpu.CmdSetScanout, virtiogpu.CmdSetScanoutBlob:
		n.add(claimScanout, words(r.body).at(4))
	case virtiogpu.CmdResourceMapBlob:
		n.waitsFor = append(n.waitsFor, claim{kind: claimWindow})
	case virtiogpu.CmdResourceUnmapBlob:
		n.claims = append(n.claims, claim{kind: claimWindow})
	case virtiogpu.CmdResourceUnref:
		if res := d.resources[id]; res == nil || res.mappable && !res.opaque() {
			n.claims = append(n.claims, claim{kind: claimWindow})
		}
	case virtiogpu.CmdSubmit3D:
		if c := d.contexts[ctx]; c == nil || c.set.plugin == nil {
			stream := r.body[min(len(r.body), virtiogpu.Size[virtiogpu.Submit3D]()):]
			virglResources(stream, func(id uint32) { n.add(claimResource, id) })
		}
	}
	return n
}

func (w *waitList) blocks(d *Device, r *request) bool {
	return len(w.entries) > 0 && w.conflicts(d.needsOf(r))
}

func (w *waitList) conflicts(n needs) bool {
	return slices.ContainsFunc(n.waitsFor, func(c claim) bool {
		_, taken := w.claimed[c]
		return taken
	})
}

func (w *waitList) add(e *waiter) {
	if w.claimed == nil {
		w.claimed = map[claim]struct{}{}
	}
	for _, c := range e.needs.claims {
		w.claimed[c] = struct{}{}
	}
	w.entries = append(w.entries, e)
	if e.request != nil {
		w.bytes += len(e.request.body)
	}
}

// own returns a copy of r that outlives the call that brought it, and takes over
// its reply. That keeps its place on its timeline, so no later fence overtakes it.
func (d *Device) own(r *request) *request {
	kept := &request{cmd: r.cmd, header: r.header, body: slices.Clone(r.body), arrived: r.arrived, place: d.hold(r)}
	if kept.arrived.IsZero() {
		kept.arrived = d.clock.Now()
	}
	kept.answer(virtiogpu.OKNoData)
	return kept
}

func (d *Device) park(r *request) error {
	if d.waiting.bytes+len(r.body) > maxWaiting {
		return refuse(virtiogpu.ErrOutOfMemory, "too many commands wait for a renderer")
	}
	d.waiting.add(&waiter{needs: d.needsOf(r), request: d.own(r)})
	return nil
}

// begin makes later commands wait for one that goes on after its handler has
// returned. The function that it returns answers that command, and lets them run.
// The deadline is a time of Device.clock.
func (d *Device) begin(r *request, resources ...uint32) (deadline time.Time, end func(error)) {
	r.body = nil
	kept, e := d.own(r), new(waiter)
	e.needs.claims = []claim{{claimContextUse, r.header.CtxID}}
	for _, id := range resources {
		e.needs.add(claimResource, id)
	}
	d.waiting.add(e)
	return kept.arrived.Add(d.limits.CopyTimeout), func(err error) {
		if slices.Contains(d.waiting.entries, e) { // unless a reset came first
			e.done = true
			d.conclude(kept, err)
			d.runWaiting()
		}
	}
}

// runWaiting runs the commands that need wait no longer.
func (d *Device) runWaiting() {
	w := &d.waiting
	if w.running || d.paused {
		return
	}
	for again := true; again; {
		entries := w.entries
		*w = waitList{running: true}
		// What is under way claims first, and is there to be found when it ends.
		for _, e := range entries {
			if e.request == nil && !e.done {
				w.add(e)
			}
		}
		for _, e := range entries {
			switch {
			case e.request == nil:
			case w.conflicts(e.needs):
				w.add(e)
			default:
				d.conclude(e.request, d.execute(e.request))
			}
		}
		again = slices.ContainsFunc(w.entries, func(e *waiter) bool { return e.done })
	}
	w.running = false
}
