// What process.c and wake.c share with each other and with Go.
#pragma once

#include <stdbool.h>
#include <stdint.h>

void nereid_set_program(char *path);

// nereid_let_threads_spin is LetThreadsSpin, in nanoseconds.
void nereid_let_threads_spin(int64_t limit, int64_t period);

// nereid_is_in_dxvk reports whether the code at an address is DXVK's. It is slow.
bool nereid_is_in_dxvk(const void *address);

// nereid_thread_named is for a thread that has taken a name.
void nereid_thread_named(const char *name);
