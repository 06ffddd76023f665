// The calls that nereid.dll makes into nereid.so. Both compilers lay these structs out alike.
#pragma once

#include <stdint.h>

// The order is that of the table in entry.c. Each call takes a pointer to the struct named here.
enum nereid_unix_call {
	NEREID_UNIX_START,      // nereid_start
	NEREID_UNIX_METHOD,     // nereid_frame, of native.h
	NEREID_UNIX_NEW_OUTPUT, // uint64_t, which receives the object
	NEREID_UNIX_SET_WINDOW, // nereid_window
	NEREID_UNIX_TAKE_JOB,   // nereid_worker
};

// A call returns this if it used a bad pointer. It is STATUS_ACCESS_VIOLATION.
#define NEREID_UNIX_FAULT 0xc0000005u

// A job is work that only a thread of Wine's can do.
struct nereid_job {
	enum { NEREID_JOB_NONE, NEREID_JOB_SET_EVENT, NEREID_JOB_CLOSE_EVENT, NEREID_JOB_SHOW } kind;
	// A picture has rows of BGRA pixels. pixels is 0 for a frame that is not to be shown.
	uint32_t width, height, pitch;
	uint64_t pixels;
	// target is the event's handle, or what nereid_window named.
	uint64_t target;
};

// A worker is a thread that does one job after another. To take a job is to finish the last one.
struct nereid_worker {
	// Jobs arrive in one pipe. A byte in the other says that a picture is no longer needed.
	int32_t jobs, shown;
	struct nereid_job job;
};

struct nereid_start {
	void *vtables;
	const char *program;
	// The call sets these.
	struct nereid_worker events, pictures;
};

struct nereid_window {
	uint64_t chain, target, refresh_nanoseconds;
};
