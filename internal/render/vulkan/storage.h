// Puts a graphics library's buffer on memory that the guest has mapped, so that nothing is copied.
//
// DXVK has no call for that, and keeps all its buffers in a few large ones. But it makes a VkBuffer
// of its own for a usage that the large ones lack, and destroys it when the GPU has finished with
// it. So the interposer hides one usage from it, and binds such a buffer to the guest's memory in
// place of the memory that DXVK chose.
#pragma once

#include "external.h"

typedef struct nereid_storage {
	struct nereid_storage *next;
	nereid_device on;
	VkHandle memory;
	void *pages;
	uint64_t size;
	// buffer is the library's, while it has one on this memory. decoy is where it believes that to be mapped.
	VkHandle buffer;
	void *decoy;
} nereid_storage;

// nereid_new_storage imports whole pages, which must stay mapped until nereid_free_storage succeeds.
VkResult nereid_new_storage(uintptr_t physical, uintptr_t device, void *pages, uint64_t size, nereid_storage **out);

// nereid_free_storage does nothing and returns false while the library has a buffer on the storage.
bool nereid_free_storage(nereid_storage *storage);

// nereid_offer_storage gives the storage to the next marked buffer that the calling thread makes.
// It returns false if the storage is in use.
bool nereid_offer_storage(nereid_storage *storage);

// nereid_end_offer reports whether the offer was taken, and notes the library's mapping of the buffer.
bool nereid_end_offer(nereid_storage *storage, void *decoy);

// nereid_true_mapping returns the memory that stands behind a mapping of the library's.
void *nereid_true_mapping(void *mapping);

// The interposer calls the rest.
void nereid_drop_storage_of(VkHandle device);
void nereid_buffer_needs(VkHandle device, const VkDeviceBufferMemoryRequirements *info, VkMemoryRequirements2 *needs);
VkResult nereid_create_buffer(VkHandle device, const VkBufferCreateInfo *info, const void *allocator, VkHandle *buffer);
VkResult nereid_bind_buffer(VkHandle device, VkHandle buffer, VkHandle memory, uint64_t offset);
void nereid_destroy_buffer(VkHandle device, VkHandle buffer, const void *allocator);
