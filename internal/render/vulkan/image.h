// Vulkan images whose memory other processes can reach, and their linear twins.
#pragma once

#include "external.h"

typedef struct nereid_image {
	struct nereid_image *next, **link; // in the list of all images
	nereid_device on;
	VkHandle image, memory;
	VkMemoryRequirements needs;
	uint32_t width, height;

	struct {
		VkHandle buffer, memory, pool;
		VkHandle to_twin, from_twin; // command buffers
		void *imported;              // our own mapping of a memfd, which the driver uses
		void *staged;                // the driver's mapping of its own memory
		uint64_t size;
	} twin;
} nereid_image;

// nereid_new_image starts an image, or returns NULL if it is out of memory.
nereid_image *nereid_new_image(uintptr_t physical, uintptr_t device);

// nereid_create makes the image, without memory. With external set, it fails
// unless the driver can share such an image as an opaque descriptor.
VkResult nereid_create(nereid_image *image, const nereid_image_info *like, bool external);

// nereid_bind puts the image on GPU memory. With fd NULL that is private. Otherwise
// it imports *fd, and sets it to -1; or, if *fd is negative, exports new memory as *fd.
VkResult nereid_bind(nereid_image *image, int *fd);

void nereid_destroy(nereid_image *image);

// Each of these gives the image a twin of size bytes: a buffer on a memfd's pages,
// on a dma-buf, on new memory that it exports as a dma-buf, or on new private memory
// that it maps. A descriptor that is passed in stays the caller's.
VkResult nereid_twin_on_memfd(nereid_image *image, uint64_t size, int memfd);
VkResult nereid_twin_on_dma_buf(nereid_image *image, uint64_t size, int dma_buf);
VkResult nereid_twin_as_dma_buf(nereid_image *image, uint64_t size, int *dma_buf);
VkResult nereid_twin_staged(nereid_image *image, uint64_t size);

// nereid_record_copies records both copies between the image, which rests in layout,
// and its twin, whose rows are row_texels apart.
VkResult nereid_record_copies(nereid_image *image, uint32_t queue_family, uint32_t layout, uint32_t row_texels);

// nereid_drop_twin frees what there is of the twin.
void nereid_drop_twin(nereid_image *image);
