// The way into Go, and back with its requests.

#include "objects.h"

enum { SLOT_ADD_REF = 1, SLOT_RELEASE = 2 };

static void call_program(word object, int slot)
{
	uint32_t (*const *vtable)(word) = *(void **)(uintptr_t)object;

	vtable[slot](object);
}

static void perform(const struct nereid_request *request)
{
	switch (request->kind) {
	case NEREID_REQUEST_ADD_REF:
		call_program(request->args[0], SLOT_ADD_REF);
		break;
	case NEREID_REQUEST_RELEASE:
		call_program(request->args[0], SLOT_RELEASE);
		break;
	default:
		nereid_perform(request);
	}
}

// lock_of returns the context whose lock a call takes if the program has asked for that.
static struct nereid_context *lock_of(uint32_t method, word self)
{
	return self && method > NEREID_Release && method < NEREID_TakeRequests ? object(self)->context : NULL;
}

word nereid_call_go(uint32_t method, word self, word *args)
{
	struct nereid_context *context = lock_of(method, self);
	bool locked = context && enter(context);
	struct nereid_frame frame;

	frame.method = method, frame.self = self, frame.args = args, frame.thread = nereid_thread();
	nereid_cross(&frame);
	leave(context, locked);
	word result = frame.result;
	for (;;) {
		for (word i = 0; i < frame.request_count; i++)
			perform(&frame.requests[i]);
		if (frame.request_count < NEREID_MAX_REQUESTS)
			return result;
		frame.method = NEREID_TakeRequests, frame.self = 0;
		nereid_cross(&frame);
	}
}
