package vkd3d

/*
#include <stdint.h>

// Both libraries' functions have the system's convention, whatever their methods have.
static uintptr_t call(uintptr_t function, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d) {
	return ((uintptr_t (*)(uintptr_t, uintptr_t, uintptr_t, uintptr_t))function)(a, b, c, d);
}

// vkd3d must have a way to signal events, but is never given one.
static int32_t signal_event(void *event) { return 0; }

// These are vkd3d.h's structs. Without the version, vkd3d would not offer root signatures 1.1.
static int32_t create_vkd3d_device(uintptr_t function, uintptr_t get_instance_proc_addr, uint32_t level, void *iid, uintptr_t *device) {
	enum { INSTANCE, DEVICE, APPLICATION = 5, VERSION_2_1 = 21 };
	struct { uint32_t type; void *next, *name; uint32_t version; void *engine; uint32_t engine_version, api_version; }
		application = {APPLICATION, .api_version = VERSION_2_1};
	struct { uint32_t type; void *next, *signal, *create_thread, *join_thread; uintptr_t wchar_size, proc_addr; void *extensions; uint32_t count; }
		instance = {INSTANCE, &application, signal_event, .wchar_size = 2, .proc_addr = get_instance_proc_addr};
	struct { uint32_t type; void *next; uint32_t level; void *instance, *info, *physical, *extensions; uint32_t count; void *parent; uint32_t luid[2]; }
		info = {DEVICE, .level = level, .info = &instance};
	return call(function, (uintptr_t)&info, (uintptr_t)iid, (uintptr_t)device, 0);
}
*/
import "C"

import (
	"bytes"
	"fmt"
	"unsafe"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/render/vulkan"
)

//go:uintptrescapes
func call(function, a, b, c, d uintptr) uintptr {
	return uintptr(C.call(C.uintptr_t(function), C.uintptr_t(a), C.uintptr_t(b), C.uintptr_t(c), C.uintptr_t(d)))
}

// CreateDevice makes an ID3D12Device.
func (l *Library) CreateDevice() (Object, error) {
	const level = d3d.D3D_FEATURE_LEVEL_11_0
	var device C.uintptr_t
	var hr d3d.HRESULT
	iid := new(*d3d.ID3D12Device.IID())
	l.loader.StartSecond(l.gpu, !l.Proton, func(getInstanceProcAddr uintptr) {
		if l.Proton {
			hr = d3d.HRESULT(call(l.entry.createDevice, 0, level, uintptr(unsafe.Pointer(iid)), uintptr(unsafe.Pointer(&device))))
		} else {
			hr = d3d.HRESULT(C.create_vkd3d_device(C.uintptr_t(l.entry.createDevice), C.uintptr_t(getInstanceProcAddr), level, unsafe.Pointer(iid), &device))
		}
	})
	if hr.Failed() {
		return 0, fmt.Errorf("%s cannot make a device on %s (%w); VKD3D_DEBUG=warn shows why", l.Name, l.gpu.Name, hr.Err())
	}
	return Object(device), nil
}

// Serialize is D3D12SerializeRootSignature. It returns the blob and the text of any error.
func (l *Library) Serialize(desc *d3d.D3D12_ROOT_SIGNATURE_DESC, version d3d.D3D_ROOT_SIGNATURE_VERSION) (blob, text []byte, hr d3d.HRESULT) {
	var out [2]Object
	hr = d3d.HRESULT(call(l.entry.serialize, uintptr(unsafe.Pointer(desc)), uintptr(version), uintptr(unsafe.Pointer(&out[0])), uintptr(unsafe.Pointer(&out[1]))))
	return takeBlob(out[0]), takeBlob(out[1]), hr
}

// SerializeVersioned is the same for D3D12SerializeVersionedRootSignature.
func (l *Library) SerializeVersioned(desc *d3d.D3D12_VERSIONED_ROOT_SIGNATURE_DESC) (blob, text []byte, hr d3d.HRESULT) {
	var out [2]Object
	hr = d3d.HRESULT(call(l.entry.serializeVersioned, uintptr(unsafe.Pointer(desc)), uintptr(unsafe.Pointer(&out[0])), uintptr(unsafe.Pointer(&out[1])), 0))
	return takeBlob(out[0]), takeBlob(out[1]), hr
}

func takeBlob(blob Object) []byte {
	if blob == 0 {
		return nil
	}
	defer blob.Release()
	return bytes.Clone(Bytes(blob.Call(d3d.SlotID3D10Blob_GetBufferPointer), uint64(blob.Call(d3d.SlotID3D10Blob_GetBufferSize))))
}

// Bytes views the library's memory.
func Bytes(address uintptr, size uint64) []byte {
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&address)), size)
}

// Zeroed calls create, in which the library may allocate memory, and has a command queue clear that.
func (l *Library) Zeroed(queue Object, create func() error) (err error) {
	if l.Proton {
		return create()
	}
	allocation := vulkan.CaptureAllocation(func() { err = create() })
	if err != nil {
		return err
	}
	on := func(function uintptr) uintptr { return call(function, uintptr(queue), 0, 0, 0) }
	return allocation.Zero(uint32(on(l.entry.queueFamily)),
		func() vulkan.Handle { return vulkan.Handle(on(l.entry.acquireQueue)) }, func() { on(l.entry.releaseQueue) })
}
