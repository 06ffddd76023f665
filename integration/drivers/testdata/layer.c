// A Vulkan layer that makes lavapipe refuse what other drivers refuse. NEREID_TEST_REFUSE lists the
// refusals:
//
//	no-host  host memory cannot be imported, and the extension is missing, as on NVK
//	host     the extension is there, and the import of a file's pages fails, as on RADV
//	import   a dma-buf cannot be imported
//	export   a dma-buf cannot be exported, which RADV reports as a lack of memory
//	opaque   nor can an opaque descriptor
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vk_layer.h>

static PFN_vkGetInstanceProcAddr next_instance;
static PFN_vkGetDeviceProcAddr next_device;
static PFN_vkEnumerateDeviceExtensionProperties next_extensions;
static PFN_vkCreateDevice next_create_device;

static bool refuses(const char *what) { return strstr(getenv("NEREID_TEST_REFUSE"), what); }

// link_of finds the loader's link to the next layer. Both kinds of create info start alike.
static void *link_of(const void *info, VkStructureType type) {
	const VkLayerInstanceCreateInfo *link = info;
	while (link->sType != type || link->function != VK_LAYER_LINK_INFO)
		link = link->pNext;
	return (void *)link;
}

static VkResult create_instance(const VkInstanceCreateInfo *info, const VkAllocationCallbacks *allocator, VkInstance *instance) {
	VkLayerInstanceCreateInfo *link = link_of(info->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO);
	next_instance = link->u.pLayerInfo->pfnNextGetInstanceProcAddr;
	link->u.pLayerInfo = link->u.pLayerInfo->pNext;
	VkResult result = ((PFN_vkCreateInstance)next_instance(NULL, "vkCreateInstance"))(info, allocator, instance);
	if (result == VK_SUCCESS) {
		next_extensions = (PFN_vkEnumerateDeviceExtensionProperties)next_instance(*instance, "vkEnumerateDeviceExtensionProperties");
		next_create_device = (PFN_vkCreateDevice)next_instance(*instance, "vkCreateDevice");
	}
	return result;
}

static VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo *info, const VkAllocationCallbacks *allocator, VkDevice *device) {
	VkLayerDeviceCreateInfo *link = link_of(info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO);
	next_device = link->u.pLayerInfo->pfnNextGetDeviceProcAddr;
	link->u.pLayerInfo = link->u.pLayerInfo->pNext;
	return next_create_device(physical, info, allocator, device);
}

static VkResult list_extensions(VkPhysicalDevice physical, const char *layer, uint32_t *count, VkExtensionProperties *list) {
	VkResult result = next_extensions(physical, layer, count, list);
	for (uint32_t i = 0; list && result >= 0 && refuses("no-host") && i < *count; i++)
		if (!strcmp(list[i].extensionName, VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME))
			list[i] = list[--*count];
	return result;
}

static VkResult allocate(VkDevice device, const VkMemoryAllocateInfo *info, const VkAllocationCallbacks *allocator, VkDeviceMemory *memory) {
	for (const VkBaseInStructure *link = info->pNext; link; link = link->pNext) {
		bool dma_buf = link->sType == VK_STRUCTURE_TYPE_IMPORT_MEMORY_FD_INFO_KHR &&
			       ((const VkImportMemoryFdInfoKHR *)link)->handleType == VK_EXTERNAL_MEMORY_HANDLE_TYPE_DMA_BUF_BIT_EXT;
		if ((link->sType == VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT && refuses("host")) || (dma_buf && refuses("import")))
			return VK_ERROR_INVALID_EXTERNAL_HANDLE;
	}
	return ((PFN_vkAllocateMemory)next_device(device, "vkAllocateMemory"))(device, info, allocator, memory);
}

static VkResult get_fd(VkDevice device, const VkMemoryGetFdInfoKHR *info, int *fd) {
	if (refuses(info->handleType == VK_EXTERNAL_MEMORY_HANDLE_TYPE_DMA_BUF_BIT_EXT ? "export" : "opaque"))
		return VK_ERROR_OUT_OF_DEVICE_MEMORY;
	return ((PFN_vkGetMemoryFdKHR)next_device(device, "vkGetMemoryFdKHR"))(device, info, fd);
}

#define SERVE(vulkan_name, function) \
	if (!strcmp(name, vulkan_name)) \
		return (PFN_vkVoidFunction)function

static PFN_vkVoidFunction device_function(VkDevice device, const char *name) {
	SERVE("vkGetDeviceProcAddr", device_function);
	SERVE("vkAllocateMemory", allocate);
	SERVE("vkGetMemoryFdKHR", get_fd);
	return next_device(device, name);
}

static PFN_vkVoidFunction instance_function(VkInstance instance, const char *name) {
	SERVE("vkGetInstanceProcAddr", instance_function);
	SERVE("vkCreateInstance", create_instance);
	SERVE("vkCreateDevice", create_device);
	SERVE("vkEnumerateDeviceExtensionProperties", list_extensions);
	return next_instance(instance, name);
}

VkResult vkNegotiateLoaderLayerInterfaceVersion(VkNegotiateLayerInterface *layer) {
	layer->loaderLayerInterfaceVersion = 2;
	layer->pfnGetInstanceProcAddr = instance_function;
	layer->pfnGetDeviceProcAddr = device_function;
	return VK_SUCCESS;
}
