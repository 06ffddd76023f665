// The COM methods that C calls: those whose callers must share a thread or a
// stack with them.
#pragma once

#include <stddef.h>
#include <stdint.h>

// An object travels as an integer, since it is never Go's memory.
typedef uintptr_t object;

// METHOD is the function in a vtable slot, given its result and parameters.
#define METHOD(self, slot, result, ...) ((result (*)(object, ##__VA_ARGS__))(*(void ***)(self))[slot])

enum {
	SLOT_CHILD_SET_PRIVATE_DATA_INTERFACE = 6,
	SLOT_DEVICE_CREATE_TEXTURE2D = 5,

	// DXVK's own interfaces: IDXGIVkInteropAdapter, Device1 and Surface.
	SLOT_INTEROP_GET_VULKAN_HANDLES = 3,
	SLOT_INTEROP_TRANSITION_SURFACE_LAYOUT = 5,
	SLOT_INTEROP_FLUSH_RENDERING_COMMANDS = 6,
	SLOT_INTEROP_CREATE_TEXTURE_FROM_IMAGE = 10,
	SLOT_SURFACE_GET_VULKAN_IMAGE_INFO = 4,
};
