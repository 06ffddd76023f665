package d3d11

import (
	"slices"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
)

// DXVK 3.1 stores the arguments of SetPredication and never skips a call. So the
// renderer reads the predicate itself, and has package dispatch leave the calls out.
// To DXVK a predicate is a query: both interfaces are one pointer with one vtable.

// predicateKinds are the queries whose result is a BOOL that can predicate calls.
var predicateKinds = []d3d.D3D11_QUERY{
	d3d.D3D11_QUERY_OCCLUSION_PREDICATE, d3d.D3D11_QUERY_SO_OVERFLOW_PREDICATE,
	d3d.D3D11_QUERY_SO_OVERFLOW_PREDICATE_STREAM0, d3d.D3D11_QUERY_SO_OVERFLOW_PREDICATE_STREAM1,
	d3d.D3D11_QUERY_SO_OVERFLOW_PREDICATE_STREAM2, d3d.D3D11_QUERY_SO_OVERFLOW_PREDICATE_STREAM3,
}

// registerPredicates comes after any other hook of the same calls.
func (s *session) registerPredicates(h *dispatch.Hooks) {
	dispatch.Handle(h, createPredicate)
	dispatch.Handle(h, func(c *dispatch.Call, _ *msg.ID3D11DeviceContext_SetPredication) { s.predicateAfter(c, true) })
	dispatch.Handle(h, func(c *dispatch.Call, _ *msg.ID3D11DeviceContext1_SwapDeviceContextState) { s.predicateAfter(c, true) })
	dispatch.Handle(h, func(c *dispatch.Call, _ *msg.ID3D11DeviceContext_ClearState) { s.predicateAfter(c, false) })
	dispatch.Handle(h, func(c *dispatch.Call, _ *msg.ID3D11DeviceContext_ExecuteCommandList) { s.predicateAfter(c, false) })
}

// passesForPredicate accepts a predicate that was made with CreateQuery1, as older
// builds of Triton make them.
func passesForPredicate(o *dispatch.Object, want d3d.Interface) bool {
	return want == d3d.ID3D11Predicate && o.Type.Is(d3d.ID3D11Query) && slices.Contains(predicateKinds, queryDesc(com.Object(o.Ptr())).Query)
}

// createPredicate makes the kinds that DXVK refuses as predicates with CreateQuery.
func createPredicate(c *dispatch.Call, a *msg.ID3D11Device_CreatePredicate) {
	if !slices.Contains(predicateKinds, a.PredicateDesc.Query) {
		c.Forward()
		return
	}
	var query com.Object
	if query, a.Ret = newQuery(com.Object(c.This), *a.PredicateDesc); a.Ret == d3d.S_OK && a.Predicate == nil {
		a.Ret = d3d.S_FALSE
	}
	c.Return(a.Predicate, uintptr(query))
}

// predicateAfter makes a call that may clear the immediate context's predicate or,
// if it sets, put another in its place. Then it decides what is skipped from now on.
func (s *session) predicateAfter(c *dispatch.Call, sets bool) {
	c.Forward()
	if c.Target.Info.Deferred {
		return
	}
	if d, err := s.deviceOf(c.Target); err == nil && (sets || d.lock.SkipPredicated.Load()) {
		d.lock.SkipPredicated.Store(d.predicateIsMet())
	}
}

// predicateIsMet reports whether the immediate context has a predicate whose result
// is the value that skips calls. It waits for the GPU if that result is not ready.
// Direct3D lets a predicate with the hint flag be ignored, so none is waited for.
func (d *gpuDevice) predicateIsMet() bool {
	d.lock.Lock()
	predicate, skipsOn := predication(d.immediate)
	d.lock.Unlock()
	defer predicate.Release()
	if predicate == 0 || queryDesc(predicate).MiscFlags&d3d.D3D11_QUERY_MISC_PREDICATEHINT != 0 {
		return false
	}
	read := func() poll {
		polls := []poll{{query: predicate, size: 4}}
		d.lock.Lock()
		defer d.lock.Unlock()
		pollQueries(d.immediate, polls, 1)
		return polls[0]
	}
	// A query that has not been ended gives an error, and skips nothing.
	p := read()
	if p.status == d3d.S_FALSE {
		d.finish(false)
		p = read()
	}
	h := &d.s.history
	h.mu.Lock()
	defer h.mu.Unlock()
	if n := h.find(predicate); n != nil {
		n.query.adjust(p.result[:4], d)
	}
	return p.status == d3d.S_OK && (p.result[0] != 0) == skipsOn
}
