// DXVK expects to run inside the game's own process. These functions take the
// place of the C library's, to make up for its running in a sandboxed renderer.
#define _GNU_SOURCE
#include "process.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/types.h>

static char *_Atomic program;

void nereid_set_program(char *path) { program = path; }

bool nereid_is_in_dxvk(const void *address) {
	Dl_info info;
	return dladdr(address, &info) && info.dli_fname && strstr(info.dli_fname, "libdxvk_");
}

// DXVK picks its fixes for a game by the path of the executable. Vulkan drivers
// still get the true one.
ssize_t readlink(const char *path, char *target, size_t size) {
	const char *name = program;
	if (name && !strcmp(path, "/proc/self/exe") && nereid_is_in_dxvk(__builtin_return_address(0))) {
		size = strnlen(name, size);
		memcpy(target, name, size);
		return size;
	}
	ssize_t (*next)(const char *, char *, size_t) = dlsym(RTLD_NEXT, "readlink");
	return next(path, target, size);
}

// DXVK lowers the priority of its shader compilers from another thread. The sandbox
// forbids that, or a renderer could slow any process of its user. So each compiler
// lowers its own as it takes its name. DXVK would choose SCHED_IDLE, but a draw can
// wait for a compiler, and under that policy busy virtual CPUs starve it for seconds.
int pthread_setname_np(pthread_t thread, const char *name) {
	enum { COMPILER_NICENESS = 10 };
	static const char compiler[] = "dxvk-shader-";
	if (pthread_equal(thread, pthread_self())) {
		if (!strncmp(name, compiler, sizeof compiler - 1))
			setpriority(PRIO_PROCESS, 0, COMPILER_NICENESS);
		nereid_thread_named(name);
	}
	int (*next)(pthread_t, const char *) = dlsym(RTLD_NEXT, "pthread_setname_np");
	return next(thread, name);
}
