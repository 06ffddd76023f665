package d3d11

import (
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/render/d3d11/dxvk"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
	"github.com/nereid-gpu/nereid/internal/render/executor"
)

var (
	opSignal               = new(msg.ID3D11DeviceContext4_Signal).Op()
	opFlush1               = new(msg.ID3D11DeviceContext3_Flush1).Op()
	opEnqueueSetEvent      = new(msg.IDXGIDevice2_EnqueueSetEvent).Op()
	opSetEventOnCompletion = new(msg.ID3D11Fence_SetEventOnCompletion).Op()
	opAcquireSync          = new(msg.IDXGIKeyedMutex_AcquireSync).Op()
)

// Register lists the calls that do not go straight to the library.
func (s *session) Register(routes *executor.Routes) {
	routes.Blocking = append(routes.Blocking, opSetEventOnCompletion, opAcquireSync)
	routes.FrameEnds = append(routes.FrameEnds, opSignal, opFlush1, opEnqueueSetEvent)
	family := dispatch.Direct3D11()
	family.Describe, family.Released, family.PassesFor = s.Describe, s.Released, passesForPredicate
	family.Made, family.Queued = s.made, s.queued
	routes.Families = append(routes.Families, family)
	h := &routes.Hooks
	dxvk.InstallWorkarounds(h)
	dispatch.Handle(h, func(c *dispatch.Call, a *msg.CreateDXGIFactory) { a.Ret = s.createFactory(c, a.Riid, a.Factory) })
	dispatch.Handle(h, func(c *dispatch.Call, a *msg.CreateDXGIFactory1) { a.Ret = s.createFactory(c, a.Riid, a.Factory) })
	dispatch.Handle(h, func(c *dispatch.Call, a *msg.CreateDXGIFactory2) { a.Ret = s.createFactory(c, a.Riid, a.Factory) })
	dispatch.Handle(h, s.createDevice)

	dispatch.Handle(h, s.createBuffer)
	dispatch.Handle(h, s.createTexture1D)
	dispatch.Handle(h, s.createTexture2D)
	dispatch.Handle(h, s.createTexture2D1)
	dispatch.Handle(h, s.createTexture3D)
	dispatch.Handle(h, s.createTexture3D1)

	dispatch.Handle(h, s.resolve)
	dispatch.Handle(h, s.clearUint)

	dispatch.Handle(h, s.beginQuery)
	dispatch.Handle(h, s.endQuery)
	dispatch.Handle(h, s.getData)
	dispatch.Handle(h, s.finishCommandList)
	dispatch.Handle(h, s.executeCommandList)
	dispatch.Handle(h, func(c *dispatch.Call, _ *msg.ID3D11DeviceContext_Flush) { s.flush(c) })

	dispatch.Handle(h, s.signalFence)
	dispatch.Handle(h, s.waitFence)
	dispatch.Handle(h, s.completedValue)
	dispatch.Handle(h, s.setEventOnCompletion)
	dispatch.Handle(h, s.flush1)
	dispatch.Handle(h, s.enqueueSetEvent)

	dispatch.Handle(h, s.getSharedHandle)
	dispatch.Handle(h, s.acquireSync)
	dispatch.Handle(h, s.releaseSync)
	dispatch.After(h, func(c *dispatch.Call, a *msg.ID3D11Texture2D_GetDesc) {
		s.restoreDesc(c, &a.Desc.Usage, &a.Desc.CPUAccessFlags, &a.Desc.MiscFlags)
	})
	dispatch.After(h, func(c *dispatch.Call, a *msg.ID3D11Texture2D1_GetDesc1) {
		s.restoreDesc(c, &a.Desc.Usage, &a.Desc.CPUAccessFlags, &a.Desc.MiscFlags)
	})
	dispatch.After(h, func(c *dispatch.Call, a *msg.ID3D11Buffer_GetDesc) {
		a.Desc.BindFlags = c.Target.Info.Resource.BindFlags
	})
	dispatch.Observe(h, s.observe)

	s.registerPredicates(h)
	s.registerMemory(h)

	// No wait has a deadline, so the event of a call that failed would hold up every later one on
	// its timeline. It stands for no work.
	dispatch.OnFailure(h, func(a *msg.ID3D11Fence_SetEventOnCompletion) { s.fireNow(a.HEvent) })
	dispatch.OnFailure(h, func(a *msg.ID3D11DeviceContext3_Flush1) { s.fireNow(a.HEvent) })
	dispatch.OnFailure(h, func(a *msg.IDXGIDevice2_EnqueueSetEvent) { s.fireNow(a.HEvent) })

	// A context never outlives its GPU, so this registration's event never fires.
	dispatch.Handle(h, func(_ *dispatch.Call, a *msg.ID3D11Device4_RegisterDeviceRemovedEvent) {
		a.Ret = s.notifyOnce(0, a.PdwCookie)
	})
	dispatch.Handle(h, func(_ *dispatch.Call, a *msg.IDXGIFactory2_RegisterStereoStatusEvent) {
		a.Ret = s.notifyOnce(a.HEvent, a.PdwCookie)
	})
	dispatch.Handle(h, func(_ *dispatch.Call, a *msg.IDXGIFactory2_RegisterOcclusionStatusEvent) {
		a.Ret = s.notifyOnce(a.HEvent, a.PdwCookie)
	})
	dispatch.Handle(h, func(_ *dispatch.Call, a *msg.IDXGIFactory7_RegisterAdaptersChangedEvent) {
		a.Ret = s.notifyOnce(a.HEvent, a.PdwCookie)
	})
	dispatch.Handle(h, func(_ *dispatch.Call, a *msg.IDXGIAdapter3_RegisterHardwareContentProtectionTeardownStatusEvent) {
		a.Ret = s.notifyOnce(a.HEvent, a.PdwCookie)
	})
	dispatch.Handle(h, func(_ *dispatch.Call, a *msg.IDXGIAdapter3_RegisterVideoMemoryBudgetChangeNotificationEvent) {
		a.Ret = s.notifyOnce(a.HEvent, a.PdwCookie)
	})
}

// notifyOnce serves a registration for changes of adapter, budget or display, of
// which a context sees none. An armed event fires at once, which only makes the
// program look again. Unfired, it would hold up every later frame on its timeline.
func (s *session) notifyOnce(token d3d.Handle, cookie *uint32) d3d.HRESULT {
	s.fireNow(token)
	*cookie = 1
	return d3d.S_OK
}

func (s *session) fireNow(token d3d.Handle) { s.Events.Fire(s.Events.Claim(uint64(token))) }
