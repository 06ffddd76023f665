// Direct3D 10, as more interfaces of the objects of Direct3D 11. The wire has none of its own.
//
// Most of its methods are those of Direct3D 11 with other pointers, so they are written on words.
#pragma once

#include "dll.h"

// A face is an object's interface of Direct3D 10. It shares the object's reference count.
struct face {
	struct attachment attachment;
	const void *vtable;
	// inner is the same object as the interface of Direct3D 11 that matches the vtable.
	void *inner;
	// context is the device's immediate context, which lives as long as the device.
	ID3D11DeviceContext *context;
	// A device keeps what Direct3D 11 does not.
	UINT filter_size[2], stream_offsets[D3D10_SO_BUFFER_SLOT_COUNT];
};

#define ARGUMENTS word a, word b, word c, word d, word e, word f, word g, word h, word i
typedef word method(void *self, ...);

static inline struct face *face(void *self) { return CONTAINING_RECORD(self, struct face, vtable); }

// in turns an argument into the object of Direct3D 11.
static inline word in(word object) { return object ? (word)face((void *)object)->inner : 0; }

// give turns references to objects of Direct3D 11 into references to their faces, in place.
// iid is the interface that the objects have. The array and its elements may be NULL.
void give(REFIID iid, word objects, UINT count);

// These move the two flags that lie elsewhere in the MiscFlags of Direct3D 11.
static inline UINT misc_to_11(UINT flags) { return (flags & 7) | (flags & 0x30) << 4; }
static inline UINT misc_to_10(UINT flags) { return (flags & 7) | (flags >> 4 & 0x30); }

word face_QueryInterface(void *self, REFIID iid, void **out);
word face_AddRef(void *self);
word face_Release(void *self);

extern const ID3D10Device1Vtbl device_vtable;
