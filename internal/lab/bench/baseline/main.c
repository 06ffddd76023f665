// nereid-baseline draws one kind of frame through Direct3D 11's C interface, for "nereid bench".
// The libraries that it is given are DXVK's, or Nereid's guest library under the same names.
//
// Usage: nereid-baseline WORK[:NUMBER] SHADER_FOLDER LIBRARY_FOLDER
//
// It draws one frame and prints an empty line. Then, for each line "NANOSECONDS TURNS" that it
// reads, it draws for that long, checks the last picture, and prints each frame's time.
#include "stage.h"

#include <time.h>

enum { FRAMES_IN_FLIGHT = 2 };

UINT frame, argument, turns = 1;

static ID3D11Fence *fence;
static UINT64 signalled;

// end_frame waits until at most so many frames are unfinished.
static void end_frame(UINT64 unfinished) {
	MUST(CONTEXT(Signal, fence, ++signalled));
	if (signalled > unfinished)
		MUST(ID3D11Fence_SetEventOnCompletion(fence, signalled - unfinished, NULL));
}

static long long now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000ll + t.tv_nsec;
}

// A work with no frame measures the wait for the GPU alone.
static void measure(const struct work *work, long long duration) {
	static long long times[1 << 20];
	size_t frames = 0;
	for (long long start = now(), last = start, more = 1; more; frames++) {
		frame++;
		if (work->frame)
			work->frame();
		more = now() - start < duration && frames + 1 < sizeof times / sizeof *times;
		end_frame(more && work->frame ? FRAMES_IN_FLIGHT : 0);
		times[frames] = now() - last;
		last += times[frames];
	}
	if (work->check)
		work->check();
	for (size_t i = 0; i < frames; i++)
		printf("%lld ", times[i]);
}

static const struct work *find(const struct work *list, const char *name) {
	while (list->name && strcmp(list->name, name))
		list++;
	return list->name ? list : NULL;
}

int main(int argc, char **argv) {
	char name[32] = "";
	if (argc == 4)
		sscanf(argv[1], "%31[^:]:%u", name, &argument);
	const struct work *work = find(basic_works, name);
	if (!work && !(work = find(game_works, name)))
		fail("this program is for \"nereid bench\" to run");
	open_device(argv[3], argv[2]);
	CREATE(Fence, 0, 0, &IID_ID3D11Fence, (void **)&fence);
	work->set_up();
	if (work->frame)
		work->frame();
	end_frame(0);
	for (long long duration; puts("") >= 0 && !fflush(stdout) && scanf("%lld %u", &duration, &turns) == 2;)
		measure(work, duration);
	_Exit(0);
}
