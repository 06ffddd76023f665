// nereid.dll is the Windows half of the DLLs for Wine. d3d11.dll, dxgi.dll and d3d10core.dll only
// forward to it. It holds the C half of package native, and these files, which add what needs
// Windows: windows, monitors, GDI, 2-byte strings and Direct3D 10.
//
// A file that serves methods replaces their slots in the vtables, before any object exists.
#pragma once

#define COBJMACROS
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <d3d10_1.h>
#include <d3d11_4.h>
#include <d3d12.h>
#include <dxgi1_6.h>
#include <stdlib.h>

#include "../../native/native.h"
#include "../unixlib/calls.h"

#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define VTABLE(interface) ((interface##Vtbl *)nereid_vtables[NEREID_INTERFACE_##interface])
// IN_GO calls a method past any slot that was replaced.
#define IN_GO(method, self, ...) in_go(NEREID_##method, (word)(self), (word[]){__VA_ARGS__})

static inline HRESULT in_go(uint32_t method, word self, word *args) { return nereid_call_go(method, self, args); }

static inline void release(void *object)
{
	if (object)
		IUnknown_Release((IUnknown *)object);
}

static inline HRESULT query(void *object, REFIID iid, void *out) { return IUnknown_QueryInterface((IUnknown *)object, iid, out); }

// front.c

// start loads nereid.so if need be. If it fails, the user has been told why.
bool start(void);
void unix_call(enum nereid_unix_call call, void *args);
void complain(const char *format, ...) __attribute__((format(gnu_printf, 1, 2)));
// file_of_prefix gives the path of a file that nereid-wine keeps in the prefix.
const WCHAR *file_of_prefix(const WCHAR *name, WCHAR path[MAX_PATH]);

// objects.c

// An attachment is the DLL's own data about an object of the library's, and ends with that object.
// It starts a struct that was allocated with calloc. There is one of each kind for an object.
struct attachment {
	const IUnknownVtbl *vtable;
	LONG references;
	// end, if set, is called before the memory is freed. The object has gone by then.
	void (*end)(struct attachment *);
};

enum attachment_kind { OF_OUTPUT, OF_SWAP_CHAIN, OF_SURFACE, OF_DIRECT3D10, OF_NOTIFIER };

// attached returns NULL if there is none.
void *attached(void *object, enum attachment_kind kind);
// attach takes over the attachment. If another thread was first, it ends it and returns that thread's.
void *attach(void *object, enum attachment_kind kind, struct attachment *attachment);
// ours returns a reference to the library's object behind one that may be a wrapper, or else NULL.
void *ours(void *object, REFIID iid);

// The other files.

HRESULT query_notifier(void *object, void **out);
// is_direct3d10 reports whether query_direct3d10 serves an interface.
bool is_direct3d10(REFIID iid);
HRESULT query_direct3d10(void *object, REFIID iid, void **out);
HRESULT create_direct3d10(IDXGIFactory *factory, IDXGIAdapter *adapter, UINT flags, D3D_FEATURE_LEVEL level, ID3D10Device **out);

HRESULT create_device(IDXGIAdapter *adapter, D3D_DRIVER_TYPE driver, HMODULE software, UINT flags, const D3D_FEATURE_LEVEL *levels,
		      UINT level_count, UINT sdk, ID3D11Device **device, D3D_FEATURE_LEVEL *level, ID3D11DeviceContext **context);
// previous_factory returns a reference to a factory of the dxgi.dll that ours replaced, or NULL.
IDXGIFactory2 *previous_factory(void);
HRESULT query_previous_adapter(REFIID iid, void **out);

HRESULT output_of_monitor(IDXGIAdapter *adapter, HMONITOR monitor, IDXGIOutput **out);
HMONITOR monitor_of_output(IDXGIOutput *output);
// These two are in hertz.
UINT refresh_rate(HMONITOR monitor);
UINT rate_of_mode(const DEVMODEW *mode);

HRESULT create_swap_chain(IDXGIFactory7 *factory, IUnknown *device, HWND window, const DXGI_SWAP_CHAIN_DESC1 *desc,
			  const DXGI_SWAP_CHAIN_FULLSCREEN_DESC *fullscreen, IDXGISwapChain1 **out);

// A target is where a swap chain's pictures go. Each frame on its way holds a reference.
struct target {
	LONG references;
	HWND window;
	// turns is the frame-latency object, if the swap chain has one.
	HANDLE turns;
	bool stretch;
	COLORREF background;
};

void release_target(struct target *target);
void show_picture(const struct nereid_job *job);

// A screen is the state of a swap chain that fills a monitor.
struct screen {
	// output is NULL in a window.
	IDXGIOutput *output;
	// device names the monitor if its mode was changed.
	WCHAR device[CCHDEVICENAME];
	// The window as it was.
	LONG style, extended_style;
	RECT place;
};

// fill_screen takes a reference to the output. mode is NULL to keep the monitor's.
HRESULT fill_screen(struct screen *screen, HWND window, IDXGIOutput *output, const DXGI_MODE_DESC *mode);
void leave_screen(struct screen *screen, HWND window);

void serve_adapters(void);
void serve_factories(void);
void serve_outputs(void);
void serve_modes(IDXGIOutput6Vtbl *outputs);
void serve_surfaces(void);
void serve_swap_chains(void);
// serve_strings reports whether the method has a string, and if so makes the call.
bool serve_strings(uint32_t method, word self, word *args, word *result);
