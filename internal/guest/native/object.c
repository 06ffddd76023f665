// Reference counts, the holds of a context's slots, and the lock of ID3D11Multithread.

#include "objects.h"

// step changes the program's references, unless that takes them to or from zero.
static inline word step(word self, int32_t by, uint32_t method)
{
	uint64_t *at = &object(self)->main->counts, counts = NEREID_LOAD(at);

	do {
		if ((uint32_t)counts == 0 || (uint32_t)counts + by == 0)
			return nereid_call(method, self, NULL);
	} while (!__atomic_compare_exchange_n(at, &counts, counts + by, true, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE));
	return (uint32_t)counts + by;
}

word nereid_AddRef(word self) { return step(self, 1, NEREID_AddRef); }

word nereid_Release(word self) { return step(self, -1, NEREID_Release); }

// drop ends a hold. Go ends the last, since that may free the object.
static inline void drop(struct nereid_object *o)
{
	uint64_t counts = NEREID_LOAD(&o->counts);

	do {
		if (counts == NEREID_HOLD) {
			nereid_call_go(NEREID_Drop, (uintptr_t)o, NULL);
			return;
		}
	} while (!__atomic_compare_exchange_n(&o->counts, &counts, counts - NEREID_HOLD, true, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE));
}

// replace rewrites the slots from first to end. Those from start get count objects, and the rest none.
static inline void replace(struct nereid_object **slots, uint32_t first, uint32_t end, uint32_t start, uint32_t count, const word *objects)
{
	// A call may move an object to another slot, so all are held before any is dropped.
	struct nereid_object *before[NEREID_LONGEST_GROUP];
	uint32_t replaced = 0;

	for (uint32_t i = first; i < end; i++) {
		word given = objects && i - start < count ? objects[i - start] : 0;
		struct nereid_object *o = given ? object(given)->main : NULL, *old = slots[i];

		if (o == old)
			continue;
		if (o)
			__atomic_fetch_add(&o->counts, NEREID_HOLD, __ATOMIC_RELAXED);
		if (old)
			before[replaced++] = old;
		slots[i] = o;
	}
	for (uint32_t i = 0; i < replaced; i++)
		drop(before[i]);
}

void nereid_bind(struct nereid_context *c, struct group g, uint32_t start, uint32_t count, word objects)
{
	uint32_t *used = &c->state->used[g.number];

	if (count && *used < start + count)
		*used = start + count;
	replace(c->state->slots + g.first, start, start + count, start, count, pointer(objects));
}

void nereid_bind_only(struct nereid_context *c, struct group g, uint32_t start, uint32_t count, word objects)
{
	uint32_t before = c->state->used[g.number], after = count ? start + count : 0;

	c->state->used[g.number] = after;
	replace(c->state->slots + g.first, 0, before > after ? before : after, start, count, pointer(objects));
}

enum { FREE, HELD, CONTENDED };

// nereid_lock may be called again by the thread that has the lock.
void nereid_lock(struct nereid_context *c)
{
	word thread = nereid_thread();
	uint32_t expected = FREE;

	if (NEREID_LOAD(&c->owner) != thread) {
		if (!__atomic_compare_exchange_n(&c->held, &expected, HELD, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
			while (__atomic_exchange_n(&c->held, CONTENDED, __ATOMIC_ACQUIRE) != FREE)
				nereid_sleep(&c->held, CONTENDED);
		NEREID_STORE(&c->owner, thread);
	}
	c->depth++;
}

void nereid_unlock(struct nereid_context *c)
{
	if (NEREID_LOAD(&c->owner) != nereid_thread() || --c->depth)
		return;
	NEREID_STORE(&c->owner, 0);
	if (__atomic_exchange_n(&c->held, FREE, __ATOMIC_RELEASE) == CONTENDED)
		nereid_wake(&c->held);
}

word nereid_ID3D11Multithread_Enter(word self) { return enter(object(self)->context); }

word nereid_ID3D11Multithread_Leave(word self)
{
	nereid_unlock(object(self)->context);
	return 0;
}

word nereid_ID3D11Multithread_SetMultithreadProtected(word self, word on)
{
	return __atomic_exchange_n(&object(self)->context->is_protected, (uint32_t)on != 0, __ATOMIC_ACQ_REL);
}

word nereid_ID3D11Multithread_GetMultithreadProtected(word self) { return NEREID_LOAD(&object(self)->context->is_protected); }
