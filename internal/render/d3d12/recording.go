package d3d12

import (
	"sync"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/neptune/batch"
	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/d3d12/vkd3d"
)

const (
	batchWords = 1024
	// maxData is the most bytes that one queued call carries: all viewports.
	maxData = viewportCount * 24
	// keptRecordings bounds the unused recordings of one type, each of which keeps the memory that it once needed.
	keptRecordings = 64
)

type listType = d3d.D3D12_COMMAND_LIST_TYPE

// recording is the commands of a list from one Reset on. It has an allocator of the library's to
// itself, so no Reset or release of the guest's can take anything from under the GPU.
type recording struct {
	gpu  *gpu
	kind listType
	// refs counts the list and the submissions.
	refs atomic.Int32
	// A bundle has neither of these. Its calls are made again on each list that executes it.
	host, allocator vkd3d.Object
	calls           []func(*list) error

	// held has a reference to each object that the commands use. recent keeps most from being there twice.
	held    []*object
	recent  [256]*object
	buffers heldBuffers
	// written has the exported textures that the commands change, each with the state that it is left in.
	written map[*resource]d3d.D3D12_RESOURCE_STATES
	reads   map[descriptorRead]struct{}
	// immediates are buffers for WriteBufferImmediate, and room is the rest of the last.
	immediates []vkd3d.Object
	room       []byte

	// The calls that have yet to be made are batch's first words. frame has what they point to elsewhere.
	words int
	batch [batchWords + batch.Slack + maxData/8]uint64
	frame vkd3d.Frame
}

// recordings has the unused ones, which are open, by their type.
type recordings struct {
	mu   sync.Mutex
	free [d3d.D3D12_COMMAND_LIST_TYPE_COPY + 1][]*recording
}

func (p *recordings) take(kind listType) (r *recording) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n := len(p.free[kind]); n > 0 {
		r, p.free[kind] = p.free[kind][n-1], p.free[kind][:n-1]
	}
	return r
}

func (p *recordings) keep(r *recording) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.free[r.kind]) == keptRecordings {
		return false
	}
	p.free[r.kind] = append(p.free[r.kind], r)
	return true
}

func (p *recordings) close() {
	for _, free := range p.free {
		for _, r := range free {
			r.free()
		}
	}
}

// newRecording returns one that is open.
func (g *gpu) newRecording(kind listType) (r *recording, err error) {
	if r = g.recordings.take(kind); r == nil {
		if r = (&recording{gpu: g, kind: kind}); kind != d3d.D3D12_COMMAND_LIST_TYPE_BUNDLE {
			err = r.create()
		}
	}
	if err != nil {
		r.free()
		return nil, err
	}
	r.refs.Store(1)
	return r, nil
}

func (r *recording) create() (err error) {
	d, kind := r.gpu.device, uint64(r.kind)
	if r.allocator, err = d.Create(&r.frame, d3d.SlotID3D12Device_CreateCommandAllocator, d3d.ID3D12CommandAllocator, kind); err == nil {
		r.host, err = d.Create(&r.frame, d3d.SlotID3D12Device_CreateCommandList, d3d.ID3D12GraphicsCommandList, 0, kind, uint64(r.allocator), 0)
	}
	return err
}

// reopen is slow, and so is done when the GPU has finished, rather than on a ring at the next Reset.
func (r *recording) reopen() bool {
	return r.host != 0 && !r.allocator.Try(d3d.SlotID3D12CommandAllocator_Reset).Failed() &&
		!r.host.Try(d3d.SlotID3D12GraphicsCommandList_Reset, uint64(r.allocator), 0).Failed()
}

func (r *recording) free() {
	r.host.Release()
	r.allocator.Release()
}

// drop is for a recording that has been closed. It ignores nil.
func (r *recording) drop() {
	if r == nil || r.refs.Add(-1) != 0 {
		return
	}
	for _, o := range r.held {
		o.drop()
	}
	for _, buffer := range r.immediates {
		buffer.Release()
		r.gpu.s.refund(placement)
	}
	clear(r.held)
	clear(r.buffers[:])
	r.held, r.recent, r.calls, r.written, r.reads, r.immediates, r.room = r.held[:0], [len(r.recent)]*object{}, nil, nil, nil, nil, nil
	if !r.reopen() || !r.gpu.recordings.keep(r) {
		r.free()
	}
}

// tryUse keeps an object until the GPU is done with the recording. It fails if the object has gone.
func (r *recording) tryUse(o *object) bool {
	recent := &r.recent[uint8(o.token>>4^o.token>>12)]
	if *recent != o {
		if !o.tryHold() {
			return false
		}
		*recent, r.held = o, append(r.held, o)
	}
	return true
}

// call queues one of the list's methods. What it points to must be in r.frame.
func (r *recording) call(slot int, args ...uint64) { r.queue(batch.ShapeFor(len(args)), slot, 0, args) }

func (r *recording) queue(shape batch.Shape, slot, dataWords int, args []uint64) []uint64 {
	if r.words >= batchWords {
		r.run()
	}
	record := r.batch[r.words:][:batch.Prefix+len(args)+dataWords]
	op := opClose + transport.Type(slot-d3d.SlotID3D12GraphicsCommandList_Close)
	record[0], record[1] = batch.Header(uint32(op), shape|vkd3d.Convention(), slot, len(record)), uint64(r.host)
	for i, arg := range args {
		record[batch.Prefix+i] = arg
	}
	r.words += len(record)
	return record[batch.Prefix:]
}

// quick is call for the methods that come with each draw.
func (r *recording) quick(slot int, a, b, c, d, e uint64) *quickArgs {
	if r.words >= batchWords {
		r.run()
	}
	const words = batch.Prefix + batch.ShortArgs
	record := (*[batch.Prefix + len(quickArgs{})]uint64)(r.batch[r.words:])
	op := opClose + transport.Type(slot-d3d.SlotID3D12GraphicsCommandList_Close)
	record[0], record[1] = batch.Header(uint32(op), batch.Short|vkd3d.Convention(), slot, words), uint64(r.host)
	record[2], record[3], record[4], record[5], record[6] = a, b, c, d, e
	r.words += words
	return (*quickArgs)(record[batch.Prefix:])
}

// quickArgs are those of a call. One with three or fewer has two words to spare for a struct.
type quickArgs [batch.ShortArgs]uint64

// point makes an argument the address of a view of a buffer, whose struct has two words.
func (q *quickArgs) point(index int, address uint64, size, last uint32) {
	q[3], q[4] = address, uint64(last)<<32|uint64(size)
	q[index] = addressOf(&q[3])
}

// callWith is call for a method whose argument at an index is to point to a copy of up to maxData bytes.
func (r *recording) callWith(slot, index int, data []byte, args ...uint64) {
	record := r.queue(batch.Short, slot, len(data)/8+1, args)
	copy(bytesOf(record[len(args):]), data)
	record[index] = addressOf(&record[len(args)])
}

// run makes the queued calls.
func (r *recording) run() {
	if r.words > 0 {
		com.Run(r.batch[:r.words], &r.gpu.s.Status.LastCall)
		r.words = 0
	}
}

// flush is run at the end of the guest's call.
func (r *recording) flush() {
	r.run()
	r.frame.Done()
}
