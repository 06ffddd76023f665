/* The part of virglrenderer's public, stable interface that the plugin uses.
 * It is declared here so that the build needs no development package. */
#ifndef NEREID_VIRGL_LIBRARY_H
#define NEREID_VIRGL_LIBRARY_H

#include <stdint.h>
#include <sys/uio.h>

typedef struct {
	uint32_t id, target, format, bind, width, height, depth, layers, last_level, samples, flags;
} nv_resource;

typedef struct {
	uint32_t id, format, width, height, depth, flags, texture, stride;
	int fourcc, fd;
} nv_info;

typedef struct {
	uint32_t id, context, memory, flags;
	uint64_t blob_id, size;
	const struct iovec *ranges;
	uint32_t range_count;
} nv_blob;

typedef struct {
	uint32_t x, y, z, width, height, depth;
} nv_box;

/* X(result, name after "virgl_renderer_", parameters, arguments) */
#define NV_FUNCTIONS(X) \
	X(void, poll, (void), ()) \
	X(int, get_poll_fd, (void), ()) \
	X(void, force_ctx_0, (void), ()) \
	X(void, get_cap_set, (uint32_t set, uint32_t *version, uint32_t *size), (set, version, size)) \
	X(void, fill_caps, (uint32_t set, uint32_t version, void *caps), (set, version, caps)) \
	X(int, context_create_with_flags, (uint32_t id, uint32_t capset, uint32_t n, const char *name), (id, capset, n, name)) \
	X(void, context_destroy, (uint32_t id), (id)) \
	X(void, ctx_attach_resource, (int context, int id), (context, id)) \
	X(void, ctx_detach_resource, (int context, int id), (context, id)) \
	X(int, submit_cmd, (void *words, int context, int n), (words, context, n)) \
	X(int, context_create_fence, (uint32_t context, uint32_t flags, uint32_t ring, uint64_t fence), (context, flags, ring, fence)) \
	X(int, resource_create, (nv_resource *r, struct iovec *ranges, uint32_t n), (r, ranges, n)) \
	X(int, resource_create_blob, (const nv_blob *b), (b)) \
	X(int, resource_export_blob, (uint32_t id, uint32_t *kind, int *fd), (id, kind, fd)) \
	X(int, resource_get_map_info, (uint32_t id, uint32_t *info), (id, info)) \
	X(int, resource_get_info, (int id, nv_info *info), (id, info)) \
	X(int, resource_attach_iov, (int id, struct iovec *ranges, int n), (id, ranges, n)) \
	X(void, resource_detach_iov, (int id, struct iovec **ranges, int *n), (id, ranges, n)) \
	X(void, resource_unref, (uint32_t id), (id)) \
	X(int, transfer_read_iov, NV_TRANSFER_PARAMETERS, NV_TRANSFER_ARGUMENTS) \
	X(int, transfer_write_iov, NV_TRANSFER_PARAMETERS, NV_TRANSFER_ARGUMENTS)

#define NV_TRANSFER_PARAMETERS (uint32_t id, uint32_t context, uint32_t level, uint32_t stride, \
	uint32_t layer_stride, nv_box *box, uint64_t offset, struct iovec *ranges, int n)
#define NV_TRANSFER_ARGUMENTS (id, context, level, stride, layer_stride, box, offset, ranges, n)

#define NV_DECLARE(result, name, parameters, arguments) result nv_##name parameters;
NV_FUNCTIONS(NV_DECLARE)

/* nv_load returns NULL, or why the library cannot be used. */
const char *nv_load(const char *path);
/* nv_init takes the GPU from render_node, unless that is empty. */
int nv_init(int flags, const char *render_node);
/* nv_copy moves a rectangle between level 0 of a resource and tight rows of 32-bit pixels. */
int nv_copy(uint32_t id, int to_resource, nv_box *box, void *pixels);

#endif
