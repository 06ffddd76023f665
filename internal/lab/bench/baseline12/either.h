// Lets one C program run straight on vkd3d, or with ON_NEREID on a library that has Direct3D 12's
// own function names and the system's calling convention. The guest library and vkd3d-proton are such.
// An event is an eventfd on all three.
#pragma once

#ifdef ON_NEREID
#define ms_abi sysv_abi
#endif

#define COBJMACROS
#define INITGUID
#define WIDL_C_INLINE_WRAPPERS
#include <vkd3d_windows.h>

#include <vkd3d_d3d12.h>
#include <vkd3d_d3d12sdklayers.h>

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define INFINITE (~0u)
enum { WAIT_OBJECT_0, WAIT_TIMEOUT };

static inline HANDLE create_event(void) { return (HANDLE)(intptr_t)eventfd(0, EFD_NONBLOCK); }
static inline HRESULT signal_event(HANDLE event) { return eventfd_write((intptr_t)event, 1) ? E_FAIL : S_OK; }
static inline void destroy_event(HANDLE event) { close((intptr_t)event); }

static inline unsigned wait_event(HANDLE event, unsigned milliseconds)
{
	struct pollfd readable = {(intptr_t)event, POLLIN};
	eventfd_t count;

	while (eventfd_read(readable.fd, &count))
		if (poll(&readable, 1, milliseconds) == 0)
			return WAIT_TIMEOUT;
	return WAIT_OBJECT_0;
}

#ifndef ON_NEREID
// Nothing here needs more of Vulkan than the sizes of these.
#define VKD3D_NO_VULKAN_H
typedef void *PFN_vkGetInstanceProcAddr, *VkInstance, *VkPhysicalDevice, *VkDevice, *VkQueue, *VkImage;
typedef int VkFormat;
#include <vkd3d.h>

HRESULT WINAPI D3D12SerializeRootSignature(const D3D12_ROOT_SIGNATURE_DESC *desc, D3D_ROOT_SIGNATURE_VERSION version, ID3DBlob **blob, ID3DBlob **error)
{
	return vkd3d_serialize_root_signature(desc, version, blob, error);
}

HRESULT WINAPI D3D12CreateRootSignatureDeserializer(const void *data, SIZE_T size, REFIID iid, void **out)
{
	return vkd3d_create_root_signature_deserializer(data, size, iid, out);
}

HRESULT WINAPI D3D12SerializeVersionedRootSignature(const D3D12_VERSIONED_ROOT_SIGNATURE_DESC *desc, ID3DBlob **blob, ID3DBlob **error)
{
	return vkd3d_serialize_versioned_root_signature(desc, blob, error);
}

HRESULT WINAPI D3D12CreateVersionedRootSignatureDeserializer(const void *data, SIZE_T size, REFIID iid, void **out)
{
	return vkd3d_create_versioned_root_signature_deserializer(data, size, iid, out);
}

HRESULT WINAPI D3D12CreateDevice(IUnknown *adapter, D3D_FEATURE_LEVEL level, REFIID iid, void **device)
{
	struct vkd3d_application_info application = {VKD3D_STRUCTURE_TYPE_APPLICATION_INFO, .api_version = VKD3D_API_VERSION_2_1};
	struct vkd3d_instance_create_info instance = {VKD3D_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, &application, signal_event, .wchar_size = sizeof(WCHAR)};

	return vkd3d_create_device(&(struct vkd3d_device_create_info){VKD3D_STRUCTURE_TYPE_DEVICE_CREATE_INFO, NULL, level, NULL, &instance}, iid, device);
}
#endif

static inline ID3D12Device *create_device(void)
{
	ID3D12Device *device = NULL;

	D3D12CreateDevice(NULL, D3D_FEATURE_LEVEL_11_0, &IID_ID3D12Device, (void **)&device);
	return device;
}

static inline HRESULT wait_for_fence(ID3D12Fence *fence, uint64_t value)
{
	if (ID3D12Fence_GetCompletedValue(fence) >= value)
		return S_OK;
	HANDLE event = create_event();
	HRESULT hr = ID3D12Fence_SetEventOnCompletion(fence, value, event);
	if (SUCCEEDED(hr))
		wait_event(event, INFINITE);
	destroy_event(event);
	return hr;
}
