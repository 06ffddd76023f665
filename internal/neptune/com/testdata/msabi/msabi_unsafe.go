// Package msabi is a COM object whose methods have Microsoft's calling convention.
package msabi

/*
#include <stdint.h>

#define METHOD static __attribute__((ms_abi)) uint64_t

METHOD digits(void *self, uint64_t a, uint32_t b, uint64_t c, uint32_t d, uint64_t e, uint64_t f, uint64_t g) {
	return (((((a * 10 + b) * 10 + c) * 10 + d) * 10 + e) * 10 + f) * 10 + g;
}

METHOD mixed(void *self, float a, uint32_t b, float c, float d) { return ((a * 10 + b) * 10 + c) * 10 + d; }

static void *vtable[] = {digits, mixed}, *object = vtable;

static uintptr_t address(void) { return (uintptr_t)&object; }
*/
import "C"

// Object returns the object. Each method returns the number whose decimal digits are its
// arguments: slot 0 takes seven integers, and slot 1 a float, an integer and two floats.
func Object() uint64 { return uint64(C.address()) }
