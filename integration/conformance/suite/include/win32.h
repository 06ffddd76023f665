// The little of Win32 that Wine's Direct3D 11 tests use. Windows are real SDL
// ones where SDL is installed. GDI and kernel handles do not exist here, with
// DXVK or with Nereid, so their functions fail.
#pragma once

#include <stddef.h>
#include <unistd.h>

#define CDECL
#define ARRAY_SIZE(a) (sizeof(a) / sizeof((a)[0]))
#define min(a, b) ((a) < (b) ? (a) : (b))
#define max(a, b) ((a) > (b) ? (a) : (b))
#define IsEqualGUID(a, b) (!memcmp(a, b, sizeof(GUID)))
#define IUnknown_QueryInterface(object, iid, out) ((object)->lpVtbl->QueryInterface(object, iid, out))

#define WS_OVERLAPPEDWINDOW 0
#define WS_VISIBLE 0
#define AdjustWindowRect(rect, style, menu) ((void)0)
#define CreateWindowA(class, title, style, x, y, width, height, ...) suite_open_window(width, height)
#define GetDesktopWindow() suite_open_window(640, 480)
HWND suite_open_window(int width, int height);
void DestroyWindow(HWND window);

static inline void SetRect(RECT *r, int left, int top, int right, int bottom)
{
	*r = (RECT){left, top, right, bottom};
}

static inline BOOL PtInRect(const RECT *r, POINT p)
{
	return p.x >= r->left && p.x < r->right && p.y >= r->top && p.y < r->bottom;
}

#define Sleep(ms) usleep((ms) * 1000)

// Each case has a process, so the suite's own thread pool is compiled but never run.
typedef struct {
	DWORD dwNumberOfProcessors;
} SYSTEM_INFO;
#define INFINITE 0xffffffff
#define GetSystemInfo(info) abort()
#define CreateThread(...) NULL
#define WaitForMultipleObjects(...) 0
#define InterlockedCompareExchange(p, new, old) __sync_val_compare_and_swap(p, old, new)

#define GetModuleHandleA(name) NULL
#define GetProcAddress(module, name) NULL
#define GetLastError() 0
#define GetCurrentProcess() NULL
#define CloseHandle(handle) FALSE
#define DuplicateHandle(...) FALSE
#define D3DCompile(...) E_NOTIMPL
#define ERROR_INVALID_HANDLE 6
#define GENERIC_ALL 0x10000000

typedef HANDLE HBITMAP;
typedef struct {
	struct {
		LONG bmType, bmWidth, bmHeight, bmWidthBytes, bmPlanes, bmBitsPixel;
		void *bmBits;
	} dsBm;
	struct {
		LONG biSize, biWidth, biHeight, biPlanes, biBitCount, biCompression, biSizeImage;
		LONG biXPelsPerMeter, biYPelsPerMeter, biClrUsed, biClrImportant;
	} dsBmih;
	DWORD dsBitfields[3], dsOffset;
	HANDLE dshSection;
} DIBSECTION;
enum { BI_RGB, BI_BITFIELDS = 3, OBJ_BITMAP = 7, OBJ_MEMDC = 10 };
#define GetObjectType(object) 0
#define GetCurrentObject(dc, type) NULL
#define GetObjectA(object, size, out) (memset(out, 0, size), 0)
