package dispatch

import (
	"regexp"
	"sync"

	"github.com/nereid-gpu/nereid/internal/neptune/batch"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/neptune/msg12"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

// Family is one API, as one library serves it. An object belongs to the family
// whose call returned it. The functions may call the library but not the table.
type Family struct {
	Routes Routes
	// Convention is that of the library's methods.
	Convention batch.Convention
	// NeedsLock picks the interfaces whose methods the library does not serialize.
	// All such interfaces of one object share a Lock.
	NeedsLock func(d3d.Interface) bool
	// Recorder is the interface whose calls may be queued on the draw path. It needs a lock.
	Recorder d3d.Interface

	// Describe, if set, fills in a new object's Info and Tag before it is filed.
	Describe func(*Object)
	// Made, if set, hears of each call on the general path that has succeeded, once its results are filed.
	Made func(*Call)
	// Queued, if set, is given the commands that the draw path has queued on a deferred context. They
	// are valid until it returns.
	Queued func(context *Object, commands []byte)
	// Released, if set, is called when an id's last registration ends, and for an
	// object that was described but could not be filed. The object is still alive.
	Released func(*Object)
	// Dropped, if set, hears of each call on one of the family's objects that is not made because of
	// its arguments, or that no hook serves. The family then also answers a call on an id whose
	// creation failed, with zeros, where a reply is wanted.
	Dropped func(*Call)
	// PassesFor, if set, reports whether o's own pointer can be given to the
	// library as an interface that o is not filed as and does not offer.
	PassesFor func(o *Object, want d3d.Interface) bool
}

// Direct3D11 returns the family of DXGI and Direct3D 11, with no optional function set.
func Direct3D11() Family {
	return Family{Routes: direct3D11Routes(), NeedsLock: usesContext, Recorder: d3d.ID3D11DeviceContext}
}

// Direct3D12 returns the family of Direct3D 12. It forwards nothing: a call has a hook, or a fixed answer.
func Direct3D12() Family {
	routes := Routes{}
	for _, m := range msg12.Methods {
		routes[m.Op] = generated()[m.Op]
	}
	return Family{Routes: routes, NeedsLock: func(d3d.Interface) bool { return false }}
}

// usesContext reports whether an interface's methods act on a device context.
func usesContext(i d3d.Interface) bool {
	return i.Is(d3d.ID3D11DeviceContext) || i.Is(d3d.ID3D11VideoContext) || i == d3d.ID3DUserDefinedAnnotation
}

var direct3D11Routes = sync.OnceValue(func() Routes {
	binds := regexp.MustCompile(`^ID3D11DeviceContext\d?\.([A-Z]{2}Set|SetPredication)`)
	predicated := regexp.MustCompile(`^ID3D11DeviceContext\d?\.(Draw|Dispatch|Clear.*View|Copy(Resource|Subresource|Structure)|GenerateMips|ResolveSubresource)`)
	routes := Routes{}
	for _, m := range msg.Methods {
		if r, ok := generated()[m.Op]; ok {
			r.binds, r.predicated = binds.MatchString(m.Name), predicated.MatchString(m.Name)
			routes[m.Op] = r
		}
	}
	return routes
})

// family is a Family as one table uses it.
type family struct {
	Family
	direct directRoutes
	// declares marks the interfaces that declare one of its methods.
	declares [256]bool
}

func newFamily(f Family, hooks *Hooks) *family {
	served := &family{Family: f, direct: newDirectRoutes(f.Routes, hooks)}
	for op := range f.Routes {
		if op>>24 == 0xFF {
			served.declares[uint8(op>>8)] = true
		}
	}
	return served
}

// routeOf finds a method's route. A method that no family serves gets a fixed
// answer, and counts as one of the first family.
func (t *Table) routeOf(op transport.Type) (route, *family) {
	for _, f := range t.families {
		if r, ok := f.Routes[op]; ok {
			return r, f
		}
	}
	return unserved(op), t.families[0]
}

// familyOf gives the family that declares i or its nearest ancestor, or else the first.
func (t *Table) familyOf(i d3d.Interface) *family {
	for ; i.Valid() && i != d3d.IUnknown; i = i.Parent() {
		for _, f := range t.families {
			if f.declares[uint8(i)] {
				return f
			}
		}
	}
	return t.families[0]
}
