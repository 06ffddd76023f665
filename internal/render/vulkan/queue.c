// Adds our own command buffers to the library's submissions. That orders them
// with its work, and the caller need not wait for the library's threads to
// reach the queue.
#include "interposer.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

typedef struct appended {
	struct appended *next;
	uintptr_t queue, semaphore;
	uint64_t value;
	VkHandle commands;
} appended;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static appended *pending; // oldest first
static _Atomic uint32_t pending_count;

bool nereid_append(uintptr_t queue, uintptr_t semaphore, uint64_t value, VkHandle commands) {
	appended *entry = malloc(sizeof *entry);
	if (!entry)
		return false;
	*entry = (appended){NULL, queue, semaphore, value, commands};
	pthread_mutex_lock(&lock);
	appended **end = &pending;
	while (*end)
		end = &(*end)->next;
	*end = entry;
	pending_count++;
	pthread_mutex_unlock(&lock);
	return true;
}

static void remove_entry(appended **link) {
	appended *entry = *link;
	*link = entry->next;
	pending_count--;
	free(entry);
}

void nereid_withdraw(VkHandle commands) {
	pthread_mutex_lock(&lock);
	for (appended **link = &pending; *link;)
		if ((*link)->commands == commands)
			remove_entry(link);
		else
			link = &(*link)->next;
	pthread_mutex_unlock(&lock);
}

static bool is_due(const appended *entry, VkHandle queue, const VkSubmitInfo2 *submit) {
	for (uint32_t i = 0; entry->queue == (uintptr_t)queue && i < submit->signalCount; i++)
		if ((uintptr_t)submit->signals[i].semaphore == entry->semaphore && submit->signals[i].value >= entry->value)
			return true;
	return false;
}

static VkResult submit(VkHandle queue, uint32_t count, const VkSubmitInfo2 *submits, VkHandle fence) {
	return (nereid_has_software_device() ? nereid_lavapipe_submit : nereid_vk.QueueSubmit2)(queue, count, submits, fence);
}

VkResult nereid_submit(VkHandle queue, uint32_t count, const VkSubmitInfo2 *submits, VkHandle fence) {
	if (!pending_count || !count)
		return submit(queue, count, submits, fence);

	VkSubmitInfo2 longer[count];
	pthread_mutex_lock(&lock);
	size_t room = pending_count, used = 0;
	for (uint32_t i = 0; i < count; i++)
		room += submits[i].commandCount;
	VkCommandBufferSubmitInfo *commands = calloc(room + 1, sizeof *commands);
	for (uint32_t i = 0; commands && i < count; i++) {
		longer[i] = submits[i];
		longer[i].commands = commands + used;
		for (uint32_t j = 0; j < submits[i].commandCount; j++)
			commands[used++] = submits[i].commands[j];
		for (appended **link = &pending; *link;) {
			if (!is_due(*link, queue, &submits[i])) {
				link = &(*link)->next;
				continue;
			}
			commands[used++] = (VkCommandBufferSubmitInfo){ST_COMMAND_BUFFER_SUBMIT_INFO, NULL, (*link)->commands};
			longer[i].commandCount++;
			remove_entry(link);
		}
	}
	pthread_mutex_unlock(&lock);
	VkResult result = commands ? submit(queue, count, longer, fence) : VK_ERROR_OUT_OF_HOST_MEMORY;
	free(commands);
	return result;
}
