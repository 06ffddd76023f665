package d3d11

/*
#include <stdint.h>
#include <stddef.h>

// A result follows each of these.
typedef struct {
	void *query;
	uint32_t size;
	int32_t status;
} poll_header;

static void poll_queries(uintptr_t context, unsigned slot, char *polls, size_t count, size_t stride, uint32_t patience) {
	enum { S_FALSE = 1, DO_NOT_FLUSH = 1 };
	int32_t (*get_data)(uintptr_t, void *, void *, uint32_t, uint32_t) = (*(void ***)context)[slot];
	for (; count && patience; count--, polls += stride) {
		poll_header *p = (poll_header *)polls;
		if ((p->status = get_data(context, p->query, p + 1, p->size, DO_NOT_FLUSH)) == S_FALSE)
			patience--;
	}
}
*/
import "C"

import (
	"unsafe"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

// poll is one GetData. Its result must start as zeros, because DXVK has been known to write one byte
// of a BOOL.
type poll struct {
	query  com.Object
	size   uint32
	status d3d.HRESULT
	result [transport.MaxQueryResult]byte
}

// pollQueries makes the polls in one crossing, and stops when patience of them have found no result.
func pollQueries(immediate com.Object, polls []poll, patience uint32) {
	if len(polls) > 0 {
		C.poll_queries(C.uintptr_t(immediate), d3d.SlotID3D11DeviceContext_GetData, (*C.char)(unsafe.Pointer(&polls[0])),
			C.size_t(len(polls)), C.size_t(unsafe.Sizeof(poll{})), C.uint32_t(patience))
	}
}
