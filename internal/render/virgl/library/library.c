#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stddef.h>

#include "_cgo_export.h"
#include "library.h"

typedef struct {
	int version;
	void (*global_fence)(void *cookie, uint32_t fence);
	void *window_system[3];
	int (*open_gpu)(void *cookie);
	void (*context_fence)(void *cookie, uint32_t context, uint32_t ring, uint64_t fence);
	int (*open_server)(void *cookie, uint32_t version);
} callbacks;

static int (*init)(void *cookie, int flags, callbacks *);

#define NV_DEFINE(result, name, parameters, arguments) \
	static result(*name##_entry) parameters; \
	result nv_##name parameters { return name##_entry arguments; }
NV_FUNCTIONS(NV_DEFINE)

const char *nv_load(const char *path)
{
	void *library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
	if (!library || !(init = dlsym(library, "virgl_renderer_init")))
		return dlerror();
#define NV_RESOLVE(result, name, parameters, arguments) \
	if (!(name##_entry = dlsym(library, "virgl_renderer_" #name))) \
		return dlerror();
	NV_FUNCTIONS(NV_RESOLVE)
	return NULL;
}

/* The plugin makes no such fences, but the library wants the callback. */
static void global_fence(void *cookie, uint32_t fence)
{
}

static void context_fence(void *cookie, uint32_t context, uint32_t ring, uint64_t fence)
{
	nereidVirglFence(context, ring, fence);
}

/* The cookie is the render node's path. */
static int open_gpu(void *cookie)
{
	return open(cookie, O_RDWR | O_CLOEXEC);
}

int nv_init(int flags, const char *render_node)
{
	static callbacks table = {.version = 3, .global_fence = global_fence, .context_fence = context_fence};
	if (*render_node)
		table.open_gpu = open_gpu;
	return init((void *)render_node, flags, &table);
}

int nv_copy(uint32_t id, int to_resource, nv_box *box, void *pixels)
{
	uint32_t stride = box->width * 4;
	struct iovec rows = {pixels, (size_t)stride * box->height};
	return (to_resource ? nv_transfer_write_iov : nv_transfer_read_iov)(id, 0, 0, stride, 0, box, 0, &rows, 1);
}
