package d3d12

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/render/d3d12/vkd3d"
)

// gpu is the library's device, and all that the guest's devices share.
type gpu struct {
	s       *session
	library *vkd3d.Library
	device  vkd3d.Object
	formats formats
	// increments are the library's, by type of heap.
	increments [d3d.D3D12_DESCRIPTOR_HEAP_TYPE_NUM_TYPES]uint64
	// clearing is the queue that fills new memory with zeros.
	clearing vkd3d.Object
	// spare is a buffer that holds nothing of the guest's. nowhere is the library's address for a root
	// view that names nothing: spare's on vkd3d-proton, whose shaders read such an address unchecked.
	spare   vkd3d.Object
	nowhere uint64
	// blank has a heap of each type whose descriptors name nothing.
	blank [d3d.D3D12_DESCRIPTOR_HEAP_TYPE_DSV]hostHeap

	scheduler
	buffers    numbered[*resource]
	heaps      numbered[*descriptorHeap]
	shared     numbered[*heap]
	twins      twins
	recordings recordings

	// descriptors guards the slots of all descriptor heaps, in the library and here.
	descriptors sync.Mutex
	graveyard   graveyard
}

// openGPU takes no session for a device that is only asked what it offers.
func openGPU(s *session, library *vkd3d.Library) (*gpu, error) {
	device, err := library.CreateDevice()
	if err != nil {
		return nil, err
	}
	g := &gpu{s: s, library: library, device: device}
	g.progress.L = &g.mu
	for t := range g.increments {
		g.increments[t] = uint64(uint32(device.Call(d3d.SlotID3D12Device_GetDescriptorHandleIncrementSize, uint64(t))))
	}
	g.formats.ask(g)
	var errClearing, errSpare error
	g.clearing, errClearing = g.newHostQueue(d3d.D3D12_COMMAND_LIST_TYPE_COPY)
	g.spare, errSpare = g.newHostBuffer(d3d.D3D12_HEAP_TYPE_DEFAULT, d3d.D3D12_RESOURCE_STATE_COMMON, placement)
	if err := errors.Join(errClearing, errSpare, g.makeBlankHeaps()); err != nil {
		g.close()
		return nil, err
	}
	if library.Proton {
		g.nowhere = uint64(g.spare.Call(d3d.SlotID3D12Resource_GetGPUVirtualAddress))
	}
	return g, nil
}

func (g *gpu) close() {
	g.abandonWaits()
	if g.arrivals != nil {
		g.arrivals.destroy()
	}
	g.threads.Wait()
	g.sweep()
	g.recordings.close()
	for _, h := range g.blank {
		h.Release()
	}
	g.spare.Release()
	g.clearing.Release()
	g.device.Release()
}

// numbered gives objects the numbers from which their handles and addresses are made. A number is
// not used again until two thousand million others have been. They follow the order of creation, so
// a trace's replay arrives at the same ones.
type numbered[T record] struct {
	mu       sync.RWMutex
	last     uint32
	byNumber map[uint32]T
}

// numberShift is where a handle or an address has its number. The rest is an offset.
const numberShift = 32

func (n *numbered[T]) add(r T) uint32 {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.byNumber == nil {
		n.byNumber = map[uint32]T{}
	}
	for taken := true; taken; _, taken = n.byNumber[n.last] {
		n.last = n.last%(1<<31-1) + 1
	}
	n.byNumber[n.last] = r
	return n.last
}

func (n *numbered[T]) remove(number uint32) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.byNumber, number)
}

// find returns an object that may be on its way out; see object.tryHold.
func (n *numbered[T]) find(number uint32) (T, bool) {
	n.mu.RLock()
	defer n.mu.RUnlock()
	r, ok := n.byNumber[number]
	return r, ok
}

func (n *numbered[T]) all() []T {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return slices.Collect(maps.Values(n.byNumber))
}
