package d3d12

import (
	"cmp"
	"errors"
	"math"

	"github.com/nereid-gpu/nereid/internal/neptune/batch"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg12"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
	"github.com/nereid-gpu/nereid/internal/render/d3d12/vkd3d"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
)

// targetState has what the guest has bound to draw to, and what the library has. The library gets
// only the targets that the pipeline uses, and scissors that lie within all of them.
type targetState struct {
	targets, boundTargets [depthSlot + 1]*target
	scissors              [viewportCount]d3d.RECT
	scissorCount          int
	// attached and clipped say that the library has boundTargets, and scissors that suit those.
	attached, clipped bool
}

func registerTargets(h *dispatch.Hooks) {
	records(h, inDirect, (*list).setRenderTargets)
	records(h, inDirect, func(l *list, _ inputs, m *msg12.ID3D12GraphicsCommandList_RSSetScissorRects) error {
		return l.setScissors(bytesOf(m.Rects[:m.NumRects]))
	})
	records(h, inDirect, func(l *list, _ inputs, m *msg12.ID3D12GraphicsCommandList_ClearRenderTargetView) error {
		t, err := l.targetAt(m.RenderTargetView.Ptr, targetHeap)
		l.clearColour(t, *m.ColorRGBA, m.Rects[:m.NumRects])
		return err
	})
	records(h, inDirect, func(l *list, _ inputs, m *msg12.ID3D12GraphicsCommandList_ClearDepthStencilView) error {
		t, err := l.targetAt(m.DepthStencilView.Ptr, depthHeap)
		l.clearDepth(t, m.ClearFlags, m.Depth, m.Stencil, m.Rects[:m.NumRects])
		return err
	})
	records(h, inDirect|inCompute, func(l *list, in inputs, m *msg12.ID3D12GraphicsCommandList_ClearUnorderedAccessViewUint) error {
		return l.clearUnordered(d3d.SlotID3D12GraphicsCommandList_ClearUnorderedAccessViewUint, m.ViewGPUHandleInCurrentHeap.Ptr, m.ViewCPUHandle.Ptr,
			input[*resource](in, m.Resource), vkd3d.Address(&l.commands.frame, m.Values), m.Rects[:m.NumRects])
	})
	records(h, inDirect|inCompute, func(l *list, in inputs, m *msg12.ID3D12GraphicsCommandList_ClearUnorderedAccessViewFloat) error {
		return l.clearUnordered(d3d.SlotID3D12GraphicsCommandList_ClearUnorderedAccessViewFloat, m.ViewGPUHandleInCurrentHeap.Ptr, m.ViewCPUHandle.Ptr,
			input[*resource](in, m.Resource), vkd3d.Address(&l.commands.frame, m.Values), m.Rects[:m.NumRects])
	})
}

// targetAt reads a descriptor and keeps its resource for the GPU. It returns nil for a null one,
// and for one whose resource has gone.
func (l *list) targetAt(handle uint64, t d3d.D3D12_DESCRIPTOR_HEAP_TYPE) (*target, error) {
	v, err := l.gpu.viewAt(handle, t)
	if v == nil || !l.commands.tryUse(&v.resource.object) {
		return nil, err
	}
	l.writes(v.resource, d3d.D3D12_RESOURCE_STATE_RENDER_TARGET)
	return v.target, nil
}

func (l *list) setRenderTargets(_ inputs, m *msg12.ID3D12GraphicsCommandList_OMSetRenderTargets) (err error) {
	count, handles, single := int(m.NumRenderTargetDescriptors), m.RenderTargetDescriptors, m.RTsSingleHandleToDescriptorRange != 0
	if count > targetCount || count > 0 && handles == nil {
		return invalid("%d render targets are too many, or have no descriptors", count)
	}
	l.targets, l.points[graphics].ready = [len(l.targets)]*target{}, false
	for i := 0; i < count && err == nil; i++ {
		handle := handles[0].Ptr + uint64(i)*increment
		if !single {
			handle = handles[i].Ptr
		}
		if handle != 0 {
			l.targets[i], err = l.targetAt(handle, targetHeap)
		}
	}
	if handle := wire.At(m.DepthStencilDescriptor).Ptr; handle != 0 && err == nil {
		l.targets[depthSlot], err = l.targetAt(handle, depthHeap)
	}
	return err
}

func (l *list) setScissors(rects []byte) error {
	if len(rects) > len(bytesOf(l.scissors[:])) {
		return invalid("there are more than %d scissors", viewportCount)
	}
	l.scissorCount, l.clipped = copy(bytesOf(l.scissors[:]), rects)/sizeOf[d3d.RECT](), false
	if l.points[graphics].ready {
		l.clip()
	}
	return nil
}

// prepareTargets binds what the pipeline draws to, and returns the library's pipeline for that.
func (l *list) prepareTargets(p *pipeline) (vkd3d.Object, error) {
	var used [depthSlot + 1]*target
	var formats targetFormats
	var layers uint32
	for i, t := range l.targets {
		if t == nil || p.formats[i] == d3d.DXGI_FORMAT_UNKNOWN && (i != depthSlot || !p.usesDepth) {
			continue
		}
		if used[i], formats[i] = t, t.format; t.resource.shape.Samples != p.graphics.SampleDesc.Count {
			return 0, errors.New("a target's number of samples is not the pipeline's")
		}
		// A shader could pick a layer that only some of them have.
		if layers = cmp.Or(layers, t.layers); layers != t.layers {
			return 0, errors.New("the targets differ in their number of layers")
		}
	}
	host := p.variant(formats)
	if host == 0 {
		return 0, errors.New("the pipeline cannot draw to targets of these formats")
	}
	if !l.attached || used != l.boundTargets {
		l.boundTargets, l.attached, l.clipped = used, true, false
		l.attach()
	}
	if !l.clipped {
		l.clip()
	}
	return host, nil
}

func (l *list) attach() {
	var handles [targetCount]uint64
	for i, t := range l.boundTargets[:targetCount] {
		if handles[i] = l.gpu.blank[targetHeap].cpu; t != nil {
			handles[i] = t.heap.cpu
		}
	}
	var depth uint64
	if t := l.boundTargets[depthSlot]; t != nil {
		depth = addressOf(&t.heap.cpu) // which lives as long as its resource
	}
	l.commands.callWith(d3d.SlotID3D12GraphicsCommandList_OMSetRenderTargets, 1, bytesOf(handles[:]), targetCount, 0, 0, depth)
}

// clip gives the library its scissors. It draws to the area of the largest target, which the others may not have.
func (l *list) clip() {
	width, height := uint32(d3d.D3D12_REQ_TEXTURE2D_U_OR_V_DIMENSION), uint32(d3d.D3D12_REQ_TEXTURE2D_U_OR_V_DIMENSION)
	for _, t := range l.boundTargets {
		if t != nil {
			width, height = min(width, t.width), min(height, t.height)
		}
	}
	var rects [viewportCount]d3d.RECT
	for i, r := range l.scissors[:l.scissorCount] {
		rects[i] = within(r, width, height)
	}
	if !l.hasViewport { // so that nothing is drawn, but the shaders run
		rects = [len(rects)]d3d.RECT{}
		l.commands.callWith(d3d.SlotID3D12GraphicsCommandList_RSSetViewports, 1, bytesOf([]d3d.D3D12_VIEWPORT{{Width: 1, Height: 1}}), 1, 0)
	}
	count := max(l.scissorCount, 1)
	l.commands.callWith(d3d.SlotID3D12GraphicsCommandList_RSSetScissorRects, 1, bytesOf(rects[:count]), uint64(count), 0)
	l.clipped = true
}

// within cuts a rectangle off at the edges of an area. An empty one becomes all zeros.
func within(r d3d.RECT, width, height uint32) d3d.RECT {
	r = d3d.RECT{Left: max(r.Left, 0), Top: max(r.Top, 0), Right: min(r.Right, int32(width)), Bottom: min(r.Bottom, int32(height))}
	if r.Left >= r.Right || r.Top >= r.Bottom {
		return d3d.RECT{}
	}
	return r
}

// clearedRects returns the count and the address of a clear's rectangles, and false if there is nothing to clear.
func (l *list) clearedRects(t *target, rects []d3d.RECT) (count, address uint64, ok bool) {
	if t == nil {
		return 0, 0, false
	}
	var kept []d3d.RECT
	for _, r := range rects {
		if r = within(r, t.width, t.height); r != (d3d.RECT{}) {
			kept = append(kept, r)
		}
	}
	return uint64(len(kept)), vkd3d.First(&l.commands.frame, kept), len(kept) > 0 || len(rects) == 0
}

func (l *list) clearColour(t *target, colour [4]float32, rects []d3d.RECT) {
	if count, address, ok := l.clearedRects(t, rects); ok {
		l.commands.callWith(d3d.SlotID3D12GraphicsCommandList_ClearRenderTargetView, 1, bytesOf(colour[:]), t.heap.cpu, 0, count, address)
	}
}

func (l *list) clearDepth(t *target, flags d3d.D3D12_CLEAR_FLAGS, depth float32, stencil uint8, rects []d3d.RECT) {
	const slot = d3d.SlotID3D12GraphicsCommandList_ClearDepthStencilView
	count, address, ok := l.clearedRects(t, rects)
	if ok && !hasStencil(t.format) {
		flags &^= d3d.D3D12_CLEAR_FLAG_STENCIL
	}
	if flags &= d3d.D3D12_CLEAR_FLAG_DEPTH | d3d.D3D12_CLEAR_FLAG_STENCIL; !ok || flags == 0 {
		return
	}
	bits := uint64(math.Float32bits(clamped(depth, 0, 1)))
	if vkd3d.Convention() == batch.Microsoft {
		l.commands.call(slot, t.heap.cpu, uint64(flags), bits, uint64(stencil), count, address)
	} else {
		l.commands.callShaped(batch.Floats, slot, bits, t.heap.cpu, uint64(flags), uint64(stencil), count, address)
	}
}

// clearUnordered calls the library at once, since the descriptor may change as soon as its lock is free.
func (l *list) clearUnordered(slot int, gpuHandle, cpuHandle uint64, r *resource, values uint64, rects []d3d.RECT) error {
	hostGPU, err := l.hostHandle(viewHeap, gpuHandle)
	if err != nil { // vkd3d does not look at it, and so programs that were tried on that may give any
		l.bindHeaps(l.heaps)
		hostGPU = l.hostHeap(viewHeap).gpu
	}
	l.commands.run()
	l.gpu.descriptors.Lock()
	defer l.gpu.descriptors.Unlock()
	slots, hostCPU, err := l.gpu.slots(cpuHandle, 1, viewHeap)
	if err != nil || slots[0] == nil {
		return err
	}
	if slots[0].kind != unorderedView || slots[0].resource != r {
		return invalid("the descriptor is no unordered access view of the resource")
	}
	l.writes(r, d3d.D3D12_RESOURCE_STATE_UNORDERED_ACCESS)
	l.commands.call(slot, hostGPU, hostCPU, uint64(r.host), values, uint64(len(rects)), vkd3d.First(&l.commands.frame, rects))
	l.commands.run()
	return nil
}
