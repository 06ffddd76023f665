// A stand-in for /dev/udmabuf, to be preloaded on a host that lacks that device. lavapipe wraps a
// whole memfd in each dma-buf, so the memfd itself will do wherever the buffer is only mapped.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/udmabuf.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static void *real_dlsym(void *library, const char *name) {
	void *(*real)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
	return real(library, name);
}

int open64(const char *path, int flags, ...) {
	va_list rest;
	va_start(rest, flags);
	int mode = va_arg(rest, int);
	va_end(rest);
	return strcmp(path, "/dev/udmabuf") ? syscall(SYS_openat, AT_FDCWD, path, flags, mode) : memfd_create("udmabuf", MFD_CLOEXEC);
}

int ioctl(int fd, unsigned long request, void *argument) {
	if ((uint32_t)request == UDMABUF_CREATE)
		return fcntl(((struct udmabuf_create *)argument)->memfd, F_DUPFD_CLOEXEC, 0);
	return syscall(SYS_ioctl, fd, request, argument);
}

// The device sees through a false dma-buf, so virglrenderer is made to call it shared memory.
static int (*real_export)(uint32_t, uint32_t *, int *);

static int export_blob(uint32_t id, uint32_t *kind, int *fd) {
	enum { DMABUF = 1, SHM = 3 };
	int status = real_export(id, kind, fd);
	if (!status && *kind == DMABUF)
		*kind = SHM;
	return status;
}

void *dlsym(void *library, const char *name) {
	if (strcmp(name, "virgl_renderer_resource_export_blob"))
		return real_dlsym(library, name);
	real_export = real_dlsym(library, name);
	return export_blob;
}
