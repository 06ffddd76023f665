// What the generated encoders are made of.
#pragma once

#include "objects.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

enum { HEADER_SIZE = 24 };

// LEAVE_SLOTS is the count by which a method of the output merger leaves slots as they are.
#define LEAVE_SLOTS UINT32_MAX

// changed gives the number of elements that such a count stands for.
ALWAYS_INLINE uint32_t changed(uint32_t count) { return count == LEAVE_SLOTS ? 0 : count; }

// id_of returns the id by which a context's commands may name an object, or 0 for NULL.
ALWAYS_INLINE uint64_t id_of(word o)
{
	if (!o)
		return 0;
	if (__builtin_expect(!NEREID_LOAD(&object(o)->ready), 0))
		nereid_call_go(NEREID_AwaitCreation, o, NULL);
	return object(o)->id;
}

// Each put returns the place after what it wrote.

ALWAYS_INLINE uint8_t *put32(uint8_t *at, uint32_t value) { return (uint8_t *)memcpy(at, &value, 4) + 4; }

ALWAYS_INLINE uint8_t *put64(uint8_t *at, uint64_t value) { return (uint8_t *)memcpy(at, &value, 8) + 8; }

ALWAYS_INLINE uint8_t *put_id(uint8_t *at, word o) { return put64(at, id_of(o)); }

// put_ids spells a NULL array out as empty slots.
ALWAYS_INLINE uint8_t *put_ids(uint8_t *at, word objects, uint32_t count)
{
	const word *each = pointer(objects);

	at = put64(at, count);
	for (uint32_t i = 0; i < count; i++)
		at = put_id(at, each ? each[i] : 0);
	return at;
}

// bytes is the room that the elements of a pointer or an array take.
ALWAYS_INLINE uint32_t bytes(word elements, uint32_t count, uint32_t size) { return elements ? count * size : 0; }

ALWAYS_INLINE uint8_t *put_array(uint8_t *at, const struct nereid_context *c, word elements, uint32_t count, uint32_t size)
{
	const uint64_t present_but_empty = UINT64_MAX;
	const uint8_t *from = pointer(elements);

	if (!from || !count)
		return put64(at, from && c->version > 1 ? present_but_empty : 0);
	at = put64(at, count);
	// Most arrays have one or two elements, for which a call of memcpy costs more than the copy.
	for (uint32_t i = 0; i < count; i++, at += size, from += size) {
		memcpy(at, from, size);
		__asm__("" : "+r"(at));
	}
	return at;
}

ALWAYS_INLINE uint8_t *put_words(uint8_t *at, word words, uint32_t count)
{
	at = put64(at, 4 * count);
	return (uint8_t *)memcpy(at, pointer(words), 4 * count) + 4 * count;
}

// begin writes the header of a command, and returns the place for its body.
ALWAYS_INLINE uint8_t *begin(struct nereid_context *c, word self, uint32_t type, uint64_t id, uint32_t body_size)
{
	uint32_t size = HEADER_SIZE + body_size;

	if (__builtin_expect(c->length + size > NEREID_COMMAND_BYTES, 0))
		nereid_call_go(NEREID_Rewind, self, NULL);
	return put64(put64(put64(c->commands + c->length, type), id), size);
}

ALWAYS_INLINE void finish(struct nereid_context *c, const uint8_t *end) { NEREID_STORE(&c->length, end - c->commands); }

// fits reports whether slots lie within a group. The host refuses a call whose slots do not.
ALWAYS_INLINE bool fits(struct group g, uint32_t start, uint32_t count) { return !count || (uint64_t)start + count <= g.length; }

ALWAYS_INLINE void bind_one(struct nereid_context *c, struct group g, word o)
{
	if (c->state->slots[g.first] != object(o))
		nereid_bind(c, g, 0, 1, (uintptr_t)&o);
}
