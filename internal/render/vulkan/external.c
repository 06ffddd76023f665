#define _GNU_SOURCE
#include "external.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/udmabuf.h>
#include <sys/ioctl.h>
#include <unistd.h>

static int find_type(const VkMemoryProperties *memory, uint32_t allowed, uint32_t flags) {
	for (uint32_t i = 0; i < memory->typeCount; i++)
		if (allowed >> i & 1 && (memory->types[i].flags & flags) == flags)
			return i;
	return -1;
}

VkResult nereid_allocate(nereid_device on, const void *chain, uint64_t size, uint32_t allowed, uint32_t required,
		uint32_t preferred, VkHandle *memory) {
	VkMemoryProperties properties;
	nereid_vk.GetPhysicalDeviceMemoryProperties(on.physical, &properties);
	int type = find_type(&properties, allowed, required | preferred);
	if (type < 0 && (type = find_type(&properties, allowed, required)) < 0)
		return VK_ERROR_FORMAT_NOT_SUPPORTED;
	VkHandle made;
	VkResult result = nereid_vk.AllocateMemory(on.device, &(VkMemoryAllocateInfo){ST_MEMORY_ALLOCATE_INFO, chain, size, type}, NULL, &made);
	if (result == VK_SUCCESS)
		*memory = made;
	return result;
}

VkResult nereid_export(nereid_device on, VkHandle memory, uint32_t handle_type, int *fd) {
	VkResult (*get_fd)(VkHandle, const VkMemoryGetFdInfo *, int *) = nereid_vk.GetDeviceProcAddr(on.device, "vkGetMemoryFdKHR");
	int made = -1;
	VkResult result = get_fd(on.device, &(VkMemoryGetFdInfo){ST_MEMORY_GET_FD_INFO, NULL, memory, handle_type}, &made);
	if (result != VK_SUCCESS)
		return result;
	*fd = made;
	return made < 0 ? VK_ERROR_INVALID_EXTERNAL_HANDLE : VK_SUCCESS;
}

VkResult nereid_import_pages(nereid_device on, void *pages, uint64_t size, uint32_t allowed, const void *chain, VkHandle *memory) {
	VkResult (*properties_of)(VkHandle, uint32_t, const void *, VkImportProperties *) =
		nereid_vk.GetDeviceProcAddr(on.device, "vkGetMemoryHostPointerPropertiesEXT");
	VkImportProperties properties = {ST_MEMORY_HOST_POINTER_PROPERTIES};
	VkResult result = properties_of ? properties_of(on.device, HANDLE_HOST_ALLOCATION, pages, &properties) : VK_ERROR_FORMAT_NOT_SUPPORTED;
	if (result != VK_SUCCESS)
		return result;
	VkImportMemoryHostPointerInfo import = {ST_IMPORT_MEMORY_HOST_POINTER_INFO, chain, HANDLE_HOST_ALLOCATION, pages};
	return nereid_allocate(on, &import, size, allowed & properties.typeBits, MEMORY_HOST_COHERENT, MEMORY_READABLE, memory);
}

VkResult nereid_import_dma_buf(nereid_device on, int dma_buf, uint64_t size, uint32_t allowed, const void *chain, VkHandle *memory) {
	VkResult (*properties_of)(VkHandle, uint32_t, int, VkImportProperties *) = nereid_vk.GetDeviceProcAddr(on.device, "vkGetMemoryFdPropertiesKHR");
	VkImportProperties properties = {ST_MEMORY_FD_PROPERTIES};
	VkResult result = properties_of ? properties_of(on.device, HANDLE_DMA_BUF, dma_buf, &properties) : VK_ERROR_FORMAT_NOT_SUPPORTED;
	if (result != VK_SUCCESS)
		return result;
	int fd = fcntl(dma_buf, F_DUPFD_CLOEXEC, 0);
	if (fd < 0)
		return VK_ERROR_OUT_OF_HOST_MEMORY;
	VkImportMemoryFdInfo import = {ST_IMPORT_MEMORY_FD_INFO, chain, HANDLE_DMA_BUF, fd};
	result = nereid_allocate(on, &import, size, allowed & properties.typeBits, 0, MEMORY_READABLE, memory);
	// The descriptor stays ours if the import fails, except on lavapipe.
	if (result != VK_SUCCESS && !nereid_find_gpu(on.physical)->software)
		close(fd);
	return result;
}

int nereid_udmabuf(int memfd, uint64_t size) {
	int device = open("/dev/udmabuf", O_RDWR | O_CLOEXEC);
	if (device < 0)
		return -errno;
	int made = ioctl(device, UDMABUF_CREATE, &(struct udmabuf_create){memfd, UDMABUF_FLAGS_CLOEXEC, 0, size});
	if (made < 0)
		made = -errno;
	close(device);
	return made;
}
