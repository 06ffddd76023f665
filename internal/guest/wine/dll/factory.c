// The methods of IDXGIFactory that deal with windows.

#include "dll.h"

// foreign_swap_chain serves a device of another DLL's, such as a queue of Wine's own Direct3D 12, through the dxgi.dll that ours replaced.
static HRESULT foreign_swap_chain(IUnknown *device, HWND window, const DXGI_SWAP_CHAIN_DESC1 *desc,
				  const DXGI_SWAP_CHAIN_FULLSCREEN_DESC *fullscreen, IDXGISwapChain1 **out)
{
	IDXGIFactory2 *factory = previous_factory();
	HRESULT hr = factory ? IDXGIFactory2_CreateSwapChainForHwnd(factory, device, window, desc, fullscreen, NULL, out) : DXGI_ERROR_UNSUPPORTED;

	release(factory);
	return hr;
}

// own_device returns a reference to what the library presents with: a device of Direct3D 11, or a queue of 12.
static IUnknown *own_device(IUnknown *device)
{
	IUnknown *own = ours(device, &IID_ID3D11Device);

	return own ? own : ours(device, &IID_ID3D12CommandQueue);
}

static HRESULT WINAPI create_for_window(IDXGIFactory7 *self, IUnknown *device, HWND window, const DXGI_SWAP_CHAIN_DESC1 *desc,
					const DXGI_SWAP_CHAIN_FULLSCREEN_DESC *fullscreen, IDXGIOutput *restriction, IDXGISwapChain1 **out)
{
	if (!out || (*out = NULL, !device || !desc || !window))
		return DXGI_ERROR_INVALID_CALL;
	IUnknown *own = own_device(device);
	HRESULT hr = own ? create_swap_chain(self, own, window, desc, fullscreen, out) : foreign_swap_chain(device, window, desc, fullscreen, out);
	release(own);
	return hr;
}

static HRESULT WINAPI create(IDXGIFactory7 *self, IUnknown *device, DXGI_SWAP_CHAIN_DESC *d, IDXGISwapChain **out)
{
	if (!d)
		return DXGI_ERROR_INVALID_CALL;
	const DXGI_MODE_DESC *mode = &d->BufferDesc;
	DXGI_SWAP_CHAIN_DESC1 desc = {
		.Width = mode->Width, .Height = mode->Height, .Format = mode->Format, .SampleDesc = d->SampleDesc,
		.BufferUsage = d->BufferUsage, .BufferCount = d->BufferCount, .Scaling = DXGI_SCALING_STRETCH,
		.SwapEffect = d->SwapEffect, .AlphaMode = DXGI_ALPHA_MODE_IGNORE, .Flags = d->Flags,
	};
	DXGI_SWAP_CHAIN_FULLSCREEN_DESC fullscreen = {mode->RefreshRate, mode->ScanlineOrdering, mode->Scaling, d->Windowed};
	return create_for_window(self, device, d->OutputWindow, &desc, &fullscreen, NULL, (IDXGISwapChain1 **)out);
}

// A swap chain for composition has no window, and shows nothing until a visual is given it as content.
static HRESULT WINAPI create_for_composition(IDXGIFactory7 *self, IUnknown *device, const DXGI_SWAP_CHAIN_DESC1 *desc,
					     IDXGIOutput *restriction, IDXGISwapChain1 **out)
{
	if (!out || (*out = NULL, !device || !desc || !desc->Width || !desc->Height || desc->SwapEffect < DXGI_SWAP_EFFECT_FLIP_SEQUENTIAL))
		return DXGI_ERROR_INVALID_CALL;
	IUnknown *own = own_device(device);
	HRESULT hr = own ? create_swap_chain(self, own, NULL, desc, NULL, out) : DXGI_ERROR_UNSUPPORTED;
	release(own);
	return hr;
}

// The DLL never watches a window's messages, so there is nothing to associate, or to turn off.
static HRESULT WINAPI make_window_association(IDXGIFactory7 *self, HWND window, UINT flags)
{
	const UINT valid = DXGI_MWA_NO_WINDOW_CHANGES | DXGI_MWA_NO_ALT_ENTER | DXGI_MWA_NO_PRINT_SCREEN;

	return flags & ~valid ? DXGI_ERROR_INVALID_CALL : S_OK;
}

// Windows gives NULL too, whatever was associated.
static HRESULT WINAPI get_window_association(IDXGIFactory7 *self, HWND *window)
{
	if (!window)
		return DXGI_ERROR_INVALID_CALL;
	*window = NULL;
	return S_OK;
}

void serve_factories(void)
{
	IDXGIFactory7Vtbl *v = VTABLE(IDXGIFactory7);

	v->CreateSwapChain = create;
	v->CreateSwapChainForHwnd = create_for_window;
	v->CreateSwapChainForComposition = create_for_composition;
	v->MakeWindowAssociation = make_window_association;
	v->GetWindowAssociation = get_window_association;
}
