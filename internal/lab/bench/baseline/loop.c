#include "loop.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

unsigned frame, argument, turns = 1;

void fail(const char *what) {
	fprintf(stderr, "nereid-baseline: failed: %s\n", what);
	_Exit(1);
}

static long long now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000ll + t.tv_nsec;
}

static void measure(const struct work *work, void (*end_frame)(unsigned), long long duration) {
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

const struct work *find_work(const struct work *list, const char *given) {
	char name[32] = "";
	sscanf(given, "%31[^:]:%u", name, &argument);
	while (list->name && strcmp(list->name, name))
		list++;
	return list->name ? list : NULL;
}

void serve(const struct work *work, void (*end_frame)(unsigned)) {
	work->set_up();
	if (work->frame)
		work->frame();
	end_frame(0);
	for (long long duration; puts("") >= 0 && !fflush(stdout) && scanf("%lld %u", &duration, &turns) == 2;)
		measure(work, end_frame, duration);
	_Exit(0);
}
