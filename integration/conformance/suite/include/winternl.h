// The suite asks the kernel what kind of object a shared handle is. Here there are none.
#pragma once

typedef LONG NTSTATUS;
typedef struct {
	struct {
		const WCHAR *Buffer;
	} TypeName;
} OBJECT_TYPE_INFORMATION;

#define NtQueryObject(handle, class, out, size, length) \
	(((OBJECT_TYPE_INFORMATION *)(out))->TypeName.Buffer = L"", (NTSTATUS)0xC0000008)
