// What the DLL adds to each object of the library's: data of its own, and more interfaces.

#define INITGUID
#include "dll.h"

// An object of the library's answers to this with the pointer that was asked, and a wrapper passes the question on.
DEFINE_GUID(IID_ours, 0x6b1f0d52, 0x38a7, 0x4c69, 0x9e, 0x04, 0xd1, 0x7a, 0x25, 0xc3, 0x8f, 0x60);

static GUID key_of(enum attachment_kind kind) { return (GUID){0x2e94c700 + kind, 0x51d8, 0x47b3, {0xa6, 0x3f, 0x0b, 0xe2, 0x79, 0x14, 0xcd, 0x58}}; }

static ULONG WINAPI attachment_add_ref(IUnknown *self) { return InterlockedIncrement(&((struct attachment *)self)->references); }

static ULONG WINAPI attachment_release(IUnknown *self)
{
	struct attachment *a = (struct attachment *)self;
	ULONG left = InterlockedDecrement(&a->references);

	if (!left) {
		if (a->end)
			a->end(a);
		free(a);
	}
	return left;
}

// Only the library's private data refers to an attachment, and it asks for no interface.
static const IUnknownVtbl attachment_vtable = {.AddRef = attachment_add_ref, .Release = attachment_release};

void *attached(void *object, enum attachment_kind kind)
{
	GUID key = key_of(kind);
	void *found = NULL;
	UINT size = sizeof(found);

	IN_GO(IDXGIObject_GetPrivateData, object, (word)&key, (word)&size, (word)&found);
	release(found);
	return found;
}

void *attach(void *object, enum attachment_kind kind, struct attachment *attachment)
{
	static SRWLOCK lock = SRWLOCK_INIT;
	GUID key = key_of(kind);

	attachment->vtable = &attachment_vtable, attachment->references = 1;
	AcquireSRWLockExclusive(&lock);
	void *first = attached(object, kind);
	if (!first)
		IN_GO(IDXGIObject_SetPrivateDataInterface, object, (word)&key, (word)attachment);
	ReleaseSRWLockExclusive(&lock);
	release(attachment);
	return first ? first : attachment;
}

void *ours(void *object, REFIID iid)
{
	void *own = NULL, *wanted = NULL;

	// Some wrappers answer every question with themselves.
	if (object && SUCCEEDED(query(object, &IID_ours, &own)) && own)
		for (size_t i = 0; i < COUNT(nereid_vtables) && !wanted; i++)
			if (*(void **)own == nereid_vtables[i] && FAILED(query(own, iid, &wanted)))
				break;
	release(own);
	return wanted;
}

static HRESULT query_interface(void *self, REFIID iid, void **out)
{
	if (iid && out) {
		if (IsEqualGUID(iid, &IID_ours)) {
			*out = self;
			IUnknown_AddRef((IUnknown *)self);
			return S_OK;
		}
		if (is_direct3d10(iid))
			return query_direct3d10(self, iid, out);
		if (IsEqualGUID(iid, &IID_ID3DDestructionNotifier))
			return query_notifier(self, out);
	}
	HRESULT hr = IN_GO(QueryInterface, self, (word)iid, (word)out);
	if (hr == E_NOINTERFACE && iid && *(void **)self == VTABLE(IDXGIAdapter4))
		return query_previous_adapter(iid, out);
	return hr;
}

// call_and_query serves a method that gives an object by an IID, which is args[at], for Direct3D 10.
static HRESULT call_and_query(uint32_t method, word self, word *args, int at)
{
	REFIID iid = (REFIID)args[at];
	void **out = (void **)args[at + 1], *object = NULL;

	if (!iid || !out || !is_direct3d10(iid))
		return nereid_call_go(method, self, args);
	*out = NULL, args[at] = (word)&IID_IUnknown, args[at + 1] = (word)&object;
	HRESULT hr = nereid_call_go(method, self, args);
	if (SUCCEEDED(hr))
		hr = query(object, iid, out);
	release(object);
	return hr;
}

word nereid_call(uint32_t method, word self, word *args)
{
	word result;

	switch (method) {
	case NEREID_QueryInterface:
		return query_interface((void *)self, (REFIID)args[0], (void **)args[1]);
	case NEREID_IDXGIObject_GetParent:
	case NEREID_IDXGIDeviceSubObject_GetDevice:
	case NEREID_IDXGISurface2_GetResource:
		return call_and_query(method, self, args, 0);
	case NEREID_IDXGISwapChain_GetBuffer:
	case NEREID_ID3D11Device_OpenSharedResource:
		return call_and_query(method, self, args, 1);
	}
	return serve_strings(method, self, args, &result) ? result : nereid_call_go(method, self, args);
}
