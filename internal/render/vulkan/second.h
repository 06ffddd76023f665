// The interposer's part for a second library, which serves Direct3D 12 on an instance of its own.
#pragma once

#include "external.h"

// Between these calls, a library that the calling thread runs is the second one, and sees only the
// GPU with this UUID. Wine's vkd3d gets nereid_vkd3d_hooks too.
void nereid_begin_second(const uint8_t *uuid, bool wines);
void nereid_end_second(void);

// nereid_is_second_loading reports whether the second library is looking for the Vulkan loader.
bool nereid_is_second_loading(void);
// nereid_second_proc_addr is vkGetInstanceProcAddr, or returns NULL if the caller is another library.
void *nereid_second_proc_addr(VkHandle instance, const char *name);

// nereid_create_second_buffer is the second library's vkCreateBuffer.
VkResult nereid_create_second_buffer(VkHandle device, const VkBufferCreateInfo *info, const void *allocator, VkHandle *buffer);

extern const nereid_hook nereid_vkd3d_hooks[];

// A placement says where the memory of one creation goes, and tells what was allocated.
typedef struct {
	// pages, if set, take the place of the library's own memory. Its buffers then suit such memory.
	uintptr_t pages;
	uint64_t size;

	nereid_device on;
	VkHandle memory; // the last that did not go to pages
	uint64_t allocated;
} nereid_placement;

// The calling thread's creation comes between these two.
void nereid_begin_placement(uintptr_t pages, uint64_t size);
nereid_placement nereid_end_placement(void);

// nereid_zero has a queue fill a placement's memory with zeros. The caller has the queue to itself
// until this returns, and then calls nereid_await_zero whatever the result.
typedef struct { VkHandle device, buffer, pool, fence; bool submitted; } nereid_zeroing;
VkResult nereid_zero(const nereid_placement *placement, uintptr_t queue, uint32_t family, nereid_zeroing *zeroing);
VkResult nereid_await_zero(nereid_zeroing *zeroing);
