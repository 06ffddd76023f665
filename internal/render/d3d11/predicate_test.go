package d3d11

import (
	"bytes"
	"testing"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/lab/scene"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// emptyPredicate ends a predicate with no draw in it, so that its result is FALSE.
func (a *app) emptyPredicate(desc d3d.D3D11_QUERY_DESC, asQuery bool) (id d3d.ID) {
	a.t.Helper()
	if asQuery {
		device3 := proxy.AsID3D11Device3(a.Conn, a.as(a.ID, d3d.ID3D11Device3))
		must(a.t, device3.CreateQuery1(&d3d.D3D11_QUERY_DESC1{Query: desc.Query, MiscFlags: desc.MiscFlags}, &id).Err())
	} else {
		must(a.t, a.CreatePredicate(&desc, &id).Err())
	}
	a.Immediate.Begin(id)
	a.Immediate.End(id)
	return id
}

// copies reports whether a copy on the immediate context is made after prepare.
func (a *app) copies(prepare func()) bool {
	a.t.Helper()
	want := pattern(16, 1)
	source, target := a.buffer(d3d.D3D11_USAGE_DEFAULT, 16, want), a.buffer(d3d.D3D11_USAGE_STAGING, 16, make([]byte, 16))
	prepare()
	a.Immediate.CopyResource(target, source)
	a.Immediate.SetPredication(0, 0)
	m, hr := a.Immediate.Map(target, 0, d3d.D3D11_MAP_READ, 0)
	must(a.t, hr.Err())
	defer a.Immediate.Unmap(target, 0)
	return bytes.Equal(m.Bytes, want)
}

func TestEveryKindOfPredicateSkipsOnItsValue(t *testing.T) {
	a := boot(t, testOptions(t, 2)).launch(client.Options{SyncCreation: true})
	for _, kind := range []d3d.D3D11_QUERY{5, 7, 9, 11, 13, 15} {
		for _, asQuery := range []bool{false, true} {
			predicate := a.emptyPredicate(d3d.D3D11_QUERY_DESC{Query: kind}, asQuery)
			for value := range int32(2) {
				if made := a.copies(func() { a.Immediate.SetPredication(predicate, value) }); made != (value == 1) {
					t.Errorf("kind %d, made as a query %t, set with %d: the copy was made: %t", kind, asQuery, value, made)
				}
			}
		}
	}
	if hr := a.CreatePredicate(&d3d.D3D11_QUERY_DESC{Query: d3d.D3D11_QUERY_OCCLUSION}, new(d3d.ID)); hr != d3d.E_INVALIDARG {
		t.Errorf("a predicate that counts samples gave %v", hr)
	}
}

func TestAPredicateEndsWithThePipelineState(t *testing.T) {
	a := start(t)
	predicate := a.emptyPredicate(d3d.D3D11_QUERY_DESC{Query: d3d.D3D11_QUERY_OCCLUSION_PREDICATE}, false)
	hint := a.emptyPredicate(d3d.D3D11_QUERY_DESC{Query: d3d.D3D11_QUERY_OCCLUSION_PREDICATE, MiscFlags: d3d.D3D11_QUERY_MISC_PREDICATEHINT}, false)
	var deferred, list d3d.ID
	must(t, a.CreateDeferredContext(0, &deferred).Err())
	must(t, proxy.AsID3D11DeviceContext(a.Immediate.Conn, deferred).FinishCommandList(0, &list).Err())
	for name, c := range map[string]struct {
		then func()
		made bool
	}{
		"ClearState":                     {a.Immediate.ClearState, true},
		"a predicate that is a hint":     {func() { a.Immediate.SetPredication(hint, 0) }, true},
		"a list that clears the state":   {func() { a.Immediate.ExecuteCommandList(list, 0) }, true},
		"a list that restores the state": {func() { a.Immediate.ExecuteCommandList(list, 1) }, false},
	} {
		if made := a.copies(func() { a.Immediate.SetPredication(predicate, 0); c.then() }); made != c.made {
			t.Errorf("after %s the copy was made: %t", name, made)
		}
	}
}

func TestAPredicateFollowsWhatWasDrawn(t *testing.T) {
	a := start(t)
	target := a.shared(d3d.DXGI_FORMAT_B8G8R8A8_UNORM, 0).ID
	demo, err := scene.NewDemo(a.Device, 64, 64)
	must(t, err)
	// drew gives a predicate of whether draw has passed any sample.
	drew := func(draw func()) (id d3d.ID) {
		must(t, a.CreatePredicate(&d3d.D3D11_QUERY_DESC{Query: d3d.D3D11_QUERY_OCCLUSION_PREDICATE}, &id).Err())
		a.Immediate.Begin(id)
		draw()
		a.Immediate.End(id)
		return id
	}
	visible := drew(func() { must(t, demo.Draw(target, 0)) })
	for skipsOn := range int32(2) {
		again := drew(func() {
			a.Immediate.SetPredication(visible, skipsOn)
			a.Immediate.Draw(4, 0) // the demo's last draw, whose state is still bound
		})
		if made := a.copies(func() { a.Immediate.SetPredication(again, 0) }); made != (skipsOn == 0) {
			t.Errorf("under a true predicate that was set with %d, the draw was made: %t", skipsOn, made)
		}
	}
}
