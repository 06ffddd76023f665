package d3d12

import (
	"cmp"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg12"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
)

func registerCopies(h *dispatch.Hooks) {
	records(h, forCopying, func(l *list, in inputs, m *msg12.ID3D12GraphicsCommandList_CopyBufferRegion) error {
		return l.copyBuffer(input[*resource](in, m.DstBuffer), m.DstOffset, input[*resource](in, m.SrcBuffer), m.SrcOffset, m.NumBytes)
	})
	records(h, forCopying, (*list).copyResource)
	records(h, forCopying, (*list).copyTextureRegion)
	records(h, forCopying|inBundle, (*list).writeImmediate)
	records(h, inDirect, func(l *list, in inputs, m *msg12.ID3D12GraphicsCommandList_ResolveSubresource) error {
		return l.resolve(resolve{input[*resource](in, m.DstResource), input[*resource](in, m.SrcResource), m.DstSubresource, m.SrcSubresource, m.Format})
	})
	records(h, inDirect, func(l *list, in inputs, m *msg12.ID3D12GraphicsCommandList1_ResolveSubresourceRegion) error {
		r := resolve{input[*resource](in, m.DstResource), input[*resource](in, m.SrcResource), m.DstSubresource, m.SrcSubresource, m.Format}
		if err := r.checkRegion(m.DstX, m.DstY, wire.At(m.SrcRect), m.ResolveMode); err != nil {
			return err
		}
		return l.resolve(r)
	})
}

func (l *list) copyBuffer(to *resource, toOffset uint64, from *resource, fromOffset, size uint64) error {
	if !to.holds(toOffset, size) || !from.holds(fromOffset, size) || to == from && max(toOffset, fromOffset)-min(toOffset, fromOffset) < size {
		return invalid("%d bytes from offset %d to offset %d overlap, or are not both in buffers", size, fromOffset, toOffset)
	}
	if size > 0 {
		l.commands.call(d3d.SlotID3D12GraphicsCommandList_CopyBufferRegion, uint64(to.host), toOffset, uint64(from.host), fromOffset, size)
	}
	return nil
}

func (l *list) copyResource(in inputs, m *msg12.ID3D12GraphicsCommandList_CopyResource) error {
	to, from := input[*resource](in, m.DstResource), input[*resource](in, m.SrcResource)
	same := to.shape
	if same.Format = from.shape.Format; to == from || same != from.shape || !to.isBuffer() && (blockOf(to.desc.Format) != blockOf(from.desc.Format) || !copyable(to, from)) {
		return invalid("%+v cannot be copied to %+v", from.desc, to.desc)
	}
	l.writes(to, d3d.D3D12_RESOURCE_STATE_COPY_DEST)
	l.commands.call(d3d.SlotID3D12GraphicsCommandList_CopyResource, uint64(to.host), uint64(from.host))
	return nil
}

// copyable reports whether the texels of two textures have one size and kind. Between depth and
// colour, the library copies through a buffer, which cannot hold stencil or samples.
func copyable(to, from *resource) bool {
	a, b := to.desc.Format, from.desc.Format
	switch {
	case to.shape.Samples != from.shape.Samples || to.shape.Kind != from.shape.Kind || blockOf(a).Bytes != blockOf(b).Bytes:
		return false
	case to.isDepth() != from.isDepth():
		return familyOf(a) == familyOf(b) && !hasStencil(a) && to.shape.Samples == 1
	}
	return !to.isDepth() || familyOf(a) == familyOf(b)
}

// resolve is the averaging of one subresource's samples.
type resolve struct {
	to, from           *resource
	toIndex, fromIndex uint32
	format             d3d.DXGI_FORMAT
}

func (r resolve) check() error {
	if r.to == nil || r.from == nil {
		return invalid("a resolve needs two textures")
	}
	to, okTo := r.to.shape.Subresource(r.toIndex)
	from, okFrom := r.from.shape.Subresource(r.fromIndex)
	if family := familyOf(r.format); !okTo || !okFrom || to != from || r.to.shape.Kind != r.from.shape.Kind || r.to.shape.Samples != 1 || r.from.shape.Samples == 1 ||
		r.to.isDepth() || r.from.isDepth() || !isElement(r.format) || familyOf(r.to.desc.Format) != family || familyOf(r.from.desc.Format) != family {
		return invalid("%+v cannot be resolved into %+v in the format %d", r.from.desc, r.to.desc, r.format)
	}
	return nil
}

// checkRegion also refuses all but the average of a whole subresource, which is all that vkd3d has.
func (r resolve) checkRegion(x, y uint32, rect d3d.RECT, mode d3d.D3D12_RESOLVE_MODE) error {
	if err := r.check(); err != nil {
		return err
	}
	whole := d3d.RECT{Right: int32(r.from.shape.Width), Bottom: int32(r.from.shape.Height)}
	return unlessOff(x == 0 && y == 0 && cmp.Or(rect, whole) == whole && mode == d3d.D3D12_RESOLVE_MODE_AVERAGE)
}

func (l *list) resolve(r resolve) error {
	err := r.check()
	if err == nil {
		l.writes(r.to, d3d.D3D12_RESOURCE_STATE_RESOLVE_DEST)
		l.commands.call(d3d.SlotID3D12GraphicsCommandList_ResolveSubresource,
			uint64(r.to.host), uint64(r.toIndex), uint64(r.from.host), uint64(r.fromIndex), uint64(r.format))
	}
	return err
}

// writeImmediate copies each value from a buffer of the recording's own.
func (l *list) writeImmediate(_ inputs, m *msg12.ID3D12GraphicsCommandList2_WriteBufferImmediate) error {
	r := l.commands
	for i, p := range m.Params[:m.Count] {
		to, err := l.bufferAt(p.Dest, 4)
		offset := uint64(uint32(p.Dest))
		if err != nil || !to.resource.holds(offset, 4) {
			return invalid("no buffer has four bytes at %#x", p.Dest)
		}
		if len(r.room) == 0 {
			if err := r.addImmediates(); err != nil {
				return err
			}
		}
		if m.Modes != nil && m.Modes[i] != d3d.D3D12_WRITEBUFFERIMMEDIATE_MODE_DEFAULT {
			l.orderEverything()
		}
		le.PutUint32(r.room, p.Value)
		r.call(d3d.SlotID3D12GraphicsCommandList_CopyBufferRegion, uint64(to.resource.host), offset, uint64(r.immediates[len(r.immediates)-1]), uint64(placement-len(r.room)), 4)
		r.room = r.room[4:]
	}
	return nil
}

func (r *recording) addImmediates() error {
	if err := r.gpu.s.charge(placement); err != nil {
		return err
	}
	buffer, err := r.gpu.newHostBuffer(d3d.D3D12_HEAP_TYPE_UPLOAD, d3d.D3D12_RESOURCE_STATE_GENERIC_READ, placement)
	if r.immediates = append(r.immediates, buffer); err == nil {
		r.room, err = mapHost(buffer, placement)
	}
	return err
}
