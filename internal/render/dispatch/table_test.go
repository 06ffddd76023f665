package dispatch_test

import (
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
)

// filing is the model's record of a live id.
type filing struct {
	id            d3d.ID
	object        *fakeObject
	of            d3d.Interface
	registrations int
}

// tableModel keeps the live ids from the oldest.
type tableModel struct {
	version wire.Version
	limit   int
	live    []*filing
}

// query returns what QueryInterface must answer, and files it. The interfaces in this test
// have one version each, so an id answers for its own interface and that one's ancestors.
func (m *tableModel) query(o *fakeObject, want d3d.Interface, minted d3d.ID) (wire.Ref, d3d.HRESULT) {
	if !o.has(want) {
		return wire.Ref{}, d3d.E_NOINTERFACE
	}
	var primary, best *filing
	for _, f := range m.live {
		if f.object != o {
			continue
		}
		if primary == nil {
			primary = f
		}
		if f.of.Is(want) && (best == nil || want != d3d.IUnknown && f.of != best.of && f.of.Is(best.of)) {
			best = f
		}
	}
	if m.version == wire.V1 || best == nil {
		if len(m.live) == m.limit {
			return wire.Ref{}, d3d.E_OUTOFMEMORY
		}
		best = &filing{id: minted, object: o, of: want}
		m.live = append(m.live, best)
	}
	best.registrations++
	return wire.Ref{ID: best.id, Primary: primary.id, Type: best.of}, d3d.S_OK
}

func TestObjectLifetimeModel(t *testing.T) {
	interfaces := []d3d.Interface{d3d.IUnknown, d3d.ID3D11DeviceChild, d3d.ID3D11Resource, d3d.ID3D11Buffer, d3d.IDXGIKeyedMutex, d3d.ID3D11Texture1D}
	rapid.Check(t, func(t *rapid.T) {
		library := &fakeLibrary{t: t}
		model := tableModel{version: rapid.SampledFrom([]wire.Version{wire.V1, wire.V2}).Draw(t, "version"), limit: 8}
		table := dispatch.NewTable(dispatch.Config{Version: model.version, Run: library.run, MaxObjects: model.limit})
		s, next := table.NewStream(), d3d.ID(0)
		pick := func(t *rapid.T) int {
			if len(model.live) == 0 {
				t.Skip("no id is live")
			}
			return rapid.IntRange(0, len(model.live)-1).Draw(t, "index")
		}
		t.Repeat(map[string]func(*rapid.T){
			"create": func(t *rapid.T) {
				next++
				o, of := library.add(d3d.ID3D11Buffer, d3d.IDXGIKeyedMutex), rapid.SampledFrom(interfaces[:5]).Draw(t, "as")
				err := s.Register(next, o.as(of), of)
				if full := len(model.live) == model.limit; full != errors.Is(err, dispatch.ErrTooManyObjects) || !full && err != nil {
					t.Fatalf("with %d ids, filing another gave %v", len(model.live), err)
				}
				if err == nil {
					model.live = append(model.live, &filing{next, o, of, 1})
				}
			},
			"query": func(t *rapid.T) {
				next++
				source, want := model.live[pick(t)], rapid.SampledFrom(interfaces).Draw(t, "for")
				ref, hr, err := s.QueryInterface(dispatch.Query{Source: source.id, Minted: next, IID: want.IID(), Reuse: model.version >= wire.V2})
				if wantRef, wantHR := model.query(source.object, want, next); ref != wantRef || hr != wantHR || err != nil {
					t.Fatalf("got %+v, %v (%v), want %+v, %v", ref, hr, err, wantRef, wantHR)
				}
			},
			"release": func(t *rapid.T) {
				i := pick(t)
				s.Release(model.live[i].id)
				if model.live[i].registrations--; model.live[i].registrations == 0 {
					model.live = slices.Delete(model.live, i, i+1)
				}
			},
			"release an unknown id": func(*rapid.T) { s.Release(next + 1) },
			"": func(t *rapid.T) {
				for id := range next + 1 {
					if want := slices.ContainsFunc(model.live, func(f *filing) bool { return f.id == id }); isLive(s, id) != want {
						t.Fatalf("id %d is live: %t", id, !want)
					}
				}
				for _, o := range library.objects {
					if want := slices.ContainsFunc(model.live, func(f *filing) bool { return f.object == o }); (o.refs > 0) != want {
						t.Fatalf("object %d has %d references; it has an id: %t", o.number, o.refs, want)
					}
				}
			},
		})
		s.Close()
		table.Close()
		library.expectAllReleased()
	})
}

func TestAnOlderVersionAnswersForANewer(t *testing.T) {
	library := &fakeLibrary{t: t}
	s := dispatch.NewTable(dispatch.Config{Version: wire.V2, Run: library.run}).NewStream()
	defer s.Close()
	if err := s.Register(1, library.add(d3d.ID3D11Device3).as(d3d.ID3D11Device), d3d.ID3D11Device); err != nil {
		t.Fatal(err)
	}
	if ref, hr, err := s.QueryInterface(dispatch.Query{Source: 1, Minted: 2, IID: d3d.ID3D11Device2.IID(), Reuse: true}); ref.ID != 1 || hr != d3d.S_OK || err != nil {
		t.Errorf("got %+v, %v (%v), want id 1", ref, hr, err)
	}
	// The guest's word is not taken for it: the pointer is one that the object gave for that version.
	if _, ptr, err := s.Lookup(1, d3d.ID3D11Device2); err != nil || d3d.Interface(ptr) != d3d.ID3D11Device2 {
		t.Errorf("got an %v (%v)", d3d.Interface(ptr), err)
	}
	if _, _, err := s.Lookup(1, d3d.ID3D11Device4); !errors.Is(err, dispatch.ErrBadObject) {
		t.Errorf("a version that the object lacks gave %v", err)
	}
}

func TestAReleaseWaitsForOtherStreams(t *testing.T) {
	library := &fakeLibrary{t: t}
	table := dispatch.NewTable(dispatch.Config{Version: wire.V2, Run: library.run})
	user, releaser, buffer := table.NewStream(), table.NewStream(), library.add(d3d.ID3D11Buffer)
	if err := releaser.Register(1, buffer.as(d3d.ID3D11Buffer), d3d.ID3D11Buffer); err != nil || !isLive(user, 1) {
		t.Fatal("the other stream does not see the object:", err)
	}
	releaser.Release(1)
	if releaser.Flush(); buffer.refs == 0 {
		t.Error("the object was destroyed under a stream that had looked it up")
	}
	user.Flush()
	library.expectAllReleased()
}
