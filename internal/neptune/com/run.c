// The loop that makes a batch's calls. Package batch describes the format.

#include <string.h>

#include "run.h"

typedef uint64_t w;

typedef w (*short_fn)(void *, w, w, w, w, w);
typedef w (*long_fn)(void *, w, w, w, w, w, w, w, w, w, w, w, w, w);
typedef w (*floats_fn)(void *, w, w, w, w, w, float, float);
typedef float (*float_result_fn)(void *, w, w, w, w, w);

enum { MAP_WRITE_DISCARD = 4 };

struct mapped_subresource {
	void *data;
	uint32_t row_pitch, depth_pitch;
};

static inline void *method(void *object, unsigned slot)
{
	return (*(void ***)object)[slot];
}

// Unmap is the slot after Map. A buffer's row pitch is its size.
static w map_and_write(void *context, unsigned map_slot, const w *a)
{
	struct mapped_subresource mapped = {0};
	int32_t status = ((short_fn)method(context, map_slot))(context, a[0], a[1], a[2], 0, (w)&mapped);
	if (status < 0)
		return (uint32_t)status;
	if (mapped.data) {
		memcpy(mapped.data, (const void *)a[3], a[4]);
		if (mapped.row_pitch > a[4] && a[2] == MAP_WRITE_DISCARD)
			memset((char *)mapped.data + a[4], 0, mapped.row_pitch - a[4]);
	}
	((short_fn)method(context, map_slot + 1))(context, a[0], a[1], 0, 0, 0);
	return 0;
}

#ifdef __x86_64__
typedef w (__attribute__((ms_abi)) *microsoft_fn)(void *, ...);

// The first three arguments go in registers. A double that is passed to a variadic
// function is put in both the integer and the floating-point register of its place,
// so the method finds it whichever type it declares.
static __attribute__((noinline)) w call_microsoft(void *fn, void *object, const w *a)
{
	double d[3];

	memcpy(d, a, sizeof d);
	return ((microsoft_fn)fn)(object, d[0], d[1], d[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11],
				  a[12]);
}
#endif

static __attribute__((noinline)) w call_rare(unsigned shape, void *object, unsigned slot, const w *a)
{
	void *fn = method(object, slot);
	float f[2] = {0};
	w bits;

#ifdef __x86_64__
	if (shape & NEREID_MICROSOFT)
		return call_microsoft(fn, object, a);
#endif
	switch (shape & ~NEREID_MICROSOFT) {
	case NEREID_SHORT:
	case NEREID_LONG:
		return ((long_fn)fn)(object, a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10],
				     a[11], a[12]);
	case NEREID_FLOATS:
		memcpy(f, a, sizeof f);
		return ((floats_fn)fn)(object, a[1], a[2], a[3], a[4], a[5], f[0], f[1]);
	case NEREID_FLOAT_RESULT:
		f[0] = ((float_result_fn)fn)(object, a[0], a[1], a[2], a[3], a[4]);
		memcpy(&bits, f, sizeof bits);
		return bits;
	default:
		return map_and_write(object, slot, a);
	}
}

uint64_t nereid_com_run(const uint64_t *record, size_t words, volatile uint32_t *running)
{
	const w *end = record + words;
	w result = 0, ahead = 0, ahead_end = 0;

	while (record < end) {
		const w header = record[0], *a = record + 2;
		void *object = (void *)record[1];
		unsigned slot = (uint8_t)header, shape = (uint8_t)(header >> 8);

		record += (uint16_t)(header >> 16);
		if (ahead < ahead_end) {
			__builtin_prefetch((const void *)ahead, 0, 2);
			ahead += 64;
		}
		if (shape == NEREID_SHORT) {
			*running = header >> 32;
			result = ((short_fn)method(object, slot))(object, a[0], a[1], a[2], a[3], a[4]);
#ifdef __x86_64__
		} else if (shape == (NEREID_SHORT | NEREID_MICROSOFT)) {
			double d[3];

			memcpy(d, a, sizeof d);
			*running = header >> 32;
			result = ((microsoft_fn)method(object, slot))(object, d[0], d[1], d[2], a[3], a[4]);
#endif
		} else if (shape == NEREID_AHEAD) {
			ahead = (w)object;
			ahead_end = ahead + a[0];
		} else {
			*running = header >> 32;
			result = call_rare(shape, object, slot, a);
		}
	}
	return result;
}

uint64_t nereid_com_call(nereid_com_record record)
{
	uint32_t unwatched;

	return nereid_com_run(record.words, sizeof record.words / sizeof *record.words, &unwatched);
}
