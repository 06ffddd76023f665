#include "image.h"

#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t images_lock = PTHREAD_MUTEX_INITIALIZER;
static nereid_image *images;

nereid_image *nereid_new_image(uintptr_t physical, uintptr_t device) {
	nereid_image *image = malloc(sizeof *image);
	if (!image)
		return NULL;
	pthread_mutex_lock(&images_lock);
	*image = (nereid_image){images, &images, {(VkHandle)physical, (VkHandle)device}};
	if (images)
		images->link = &image->next;
	images = image;
	pthread_mutex_unlock(&images_lock);
	return image;
}

static bool can_share(VkHandle physical, const VkImageCreateInfo *info, const VkImageFormatList *formats) {
	VkHandleTypes asked = {ST_EXTERNAL_IMAGE_FORMAT_INFO, formats, HANDLE_OPAQUE_FD};
	VkImageFormatInfo2 query = {ST_IMAGE_FORMAT_INFO_2, &asked, info->format, info->imageType, info->tiling, info->usage, info->flags};
	VkExternalProperties can = {ST_EXTERNAL_IMAGE_FORMAT_PROPERTIES};
	VkImageFormatProperties2 limits = {ST_IMAGE_FORMAT_PROPERTIES_2, &can};
	const uint32_t both = FEATURE_IMPORTABLE | FEATURE_EXPORTABLE;
	return nereid_vk.GetPhysicalDeviceImageFormatProperties2(physical, &query, &limits) == VK_SUCCESS &&
	       (can.features & both) == both && info->width <= limits.maxWidth && info->height <= limits.maxHeight &&
	       info->mipLevels <= limits.maxMipLevels && info->arrayLayers <= limits.maxArrayLayers && info->samples & limits.sampleCounts;
}

VkResult nereid_create(nereid_image *image, const nereid_image_info *like, bool external) {
	VkImageFormatList formats = {ST_IMAGE_FORMAT_LIST_CREATE_INFO, NULL, like->format_count, like->formats};
	VkHandleTypes types = {ST_EXTERNAL_MEMORY_IMAGE_CREATE_INFO, &formats, HANDLE_OPAQUE_FD};
	VkImageCreateInfo info = like->info;
	info.pNext = external ? (void *)&types : &formats;
	info.initialLayout = LAYOUT_UNDEFINED;
	if (external && !can_share(image->on.physical, &info, &formats))
		return VK_ERROR_FORMAT_NOT_SUPPORTED;

	VkHandle made;
	VkResult result = nereid_vk.CreateImage(image->on.device, &info, NULL, &made);
	if (result != VK_SUCCESS)
		return result;
	image->image = made, image->width = info.width, image->height = info.height;
	nereid_vk.GetImageMemoryRequirements(image->on.device, made, &image->needs);
	return VK_SUCCESS;
}

VkResult nereid_bind(nereid_image *image, int *fd) {
	bool importing = fd && *fd >= 0;
	VkMemoryDedicatedAllocateInfo dedicated = {ST_MEMORY_DEDICATED_ALLOCATE_INFO, NULL, image->image};
	VkImportMemoryFdInfo import = {ST_IMPORT_MEMORY_FD_INFO, &dedicated, HANDLE_OPAQUE_FD, importing ? *fd : -1};
	VkHandleTypes export = {ST_EXPORT_MEMORY_ALLOCATE_INFO, &dedicated, HANDLE_OPAQUE_FD};
	const void *chain = importing ? (void *)&import : fd ? (void *)&export : &dedicated;
	VkResult result = nereid_allocate(image->on, chain, image->needs.size, image->needs.typeBits, MEMORY_DEVICE_LOCAL, 0, &image->memory);
	// After a failed import the descriptor should still be ours, but lavapipe closes
	// it. Losing one is safer than closing a number that may be in use again.
	if (importing)
		*fd = -1;
	if (result == VK_SUCCESS)
		result = nereid_vk.BindImageMemory(image->on.device, image->image, image->memory, 0);
	if (result == VK_SUCCESS && fd && !importing)
		result = nereid_export(image->on, image->memory, HANDLE_OPAQUE_FD, fd);
	return result;
}

static void unlink_image(nereid_image *image) {
	if ((*image->link = image->next))
		image->next->link = image->link;
}

static void free_image(nereid_image *image) {
	nereid_drop_twin(image);
	if (image->image)
		nereid_vk.DestroyImage(image->on.device, image->image, NULL);
	if (image->memory)
		nereid_vk.FreeMemory(image->on.device, image->memory, NULL);
	free(image);
}

void nereid_destroy(nereid_image *image) {
	pthread_mutex_lock(&images_lock);
	unlink_image(image);
	pthread_mutex_unlock(&images_lock);
	free_image(image);
}

void nereid_destroy_images_of(VkHandle device) {
	pthread_mutex_lock(&images_lock);
	for (nereid_image *image = images, *next; image; image = next) {
		next = image->next;
		if (image->on.device == device) {
			unlink_image(image);
			free_image(image);
		}
	}
	pthread_mutex_unlock(&images_lock);
}
