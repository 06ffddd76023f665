package d3d12

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg12"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
)

// A typeSet has the types of list that may record a method.
type typeSet uint8

const (
	inDirect  typeSet = 1 << d3d.D3D12_COMMAND_LIST_TYPE_DIRECT
	inBundle  typeSet = 1 << d3d.D3D12_COMMAND_LIST_TYPE_BUNDLE
	inCompute typeSet = 1 << d3d.D3D12_COMMAND_LIST_TYPE_COMPUTE
	inCopy    typeSet = 1 << d3d.D3D12_COMMAND_LIST_TYPE_COPY

	forDrawing = inDirect | inBundle
	forShaders = forDrawing | inCompute
	forCopying = inDirect | inCompute | inCopy
)

func (s typeSet) has(t listType) bool { return s>>t&1 != 0 }

// allocator is an ID3D12CommandAllocator. It has no memory; see recording.
type allocator struct {
	object
	kind listType
	// inUse is set while a list is open on it.
	inUse atomic.Bool
}

func (*allocator) destroy() {}

// list is an ID3D12GraphicsCommandList.
type list struct {
	object
	kind listType

	mu sync.Mutex
	// open is the allocator of a list that is open, and otherwise nil.
	open *allocator
	// failure says why the list may not run. No more of its calls reach the library.
	failure error
	// commands is nil until the first Reset, and after one that failed.
	commands *recording
	state
}

var (
	opClose = new(msg12.ID3D12GraphicsCommandList_Close).Op()

	errClosed    = refused(d3d.E_FAIL, "the list is closed")
	errWrongType = errors.New("this type of list cannot record the call")
)

func (l *list) destroy() {
	if l.open != nil {
		l.failure = errClosed
		_ = l.close()
	}
	l.commands.drop()
}

// recordable reports whether the list takes calls.
func (l *list) recordable() bool { return l.open != nil && l.failure == nil }

// dropped follows a call that never reached its handler. Later calls may depend on what it was to
// do. After a Reset, the older commands must not run again.
func (l *list) dropped(op transport.Type) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open != nil || op == opClose+1 {
		l.failure = cmp.Or(l.failure, errors.New("one of its calls was refused"))
	}
}

// records makes serve the handler of a method that a list records. Its error fails the list.
func records[M wire.Message](h *dispatch.Hooks, where typeSet, serve func(l *list, in inputs, m M) error) {
	on(h, func(l *list, r request, m M) (err error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		switch {
		case l.open == nil:
			return errClosed
		case l.failure != nil:
			return nil
		case !where.has(l.kind):
			err = errWrongType
		default:
			err = l.useAll(r.inputs)
		}
		if in := r.inputs; err == nil && l.kind == d3d.D3D12_COMMAND_LIST_TYPE_BUNDLE {
			l.commands.calls = append(l.commands.calls, func(outer *list) error { return serve(outer, in, m) })
		} else if err == nil {
			err = serve(l, in, m)
			l.commands.trim()
		}
		l.failure = err
		return err
	})
}

// useAll keeps a call's objects for the GPU.
func (l *list) useAll(in inputs) error {
	for _, r := range in {
		// A list may be reset, and could come to hold itself.
		if _, isList := r.(*list); !isList {
			l.commands.tryUse(r.header())
		}
		if texture, ok := r.(*resource); ok {
			if err := texture.ready(); err != nil {
				return err
			}
		}
	}
	return nil
}

func registerLists(h *dispatch.Hooks) {
	on(h, func(d *device, r request, m *msg12.ID3D12Device_CreateCommandAllocator) error {
		if !(forCopying | inBundle).has(m.Type) {
			return invalid("lists of type %d are not served", m.Type)
		}
		a := &allocator{kind: m.Type}
		d.gpu.begin(a, d3d.ID3D12CommandAllocator, d)
		return r.give(a, m.Riid, m.CommandAllocator)
	})
	on(h, func(a *allocator, _ request, _ *msg12.ID3D12CommandAllocator_Reset) error {
		if a.inUse.Load() {
			return refused(d3d.E_FAIL, "a list is open on the allocator")
		}
		return nil
	})
	on(h, func(d *device, r request, m *msg12.ID3D12Device_CreateCommandList) error {
		l := &list{kind: m.Type}
		d.gpu.begin(l, d3d.ID3D12GraphicsCommandList6, d)
		if err := l.reset(input[*allocator](r.inputs, m.CommandAllocator), input[*pipeline](r.inputs, m.InitialState)); err != nil {
			l.drop()
			return err
		}
		return r.give(l, m.Riid, m.CommandList)
	})
	on(h, func(d *device, r request, m *msg12.ID3D12Device4_CreateCommandList1) error {
		if !(forCopying | inBundle).has(m.Type) || m.Flags != 0 {
			return invalid("lists of type %d with the flags %#x are not served", m.Type, m.Flags)
		}
		l := &list{kind: m.Type}
		d.gpu.begin(l, d3d.ID3D12GraphicsCommandList6, d)
		return r.give(l, m.Riid, m.CommandList)
	})
	answer(h, func(l *list, m *msg12.ID3D12CommandList_GetType) { m.Ret = l.kind })
	on(h, func(l *list, r request, m *msg12.ID3D12GraphicsCommandList_Reset) error {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.reset(input[*allocator](r.inputs, m.Allocator), input[*pipeline](r.inputs, m.InitialState))
	})
	on(h, func(l *list, _ request, _ *msg12.ID3D12GraphicsCommandList_Close) error {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.close()
	})
	records(h, inDirect, (*list).executeBundle)

	accept[*msg12.ID3D12GraphicsCommandList_SetMarker](h)
	accept[*msg12.ID3D12GraphicsCommandList_BeginEvent](h)
	accept[*msg12.ID3D12GraphicsCommandList_EndEvent](h)
	accept[*msg12.ID3D12GraphicsCommandList_DiscardResource](h)
	// No pipeline tests depth bounds or has several views, and no protected session can exist.
	accept[*msg12.ID3D12GraphicsCommandList1_OMSetDepthBounds](h)
	accept[*msg12.ID3D12GraphicsCommandList1_SetViewInstanceMask](h)
	accept[*msg12.ID3D12GraphicsCommandList3_SetProtectedResourceSession](h)
	records(h, forDrawing, func(_ *list, _ inputs, m *msg12.ID3D12GraphicsCommandList1_SetSamplePositions) error {
		return unlessOff(m.NumSamplesPerPixel == 0)
	})
	records(h, forDrawing, func(_ *list, _ inputs, m *msg12.ID3D12GraphicsCommandList5_RSSetShadingRate) error {
		return unlessOff(m.BaseShadingRate == d3d.D3D12_SHADING_RATE_1X1)
	})
	records(h, forDrawing, func(_ *list, _ inputs, m *msg12.ID3D12GraphicsCommandList5_RSSetShadingRateImage) error {
		return unlessOff(m.ShadingRateImage == 0)
	})
}

func unlessOff(off bool) error {
	if off {
		return nil
	}
	return refused(d3d.E_NOTIMPL, "the feature is reported as absent")
}

func (l *list) reset(a *allocator, initial *pipeline) (err error) {
	if l.open != nil {
		return refused(d3d.E_FAIL, "the list is open")
	}
	l.commands.drop()
	l.commands, l.failure, l.state = nil, nil, state{}
	if a.kind != l.kind || !a.inUse.CompareAndSwap(false, true) {
		return invalid("the allocator is of another type, or has an open list")
	}
	if l.commands, err = l.gpu.newRecording(l.kind); err != nil {
		a.inUse.Store(false)
		return err
	}
	a.hold()
	l.setDefaults()
	if l.open = a; initial != nil {
		l.commands.tryUse(&initial.object)
		if l.pipeline = initial; l.kind == d3d.D3D12_COMMAND_LIST_TYPE_BUNDLE {
			l.commands.calls = append(l.commands.calls, func(outer *list) error { return outer.setPipeline(initial) })
		}
	}
	return nil
}

func (l *list) close() error {
	if l.open == nil {
		return errClosed
	}
	l.open.inUse.Store(false)
	l.open.drop()
	l.open = nil
	if r := l.commands; r.host != 0 {
		if len(l.queries) > 0 || l.pass != nil {
			l.failure = cmp.Or(l.failure, refused(d3d.E_FAIL, "a query or a render pass has not ended"))
		}
		l.endQueries()
		if l.failure == nil {
			l.copyToTwins()
			l.orderEverything() // as Direct3D does between submissions
		}
		l.failure = cmp.Or(l.failure, r.close())
	}
	return l.failure
}

// finished returns a reference to the commands of a list that may run as one of this type.
func (l *list) finished(kind listType) (*recording, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.kind != kind:
		return nil, invalid("a list of type %d cannot run as one of type %d", l.kind, kind)
	case l.failure != nil:
		return nil, invalid("a list has failed: %v", l.failure)
	case l.open != nil || l.commands == nil:
		l.device.misused.Store(true)
		return nil, invalid("a list is open, or has never been")
	}
	l.commands.refs.Add(1)
	return l.commands, nil
}

func (l *list) executeBundle(in inputs, m *msg12.ID3D12GraphicsCommandList_ExecuteBundle) error {
	// Only a bundle's lock may be taken under that of another list.
	bundle := input[*list](in, m.CommandList)
	if bundle.kind != d3d.D3D12_COMMAND_LIST_TYPE_BUNDLE {
		return invalid("the list is no bundle")
	}
	commands, err := bundle.finished(bundle.kind)
	if err != nil {
		return err
	}
	defer commands.drop()
	for _, o := range commands.held {
		l.commands.tryUse(o)
	}
	for _, call := range commands.calls {
		if err := call(l); err != nil {
			return err
		}
	}
	return nil
}
