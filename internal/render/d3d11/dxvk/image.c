#include "image.h"

int32_t nereid_learn(object device, const void *desc, object *texture, nereid_recipe *recipe) {
	nereid_recording = recipe;
	int32_t result = METHOD(device, SLOT_DEVICE_CREATE_TEXTURE2D, int32_t, const void *, const void *, object *)(device, desc, NULL, texture);
	nereid_recording = NULL;
	return result;
}

const nereid_gpu *nereid_attach(nereid_image *image, object interop) {
	VkHandle instance;
	METHOD(interop, SLOT_INTEROP_GET_VULKAN_HANDLES, void, VkHandle *, VkHandle *, VkHandle *)(interop, &instance, &image->physical, &image->device);
	return nereid_find_gpu(image->physical);
}

VkResult nereid_create(nereid_image *image, const nereid_recipe *recipe, uint32_t handle_type) {
	bool linear = handle_type == HANDLE_HOST_ALLOCATION;
	VkImageFormatList formats = {ST_IMAGE_FORMAT_LIST_CREATE_INFO, NULL, recipe->format_count, recipe->formats};
	VkHandleTypes external = {ST_EXTERNAL_MEMORY_IMAGE_CREATE_INFO, &formats, handle_type};
	VkImageCreateInfo info = recipe->info;
	info.pNext = &external;
	info.initialLayout = LAYOUT_UNDEFINED;
	if (linear)
		info.tiling = TILING_LINEAR;

	VkHandleTypes asked = {ST_EXTERNAL_IMAGE_FORMAT_INFO, &formats, handle_type};
	VkImageFormatInfo2 query = {ST_IMAGE_FORMAT_INFO_2, &asked, info.format, info.imageType, info.tiling, info.usage, info.flags};
	VkExternalImageFormatProperties can = {ST_EXTERNAL_IMAGE_FORMAT_PROPERTIES};
	VkImageFormatProperties2 limits = {ST_IMAGE_FORMAT_PROPERTIES_2, &can};
	uint32_t features = linear ? FEATURE_IMPORTABLE : FEATURE_IMPORTABLE | FEATURE_EXPORTABLE;
	if (nereid_vk.GetPhysicalDeviceImageFormatProperties2(image->physical, &query, &limits) != VK_SUCCESS ||
	    (can.features & features) != features || info.width > limits.maxWidth || info.height > limits.maxHeight ||
	    info.mipLevels > limits.maxMipLevels || info.arrayLayers > limits.maxArrayLayers || !(info.samples & limits.sampleCounts))
		return VK_ERROR_FORMAT_NOT_SUPPORTED;

	VkHandle made;
	VkResult result = nereid_vk.CreateImage(image->device, &info, NULL, &made);
	if (result != VK_SUCCESS)
		return result;
	image->image = made;
	nereid_vk.GetImageMemoryRequirements(image->device, made, &image->needs);
	if (linear)
		nereid_vk.GetImageSubresourceLayout(image->device, made, &(VkImageSubresource){ASPECT_COLOR}, &image->rows);
	return VK_SUCCESS;
}

// bind allocates from the first of the allowed memory types that has a flag.
// Both sides of a share thus arrive at the same type.
static VkResult bind(nereid_image *image, const void *chain, uint64_t size, uint32_t allowed, uint32_t flag) {
	VkMemoryProperties memory;
	nereid_vk.GetPhysicalDeviceMemoryProperties(image->physical, &memory);
	VkMemoryAllocateInfo info = {ST_MEMORY_ALLOCATE_INFO, chain, size};
	while (!(allowed >> info.typeIndex & 1 && memory.types[info.typeIndex].flags & flag))
		if (++info.typeIndex == memory.typeCount)
			return VK_ERROR_INVALID_EXTERNAL_HANDLE;
	VkHandle made;
	VkResult result = nereid_vk.AllocateMemory(image->device, &info, NULL, &made);
	if (result != VK_SUCCESS)
		return result;
	image->memory = made;
	return nereid_vk.BindImageMemory(image->device, image->image, made, 0);
}

VkResult nereid_bind_host(nereid_image *image, void *memory, uint64_t size) {
	VkResult (*properties_of)(VkHandle, uint32_t, const void *, VkMemoryHostPointerProperties *) =
		nereid_vk.GetDeviceProcAddr(image->device, "vkGetMemoryHostPointerPropertiesEXT");
	VkMemoryHostPointerProperties properties = {ST_MEMORY_HOST_POINTER_PROPERTIES};
	VkResult result = properties_of(image->device, HANDLE_HOST_ALLOCATION, memory, &properties);
	if (result != VK_SUCCESS)
		return result;
	VkImportMemoryHostPointerInfo import = {ST_IMPORT_MEMORY_HOST_POINTER_INFO, NULL, HANDLE_HOST_ALLOCATION, memory};
	return bind(image, &import, size, image->needs.typeBits & properties.typeBits, MEMORY_HOST_COHERENT);
}

VkResult nereid_bind_opaque(nereid_image *image, int *fd) {
	VkMemoryDedicatedAllocateInfo dedicated = {ST_MEMORY_DEDICATED_ALLOCATE_INFO, NULL, image->image};
	VkImportMemoryFdInfo import = {ST_IMPORT_MEMORY_FD_INFO, &dedicated, HANDLE_OPAQUE_FD, *fd};
	VkHandleTypes export = {ST_EXPORT_MEMORY_ALLOCATE_INFO, &dedicated, HANDLE_OPAQUE_FD};
	bool importing = *fd >= 0;
	VkResult result = bind(image, importing ? (void *)&import : &export, image->needs.size, image->needs.typeBits, MEMORY_DEVICE_LOCAL);
	if (importing && image->memory)
		*fd = -1;
	if (importing || result != VK_SUCCESS)
		return result;
	VkResult (*get_fd)(VkHandle, const VkMemoryGetFdInfo *, int *) = nereid_vk.GetDeviceProcAddr(image->device, "vkGetMemoryFdKHR");
	return get_fd(image->device, &(VkMemoryGetFdInfo){ST_MEMORY_GET_FD_INFO, NULL, image->memory, HANDLE_OPAQUE_FD}, fd);
}

void nereid_destroy(nereid_image *image) {
	if (image->image)
		nereid_vk.DestroyImage(image->device, image->image, NULL);
	if (image->memory)
		nereid_vk.FreeMemory(image->device, image->memory, NULL);
}

int32_t nereid_wrap(const nereid_image *image, object interop, const void *desc, object *texture) {
	return METHOD(interop, SLOT_INTEROP_CREATE_TEXTURE_FROM_IMAGE, int32_t, const void *, VkHandle, object *)(interop, desc, image->image, texture);
}

static void transition(object interop, object surface, const VkImageSubresourceRange *range, uint32_t from, uint32_t to) {
	METHOD(interop, SLOT_INTEROP_TRANSITION_SURFACE_LAYOUT, void, object, const void *, uint32_t, uint32_t)(interop, surface, range, from, to);
}

void nereid_nudge(object interop, object surface) {
	transition(interop, surface, &(VkImageSubresourceRange){ASPECT_COLOR, 0, 1, 0, 1}, LAYOUT_GENERAL, LAYOUT_GENERAL);
}

void nereid_settle(const nereid_image *image, object interop, object surface, uint32_t aspect, bool keep) {
	uint32_t layout;
	VkImageCreateInfo info = {ST_IMAGE_CREATE_INFO};
	METHOD(surface, SLOT_SURFACE_GET_VULKAN_IMAGE_INFO, int32_t, VkHandle *, uint32_t *, VkImageCreateInfo *)(surface, NULL, &layout, &info);
	VkImageSubresourceRange all = {aspect, 0, info.mipLevels, 0, info.arrayLayers};
	nereid_kept_image = keep ? image->image : NULL;
	transition(interop, surface, &all, LAYOUT_UNDEFINED, layout);
	METHOD(interop, SLOT_INTEROP_FLUSH_RENDERING_COMMANDS, void)(interop);
	nereid_kept_image = NULL;
}
