package d3d11

import (
	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/render/d3d11/dxvk"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
	"github.com/nereid-gpu/nereid/internal/render/executor"
)

// This file saves what has happened to objects since they were made.

// stateOf returns a copy of an object's state, or the zero one. DXVK's resources and queries have one
// pointer for IUnknown and for their own interfaces.
func (v *saver) stateOf(n *node) (st state) {
	v.s.objects.with(uintptr(n.object), func(found *state) { st = *found })
	return st
}

// readQueries takes the results of all queries. It ends those that have been begun, so that they do
// not count the work of the save, and returns a function that begins them again.
func (v *saver) readQueries(living []*node) (resume func()) {
	each := func(f func(*node, *deviceSaver)) {
		for _, n := range living {
			if d := v.devices[n.device]; n.query != nil && d != nil {
				d.lock.Lock()
				f(n, d)
				d.lock.Unlock()
			}
		}
	}
	ifBegun := func(slot int) func(*node, *deviceSaver) {
		return func(n *node, d *deviceSaver) {
			if n.query.begun.Load() {
				d.immediate.Call(slot, uintptr(n.object))
			}
		}
	}
	each(ifBegun(d3d.SlotID3D11DeviceContext_End))
	each(func(n *node, d *deviceSaver) {
		if result := dxvk.QueryResult(d.immediate, n.object); result != nil {
			if n.query.adjust(result, d.gpuDevice); n.query.begun.Load() {
				n.query.carried.Store(&result)
			}
			d.results[n] = result
		}
	})
	return func() { each(ifBegun(d3d.SlotID3D11DeviceContext_Begin)) }
}

func (v *saver) query(n *node, d *deviceSaver) {
	e := &savedQuery{Object: v.numbers[n], Result: d.results[n], Begun: n.query.begun.Load()}
	if q := v.stateOf(n).query; q != nil {
		d.queries.mu.Lock()
		e.Slot = &savedSlot{uint64(q.id), executor.PlaceOf(q.blob, q.slot), q.wanted, q.version}
		d.queries.mu.Unlock()
	}
	v.put(step{Query: e})
}

// contents writes those of a device's resources, and the counters of its views.
func (v *saver) contents(d *deviceSaver) {
	var resources []com.Object
	var steps []*savedResource
	for _, n := range v.written {
		switch {
		case n.device != uintptr(d.object) || !v.living[n] || v.err != nil:
		case n.kind.Is(d3d.ID3D11UnorderedAccessView):
			v.structureCount(n, d)
		case !n.kind.Is(d3d.ID3D11Resource):
		case v.s.sharedKey(n.object) != 0:
			v.put(step{Resource: v.resource(n, d)})
		default:
			resources, steps = append(resources, n.object), append(steps, v.resource(n, d))
		}
	}
	if v.err == nil {
		d.lock.Lock()
		defer d.lock.Unlock()
		v.fail(dxvk.SaveContents(d.immediate, v, resources, func(i int) error {
			v.put(step{Resource: steps[i]})
			return v.err
		}))
	}
}

func (v *saver) structureCount(n *node, d *deviceSaver) {
	d.lock.Lock()
	count, has, err := dxvk.StructureCount(d.immediate, n.object)
	d.lock.Unlock()
	if v.fail(err); has {
		bind := &msg.ID3D11DeviceContext_CSSetUnorderedAccessViews{NumUAVs: 1, UnorderedAccessViews: []d3d.ID{firstBoundID}, UAVInitialCounts: []uint32{count}}
		v.send(d.context, bind, []name{{firstBoundID, n.kind, n}})
		v.send(d.context, new(msg.ID3D11DeviceContext_ClearState), nil)
	}
}

func (v *saver) resource(n *node, d *deviceSaver) *savedResource {
	e, st, desc := &savedResource{Object: v.numbers[n]}, v.stateOf(n), dxvk.Describe(n.object)
	for key, m := range st.mappings {
		if context := v.contextNumber(key.context); context != 0 {
			e.Maps = append(e.Maps, savedMap{context, key.subresource, uint32(m.how), m.size, m.inPlace})
		}
	}
	if n.shared != 0 {
		m := loadKeyedMutex(n.object)
		e.MutexKey, e.MutexHeld = m.key, m.held != 0
	}
	d.lock.Lock()
	defer d.lock.Unlock()
	if desc.BindFlags&d3d.D3D11_BIND_STREAM_OUTPUT != 0 {
		var err error
		e.Streamed, e.Stride, err = dxvk.Streamed(d.immediate, n.object)
		v.fail(err)
	}
	if len(st.blobs) == 0 {
		return e
	}
	m, hr := dxvk.Map(d.immediate, n.object, &desc, 0, d3d.D3D11_MAP_WRITE_NO_OVERWRITE, 0)
	if v.fail(hr.Err()); v.err != nil {
		return e
	}
	defer dxvk.Unmap(d.immediate, n.object, 0)
	e.Blobs = map[uint32]uint64{}
	for cookie, b := range st.blobs {
		if e.Blobs[cookie] = b.key; &b.pages[0] == &m.Data[0] {
			e.LivesOn = &cookie
		}
	}
	return e
}

func (v *saver) fences(filings []dispatch.Filing) {
	done := map[*fence]bool{nil: true}
	for _, filed := range filings {
		if !filed.Type.Is(d3d.ID3D11Fence) {
			continue
		}
		f := v.s.fenceAt(filed.Ptr())
		if done[f] {
			continue
		}
		done[f] = true
		f.mu.Lock()
		e := &savedFence{ID: uint64(filed.ID), Completed: f.completed}
		for _, slot := range f.slots {
			e.Slots = append(e.Slots, savedSlot{ID: uint64(slot.id), Place: executor.PlaceOf(slot.blob, slot.mem)})
		}
		for _, w := range f.waits { // a call that blocks is made again
			if arm := v.Arm(w.arm); arm != 0 {
				e.Waits = append(e.Waits, [2]uint64{w.value, uint64(arm)})
			}
		}
		f.mu.Unlock()
		v.put(step{Fence: e})
	}
}

// pipelines reads the state of an immediate context, and of each context state that is not in use. It
// writes the objects that they name, and returns a function that writes the rest.
func (v *saver) pipelines(d *deviceSaver, living []*node) (write func()) {
	h := &v.s.history
	capture := func() *segment {
		p := v.s.capturePipeline(d.immediate)
		defer p.release()
		h.mu.Lock()
		defer h.mu.Unlock()
		return h.resolve(p)
	}
	type stateObject struct {
		node  *node
		state *segment
	}
	var others []stateObject
	var inUse com.Object
	d.lock.Lock()
	current := stateObject{state: capture()}
	for _, n := range living {
		if n.device != uintptr(d.object) || !n.kind.Is(d3d.ID3DDeviceContextState) {
			continue
		}
		if previous := swapState(d.immediate, n.object); inUse == 0 {
			inUse = previous
		} else {
			previous.Release()
		}
		if n.object == inUse {
			current.node = n
		} else {
			others = append(others, stateObject{n, capture()})
		}
	}
	if inUse != 0 {
		swapState(d.immediate, inUse).Release()
		inUse.Release()
	}
	skips := d.lock.SkipPredicated.Load()
	d.lock.Unlock()

	all := append(others, current) //nolint:gocritic // others is not used again
	for _, s := range all {
		for _, n := range s.state.names {
			v.object(n.node)
		}
		if s.node != nil {
			v.object(s.node)
		}
	}
	d.context = v.make(step{Immediate: d.of})
	return func() {
		for _, s := range all {
			if s.node == nil && len(all) > 1 {
				s.node = &node{kind: d3d.ID3DDeviceContextState}
				v.numbers[s.node] = v.make(step{NewState: d.of})
			}
			if s.node != nil {
				v.send(d.context, &msg.ID3D11DeviceContext1_SwapDeviceContextState{State: firstBoundID}, []name{{firstBoundID, s.node.kind, s.node}})
			}
			v.segments(d.context, s.state)
		}
		if skips {
			v.put(step{Skips: d.context})
		}
	}
}
