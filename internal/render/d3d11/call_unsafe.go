package d3d11

import (
	"unsafe"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
)

// addressOf gives the address of memory that is mapped or on the heap, and that
// the caller keeps alive until the call which names it has run.
func addressOf(b []byte) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(b)))) }

func boxBytes(box *layout.Box) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(box)), unsafe.Sizeof(*box))
}

// keyedMutexKey names a keyedMutex in private data. A guest that writes under
// it spoils nothing but its own mutex.
var keyedMutexKey = d3d.GUID{Data1: 0x6e657265, Data2: 0x6964, Data3: 0x4b4d, Data4: [8]byte{0x9d, 0x31, 0x57, 0xc2, 0x0e, 0x84, 0xa6, 0x1b}}

// loadKeyedMutex and storeKeyedMutex take any interface of a texture.
func loadKeyedMutex(texture com.Object) (m keyedMutex) {
	resource, _ := texture.Query(d3d.IDXGIResource.IID()) // every texture has it
	defer resource.Release()
	size := uint32(unsafe.Sizeof(m))
	resource.Call(d3d.SlotIDXGIObject_GetPrivateData, uintptr(unsafe.Pointer(&keyedMutexKey)), uintptr(unsafe.Pointer(&size)), uintptr(unsafe.Pointer(&m)))
	return m
}

func storeKeyedMutex(texture com.Object, m keyedMutex) d3d.HRESULT {
	resource, _ := texture.Query(d3d.IDXGIResource.IID())
	defer resource.Release()
	return resource.Try(d3d.SlotIDXGIObject_SetPrivateData, uintptr(unsafe.Pointer(&keyedMutexKey)), unsafe.Sizeof(m), uintptr(unsafe.Pointer(&m)))
}

func isEventQuery(query com.Object) bool {
	var desc d3d.D3D11_QUERY_DESC
	query.Call(d3d.SlotID3D11Query_GetDesc, uintptr(unsafe.Pointer(&desc)))
	return desc.Query == d3d.D3D11_QUERY_EVENT
}

// featureOptions leaves at zero what the library does not answer.
func featureOptions(device com.Object) (a d3d.D3D11_FEATURE_DATA_D3D11_OPTIONS, b d3d.D3D11_FEATURE_DATA_D3D11_OPTIONS1) {
	const slot = d3d.SlotID3D11Device_CheckFeatureSupport
	device.Call(slot, d3d.D3D11_FEATURE_D3D11_OPTIONS, uintptr(unsafe.Pointer(&a)), unsafe.Sizeof(a))
	device.Call(slot, d3d.D3D11_FEATURE_D3D11_OPTIONS1, uintptr(unsafe.Pointer(&b)), unsafe.Sizeof(b))
	return a, b
}
