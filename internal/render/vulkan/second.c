#include "second.h"

#include <stddef.h>
#include <string.h>

static _Thread_local enum { OTHER, LOADING, STARTING } phase;
static _Thread_local uint8_t wanted_uuid[16];
static _Thread_local bool is_wines, placing;
static _Thread_local nereid_placement placement;

// A process may have several instances of the second library, whose devices are all on one GPU.
static _Atomic(VkHandle) last_physical;

void nereid_begin_second(const uint8_t *uuid, bool wines) { phase = LOADING, is_wines = wines, memcpy(wanted_uuid, uuid, sizeof wanted_uuid); }
void nereid_end_second(void) { phase = OTHER; }
bool nereid_is_second_loading(void) { return phase == LOADING; }

void nereid_begin_placement(uintptr_t pages, uint64_t size) { placing = true, placement = (nereid_placement){pages, size}; }

nereid_placement nereid_end_placement(void) {
	placing = false;
	return placement;
}

static VkResult enumerate_physical_devices(VkHandle instance, uint32_t *count, VkHandle *out) {
	VkHandle all[MAX_GPUS];
	uint32_t total = MAX_GPUS, found = 0;
	VkResult result = nereid_vk.EnumeratePhysicalDevices(instance, &total, all);
	for (uint32_t i = 0; result >= 0 && i < total && !found; i++) {
		nereid_gpu gpu;
		nereid_describe_gpu(&gpu, all[i]);
		if ((found = !memcmp(gpu.uuid, wanted_uuid, sizeof gpu.uuid)) && out && *count)
			*out = all[i];
	}
	*count = found;
	return result < 0 ? result : VK_SUCCESS;
}

static VkResult create_device(VkHandle physical, const VkDeviceCreateInfo *info, const void *allocator, VkHandle *device) {
	nereid_gpu gpu;
	nereid_describe_gpu(&gpu, physical);
	last_physical = physical;
	return nereid_create_device(&gpu, physical, info, allocator, device);
}

static VkResult allocate_memory(VkHandle device, const VkMemoryAllocateInfo *asked, const void *allocator, VkHandle *memory) {
	if (!placing)
		return nereid_counted_allocate(device, asked, allocator, memory);
	placement.on = (nereid_device){last_physical, device};
	if (placement.pages && placement.size)
		return asked->size > placement.size ? VK_ERROR_OUT_OF_DEVICE_MEMORY :
			nereid_import_pages(placement.on, (void *)placement.pages, placement.size, ~0u, NULL, memory);

	// No buffer may lie on memory that is dedicated to an image, and so none could clear it.
	VkMemoryAllocateInfo info = *asked;
	const VkBase *first = info.pNext;
	if (first && first->sType == ST_MEMORY_DEDICATED_ALLOCATE_INFO)
		info.pNext = first->pNext;
	info.size = (info.size + 3) & ~(uint64_t)3; // it is cleared in words
	VkResult result = nereid_counted_allocate(device, &info, allocator, memory);
	if (result == VK_SUCCESS)
		placement.memory = *memory, placement.allocated = info.size;
	return result;
}

VkResult nereid_create_second_buffer(VkHandle device, const VkBufferCreateInfo *asked, const void *allocator, VkHandle *buffer) {
	VkHandleTypes external = {ST_EXTERNAL_MEMORY_BUFFER_CREATE_INFO, asked->pNext, HANDLE_HOST_ALLOCATION};
	VkBufferCreateInfo info = *asked;
	if (placing && placement.pages)
		info.pNext = &external;
	return nereid_vk.CreateBuffer(device, &info, allocator, buffer);
}

static void *get_device_proc_addr(VkHandle device, const char *name) {
	static const nereid_hook hooks[] = {
		{"vkAllocateMemory", allocate_memory},
		{"vkCreateBuffer", nereid_create_second_buffer},
		{"vkFreeMemory", nereid_counted_free},
		{},
	};
	void *hook = is_wines ? nereid_find_hook(nereid_vkd3d_hooks, name) : NULL;
	return hook || (hook = nereid_find_hook(hooks, name)) ? hook : nereid_vk.GetDeviceProcAddr(device, name);
}

void *nereid_second_proc_addr(VkHandle instance, const char *name) {
	static const nereid_hook hooks[] = {
		{"vkCreateDevice", create_device},
		{"vkEnumeratePhysicalDevices", enumerate_physical_devices},
		{"vkGetDeviceProcAddr", get_device_proc_addr},
		{},
	};
	if (phase == OTHER)
		return NULL;
	phase = STARTING; // a driver that opens the loader must get the real one
	return nereid_find_hook(hooks, name);
}
