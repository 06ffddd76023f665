package d3d12

import (
	"math"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg12"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
	"github.com/nereid-gpu/nereid/internal/render/d3d12/vkd3d"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
)

type viewKind uint8

const (
	constantView viewKind = iota
	shaderView
	unorderedView
	targetView
)

// view is what a descriptor names. It never changes, and holds no reference.
type view struct {
	kind              viewKind
	dimension         uint32
	resource, counter *resource
	// target is set for a view that can be drawn to.
	target *target
}

func registerViews(h *dispatch.Hooks) {
	on(h, (*device).createConstantView)
	on(h, (*device).createShaderView)
	on(h, (*device).createUnorderedView)
	on(h, (*device).createTargetView)
	on(h, (*device).createDepthView)
	on(h, (*device).createSampler)
}

// writeView fills a descriptor that shaders read. A view that has no resource, or whose check gave
// an error, becomes a null one. write is given the library's handle.
func (g *gpu) writeView(at d3d.D3D12_CPU_DESCRIPTOR_HANDLE, v view, checked error, write func(f *vkd3d.Frame, host uint64)) error {
	if checked == nil && v.resource != nil {
		checked = v.resource.ready()
	}
	g.descriptors.Lock()
	defer g.descriptors.Unlock()
	slots, host, err := g.slots(at.Ptr, 1, viewHeap)
	if err != nil {
		return err
	}
	// The library leaves a descriptor as it was if it cannot make the view.
	if checked != nil || v.resource == nil || slots[0] != nil {
		g.writeNull(v.kind, v.dimension, host)
	}
	if slots[0] = nil; checked != nil || v.resource == nil {
		return checked
	}
	var f vkd3d.Frame
	defer f.Done()
	write(&f, host)
	if slots[0], v.resource.viewed = &v, true; v.counter != nil {
		v.counter.viewed = true
	}
	return nil
}

// writeNull makes a descriptor that reads as zeros.
func (g *gpu) writeNull(kind viewKind, dimension uint32, host uint64) {
	const format = d3d.DXGI_FORMAT_R32_UINT
	var f vkd3d.Frame
	defer f.Done()
	switch kind {
	case constantView:
		g.device.Call(d3d.SlotID3D12Device_CreateConstantBufferView, vkd3d.Address(&f, new(d3d.D3D12_CONSTANT_BUFFER_VIEW_DESC)), host)
	case shaderView:
		desc := d3d.D3D12_SHADER_RESOURCE_VIEW_DESC{Format: format, ViewDimension: d3d.D3D12_SRV_DIMENSION_TEXTURE2D, Shader4ComponentMapping: identityMapping}
		if dimension-1 < d3d.D3D12_SRV_DIMENSION_TEXTURECUBEARRAY {
			desc.ViewDimension = d3d.D3D12_SRV_DIMENSION(dimension)
		}
		g.device.Call(d3d.SlotID3D12Device_CreateShaderResourceView, 0, vkd3d.Address(&f, &desc), host)
	default:
		desc := d3d.D3D12_UNORDERED_ACCESS_VIEW_DESC{Format: format, ViewDimension: d3d.D3D12_UAV_DIMENSION_TEXTURE2D}
		if dimension-1 < d3d.D3D12_UAV_DIMENSION_TEXTURE2DARRAY || dimension == d3d.D3D12_UAV_DIMENSION_TEXTURE3D {
			desc.ViewDimension = d3d.D3D12_UAV_DIMENSION(dimension)
		}
		g.device.Call(d3d.SlotID3D12Device_CreateUnorderedAccessView, 0, 0, vkd3d.Address(&f, &desc), host)
	}
}

// identityMapping is D3D12_DEFAULT_SHADER_4_COMPONENT_MAPPING.
const identityMapping = 0x1688

func (d *device) createConstantView(_ request, m *msg12.ID3D12Device_CreateConstantBufferView) error {
	const step, most = d3d.D3D12_CONSTANT_BUFFER_DATA_PLACEMENT_ALIGNMENT, 16 * d3d.D3D12_REQ_CONSTANT_BUFFER_ELEMENT_COUNT
	g, desc, v := d.gpu, wire.At(m.Desc), view{kind: constantView}
	offset := uint64(uint32(desc.BufferLocation))
	var err error
	if desc.BufferLocation != 0 && desc.SizeInBytes != 0 {
		buffer, ok := g.buffers.find(uint32(desc.BufferLocation >> numberShift))
		if ok = ok && buffer.tryHold(); ok {
			defer buffer.drop()
		}
		// The library cuts a view off at the end of its buffer.
		if v.resource = buffer; !ok || !buffer.holds(offset, 1) || offset%step != 0 || desc.SizeInBytes%step != 0 {
			err = invalid("no buffer has aligned constants of %d bytes at %#x", desc.SizeInBytes, desc.BufferLocation)
		}
	}
	return g.writeView(m.DestDescriptor, v, err, func(f *vkd3d.Frame, host uint64) {
		desc.BufferLocation, desc.SizeInBytes = v.resource.address+offset, min(desc.SizeInBytes, most)
		g.device.Call(d3d.SlotID3D12Device_CreateConstantBufferView, vkd3d.Address(f, &desc), host)
	})
}

func (d *device) createShaderView(r request, m *msg12.ID3D12Device_CreateShaderResourceView) (err error) {
	g, v := d.gpu, view{kind: shaderView, dimension: uint32(wire.At(m.Desc).ViewDimension), resource: input[*resource](r.inputs, m.Resource)}
	if v.resource != nil {
		err = v.resource.checkShaderView(m.Desc)
	}
	return g.writeView(m.DestDescriptor, v, err, func(f *vkd3d.Frame, host uint64) {
		g.device.Call(d3d.SlotID3D12Device_CreateShaderResourceView, uint64(v.resource.host), vkd3d.Address(f, m.Desc), host)
	})
}

func (d *device) createUnorderedView(r request, m *msg12.ID3D12Device_CreateUnorderedAccessView) (err error) {
	g, v := d.gpu, view{kind: unorderedView, dimension: uint32(wire.At(m.Desc).ViewDimension)}
	v.resource, v.counter = input[*resource](r.inputs, m.Resource), input[*resource](r.inputs, m.CounterResource)
	if v.resource != nil {
		err = v.resource.checkUnorderedView(m.Desc, v.counter)
	}
	return g.writeView(m.DestDescriptor, v, err, func(f *vkd3d.Frame, host uint64) {
		var counter vkd3d.Object
		if v.counter != nil {
			counter = v.counter.host
		}
		g.device.Call(d3d.SlotID3D12Device_CreateUnorderedAccessView, uint64(v.resource.host), uint64(counter), vkd3d.Address(f, m.Desc), host)
	})
}

func (d *device) createSampler(_ request, m *msg12.ID3D12Device_CreateSampler) error {
	const filterBits, lastMode = 0x1d5, d3d.D3D12_TEXTURE_ADDRESS_MODE_MIRROR_ONCE
	const mostBias = 15 // a texture has no more levels
	g, desc := d.gpu, m.Desc
	if desc.Filter&^filterBits != 0 || max(desc.AddressU-1, desc.AddressV-1, desc.AddressW-1) >= lastMode {
		return invalid("no sampler is like %+v", *desc)
	}
	desc.MaxAnisotropy = min(max(desc.MaxAnisotropy, 1), d3d.D3D12_MAX_MAXANISOTROPY)
	desc.ComparisonFunc = min(max(desc.ComparisonFunc, d3d.D3D12_COMPARISON_FUNC_NEVER), d3d.D3D12_COMPARISON_FUNC_ALWAYS)
	desc.MipLODBias, desc.MinLOD = clamped(desc.MipLODBias, -mostBias, mostBias), clamped(desc.MinLOD, -math.MaxFloat32, math.MaxFloat32)
	desc.MaxLOD = clamped(desc.MaxLOD, desc.MinLOD, math.MaxFloat32)
	g.descriptors.Lock()
	defer g.descriptors.Unlock()
	_, host, err := g.slots(m.DestDescriptor.Ptr, 1, samplerHeap)
	if err == nil {
		var f vkd3d.Frame
		defer f.Done()
		g.device.Call(d3d.SlotID3D12Device_CreateSampler, vkd3d.Address(&f, desc), host)
	}
	return err
}

// clamped takes NaN for 0.
func clamped(v, low, high float32) float32 {
	if math.IsNaN(float64(v)) {
		v = 0
	}
	return min(max(v, low), high)
}
