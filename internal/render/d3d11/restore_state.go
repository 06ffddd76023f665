package d3d11

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/d3d11/dxvk"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
)

// This file restores what had happened to objects since they were made.

func (r *restorer) device(e *savedDevice) error {
	_, d, err := r.find(e.Of, d3d.IUnknown)
	if err != nil {
		return err
	}
	library, _ := r.s.library() // it has made the device
	if err := library.AbilitiesOf(d.object).Cover(e.Abilities); err != nil {
		return err
	}
	d.lock.Lock()
	defer d.lock.Unlock()
	now, frequency, err := dxvk.Clock(d.immediate)
	if err == nil && frequency != e.Frequency {
		return fmt.Errorf("%s counts %d timestamps a second, and the program was told %d on %s", library.GPU.Name, frequency, e.Frequency, e.Abilities.GPU)
	}
	d.timeShift.Store(e.Clock - now)
	return err
}

// query issues a query with no work in it, and leaves the saved result to be added to that.
func (r *restorer) query(e *savedQuery) error {
	o, d, err := r.find(e.Object, d3d.ID3D11Query)
	if err != nil {
		return err
	}
	issue := func(slot int) {
		d.lock.Lock()
		defer d.lock.Unlock()
		d.immediate.Call(slot, o.Ptr())
	}
	state := nodeOf(o).query
	if state == nil {
		return r.Damaged("a query is of no kind")
	}
	if e.Result != nil {
		state.carried.Store(&e.Result)
	}
	if e.Begun {
		r.atEnd = append(r.atEnd, func() error {
			issue(d3d.SlotID3D11DeviceContext_Begin)
			state.begun.Store(true)
			return nil
		})
	} else if e.Result != nil {
		issue(d3d.SlotID3D11DeviceContext_End)
	}
	if e.Slot == nil {
		return nil
	}
	b, slot, err := r.Slot(e.Slot.Place, transport.QuerySlotSize)
	if err != nil {
		return err
	}
	q, err := newQuerySlot(d, o, o.Ptr(), e.Slot.Wanted)
	if err != nil {
		return err
	}
	q.id = d3d.ID(e.Slot.ID)
	r.s.setQuerySlot(q, b, slot)
	r.atEnd = append(r.atEnd, func() error { // the Ends of command lists are counted again as they are recorded
		d.queries.mu.Lock()
		defer d.queries.mu.Unlock()
		q.version, q.stamp = e.Slot.Version, e.Slot.Version
		return nil
	})
	return nil
}

func (r *restorer) resource(e *savedResource) error {
	o, d, err := r.find(e.Object, d3d.ID3D11Resource)
	if err != nil {
		return err
	}
	resource := com.Object(o.Ptr())
	for _, m := range e.Maps {
		t, err := r.ch.target(uint64(o.ID), uint64(r.id(m.Context)))
		if err != nil {
			return r.Damaged(err.Error())
		}
		r.s.keepMapping(t, m.Subresource, mapping{d3d.D3D11_MAP(m.How), m.Size, m.InPlace})
	}
	for cookie, key := range e.Blobs {
		b, err := r.Blob(key)
		if err == nil {
			err = r.s.bind(o, o.Ptr(), b, cookie)
		}
		if err != nil {
			return r.explain("giving a dynamic buffer the guest's memory", err)
		}
	}
	shared := r.s.textures.find(o.Tag)
	if shared != nil {
		m := keyedMutex{key: e.MutexKey}
		if e.MutexHeld {
			m.held = 1
		}
		if err := storeKeyedMutex(resource, m).Err(); err != nil || shared.key.Load() != 0 {
			return err
		}
	}
	return r.contents(e, o, d, shared)
}

func (r *restorer) contents(e *savedResource, o *dispatch.Object, d *gpuDevice, shared *sharedTexture) error {
	resource, desc := com.Object(o.Ptr()), &o.Info.Resource
	var blobs map[uint32]boundBlob
	r.s.objects.with(o.Ptr(), func(st *state) { blobs = st.blobs })
	d.lock.Lock()
	defer d.lock.Unlock()
	if shared != nil {
		if err := d.sharing.Use(shared.Shared, true); err != nil {
			return err
		}
	}
	if err := dxvk.RestoreContents(d.immediate, r.Reader, resource, &r.rows); err != nil {
		return err
	}
	if e.Streamed|e.Stride != 0 && desc.BindFlags&d3d.D3D11_BIND_STREAM_OUTPUT != 0 {
		return dxvk.SetStreamed(d.immediate, resource, e.Streamed, e.Stride)
	}
	if e.LivesOn == nil || blobs[*e.LivesOn].pages == nil {
		return nil
	}
	// The contents differ from the blob's if a command list has discarded the buffer since.
	b := blobs[*e.LivesOn]
	m, hr := dxvk.Map(d.immediate, resource, desc, 0, d3d.D3D11_MAP_WRITE_NO_OVERWRITE, 0)
	if hr.Failed() {
		return hr.Err()
	}
	lives := bytes.HasPrefix(b.pages, m.Data)
	if dxvk.Unmap(d.immediate, resource, 0); lives && !dxvk.DiscardTo(d.immediate, resource, b.storage) {
		return errors.New("a dynamic buffer cannot be moved to the guest's memory")
	}
	return nil
}

func (r *restorer) fence(e *savedFence) error {
	var f *fence
	if _, ptr, err := r.ch.Stream().Lookup(d3d.ID(e.ID), d3d.ID3D11Fence); err == nil {
		f = r.s.fenceAt(ptr)
	}
	if f == nil || len(e.Waits) > maxFenceWaits {
		return r.Damaged(fmt.Sprintf("id %#x is no fence", e.ID))
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.completed = e.Completed
	for _, w := range e.Waits {
		f.waits = append(f.waits, fenceWait{value: w[0], arm: r.Arm(uint32(w[1]))})
	}
	for _, slot := range e.Slots {
		b, mem, err := r.Slot(slot.Place, transport.FenceSlotSize)
		if err != nil {
			return err
		}
		f.slots = append(f.slots, fenceSlot{d3d.ID(slot.ID), b.Hold(), mem})
	}
	return nil
}
