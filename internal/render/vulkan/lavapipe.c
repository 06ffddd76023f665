// Workarounds for faults of lavapipe, as of Mesa 26.1.
#include "interposer.h"

#include <pthread.h>
#include <string.h>

// lavapipe waits for its queue and then reads a query with no lock. If a
// submission begins that query in between, it reads as finished, with a result of 0.
static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;

VkResult nereid_lavapipe_submit(VkHandle queue, uint32_t count, const VkSubmitInfo2 *submits, VkHandle fence) {
	pthread_mutex_lock(&queue_lock);
	VkResult result = nereid_vk.QueueSubmit2(queue, count, submits, fence);
	pthread_mutex_unlock(&queue_lock);
	return result;
}

static VkResult query_results_alone(VkHandle device, VkHandle pool, uint32_t first, uint32_t count, uint64_t size, void *data,
		uint64_t stride, uint32_t flags) {
	pthread_mutex_lock(&queue_lock);
	VkResult result = nereid_vk.GetQueryPoolResults(device, pool, first, count, size, data, stride, flags);
	pthread_mutex_unlock(&queue_lock);
	return result;
}

// To force a bias to be that of a UNORM format, it reads the format of a depth
// attachment that may not be there. It has those formats, so nothing need be forced.
static void set_plain_depth_bias(VkHandle commands, const VkDepthBiasInfo *bias) {
	nereid_vk.CmdSetDepthBias(commands, bias->constant, bias->clamp, bias->slope);
}

void *nereid_lavapipe_workaround(const char *name) {
	if (!strcmp(name, "vkGetQueryPoolResults"))
		return query_results_alone;
	if (!strcmp(name, "vkCmdSetDepthBias2EXT"))
		return set_plain_depth_bias;
	return NULL;
}
