// The boundary between the library's C half and its Go half.
//
// The C half is every C file of this folder whose name does not end in _linux.c. It is what a
// program calls. It needs no operating system, and compiles with a Linux compiler for the System V
// convention and with mingw for Microsoft's. A front joins it to a system: front_linux.c for
// libnereid-d3d11.so, and the DLLs' own files for Wine.
//
// Go never calls the program's code, which may be Windows code. It hands requests back instead.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "methods_gen.h"

#ifndef _WIN32
#pragma GCC visibility push(hidden)
#endif

// A word is one integer argument or result. The bits above its declared type are undefined.
typedef uint64_t word;

enum nereid_request_kind {
	// The first word is a COM object of the program's.
	NEREID_REQUEST_ADD_REF,
	NEREID_REQUEST_RELEASE,
	// A front numbers its own kinds from here, such as those that signal an event or show an image.
	NEREID_REQUEST_OF_FRONT,
};

// A request is work that Go leaves to the thread that called it.
struct nereid_request {
	word kind;
	word args[3];
};

enum { NEREID_MAX_REQUESTS = 4 };

// A frame is one call into Go.
struct nereid_frame {
	// method is one of methods_gen.h. self is 0 for a function.
	word method, self;
	word *args;
	// thread is nereid_thread() of the caller.
	word thread;

	// Go sets the rest. If it fills all of requests, it may have more.
	word result, request_count;
	struct nereid_request requests[NEREID_MAX_REQUESTS];
};

// What the C half gives a front.

// nereid_vtables has each interface's vtable, by the interface's id on the wire.
// A front may replace slots before its first call, and then gives Go's variable vtables the address.
extern void *nereid_vtables[256];
// nereid_call_go makes a call in Go, and then carries out the requests that Go handed back.
word nereid_call_go(uint32_t method, word self, word *args);

// What a front gives the C half.

// nereid_call is where each call goes that C does not serve by itself. A front may serve it,
// or change its arguments and results. It passes the others to nereid_call_go. AddRef and Release
// come here only when they may take the program's references to or from zero.
word nereid_call(uint32_t method, word self, word *args);
// nereid_cross passes a frame to nereidCall, which is Go's entry, on the same thread.
void nereid_cross(struct nereid_frame *frame);
// nereid_perform carries out a request of one of the front's own kinds.
void nereid_perform(const struct nereid_request *request);
// nereid_thread is not 0, and differs between any two live threads. It must be cheap.
word nereid_thread(void);
// nereid_sleep returns when *at may no longer hold value. nereid_wake ends the sleep of one thread.
void nereid_sleep(uint32_t *at, uint32_t value);
void nereid_wake(uint32_t *at);

#ifndef _WIN32
#pragma GCC visibility pop
#endif

static inline word float_word(float f)
{
	uint32_t bits;

	memcpy(&bits, &f, sizeof(f));
	return bits;
}

static inline float word_float(word w)
{
	uint32_t bits = w;
	float f;

	memcpy(&f, &bits, sizeof(f));
	return f;
}
