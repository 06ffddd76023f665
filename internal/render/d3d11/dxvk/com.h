// The means for C to call a COM method.
#pragma once

#include <stddef.h>
#include <stdint.h>

// An object travels as an integer, since it is never Go's memory.
typedef uintptr_t object;

// METHOD is the function in a vtable slot, given its result and parameters.
#define METHOD(self, slot, result, ...) ((result (*)(object, ##__VA_ARGS__))(*(void ***)(self))[slot])

enum { SLOT_CHILD_SET_PRIVATE_DATA_INTERFACE = 6 };
