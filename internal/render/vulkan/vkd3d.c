// What Wine's vkd3d 2.1 gets wrong with Vulkan, and a driver may punish.
//
// It takes each image's layout from the states that a program names, and tracks none. But Direct3D 12
// lets a texture in the common state be used with no barrier, and a guest may name any state. A driver
// that compresses images, as AMD's and Intel's do, then reads nonsense. So all images stay in the
// general layout, which suits every use.
#include "second.h"

#include <stddef.h>

static void make_general(uint32_t *layout) {
	if (*layout != LAYOUT_UNDEFINED && *layout != LAYOUT_PREINITIALIZED)
		*layout = LAYOUT_GENERAL;
}

// vkd3d also orders the common state only with the processor, so a copy could overtake the drawing of its source.
static void pipeline_barrier(VkHandle commands, uint32_t from, uint32_t to, uint32_t flags, uint32_t memory_count, const VkMemoryBarrier *memory,
		uint32_t buffer_count, const void *buffers, uint32_t image_count, VkImageMemoryBarrier *images) {
	VkMemoryBarrier everything = {ST_MEMORY_BARRIER, NULL, ACCESS_MEMORY, ACCESS_MEMORY};
	if ((from | to) & STAGE_HOST && !memory_count)
		from |= STAGE_ALL_COMMANDS, to |= STAGE_ALL_COMMANDS, memory_count = 1, memory = &everything;
	for (uint32_t i = 0; i < image_count; i++) {
		make_general(&images[i].oldLayout);
		images[i].newLayout = LAYOUT_GENERAL;
	}
	nereid_vk.CmdPipelineBarrier(commands, from, to, flags, memory_count, memory, buffer_count, buffers, image_count, images);
}

static VkResult create_render_pass(VkHandle device, const VkRenderPassCreateInfo *info, const void *allocator, VkHandle *pass) {
	for (uint32_t i = 0; i < info->attachmentCount; i++) {
		make_general(&info->attachments[i].initialLayout);
		make_general(&info->attachments[i].finalLayout);
	}
	for (const VkSubpassDescription *s = info->subpasses; s < info->subpasses + info->subpassCount; s++) {
		for (uint32_t i = 0; i < s->colourCount; i++)
			make_general(&s->colours[i].layout);
		if (s->depth)
			make_general(&s->depth->layout);
	}
	return nereid_vk.CreateRenderPass(device, info, allocator, pass);
}

static void update_descriptor_sets(VkHandle device, uint32_t count, const VkWriteDescriptorSet *writes, uint32_t copy_count, const void *copies) {
	for (const VkWriteDescriptorSet *w = writes; w < writes + count; w++)
		for (uint32_t i = 0; w->type == DESCRIPTOR_SAMPLED_IMAGE && i < w->count; i++)
			make_general(&w->images[i].layout);
	nereid_vk.UpdateDescriptorSets(device, count, writes, copy_count, copies);
}

static void copy_image(VkHandle commands, VkHandle from, uint32_t from_layout, VkHandle to, uint32_t to_layout, uint32_t count, const void *regions) {
	nereid_vk.CmdCopyImage(commands, from, LAYOUT_GENERAL, to, LAYOUT_GENERAL, count, regions);
}

static void resolve_image(VkHandle commands, VkHandle from, uint32_t from_layout, VkHandle to, uint32_t to_layout, uint32_t count, const void *regions) {
	nereid_vk.CmdResolveImage(commands, from, LAYOUT_GENERAL, to, LAYOUT_GENERAL, count, regions);
}

static void copy_to_buffer(VkHandle commands, VkHandle from, uint32_t layout, VkHandle to, uint32_t count, const VkBufferImageCopy *regions) {
	nereid_vk.CmdCopyImageToBuffer(commands, from, LAYOUT_GENERAL, to, count, regions);
}

static void copy_from_buffer(VkHandle commands, VkHandle from, VkHandle to, uint32_t layout, uint32_t count, const VkBufferImageCopy *regions) {
	nereid_vk.CmdCopyBufferToImage(commands, from, to, LAYOUT_GENERAL, count, regions);
}

static void clear_image(VkHandle commands, VkHandle image, uint32_t layout, const void *colour, uint32_t count, const VkImageSubresourceRange *ranges) {
	nereid_vk.CmdClearColorImage(commands, image, LAYOUT_GENERAL, colour, count, ranges);
}

// A buffer gets only the uses of its type of heap, but a guest may try any.
static VkResult create_buffer(VkHandle device, const VkBufferCreateInfo *asked, const void *allocator, VkHandle *buffer) {
	VkBufferCreateInfo info = *asked;
	info.usage |= USAGE_CORE;
	return nereid_create_second_buffer(device, &info, allocator, buffer);
}

const nereid_hook nereid_vkd3d_hooks[] = {
	{"vkCmdClearColorImage", clear_image},
	{"vkCmdCopyBufferToImage", copy_from_buffer},
	{"vkCmdCopyImage", copy_image},
	{"vkCmdCopyImageToBuffer", copy_to_buffer},
	{"vkCmdPipelineBarrier", pipeline_barrier},
	{"vkCmdResolveImage", resolve_image},
	{"vkCreateBuffer", create_buffer},
	{"vkCreateRenderPass", create_render_pass},
	{"vkUpdateDescriptorSets", update_descriptor_sets},
	{},
};
