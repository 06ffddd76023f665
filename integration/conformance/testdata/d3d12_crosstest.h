// Stands in for the header through which vkd3d's tests reach their platform.
#pragma once

#include "either.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <pthread.h>
#include <time.h>

#include "vkd3d_test.h"

#include "d3d12_test_utils.h"

// The tests excuse the faults of some drivers. Here none is excused, on either side of a comparison.
#define is_amd_windows_device(device) false
#define is_intel_windows_device(device) false
#define is_mesa_device(device) false
#define is_mesa_intel_device(device) false
#define is_nvidia_device(device) false
#define is_radv_device(device) false
#define is_depth_clip_enable_supported(device) true
#define use_warp_device false

#define parse_args(count, words)
#define enable_d3d12_debug_layer(count, words)
#define init_adapter_info()
#define get_d3d12_pfn(name) (name)

// run_case lists its case if the program has no arguments, and otherwise runs it if they name it.
// It is clean if nothing failed, was skipped or is marked as wrong. The last line is that of Wine's suite.
static void run_case(int count, char **words, const char *name, void (*test)(void))
{
	for (int i = 1; i < count; i++) {
		if (strcmp(words[i], name))
			continue;
		typeof(vkd3d_test_state) before = vkd3d_test_state;
		test();
#define MORE(what) (vkd3d_test_state.what##_count - before.what##_count)
		long faults = MORE(failure) + MORE(skip) + MORE(todo) + MORE(todo_success) + MORE(bug);
		printf("%s: %ld checks, %ld failed\n", name, MORE(success) + faults, faults);
		fflush(stdout);
		vkd3d_test_state.failure_count += faults;
	}
	if (count == 1)
		puts(name);
}

#undef run_test
#define run_test(test) run_case(argc, argv, #test, test)

static inline HANDLE create_thread(void (*main)(void *), void *data)
{
	pthread_t thread;

	return pthread_create(&thread, NULL, (void *(*)(void *))main, data) ? NULL : (HANDLE)thread;
}

static inline bool join_thread(HANDLE thread) { return !pthread_join((pthread_t)thread, NULL); }

static void wait_queue_idle_(unsigned line, ID3D12Device *device, ID3D12CommandQueue *queue)
{
	ID3D12Fence *fence = NULL;

	ok_(line)(SUCCEEDED(ID3D12Device_CreateFence(device, 0, 0, &IID_ID3D12Fence, (void **)&fence)) &&
		  SUCCEEDED(ID3D12CommandQueue_Signal(queue, fence, 1)) && SUCCEEDED(wait_for_fence(fence, 1)), "The queue did not finish.\n");
	ID3D12Fence_Release(fence);
}
