// The interposer that stands between a graphics library and the Vulkan loader.
#pragma once

#include <stdbool.h>

#include "vulkan.h"

enum { MAX_GPUS = 32, MAX_VIEW_FORMATS = 16 };

typedef struct {
	VkHandle handle;
	char name[256], driver[256], driver_info[256];
	uint8_t uuid[16], driver_uuid[16];
	uint32_t driver_version;
	uint64_t render_node;    // a device number, or 0
	uint64_t host_alignment; // of imported host memory, or 0 if there is none
	bool software, memory_fd, dma_buf;
	bool shown;              // to the library
} nereid_gpu;

// nereid_choice picks a GPU by any of its members that is not zero.
typedef struct {
	char name[256];
	uint8_t uuid[16];
	uint64_t render_node;
} nereid_choice;

// nereid_wanted is set before the library starts. nereid_gpus is filled as it does.
extern nereid_choice nereid_wanted;
extern nereid_gpu nereid_gpus[MAX_GPUS];
extern uint32_t nereid_gpu_count;

// nereid_image_info is what the library asks of Vulkan for one kind of texture.
typedef struct {
	VkImageCreateInfo info;
	uint32_t format_count, formats[MAX_VIEW_FORMATS];
} nereid_image_info;

// nereid_capture holds the last image and semaphore that a thread has created
// between nereid_begin_capture and nereid_end_capture.
typedef struct {
	nereid_image_info image;
	uintptr_t semaphore;
} nereid_capture;

void nereid_begin_capture(void);
nereid_capture nereid_end_capture(void);

// nereid_keep_contents makes one image, or none, keep its contents through a
// transition from the undefined layout.
void nereid_keep_contents(VkHandle image);

// nereid_count_words makes each draw from a stream-output counter have one vertex
// for every four bytes, or ends that. It returns the stride that the last one had.
uint32_t nereid_count_words(bool on);

// nereid_load opens a library, or returns NULL and the reason in error.
void *nereid_load(const char *name, char *error, int size);

// nereid_bind_vulkan fills nereid_vk, and returns a name that the loader lacks.
const char *nereid_bind_vulkan(void *loader);

// nereid_allocated returns the bytes of the library's live Vulkan allocations.
uint64_t nereid_allocated(void);

// nereid_find_gpu returns the entry for a physical device, or NULL.
const nereid_gpu *nereid_find_gpu(VkHandle physical);

void nereid_describe_gpu(nereid_gpu *gpu, VkHandle physical);

// nereid_create_device is vkCreateDevice, with the extensions for shared memory that gpu has. gpu may be NULL.
VkResult nereid_create_device(const nereid_gpu *gpu, VkHandle physical, const VkDeviceCreateInfo *info, const void *allocator, VkHandle *device);

// These are vkAllocateMemory and vkFreeMemory, counted in nereid_allocated.
VkResult nereid_counted_allocate(VkHandle device, const VkMemoryAllocateInfo *info, const void *allocator, VkHandle *memory);
void nereid_counted_free(VkHandle device, VkHandle memory, const void *allocator);

// A hook is a function that a library gets in place of the driver's. An empty one ends a list.
typedef struct { const char *name; void *function; } nereid_hook;
void *nereid_find_hook(const nereid_hook *among, const char *name);

// nereid_destroy_images_of frees the images that a device still has as it ends.
void nereid_destroy_images_of(VkHandle device);

// nereid_submit is vkQueueSubmit2, with the commands of nereid_append added.
VkResult nereid_submit(VkHandle queue, uint32_t count, const VkSubmitInfo2 *submits, VkHandle fence);

// nereid_append adds commands to the end of the submission that will signal a
// value of a timeline semaphore. It returns false if it is out of memory.
bool nereid_append(uintptr_t queue, uintptr_t semaphore, uint64_t value, VkHandle commands);

// nereid_withdraw drops commands that were appended and never submitted, as on a lost device.
void nereid_withdraw(VkHandle commands);

// nereid_has_software_device tells whether any device is on lavapipe.
bool nereid_has_software_device(void);

// nereid_lavapipe_workaround returns what to call in place of a device function, or NULL.
void *nereid_lavapipe_workaround(const char *name);
VkResult nereid_lavapipe_submit(VkHandle queue, uint32_t count, const VkSubmitInfo2 *submits, VkHandle fence);
