package dispatch

import (
	"slices"
	"sync/atomic"
	"testing"

	"github.com/nereid-gpu/nereid/internal/neptune/batch"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/neptune/msg12"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
)

// A second family has its own objects, recorder and calling convention in the same table.
func TestTwoFamiliesShareATableAndTheDrawPath(t *testing.T) {
	const context, list, slot = 1, 2, 12
	draw11, draw12 := new(msg.ID3D11DeviceContext_Draw).Op(), new(msg12.ID3D12GraphicsCommandList_DrawInstanced).Op()
	queued := 0
	var described []d3d.ID
	second := Family{
		Convention: batch.Microsoft, Recorder: d3d.ID3D12GraphicsCommandList,
		NeedsLock: func(i d3d.Interface) bool { return i.Is(d3d.ID3D12GraphicsCommandList) },
		Describe:  func(o *Object) { described = append(described, o.ID) },
		Routes: Routes{draw12: {
			forward: func(c *Call) { c.invoke(batch.Short, slot) },
			direct: func(s *Stream, r *[maxRecord]uint64, _ []byte) int {
				queued++
				r[0], r[1] = batch.Header(uint32(draw12), batch.Short|batch.Microsoft, slot, batch.Prefix), s.target.ptr
				return batch.Prefix
			},
		}},
	}
	var drawnOn []uint64
	table := NewTable(Config{Version: wire.V1, Families: []Family{Direct3D11(), second}, Run: func(words []uint64, _ *atomic.Uint32) uint64 {
		for len(words) > 0 {
			op, shape, _, length := batch.Parse(words[0])
			if object := words[1]; (shape&batch.Microsoft != 0) != (object == list) {
				t.Errorf("object %d is called with shape %#x", object, shape)
			} else if op != 0 {
				drawnOn = append(drawnOn, object)
			}
			words = words[length:]
		}
		return 0
	}})
	s := table.NewStream()
	for id, of := range map[d3d.ID]d3d.Interface{context: d3d.ID3D11DeviceContext, list: d3d.ID3D12GraphicsCommandList} {
		if err := s.Register(id, uintptr(id), of); err != nil {
			t.Fatal(err)
		}
	}
	var stream []byte
	for _, h := range []transport.Header{
		{Type: draw11, ObjectID: context}, {Type: draw11, ObjectID: list},
		{Type: draw12, ObjectID: list}, {Type: draw12, ObjectID: list}, {Type: draw12, ObjectID: list}, {Type: draw12, ObjectID: context},
		{Type: draw11, ObjectID: context},
	} {
		h.Size = transport.HeaderSize + 16
		stream = append(h.Append(stream), make([]byte, 16)...)
	}
	for len(stream) > 0 {
		n, err := s.Execute(stream, nil)
		if err != nil {
			t.Fatal(err)
		}
		stream = stream[n:]
	}
	s.Close()
	table.Close()
	if !slices.Equal(drawnOn, []uint64{context, list, list, list, context}) || queued != 2 || !slices.Equal(described, []d3d.ID{list}) {
		t.Errorf("drew on %v, with %d of the list's draws queued; the second family described %v", drawnOn, queued, described)
	}
}
