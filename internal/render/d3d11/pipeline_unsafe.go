package d3d11

import (
	"slices"
	"unsafe"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
)

// A pipeline is the commands that would give a clean device context the state of another.
type pipeline struct {
	context  com.Object
	version  int
	commands []byte
	// bound has a reference to each object that the commands name, in the order of their ids.
	bound []com.Object
}

// firstBoundID follows the id of the commands' target.
const firstBoundID = 2

// A stage has the methods of one shader stage. The messages of all stages have the same fields.
type stage struct {
	getShader, getViews, getSamplers, getConstants int
	setShader, setViews, setSamplers, setConstants wire.Message
}

var stages = []stage{
	{
		d3d.SlotID3D11DeviceContext_VSGetShader, d3d.SlotID3D11DeviceContext_VSGetShaderResources,
		d3d.SlotID3D11DeviceContext_VSGetSamplers, d3d.SlotID3D11DeviceContext1_VSGetConstantBuffers1,
		new(msg.ID3D11DeviceContext_VSSetShader), new(msg.ID3D11DeviceContext_VSSetShaderResources), new(msg.ID3D11DeviceContext_VSSetSamplers),
		new(msg.ID3D11DeviceContext1_VSSetConstantBuffers1),
	},
	{
		d3d.SlotID3D11DeviceContext_HSGetShader, d3d.SlotID3D11DeviceContext_HSGetShaderResources,
		d3d.SlotID3D11DeviceContext_HSGetSamplers, d3d.SlotID3D11DeviceContext1_HSGetConstantBuffers1,
		new(msg.ID3D11DeviceContext_HSSetShader), new(msg.ID3D11DeviceContext_HSSetShaderResources), new(msg.ID3D11DeviceContext_HSSetSamplers),
		new(msg.ID3D11DeviceContext1_HSSetConstantBuffers1),
	},
	{
		d3d.SlotID3D11DeviceContext_DSGetShader, d3d.SlotID3D11DeviceContext_DSGetShaderResources,
		d3d.SlotID3D11DeviceContext_DSGetSamplers, d3d.SlotID3D11DeviceContext1_DSGetConstantBuffers1,
		new(msg.ID3D11DeviceContext_DSSetShader), new(msg.ID3D11DeviceContext_DSSetShaderResources), new(msg.ID3D11DeviceContext_DSSetSamplers),
		new(msg.ID3D11DeviceContext1_DSSetConstantBuffers1),
	},
	{
		d3d.SlotID3D11DeviceContext_GSGetShader, d3d.SlotID3D11DeviceContext_GSGetShaderResources,
		d3d.SlotID3D11DeviceContext_GSGetSamplers, d3d.SlotID3D11DeviceContext1_GSGetConstantBuffers1,
		new(msg.ID3D11DeviceContext_GSSetShader), new(msg.ID3D11DeviceContext_GSSetShaderResources), new(msg.ID3D11DeviceContext_GSSetSamplers),
		new(msg.ID3D11DeviceContext1_GSSetConstantBuffers1),
	},
	{
		d3d.SlotID3D11DeviceContext_PSGetShader, d3d.SlotID3D11DeviceContext_PSGetShaderResources,
		d3d.SlotID3D11DeviceContext_PSGetSamplers, d3d.SlotID3D11DeviceContext1_PSGetConstantBuffers1,
		new(msg.ID3D11DeviceContext_PSSetShader), new(msg.ID3D11DeviceContext_PSSetShaderResources), new(msg.ID3D11DeviceContext_PSSetSamplers),
		new(msg.ID3D11DeviceContext1_PSSetConstantBuffers1),
	},
	{
		d3d.SlotID3D11DeviceContext_CSGetShader, d3d.SlotID3D11DeviceContext_CSGetShaderResources,
		d3d.SlotID3D11DeviceContext_CSGetSamplers, d3d.SlotID3D11DeviceContext1_CSGetConstantBuffers1,
		new(msg.ID3D11DeviceContext_CSSetShader), new(msg.ID3D11DeviceContext_CSSetShaderResources), new(msg.ID3D11DeviceContext_CSSetSamplers),
		new(msg.ID3D11DeviceContext1_CSSetConstantBuffers1),
	},
}

// capturePipeline reads the state of a device context, which the caller holds. All of DXVK's
// versions of that interface are one pointer.
func (s *session) capturePipeline(context com.Object) *pipeline {
	p := &pipeline{context: context, version: s.WireVersion()}
	p.outputs() // first, since binding an output unbinds the inputs that overlap it
	p.inputs()
	for _, stage := range stages {
		p.stage(stage)
	}
	p.rasterizer()
	if predicate, value := predication(context); predicate != 0 || value {
		m := &msg.ID3D11DeviceContext_SetPredication{Predicate: p.id(predicate)}
		if value {
			m.PredicateValue = 1
		}
		p.add(m)
	}
	return p
}

func (p *pipeline) release() {
	for _, object := range p.bound {
		object.Release()
	}
}

// resolve returns p as a segment of a journal. The caller holds h.mu.
func (h *history) resolve(p *pipeline) *segment {
	s := &segment{commands: p.commands, read: true}
	for i, object := range p.bound {
		unknown, _ := object.Query(d3d.IUnknown.IID())
		// Each bound object has been watched since its first id, unless memory ran out then.
		if n := h.find(unknown); n != nil {
			s.names = append(s.names, name{d3d.ID(firstBoundID + i), n.kind, n})
		}
		unknown.Release()
	}
	return s
}

func (p *pipeline) add(m wire.Message) { p.addAs(m, m) }

func (p *pipeline) addAs(method, m wire.Message) {
	p.commands = encodeCall(p.commands, p.version, method.Op(), m)
}

// id takes over a reference.
func (p *pipeline) id(object com.Object) d3d.ID {
	if object == 0 {
		return 0
	}
	p.bound = append(p.bound, object)
	return d3d.ID(firstBoundID + len(p.bound) - 1)
}

// ids leaves out the empty slots at the end.
func (p *pipeline) ids(objects []com.Object) (ids []d3d.ID) {
	for len(objects) > 0 && objects[len(objects)-1] == 0 {
		objects = objects[:len(objects)-1]
	}
	for _, object := range objects {
		ids = append(ids, p.id(object))
	}
	return ids
}

// slots calls a getter whose parameters are the first slot, the count and the objects.
func (p *pipeline) slots(getter, count int) []d3d.ID {
	objects := make([]com.Object, count)
	p.context.Call(getter, 0, uintptr(count), uintptr(unsafe.Pointer(&objects[0])))
	return p.ids(objects)
}

func (p *pipeline) object(getter int) d3d.ID {
	var object com.Object
	p.context.Call(getter, uintptr(unsafe.Pointer(&object)))
	return p.id(object)
}

// keep is the initial count, or the offset, that leaves a counter as it is.
func keep(n int) []uint32 { return slices.Repeat([]uint32{^uint32(0)}, n) }

func (p *pipeline) outputs() {
	var (
		targets [d3d.D3D11_SIMULTANEOUS_RENDER_TARGET_COUNT]com.Object
		views   [d3d.D3D11_1_UAV_SLOT_COUNT]com.Object
		streams [d3d.D3D11_SO_BUFFER_SLOT_COUNT]com.Object
		object  com.Object
	)
	p.context.Call(d3d.SlotID3D11DeviceContext_OMGetRenderTargetsAndUnorderedAccessViews, uintptr(len(targets)), uintptr(unsafe.Pointer(&targets)),
		uintptr(unsafe.Pointer(&object)), 0, uintptr(len(views)), uintptr(unsafe.Pointer(&views)))
	m := &msg.ID3D11DeviceContext_OMSetRenderTargetsAndUnorderedAccessViews{RenderTargetViews: p.ids(targets[:]), DepthStencilView: p.id(object)}
	m.NumRTVs = uint32(len(m.RenderTargetViews))
	m.UAVStartSlot = max(m.NumRTVs, uint32(max(slices.IndexFunc(views[:], func(view com.Object) bool { return view != 0 }), 0)))
	for _, shadowed := range views[:m.UAVStartSlot] {
		shadowed.Release()
	}
	m.UnorderedAccessViews = p.ids(views[m.UAVStartSlot:])
	m.NumUAVs, m.UAVInitialCounts = uint32(len(m.UnorderedAccessViews)), keep(len(m.UnorderedAccessViews))
	p.add(m)
	if ids := p.slots(d3d.SlotID3D11DeviceContext_CSGetUnorderedAccessViews, len(views)); ids != nil {
		p.add(&msg.ID3D11DeviceContext_CSSetUnorderedAccessViews{NumUAVs: uint32(len(ids)), UnorderedAccessViews: ids, UAVInitialCounts: keep(len(ids))})
	}
	p.context.Call(d3d.SlotID3D11DeviceContext_SOGetTargets, uintptr(len(streams)), uintptr(unsafe.Pointer(&streams)))
	if ids := p.ids(streams[:]); ids != nil {
		p.add(&msg.ID3D11DeviceContext_SOSetTargets{NumBuffers: uint32(len(ids)), SOTargets: ids, Offsets: keep(len(ids))})
	}

	blend := &msg.ID3D11DeviceContext_OMSetBlendState{BlendFactor: new([4]float32)}
	p.context.Call(d3d.SlotID3D11DeviceContext_OMGetBlendState, uintptr(unsafe.Pointer(&object)), uintptr(unsafe.Pointer(blend.BlendFactor)), uintptr(unsafe.Pointer(&blend.SampleMask)))
	blend.BlendState = p.id(object)
	p.add(blend)
	depth := new(msg.ID3D11DeviceContext_OMSetDepthStencilState)
	p.context.Call(d3d.SlotID3D11DeviceContext_OMGetDepthStencilState, uintptr(unsafe.Pointer(&object)), uintptr(unsafe.Pointer(&depth.StencilRef)))
	depth.DepthStencilState = p.id(object)
	p.add(depth)
}

func (p *pipeline) inputs() {
	const slots = d3d.D3D11_IA_VERTEX_INPUT_RESOURCE_SLOT_COUNT
	var (
		buffers          [slots]com.Object
		strides, offsets [slots]uint32
		indices          com.Object
	)
	p.add(&msg.ID3D11DeviceContext_IASetInputLayout{InputLayout: p.object(d3d.SlotID3D11DeviceContext_IAGetInputLayout)})
	topology := new(msg.ID3D11DeviceContext_IASetPrimitiveTopology)
	p.context.Call(d3d.SlotID3D11DeviceContext_IAGetPrimitiveTopology, uintptr(unsafe.Pointer(&topology.Topology)))
	p.add(topology)
	p.context.Call(d3d.SlotID3D11DeviceContext_IAGetVertexBuffers, 0, slots, uintptr(unsafe.Pointer(&buffers)), uintptr(unsafe.Pointer(&strides)), uintptr(unsafe.Pointer(&offsets)))
	ids := make([]d3d.ID, slots) // an empty slot has a stride and an offset too
	copy(ids, p.ids(buffers[:]))
	p.add(&msg.ID3D11DeviceContext_IASetVertexBuffers{NumBuffers: slots, VertexBuffers: ids, Strides: strides[:], Offsets: offsets[:]})
	index := new(msg.ID3D11DeviceContext_IASetIndexBuffer)
	p.context.Call(d3d.SlotID3D11DeviceContext_IAGetIndexBuffer, uintptr(unsafe.Pointer(&indices)), uintptr(unsafe.Pointer(&index.Format)), uintptr(unsafe.Pointer(&index.Offset)))
	index.IndexBuffer = p.id(indices)
	p.add(index)
}

func (p *pipeline) stage(s stage) {
	const constantSlots = d3d.D3D11_COMMONSHADER_CONSTANT_BUFFER_API_SLOT_COUNT
	var (
		shader        com.Object
		instances     [d3d.D3D11_SHADER_MAX_INTERFACES]com.Object
		count         = uint32(len(instances))
		buffers       [constantSlots]com.Object
		first, length [constantSlots]uint32
	)
	p.context.Call(s.getShader, uintptr(unsafe.Pointer(&shader)), uintptr(unsafe.Pointer(&instances)), uintptr(unsafe.Pointer(&count)))
	if ids := p.ids(instances[:]); shader != 0 {
		p.addAs(s.setShader, &msg.ID3D11DeviceContext_VSSetShader{VertexShader: p.id(shader), ClassInstances: ids, NumClassInstances: uint32(len(ids))})
	}
	if ids := p.slots(s.getViews, wire.MaxSlots); ids != nil {
		p.addAs(s.setViews, &msg.ID3D11DeviceContext_VSSetShaderResources{NumViews: uint32(len(ids)), ShaderResourceViews: ids})
	}
	if ids := p.slots(s.getSamplers, d3d.D3D11_COMMONSHADER_SAMPLER_SLOT_COUNT); ids != nil {
		p.addAs(s.setSamplers, &msg.ID3D11DeviceContext_VSSetSamplers{NumSamplers: uint32(len(ids)), Samplers: ids})
	}
	p.context.Call(s.getConstants, 0, constantSlots, uintptr(unsafe.Pointer(&buffers)), uintptr(unsafe.Pointer(&first)), uintptr(unsafe.Pointer(&length)))
	for slot, buffer := range buffers {
		if buffer != 0 {
			p.addAs(s.setConstants, &msg.ID3D11DeviceContext1_VSSetConstantBuffers1{
				StartSlot: uint32(slot), NumBuffers: 1, ConstantBuffers: []d3d.ID{p.id(buffer)}, FirstConstant: first[slot:][:1], NumConstants: length[slot:][:1],
			})
		}
	}
}

func (p *pipeline) rasterizer() {
	const most = d3d.D3D11_VIEWPORT_AND_SCISSORRECT_OBJECT_COUNT_PER_PIPELINE
	p.add(&msg.ID3D11DeviceContext_RSSetState{RasterizerState: p.object(d3d.SlotID3D11DeviceContext_RSGetState)})
	viewports := &msg.ID3D11DeviceContext_RSSetViewports{NumViewports: most, Viewports: make([]d3d.D3D11_VIEWPORT, most)}
	p.context.Call(d3d.SlotID3D11DeviceContext_RSGetViewports, uintptr(unsafe.Pointer(&viewports.NumViewports)), uintptr(unsafe.Pointer(&viewports.Viewports[0])))
	if viewports.Viewports = viewports.Viewports[:viewports.NumViewports]; viewports.NumViewports > 0 {
		p.add(viewports)
	}
	rects := &msg.ID3D11DeviceContext_RSSetScissorRects{NumRects: most, Rects: make([]d3d.RECT, most)}
	p.context.Call(d3d.SlotID3D11DeviceContext_RSGetScissorRects, uintptr(unsafe.Pointer(&rects.NumRects)), uintptr(unsafe.Pointer(&rects.Rects[0])))
	if rects.Rects = rects.Rects[:rects.NumRects]; rects.NumRects > 0 {
		p.add(rects)
	}
}

// swapState makes state that of an immediate context, and returns a reference to the one before.
func swapState(immediate, state com.Object) (previous com.Object) {
	immediate.Call(d3d.SlotID3D11DeviceContext1_SwapDeviceContextState, uintptr(state), uintptr(unsafe.Pointer(&previous)))
	return previous
}

// newContextState makes an empty state of the device's own level.
func newContextState(device com.Object) (state com.Object, hr d3d.HRESULT) {
	level := uint32(device.Call(d3d.SlotID3D11Device_GetFeatureLevel))
	hr = device.Try(d3d.SlotID3D11Device1_CreateDeviceContextState, 0, uintptr(unsafe.Pointer(&level)), 1, d3d.D3D11_SDK_VERSION,
		uintptr(unsafe.Pointer(d3d.ID3D11Device.IID())), 0, uintptr(unsafe.Pointer(&state)))
	return state, hr
}
