// What the encoders of some methods keep in the guest, besides the objects that they bind.
//
// Each function takes the method's arguments once its command is written, and reports whether the
// encoder is to bind the method's objects. They change the state as DXVK changes the host's.
#pragma once

#include "encode.h"

ALWAYS_INLINE bool keep_IASetVertexBuffers(struct nereid_context *c, uint32_t start, uint32_t count, word buffers, word strides, word offsets)
{
	const uint32_t *each_stride = pointer(strides), *each_offset = pointer(offsets);

	for (uint32_t i = 0; i < count; i++) {
		c->state->strides[start + i] = each_stride ? each_stride[i] : 0;
		c->state->offsets[start + i] = each_offset ? each_offset[i] : 0;
	}
	return true;
}

ALWAYS_INLINE bool keep_IASetIndexBuffer(struct nereid_context *c, word buffer, uint32_t format, uint32_t offset)
{
	c->state->index_format = format, c->state->index_offset = offset;
	return true;
}

ALWAYS_INLINE bool keep_IASetPrimitiveTopology(struct nereid_context *c, uint32_t topology)
{
	enum { LAST_TOPOLOGY = 64 };

	if (topology <= LAST_TOPOLOGY)
		c->state->topology = topology;
	return true;
}

ALWAYS_INLINE bool keep_OMSetBlendState(struct nereid_context *c, word state, word factor, uint32_t sample_mask)
{
	if (factor)
		memcpy(c->state->blend_factor, pointer(factor), sizeof(c->state->blend_factor));
	c->state->sample_mask = sample_mask;
	return true;
}

ALWAYS_INLINE bool keep_OMSetDepthStencilState(struct nereid_context *c, word state, uint32_t reference)
{
	c->state->stencil_reference = reference & 0xff;
	return true;
}

ALWAYS_INLINE bool keep_SetPredication(struct nereid_context *c, word predicate, uint32_t value)
{
	c->state->predicate_value = value;
	return true;
}

ALWAYS_INLINE bool keep_RSSetViewports(struct nereid_context *c, uint32_t count, word viewports)
{
	enum { WIDTH = 2, HEIGHT, NEAREST, FARTHEST };
	const float (*v)[6] = pointer(viewports);

	if (count > NEREID_VIEWPORTS || (count && !v))
		return false;
	for (uint32_t i = 0; i < count; i++)
		if (!(v[i][WIDTH] >= 0 && v[i][HEIGHT] >= 0 && v[i][NEAREST] >= 0 && v[i][NEAREST] <= v[i][FARTHEST] && v[i][FARTHEST] <= 1))
			return false;
	for (uint32_t i = 0; i < count; i++)
		memcpy(c->state->viewports[i], v[i], sizeof(v[i]));
	c->state->viewport_count = count;
	return true;
}

ALWAYS_INLINE bool keep_RSSetScissorRects(struct nereid_context *c, uint32_t count, word rects)
{
	enum { LEFT, TOP, RIGHT, BOTTOM };
	const int32_t (*r)[4] = pointer(rects);

	if (count > NEREID_VIEWPORTS || (count && !r))
		return false;
	for (uint32_t i = 0; i < count; i++)
		if (r[i][LEFT] <= r[i][RIGHT] && r[i][TOP] <= r[i][BOTTOM])
			memcpy(c->state->scissors[i], r[i], sizeof(r[i]));
	c->state->scissor_count = count;
	return true;
}

ALWAYS_INLINE bool keep_OMSetRenderTargets(struct nereid_context *c, uint32_t count, word targets, word depth)
{
	nereid_bind_only(c, GROUP_OMUnorderedAccessViews, 0, 0, 0);
	c->state->with_uavs = false;
	return true;
}

// This one binds by itself, since either count may ask to leave its slots as they are.
ALWAYS_INLINE bool keep_OMSetRenderTargetsAndUnorderedAccessViews(
	struct nereid_context *c, uint32_t target_count, word targets, word depth, uint32_t start, uint32_t count, word uavs, word counters)
{
	if (target_count != LEAVE_SLOTS) {
		nereid_bind_only(c, GROUP_OMRenderTargetViews, 0, target_count, targets);
		bind_one(c, GROUP_OMDepthStencilView, depth);
		c->state->with_uavs = false;
	}
	if (count != LEAVE_SLOTS) {
		nereid_bind_only(c, GROUP_OMUnorderedAccessViews, start, count, uavs);
		c->state->with_uavs |= count != 0;
	}
	return false;
}

// keep_SetConstantBuffers1 serves every shader stage.
ALWAYS_INLINE bool keep_SetConstantBuffers1(struct nereid_context *c, uint32_t start, uint32_t count, word buffers, word firsts, word sizes)
{
	enum { CONSTANTS_IN_STEP = 16, MAX_CONSTANTS = 4096 };
	const uint32_t *first = pointer(firsts), *size = pointer(sizes);

	for (uint32_t i = 0; i < count; i++)
		if ((first && first[i] % CONSTANTS_IN_STEP) || (size && size[i] > MAX_CONSTANTS))
			return false;
	return true;
}

// followed returns a query's main object if the context is to keep its feedback slot up.
// It and the next two are the methods of client.Context with the same names.
ALWAYS_INLINE struct nereid_object *followed(const struct nereid_context *c, word query)
{
	struct nereid_object *o = query ? object(query)->main : NULL;

	if (!o || !o->query)
		return NULL;
	if (c->deferred)
		NEREID_STORE(&o->query->recorded, 1);
	return c->deferred ? NULL : o;
}

ALWAYS_INLINE bool keep_Begin(struct nereid_context *c, word query)
{
	struct nereid_object *o = followed(c, query);

	if (o)
		o->query->ended = 0;
	return true;
}

ALWAYS_INLINE bool keep_End(struct nereid_context *c, word query)
{
	struct nereid_object *o = followed(c, query);

	if (o) {
		// The slot keeps the last result, whose version is now stale.
		o->query->version++;
		o->query->flushes = *c->flushes;
		o->query->ended = 1;
	}
	return true;
}
