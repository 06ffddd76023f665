#pragma once

#include "calls.h"

#pragma GCC visibility push(hidden)

// nereid_share_signals comes before the first call into Go, on the thread that loaded the library.
void nereid_share_signals(void);
// These two surround each call into Go. frame is an address in the caller's stack frame.
void nereid_enter_go(void *frame);
void nereid_leave_go(void);
// nereid_duplicate_handle returns 0 for a bad handle. Only a thread of Wine's may call it.
uint64_t nereid_duplicate_handle(uint64_t handle);

#pragma GCC visibility pop
