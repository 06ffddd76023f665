// A WCHAR is a UTF-16 unit in a Windows program, and a code point of 4 bytes in the library.

#include "dll.h"

#include <wchar.h>

// call_with_string widens args[at].
static word call_with_string(uint32_t method, word self, word *args, int at)
{
	const WCHAR *from = (const WCHAR *)args[at];
	uint32_t *wide = from ? calloc(wcslen(from) + 1, sizeof(*wide)) : NULL;

	for (uint32_t *to = wide; to && *from; from++, to++)
		if (IS_SURROGATE_PAIR((*to = from[0]), from[1]))
			*to = 0x10000 + ((*to & 0x3ff) << 10 | (*++from & 0x3ff));
	args[at] = (word)wide;
	word result = nereid_call_go(method, self, args);
	free(wide);
	return result;
}

// is_captured reports whether a tool on the host wants annotations. Otherwise each would be a wasted round trip.
static bool is_captured(word annotation)
{
	static volatile int known = -1;

	if (known < 0)
		known = IN_GO(ID3DUserDefinedAnnotation_GetStatus, annotation, 0) != 0;
	return known;
}

bool serve_strings(uint32_t method, word self, word *args, word *result)
{
	switch (method) {
	case NEREID_ID3DUserDefinedAnnotation_GetStatus:
		*result = is_captured(self);
		return true;
	case NEREID_ID3DUserDefinedAnnotation_EndEvent:
		*result = is_captured(self) ? nereid_call_go(method, self, args) : (word)-1;
		return true;
	case NEREID_ID3DUserDefinedAnnotation_BeginEvent:
	case NEREID_ID3DUserDefinedAnnotation_SetMarker:
		*result = is_captured(self) ? call_with_string(method, self, args, 0) : (word)-1;
		return true;
	case NEREID_ID3D11DeviceContext2_SetMarkerInt:
	case NEREID_ID3D11DeviceContext2_BeginEventInt:
	case NEREID_ID3D11Device1_OpenSharedResourceByName:
		*result = call_with_string(method, self, args, 0);
		return true;
	case NEREID_IDXGIResource1_CreateSharedHandle:
	case NEREID_ID3D11Fence_CreateSharedHandle:
		*result = call_with_string(method, self, args, 2);
		return true;
	}
	return false;
}

// describe serves each version of GetDesc. All start with the adapter's name, and each adds to the last.
static HRESULT describe(uint32_t method, void *adapter, void *out, size_t size)
{
	enum { LENGTH = COUNT(((DXGI_ADAPTER_DESC *)0)->Description), NAME_SIZE = LENGTH * sizeof(WCHAR) };
	struct {
		uint32_t name[LENGTH];
		uint64_t rest[(sizeof(DXGI_ADAPTER_DESC3) - NAME_SIZE) / sizeof(uint64_t)];
	} wide = {0};

	if (!out)
		return E_INVALIDARG;
	HRESULT hr = nereid_call_go(method, (word)adapter, (word[]){(word)&wide});
	if (FAILED(hr))
		return hr;
	WCHAR *to = memset(out, 0, NAME_SIZE);
	for (int i = 0; i < LENGTH - 1 && wide.name[i]; i++)
		to[i] = wide.name[i] > 0xffff ? 0xfffd : wide.name[i];
	memcpy(to + LENGTH, wide.rest, size - NAME_SIZE);
	return hr;
}

static HRESULT WINAPI get_desc(IDXGIAdapter4 *self, DXGI_ADAPTER_DESC *out) { return describe(NEREID_IDXGIAdapter_GetDesc, self, out, sizeof(*out)); }
static HRESULT WINAPI get_desc1(IDXGIAdapter4 *self, DXGI_ADAPTER_DESC1 *out) { return describe(NEREID_IDXGIAdapter1_GetDesc1, self, out, sizeof(*out)); }
static HRESULT WINAPI get_desc2(IDXGIAdapter4 *self, DXGI_ADAPTER_DESC2 *out) { return describe(NEREID_IDXGIAdapter2_GetDesc2, self, out, sizeof(*out)); }
static HRESULT WINAPI get_desc3(IDXGIAdapter4 *self, DXGI_ADAPTER_DESC3 *out) { return describe(NEREID_IDXGIAdapter4_GetDesc3, self, out, sizeof(*out)); }

void serve_adapters(void)
{
	IDXGIAdapter4Vtbl *v = VTABLE(IDXGIAdapter4);

	v->GetDesc = get_desc, v->GetDesc1 = get_desc1, v->GetDesc2 = get_desc2, v->GetDesc3 = get_desc3;
}
