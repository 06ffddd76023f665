package d3d12

import (
	"sync"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/render/d3d12/vkd3d"
)

// keptRecordings bounds the unused recordings, each of which keeps the memory that it once needed.
const keptRecordings = 64

type listType = d3d.D3D12_COMMAND_LIST_TYPE

// recording is the commands of a list from one Reset on. It has an allocator of the library's to
// itself, so no Reset or release of the guest's can take anything from under the GPU.
type recording struct {
	gpu *gpu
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
	written   map[*resource]d3d.D3D12_RESOURCE_STATES
	reads     map[descriptorRead]struct{}
	queryUses []queryUse
	// immediates are buffers for WriteBufferImmediate, and room is the rest of the last.
	immediates []vkd3d.Object
	room       []byte

	// The calls that have yet to be made are in pages, oldest first. frame has what they point to elsewhere.
	pages []*page
	frame vkd3d.Frame
	// closing is set while a helper makes those calls, and refused if the library would not close the
	// list then. running is set while the GPU has the list. scheduler.mu guards all three.
	closing, refused, running bool
}

// recordings has the unused ones, which are open.
type recordings struct {
	mu   sync.Mutex
	free []*recording
}

func (p *recordings) take() (r *recording) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n := len(p.free); n > 0 {
		r, p.free = p.free[n-1], p.free[:n-1]
	}
	return r
}

func (p *recordings) keep(r *recording) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.free) == keptRecordings {
		return false
	}
	p.free = append(p.free, r)
	return true
}

func (p *recordings) close() {
	for _, r := range p.free {
		r.free()
	}
}

// newRecording returns one that is open.
func (g *gpu) newRecording(kind listType) (r *recording, err error) {
	if kind == d3d.D3D12_COMMAND_LIST_TYPE_BUNDLE {
		r = &recording{gpu: g}
	} else if r = g.recordings.take(); r == nil {
		r = &recording{gpu: g}
		err = r.create()
	}
	if err != nil {
		r.free()
		return nil, err
	}
	r.refs.Store(1)
	return r, nil
}

func (r *recording) create() (err error) {
	d, kind := r.gpu.device, uint64(hostKind)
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
	r.refused, r.queryUses = false, nil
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
