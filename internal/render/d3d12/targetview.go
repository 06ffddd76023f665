package d3d12

import (
	"cmp"
	"math"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/neptune/msg12"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
	"github.com/nereid-gpu/nereid/internal/render/d3d12/vkd3d"
)

// target is a view that can be drawn to. It has a descriptor of the library's to itself, which
// lives as long as its resource. A list can thus bind it later than the guest did.
type target struct {
	view
	heap                  hostHeap
	format                d3d.DXGI_FORMAT
	width, height, layers uint32
}

// targetKey is a description that has been checked. Only one of the two is set.
type targetKey struct {
	colour d3d.D3D12_RENDER_TARGET_VIEW_DESC
	depth  d3d.D3D12_DEPTH_STENCIL_VIEW_DESC
}

// wholeDimension gives the dimension of a render target view of all of a texture's first level.
// Those of depth views are one less.
func (r *resource) wholeDimension() uint32 {
	dimension := map[layout.Kind]uint32{
		layout.Texture1D: d3d.D3D12_RTV_DIMENSION_TEXTURE1D, layout.Texture2D: d3d.D3D12_RTV_DIMENSION_TEXTURE2D, layout.Texture3D: d3d.D3D12_RTV_DIMENSION_TEXTURE3D,
	}[r.shape.Kind]
	if r.shape.Samples > 1 {
		dimension = d3d.D3D12_RTV_DIMENSION_TEXTURE2DMS
	}
	if r.shape.ArraySize > 1 {
		dimension++
	}
	return dimension
}

// targetWindow reads a view's union, whose words are a mip level, a first layer and a number of
// layers, as far as the dimension has those. If whole is set, it fills them in first.
func targetWindow(dimension uint32, words []uint32, whole bool) (w window) {
	switch dimension {
	case d3d.D3D12_RTV_DIMENSION_TEXTURE1D, d3d.D3D12_RTV_DIMENSION_TEXTURE1DARRAY:
		w.kind, w.firstMip, words = layout.Texture1D, words[0], words[1:]
	case d3d.D3D12_RTV_DIMENSION_TEXTURE2D, d3d.D3D12_RTV_DIMENSION_TEXTURE2DARRAY:
		w.kind, w.firstMip, words = layout.Texture2D, words[0], words[1:]
	case d3d.D3D12_RTV_DIMENSION_TEXTURE2DMS, d3d.D3D12_RTV_DIMENSION_TEXTURE2DMSARRAY:
		w.kind, w.multisampled = layout.Texture2D, true
	case d3d.D3D12_RTV_DIMENSION_TEXTURE3D:
		w.kind, w.firstMip, words = layout.Texture3D, words[0], words[1:]
	}
	if dimension%2 != 0 || w.kind == layout.Texture3D {
		if w.firstLayer, w.layers, words = words[0], &words[1], words[2:]; whole {
			*w.layers = math.MaxUint32
		}
	}
	clear(words) // a plane, which must be the first
	return w
}

func (d *device) createTargetView(in request, m *msg12.ID3D12Device_CreateRenderTargetView) error {
	r, key := input[*resource](in.inputs, m.Resource), targetKey{colour: wire.At(m.Desc)}
	if r == nil || r.desc.Flags&allowTarget == 0 {
		return d.gpu.writeNoTarget(m.DestDescriptor, targetHeap, r)
	}
	desc := &key.colour
	if desc.Format = cmp.Or(desc.Format, r.desc.Format); m.Desc == nil {
		desc.ViewDimension = d3d.D3D12_RTV_DIMENSION(r.wholeDimension())
	}
	w := targetWindow(uint32(desc.ViewDimension), wordsOf(desc.Union[:]), m.Desc == nil)
	err := w.check(r, desc.Format, useTarget)
	return d.gpu.writeTarget(m.DestDescriptor, targetHeap, r, key, w, err)
}

func (d *device) createDepthView(in request, m *msg12.ID3D12Device_CreateDepthStencilView) error {
	r, key := input[*resource](in.inputs, m.Resource), targetKey{depth: wire.At(m.Desc)}
	if r == nil || r.desc.Flags&allowDepth == 0 {
		return d.gpu.writeNoTarget(m.DestDescriptor, depthHeap, r)
	}
	desc := &key.depth
	if desc.Format = cmp.Or(desc.Format, r.desc.Format); m.Desc == nil {
		desc.ViewDimension = d3d.D3D12_DSV_DIMENSION(r.wholeDimension() - 1)
	}
	desc.Flags &= d3d.D3D12_DSV_FLAG_READ_ONLY_DEPTH | d3d.D3D12_DSV_FLAG_READ_ONLY_STENCIL
	w := targetWindow(uint32(desc.ViewDimension)+1, desc.Union[:], m.Desc == nil)
	err := w.check(r, desc.Format, useDepth)
	return d.gpu.writeTarget(m.DestDescriptor, depthHeap, r, key, w, err)
}

func (g *gpu) writeNoTarget(at d3d.D3D12_CPU_DESCRIPTOR_HANDLE, t d3d.D3D12_DESCRIPTOR_HEAP_TYPE, r *resource) (err error) {
	if r != nil {
		err = invalid("the resource's flags %#x allow no such view", r.desc.Flags)
	}
	return g.writeTarget(at, t, nil, targetKey{}, window{}, err)
}

// writeTarget is writeView for the two other types of heap.
func (g *gpu) writeTarget(at d3d.D3D12_CPU_DESCRIPTOR_HANDLE, t d3d.D3D12_DESCRIPTOR_HEAP_TYPE, r *resource, key targetKey, w window, checked error) error {
	if checked == nil && r != nil {
		checked = r.ready()
	}
	g.descriptors.Lock()
	defer g.descriptors.Unlock()
	slots, _, err := g.slots(at.Ptr, 1, t)
	if err != nil {
		return err
	}
	if slots[0] = nil; checked != nil || r == nil {
		return checked
	}
	if r.targets[key] == nil {
		made := &target{
			format: cmp.Or(key.colour.Format, key.depth.Format),
			width:  max(r.shape.Width>>w.firstMip, 1), height: max(r.shape.Height>>w.firstMip, 1), layers: max(wire.At(w.layers), 1),
		}
		if made.heap, err = g.newHostDescriptors(d3d.D3D12_DESCRIPTOR_HEAP_DESC{Type: t, NumDescriptors: 1}); err != nil {
			return err
		}
		var f vkd3d.Frame
		defer f.Done()
		if made.view = (view{kind: targetView, resource: r, target: made}); t == targetHeap {
			g.device.Call(d3d.SlotID3D12Device_CreateRenderTargetView, uint64(r.host), vkd3d.Address(&f, &key.colour), made.heap.cpu)
		} else {
			g.device.Call(d3d.SlotID3D12Device_CreateDepthStencilView, uint64(r.host), vkd3d.Address(&f, &key.depth), made.heap.cpu)
		}
		if r.targets == nil {
			r.targets = map[targetKey]*target{}
		}
		r.targets[key] = made
	}
	slots[0] = &r.targets[key].view
	return nil
}
