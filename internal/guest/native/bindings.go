package native

import (
	"math"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// C keeps a context's bindings as it encodes the calls that change them. Each slot holds its object,
// so that a getter can return the pointer that was bound even after the program has released it.
//
// Most getters are answered from there. But Direct3D empties a slot, or refuses to fill it, if a
// resource would be an input and an output at once, and it refuses render targets that do not go
// together. Only the host knows of that, so it answers wherever that may have happened.

// group is a range of slots, such as those of the pixel shader's samplers.
type group struct{ number, first, length int }

func newBindings() *bindings {
	b, _ := allocate[bindings](0)
	b.reset()
	return b
}

// reset restores the default state. The graph must be locked.
func (b *bindings) reset() {
	for _, g := range groups {
		for _, a := range b.of(g) {
			a.object().drop()
		}
	}
	*b = bindings{blendFactor: [4]float32{1, 1, 1, 1}, sampleMask: math.MaxUint32}
}

// free accepts nil. The graph must be locked.
func (b *bindings) free() {
	if b != nil {
		b.reset()
		deallocate(b)
	}
}

// of returns a group's slots, without the empty ones at the end.
func (b *bindings) of(g group) []address { return b.slots[g.first:][:b.used[g.number]] }

// slotRange is the part of a group that a getter asks for.
type slotRange struct {
	group group
	start uint32
	out   []address
}

// from returns the elements of s from start, of which there may be none.
func from[T any](s []T, start uint32) []T { return s[min(uint64(start), uint64(len(s))):] }

// bound returns the range's slots, or fewer if the rest are empty.
func (c *call) bound(r slotRange) []address {
	slots := from(c.bindings().of(r.group), r.start)
	return slots[:min(len(slots), len(r.out))]
}

func (c *call) bindings() *bindings { return c.object.recorder.bindings }

// getObjects answers a getter from the guest's slots.
func (c *call) getObjects(r slotRange) bool {
	clear(r.out)
	graph.Lock()
	defer graph.unlock()
	for i, a := range c.bound(r) {
		if o := a.object(); o != nil && !o.orphaned() {
			o.addRef()
			r.out[i] = a
		}
	}
	return true
}

// recall gives a getter that the host has answered the objects of other devices that the program
// has bound. Direct3D keeps them in their slots, but they never reach the host's.
func (c *call) recall(r slotRange) {
	c.deliver()
	graph.Lock()
	defer graph.unlock()
	for i, a := range c.bound(r) {
		if o := a.object(); o != nil && o.device != c.object.device && !o.orphaned() {
			if answered := r.out[i].object(); answered != nil {
				answered.release()
			}
			o.addRef()
			r.out[i] = a
		}
	}
}

func (c *call) getShader(shader, instances slotRange, count *uint32) bool {
	if len(c.bindings().of(instances.group)) > 0 {
		return false
	}
	clear(instances.out)
	store(count, 0)
	return c.getObjects(shader)
}

func (c *call) getShaderResources(r slotRange) bool {
	const outputs = d3d.D3D11_BIND_RENDER_TARGET | d3d.D3D11_BIND_DEPTH_STENCIL | d3d.D3D11_BIND_UNORDERED_ACCESS | d3d.D3D11_BIND_STREAM_OUTPUT
	for _, a := range c.bound(r) {
		if a != 0 {
			if resource, ok := a.object().held.layout(); !ok || resource.BindFlags&outputs != 0 {
				return false
			}
		}
	}
	return c.getObjects(r)
}

func (c *call) getRenderTargets(targets, depth slotRange) bool {
	return c.bindings().targetsAgree() && c.getObjects(targets) && c.getObjects(depth)
}

// targetsAgree reports whether Direct3D has surely taken the last render targets: there is at most
// one, or they are whole and different textures of one size.
func (b *bindings) targetsAgree() bool {
	views := make([]*object, 0, groupOMRenderTargetViews.length+1)
	for _, g := range []group{groupOMRenderTargetViews, groupOMDepthStencilView} {
		for _, a := range b.of(g) {
			if a != 0 {
				views = append(views, a.object())
			}
		}
	}
	for i, view := range views {
		for _, other := range views[:i] {
			one, _ := view.held.layout()
			two, _ := other.held.layout()
			if !view.whole || !other.whole || view.held == other.held || one.Width != two.Width || one.Height != two.Height || one.Samples != two.Samples {
				return false
			}
		}
	}
	return b.withUAVs == 0
}

// fill copies from to out, and zeroes the rest of out.
func fill[T any](out, from []T) int {
	clear(out)
	return copy(out, from)
}

func (c *call) getVertexBuffers(r slotRange, strides, offsets []uint32) bool {
	fill(strides, from(c.bindings().strides[:], r.start))
	fill(offsets, from(c.bindings().offsets[:], r.start))
	return c.getObjects(r)
}

func (c *call) getIndexBuffer(r slotRange, format *d3d.DXGI_FORMAT, offset *uint32) bool {
	store(format, c.bindings().indexFormat)
	store(offset, c.bindings().indexOffset)
	return c.getObjects(r)
}

func (c *call) getBlendState(r slotRange, factor *[4]float32, sampleMask *uint32) bool {
	store(factor, c.bindings().blendFactor)
	store(sampleMask, c.bindings().sampleMask)
	return c.getObjects(r)
}

func (c *call) getDepthStencilState(r slotRange, reference *uint32) bool {
	store(reference, c.bindings().stencilReference)
	return c.getObjects(r)
}

func (c *call) getPredication(r slotRange, value *int32) bool {
	store(value, c.bindings().predicateValue)
	return c.getObjects(r)
}

func (r *recorder) predicated() bool { return r.bindings.slots[groupPredicate.first] != 0 }

func (c *call) getTopology(out *d3d.D3D_PRIMITIVE_TOPOLOGY) { store(out, c.bindings().topology) }

func (c *call) getScissorRects(count *uint32, out []d3d.RECT) {
	getRectangles(count, out, c.bindings().scissors[:c.bindings().scissorCount])
}

func (c *call) getViewports(count *uint32, out []d3d.D3D11_VIEWPORT) {
	getRectangles(count, out, c.bindings().viewports[:c.bindings().viewportCount])
}

// getRectangles gives only their number if out is NULL.
func getRectangles[T d3d.RECT | d3d.D3D11_VIEWPORT](count *uint32, out, set []T) {
	n := len(set)
	if out != nil {
		n = fill(out, set)
	}
	store(count, uint32(n))
}
