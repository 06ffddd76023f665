/* vkframe clears a render target through Vulkan, reads it back through mapped
 * memory, and prints its first and last pixel. It exits with 2 if the memory
 * cannot be had, and with 1 on any other failure. */
#include <stdio.h>
#include <stdlib.h>
#include <vulkan/vulkan.h>

#define SIDE 64
#define INFO(type, tag, ...) &(type){.sType = VK_STRUCTURE_TYPE_##tag, __VA_ARGS__}
#define MUST(call) check(call, #call)

static void check(VkResult result, const char *call)
{
	if (result >= 0)
		return;
	printf("failed with %d: %.40s\n", result, call);
	exit(result == VK_ERROR_MEMORY_MAP_FAILED || result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY ? 2 : 1);
}

static VkDeviceMemory allocate(VkPhysicalDevice gpu, VkDevice device, VkMemoryRequirements need, VkMemoryPropertyFlags flags)
{
	VkPhysicalDeviceMemoryProperties have;
	vkGetPhysicalDeviceMemoryProperties(gpu, &have);
	uint32_t i = 0;
	while (i < have.memoryTypeCount && !(need.memoryTypeBits >> i & 1 && (have.memoryTypes[i].propertyFlags & flags) == flags))
		i++;
	VkDeviceMemory memory;
	MUST(i < have.memoryTypeCount ? VK_SUCCESS : VK_ERROR_OUT_OF_DEVICE_MEMORY);
	MUST(vkAllocateMemory(device, INFO(VkMemoryAllocateInfo, MEMORY_ALLOCATE_INFO, .allocationSize = need.size, .memoryTypeIndex = i), NULL, &memory));
	return memory;
}

int main(void)
{
	VkInstance instance;
	VkPhysicalDevice gpu;
	VkDevice device;
	VkQueue queue;
	MUST(vkCreateInstance(INFO(VkInstanceCreateInfo, INSTANCE_CREATE_INFO), NULL, &instance));
	MUST(vkEnumeratePhysicalDevices(instance, &(uint32_t){1}, &gpu));
	MUST(vkCreateDevice(gpu, INFO(VkDeviceCreateInfo, DEVICE_CREATE_INFO, .queueCreateInfoCount = 1,
		.pQueueCreateInfos = INFO(VkDeviceQueueCreateInfo, DEVICE_QUEUE_CREATE_INFO, .queueCount = 1, .pQueuePriorities = &(float){1})), NULL, &device));
	vkGetDeviceQueue(device, 0, 0, &queue);

	VkBuffer buffer;
	VkMemoryRequirements need;
	uint32_t *pixels;
	MUST(vkCreateBuffer(device, INFO(VkBufferCreateInfo, BUFFER_CREATE_INFO, .size = 4 * SIDE * SIDE, .usage = VK_BUFFER_USAGE_TRANSFER_DST_BIT), NULL, &buffer));
	vkGetBufferMemoryRequirements(device, buffer, &need);
	VkDeviceMemory mappable = allocate(gpu, device, need, VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT);
	MUST(vkBindBufferMemory(device, buffer, mappable, 0));
	MUST(vkMapMemory(device, mappable, 0, VK_WHOLE_SIZE, 0, (void **)&pixels));

	VkImage image;
	MUST(vkCreateImage(device, INFO(VkImageCreateInfo, IMAGE_CREATE_INFO, .imageType = VK_IMAGE_TYPE_2D, .format = VK_FORMAT_B8G8R8A8_UNORM,
		.extent = {SIDE, SIDE, 1}, .mipLevels = 1, .arrayLayers = 1, .samples = 1,
		.usage = VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT | VK_IMAGE_USAGE_TRANSFER_SRC_BIT | VK_IMAGE_USAGE_TRANSFER_DST_BIT), NULL, &image));
	vkGetImageMemoryRequirements(device, image, &need);
	MUST(vkBindImageMemory(device, image, allocate(gpu, device, need, 0), 0));

	VkCommandPool pool;
	VkCommandBuffer commands;
	VkImageSubresourceRange all = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1};
	MUST(vkCreateCommandPool(device, INFO(VkCommandPoolCreateInfo, COMMAND_POOL_CREATE_INFO), NULL, &pool));
	MUST(vkAllocateCommandBuffers(device, INFO(VkCommandBufferAllocateInfo, COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = pool, .commandBufferCount = 1), &commands));
	MUST(vkBeginCommandBuffer(commands, INFO(VkCommandBufferBeginInfo, COMMAND_BUFFER_BEGIN_INFO)));
	vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT, VK_PIPELINE_STAGE_TRANSFER_BIT, 0, 0, NULL, 0, NULL, 1,
		INFO(VkImageMemoryBarrier, IMAGE_MEMORY_BARRIER, .dstAccessMask = VK_ACCESS_TRANSFER_WRITE_BIT, .newLayout = VK_IMAGE_LAYOUT_GENERAL, .image = image, .subresourceRange = all));
	vkCmdClearColorImage(commands, image, VK_IMAGE_LAYOUT_GENERAL, &(VkClearColorValue){{1, 0.2f, 0.4f, 1}}, 1, &all);
	VkMemoryBarrier *written = INFO(VkMemoryBarrier, MEMORY_BARRIER, .srcAccessMask = VK_ACCESS_TRANSFER_WRITE_BIT, .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT);
	vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_TRANSFER_BIT, 0, 1, written, 0, NULL, 0, NULL);
	vkCmdCopyImageToBuffer(commands, image, VK_IMAGE_LAYOUT_GENERAL, buffer, 1,
		&(VkBufferImageCopy){.imageSubresource = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1}, .imageExtent = {SIDE, SIDE, 1}});
	vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_HOST_BIT, 0, 1, written, 0, NULL, 0, NULL);
	MUST(vkEndCommandBuffer(commands));
	MUST(vkQueueSubmit(queue, 1, INFO(VkSubmitInfo, SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands), VK_NULL_HANDLE));
	MUST(vkQueueWaitIdle(queue));
	printf("pixels %08x %08x\n", pixels[0], pixels[SIDE * SIDE - 1]);
	return 0;
}
