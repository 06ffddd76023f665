package dispatch_test

import (
	"slices"
	"testing"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
)

// The ids of a fixture. The last one's creation has failed.
const (
	contextID d3d.ID = iota + 1
	viewID
	bufferID
	failedID
)

type fixture struct {
	*dispatch.Stream
	t       *testing.T
	library *fakeLibrary
}

func newFixture(t *testing.T, hooks *dispatch.Hooks, families ...dispatch.Family) fixture {
	t.Helper()
	library := &fakeLibrary{t: t, methods: map[uint32]func([]uint64){}}
	s := dispatch.NewTable(dispatch.Config{Version: wire.V2, Run: library.run, Hooks: hooks, Describe: describe, Families: families}).NewStream()
	t.Cleanup(s.Close)
	for id, of := range map[d3d.ID]d3d.Interface{contextID: d3d.ID3D11DeviceContext4, viewID: d3d.ID3D11RenderTargetView, bufferID: d3d.ID3D11Buffer, failedID: 0} {
		var ptr uintptr
		if of != 0 {
			ptr = library.add(of).as(of)
		}
		if err := s.Register(id, ptr, of); err != nil {
			t.Fatal(err)
		}
	}
	return fixture{s, t, library}
}

// send executes calls on the context as one stream.
func (f fixture) send(messages ...wire.Message) {
	f.t.Helper()
	var stream []byte
	for _, m := range messages {
		body, err := (&wire.Coder{Version: wire.V2}).EncodeCommand(m)
		if err != nil {
			f.t.Fatal(err)
		}
		stream = append(transport.Header{Type: m.Op(), ObjectID: uint64(contextID), Size: uint32(transport.HeaderSize + len(body))}.Append(stream), body...)
	}
	for len(stream) > 0 {
		n, err := f.Execute(stream, nil)
		if err != nil {
			f.t.Fatal(err)
		}
		stream = stream[n:]
	}
	f.Flush()
}

func TestAnObjectWhoseCreationFailedIsBoundAsNull(t *testing.T) {
	f := newFixture(t, nil)
	bind := &msg.ID3D11DeviceContext_OMSetRenderTargets{NumViews: 2, RenderTargetViews: []d3d.ID{failedID, viewID}, DepthStencilView: failedID}
	shader := &msg.ID3D11DeviceContext_PSSetShader{PixelShader: failedID}
	copied := &msg.ID3D11DeviceContext_CopyResource{DstResource: bufferID, SrcResource: failedID}
	var bound []bool
	f.library.methods[uint32(bind.Op())] = func(args []uint64) {
		views := at[[2]uint64](args[1])
		bound = append(bound, views[0] != 0, views[1] != 0, args[2] != 0)
	}
	f.library.methods[uint32(shader.Op())] = func(args []uint64) { bound = append(bound, args[0] != 0) }
	f.library.methods[uint32(copied.Op())] = func([]uint64) { t.Error("a copy from nothing reached the library") }
	if f.send(bind, shader, copied); !slices.Equal(bound, []bool{false, true, false, false}) {
		t.Errorf("of two targets, a depth view and a shader, these were bound: %v", bound)
	}
}

func TestAMetPredicateSkipsOnlyPredicatedCalls(t *testing.T) {
	hooks := new(dispatch.Hooks)
	dispatch.Handle(hooks, func(c *dispatch.Call, _ *msg.ID3D11DeviceContext_DrawAuto) { c.Forward() })
	f := newFixture(t, hooks)
	calls := []wire.Message{
		&msg.ID3D11DeviceContext_Draw{},
		&msg.ID3D11DeviceContext_OMSetRenderTargets{NumViews: 1, RenderTargetViews: []d3d.ID{viewID}},
		&msg.ID3D11DeviceContext_ClearRenderTargetView{RenderTargetView: viewID, ColorRGBA: new([4]float32)},
		&msg.ID3D11DeviceContext_Dispatch{},
		&msg.ID3D11DeviceContext_CopyResource{DstResource: bufferID, SrcResource: bufferID},
		&msg.ID3D11DeviceContext_DrawAuto{},
		&msg.ID3D11DeviceContext_ClearState{},
	}
	var made []int
	for i, m := range calls {
		f.library.methods[uint32(m.Op())] = func([]uint64) { made = append(made, i) }
	}
	for skip, want := range map[bool][]int{true: {1, 6}, false: {0, 1, 2, 3, 4, 5, 6}} {
		context, _, err := f.Lookup(contextID, d3d.ID3D11DeviceContext)
		if err != nil {
			t.Fatal(err)
		}
		context.ContextLock().SkipPredicated.Store(skip)
		made = nil
		if f.send(calls...); !slices.Equal(made, want) {
			t.Errorf("with skipping %t the calls made are %v, want %v", skip, made, want)
		}
	}
}

func TestALaterHookRunsAroundAnEarlierOne(t *testing.T) {
	var order string
	hooks := new(dispatch.Hooks)
	for _, name := range []string{"a", "b"} {
		dispatch.Handle(hooks, func(c *dispatch.Call, _ *msg.ID3D11DeviceContext_Flush) {
			order += name
			c.Forward()
			c.Forward()
		})
	}
	f, flush := newFixture(t, hooks), new(msg.ID3D11DeviceContext_Flush)
	f.library.methods[uint32(flush.Op())] = func([]uint64) { order += "." }
	if f.send(flush); order != "ba..a.." {
		t.Errorf("the order is %q", order)
	}
}

func TestACreatingCommandMakesItsObjectAgain(t *testing.T) {
	const listID d3d.ID = 9
	var kept []byte
	family := dispatch.Direct3D11()
	family.Made = func(c *dispatch.Call) {
		for id, o := range c.Outputs() {
			if id == listID && o.ID == id {
				kept = slices.Clone(c.Command())
			}
		}
	}
	f, finish := newFixture(t, nil, family), &msg.ID3D11DeviceContext_FinishCommandList{CommandList: new(listID)}
	f.library.methods[uint32(finish.Op())] = func(args []uint64) {
		*at[uintptr](args[1]) = f.library.add(d3d.ID3D11CommandList).as(d3d.ID3D11CommandList)
	}
	f.send(finish)
	f.Release(listID)
	if _, err := f.Execute(kept, nil); err != nil {
		t.Fatal(err)
	}
	if _, _, err := f.Lookup(listID, d3d.ID3D11CommandList); err != nil {
		t.Error(err)
	}
}
