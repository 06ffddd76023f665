// The front of libnereid-d3d11.so, in which the program and Go share one calling convention.

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "native.h"

void nereidCall(struct nereid_frame *frame);

word nereid_call(uint32_t method, word self, word *args) { return nereid_call_go(method, self, args); }

void nereid_cross(struct nereid_frame *frame) { nereidCall(frame); }

// This front has no requests of its own: Go writes to an eventfd and scans out by itself.
void nereid_perform(const struct nereid_request *request) { __builtin_trap(); }

word nereid_thread(void) { return (uintptr_t)__builtin_thread_pointer(); }

void nereid_sleep(uint32_t *at, uint32_t value) { syscall(SYS_futex, at, FUTEX_WAIT_PRIVATE, value, NULL); }

void nereid_wake(uint32_t *at) { syscall(SYS_futex, at, FUTEX_WAKE_PRIVATE, 1); }
