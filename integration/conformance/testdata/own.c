// Checks what the guest library does by hand, as an ordinary Direct3D program
// would meet it. With the argument "show" it presents a picture until its input ends.
// With "removal" it only waits until its device is lost.

#define COBJMACROS
#include <d3d11_4.h>
#include <dxgi1_4.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define CHECK(condition) \
	do { \
		if (!(condition)) { \
			printf("own.c:%d: not true: %s\n", __LINE__, #condition); \
			exit(1); \
		} \
	} while (0)
#define CALL(object, method, ...) (object)->lpVtbl->method(object, ##__VA_ARGS__)
#define OK(...) CHECK(CALL(__VA_ARGS__) == S_OK)
#define QUERY(object, type, name) \
	type *name; \
	OK(object, QueryInterface, &IID_##type, (void **)&name)
#define RELEASE(object) CALL(object, Release)
#define RESOURCE(object) ((ID3D11Resource *)(object))

static ID3D11Device *device;
static ID3D11DeviceContext *context;

static ID3D11Device *new_device(D3D_FEATURE_LEVEL level, ID3D11DeviceContext **immediate)
{
	ID3D11Device *made;

	CHECK(D3D11CreateDevice(NULL, D3D_DRIVER_TYPE_HARDWARE, NULL, 0, &level, 1, D3D11_SDK_VERSION, &made, NULL, immediate) == S_OK);
	return made;
}

static const D3D11_TEXTURE2D_DESC plain = {
	.Width = 4, .Height = 4, .MipLevels = 1, .ArraySize = 1, .Format = DXGI_FORMAT_R8G8B8A8_UNORM,
	.SampleDesc.Count = 1, .BindFlags = D3D11_BIND_RENDER_TARGET | D3D11_BIND_SHADER_RESOURCE,
};

static ID3D11Texture2D *new_texture(ID3D11Device *owner, D3D11_TEXTURE2D_DESC desc)
{
	ID3D11Texture2D *texture;

	OK(owner, CreateTexture2D, &desc, NULL, &texture);
	return texture;
}

// texel reads through a DXGI surface.
static uint32_t texel(ID3D11Texture2D *texture, int x, int y)
{
	D3D11_TEXTURE2D_DESC desc;
	DXGI_MAPPED_RECT map;

	CALL(texture, GetDesc, &desc);
	desc.Usage = D3D11_USAGE_STAGING, desc.BindFlags = 0, desc.CPUAccessFlags = D3D11_CPU_ACCESS_READ;
	ID3D11Texture2D *staging = new_texture(device, desc);
	CALL(context, CopyResource, RESOURCE(staging), RESOURCE(texture));
	QUERY(staging, IDXGISurface, surface);
	OK(surface, Map, &map, DXGI_MAP_READ);
	uint32_t value = ((uint32_t *)(map.pBits + y * map.Pitch))[x];
	OK(surface, Unmap);
	RELEASE(surface);
	CHECK(RELEASE(staging) == 0);
	return value;
}

static void identity(void)
{
	ID3D11ShaderResourceView *view, *got[2];
	ID3D11Resource *resource;
	ID3D11Texture2D *texture = new_texture(device, plain);
	char name[8];
	UINT size = sizeof(name);

	QUERY(texture, ID3D11Texture2D1, later);
	CHECK((void *)later == texture && RELEASE(later) == 1);
	OK(texture, SetPrivateData, &IID_IUnknown, 5, "kept");
	OK(device, CreateShaderResourceView, RESOURCE(texture), NULL, &view);
	CALL(context, PSSetShaderResources, 1, 1, &view);
	CHECK(RELEASE(view) == 0 && RELEASE(texture) == 0);

	CALL(context, PSGetShaderResources, 0, 2, got);
	CHECK(got[0] == NULL && got[1] == view);
	CALL(view, GetResource, &resource);
	CHECK(resource == RESOURCE(texture));
	OK(resource, GetPrivateData, &IID_IUnknown, &size, name);
	CHECK(!strcmp(name, "kept") && RELEASE(resource) == 0 && RELEASE(view) == 0);

	ID3D11Device *other = new_device(D3D_FEATURE_LEVEL_11_0, NULL);
	texture = new_texture(other, plain);
	OK(other, CreateShaderResourceView, RESOURCE(texture), NULL, &view);
	CALL(context, PSSetShaderResources, 1, 1, &view);
	CALL(context, PSGetShaderResources, 1, 1, got);
	CHECK(got[0] == view && RELEASE(view) == 1);
	RELEASE(view), RELEASE(texture);
	CHECK(RELEASE(other) == 0);

	D3D11_VIEWPORT viewports[2] = {{.Width = 8, .Height = 8}, {.Width = 9}};
	UINT count = 2;
	CALL(context, RSSetViewports, 1, viewports);
	CALL(context, RSGetViewports, &count, viewports);
	CHECK(count == 1 && viewports[0].Width == 8 && viewports[1].Width == 0);
	CALL(context, ClearState);
}

static void creation(void)
{
	D3D11_TEXTURE2D_DESC desc = plain;
	ID3D11Texture2D *texture;

	CHECK(CALL(device, CreateTexture2D, &desc, NULL, NULL) == S_FALSE);
	CHECK(CALL(device, CreateTexture2D, NULL, NULL, &texture) == E_INVALIDARG && !texture);
	CHECK(CALL(device, CreateQuery, NULL, NULL) == E_INVALIDARG);
	desc.Width = 0;
	CHECK(CALL(device, CreateTexture2D, &desc, NULL, NULL) == E_INVALIDARG);
	CHECK(CALL(device, CreateTexture2D, &desc, NULL, &texture) == E_INVALIDARG && !texture);

	desc = plain, desc.MiscFlags = D3D11_RESOURCE_MISC_SHARED;
	ID3D11Device *old = new_device(D3D_FEATURE_LEVEL_9_3, NULL);
	CHECK(CALL(old, CreateTexture2D, &desc, NULL, &texture) == E_INVALIDARG && RELEASE(old) == 0);
	texture = new_texture(device, desc);
	QUERY(texture, IDXGIResource, resource);
	HANDLE handle = &desc;
	CHECK(CALL(resource, GetSharedHandle, &handle) == E_INVALIDARG && handle == &desc);
	RELEASE(resource), RELEASE(texture);
}

static void features(void)
{
	D3D11_FEATURE_DATA_FORMAT_SUPPORT depth = {DXGI_FORMAT_D32_FLOAT};
	UINT too_long[3] = {7, 7, 7};

	OK(device, CheckFeatureSupport, D3D11_FEATURE_FORMAT_SUPPORT, &depth, sizeof(depth));
	CHECK(depth.InFormat == DXGI_FORMAT_D32_FLOAT && depth.OutFormatSupport & D3D11_FORMAT_SUPPORT_DEPTH_STENCIL);
	CHECK(CALL(device, CheckFeatureSupport, D3D11_FEATURE_THREADING, too_long, sizeof(too_long)) == E_INVALIDARG && too_long[0] == 7);

	UINT levels = 7;
	QUERY(device, ID3D11Device2, device2);
	CHECK(CALL(device, CheckMultisampleQualityLevels, DXGI_FORMAT_R8G8B8A8_UNORM, 4, NULL) == E_INVALIDARG);
	CHECK(CALL(device2, CheckMultisampleQualityLevels1, DXGI_FORMAT_R8G8B8A8_UNORM, 4, 0, NULL) == E_INVALIDARG);
	CHECK(CALL(device, CheckMultisampleQualityLevels, 65536, 4, &levels) == E_INVALIDARG && levels == 7);
	CHECK(CALL(device, CheckMultisampleQualityLevels, DXGI_FORMAT_R8G8B8A8_UNORM, 0, &levels) == E_FAIL && levels == 0);
	OK(device, CheckFormatSupport, DXGI_FORMAT_R8G8B8A8_UNORM, NULL);
	QUERY(device, IDXGIDevice, dxgi);
	CHECK(CALL(dxgi, GetAdapter, NULL) == DXGI_ERROR_INVALID_CALL);
	RELEASE(dxgi), RELEASE(device2);
}

static void contents(void)
{
	static const uint32_t row[16] = {1, 2, 3, 4, 5, 6, 7, 8};
	D3D11_TEXTURE2D_DESC desc = plain;
	ID3D11Texture2D *texture;

	OK(device, CreateTexture2D, &desc, &(D3D11_SUBRESOURCE_DATA){row, 0}, &texture);
	CHECK(texel(texture, 2, 1) == 3); // a pitch of 0 repeats the row
	CALL(context, UpdateSubresource, RESOURCE(texture), 0, &(D3D11_BOX){1, 0, 0, 3, 2, 1}, row, 16, 0);
	CHECK(texel(texture, 2, 1) == 6);
	RELEASE(texture);

	uint32_t read[2];
	desc.BindFlags = D3D11_BIND_SHADER_RESOURCE, desc.CPUAccessFlags = D3D11_CPU_ACCESS_READ | D3D11_CPU_ACCESS_WRITE;
	texture = new_texture(device, desc);
	QUERY(device, ID3D11Device3, device3);
	CHECK(CALL(context, Map, RESOURCE(texture), 0, D3D11_MAP_READ, 0, &(D3D11_MAPPED_SUBRESOURCE){}) == E_INVALIDARG);
	OK(context, Map, RESOURCE(texture), 0, D3D11_MAP_READ_WRITE, 0, NULL);
	CALL(device3, WriteToSubresource, RESOURCE(texture), 0, &(D3D11_BOX){2, 1, 0, 4, 3, 1}, row, 16, 0);
	CALL(device3, ReadFromSubresource, read, 4, 0, RESOURCE(texture), 0, &(D3D11_BOX){3, 1, 0, 4, 3, 1});
	CALL(context, Unmap, RESOURCE(texture), 0);
	CHECK(read[0] == 2 && read[1] == 6 && texel(texture, 2, 2) == 5);
	RELEASE(device3), RELEASE(texture);
}

// Each list of sizes is a series of DISCARDs that write so many bytes, or appends for a negative one.
static void partial_maps(void)
{
	enum { SIZE = 11500 };
	static const int series[][8] = {{80, SIZE, 300, -100, -50, 20}, {SIZE, SIZE, 5000, SIZE, SIZE, 10, -10}, {-4, 256, 257}};
	static uint8_t want[SIZE];
	D3D11_MAPPED_SUBRESOURCE map;
	ID3D11Buffer *buffer, *staging;

	OK(device, CreateBuffer, &(D3D11_BUFFER_DESC){SIZE, D3D11_USAGE_STAGING, 0, D3D11_CPU_ACCESS_READ}, NULL, &staging);
	for (int i = 0, value = 1; i < 3; i++) {
		int end = 0;
		OK(device, CreateBuffer, &(D3D11_BUFFER_DESC){SIZE, D3D11_USAGE_DYNAMIC, D3D11_BIND_VERTEX_BUFFER, D3D11_CPU_ACCESS_WRITE}, NULL, &buffer);
		for (const int *size = series[i]; *size; size++, value++) {
			int start = *size < 0 ? end : 0;
			end = *size < 0 ? end - *size : *size;
			OK(context, Map, RESOURCE(buffer), 0, *size < 0 ? D3D11_MAP_WRITE_NO_OVERWRITE : D3D11_MAP_WRITE_DISCARD, 0, &map);
			memset(want + start, value, end - start);
			want[end - 1] = 0;
			memcpy((uint8_t *)map.pData + start, want + start, end - start);
			CALL(context, Unmap, RESOURCE(buffer), 0);
			CALL(context, CopyResource, RESOURCE(staging), RESOURCE(buffer));
			OK(context, Map, RESOURCE(staging), 0, D3D11_MAP_READ, 0, &map);
			CHECK(!memcmp(map.pData, want, end));
			CALL(context, Unmap, RESOURCE(staging), 0);
		}
		RELEASE(buffer);
	}
	RELEASE(staging);
}

static void write_word(ID3D11DeviceContext *on, ID3D11Buffer *buffer, D3D11_MAP how, int at, uint32_t value)
{
	D3D11_MAPPED_SUBRESOURCE map;

	OK(on, Map, RESOURCE(buffer), 0, how, 0, &map);
	((uint32_t *)map.pData)[at] = value;
	CALL(on, Unmap, RESOURCE(buffer), 0);
}

// Long runs of small DISCARDs of a large buffer are broken by an append, a predicate and a command list.
static void small_batches(void)
{
	enum { RUN = 100, STEPS = 4 * RUN };
	static uint32_t want[STEPS];
	D3D11_MAPPED_SUBRESOURCE map;
	ID3D11Buffer *buffer, *results;
	ID3D11DeviceContext *deferred;
	ID3D11CommandList *list;
	ID3D11Predicate *nothing_drawn;

	OK(device, CreateBuffer, &(D3D11_BUFFER_DESC){1 << 20, D3D11_USAGE_DYNAMIC, D3D11_BIND_VERTEX_BUFFER, D3D11_CPU_ACCESS_WRITE}, NULL, &buffer);
	OK(device, CreateBuffer, &(D3D11_BUFFER_DESC){sizeof(want), D3D11_USAGE_STAGING, 0, D3D11_CPU_ACCESS_READ}, NULL, &results);
	OK(device, CreateDeferredContext, 0, &deferred);
	OK(device, CreatePredicate, &(D3D11_QUERY_DESC){D3D11_QUERY_OCCLUSION_PREDICATE}, &nothing_drawn);
	CALL(context, Begin, (ID3D11Asynchronous *)nothing_drawn);
	CALL(context, End, (ID3D11Asynchronous *)nothing_drawn);
	for (int i = 0; i < STEPS; i++) {
		int at = i == RUN;
		if (i == 2 * RUN)
			CALL(context, SetPredication, nothing_drawn, FALSE);
		if (i == 3 * RUN) {
			write_word(deferred, buffer, D3D11_MAP_WRITE_DISCARD, 0, STEPS + 1);
			OK(deferred, FinishCommandList, FALSE, &list);
		}
		if (i >= 3 * RUN && i % 2)
			CALL(context, ExecuteCommandList, list, FALSE), want[i] = STEPS + 1;
		else
			write_word(context, buffer, at ? D3D11_MAP_WRITE_NO_OVERWRITE : D3D11_MAP_WRITE_DISCARD, at, want[i] = i + 1);
		CALL(context, SetPredication, NULL, FALSE);
		CALL(context, CopySubresourceRegion, RESOURCE(results), 0, 4 * i, 0, 0, RESOURCE(buffer), 0, &(D3D11_BOX){4 * at, 0, 0, 4 * at + 4, 1, 1});
	}
	OK(context, Map, RESOURCE(results), 0, D3D11_MAP_READ, 0, &map);
	CHECK(!memcmp(map.pData, want, sizeof(want)));
	CALL(context, Unmap, RESOURCE(results), 0);
	RELEASE(list), RELEASE(deferred), RELEASE(nothing_drawn), RELEASE(results), RELEASE(buffer);
}

static void deferred_maps(void)
{
	const HRESULT no_initial_discard = 0x887c0004;
	D3D11_BUFFER_DESC desc = {64, D3D11_USAGE_DYNAMIC, D3D11_BIND_VERTEX_BUFFER, D3D11_CPU_ACCESS_WRITE};
	D3D11_MAPPED_SUBRESOURCE map;
	ID3D11DeviceContext *deferred;
	ID3D11CommandList *list;
	ID3D11Buffer *buffer;

	OK(device, CreateBuffer, &desc, NULL, &buffer);
	OK(device, CreateDeferredContext, 0, &deferred);
	for (int i = 0; i < 2; i++) {
		CHECK(CALL(deferred, Map, RESOURCE(buffer), 0, D3D11_MAP_WRITE_NO_OVERWRITE, 0, &map) == no_initial_discard && !map.pData);
		for (D3D11_MAP how = D3D11_MAP_WRITE_DISCARD; how <= D3D11_MAP_WRITE_NO_OVERWRITE; how++) {
			OK(deferred, Map, RESOURCE(buffer), 0, how, 0, &map);
			CALL(deferred, Unmap, RESOURCE(buffer), 0);
		}
		OK(deferred, FinishCommandList, FALSE, &list);
		RELEASE(list);
	}
	RELEASE(deferred), RELEASE(buffer);

	// A context that is released leaves its memory to the next.
	void *memory = NULL;
	desc.ByteWidth = 5000;
	OK(device, CreateBuffer, &desc, NULL, &buffer);
	for (int i = 0; i < 3; i++) {
		OK(device, CreateDeferredContext, 0, &deferred);
		OK(deferred, Map, RESOURCE(buffer), 0, D3D11_MAP_WRITE_DISCARD, 0, &map);
		CALL(deferred, Unmap, RESOURCE(buffer), 0);
		RELEASE(deferred);
		OK(device, GetDeviceRemovedReason); // a round trip
		CHECK(!memory || map.pData == memory);
		memory = map.pData;
	}
	RELEASE(buffer);
}

static void await_zero(ID3D11Asynchronous *query)
{
	UINT64 samples = 7;
	HRESULT hr;

	while ((hr = CALL(context, GetData, query, &samples, sizeof(samples), 0)) == S_FALSE) {
		CHECK(samples == 7);
		usleep(1000);
	}
	CHECK(hr == S_OK && samples == 0);
}

static void queries(void)
{
	ID3D11DeviceContext *deferred;
	ID3D11Asynchronous *query;
	ID3D11CommandList *list;
	UINT64 samples[2] = {7, 7};

	OK(device, CreateQuery, &(D3D11_QUERY_DESC){D3D11_QUERY_OCCLUSION}, (ID3D11Query **)&query);
	OK(device, CreateDeferredContext, 0, &deferred);
	CALL(deferred, Begin, query);
	CALL(deferred, End, query);
	OK(deferred, FinishCommandList, FALSE, &list);
	CHECK(CALL(context, GetData, query, samples, 8, 0) == DXGI_ERROR_INVALID_CALL);
	CALL(context, ExecuteCommandList, list, FALSE);
	await_zero(query);
	for (int i = 0; i < 2; i++) {
		CALL(context, Begin, query);
		CHECK(CALL(context, GetData, query, samples, 8, 0) == DXGI_ERROR_INVALID_CALL);
		CALL(context, End, query);
		await_zero(query);
	}
	CHECK(CALL(context, GetData, query, samples, 16, 0) == E_INVALIDARG);
	CHECK(samples[0] == 7 && samples[1] == 7);
	RELEASE(list), RELEASE(deferred), RELEASE(query);
}

static UINT64 await_time(ID3D11Asynchronous *query)
{
	UINT64 time;
	HRESULT hr;

	while ((hr = CALL(context, GetData, query, &time, sizeof(time), 0)) == S_FALSE)
		usleep(1000);
	CHECK(hr == S_OK);
	return time;
}

static void query_ended_again_by_a_list(void)
{
	ID3D11DeviceContext *deferred;
	ID3D11Asynchronous *query;
	ID3D11CommandList *list;

	OK(device, CreateQuery, &(D3D11_QUERY_DESC){D3D11_QUERY_TIMESTAMP}, (ID3D11Query **)&query);
	OK(device, CreateDeferredContext, 0, &deferred);
	CALL(deferred, End, query);
	OK(deferred, FinishCommandList, FALSE, &list);
	CALL(context, End, query);
	for (int i = 0; i < 2; i++) {
		UINT64 before = await_time(query);
		CALL(context, ExecuteCommandList, list, FALSE);
		CHECK(await_time(query) > before);
	}
	RELEASE(list), RELEASE(deferred), RELEASE(query);
}

static void await_removal(void)
{
	struct pollfd event = {eventfd(0, 0), POLLIN};
	DWORD cookie;

	QUERY(device, ID3D11Device4, newer);
	OK(newer, RegisterDeviceRemovedEvent, (HANDLE)(intptr_t)event.fd, &cookie);
	OK(device, GetDeviceRemovedReason);
	CHECK(poll(&event, 1, 0) == 0);
	puts("registered");
	CHECK(poll(&event, 1, -1) == 1 && CALL(device, GetDeviceRemovedReason) != S_OK);
	exit(0);
}

static void events(void)
{
	struct pollfd event = {eventfd(0, 0), POLLIN};
	HANDLE handle = (HANDLE)(intptr_t)event.fd;
	ID3D11Fence *fence;
	eventfd_t count;

	QUERY(device, ID3D11Device5, device5);
	QUERY(context, ID3D11DeviceContext4, context4);
	OK(device5, CreateFence, 1, 0, &IID_ID3D11Fence, (void **)&fence);
	OK(fence, SetEventOnCompletion, 3, handle);
	OK(context4, Signal, fence, 2);
	OK(fence, SetEventOnCompletion, 2, NULL);
	CHECK(CALL(fence, GetCompletedValue) == 2 && poll(&event, 1, 0) == 0);
	OK(context4, Signal, fence, 3);
	CHECK(!eventfd_read(event.fd, &count) && count == 1 && CALL(fence, GetCompletedValue) == 3);
	CALL(context4, Flush1, D3D11_CONTEXT_TYPE_ALL, handle);
	CHECK(!eventfd_read(event.fd, &count) && count == 1);
	close(event.fd);
	CHECK(CALL(fence, SetEventOnCompletion, 4, (HANDLE)-1) == E_INVALIDARG);
	RELEASE(fence), RELEASE(context4), RELEASE(device5);
}

enum { THREADS = 3, ROUNDS = 20 };

// Each round reads and rewrites the context's state, so one outside the lock would lose a step.
static void *count_in_state(void *arg)
{
	ID3D11Multithread *lock = arg;

	for (int i = 0; i < ROUNDS; i++) {
		ID3D11Texture2D *texture = new_texture(device, plain);
		UINT reference;

		RELEASE(texture);
		CALL(lock, Enter);
		CALL(context, OMGetDepthStencilState, NULL, &reference);
		CALL(context, OMSetDepthStencilState, NULL, reference + 1);
		CALL(lock, Leave);
	}
	return NULL;
}

static void threads(void)
{
	pthread_t workers[THREADS];
	UINT reference;

	QUERY(context, ID3D11Multithread, lock);
	CHECK(!CALL(lock, SetMultithreadProtected, TRUE));
	for (int i = 0; i < THREADS; i++)
		CHECK(!pthread_create(&workers[i], NULL, count_in_state, lock));
	for (int i = 0; i < THREADS; i++)
		pthread_join(workers[i], NULL);
	CALL(context, OMGetDepthStencilState, NULL, &reference);
	CHECK(reference == THREADS * ROUNDS);
	RELEASE(lock);
}

// swap_chain presents 320 by 200 pixels of (255, 188, 0).
static void swap_chain(BOOL hold)
{
	DXGI_SWAP_CHAIN_DESC1 desc = {
		.Width = 64, .Height = 64, .Format = DXGI_FORMAT_R8G8B8A8_UNORM, .SampleDesc.Count = 1,
		.BufferUsage = DXGI_USAGE_RENDER_TARGET_OUTPUT | DXGI_USAGE_SHADER_INPUT, .BufferCount = 2,
		.SwapEffect = DXGI_SWAP_EFFECT_FLIP_SEQUENTIAL,
	};
	D3D11_RENDER_TARGET_VIEW_DESC srgb = {DXGI_FORMAT_R8G8B8A8_UNORM_SRGB, D3D11_RTV_DIMENSION_TEXTURE2D};
	ID3D11RenderTargetView *view;
	ID3D11Texture2D *buffer, *second;
	IDXGIFactory2 *factory;
	IDXGISwapChain1 *chain;

	CHECK(CreateDXGIFactory1(&IID_IDXGIFactory2, (void **)&factory) == S_OK);
	CHECK(CALL(factory, CreateSwapChainForHwnd, (IUnknown *)device, NULL, &desc, NULL, NULL, &chain) == DXGI_ERROR_INVALID_CALL);
	OK(factory, CreateSwapChainForHwnd, (IUnknown *)device, (HWND)1, &desc, NULL, NULL, &chain);
	OK(chain, Present, 1, 0);
	OK(chain, GetBuffer, 0, &IID_ID3D11Texture2D, (void **)&buffer);
	CHECK(CALL(chain, ResizeBuffers, 0, 320, 200, DXGI_FORMAT_UNKNOWN, 0) == DXGI_ERROR_INVALID_CALL);
	RELEASE(buffer);
	OK(chain, ResizeBuffers, 0, 320, 200, DXGI_FORMAT_UNKNOWN, 0);

	OK(chain, GetBuffer, 0, &IID_ID3D11Texture2D, (void **)&buffer);
	OK(chain, GetBuffer, 1, &IID_ID3D11Texture2D, (void **)&second);
	OK(device, CreateRenderTargetView, RESOURCE(buffer), NULL, &view);
	D3D11_RENDER_TARGET_VIEW_DESC whole;
	CALL(view, GetDesc, &whole);
	CHECK(whole.Format == desc.Format && whole.ViewDimension == D3D11_RTV_DIMENSION_TEXTURE2D && RELEASE(view) == 0);
	ID3D11ShaderResourceView *sampled;
	D3D11_SHADER_RESOURCE_VIEW_DESC mips;
	OK(device, CreateShaderResourceView, RESOURCE(buffer), NULL, &sampled);
	CALL(sampled, GetDesc, &mips);
	CHECK(mips.Format == desc.Format && mips.Texture2D.MipLevels == 1 && RELEASE(sampled) == 0);
	OK(device, CreateRenderTargetView, RESOURCE(buffer), &srgb, &view);
	CALL(context, ClearRenderTargetView, view, (float[]){1, 0.503, 0, 1});
	OK(chain, Present, 1, 0);
	CHECK(texel(second, 319, 199) == 0xff00bcff);
	if (hold) {
		puts("presented");
		while (getchar() != EOF)
			;
	}
	RELEASE(view), RELEASE(buffer), RELEASE(second);
	CHECK(RELEASE(chain) == 0 && RELEASE(factory) == 0);
}

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	device = new_device(D3D_FEATURE_LEVEL_11_0, &context);
	if (argc > 1 && !strcmp(argv[1], "removal"))
		await_removal();
	identity();
	creation();
	features();
	contents();
	partial_maps();
	small_batches();
	deferred_maps();
	queries();
	query_ended_again_by_a_list();
	events();
	threads();
	swap_chain(argc > 1 && !strcmp(argv[1], "show"));
	CHECK(RELEASE(context) == 0 && RELEASE(device) == 0);
	puts("all checks hold");
	return 0;
}
