package d3d11

import (
	"unsafe"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

func queryDesc(query com.Object) (desc d3d.D3D11_QUERY_DESC) {
	query.Call(d3d.SlotID3D11Query_GetDesc, uintptr(unsafe.Pointer(&desc)))
	return desc
}

func newQuery(device com.Object, desc d3d.D3D11_QUERY_DESC) (query com.Object, hr d3d.HRESULT) {
	hr = device.Try(d3d.SlotID3D11Device_CreateQuery, uintptr(unsafe.Pointer(&desc)), uintptr(unsafe.Pointer(&query)))
	return query, hr
}

// predication gives a reference to a context's predicate, or 0, and the value that it was set with.
func predication(context com.Object) (predicate com.Object, value bool) {
	var word int32
	context.Call(d3d.SlotID3D11DeviceContext_GetPredication, uintptr(unsafe.Pointer(&predicate)), uintptr(unsafe.Pointer(&word)))
	return predicate, word != 0
}
