// The wrapper that stands between DXVK and the Vulkan loader.
#pragma once

#include <stdbool.h>

#include "vulkan.h"

enum { MAX_GPUS = 32, MAX_VIEW_FORMATS = 16 };

typedef struct {
	VkHandle handle;
	char name[256], driver[256], driver_info[256];
	uint8_t uuid[16];
	uint64_t render_node;    // a device number, or 0
	uint64_t host_alignment; // of imported host memory, or 0 if there is none
	bool software, memory_fd;
	bool shown;              // to DXVK
} nereid_gpu;

// nereid_choice picks a GPU by any of its members that is not zero.
typedef struct {
	char name[256];
	uint8_t uuid[16];
	uint64_t render_node;
} nereid_choice;

// nereid_wanted is set before DXVK starts. nereid_gpus is filled as it does.
extern nereid_choice nereid_wanted;
extern nereid_gpu nereid_gpus[MAX_GPUS];
extern uint32_t nereid_gpu_count;

// nereid_recipe is what DXVK asks of Vulkan for one kind of texture.
typedef struct {
	VkImageCreateInfo info;
	uint32_t format_count, formats[MAX_VIEW_FORMATS];
} nereid_recipe;

// nereid_recording, while set, receives the images that this thread creates.
extern _Thread_local nereid_recipe *nereid_recording;

// nereid_kept_image, while set, keeps its contents through a transition from the
// undefined layout.
extern _Atomic(VkHandle) nereid_kept_image;

// nereid_load opens a library, or returns NULL and the reason in error.
void *nereid_load(const char *name, char *error, int size);

// nereid_bind_vulkan fills nereid_vk, and returns a name that the loader lacks.
const char *nereid_bind_vulkan(void *loader);

// nereid_allocated returns the bytes of DXVK's live Vulkan allocations.
uint64_t nereid_allocated(void);

// nereid_find_gpu returns the entry for a physical device, or NULL.
const nereid_gpu *nereid_find_gpu(VkHandle physical);

// nereid_mend_lavapipe returns what to call in place of a device function, or NULL.
void *nereid_mend_lavapipe(const char *name);
