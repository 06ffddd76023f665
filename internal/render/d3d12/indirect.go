package d3d12

import (
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg12"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
	"github.com/nereid-gpu/nereid/internal/render/d3d12/vkd3d"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
)

// maxLoopedDispatches bounds the calls that one ExecuteIndirect becomes on vkd3d, which runs only one.
const maxLoopedDispatches = 1 << 16

// commandSignature is an ID3D12CommandSignature of one draw or dispatch.
type commandSignature struct {
	object
	host         vkd3d.Object
	kind         d3d.D3D12_INDIRECT_ARGUMENT_TYPE
	size, stride uint64
}

func (s *commandSignature) destroy() { s.host.Release() }

func registerIndirect(h *dispatch.Hooks) {
	on(h, (*device).createCommandSignature)
	records(h, forShaders, (*list).executeIndirect)
}

// createCommandSignature refuses arguments that change bindings. vkd3d would ignore them, and the
// addresses among them would be the guest's, in memory that nothing checks.
func (d *device) createCommandSignature(r request, m *msg12.ID3D12Device_CreateCommandSignature) (err error) {
	sizes := map[d3d.D3D12_INDIRECT_ARGUMENT_TYPE]int{
		d3d.D3D12_INDIRECT_ARGUMENT_TYPE_DRAW:         sizeOf[d3d.D3D12_DRAW_ARGUMENTS](),
		d3d.D3D12_INDIRECT_ARGUMENT_TYPE_DRAW_INDEXED: sizeOf[d3d.D3D12_DRAW_INDEXED_ARGUMENTS](),
		d3d.D3D12_INDIRECT_ARGUMENT_TYPE_DISPATCH:     sizeOf[d3d.D3D12_DISPATCH_ARGUMENTS](),
	}
	arguments := wire.Elements(m.Desc.ArgumentDescs, m.Desc.NumArgumentDescs)
	if len(arguments) != 1 || sizes[arguments[0].Type] == 0 {
		return invalid("only a signature of one draw or one dispatch is served")
	}
	s := &commandSignature{kind: arguments[0].Type, size: uint64(sizes[arguments[0].Type]), stride: uint64(m.Desc.ByteStride)}
	if s.stride < s.size || s.stride%4 != 0 {
		return invalid("arguments of %d bytes cannot be %d apart", s.size, s.stride)
	}
	f := new(vkd3d.Frame)
	if s.host, err = d.gpu.device.Create(f, d3d.SlotID3D12Device_CreateCommandSignature, d3d.ID3D12CommandSignature, vkd3d.Address(f, m.Desc), 0); err != nil {
		return err
	}
	d.gpu.begin(s, d3d.ID3D12CommandSignature, d)
	return r.give(s, m.Riid, m.CommandSignature)
}

func (l *list) executeIndirect(in inputs, m *msg12.ID3D12GraphicsCommandList_ExecuteIndirect) error {
	s, arguments, counter := input[*commandSignature](in, m.CommandSignature), input[*resource](in, m.ArgumentBuffer), input[*resource](in, m.CountBuffer)
	count, point := uint64(m.MaxCommandCount), graphics
	if s.kind == d3d.D3D12_INDIRECT_ARGUMENT_TYPE_DISPATCH {
		point = compute
	}
	looped := point == compute && !l.gpu.library.Proton
	switch {
	case count == 0:
		return nil
	case point == graphics && l.kind != d3d.D3D12_COMMAND_LIST_TYPE_DIRECT:
		return errWrongType
	case m.ArgumentBufferOffset%4 != 0 || !arguments.holds(m.ArgumentBufferOffset, s.size),
		counter != nil && (m.CountBufferOffset%4 != 0 || !counter.holds(m.CountBufferOffset, 4)):
		return invalid("the arguments or their count are not aligned, or not in a buffer")
	case looped && (counter != nil || count > maxLoopedDispatches):
		return refused(d3d.E_NOTIMPL, "vkd3d cannot take the number of dispatches from a buffer")
	case s.kind == d3d.D3D12_INDIRECT_ARGUMENT_TYPE_DRAW_INDEXED && l.indices == 0, !l.points[point].ready && !l.prepare(point):
		return nil
	}
	count = min(count, (arguments.desc.Width-m.ArgumentBufferOffset-s.size)/s.stride+1)
	var hostCounter vkd3d.Object
	if counter != nil {
		hostCounter = counter.host
	}
	each := count
	if looped {
		each = 1
	}
	for i := uint64(0); i < count; i += each {
		l.commands.call(d3d.SlotID3D12GraphicsCommandList_ExecuteIndirect,
			uint64(s.host), each, uint64(arguments.host), m.ArgumentBufferOffset+i*s.stride, uint64(hostCounter), m.CountBufferOffset)
	}
	return nil
}
