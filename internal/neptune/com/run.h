#pragma once

#include <stddef.h>
#include <stdint.h>

enum { NEREID_SHORT, NEREID_LONG, NEREID_FLOATS, NEREID_FLOAT_RESULT, NEREID_WRITE, NEREID_AHEAD };
enum { NEREID_MICROSOFT = 1 << 7 };

// Makes the calls of a batch and returns the result of the last.
uint64_t nereid_com_run(const uint64_t *record, size_t words, volatile uint32_t *running);

// Room for any record of a plain call.
typedef struct {
	uint64_t words[15];
} nereid_com_record;

// Makes one call. Go would put a record that it passes by address on its heap.
uint64_t nereid_com_call(nereid_com_record record);
