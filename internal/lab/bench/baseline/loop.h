// The loop of both C programs. Each draws one frame and prints an empty line. Then, for each line
// "NANOSECONDS TURNS" that it reads, it draws for that long, checks the last picture, and prints
// each frame's time.
#pragma once

#define MUST(call) do { if (FAILED(call)) fail(#call); } while (0)

// A work is one kind of frame. check, if there is one, fails unless the last frame came out right.
// A work with no frame measures the wait for the GPU alone.
struct work {
	const char *name;
	void (*set_up)(void), (*frame)(void), (*check)(void);
};

enum { FRAMES_IN_FLIGHT = 2 };

// The frame being drawn, the number after the work's name, and the last TURNS that was read.
extern unsigned frame, argument, turns;

_Noreturn void fail(const char *what);
// find_work looks WORK[:NUMBER] up in a list that ends with an empty work. It may return NULL.
const struct work *find_work(const struct work *list, const char *given);
// serve takes a function that waits until at most so many frames are unfinished.
_Noreturn void serve(const struct work *work, void (*end_frame)(unsigned unfinished));
