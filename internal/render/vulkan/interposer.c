// DXVK opens "libvulkan.so" and takes only vkGetInstanceProcAddr from it. This
// executable answers to that name, and so can choose the GPU, switch on the
// external memory extensions and see how the library makes its images.
#define _GNU_SOURCE
#include "interposer.h"
#include "second.h"
#include "storage.h"

#include <dlfcn.h>
#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

struct nereid_vulkan nereid_vk;
nereid_choice nereid_wanted;
nereid_gpu nereid_gpus[MAX_GPUS];
uint32_t nereid_gpu_count;
static _Atomic bool has_software_device;

bool nereid_has_software_device(void) { return has_software_device; }

static _Thread_local bool capturing;
static _Thread_local nereid_capture captured;
static _Atomic(VkHandle) kept_image;

void nereid_begin_capture(void) { capturing = true, captured = (nereid_capture){}; }

nereid_capture nereid_end_capture(void) {
	capturing = false;
	return captured;
}

void nereid_keep_contents(VkHandle image) { kept_image = image; }

// dlopen takes the place of the C library's in the whole process. That one
// searches the run path of its caller, so the last call must be a tail call.
__attribute__((optimize("O2"))) void *dlopen(const char *name, int flags) {
	void *(*next)(const char *, int) = dlsym(RTLD_NEXT, "dlopen");
	if (name && (!strcmp(name, "libSDL3.so.0") || !strcmp(name, "libvulkan.so")))
		name = NULL;
	if (name && !strcmp(name, "libvulkan.so.1") && nereid_is_second_loading())
		name = NULL;
	return next(name, flags);
}

void *nereid_load(const char *name, char *error, int size) {
	void *library = dlopen(name, RTLD_NOW);
	if (!library)
		snprintf(error, size, "%s", dlerror());
	return library;
}

const char *nereid_bind_vulkan(void *loader) {
#define BIND(result, name, ...) \
	if (!(nereid_vk.name = dlsym(loader, "vk" #name))) \
		return "vk" #name;
	VK_FUNCTIONS(BIND)
	return NULL;
}

const nereid_gpu *nereid_find_gpu(VkHandle physical) {
	for (uint32_t i = 0; i < nereid_gpu_count; i++)
		if (nereid_gpus[i].handle == physical)
			return &nereid_gpus[i];
	return NULL;
}

void nereid_describe_gpu(nereid_gpu *gpu, VkHandle physical) {
	VkIDProperties id = {ST_ID_PROPERTIES};
	VkDriverProperties driver = {ST_DRIVER_PROPERTIES, &id};
	VkPhysicalDeviceProperties2 properties = {ST_PHYSICAL_DEVICE_PROPERTIES_2, &driver};
	VkDrmProperties drm = {ST_DRM_PROPERTIES};
	VkExternalMemoryHostProperties host = {ST_EXTERNAL_MEMORY_HOST_PROPERTIES};
	*gpu = (nereid_gpu){physical};

	uint32_t count = 0;
	nereid_vk.EnumerateDeviceExtensionProperties(physical, NULL, &count, NULL);
	VkExtensionProperties *extensions = calloc(count, sizeof *extensions);
	if (!extensions || nereid_vk.EnumerateDeviceExtensionProperties(physical, NULL, &count, extensions) < 0)
		count = 0;
	for (uint32_t i = 0; i < count; i++) {
		const char *name = extensions[i].name;
		gpu->memory_fd |= !strcmp(name, EXTENSION_MEMORY_FD);
		gpu->dma_buf |= !strcmp(name, EXTENSION_DMA_BUF);
		if (!strcmp(name, "VK_EXT_physical_device_drm"))
			drm.pNext = properties.pNext, properties.pNext = &drm;
		if (!strcmp(name, EXTENSION_HOST_MEMORY))
			host.pNext = properties.pNext, properties.pNext = &host;
	}
	free(extensions);

	nereid_vk.GetPhysicalDeviceProperties2(physical, &properties);
	memcpy(gpu->name, properties.deviceName, sizeof gpu->name);
	memcpy(gpu->driver, driver.name, sizeof gpu->driver);
	memcpy(gpu->driver_info, driver.info, sizeof gpu->driver_info);
	memcpy(gpu->uuid, id.deviceUUID, sizeof gpu->uuid);
	memcpy(gpu->driver_uuid, id.driverUUID, sizeof gpu->driver_uuid);
	gpu->driver_version = properties.driverVersion;
	gpu->render_node = drm.hasRender ? makedev(drm.render[0], drm.render[1]) : 0;
	gpu->host_alignment = host.alignment;
	gpu->software = properties.deviceType == DEVICE_TYPE_CPU;
}

static bool wanted(const nereid_gpu *gpu) {
	static const uint8_t no_uuid[16];
	const nereid_choice *c = &nereid_wanted;
	if (c->render_node)
		return gpu->render_node == c->render_node;
	if (memcmp(c->uuid, no_uuid, sizeof no_uuid))
		return !memcmp(c->uuid, gpu->uuid, sizeof gpu->uuid);
	return strcasestr(gpu->name, c->name) != NULL;
}

// The first instance lives as long as the process and is the one that devices
// come from, so only its GPUs are remembered.
static VkResult enumerate_physical_devices(VkHandle instance, uint32_t *count, VkHandle *out) {
	VkHandle all[MAX_GPUS];
	uint32_t total = MAX_GPUS, shown = 0;
	VkResult result = nereid_vk.EnumeratePhysicalDevices(instance, &total, all);
	if (result < 0)
		return result;
	result = VK_SUCCESS;
	for (uint32_t i = 0; i < total; i++) {
		nereid_gpu gpu;
		const nereid_gpu *known = nereid_find_gpu(all[i]);
		if (!known) {
			nereid_describe_gpu(&gpu, all[i]);
			gpu.shown = wanted(&gpu);
			known = &gpu;
			if (nereid_gpu_count == i)
				nereid_gpus[nereid_gpu_count++] = gpu;
		}
		if (!known->shown)
			continue;
		if (!out)
			shown++;
		else if (shown < *count)
			out[shown++] = all[i];
		else
			result = VK_INCOMPLETE;
	}
	*count = shown;
	return result;
}

static void add_extension(VkDeviceCreateInfo *info, const char **names, const char *name) {
	for (uint32_t i = 0; i < info->extensionCount; i++)
		if (!strcmp(names[i], name))
			return;
	names[info->extensionCount++] = name;
}

VkResult nereid_create_device(const nereid_gpu *gpu, VkHandle physical, const VkDeviceCreateInfo *asked, const void *allocator, VkHandle *device) {
	const char *names[asked->extensionCount + 3];
	memcpy(names, asked->extensions, asked->extensionCount * sizeof *names);
	VkDeviceCreateInfo info = *asked;
	info.extensions = names;
	if (gpu && gpu->host_alignment)
		add_extension(&info, names, EXTENSION_HOST_MEMORY);
	if (gpu && gpu->memory_fd)
		add_extension(&info, names, EXTENSION_MEMORY_FD);
	if (gpu && gpu->memory_fd && gpu->dma_buf)
		add_extension(&info, names, EXTENSION_DMA_BUF);
	if (gpu && gpu->software)
		has_software_device = true;
	return nereid_vk.CreateDevice(physical, &info, allocator, device);
}

static VkResult create_device(VkHandle physical, const VkDeviceCreateInfo *info, const void *allocator, VkHandle *device) {
	return nereid_create_device(nereid_find_gpu(physical), physical, info, allocator, device);
}

// DXVK's interop interface leaves out an image's flags and view formats, without
// which an image made like it could have no sRGB views.
static VkResult create_image(VkHandle device, const VkImageCreateInfo *info, const void *allocator, VkHandle *image) {
	if (capturing) {
		nereid_image_info *like = &captured.image;
		*like = (nereid_image_info){*info};
		like->info.pNext = NULL;
		like->info.sharingMode = like->info.queueFamilyCount = 0;
		like->info.queueFamilies = NULL;
		for (const VkBase *link = info->pNext; link; link = link->pNext) {
			const VkImageFormatList *list = (const VkImageFormatList *)link;
			if (link->sType == ST_IMAGE_FORMAT_LIST_CREATE_INFO && list->count <= MAX_VIEW_FORMATS) {
				like->format_count = list->count;
				memcpy(like->formats, list->formats, list->count * sizeof *list->formats);
			}
		}
	}
	return nereid_vk.CreateImage(device, info, allocator, image);
}

static VkResult create_semaphore(VkHandle device, const void *info, const void *allocator, VkHandle *semaphore) {
	VkResult result = nereid_vk.CreateSemaphore(device, info, allocator, semaphore);
	if (capturing && result == VK_SUCCESS)
		captured.semaphore = (uintptr_t)*semaphore;
	return result;
}

static void destroy_device(VkHandle device, const void *allocator) {
	nereid_destroy_images_of(device);
	nereid_drop_storage_of(device);
	nereid_vk.DestroyDevice(device, allocator);
}

// DXVK 3 takes every image that it is given to be undefined, and a driver may
// then drop what the image's creator drew.
static void pipeline_barrier(VkHandle commands, const VkDependencyInfo *info) {
	VkHandle kept = atomic_load_explicit(&kept_image, memory_order_relaxed);
	for (uint32_t i = 0; kept && i < info->imageCount; i++) {
		VkImageMemoryBarrier2 *barrier = &info->images[i];
		if (barrier->image == kept && barrier->oldLayout == LAYOUT_UNDEFINED)
			barrier->oldLayout = barrier->newLayout;
	}
	nereid_vk.CmdPipelineBarrier2(commands, info);
}

typedef struct {
	VkHandle key[2]; // the device and the memory
	uint64_t size;
} allocation;

static pthread_mutex_t allocations_lock = PTHREAD_MUTEX_INITIALIZER;
static void *allocations; // a search tree
static _Atomic uint64_t allocated;

uint64_t nereid_allocated(void) { return allocated; }

static int compare_allocations(const void *a, const void *b) { return memcmp(a, b, sizeof(VkHandle[2])); }

VkResult nereid_counted_allocate(VkHandle device, const VkMemoryAllocateInfo *info, const void *allocator, VkHandle *memory) {
	VkResult result = nereid_vk.AllocateMemory(device, info, allocator, memory);
	allocation *entry = result == VK_SUCCESS ? malloc(sizeof *entry) : NULL;
	if (!entry)
		return result;
	*entry = (allocation){{device, *memory}, info->size};
	pthread_mutex_lock(&allocations_lock);
	allocation **node = tsearch(entry, &allocations, compare_allocations);
	if (node && *node == entry)
		allocated += info->size;
	else
		free(entry);
	pthread_mutex_unlock(&allocations_lock);
	return result;
}

void nereid_counted_free(VkHandle device, VkHandle memory, const void *allocator) {
	pthread_mutex_lock(&allocations_lock);
	allocation **node = tfind(&(allocation){{device, memory}}, &allocations, compare_allocations);
	if (node) {
		allocation *entry = *node;
		allocated -= entry->size;
		tdelete(entry, &allocations, compare_allocations);
		free(entry);
	}
	pthread_mutex_unlock(&allocations_lock);
	nereid_vk.FreeMemory(device, memory, allocator);
}

#define DRAW_BYTE_COUNT "vkCmdDrawIndirectByteCountEXT"
static void (*_Atomic next_draw_byte_count)(VkHandle, uint32_t, uint32_t, VkHandle, uint64_t, uint32_t, uint32_t);

static _Atomic bool counting_words;
static _Atomic uint32_t counted_stride;

uint32_t nereid_count_words(bool on) {
	counting_words = on;
	return atomic_exchange(&counted_stride, 0);
}

// For DrawAuto from a buffer that was never streamed to, DXVK 3.1 passes a stride
// of zero, by which drivers divide.
static void draw_byte_count(VkHandle commands, uint32_t instances, uint32_t first, VkHandle counter, uint64_t offset,
		uint32_t bias, uint32_t stride) {
	if (counting_words) {
		counted_stride = stride;
		stride = 4;
	}
	if (stride)
		next_draw_byte_count(commands, instances, first, counter, offset, bias, stride);
}

// hooks are the device functions that the library gets in place of the driver's.
static const nereid_hook hooks[] = {
	{"vkAllocateMemory", nereid_counted_allocate},
	{"vkBindBufferMemory", nereid_bind_buffer},
	{"vkCmdPipelineBarrier2", pipeline_barrier},
	{"vkCreateBuffer", nereid_create_buffer},
	{"vkCreateImage", create_image},
	{"vkCreateSemaphore", create_semaphore},
	{"vkDestroyBuffer", nereid_destroy_buffer},
	{"vkDestroyDevice", destroy_device},
	{"vkFreeMemory", nereid_counted_free},
	{"vkGetDeviceBufferMemoryRequirements", nereid_buffer_needs},
	{"vkQueueSubmit2", nereid_submit},
	{},
};

void *nereid_find_hook(const nereid_hook *among, const char *name) {
	while (among->name && strcmp(name, among->name))
		among++;
	return among->function;
}

static void *get_device_proc_addr(VkHandle device, const char *name) {
	void *hook = has_software_device ? nereid_lavapipe_workaround(name) : NULL;
	if (hook || (hook = nereid_find_hook(hooks, name)))
		return hook;
	if (!strcmp(name, DRAW_BYTE_COUNT) && next_draw_byte_count)
		return draw_byte_count;
	return nereid_vk.GetDeviceProcAddr(device, name);
}

void *vkGetInstanceProcAddr(VkHandle instance, const char *name) {
	void *second = nereid_second_proc_addr(instance, name);
	if (second)
		return second;
	if (!strcmp(name, "vkEnumeratePhysicalDevices"))
		return enumerate_physical_devices;
	if (!strcmp(name, "vkCreateDevice"))
		return create_device;
	if (!strcmp(name, "vkGetDeviceProcAddr")) {
		next_draw_byte_count = nereid_vk.GetInstanceProcAddr(instance, DRAW_BYTE_COUNT);
		return get_device_proc_addr;
	}
	return nereid_vk.GetInstanceProcAddr(instance, name);
}
