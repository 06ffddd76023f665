// Checks what other people's test suites leave out: "windows" for what needs Win32, and "threads"
// for faults, suspension and termination in the middle of calls. "draws" times a Draw.

#define COBJMACROS
#define INITGUID
#include <windows.h>

#include <d3d11_4.h>
#include <dxgi1_6.h>
#include <setjmp.h>
#include <stdio.h>

#define CHECK(condition) ((condition) ? 0 : (printf("line %d: not true: %s\n", __LINE__, #condition), exit(1), 0))
#define OK(call) CHECK((call) == S_OK)

static ID3D11Device *device;
static ID3D11DeviceContext *context;

static void check_window(void)
{
	HWND window = CreateWindowA("static", "", WS_POPUP | WS_VISIBLE, 0, 0, 300, 200, NULL, NULL, NULL, NULL);
	DXGI_SWAP_CHAIN_DESC1 desc = {
		.Format = DXGI_FORMAT_B8G8R8A8_UNORM, .SampleDesc = {1}, .BufferUsage = DXGI_USAGE_RENDER_TARGET_OUTPUT, .BufferCount = 2,
		.SwapEffect = DXGI_SWAP_EFFECT_FLIP_DISCARD, .Flags = DXGI_SWAP_CHAIN_FLAG_FRAME_LATENCY_WAITABLE_OBJECT,
	};
	IDXGIFactory2 *factory;
	IDXGISwapChain2 *chain;
	ID3D11Resource *buffer;
	ID3D11RenderTargetView *view;
	DWORD start;
	MSG message;

	OK(CreateDXGIFactory1(&IID_IDXGIFactory2, (void **)&factory));
	OK(IDXGIFactory2_CreateSwapChainForHwnd(factory, (IUnknown *)device, window, &desc, NULL, NULL, (IDXGISwapChain1 **)&chain));
	OK(IDXGISwapChain2_GetDesc1(chain, &desc));
	CHECK(desc.Width == 300 && desc.Height == 200);
	SetWindowPos(window, NULL, 0, 0, 320, 240, SWP_NOZORDER);
	OK(IDXGISwapChain2_ResizeBuffers(chain, 0, 0, 0, 0, desc.Flags));
	OK(IDXGISwapChain2_GetDesc1(chain, &desc));
	CHECK(desc.Width == 320 && desc.Height == 240);

	HANDLE turn = IDXGISwapChain2_GetFrameLatencyWaitableObject(chain);
	OK(IDXGISwapChain2_GetBuffer(chain, 0, &IID_ID3D11Resource, (void **)&buffer));
	OK(ID3D11Device_CreateRenderTargetView(device, buffer, NULL, &view));
	start = GetTickCount();
	for (int frame = 0; frame <= 12; frame++) {
		while (PeekMessageW(&message, NULL, 0, 0, PM_REMOVE))
			DispatchMessageW(&message);
		CHECK(WaitForSingleObject(turn, INFINITE) == WAIT_OBJECT_0);
		ID3D11DeviceContext_ClearRenderTargetView(context, view, ((float[]){1, 0.2f, 0, 1}));
		OK(IDXGISwapChain2_Present(chain, 2, 0));
	}
	// Eleven whole intervals of two refreshes at 60 Hz have passed.
	CHECK(GetTickCount() - start >= 300);
	CHECK(WaitForSingleObject(turn, INFINITE) == WAIT_OBJECT_0);
	CHECK(GetPixel(GetDC(window), 319, 239) == RGB(255, 51, 0));
}

static void check_event(void)
{
	HANDLE event = CreateEventW(NULL, FALSE, FALSE, NULL);
	ID3D11Device5 *device5;
	ID3D11DeviceContext4 *context4;
	ID3D11Fence *fence;

	OK(ID3D11Device_QueryInterface(device, &IID_ID3D11Device5, (void **)&device5));
	OK(ID3D11DeviceContext_QueryInterface(context, &IID_ID3D11DeviceContext4, (void **)&context4));
	OK(ID3D11Device5_CreateFence(device5, 0, 0, &IID_ID3D11Fence, (void **)&fence));
	OK(ID3D11Fence_SetEventOnCompletion(fence, 1, event));
	CHECK(WaitForSingleObject(event, 20) == WAIT_TIMEOUT);
	OK(ID3D11DeviceContext4_Signal(context4, fence, 1));
	CHECK(WaitForSingleObject(event, INFINITE) == WAIT_OBJECT_0 && ID3D11Fence_GetCompletedValue(fence) == 1);
}

static ID3D11Resource *new_staging(void)
{
	const D3D11_BUFFER_DESC desc = {1 << 16, D3D11_USAGE_STAGING, 0, D3D11_CPU_ACCESS_READ | D3D11_CPU_ACCESS_WRITE};
	ID3D11Buffer *buffer;

	OK(ID3D11Device_CreateBuffer(device, &desc, NULL, &buffer));
	return (ID3D11Resource *)buffer;
}

static void check_creation_and_maps(void)
{
	D3D11_TEXTURE2D_DESC desc = {64, 64, 1, 1, DXGI_FORMAT_R8G8B8A8_UNORM, {1}, D3D11_USAGE_DEFAULT, D3D11_BIND_SHADER_RESOURCE};
	ID3D11Resource *staging = new_staging();
	D3D11_MAPPED_SUBRESOURCE mapped;
	ID3D11Texture2D *texture;

	OK(ID3D11Device_CreateTexture2D(device, &desc, NULL, &texture));
	desc.BindFlags = D3D11_BIND_DEPTH_STENCIL;
	CHECK(ID3D11Device_CreateTexture2D(device, &desc, NULL, &texture) == E_INVALIDARG);
	for (int i = 0; i < 2; i++) {
		OK(ID3D11DeviceContext_Map(context, staging, 0, D3D11_MAP_WRITE, 0, &mapped));
		((BYTE *)mapped.pData)[i] = 5 + i;
		ID3D11DeviceContext_Unmap(context, staging, 0);
	}
	OK(ID3D11DeviceContext_Map(context, staging, 0, D3D11_MAP_READ, 0, &mapped));
	CHECK(!memcmp(mapped.pData, "\5\6", 2));
}

static void *recovery[5];

static void recover(void) { __builtin_longjmp(recovery, 1); }

static LONG WINAPI on_exception(EXCEPTION_POINTERS *e)
{
	if (e->ExceptionRecord->ExceptionCode != EXCEPTION_ACCESS_VIOLATION)
		return EXCEPTION_CONTINUE_SEARCH;
	e->ContextRecord->Rip = (DWORD64)recover;
	return EXCEPTION_CONTINUE_EXECUTION;
}

static void check_faults(void)
{
	void *handler = AddVectoredExceptionHandler(1, on_exception);
	D3D11_BUFFER_DESC *watched = VirtualAlloc(NULL, 4096, MEM_RESERVE | MEM_COMMIT | MEM_WRITE_WATCH, PAGE_READWRITE);
	static int *volatile nowhere;

	if (!__builtin_setjmp(recovery))
		CHECK(!(*nowhere = 1));
	RemoveVectoredExceptionHandler(handler);
	ID3D11Buffer_GetDesc((ID3D11Buffer *)new_staging(), watched);
	CHECK(watched->ByteWidth == 1 << 16);
}

static volatile LONG rounds;

static DWORD WINAPI churn(void *unused)
{
	for (;; InterlockedIncrement(&rounds))
		ID3D11Resource_Release(new_staging());
	return 0;
}

// A thread that stops inside the library must not keep a lock that this one needs.
static void check_threads(void)
{
	for (int victim = 0; victim < 5; victim++) {
		HANDLE thread = CreateThread(NULL, 0, churn, NULL, 0, NULL);
		for (int i = 0; i < 40; i++) {
			for (LONG seen = rounds; rounds == seen;)
				Sleep(0);
			CHECK(SuspendThread(thread) == 0 && GetThreadContext(thread, &(CONTEXT){.ContextFlags = CONTEXT_CONTROL}));
			ID3D11Resource_Release(new_staging());
			ResumeThread(thread);
		}
		// The last one is still running when the process ends.
		CHECK(victim == 4 || (TerminateThread(thread, 0) && WaitForSingleObject(thread, INFINITE) == WAIT_OBJECT_0));
	}
}

static int ascending(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

// time_draws gives the median of frames that each start with nothing queued.
static void time_draws(void)
{
	enum { FRAMES = 101, DRAWS = 5000 };
	ID3D11Resource *from = new_staging(), *to = new_staging();
	D3D11_MAPPED_SUBRESOURCE mapped;
	LARGE_INTEGER second, start, end;
	double times[FRAMES];

	QueryPerformanceFrequency(&second);
	for (int frame = 0; frame < FRAMES; frame++) {
		QueryPerformanceCounter(&start);
		for (int i = 0; i < DRAWS; i++)
			ID3D11DeviceContext_Draw(context, 3, i);
		QueryPerformanceCounter(&end);
		times[frame] = 1e9 * (end.QuadPart - start.QuadPart) / second.QuadPart / DRAWS;
		ID3D11DeviceContext_CopyResource(context, to, from);
		OK(ID3D11DeviceContext_Map(context, to, 0, D3D11_MAP_READ, 0, &mapped));
		ID3D11DeviceContext_Unmap(context, to, 0);
	}
	qsort(times, FRAMES, sizeof(*times), ascending);
	printf("drawing takes %.1f ns a draw\n", times[FRAMES / 2]);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	CHECK(argc == 2);
	OK(D3D11CreateDevice(NULL, D3D_DRIVER_TYPE_HARDWARE, NULL, 0, NULL, 0, D3D11_SDK_VERSION, &device, NULL, &context));
	if (!strcmp(argv[1], "windows")) {
		check_window();
		check_event();
		check_creation_and_maps();
	} else if (!strcmp(argv[1], "threads")) {
		check_faults();
		check_threads();
	} else {
		do
			time_draws();
		while (!strcmp(argv[1], "forever"));
	}
	puts("all checks hold");
	return 7;
}
