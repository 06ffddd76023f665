package d3d12

import (
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg12"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/d3d12/vkd3d"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
	"github.com/nereid-gpu/nereid/internal/render/executor"
)

var (
	opExecute     = new(msg12.ID3D12CommandQueue_ExecuteCommandLists).Op()
	opQueueSignal = new(msg12.ID3D12CommandQueue_Signal).Op()
	opFenceSignal = new(msg12.ID3D12Fence_Signal).Op()
)

// Register gives every method that is served its handler.
func (s *session) Register(routes *executor.Routes) {
	routes.Blocking = append(routes.Blocking,
		new(msg12.ID3D12Fence_SetEventOnCompletion).Op(), new(msg12.ID3D12Device1_SetEventOnMultipleFenceCompletion).Op())
	routes.FrameEnds = append(routes.FrameEnds, opQueueSignal)
	routes.BeforeRecording = map[transport.Type]func(){opExecute: s.recordHeaps, opFenceSignal: s.recordHeaps}
	family := dispatch.Direct3D12()
	family.Describe = func(o *dispatch.Object) { o.Annex = objectAt(o.Ptr()).self }
	family.Released = func(o *dispatch.Object) {
		if f, ok := o.Annex.(*fence); ok {
			f.released(o.ID)
		}
	}
	family.Dropped = func(c *dispatch.Call) {
		if l, ok := c.Target.Annex.(*list); ok && c.Method().Interface().Is(d3d.ID3D12GraphicsCommandList) {
			l.dropped(c.Op())
		}
	}
	routes.Families = append(routes.Families, family)

	h := &routes.Hooks
	s.registerDevices(h)
	s.registerRootSignatures(h)
	s.registerFences(h)
	for _, register := range []func(*dispatch.Hooks){
		registerHeaps, registerResources, registerFootprints, registerDescriptors, registerViews, registerPipelines, registerQueues,
		registerLists, registerBindings, registerDraws, registerTargets, registerPasses, registerCopies, registerBarriers, registerQueries,
	} {
		register(h)
	}
}

// device is an ID3D12Device.
type device struct {
	object
	// misused is set once an open list has been executed, for which Windows removes a device. This one goes on.
	misused atomic.Bool
}

func (*device) destroy() {}

func (s *session) registerDevices(h *dispatch.Hooks) {
	dispatch.Handle(h, func(c *dispatch.Call, m *msg12.D3D12CreateDevice) { s.report(c, s.createDevice(request{Call: c}, m)) })
	on(h, func(child record, r request, m *msg12.ID3D12DeviceChild_GetDevice) error {
		d := child.header().device
		d.hold()
		return r.give(d, m.Riid, m.Device)
	})
	on(h, (*device).checkFeatureSupport)
	answer(h, func(_ *device, m *msg12.ID3D12Device_GetNodeCount) { m.Ret = 1 })
	answer(h, func(d *device, m *msg12.ID3D12Device_GetDeviceRemovedReason) {
		if m.Ret = d.gpu.device.Try(d3d.SlotID3D12Device_GetDeviceRemovedReason); d.misused.Load() {
			m.Ret = d3d.DXGI_ERROR_INVALID_CALL
		}
	})
	answer(h, func(d *device, m *msg12.ID3D12Device_GetAdapterLuid) {
		m.Ret = vkd3d.Get[d3d.LUID](d.gpu.device, new(vkd3d.Frame), d3d.SlotID3D12Device_GetAdapterLuid)
	})
	accept[*msg12.ID3D12Object_SetName](h)
	accept[*msg12.ID3D12Device_MakeResident](h)
	accept[*msg12.ID3D12Device_Evict](h)
	accept[*msg12.ID3D12Device1_SetResidencyPriority](h)
}

// createDevice takes no notice of the adapter, since the renderer shows only one GPU to Direct3D 12.
func (s *session) createDevice(r request, m *msg12.D3D12CreateDevice) error {
	g, err := s.open()
	switch level := m.MinimumFeatureLevel; {
	case err != nil:
		return refused(d3d.DXGI_ERROR_UNSUPPORTED, err.Error())
	case level < d3d.D3D_FEATURE_LEVEL_11_0 || level > g.featureLevel() || level&^0x100 != d3d.D3D_FEATURE_LEVEL_11_0:
		return invalid("the feature level %#x is not served", level)
	}
	d := new(device)
	g.begin(d, d3d.ID3D12Device9, nil)
	return r.give(d, m.Riid, m.Device)
}
