#include "storage.h"

#include <pthread.h>
#include <stdlib.h>

enum { USAGE_MARK = USAGE_TRANSFORM_FEEDBACK };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static nereid_storage *all;
static _Thread_local nereid_storage *offered;

VkResult nereid_new_storage(uintptr_t physical, uintptr_t device, void *pages, uint64_t size, nereid_storage **out) {
	nereid_storage *s = malloc(sizeof *s);
	if (!s)
		return VK_ERROR_OUT_OF_HOST_MEMORY;
	*s = (nereid_storage){.on = {(VkHandle)physical, (VkHandle)device}, .pages = pages, .size = size};
	VkMemoryAllocateFlagsInfo addressable = {ST_MEMORY_ALLOCATE_FLAGS_INFO, NULL, ALLOCATE_DEVICE_ADDRESS};
	VkResult result = nereid_import_pages(s->on, pages, size, ~0u, &addressable, &s->memory);
	if (result != VK_SUCCESS) {
		free(s);
		return result;
	}
	pthread_mutex_lock(&lock);
	s->next = all;
	all = *out = s;
	pthread_mutex_unlock(&lock);
	return VK_SUCCESS;
}

static void drop_memory(nereid_storage *s) {
	if (s->memory)
		nereid_vk.FreeMemory(s->on.device, s->memory, NULL);
	s->memory = s->buffer = s->decoy = NULL;
}

bool nereid_free_storage(nereid_storage *s) {
	pthread_mutex_lock(&lock);
	bool unused = !s->buffer;
	if (unused) {
		nereid_storage **link = &all;
		while (*link != s)
			link = &(*link)->next;
		*link = s->next;
		drop_memory(s);
		free(s);
	}
	pthread_mutex_unlock(&lock);
	return unused;
}

void nereid_drop_storage_of(VkHandle device) {
	pthread_mutex_lock(&lock);
	for (nereid_storage *s = all; s; s = s->next)
		if (s->on.device == device)
			drop_memory(s);
	pthread_mutex_unlock(&lock);
}

bool nereid_offer_storage(nereid_storage *s) {
	pthread_mutex_lock(&lock);
	offered = s->buffer ? NULL : s;
	pthread_mutex_unlock(&lock);
	return offered;
}

bool nereid_end_offer(nereid_storage *s, void *decoy) {
	pthread_mutex_lock(&lock);
	bool taken = s->buffer;
	offered = NULL, s->decoy = taken ? decoy : NULL;
	pthread_mutex_unlock(&lock);
	return taken;
}

void *nereid_true_mapping(void *mapping) {
	pthread_mutex_lock(&lock);
	nereid_storage *s = all;
	while (s && s->decoy != mapping)
		s = s->next;
	void *found = s ? s->pages : mapping;
	pthread_mutex_unlock(&lock);
	return found;
}

void nereid_buffer_needs(VkHandle device, const VkDeviceBufferMemoryRequirements *info, VkMemoryRequirements2 *needs) {
	nereid_vk.GetDeviceBufferMemoryRequirements(device, info, needs);
	if (info->buffer->usage & USAGE_MARK)
		needs->needs.typeBits = 0;
}

VkResult nereid_create_buffer(VkHandle device, const VkBufferCreateInfo *info, const void *allocator, VkHandle *buffer) {
	nereid_storage *s = offered;
	if (!s || !(info->usage & USAGE_MARK) || s->on.device != device)
		return nereid_vk.CreateBuffer(device, info, allocator, buffer);
	offered = NULL;
	VkHandleTypes external = {ST_EXTERNAL_MEMORY_BUFFER_CREATE_INFO, info->pNext, HANDLE_HOST_ALLOCATION};
	VkBufferCreateInfo on_host = *info;
	on_host.pNext = &external;
	VkResult result = nereid_vk.CreateBuffer(device, &on_host, allocator, buffer);
	if (result != VK_SUCCESS)
		return result;
	VkMemoryRequirements needs;
	nereid_vk.GetBufferMemoryRequirements(device, *buffer, &needs);
	pthread_mutex_lock(&lock);
	if (needs.size <= s->size)
		s->buffer = *buffer;
	pthread_mutex_unlock(&lock);
	return VK_SUCCESS;
}

// storage_of needs the lock.
static nereid_storage *storage_of(VkHandle device, VkHandle buffer) {
	nereid_storage *s = buffer ? all : NULL;
	while (s && (s->buffer != buffer || s->on.device != device))
		s = s->next;
	return s;
}

VkResult nereid_bind_buffer(VkHandle device, VkHandle buffer, VkHandle memory, uint64_t offset) {
	pthread_mutex_lock(&lock);
	nereid_storage *s = storage_of(device, buffer);
	if (s)
		memory = s->memory, offset = 0;
	pthread_mutex_unlock(&lock);
	return nereid_vk.BindBufferMemory(device, buffer, memory, offset);
}

void nereid_destroy_buffer(VkHandle device, VkHandle buffer, const void *allocator) {
	pthread_mutex_lock(&lock);
	nereid_storage *s = storage_of(device, buffer);
	if (s)
		s->buffer = s->decoy = NULL;
	nereid_vk.DestroyBuffer(device, buffer, allocator);
	pthread_mutex_unlock(&lock);
}
