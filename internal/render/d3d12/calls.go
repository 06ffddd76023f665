package d3d12

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/neptune/batch"
	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/d3d12/vkd3d"
	"github.com/nereid-gpu/nereid/internal/render/executor"
	"github.com/nereid-gpu/nereid/internal/sys/threads"
)

// The library takes three times as long to record a call as a ring takes to check it. So checked
// calls are queued. A ring makes them when it has nothing to read, and leaves the rest to a helper
// at Close. It can then check the next list, so even a program with one thread gets several processors.

const (
	pageWords = 1024
	// maxData is the most bytes that one queued call carries: all viewports.
	maxData = viewportCount * 24
	// A ring makes a recording's calls by itself when they take more pages than this, or point to more bytes.
	maxPages, maxKept = 512, 1 << 20
	// helperPages is the least work that pays for waking a helper.
	helperPages = 4
)

// page has queued calls, in the form of package batch.
type page struct {
	words int
	batch [pageWords + batch.Slack + maxData/8]uint64
}

var pages = sync.Pool{New: func() any { return new(page) }}

// next returns the words of a new call, with those before its arguments filled in.
func (r *recording) next(shape batch.Shape, slot, words int) []uint64 {
	if len(r.pages) == 0 || r.pages[len(r.pages)-1].words >= pageWords {
		r.addPage()
	}
	p := r.pages[len(r.pages)-1]
	record := p.batch[p.words:][:batch.Prefix+words]
	op := opClose + transport.Type(slot-d3d.SlotID3D12GraphicsCommandList_Close)
	record[0], record[1] = batch.Header(uint32(op), shape|vkd3d.Convention(), slot, len(record)), uint64(r.host)
	p.words += len(record)
	return record[batch.Prefix:]
}

func (r *recording) addPage() {
	if len(r.pages) == maxPages {
		r.run()
	}
	r.pages = append(r.pages, pages.Get().(*page))
}

// call queues one of the list's methods. What it points to must be in r.frame.
func (r *recording) call(slot int, args ...uint64) {
	r.callShaped(batch.ShapeFor(len(args)), slot, args...)
}

func (r *recording) callShaped(shape batch.Shape, slot int, args ...uint64) {
	copy(r.next(shape, slot, len(args)), args)
}

// callWith is call for a method whose argument at an index is to point to a copy of up to maxData bytes.
func (r *recording) callWith(slot, index int, data []byte, args ...uint64) {
	record := r.next(batch.Short, slot, len(args)+len(data)/8+1)
	copy(bytesOf(record[copy(record, args):]), data)
	record[index] = addressOf(&record[len(args)])
}

// quickArgs are those of a call. One with three or fewer has two words to spare for a struct.
type quickArgs [batch.ShortArgs]uint64

// quick is call for the methods that come with each draw.
func (r *recording) quick(slot int, a, b, c, d, e uint64) *quickArgs {
	q := (*quickArgs)(r.next(batch.Short, slot, batch.ShortArgs))
	q[0], q[1], q[2], q[3], q[4] = a, b, c, d, e
	return q
}

// point makes an argument the address of a view of a buffer, whose struct has two words.
func (q *quickArgs) point(index int, address uint64, size, last uint32) {
	q[3], q[4] = address, uint64(last)<<32|uint64(size)
	q[index] = addressOf(&q[3])
}

// runWhile makes the queued calls, a page at a time. It publishes each in running.
func (r *recording) runWhile(running *atomic.Uint32, more func() bool) {
	done := 0
	for ; done < len(r.pages) && more(); done++ {
		p := r.pages[done]
		com.Run(p.batch[:p.words], running)
		p.words = 0
		pages.Put(p)
	}
	r.pages = slices.Delete(r.pages, 0, done)
}

func (r *recording) run() { r.runWhile(&r.gpu.s.Status.LastCall, func() bool { return true }) }

// trim ends a call of the guest's that may have added to the frame.
func (r *recording) trim() {
	if r.frame.Size() > maxKept {
		r.run()
		r.frame.Done()
	}
}

// close makes the last calls here, or has a helper make them and returns nil.
func (r *recording) close() error {
	if g := r.gpu; len(r.pages) >= helperPages && g.addHelper(r) {
		r.refs.Add(1)
		g.threads.Go(r.help)
		return nil
	}
	r.run()
	return r.closeHost()
}

func (r *recording) closeHost() error {
	r.frame.Done()
	return r.host.Try(d3d.SlotID3D12GraphicsCommandList_Close).Err()
}

// addHelper leaves a processor for the guest.
func (g *gpu) addHelper(r *recording) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if r.closing = g.helpers < threads.Processors-1; r.closing {
		g.helpers++
	}
	return r.closing
}

func (r *recording) help() {
	g := r.gpu
	var activity executor.Activity
	defer g.s.Watchdog.Watch(&activity, "the recording of a Direct3D 12 list")()
	// Threads that all published their calls in one word would take it from each other's caches.
	r.runWhile(new(atomic.Uint32), func() bool {
		g.s.Watchdog.Enter(&activity)
		return true
	})
	err := r.closeHost()
	if err != nil {
		g.s.Table.LogRefusal("ID3D12GraphicsCommandList.Close", err)
	}
	g.mu.Lock()
	r.closing, r.refused, g.helpers = false, err != nil, g.helpers-1
	g.advance()
	g.unlock()
	r.drop()
}
