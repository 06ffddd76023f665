// The memory that the C half and Go both use. shared_unsafe.go has the same structs for Go.
//
// Go allocates and frees all of it. Wine's DLL has its own copy of each C variable, so the two
// halves share only what they reach from an object.
#pragma once

#include "native.h"

#ifndef _WIN32
#pragma GCC visibility push(hidden)
#endif

#include "served_gen.h"

struct nereid_context;

// A query is client.Query.
struct nereid_query {
	uint32_t size, version, ended, recorded, flushes;
};

enum nereid_shadow_kind {
	// Go serves all maps.
	NEREID_SHADOW_NONE,
	// data is private memory, of which each Unmap sends a copy.
	NEREID_SHADOW_PRIVATE,
	// The same for the DISCARDs of a larger buffer, of which programs often write only the start. Each
	// Unmap sends what comes before the zeros at its end, and the host fills the rest with zeros.
	NEREID_SHADOW_SPARSE,
	// data is shared memory at blob and offset, which UNMAP names.
	NEREID_SHADOW_SLOT,
	// The same, but the next Map is Go's.
	NEREID_SHADOW_SLOT_ONCE,
	// data is the host's own storage, so there is nothing to send.
	NEREID_SHADOW_DIRECT,
};

// A shadow is a dynamic buffer as one context maps it.
struct nereid_shadow {
	struct nereid_shadow *next;
	uint8_t *data;
	// list is the context's list when it last discarded the buffer. The rest is stale otherwise.
	uint64_t list;
	// unmapped is the place in the context's stream after the last UNMAP of the slot.
	uint64_t unmapped;
	uint32_t context, kind, blob, offset;
	// access is the wire's, for a map that is open.
	uint32_t access;
	// used is what a sparse shadow's last Unmap sent. dense counts those in a row that were not small.
	uint32_t used, dense;
};

#define NEREID_REFERENCE ((uint64_t)1)
#define NEREID_HOLD ((uint64_t)1 << 32)

// An object is what an interface pointer points to.
struct nereid_object {
	void **vtable;
	// main is the first interface pointer of the same COM identity. It has the counts.
	struct nereid_object *main;
	uint64_t id;
	// counts has the program's references and the library's holds. Only Go takes the
	// references to or from zero, and only Go takes the whole word to zero.
	uint64_t counts;
	// ready is 1 once the contexts' ring may name the object. Another ring may be creating it.
	uint32_t ready;
	// size is that of a buffer whose updates C may serve, and otherwise 0. If is_dynamic is set,
	// C may serve its maps too.
	uint32_t size, is_dynamic;
	struct nereid_shadow *shadows;
	// context is the one whose lock the object's methods take.
	struct nereid_context *context;
	struct nereid_query *query;
	uint64_t *feedback;
	uintptr_t handle;
};

enum { NEREID_VERTEX_BUFFERS = 32, NEREID_VIEWPORTS = 16, NEREID_LONGEST_GROUP = 128 };

// A state is what a context has bound. Each slot is a hold on a main object.
struct nereid_state {
	struct nereid_object *slots[NEREID_SLOTS];
	// used is, for each group, the number of slots after which all are empty.
	uint32_t used[NEREID_GROUPS];

	uint32_t strides[NEREID_VERTEX_BUFFERS], offsets[NEREID_VERTEX_BUFFERS];
	uint32_t index_format, index_offset, topology;
	float blend_factor[4];
	uint32_t sample_mask, stencil_reference, predicate_value;
	uint32_t viewport_count, scissor_count;
	// with_uavs is set if the last change of render targets may have met unordered access views.
	uint32_t with_uavs;
	float viewports[NEREID_VIEWPORTS][6];
	int32_t scissors[NEREID_VIEWPORTS][4];
};

enum { NEREID_COMMAND_BYTES = 32 << 10, NEREID_SMALL_BUFFER = 4 << 10, NEREID_SPARSE_BUFFER = 64 << 10, NEREID_SPARSE_BLOCK = 256 };

// A context gathers a device context's commands, in their wire form, until Go copies them to a ring.
struct nereid_context {
	// Only the thread that uses the context adds commands. It then stores length with release
	// order, so that any thread may send what lies before it.
	uint32_t length;
	uint32_t version, deferred;
	uint64_t id;
	struct nereid_state *state;
	// list names the command list that is being recorded. No two contexts or lists share one.
	uint64_t list;
	// start is the place of commands[0] in the stream of all the context's commands, and sent is
	// how far Go has taken that stream. Go stores sent before the host can see those commands.
	uint64_t start, sent;
	uint32_t *flushes;

	// The unused rest of the shared memory that takes copies of small buffers.
	uint8_t *pool;
	uint32_t pool_blob, pool_offset, pool_room;
	// number is the smallest that no other live context has.
	uint32_t number;

	// ID3D11Multithread's lock. held is 0, 1, or 2 if a thread may sleep on it.
	word owner;
	uint32_t is_protected, held, depth;

	uint8_t commands[NEREID_COMMAND_BYTES];
};

#define NEREID_LOAD(at) __atomic_load_n(at, __ATOMIC_ACQUIRE)
#define NEREID_STORE(at, value) __atomic_store_n(at, value, __ATOMIC_RELEASE)

static inline void *pointer(word w) { return (void *)(uintptr_t)w; }

static inline struct nereid_object *object(word w) { return pointer(w); }

void nereid_lock(struct nereid_context *c);
void nereid_unlock(struct nereid_context *c);

// A group is a range of a state's slots.
struct group {
	uint16_t number, first, length;
};

// nereid_bind puts count objects into a group's slots from start. NULL for the objects empties them.
// It must follow the command that does the same on the host, which a release must not overtake.
void nereid_bind(struct nereid_context *c, struct group g, uint32_t start, uint32_t count, word objects);
// nereid_bind_only also empties the group's other slots.
void nereid_bind_only(struct nereid_context *c, struct group g, uint32_t start, uint32_t count, word objects);

#ifndef _WIN32
#pragma GCC visibility pop
#endif

// enter takes the context's lock if the program has asked for it, and leave takes enter's result.
static inline bool enter(struct nereid_context *c)
{
	if (__builtin_expect(!NEREID_LOAD(&c->is_protected), 1))
		return false;
	nereid_lock(c);
	return true;
}

static inline void leave(struct nereid_context *c, bool locked)
{
	if (__builtin_expect(locked, 0))
		nereid_unlock(c);
}
