package d3d11

/*
#include <stdint.h>

static uint32_t create_factory(uintptr_t entry, void *iid, uintptr_t *factory) {
	return ((uint32_t (*)(void *, uintptr_t *))entry)(iid, factory);
}

static uint32_t create_device(uintptr_t entry, uintptr_t adapter, uint32_t driver, uint32_t flags, void *levels,
		uint32_t count, uint32_t sdk, uintptr_t *device, void *level, uintptr_t *context) {
	return ((uint32_t (*)(uintptr_t, uint32_t, void *, uint32_t, void *, uint32_t, uint32_t, uintptr_t *, void *, uintptr_t *))entry)(
		adapter, driver, 0, flags, levels, count, sdk, device, level, context);
}
*/
import "C"

import (
	"unsafe"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
)

func (s *session) createFactory(c *dispatch.Call, iid *d3d.GUID, out *d3d.ID) d3d.HRESULT {
	library, err := s.library()
	if err != nil {
		return d3d.E_FAIL
	}
	var factory C.uintptr_t
	hr := d3d.HRESULT(C.create_factory(C.uintptr_t(library.CreateDXGIFactory1), unsafe.Pointer(new(*iid)), &factory))
	if !hr.Failed() {
		c.Return(out, uintptr(factory))
	}
	return hr
}

func (s *session) createDevice(c *dispatch.Call, a *msg.D3D11CreateDevice) {
	library, err := s.library()
	if err != nil {
		a.Ret = d3d.E_FAIL
		return
	}
	var device, context *C.uintptr_t
	if a.Device != nil {
		device = new(C.uintptr_t)
	}
	if a.ImmediateContext != nil {
		context = new(C.uintptr_t)
	}
	// cgo wants memory that is seen to hold no Go pointers.
	levels := append([]d3d.D3D_FEATURE_LEVEL(nil), a.PFeatureLevels...)
	var level d3d.D3D_FEATURE_LEVEL
	//nolint:gocritic // The expression that it suspects is in cgo's pointer check.
	a.Ret = d3d.HRESULT(C.create_device(C.uintptr_t(library.D3D11CreateDevice), C.uintptr_t(c.Ptr(a.Adapter)),
		C.uint32_t(a.DriverType), C.uint32_t(a.Flags), unsafe.Pointer(unsafe.SliceData(levels)),
		C.uint32_t(min(len(levels), int(a.FeatureLevels))), C.uint32_t(a.SDKVersion), device, unsafe.Pointer(&level), context))
	if a.FeatureLevel != nil {
		*a.FeatureLevel = level
	}
	if device != nil && *device != 0 {
		c.Return(a.Device, uintptr(*device))
	}
	if context != nil && *context != 0 {
		c.Return(a.ImmediateContext, uintptr(*context))
	}
}
