#pragma once

#include <stddef.h>
#include <stdint.h>

enum { NEREID_SHORT, NEREID_LONG, NEREID_FLOATS, NEREID_FLOAT_RESULT, NEREID_WRITE, NEREID_AHEAD };
enum { NEREID_MICROSOFT = 1 << 7 };

// Makes the calls of a batch and returns the result of the last.
uint64_t nereid_com_run(const uint64_t *record, size_t words, volatile uint32_t *running);
