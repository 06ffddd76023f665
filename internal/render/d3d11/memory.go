package d3d11

import (
	"fmt"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/render/d3d11/dxvk"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
	"github.com/nereid-gpu/nereid/renderer"
)

// admit says whether the context has room for a resource.
func (s *session) admit(desc *layout.Resource) bool { return s.Admit(chargeFor(desc)) }

func chargeFor(desc *layout.Resource) uint64 {
	if desc.MiscFlags&d3d.D3D11_RESOURCE_MISC_TILED != 0 {
		return 0
	}
	return desc.Size()
}

func (s *session) charge(resource com.Object, desc *layout.Resource) {
	meter := s.gpu
	if desc.Usage == d3d.D3D11_USAGE_DYNAMIC || desc.Usage == d3d.D3D11_USAGE_STAGING {
		meter = s.host
	}
	s.setCharge(meter, resource, chargeFor(desc))
}

// setCharge replaces what a resource counts for until it is destroyed.
func (s *session) setCharge(meter dxvk.Meter, resource com.Object, size uint64) {
	if err := meter.Charge(resource, size); err != nil {
		s.Fail(renderer.FaultFailed, fmt.Errorf("accounting for a resource: %w", err))
	}
	s.everCharged.Add(size)
	s.ReportMemory()
}

// Charged gives what the live resources count for.
func (s *session) Charged() (host, gpu uint64) { return s.host.Total(), s.gpu.Total() }

// Refunded gives the charges that have ended. It leaves out more while a charge is being made.
func (s *session) Refunded() uint64 {
	ever := s.everCharged.Load()
	return ever - min(ever, s.host.Total()+s.gpu.Total())
}

// FreeRefunded makes DXVK let go of the memory of the resources that it has destroyed.
func (s *session) FreeRefunded() {
	for _, d := range *s.objects.devices.Load() {
		if d.opened.Do(d.open); d.err == nil {
			d.lock.Lock()
			if !d.gone {
				d.sharing.FlushClears()
			}
			d.lock.Unlock()
		}
	}
	s.Finish()
}

// Allocated gives the Vulkan memory that DXVK holds.
func (s *session) Allocated() uint64 {
	if library := s.libraryInUse(); library != nil {
		return library.Allocated()
	}
	return 0
}

// registerMemory hooks the calls, other than the creation of resources, that the memory limit bears on.
func (s *session) registerMemory(h *dispatch.Hooks) {
	dispatch.Handle(h, func(c *dispatch.Call, a *msg.ID3D11Device_CreateVertexShader) {
		s.createShader(c, a.ShaderBytecode, &a.Ret)
	})
	dispatch.Handle(h, func(c *dispatch.Call, a *msg.ID3D11Device_CreateHullShader) {
		s.createShader(c, a.ShaderBytecode, &a.Ret)
	})
	dispatch.Handle(h, func(c *dispatch.Call, a *msg.ID3D11Device_CreateDomainShader) {
		s.createShader(c, a.ShaderBytecode, &a.Ret)
	})
	dispatch.Handle(h, func(c *dispatch.Call, a *msg.ID3D11Device_CreateGeometryShader) {
		s.createShader(c, a.ShaderBytecode, &a.Ret)
	})
	dispatch.Handle(h, func(c *dispatch.Call, a *msg.ID3D11Device_CreateGeometryShaderWithStreamOutput) {
		s.createShader(c, a.ShaderBytecode, &a.Ret)
	})
	dispatch.Handle(h, func(c *dispatch.Call, a *msg.ID3D11Device_CreatePixelShader) {
		s.createShader(c, a.ShaderBytecode, &a.Ret)
	})
	dispatch.Handle(h, func(c *dispatch.Call, a *msg.ID3D11Device_CreateComputeShader) {
		s.createShader(c, a.ShaderBytecode, &a.Ret)
	})

	dispatch.After(h, func(_ *dispatch.Call, a *msg.IDXGIAdapter_GetDesc) {
		s.shareBudget(&a.Desc.DedicatedVideoMemory, &a.Desc.DedicatedSystemMemory, &a.Desc.SharedSystemMemory)
	})
	dispatch.After(h, func(_ *dispatch.Call, a *msg.IDXGIAdapter1_GetDesc1) {
		s.shareBudget(&a.Desc.DedicatedVideoMemory, &a.Desc.DedicatedSystemMemory, &a.Desc.SharedSystemMemory)
	})
	dispatch.After(h, func(_ *dispatch.Call, a *msg.IDXGIAdapter2_GetDesc2) {
		s.shareBudget(&a.Desc.DedicatedVideoMemory, &a.Desc.DedicatedSystemMemory, &a.Desc.SharedSystemMemory)
	})
	dispatch.After(h, func(_ *dispatch.Call, a *msg.IDXGIAdapter4_GetDesc3) {
		s.shareBudget(&a.Desc.DedicatedVideoMemory, &a.Desc.DedicatedSystemMemory, &a.Desc.SharedSystemMemory)
	})
	dispatch.After(h, s.limitVideoMemoryInfo)
}

// createShader refuses a shader once the context is full. What a shader costs is known only when
// the library's threads have compiled it, and then counts as the process's own memory.
func (s *session) createShader(c *dispatch.Call, bytecode []byte, ret *d3d.HRESULT) {
	if *ret = d3d.E_OUTOFMEMORY; s.Admit(uint64(len(bytecode))) {
		c.Forward()
	}
}

// shareBudget lowers an adapter's sizes of memory so that they add up to no more than the budget.
// Programs fill what they are told of. The first has the first claim.
func (s *session) shareBudget(sizes ...*uint64) {
	left := s.Budget()
	if left == 0 {
		return
	}
	for _, size := range sizes {
		*size = min(*size, left)
		left -= *size
	}
}

// limitVideoMemoryInfo lowers a segment's budget to what is in use and what could still be created.
func (s *session) limitVideoMemoryInfo(_ *dispatch.Call, a *msg.IDXGIAdapter3_QueryVideoMemoryInfo) {
	if info := a.VideoMemoryInfo; !a.Ret.Failed() && s.Budget() != 0 {
		info.Budget = min(info.Budget, info.CurrentUsage+s.Room(), s.Budget())
		info.AvailableForReservation = min(info.AvailableForReservation, info.Budget/2)
	}
}
