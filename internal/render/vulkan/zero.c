// Direct3D 12 promises that new memory holds zeros. Vulkan's may hold what another program left in it.
#include "second.h"

#include <stddef.h>

#define TRY(call) do { VkResult result = nereid_vk.call; if (result != VK_SUCCESS) return result; } while (0)

VkResult nereid_zero(const nereid_placement *p, uintptr_t queue, uint32_t family, nereid_zeroing *z) {
	VkHandle device = p->on.device, commands;
	*z = (nereid_zeroing){device};
	TRY(CreateBuffer(device, &(VkBufferCreateInfo){ST_BUFFER_CREATE_INFO, NULL, 0, p->allocated, USAGE_TRANSFER}, NULL, &z->buffer));
	TRY(BindBufferMemory(device, z->buffer, p->memory, 0));
	TRY(CreateCommandPool(device, &(VkCommandPoolCreateInfo){ST_COMMAND_POOL_CREATE_INFO, NULL, 0, family}, NULL, &z->pool));
	TRY(AllocateCommandBuffers(device, &(VkCommandBufferAllocateInfo){ST_COMMAND_BUFFER_ALLOCATE_INFO, NULL, z->pool, 0, 1}, &commands));
	TRY(BeginCommandBuffer(commands, &(VkCommandBufferBeginInfo){ST_COMMAND_BUFFER_BEGIN_INFO}));
	nereid_vk.CmdFillBuffer(commands, z->buffer, 0, p->allocated, 0);
	TRY(EndCommandBuffer(commands));
	TRY(CreateFence(device, &(VkFenceCreateInfo){ST_FENCE_CREATE_INFO}, NULL, &z->fence));
	TRY(QueueSubmit((VkHandle)queue, 1, &(VkSubmitInfo){ST_SUBMIT_INFO, .commandCount = 1, .commands = &commands}, z->fence));
	z->submitted = true;
	return VK_SUCCESS;
}

VkResult nereid_await_zero(nereid_zeroing *z) {
	VkResult result = z->submitted ? nereid_vk.WaitForFences(z->device, 1, &z->fence, 1, UINT64_MAX) : VK_SUCCESS;
	nereid_vk.DestroyFence(z->device, z->fence, NULL);
	nereid_vk.DestroyCommandPool(z->device, z->pool, NULL);
	nereid_vk.DestroyBuffer(z->device, z->buffer, NULL);
	return result;
}
