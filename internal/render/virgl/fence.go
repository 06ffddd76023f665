package virgl

import (
	"sync"

	"github.com/nereid-gpu/nereid/internal/render/virgl/library"
	"github.com/nereid-gpu/nereid/renderer"
)

// glFences are the fences of OpenGL contexts that the library has not completed.
//
// In virglrenderer 1.1 to 1.3, the thread that waits for a fence keeps pointers to that fence's
// context and to the next fence, and ending a context frees both. So the library keeps an ended
// context until its last fence is complete.
type glFences struct {
	mu      sync.Mutex
	last    uint64
	pending map[uint32][]glFence // by context, oldest first

	// ended belongs to the library's thread.
	ended map[uint32]struct{}
}

// The library has one timeline for an OpenGL context, so it knows a fence by a number of the plugin's.
type glFence struct {
	number uint64
	fence  renderer.Fence
}

func (f *glFences) add(m *renderer.Fence) (number uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.last++
	f.pending[m.Context] = append(f.pending[m.Context], glFence{f.last, *m})
	return f.last
}

// complete takes out a context's fences up to a number. It returns none for a Venus context.
func (f *glFences) complete(context uint32, number uint64) []glFence {
	f.mu.Lock()
	defer f.mu.Unlock()
	list, n := f.pending[context], 0
	for n < len(list) && list[n].number <= number {
		n++
	}
	f.keep(context, list[n:])
	return list[:n]
}

// withdraw takes out the newest fence of a context, which the library has refused.
func (f *glFences) withdraw(context uint32) {
	f.mu.Lock()
	defer f.mu.Unlock()
	list := f.pending[context]
	f.keep(context, list[:len(list)-1])
}

func (f *glFences) keep(context uint32, list []glFence) {
	if f.pending[context] = list; len(list) == 0 {
		delete(f.pending, context)
	}
}

func (f *glFences) waiting(context uint32) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.pending[context]) > 0
}

func (p *plugin) fence(m *renderer.Fence) error {
	switch c := p.contexts[m.Context]; {
	case c == nil:
		p.retire(*m)
	case c.capset == capsetVenus:
		// Without such a timeline, nothing is left to wait for.
		if library.Fence(m.Context, m.Timeline, m.Seq) != nil {
			p.retire(*m)
		}
	default:
		if err := library.Fence(m.Context, 0, p.fences.add(m)); err != nil {
			p.fences.withdraw(m.Context)
			return p.fail(c, renderer.FaultFailed, "virglrenderer cannot make a fence: "+err.Error())
		}
	}
	return nil
}

// fenceCompleted is called by the library, on any thread.
func (p *plugin) fenceCompleted(context, timeline uint32, number uint64) {
	done := p.fences.complete(context, number)
	if len(done) == 0 {
		p.retire(renderer.Fence{Context: context, Timeline: timeline, Seq: number})
	}
	for _, f := range done {
		p.retire(f.fence)
	}
	if p.ending.Load() {
		p.wake()
	}
}

func (p *plugin) retire(f renderer.Fence) {
	// If the device has gone, the reader finds out too.
	_ = p.conn.Send((*renderer.Retire)(&f))
}

// destroyEnded has the library free those ended contexts that have no fence pending.
func (p *plugin) destroyEnded() {
	if len(p.fences.ended) == 0 {
		return
	}
	p.ending.Store(true) // before the look, so that a fence that completes after it wakes this thread
	for id := range p.fences.ended {
		if !p.fences.waiting(id) {
			library.LeaveContext()
			library.DestroyContext(id)
			library.TrimHeap()
			delete(p.fences.ended, id)
		}
	}
	p.ending.Store(len(p.fences.ended) > 0)
}
