// The methods of IDXGISwapChain that deal with its window. The library has the buffers.

#include "dll.h"

struct chain {
	struct attachment attachment;
	struct target *target;
	struct screen screen;
	DXGI_SWAP_EFFECT effect;
	UINT latency;
	// changing is set while the window is being changed. Its procedure may call the swap chain meanwhile.
	bool changing;
};

// library has the methods as they were before this file replaced some.
static IDXGISwapChain4Vtbl library;

static struct chain *chain(IDXGISwapChain4 *self) { return attached(self, OF_SWAP_CHAIN); }

static bool flips(DXGI_SWAP_EFFECT effect) { return effect == DXGI_SWAP_EFFECT_FLIP_SEQUENTIAL || effect == DXGI_SWAP_EFFECT_FLIP_DISCARD; }

static bool is_valid(const DXGI_SWAP_CHAIN_DESC1 *d)
{
	if (!flips(d->SwapEffect))
		return d->SwapEffect == DXGI_SWAP_EFFECT_DISCARD || d->SwapEffect == DXGI_SWAP_EFFECT_SEQUENTIAL;
	return d->BufferCount >= 2 && d->SampleDesc.Count == 1 && !d->SampleDesc.Quality &&
	       (d->Format == DXGI_FORMAT_R8G8B8A8_UNORM || d->Format == DXGI_FORMAT_B8G8R8A8_UNORM ||
		d->Format == DXGI_FORMAT_R10G10B10A2_UNORM || d->Format == DXGI_FORMAT_R16G16B16A16_FLOAT);
}

// size_from_window replaces a side of 0 with that of the client area.
static void size_from_window(HWND window, UINT *width, UINT *height)
{
	enum { SIDE_OF_EMPTY_WINDOW = 8 };
	RECT area = {0};

	GetClientRect(window, &area);
	if (!*width)
		*width = area.right > 0 ? area.right : SIDE_OF_EMPTY_WINDOW;
	if (!*height)
		*height = area.bottom > 0 ? area.bottom : SIDE_OF_EMPTY_WINDOW;
}

// tell_library gives it the window, and the rate of the monitor that the window is on.
static void tell_library(IDXGISwapChain4 *self, struct target *target)
{
	UINT rate = refresh_rate(MonitorFromWindow(target->window, MONITOR_DEFAULTTOPRIMARY));

	unix_call(NEREID_UNIX_SET_WINDOW, &(struct nereid_window){(word)self, (word)target, 1000000000 / rate});
}

static void end_chain(struct attachment *a)
{
	struct chain *c = (struct chain *)a;

	leave_screen(&c->screen, c->target->window);
	release_target(c->target);
}

HRESULT create_swap_chain(IDXGIFactory7 *factory, IUnknown *device, HWND window, const DXGI_SWAP_CHAIN_DESC1 *desc,
			  const DXGI_SWAP_CHAIN_FULLSCREEN_DESC *fullscreen, IDXGISwapChain1 **out)
{
	DXGI_SWAP_CHAIN_DESC1 sized = *desc;
	DXGI_SWAP_CHAIN_FULLSCREEN_DESC windowed = fullscreen ? *fullscreen : (DXGI_SWAP_CHAIN_FULLSCREEN_DESC){0};
	IDXGISwapChain4 *self = NULL;

	if (!is_valid(desc))
		return DXGI_ERROR_INVALID_CALL;
	size_from_window(window, &sized.Width, &sized.Height);
	windowed.Windowed = TRUE;
	struct chain *c = calloc(1, sizeof(*c));
	struct target *target = calloc(1, sizeof(*target));
	HRESULT hr = !c || !target ? E_OUTOFMEMORY :
		IN_GO(IDXGIFactory2_CreateSwapChainForHwnd, factory, (word)device, (word)(window ? window : HWND_MESSAGE), (word)&sized, (word)&windowed, 0, (word)&self);
	if (FAILED(hr)) {
		free(c);
		free(target);
		return hr;
	}
	*target = (struct target){.references = 1, .window = window, .stretch = desc->Scaling != DXGI_SCALING_NONE};
	*c = (struct chain){.attachment.end = end_chain, .target = target, .effect = desc->SwapEffect, .latency = 1};
	if (desc->Flags & DXGI_SWAP_CHAIN_FLAG_FRAME_LATENCY_WAITABLE_OBJECT)
		target->turns = CreateSemaphoreW(NULL, c->latency, MAXLONG, NULL);
	attach(self, OF_SWAP_CHAIN, &c->attachment);
	tell_library(self, target);
	if (fullscreen && !fullscreen->Windowed && FAILED(hr = IDXGISwapChain4_SetFullscreenState(self, TRUE, NULL)))
		release(self);
	else
		*out = (IDXGISwapChain1 *)self;
	return hr;
}

static HRESULT WINAPI present(IDXGISwapChain4 *self, UINT interval, UINT flags)
{
	struct chain *c = chain(self);

	if (!flips(c->effect) && IsIconic(c->target->window))
		return DXGI_STATUS_OCCLUDED;
	InterlockedIncrement(&c->target->references);
	HRESULT hr = library.Present(self, interval, flags);
	if (FAILED(hr) || flags & DXGI_PRESENT_TEST)
		release_target(c->target);
	return hr;
}

// The whole buffer is shown, which includes the rectangles that have changed.
static HRESULT WINAPI present1(IDXGISwapChain4 *self, UINT interval, UINT flags, const DXGI_PRESENT_PARAMETERS *changes)
{
	return present(self, interval, flags);
}

static HRESULT WINAPI resize_buffers(IDXGISwapChain4 *self, UINT count, UINT width, UINT height, DXGI_FORMAT format, UINT flags)
{
	struct chain *c = chain(self);

	if (flips(c->effect) && count == 1)
		return DXGI_ERROR_INVALID_CALL;
	if (c->target->window)
		size_from_window(c->target->window, &width, &height);
	tell_library(self, c->target);
	return library.ResizeBuffers(self, count, width, height, format, flags);
}

// The last two arguments are for several GPUs.
static HRESULT WINAPI resize_buffers1(IDXGISwapChain4 *self, UINT count, UINT width, UINT height, DXGI_FORMAT format, UINT flags,
				      const UINT *nodes, IUnknown *const *queues)
{
	return resize_buffers(self, count, width, height, format, flags);
}

static HRESULT WINAPI get_containing_output(IDXGISwapChain4 *self, IDXGIOutput **out)
{
	struct chain *c = chain(self);
	IDXGIDevice *device = NULL;
	IDXGIFactory *factory = NULL;
	IDXGIAdapter *adapter = NULL;
	HRESULT hr;

	if (!out)
		return E_INVALIDARG;
	if ((*out = c->screen.output)) {
		IDXGIOutput_AddRef(*out);
		return S_OK;
	}
	if (!c->target->window)
		return DXGI_ERROR_UNSUPPORTED;
	// A device of Direct3D 12 does not know its adapter.
	if (SUCCEEDED(library.GetDevice(self, &IID_IDXGIDevice, (void **)&device)))
		hr = IDXGIDevice_GetAdapter(device, &adapter);
	else if (SUCCEEDED(hr = library.GetParent(self, &IID_IDXGIFactory, (void **)&factory)))
		hr = IDXGIFactory_EnumAdapters(factory, 0, &adapter);
	if (SUCCEEDED(hr))
		hr = output_of_monitor(adapter, MonitorFromWindow(c->target->window, MONITOR_DEFAULTTONEAREST), out);
	release(adapter);
	release(factory);
	release(device);
	return hr;
}

// change_screen fills an output, in the mode closest to wanted if the swap chain may switch modes.
// With no output, it goes back to the window.
static HRESULT change_screen(IDXGISwapChain4 *self, struct chain *c, IDXGIOutput *output, const DXGI_MODE_DESC *wanted)
{
	DXGI_SWAP_CHAIN_DESC desc;
	HRESULT hr = S_OK;

	if (c->changing)
		return DXGI_STATUS_MODE_CHANGE_IN_PROGRESS;
	library.GetDesc(self, &desc);
	DXGI_MODE_DESC mode = wanted ? *wanted : desc.BufferDesc;
	if (!mode.Format)
		mode.Format = desc.BufferDesc.Format;
	c->changing = true;
	library.SetFullscreenState(self, output != NULL, NULL);
	if (output)
		hr = fill_screen(&c->screen, c->target->window, output, desc.Flags & DXGI_SWAP_CHAIN_FLAG_ALLOW_MODE_SWITCH ? &mode : NULL);
	else
		leave_screen(&c->screen, c->target->window);
	library.SetFullscreenState(self, c->screen.output != NULL, NULL);
	c->changing = false;
	tell_library(self, c->target);
	return hr;
}

static HRESULT WINAPI set_fullscreen_state(IDXGISwapChain4 *self, BOOL fullscreen, IDXGIOutput *target)
{
	struct chain *c = chain(self);
	IDXGIOutput *output = NULL;

	if (!fullscreen)
		return target ? DXGI_ERROR_INVALID_CALL : c->screen.output ? change_screen(self, c, NULL, NULL) : S_OK;
	if (!IsWindow(c->target->window))
		return c->target->window ? DXGI_ERROR_NOT_CURRENTLY_AVAILABLE : DXGI_ERROR_INVALID_CALL;
	HRESULT hr = (output = ours(target, &IID_IDXGIOutput)) ? S_OK : get_containing_output(self, &output);
	if (SUCCEEDED(hr) && (!c->screen.output || monitor_of_output(output) != monitor_of_output(c->screen.output)))
		hr = change_screen(self, c, output, NULL);
	release(output);
	return hr;
}

static HRESULT WINAPI get_fullscreen_state(IDXGISwapChain4 *self, BOOL *fullscreen, IDXGIOutput **output)
{
	if (output && (*output = chain(self)->screen.output))
		IDXGIOutput_AddRef(*output);
	return library.GetFullscreenState(self, fullscreen, NULL);
}

static HRESULT WINAPI resize_target(IDXGISwapChain4 *self, const DXGI_MODE_DESC *mode)
{
	struct chain *c = chain(self);
	HWND window = c->target->window;

	if (!mode || !IsWindow(window))
		return DXGI_ERROR_INVALID_CALL;
	if (c->changing)
		return DXGI_STATUS_MODE_CHANGE_IN_PROGRESS;
	if (c->screen.output)
		return change_screen(self, c, c->screen.output, mode);
	UINT width = mode->Width, height = mode->Height;
	size_from_window(window, &width, &height);
	RECT frame = {0, 0, width, height};
	AdjustWindowRectEx(&frame, GetWindowLongW(window, GWL_STYLE), GetMenu(window) != NULL, GetWindowLongW(window, GWL_EXSTYLE));
	c->changing = true;
	SetWindowPos(window, NULL, 0, 0, frame.right - frame.left, frame.bottom - frame.top, SWP_NOMOVE | SWP_NOZORDER | SWP_NOACTIVATE);
	c->changing = false;
	return S_OK;
}

static HRESULT WINAPI get_desc(IDXGISwapChain4 *self, DXGI_SWAP_CHAIN_DESC *desc)
{
	HRESULT hr = library.GetDesc(self, desc);

	if (SUCCEEDED(hr) && desc->OutputWindow == HWND_MESSAGE)
		desc->OutputWindow = NULL;
	return hr;
}

static HRESULT WINAPI get_window(IDXGISwapChain4 *self, HWND *window)
{
	return window && (*window = chain(self)->target->window) ? S_OK : DXGI_ERROR_INVALID_CALL;
}

static HRESULT WINAPI set_background_color(IDXGISwapChain4 *self, const DXGI_RGBA *colour)
{
	HRESULT hr = library.SetBackgroundColor(self, colour);

	if (SUCCEEDED(hr))
		chain(self)->target->background = RGB(colour->r * 255 + 0.5f, colour->g * 255 + 0.5f, colour->b * 255 + 0.5f);
	return hr;
}

// The program closes the handle that it gets.
static HANDLE WINAPI get_waitable_object(IDXGISwapChain4 *self)
{
	HANDLE turns = chain(self)->target->turns, process = GetCurrentProcess(), copy;

	return turns && DuplicateHandle(process, turns, process, &copy, 0, FALSE, DUPLICATE_SAME_ACCESS) ? copy : NULL;
}

static HRESULT WINAPI set_maximum_frame_latency(IDXGISwapChain4 *self, UINT frames)
{
	struct chain *c = chain(self);
	HRESULT hr = library.SetMaximumFrameLatency(self, frames);

	if (FAILED(hr))
		return hr;
	// As on Windows, a lower limit takes back no turns.
	if (frames > c->latency)
		ReleaseSemaphore(c->target->turns, frames - c->latency, NULL);
	c->latency = frames;
	return hr;
}

void serve_swap_chains(void)
{
	IDXGISwapChain4Vtbl *v = VTABLE(IDXGISwapChain4);

	library = *v;
	v->Present = present;
	v->Present1 = present1;
	v->ResizeBuffers = resize_buffers;
	v->ResizeBuffers1 = resize_buffers1;
	v->ResizeTarget = resize_target;
	v->GetContainingOutput = get_containing_output;
	v->SetFullscreenState = set_fullscreen_state;
	v->GetFullscreenState = get_fullscreen_state;
	v->GetDesc = get_desc;
	v->GetHwnd = get_window;
	v->SetBackgroundColor = set_background_color;
	v->GetFrameLatencyWaitableObject = get_waitable_object;
	v->SetMaximumFrameLatency = set_maximum_frame_latency;
}
