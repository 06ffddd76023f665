// Makes a device and presents a frame with Direct3D 9 and with Direct3D 12, and prints how each went.
#define COBJMACROS
#define INITGUID
#include <d3d12.h>
#include <d3d9.h>
#include <dxgi1_4.h>
#include <stdio.h>

static HWND new_window(void) { return CreateWindowA("static", "others", WS_POPUP | WS_VISIBLE, 0, 0, 64, 64, NULL, NULL, NULL, NULL); }

static HRESULT direct3d9(void)
{
	IDirect3D9 *api = Direct3DCreate9(D3D_SDK_VERSION);
	D3DPRESENT_PARAMETERS present = {.SwapEffect = D3DSWAPEFFECT_DISCARD, .Windowed = TRUE};
	IDirect3DDevice9 *device;

	if (!api)
		return E_FAIL;
	HRESULT hr = IDirect3D9_CreateDevice(api, 0, D3DDEVTYPE_HAL, new_window(), D3DCREATE_HARDWARE_VERTEXPROCESSING, &present, &device);
	return FAILED(hr) ? hr : IDirect3DDevice9_Present(device, NULL, NULL, NULL, NULL);
}

static HRESULT direct3d12(void)
{
	DXGI_SWAP_CHAIN_DESC1 desc = {
		64, 64, DXGI_FORMAT_R8G8B8A8_UNORM, .SampleDesc.Count = 1, .BufferUsage = DXGI_USAGE_RENDER_TARGET_OUTPUT,
		.BufferCount = 2, .SwapEffect = DXGI_SWAP_EFFECT_FLIP_DISCARD,
	};
	ID3D12Device *device;
	IUnknown *queue;
	IDXGIFactory2 *factory;
	IDXGISwapChain1 *chain;
	HRESULT hr;

	if (FAILED(hr = D3D12CreateDevice(NULL, D3D_FEATURE_LEVEL_11_0, &IID_ID3D12Device, (void **)&device)) ||
	    FAILED(hr = ID3D12Device_CreateCommandQueue(device, &(D3D12_COMMAND_QUEUE_DESC){0}, &IID_ID3D12CommandQueue, (void **)&queue)) ||
	    FAILED(hr = CreateDXGIFactory1(&IID_IDXGIFactory2, (void **)&factory)) ||
	    FAILED(hr = IDXGIFactory2_CreateSwapChainForHwnd(factory, queue, new_window(), &desc, NULL, NULL, &chain)))
		return hr;
	return IDXGISwapChain1_Present(chain, 0, 0);
}

int main(void)
{
	printf("Direct3D 9 gives %#lx\n", direct3d9());
	printf("Direct3D 12 gives %#lx\n", direct3d12());
	fflush(stdout);
	TerminateProcess(GetCurrentProcess(), 0);
}
