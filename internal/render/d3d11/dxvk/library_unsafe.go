package dxvk

/*
#include <stdint.h>
#include <stdlib.h>

#include "process.h"

static int32_t create_factory(uintptr_t entry, void *iid, void *out) {
	return ((int32_t (*)(void *, void *))entry)(iid, out);
}

static int32_t create_device(uintptr_t entry, void *out) {
	enum { HARDWARE = 1, SDK_VERSION = 7 };
	static const uint32_t levels[] = {0xb100, 0xb000, 0xa100, 0xa000};
	return ((int32_t (*)(void *, uint32_t, void *, uint32_t, const uint32_t *, uint32_t, uint32_t, void *, void *, void *))entry)(
		NULL, HARDWARE, NULL, 0, levels, 4, SDK_VERSION, out, NULL, NULL);
}
*/
import "C"

import (
	"fmt"
	"time"
	"unsafe"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

func (l *Library) createFactory() (factory com.Object, err error) {
	iid := *d3d.IDXGIFactory.IID()
	hr := C.create_factory(C.uintptr_t(l.CreateDXGIFactory1), unsafe.Pointer(&iid), unsafe.Pointer(&factory)) //nolint:gocritic // it sees the pointer check that cgo adds
	return factory, d3d.HRESULT(hr).Err()
}

// CreateDevice makes an ID3D11Device on l.GPU, of level 11.1 or the best below.
func (l *Library) CreateDevice() (com.Object, error) {
	var device com.Object
	if err := d3d.HRESULT(C.create_device(C.uintptr_t(l.D3D11CreateDevice), unsafe.Pointer(&device))).Err(); err != nil { //nolint:gocritic // as in createFactory
		return 0, fmt.Errorf("DXVK cannot make a device on %s (%w); DXVK_LOG_LEVEL=info shows why", l.GPU.Name, err)
	}
	return device, nil
}

// setProgram makes DXVK take path for that of the executable, for the life of the process.
func setProgram(path string) { C.nereid_set_program(C.CString(path)) }

// LetThreadsSpin allows the threads that carry DXVK's submissions to spin for up to limit in each wait,
// from now until period has passed. A thread does so only while nearly all of its waits are that short.
func LetThreadsSpin(limit, period time.Duration) {
	C.nereid_let_threads_spin(C.int64_t(limit), C.int64_t(period))
}
