// ID3DDestructionNotifier. Its callbacks are the program's code, which only the DLL can call.

#include "dll.h"

struct callback {
	struct callback *next;
	PFN_DESTRUCTION_CALLBACK function;
	void *data;
	UINT id;
};

struct notifier {
	struct attachment attachment;
	ID3DDestructionNotifier face;
	IUnknown *object;
	SRWLOCK lock;
	struct callback *callbacks;
	UINT last_id;
};

static struct notifier *notifier(ID3DDestructionNotifier *face) { return CONTAINING_RECORD(face, struct notifier, face); }

static HRESULT WINAPI query_interface(ID3DDestructionNotifier *self, REFIID iid, void **out) { return query(notifier(self)->object, iid, out); }
static ULONG WINAPI add_ref(ID3DDestructionNotifier *self) { return IUnknown_AddRef(notifier(self)->object); }
static ULONG WINAPI drop_ref(ID3DDestructionNotifier *self) { return IUnknown_Release(notifier(self)->object); }

static HRESULT WINAPI register_callback(ID3DDestructionNotifier *self, PFN_DESTRUCTION_CALLBACK function, void *data, UINT *id)
{
	struct notifier *n = notifier(self);
	struct callback *c, **end = &n->callbacks;

	if (!function)
		return DXGI_ERROR_INVALID_CALL;
	if (!(c = malloc(sizeof(*c))))
		return E_OUTOFMEMORY;
	AcquireSRWLockExclusive(&n->lock);
	*c = (struct callback){.function = function, .data = data, .id = ++n->last_id};
	while (*end)
		end = &(*end)->next;
	*end = c;
	if (id)
		*id = c->id;
	ReleaseSRWLockExclusive(&n->lock);
	return S_OK;
}

static HRESULT WINAPI unregister_callback(ID3DDestructionNotifier *self, UINT id)
{
	struct notifier *n = notifier(self);
	struct callback *found, **at = &n->callbacks;

	AcquireSRWLockExclusive(&n->lock);
	while ((found = *at) && found->id != id)
		at = &found->next;
	HRESULT hr = found ? S_OK : DXGI_ERROR_NOT_FOUND;
	if (found)
		*at = found->next;
	ReleaseSRWLockExclusive(&n->lock);
	free(found);
	return hr;
}

static void notify(struct attachment *a)
{
	for (struct callback *c = ((struct notifier *)a)->callbacks, *next; c; c = next) {
		c->function(c->data);
		next = c->next;
		free(c);
	}
}

HRESULT query_notifier(void *object, void **out)
{
	static ID3DDestructionNotifierVtbl vtable = {query_interface, add_ref, drop_ref, register_callback, unregister_callback};
	struct notifier *n = calloc(1, sizeof(*n));

	if (*out = NULL, !n)
		return E_OUTOFMEMORY;
	n->attachment.end = notify, n->face.lpVtbl = &vtable, n->object = object;
	n = attach(object, OF_NOTIFIER, &n->attachment);
	add_ref(*out = &n->face);
	return S_OK;
}
