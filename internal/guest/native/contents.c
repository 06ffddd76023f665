// The maps and updates of buffers that come between draws, and the results of queries.
// Go takes any call that is not of the plainest kind.

#include "encode.h"

// The wire's numbers.
enum {
	TYPE_UPDATE = 0x00030000,
	TYPE_UNMAP = 0x00030002,
	ACCESS_DISCARD = 2 | 4,
	ACCESS_NO_OVERWRITE = 2 | 8,
	QUERY_READY = 1,
};

// Direct3D's numbers and structs.
enum { MAP_WRITE_DISCARD = 4, MAP_WRITE_NO_OVERWRITE = 5 };

struct mapped {
	void *data;
	uint32_t row_pitch, depth_pitch;
};

struct box {
	uint32_t left, top, front, right, bottom, back;
};

ALWAYS_INLINE struct nereid_shadow *shadow_of(const struct nereid_context *c, word self, word buffer, uint32_t subresource)
{
	if (!buffer || subresource || !object(buffer)->is_dynamic)
		return NULL;
	for (struct nereid_shadow *s = NEREID_LOAD(&object(buffer)->shadows); s; s = s->next)
		if (s->context == c->number)
			return s;
	return pointer(nereid_call_go(NEREID_AddShadow, self, &buffer));
}

ALWAYS_INLINE bool map(const struct nereid_context *c, struct nereid_shadow *s, uint32_t how)
{
	if (how == MAP_WRITE_DISCARD && s->kind == NEREID_SHADOW_PRIVATE) {
		s->access = ACCESS_DISCARD, s->list = c->list;
		return true;
	}
	if (s->kind == NEREID_SHADOW_SPARSE) {
		// A buffer that is appended to, or always filled, is better off in a slot, which Go then gives it.
		if (how != MAP_WRITE_DISCARD || s->dense == 4)
			return false;
		memset(s->data, 0, s->used);
		s->access = ACCESS_DISCARD, s->list = c->list;
		return true;
	}
	if (how != MAP_WRITE_NO_OVERWRITE || s->list != c->list || s->kind == NEREID_SHADOW_NONE || s->kind == NEREID_SHADOW_SLOT_ONCE)
		return false;
	// A DISCARD that is still open stays one.
	if (!s->access)
		s->access = ACCESS_NO_OVERWRITE;
	return true;
}

word nereid_ID3D11DeviceContext_Map(word self, word resource, word subresource, word how, word flags, word out)
{
	struct nereid_context *c = object(self)->context;
	bool locked = enter(c);
	struct nereid_shadow *s = shadow_of(c, self, resource, subresource);
	word result = 0;

	if (s && out && !(uint32_t)flags && map(c, s, how))
		*(struct mapped *)pointer(out) = (struct mapped){s->data, object(resource)->size, object(resource)->size};
	else
		result = nereid_call(NEREID_ID3D11DeviceContext_Map, self, (word[]){resource, subresource, how, flags, out});
	leave(c, locked);
	return result;
}

ALWAYS_INLINE void send_unmap(struct nereid_context *c, word self, const struct nereid_object *buffer, uint32_t size, uint32_t access, uint32_t blob, uint32_t offset)
{
	uint8_t *at = begin(c, self, TYPE_UNMAP, 0, 56);

	at = put_id(put64(at, c->id), (uintptr_t)buffer);
	at = put32(put32(at, 0), blob);
	at = put64(put64(put64(at, 0), 0), size);
	finish(c, put32(put32(at, access), offset));
}

ALWAYS_INLINE void unmap_private(struct nereid_context *c, word self, const struct nereid_object *buffer, const struct nereid_shadow *s, uint32_t size)
{
	enum { ALIGNMENT = 16 };
	uint32_t room = (size + ALIGNMENT - 1) & -ALIGNMENT;

	// Go gives no room once the device is lost.
	if (room > c->pool_room && (nereid_call_go(NEREID_Refill, self, NULL), room > c->pool_room))
		return;
	memcpy(c->pool, s->data, size);
	send_unmap(c, self, buffer, size, s->access, c->pool_blob, c->pool_offset);
	c->pool += room, c->pool_offset += room, c->pool_room -= room;
}

static void unmap_sparse(struct nereid_context *c, word self, const struct nereid_object *buffer, struct nereid_shadow *s)
{
	typedef uint64_t lane __attribute__((vector_size(16)));
	enum { BLOCK = NEREID_SPARSE_BLOCK };
	uint32_t blocks = (buffer->size + BLOCK - 1) / BLOCK;

	// The shadow has room for whole blocks.
	for (; blocks > 1; blocks--) {
		const lane *block = (const lane *)(s->data + (blocks - 1) * BLOCK);
		lane bits = {0};

#pragma GCC unroll 16
		for (size_t i = 0; i < BLOCK / sizeof bits; i++)
			bits |= block[i];
		if (bits[0] | bits[1])
			break;
	}
	s->used = blocks * BLOCK < buffer->size ? blocks * BLOCK : buffer->size;
	s->dense = s->used > NEREID_SMALL_BUFFER ? s->dense + 1 : 0;
	unmap_private(c, self, buffer, s, s->used);
}

ALWAYS_INLINE void unmap_slot(struct nereid_context *c, word self, const struct nereid_object *buffer, struct nereid_shadow *s)
{
	// The host copies the whole slot when it executes an UNMAP. One that Go has yet to send will
	// therefore carry this append too. The fence orders the program's writes before the look at sent.
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	if (s->access == ACCESS_NO_OVERWRITE && s->unmapped > NEREID_LOAD(&c->sent))
		return;
	send_unmap(c, self, buffer, buffer->size, s->access, s->blob, s->offset);
	s->unmapped = c->start + c->length;
}

word nereid_ID3D11DeviceContext_Unmap(word self, word resource, word subresource)
{
	struct nereid_context *c = object(self)->context;
	bool locked = enter(c);
	struct nereid_shadow *s = shadow_of(c, self, resource, subresource);

	if (!s || !s->access || s->list != c->list) {
		nereid_call(NEREID_ID3D11DeviceContext_Unmap, self, (word[]){resource, subresource});
	} else {
		if (s->kind == NEREID_SHADOW_PRIVATE)
			unmap_private(c, self, object(resource), s, object(resource)->size);
		else if (s->kind == NEREID_SHADOW_SPARSE)
			unmap_sparse(c, self, object(resource), s);
		else if (s->kind != NEREID_SHADOW_DIRECT)
			unmap_slot(c, self, object(resource), s);
		s->access = 0;
	}
	leave(c, locked);
	return 0;
}

// update reports whether it has sent the update of a small part of a buffer.
ALWAYS_INLINE bool update(struct nereid_context *c, word self, word resource, uint32_t subresource, const struct box *box, word data)
{
	const struct nereid_object *buffer = object(resource);

	if (!buffer || subresource || !data)
		return false;
	if (box && (box->left >= box->right || box->right > buffer->size || box->top || box->front || box->bottom != 1 || box->back != 1))
		return false;
	uint32_t size = box ? box->right - box->left : buffer->size, padded = (size + 7) & -8;
	if (size == 0 || size > NEREID_SMALL_BUFFER)
		return false;

	uint8_t *at = begin(c, self, TYPE_UPDATE, id_of(resource), (c->version > 1 ? 56 : 48) + padded);
	at = put32(put32(put32(put32(put32(at, 0), size), size), size), box != NULL);
	memcpy(at, box ? box : &(struct box){0}, sizeof(*box));
	at = put32(at + sizeof(*box), 0);
	if (c->version > 1)
		at = put64(at, c->deferred ? c->id : 0);
	put64(at + padded - 8, 0);
	memcpy(at, pointer(data), size);
	finish(c, at + padded);
	return true;
}

word nereid_ID3D11DeviceContext_UpdateSubresource(word self, word resource, word subresource, word box, word data, word row_pitch, word depth_pitch)
{
	struct nereid_context *c = object(self)->context;
	bool locked = enter(c);

	if (!update(c, self, resource, subresource, pointer(box), data))
		nereid_call(NEREID_ID3D11DeviceContext_UpdateSubresource, self, (word[]){resource, subresource, box, data, row_pitch, depth_pitch});
	leave(c, locked);
	return 0;
}

// The copy flags are hints that the wire lacks.
word nereid_ID3D11DeviceContext1_UpdateSubresource1(word self, word resource, word subresource, word box, word data, word row_pitch, word depth_pitch, word flags)
{
	return nereid_ID3D11DeviceContext_UpdateSubresource(self, resource, subresource, box, data, row_pitch, depth_pitch);
}

// read_result is the part of client.Context.GetData that finds the result in the feedback slot.
ALWAYS_INLINE bool read_result(const struct nereid_context *c, const struct nereid_object *o, word data, uint32_t size)
{
	const struct nereid_query *q = o ? o->query : NULL;

	if (!q || c->deferred || !q->ended || NEREID_LOAD(&q->recorded) || (size && (size != q->size || !data)))
		return false;
	if (NEREID_LOAD(o->feedback) != ((uint64_t)q->version << 32 | QUERY_READY))
		return false;
	if (size)
		memcpy(pointer(data), o->feedback + 1, size);
	return true;
}

word nereid_ID3D11DeviceContext_GetData(word self, word query, word data, word size, word flags)
{
	struct nereid_context *c = object(self)->context;
	bool locked = enter(c);
	word result = 0;

	if (!read_result(c, object(query), data, size))
		result = nereid_call(NEREID_ID3D11DeviceContext_GetData, self, (word[]){query, data, size, flags});
	leave(c, locked);
	return result;
}
