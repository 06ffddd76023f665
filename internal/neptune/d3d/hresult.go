package d3d

import "fmt"

// HRESULT is the status of a COM call.
type HRESULT uint32

// The statuses that DXGI and Direct3D 11 return, under their C names.
const (
	S_OK                               HRESULT = 0
	S_FALSE                            HRESULT = 1
	E_NOTIMPL                          HRESULT = 0x80004001
	E_NOINTERFACE                      HRESULT = 0x80004002
	E_POINTER                          HRESULT = 0x80004003
	E_FAIL                             HRESULT = 0x80004005
	E_OUTOFMEMORY                      HRESULT = 0x8007000E
	E_INVALIDARG                       HRESULT = 0x80070057
	DXGI_ERROR_INVALID_CALL            HRESULT = 0x887A0001
	DXGI_ERROR_NOT_FOUND               HRESULT = 0x887A0002
	DXGI_ERROR_MORE_DATA               HRESULT = 0x887A0003
	DXGI_ERROR_UNSUPPORTED             HRESULT = 0x887A0004
	DXGI_ERROR_DEVICE_REMOVED          HRESULT = 0x887A0005
	DXGI_ERROR_WAS_STILL_DRAWING       HRESULT = 0x887A000A
	DXGI_ERROR_NOT_CURRENTLY_AVAILABLE HRESULT = 0x887A0022
	DXGI_ERROR_WAIT_TIMEOUT            HRESULT = 0x887A0027
)

var statusNames = map[HRESULT]string{
	S_OK: "S_OK", S_FALSE: "S_FALSE", E_NOTIMPL: "E_NOTIMPL", E_NOINTERFACE: "E_NOINTERFACE",
	E_POINTER: "E_POINTER", E_FAIL: "E_FAIL", E_OUTOFMEMORY: "E_OUTOFMEMORY", E_INVALIDARG: "E_INVALIDARG",
	DXGI_ERROR_INVALID_CALL:            "DXGI_ERROR_INVALID_CALL",
	DXGI_ERROR_NOT_FOUND:               "DXGI_ERROR_NOT_FOUND",
	DXGI_ERROR_MORE_DATA:               "DXGI_ERROR_MORE_DATA",
	DXGI_ERROR_UNSUPPORTED:             "DXGI_ERROR_UNSUPPORTED",
	DXGI_ERROR_DEVICE_REMOVED:          "DXGI_ERROR_DEVICE_REMOVED",
	DXGI_ERROR_WAS_STILL_DRAWING:       "DXGI_ERROR_WAS_STILL_DRAWING",
	DXGI_ERROR_NOT_CURRENTLY_AVAILABLE: "DXGI_ERROR_NOT_CURRENTLY_AVAILABLE",
	DXGI_ERROR_WAIT_TIMEOUT:            "DXGI_ERROR_WAIT_TIMEOUT",
}

// Failed reports whether h is an error.
func (h HRESULT) Failed() bool { return int32(h) < 0 }

// String returns the status's C name, or its number.
func (h HRESULT) String() string {
	if name, ok := statusNames[h]; ok {
		return name
	}
	return fmt.Sprintf("HRESULT 0x%08X", uint32(h))
}

// Err returns nil for a success, and otherwise an Error.
func (h HRESULT) Err() error {
	if h.Failed() {
		return Error(h)
	}
	return nil
}

// Error is a failed HRESULT as a Go error.
type Error HRESULT

func (e Error) Error() string { return HRESULT(e).String() }

// InsufficientBuffer is a serializer's answer when a root signature needs more room. It is
// HRESULT_FROM_WIN32(ERROR_INSUFFICIENT_BUFFER).
const InsufficientBuffer HRESULT = 0x8007007A
