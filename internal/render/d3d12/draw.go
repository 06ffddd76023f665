package d3d12

import (
	"cmp"
	"errors"
	"math/bits"
	"slices"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg12"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
)

const (
	vertexSlots   = d3d.D3D12_IA_VERTEX_INPUT_RESOURCE_SLOT_COUNT
	maxStride     = d3d.D3D12_REQ_MULTI_ELEMENT_STRUCTURE_SIZE_IN_BYTES
	viewportCount = d3d.D3D12_VIEWPORT_AND_SCISSORRECT_OBJECT_COUNT_PER_PIPELINE
)

// drawState is the part of a list's state that only draws use.
type drawState struct {
	topology d3d.D3D_PRIMITIVE_TOPOLOGY
	// These have the bit of each slot that the library has been given something for.
	vertexBuffers, streamBuffers uint32
	// indices is the number that the index buffer has.
	indices     uint64
	hasViewport bool
	targetState
}

func registerDraws(h *dispatch.Hooks) {
	records(h, forDrawing, func(l *list, _ inputs, m *msg12.ID3D12GraphicsCommandList_DrawInstanced) error {
		return l.draw(m.VertexCountPerInstance, m.InstanceCount, m.StartVertexLocation, m.StartInstanceLocation)
	})
	records(h, forDrawing, func(l *list, _ inputs, m *msg12.ID3D12GraphicsCommandList_DrawIndexedInstanced) error {
		return l.drawIndexed(m.IndexCountPerInstance, m.InstanceCount, m.StartIndexLocation, uint32(m.BaseVertexLocation), m.StartInstanceLocation)
	})
	records(h, forShaders, func(l *list, _ inputs, m *msg12.ID3D12GraphicsCommandList_Dispatch) error {
		return l.dispatch(m.ThreadGroupCountX, m.ThreadGroupCountY, m.ThreadGroupCountZ)
	})
	records(h, forDrawing, func(l *list, _ inputs, m *msg12.ID3D12GraphicsCommandList_IASetPrimitiveTopology) error {
		return l.setTopology(m.PrimitiveTopology)
	})
	records(h, forDrawing, func(l *list, _ inputs, m *msg12.ID3D12GraphicsCommandList_IASetIndexBuffer) error {
		return l.setIndexBuffer(wire.At(m.View))
	})
	records(h, forDrawing, func(l *list, _ inputs, m *msg12.ID3D12GraphicsCommandList_IASetVertexBuffers) error {
		return l.setVertexBuffers(m.StartSlot, m.NumViews, bytesOf(m.Views))
	})
	records(h, inDirect, (*list).setStreamTargets)
	records(h, inDirect, func(l *list, _ inputs, m *msg12.ID3D12GraphicsCommandList_RSSetViewports) error {
		return l.setViewports(bytesOf(m.Viewports[:m.NumViewports]))
	})
	records(h, forDrawing, func(l *list, _ inputs, m *msg12.ID3D12GraphicsCommandList_OMSetStencilRef) error {
		l.commands.call(d3d.SlotID3D12GraphicsCommandList_OMSetStencilRef, uint64(m.StencilRef))
		return nil
	})
	records(h, forDrawing, func(l *list, _ inputs, m *msg12.ID3D12GraphicsCommandList_OMSetBlendFactor) error {
		l.commands.callWith(d3d.SlotID3D12GraphicsCommandList_OMSetBlendFactor, 0, bytesOf(cmp.Or(m.BlendFactor, &[4]float32{1, 1, 1, 1})[:]), 0)
		return nil
	})
	registerIndirect(h)
}

func (l *list) draw(vertices, instances, firstVertex, firstInstance uint32) error {
	if l.points[graphics].ready || l.prepare(graphics) {
		l.commands.quick(d3d.SlotID3D12GraphicsCommandList_DrawInstanced, uint64(vertices), uint64(instances), uint64(firstVertex), uint64(firstInstance), 0)
	}
	return nil
}

// drawIndexed leaves out the indices past the buffer's end. Direct3D reads those as zeros, which make no primitive.
func (l *list) drawIndexed(indices, instances, firstIndex, baseVertex, firstInstance uint32) error {
	if uint64(firstIndex) < l.indices && (l.points[graphics].ready || l.prepare(graphics)) {
		l.commands.quick(d3d.SlotID3D12GraphicsCommandList_DrawIndexedInstanced,
			min(uint64(indices), l.indices-uint64(firstIndex)), uint64(instances), uint64(firstIndex), uint64(baseVertex), uint64(firstInstance))
	}
	return nil
}

func (l *list) dispatch(x, y, z uint32) error {
	if max(x, y, z) > d3d.D3D12_CS_DISPATCH_MAX_THREAD_GROUPS_PER_DIMENSION {
		return invalid("%d by %d by %d groups are too many", x, y, z)
	}
	if l.points[compute].ready || l.prepare(compute) {
		l.commands.call(d3d.SlotID3D12GraphicsCommandList_Dispatch, uint64(x), uint64(y), uint64(z))
	}
	return nil
}

// prepare reports whether a draw or a dispatch is safe. One that is not is left out, and the list
// goes on: no later call depends on it.
func (l *list) prepare(point bindPoint) bool {
	var err error
	switch p := l.pipeline; {
	case p == nil || (p.graphics != nil) != (point == graphics):
		err = errors.New("the list has no pipeline for it")
	case point == compute:
		err = l.prepareShaders(compute, p.host)
	default:
		err = l.prepareDraw(p)
	}
	if l.points[point].ready = err == nil; err != nil {
		l.gpu.s.Table.LogRefusal("a Direct3D 12 draw or dispatch", err)
	}
	return err == nil
}

func (l *list) prepareDraw(p *pipeline) error {
	if t, wanted := topologyType(l.topology), p.graphics.PrimitiveTopologyType; t == 0 ||
		t != wanted && (p.graphics.GS.BytecodeLength != 0 || max(t, wanted) == d3d.D3D12_PRIMITIVE_TOPOLOGY_TYPE_PATCH) {
		return errors.New("the topology does not suit the pipeline")
	}
	if p.streamSlots&^l.streamBuffers != 0 {
		return errors.New("the stream output lacks a buffer")
	}
	host, err := l.prepareTargets(p)
	if err != nil {
		return err
	}
	for missing := p.vertexSlots &^ l.vertexBuffers; missing != 0; missing &= missing - 1 {
		_ = l.setVertexBuffers(uint32(bits.TrailingZeros32(missing)), 1, nil)
	}
	return l.prepareShaders(graphics, host)
}

// topologyType is 0 for a topology that does not exist.
func topologyType(t d3d.D3D_PRIMITIVE_TOPOLOGY) d3d.D3D12_PRIMITIVE_TOPOLOGY_TYPE {
	switch t {
	case d3d.D3D_PRIMITIVE_TOPOLOGY_POINTLIST:
		return d3d.D3D12_PRIMITIVE_TOPOLOGY_TYPE_POINT
	case d3d.D3D_PRIMITIVE_TOPOLOGY_LINELIST, d3d.D3D_PRIMITIVE_TOPOLOGY_LINESTRIP, d3d.D3D_PRIMITIVE_TOPOLOGY_LINELIST_ADJ, d3d.D3D_PRIMITIVE_TOPOLOGY_LINESTRIP_ADJ:
		return d3d.D3D12_PRIMITIVE_TOPOLOGY_TYPE_LINE
	case d3d.D3D_PRIMITIVE_TOPOLOGY_TRIANGLELIST, d3d.D3D_PRIMITIVE_TOPOLOGY_TRIANGLESTRIP, d3d.D3D_PRIMITIVE_TOPOLOGY_TRIANGLELIST_ADJ, d3d.D3D_PRIMITIVE_TOPOLOGY_TRIANGLESTRIP_ADJ:
		return d3d.D3D12_PRIMITIVE_TOPOLOGY_TYPE_TRIANGLE
	}
	if t-d3d.D3D_PRIMITIVE_TOPOLOGY_1_CONTROL_POINT_PATCHLIST < d3d.D3D12_IA_PATCH_MAX_CONTROL_POINT_COUNT {
		return d3d.D3D12_PRIMITIVE_TOPOLOGY_TYPE_PATCH
	}
	return 0
}

func (l *list) setTopology(t d3d.D3D_PRIMITIVE_TOPOLOGY) error {
	if t != l.topology {
		if l.topology, l.points[graphics].ready = t, false; topologyType(t) != 0 {
			l.commands.call(d3d.SlotID3D12GraphicsCommandList_IASetPrimitiveTopology, uint64(t))
		}
	}
	return nil
}

func (l *list) setIndexBuffer(view d3d.D3D12_INDEX_BUFFER_VIEW) (err error) {
	if l.indices = 0; view.BufferLocation == 0 || view.SizeInBytes == 0 {
		return nil
	}
	shift := 1
	if view.Format == d3d.DXGI_FORMAT_R32_UINT {
		shift = 2
	} else if view.Format != d3d.DXGI_FORMAT_R16_UINT {
		return invalid("no index has the format %d", view.Format)
	}
	var room uint64
	if view.BufferLocation, room, err = l.hostAddress(view.BufferLocation, 1<<shift); err != nil {
		return err
	}
	view.SizeInBytes = uint32(min(uint64(view.SizeInBytes), room))
	l.indices = uint64(view.SizeInBytes) >> shift
	l.commands.quick(d3d.SlotID3D12GraphicsCommandList_IASetIndexBuffer, 0, 0, 0, 0, 0).point(0, view.BufferLocation, view.SizeInBytes, uint32(view.Format))
	return nil
}

// setVertexBuffers takes the views as bytes, or nil for empty ones.
func (l *list) setVertexBuffers(first, count uint32, given []byte) error {
	if uint64(first)+uint64(count) > vertexSlots {
		return invalid("%d vertex buffers from slot %d are too many", count, first)
	}
	for slot := first; slot < first+count; slot++ {
		var address, room uint64
		var size, stride uint32
		if len(given) > 0 {
			address, size, stride, given = le.Uint64(given), le.Uint32(given[8:]), le.Uint32(given[12:]), given[16:]
		}
		if stride > maxStride {
			return invalid("a vertex cannot have %d bytes", stride)
		}
		var err error
		if size == 0 || address == 0 {
			address = 0
		} else if address, room, err = l.hostAddress(address, 1); err != nil {
			return err
		}
		l.vertexBuffers |= 1 << slot
		l.commands.quick(d3d.SlotID3D12GraphicsCommandList_IASetVertexBuffers, uint64(slot), 1, 0, 0, 0).point(2, address, min(size, uint32(room)), stride)
	}
	return nil
}

func (l *list) setStreamTargets(_ inputs, m *msg12.ID3D12GraphicsCommandList_SOSetTargets) error {
	if uint64(m.StartSlot)+uint64(m.NumViews) > d3d.D3D12_SO_BUFFER_SLOT_COUNT {
		return invalid("%d stream buffers from slot %d are too many", m.NumViews, m.StartSlot)
	}
	views := make([]d3d.D3D12_STREAM_OUTPUT_BUFFER_VIEW, m.NumViews)
	copy(views, m.Views)
	for i := range views {
		v, bit := &views[i], uint32(1)<<(m.StartSlot+uint32(i))
		if l.streamBuffers &^= bit; v.BufferLocation == 0 || v.SizeInBytes == 0 {
			*v = d3d.D3D12_STREAM_OUTPUT_BUFFER_VIEW{}
			continue
		}
		data, room, errData := l.hostAddress(v.BufferLocation, 4)
		counter, counterRoom, errCounter := l.hostAddress(v.BufferFilledSizeLocation, 4)
		if errData != nil || errCounter != nil || counterRoom < 4 {
			return errors.Join(invalid("stream buffer %d lacks its data or its counter", i), errData, errCounter)
		}
		*v, l.streamBuffers = d3d.D3D12_STREAM_OUTPUT_BUFFER_VIEW{BufferLocation: data, SizeInBytes: min(v.SizeInBytes, room), BufferFilledSizeLocation: counter}, l.streamBuffers|bit
	}
	l.points[graphics].ready = false
	l.commands.callWith(d3d.SlotID3D12GraphicsCommandList_SOSetTargets, 2, bytesOf(views), uint64(m.StartSlot), uint64(m.NumViews), 0)
	return nil
}

func (l *list) setViewports(viewports []byte) error {
	count := len(viewports) / sizeOf[d3d.D3D12_VIEWPORT]()
	if count > viewportCount {
		return invalid("%d viewports are too many", count)
	}
	if l.hasViewport != (count > 0) {
		l.hasViewport, l.clipped, l.points[graphics].ready = count > 0, false, false
	}
	var all [viewportCount]d3d.D3D12_VIEWPORT
	copy(bytesOf(all[:]), viewports)
	for i, v := range all[:count] {
		if !inBounds(v.TopLeftX, v.TopLeftY, v.TopLeftX+v.Width, v.TopLeftY+v.Height) {
			all[i] = d3d.D3D12_VIEWPORT{}
		}
		all[i].MinDepth, all[i].MaxDepth = clamped(v.MinDepth, 0, 1), clamped(v.MaxDepth, 0, 1)
	}
	if count > 0 {
		l.commands.callWith(d3d.SlotID3D12GraphicsCommandList_RSSetViewports, 1, bytesOf(all[:count]), uint64(count), 0)
	}
	return nil
}

// inBounds reports whether a viewport may have these edges. min and max give NaN if any is.
func inBounds(edges ...float32) bool {
	return slices.Min(edges) >= d3d.D3D12_VIEWPORT_BOUNDS_MIN && slices.Max(edges) <= d3d.D3D12_VIEWPORT_BOUNDS_MAX
}
