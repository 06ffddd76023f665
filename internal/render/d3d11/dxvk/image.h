// Vulkan images on memory that other processes can reach.
#pragma once

#include "com.h"
#include "wrapper.h"

typedef struct {
	VkHandle physical, device, image, memory;
	VkMemoryRequirements needs;
	VkSubresourceLayout rows; // of a linear image
} nereid_image;

// nereid_learn makes an ordinary texture, and records how DXVK made its image.
int32_t nereid_learn(object device, const void *desc, object *texture, nereid_recipe *recipe);

// nereid_attach starts an image on the device behind an IDXGIVkInteropDevice, and
// returns that device's GPU.
const nereid_gpu *nereid_attach(nereid_image *image, object interop);

// nereid_create makes the image, without memory, if the driver can share such a
// one: linear for HANDLE_HOST_ALLOCATION, or tiled for HANDLE_OPAQUE_FD.
VkResult nereid_create(nereid_image *image, const nereid_recipe *recipe, uint32_t handle_type);

// nereid_bind_host puts the image on the host's memory.
VkResult nereid_bind_host(nereid_image *image, void *memory, uint64_t size);

// nereid_bind_opaque puts the image on GPU memory. It imports *fd, and sets it to
// -1 once the driver owns it; or, if *fd is negative, exports new memory as *fd.
VkResult nereid_bind_opaque(nereid_image *image, int *fd);

void nereid_destroy(nereid_image *image);

// nereid_wrap makes a texture of the image.
int32_t nereid_wrap(const nereid_image *image, object interop, const void *desc, object *texture);

// nereid_settle moves a wrapped image into its resting layout, keeping what it
// holds if keep is set. Calls must not overlap.
void nereid_settle(const nereid_image *image, object interop, object surface, uint32_t aspect, bool keep);

// nereid_nudge queues a transition of a surface that changes nothing.
void nereid_nudge(object interop, object surface);
