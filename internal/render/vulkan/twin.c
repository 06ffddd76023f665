// A twin is a buffer, because a buffer can be a dma-buf on every Mesa driver. A
// linear image would need format modifiers, which not all GPUs have.
#define _GNU_SOURCE
#include "image.h"

#include <stddef.h>
#include <sys/mman.h>

// create_buffer makes the twin's buffer, if the driver has the feature for the
// handle type. It sets *dedicated if the memory must be the buffer's alone.
static VkResult create_buffer(nereid_image *image, uint64_t size, uint32_t handle_type, uint32_t feature, VkMemoryRequirements *needs,
		bool *dedicated) {
	VkExternalProperties can = {ST_EXTERNAL_BUFFER_PROPERTIES};
	if (handle_type)
		nereid_vk.GetPhysicalDeviceExternalBufferProperties(image->on.physical,
			&(VkExternalBufferInfo){ST_EXTERNAL_BUFFER_INFO, NULL, 0, USAGE_TRANSFER, handle_type}, &can);
	if ((can.features & feature) != feature)
		return VK_ERROR_FORMAT_NOT_SUPPORTED;
	*dedicated = can.features & FEATURE_DEDICATED_ONLY;

	VkHandleTypes types = {ST_EXTERNAL_MEMORY_BUFFER_CREATE_INFO, NULL, handle_type};
	VkHandle made;
	VkResult result = nereid_vk.CreateBuffer(image->on.device,
		&(VkBufferCreateInfo){ST_BUFFER_CREATE_INFO, handle_type ? &types : NULL, 0, size, USAGE_TRANSFER}, NULL, &made);
	if (result != VK_SUCCESS)
		return result;
	image->twin.buffer = made, image->twin.size = size;
	nereid_vk.GetBufferMemoryRequirements(image->on.device, made, needs);
	// Imported memory cannot be made longer to suit the driver.
	return feature == FEATURE_IMPORTABLE && needs->size > size ? VK_ERROR_FORMAT_NOT_SUPPORTED : VK_SUCCESS;
}

// bind_buffer follows the making of the twin's memory, whose result it is given.
static VkResult bind_buffer(nereid_image *image, VkResult made) {
	return made != VK_SUCCESS ? made : nereid_vk.BindBufferMemory(image->on.device, image->twin.buffer, image->twin.memory, 0);
}

VkResult nereid_twin_on_memfd(nereid_image *image, uint64_t size, int memfd) {
	VkMemoryRequirements needs;
	bool dedicated;
	VkResult result = create_buffer(image, size, HANDLE_HOST_ALLOCATION, FEATURE_IMPORTABLE, &needs, &dedicated);
	if (result != VK_SUCCESS)
		return result;
	void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, memfd, 0);
	if (pages == MAP_FAILED)
		return VK_ERROR_MEMORY_MAP_FAILED;
	image->twin.imported = pages;
	return bind_buffer(image, nereid_import_pages(image->on, pages, size, needs.typeBits, NULL, &image->twin.memory));
}

VkResult nereid_twin_on_dma_buf(nereid_image *image, uint64_t size, int dma_buf) {
	VkMemoryRequirements needs;
	bool dedicated;
	VkResult result = create_buffer(image, size, HANDLE_DMA_BUF, FEATURE_IMPORTABLE, &needs, &dedicated);
	if (result != VK_SUCCESS)
		return result;
	VkMemoryDedicatedAllocateInfo alone = {ST_MEMORY_DEDICATED_ALLOCATE_INFO, NULL, NULL, image->twin.buffer};
	return bind_buffer(image, nereid_import_dma_buf(image->on, dma_buf, size, needs.typeBits, dedicated ? &alone : NULL, &image->twin.memory));
}

VkResult nereid_twin_as_dma_buf(nereid_image *image, uint64_t size, int *dma_buf) {
	VkMemoryRequirements needs;
	bool dedicated;
	VkResult result = create_buffer(image, size, HANDLE_DMA_BUF, FEATURE_EXPORTABLE, &needs, &dedicated);
	if (result != VK_SUCCESS)
		return result;
	VkMemoryDedicatedAllocateInfo alone = {ST_MEMORY_DEDICATED_ALLOCATE_INFO, NULL, NULL, image->twin.buffer};
	VkHandleTypes export = {ST_EXPORT_MEMORY_ALLOCATE_INFO, dedicated ? &alone : NULL, HANDLE_DMA_BUF};
	result = bind_buffer(image, nereid_allocate(image->on, &export, needs.size, needs.typeBits, MEMORY_READABLE, 0, &image->twin.memory));
	return result != VK_SUCCESS ? result : nereid_export(image->on, image->twin.memory, HANDLE_DMA_BUF, dma_buf);
}

VkResult nereid_twin_staged(nereid_image *image, uint64_t size) {
	VkMemoryRequirements needs;
	bool dedicated;
	VkResult result = create_buffer(image, size, 0, 0, &needs, &dedicated);
	if (result == VK_SUCCESS)
		result = bind_buffer(image,
			nereid_allocate(image->on, NULL, needs.size, needs.typeBits, MEMORY_HOST_VISIBLE | MEMORY_HOST_COHERENT, MEMORY_READABLE, &image->twin.memory));
	return result != VK_SUCCESS ? result : nereid_vk.MapMemory(image->on.device, image->twin.memory, 0, size, 0, &image->twin.staged);
}

// barrier orders everything around a copy, the processor's access included, and changes the image's layout.
static void barrier(VkHandle commands, VkHandle image, uint32_t from, uint32_t to, bool before) {
	const uint64_t all[] = {STAGE_ALL_COMMANDS, ACCESS_MEMORY}, copy[] = {STAGE_TRANSFER, ACCESS_TRANSFER};
	const uint64_t *first = before ? all : copy, *second = before ? copy : all;
	VkImageMemoryBarrier2 transition = {
		ST_IMAGE_MEMORY_BARRIER_2, NULL, {first[0], first[1], second[0], second[1]}, from, to,
		{QUEUE_FAMILY_IGNORED, QUEUE_FAMILY_IGNORED}, image, {ASPECT_COLOR, 0, 1, 0, 1},
	};
	VkMemoryBarrier2 twin = {ST_MEMORY_BARRIER_2, NULL, {STAGE_TRANSFER, ACCESS_TRANSFER, STAGE_TRANSFER | STAGE_HOST, ACCESS_TRANSFER | ACCESS_HOST}};
	nereid_vk.CmdPipelineBarrier2(commands, &(VkDependencyInfo){ST_DEPENDENCY_INFO, NULL, 0, !before, &twin, 0, NULL, 1, &transition});
}

static VkResult record_copy(nereid_image *image, VkHandle commands, uint32_t rest, uint32_t row_texels, bool to_twin) {
	VkResult result = nereid_vk.BeginCommandBuffer(commands, &(VkCommandBufferBeginInfo){ST_COMMAND_BUFFER_BEGIN_INFO, NULL, COMMANDS_SIMULTANEOUS_USE});
	if (result != VK_SUCCESS)
		return result;
	uint32_t layout = rest == LAYOUT_GENERAL ? rest : to_twin ? LAYOUT_TRANSFER_SRC : LAYOUT_TRANSFER_DST;
	VkBufferImageCopy whole = {0, row_texels, 0, ASPECT_COLOR, 0, 0, 1, 0, 0, 0, image->width, image->height, 1};
	barrier(commands, image->image, rest, layout, true);
	if (to_twin)
		nereid_vk.CmdCopyImageToBuffer(commands, image->image, layout, image->twin.buffer, 1, &whole);
	else
		nereid_vk.CmdCopyBufferToImage(commands, image->twin.buffer, image->image, layout, 1, &whole);
	barrier(commands, image->image, layout, rest, false);
	return nereid_vk.EndCommandBuffer(commands);
}

VkResult nereid_record_copies(nereid_image *image, uint32_t queue_family, uint32_t layout, uint32_t row_texels) {
	VkHandle pool, commands[2];
	VkResult result = nereid_vk.CreateCommandPool(image->on.device, &(VkCommandPoolCreateInfo){ST_COMMAND_POOL_CREATE_INFO, NULL, 0, queue_family}, NULL, &pool);
	if (result != VK_SUCCESS)
		return result;
	image->twin.pool = pool;
	result = nereid_vk.AllocateCommandBuffers(image->on.device, &(VkCommandBufferAllocateInfo){ST_COMMAND_BUFFER_ALLOCATE_INFO, NULL, pool, 0, 2}, commands);
	if (result != VK_SUCCESS)
		return result;
	image->twin.to_twin = commands[0], image->twin.from_twin = commands[1];
	result = record_copy(image, commands[0], layout, row_texels, true);
	return result != VK_SUCCESS ? result : record_copy(image, commands[1], layout, row_texels, false);
}

void nereid_drop_twin(nereid_image *image) {
	if (image->twin.pool) {
		nereid_withdraw(image->twin.to_twin);
		nereid_withdraw(image->twin.from_twin);
		nereid_vk.DestroyCommandPool(image->on.device, image->twin.pool, NULL);
	}
	if (image->twin.buffer)
		nereid_vk.DestroyBuffer(image->on.device, image->twin.buffer, NULL);
	if (image->twin.memory)
		nereid_vk.FreeMemory(image->on.device, image->twin.memory, NULL);
	if (image->twin.imported)
		munmap(image->twin.imported, image->twin.size);
	image->twin = (typeof(image->twin)){};
}
