// What the generated thunks and the Go side share.
#pragma once

#include <stdint.h>
#include <string.h>

// A word is one integer argument or result. The bits above its declared type are undefined.
typedef uint64_t word;

word nereidCall(uint32_t method, word self, word *args);

// By the interface's id on the wire.
__attribute__((visibility("hidden"))) extern const void *const nereid_vtables[256];

static inline word float_word(float f)
{
	uint32_t bits;

	memcpy(&bits, &f, sizeof(f));
	return bits;
}

static inline float word_float(word w)
{
	uint32_t bits = w;
	float f;

	memcpy(&f, &bits, sizeof(f));
	return f;
}
