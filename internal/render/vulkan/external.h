// Vulkan memory that other processes can reach. None of it counts in nereid_allocated.
#pragma once

#include "interposer.h"

// The processor reads shared memory, which is very slow if it is not cached.
enum { MEMORY_READABLE = MEMORY_HOST_VISIBLE | MEMORY_HOST_COHERENT | MEMORY_HOST_CACHED };

typedef struct { VkHandle physical, device; } nereid_device;

// nereid_allocate takes memory of the first allowed type that has all the required
// flags and, if there is one, the preferred ones too. Every process thus arrives at
// the same type.
VkResult nereid_allocate(nereid_device on, const void *chain, uint64_t size, uint32_t allowed, uint32_t required, uint32_t preferred,
	VkHandle *memory);

VkResult nereid_export(nereid_device on, VkHandle memory, uint32_t handle_type, int *fd);

// nereid_import_pages makes memory of mapped pages, which must outlive it.
VkResult nereid_import_pages(nereid_device on, void *pages, uint64_t size, uint32_t allowed, const void *chain, VkHandle *memory);

// nereid_import_dma_buf makes memory of a dma-buf, whose descriptor stays the caller's.
VkResult nereid_import_dma_buf(nereid_device on, int dma_buf, uint64_t size, uint32_t allowed, const void *chain, VkHandle *memory);

// nereid_udmabuf returns a dma-buf of a memfd's pages, or a negative errno.
int nereid_udmabuf(int memfd, uint64_t size);
