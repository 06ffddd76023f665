package d3d12

import (
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
	"github.com/nereid-gpu/nereid/internal/render/executor"
)

// This file decodes the calls that come with each draw, with no allocation. It takes only commands
// that the general decoder would read in the same way, and gives them to the same methods of list.

// listCall is the first eight bytes of a header, without the method, for a call on a command list that wants no reply.
const listCall = 0xFF<<16 | uint64(d3d.ID3D12GraphicsCommandList)

// Queue records a run of calls on one list.
func (ch *channel) Queue(buf []byte) (n int) {
	if len(buf) < transport.HeaderSize || le.Uint64(buf)>>8 != listCall {
		return 0
	}
	id := le.Uint64(buf[8:])
	l, _ := peek[*list](ch, id)
	if l == nil || l.kind != d3d.D3D12_COMMAND_LIST_TYPE_DIRECT {
		return 0
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.recordable() {
		return 0
	}
	calls := 0
	for rest := buf; executor.StartsWhole(rest) && le.Uint64(rest)>>8 == listCall && le.Uint64(rest[8:]) == id && l.failure == nil; rest = buf[n:] {
		size := int(le.Uint32(rest[16:]))
		taken, err := ch.record(l, d3d.SlotID3D12GraphicsCommandList_Close+int(rest[0]), rest[transport.HeaderSize:size])
		if !taken {
			break
		}
		if l.failure = err; err != nil {
			ch.s.Table.LogRefusal(dispatch.CallNames()[le.Uint32(rest)], err)
		}
		n, calls = n+size, calls+1
	}
	l.commands.runWhile(&ch.s.Status.LastCall, ch.CaughtUp)
	ch.Count(calls)
	return n
}

// peek returns the record of an id, if the context has it already.
func peek[T record](ch *channel, id uint64) (r T, ok bool) {
	if o := ch.Stream().Peek(d3d.ID(id)); o != nil {
		r, ok = o.Annex.(T)
	}
	return r, ok
}

// array returns the elements of a counted array at the start of b, which must fill it.
func array(b []byte, count uint32, size int) ([]byte, bool) {
	return b[8:], le.Uint64(b) == uint64(count) && count > 0 && count <= wire.MaxSlots && len(b)-8 == int(count)*size
}

func (ch *channel) record(l *list, slot int, b []byte) (taken bool, err error) {
	word := func(i int) uint32 { return le.Uint32(b[4*i:]) }
	point := bindPoint(slot-d3d.SlotID3D12GraphicsCommandList_SetComputeRootSignature) & 1
	switch size := len(b); {
	case slot == d3d.SlotID3D12GraphicsCommandList_DrawInstanced && size == 16:
		return true, l.draw(word(0), word(1), word(2), word(3))
	case slot == d3d.SlotID3D12GraphicsCommandList_DrawIndexedInstanced && size == 20:
		return true, l.drawIndexed(word(0), word(1), word(2), word(3), word(4))
	case slot < d3d.SlotID3D12GraphicsCommandList_SetComputeRootSignature || slot > d3d.SlotID3D12GraphicsCommandList_SetGraphicsRootUnorderedAccessView:
		return ch.recordState(l, slot, b)
	case slot >= d3d.SlotID3D12GraphicsCommandList_SetComputeRootConstantBufferView && size == 12:
		t := d3d.D3D12_ROOT_PARAMETER_TYPE_CBV + (slot-d3d.SlotID3D12GraphicsCommandList_SetComputeRootConstantBufferView)/2
		return true, l.setRootView(point, d3d.D3D12_ROOT_PARAMETER_TYPE(t), word(0), le.Uint64(b[4:]))
	case slot-int(point) == d3d.SlotID3D12GraphicsCommandList_SetComputeRootDescriptorTable && size == 12:
		return true, l.setTable(point, word(0), le.Uint64(b[4:]))
	case slot-int(point) == d3d.SlotID3D12GraphicsCommandList_SetComputeRoot32BitConstant && size == 12:
		return true, l.setConstants(point, word(0), word(2), b[4:8])
	case slot-int(point) == d3d.SlotID3D12GraphicsCommandList_SetComputeRoot32BitConstants && size >= 20:
		if values := b[16 : size-4]; le.Uint64(b[8:]) == uint64(len(values)) && uint64(len(values)) == 4*uint64(word(1)) {
			return true, l.setConstants(point, word(0), le.Uint32(b[size-4:]), values)
		}
	case slot-int(point) == d3d.SlotID3D12GraphicsCommandList_SetComputeRootSignature && size == 8:
		if s, ok := peek[*rootSignature](ch, le.Uint64(b)); ok && l.commands.tryUse(&s.object) {
			return true, l.setSignature(point, s)
		}
	}
	return false, nil
}

func (ch *channel) recordState(l *list, slot int, b []byte) (taken bool, err error) {
	switch size := len(b); {
	case slot == d3d.SlotID3D12GraphicsCommandList_IASetVertexBuffers && size >= 16:
		if views, ok := array(b[8:], le.Uint32(b[4:]), sizeOf[d3d.D3D12_VERTEX_BUFFER_VIEW]()); ok {
			return true, l.setVertexBuffers(le.Uint32(b), le.Uint32(b[4:]), views)
		}
	case slot == d3d.SlotID3D12GraphicsCommandList_IASetIndexBuffer && size >= 8:
		if view, ok := array(b, 1, sizeOf[d3d.D3D12_INDEX_BUFFER_VIEW]()); ok {
			return true, l.setIndexBuffer(d3d.D3D12_INDEX_BUFFER_VIEW{BufferLocation: le.Uint64(view), SizeInBytes: le.Uint32(view[8:]), Format: d3d.DXGI_FORMAT(le.Uint32(view[12:]))})
		}
	case slot == d3d.SlotID3D12GraphicsCommandList_SetPipelineState && size == 8:
		if p, ok := peek[*pipeline](ch, le.Uint64(b)); ok && l.commands.tryUse(&p.object) {
			return true, l.setPipeline(p)
		}
	case slot == d3d.SlotID3D12GraphicsCommandList_IASetPrimitiveTopology && size == 4:
		return true, l.setTopology(d3d.D3D_PRIMITIVE_TOPOLOGY(le.Uint32(b)))
	case slot == d3d.SlotID3D12GraphicsCommandList_Dispatch && size == 12:
		return true, l.dispatch(le.Uint32(b), le.Uint32(b[4:]), le.Uint32(b[8:]))
	case slot == d3d.SlotID3D12GraphicsCommandList_RSSetScissorRects && size >= 12:
		if rects, ok := array(b[4:], le.Uint32(b), sizeOf[d3d.RECT]()); ok {
			return true, l.setScissors(rects)
		}
	case slot == d3d.SlotID3D12GraphicsCommandList_RSSetViewports && size >= 12:
		if viewports, ok := array(b[4:], le.Uint32(b), sizeOf[d3d.D3D12_VIEWPORT]()); ok {
			return true, l.setViewports(viewports)
		}
	case slot == d3d.SlotID3D12GraphicsCommandList_OMSetStencilRef && size == 4:
		l.commands.call(slot, uint64(le.Uint32(b)))
		return true, nil
	}
	return false, nil
}
