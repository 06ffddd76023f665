// nereid-baseline makes the calls of ../work.go straight on DXVK.
//
// Usage: nereid-baseline WORK SHADER_FOLDER DXVK_FOLDER
//
// It draws one frame and prints an empty line. Then, for each line "NANOSECONDS
// TURNS" that it reads, it draws for that long and prints each frame's time.
#define _GNU_SOURCE
#define COBJMACROS
#define INITGUID
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <d3d11_4.h>

enum {
	VERTEX_BUFFERS = 100, INDEX_BUFFERS = 50, VIEWS = 200,
	DRAWS = 5000, BARE_DRAWS = 50000, UPLOADS = 16, UPLOAD_SIDE = 512, UPLOAD_BYTES = UPLOAD_SIDE * UPLOAD_SIDE * 4,
	FRAMES_IN_FLIGHT = 2,
};

#define MUST(call) do { if (FAILED(call)) fail(#call); } while (0)

static void fail(const char *what) {
	fprintf(stderr, "nereid-baseline: failed: %s\n", what);
	exit(1);
}

// DXVK finds the stand-in for SDL in this executable, as it does in a renderer.
void *dlopen(const char *name, int flags) {
	void *(*next)(const char *, int) = dlsym(RTLD_NEXT, "dlopen");
	return next(name && !strcmp(name, "libSDL3.so.0") ? NULL : name, flags);
}

static ID3D11Device5 *device;
static ID3D11DeviceContext4 *context;
static ID3D11Fence *fence;
static UINT64 signalled;

static ID3D11Buffer *vertices[VERTEX_BUFFERS], *indices[INDEX_BUFFERS], *constants;
static ID3D11ShaderResourceView *views[VIEWS];
static ID3D11Resource *uploaded;
static char upload[UPLOADS][UPLOAD_BYTES];
static UINT turns = 1;

static void write_buffer(ID3D11Resource *buffer, const void *data, size_t size) {
	D3D11_MAPPED_SUBRESOURCE mapped;
	MUST(ID3D11DeviceContext4_Map(context, buffer, 0, D3D11_MAP_WRITE_DISCARD, 0, &mapped));
	memcpy(mapped.pData, data, size);
	ID3D11DeviceContext4_Unmap(context, buffer, 0);
}

static void place(float x, float y, float size) {
	struct { float place[4]; UINT turns, unused[11]; } quad = {{x, y, size, size}, turns};
	write_buffer((ID3D11Resource *)constants, &quad, sizeof quad);
}

static void bind_vertices(ID3D11Buffer *buffer) {
	ID3D11DeviceContext4_IASetVertexBuffers(context, 0, 1, &buffer, &(UINT){8}, &(UINT){0});
}

static void draw_once(void) { ID3D11DeviceContext4_Draw(context, 3, 0); }

static void draws(void) {
	for (int i = 0; i < DRAWS; i++) {
		bind_vertices(vertices[i % VERTEX_BUFFERS]);
		ID3D11DeviceContext4_IASetIndexBuffer(context, indices[i % INDEX_BUFFERS], DXGI_FORMAT_R16_UINT, 0);
		ID3D11DeviceContext4_PSSetShaderResources(context, 0, 4, &views[i * 4 % VIEWS]);
		place((i % 100) / 50.0f - 1, (i / 100) / 25.0f - 1, 0.02f);
		ID3D11DeviceContext4_DrawIndexed(context, 6, 0, 0);
	}
}

static void bare(void) {
	for (int i = 0; i < BARE_DRAWS; i++)
		draw_once();
}

static void heavy(void) {
	place(-1, -1, 2);
	ID3D11DeviceContext4_DrawIndexed(context, 6, 0, 0);
}

static void buffers(void) {
	for (int i = 0; i < UPLOADS; i++) {
		write_buffer(uploaded, upload[i % turns], UPLOAD_BYTES);
		draw_once();
	}
}

static void textures(void) {
	for (int i = 0; i < UPLOADS; i++) {
		ID3D11DeviceContext4_UpdateSubresource(context, uploaded, 0, NULL, upload[i % turns], UPLOAD_SIDE * 4, 0);
		draw_once();
	}
}

static ID3D11Buffer *new_buffer(UINT bind, const void *data, UINT size) {
	D3D11_BUFFER_DESC desc = {size, data ? D3D11_USAGE_IMMUTABLE : D3D11_USAGE_DYNAMIC, bind, data ? 0 : D3D11_CPU_ACCESS_WRITE};
	ID3D11Buffer *buffer;
	MUST(ID3D11Device5_CreateBuffer(device, &desc, data ? &(D3D11_SUBRESOURCE_DATA){data} : NULL, &buffer));
	return buffer;
}

static ID3D11Resource *new_texture(UINT bind, UINT width, UINT height) {
	D3D11_TEXTURE2D_DESC desc = {width, height, 1, 1, DXGI_FORMAT_B8G8R8A8_UNORM, {1}, D3D11_USAGE_DEFAULT, bind};
	ID3D11Texture2D *texture;
	MUST(ID3D11Device5_CreateTexture2D(device, &desc, NULL, &texture));
	return (ID3D11Resource *)texture;
}

static char code[1 << 16];

static size_t read_shader(const char *folder, const char *name) {
	char path[4096];
	snprintf(path, sizeof path, "%s/bench.%s.dxbc", folder, name);
	FILE *file = fopen(path, "rb");
	if (!file)
		fail(path);
	size_t size = fread(code, 1, sizeof code, file);
	fclose(file);
	return size;
}

static void *open_library(const char *folder, const char *name) {
	char path[4096];
	snprintf(path, sizeof path, "%s%s%s", folder, *folder ? "/" : "", name);
	void *library = dlopen(path, RTLD_NOW);
	if (!library)
		fail(dlerror());
	return library;
}

static void open_device(const char *folder) {
	open_library(folder, "libdxvk_dxgi.so.0");
	PFN_D3D11_CREATE_DEVICE create = dlsym(open_library(folder, "libdxvk_d3d11.so.0"), "D3D11CreateDevice");
	D3D_FEATURE_LEVEL levels[] = {D3D_FEATURE_LEVEL_11_1, D3D_FEATURE_LEVEL_11_0};
	ID3D11Device *plain;
	ID3D11DeviceContext *immediate;
	MUST(create(NULL, D3D_DRIVER_TYPE_HARDWARE, NULL, 0, levels, 2, D3D11_SDK_VERSION, &plain, NULL, &immediate));
	MUST(ID3D11Device_QueryInterface(plain, &IID_ID3D11Device5, (void **)&device));
	MUST(ID3D11DeviceContext_QueryInterface(immediate, &IID_ID3D11DeviceContext4, (void **)&context));
	MUST(ID3D11Device5_CreateFence(device, 0, 0, &IID_ID3D11Fence, (void **)&fence));
}

static void set_shaders(const char *folder, const char *pixel) {
	D3D11_INPUT_ELEMENT_DESC corner = {"CORNER", 0, DXGI_FORMAT_R32G32_FLOAT};
	ID3D11VertexShader *vs;
	ID3D11PixelShader *ps;
	ID3D11InputLayout *layout;
	size_t size = read_shader(folder, "vs_quad");
	MUST(ID3D11Device5_CreateVertexShader(device, code, size, NULL, &vs));
	MUST(ID3D11Device5_CreateInputLayout(device, &corner, 1, code, size, &layout));
	size = read_shader(folder, pixel);
	MUST(ID3D11Device5_CreatePixelShader(device, code, size, NULL, &ps));
	ID3D11DeviceContext4_VSSetShader(context, vs, NULL, 0);
	ID3D11DeviceContext4_PSSetShader(context, ps, NULL, 0);
	ID3D11DeviceContext4_IASetInputLayout(context, layout);
	ID3D11DeviceContext4_IASetPrimitiveTopology(context, D3D11_PRIMITIVE_TOPOLOGY_TRIANGLELIST);
}

static void set_target(UINT width, UINT height) {
	ID3D11RenderTargetView *view;
	MUST(ID3D11Device5_CreateRenderTargetView(device, new_texture(D3D11_BIND_RENDER_TARGET | D3D11_BIND_SHADER_RESOURCE, width, height), NULL, &view));
	ID3D11DeviceContext4_OMSetRenderTargets(context, 1, &view, NULL);
	ID3D11DeviceContext4_RSSetViewports(context, 1, &((D3D11_VIEWPORT){0, 0, width, height, 0, 1}));
}

static void set_up(void (*work)(void), const char *shaders) {
	static const float corners[] = {0, 0, 0, 1, 1, 0, 1, 1};
	static const uint16_t triangles[] = {0, 1, 2, 2, 1, 3};
	set_shaders(shaders, work == heavy ? "ps_heavy" : "ps_textured");
	set_target(work == heavy ? 1920 : 256, work == heavy ? 1080 : 256);
	for (int i = 0; i < (work == draws ? VERTEX_BUFFERS : 1); i++)
		vertices[i] = new_buffer(D3D11_BIND_VERTEX_BUFFER, corners, sizeof corners);
	for (int i = 0; i < (work == draws ? INDEX_BUFFERS : 1); i++)
		indices[i] = new_buffer(D3D11_BIND_INDEX_BUFFER, triangles, sizeof triangles);
	for (int i = 0; i < (work == draws ? VIEWS : 4); i++) {
		UINT side = work == textures ? UPLOAD_SIDE : 4;
		uploaded = new_texture(D3D11_BIND_SHADER_RESOURCE, side, side);
		MUST(ID3D11Device5_CreateShaderResourceView(device, uploaded, NULL, &views[i]));
	}
	if (work == buffers || work == textures) {
		memset(upload, 1, sizeof upload);
		for (int i = 0; i < UPLOADS; i++)
			memcpy(upload[i], corners, sizeof corners);
	}
	if (work == buffers)
		uploaded = (ID3D11Resource *)(vertices[0] = new_buffer(D3D11_BIND_VERTEX_BUFFER, NULL, UPLOAD_BYTES));
	constants = new_buffer(D3D11_BIND_CONSTANT_BUFFER, NULL, 64);
	ID3D11DeviceContext4_VSSetConstantBuffers(context, 0, 1, &constants);
	ID3D11DeviceContext4_PSSetConstantBuffers(context, 0, 1, &constants);
	ID3D11DeviceContext4_PSSetShaderResources(context, 0, 4, views);
	ID3D11DeviceContext4_IASetIndexBuffer(context, indices[0], DXGI_FORMAT_R16_UINT, 0);
	bind_vertices(vertices[0]);
	place(0, 0, 0.02f);
}

// end_frame waits until at most unfinished frames are.
static void end_frame(UINT64 unfinished) {
	MUST(ID3D11DeviceContext4_Signal(context, fence, ++signalled));
	if (signalled > unfinished)
		MUST(ID3D11Fence_SetEventOnCompletion(fence, signalled - unfinished, NULL));
}

static long long now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000ll + t.tv_nsec;
}

static void nothing(void) {}

static void measure(void (*work)(void), long long duration) {
	static long long times[1 << 20];
	size_t frames = 0;
	for (long long start = now(), last = start, more = 1; more; frames++) {
		work();
		more = now() - start < duration && frames + 1 < sizeof times / sizeof *times;
		end_frame(more && work != nothing ? FRAMES_IN_FLIGHT : 0);
		times[frames] = now() - last;
		last += times[frames];
	}
	for (size_t i = 0; i < frames; i++)
		printf("%lld ", times[i]);
}

int main(int argc, char **argv) {
	static const struct { const char *name; void (*frame)(void); } works[] = {
		{"draws", draws}, {"bare", bare}, {"burst", bare}, {"heavy", heavy}, {"buffers", buffers},
		{"textures", textures}, {"one", draw_once}, {"fence", nothing},
	};
	void (*work)(void) = NULL;
	for (size_t i = 0; argc == 4 && i < sizeof works / sizeof *works; i++)
		if (!strcmp(argv[1], works[i].name))
			work = works[i].frame;
	if (!work)
		fail("this program is for \"nereid bench\" to run");
	open_device(argv[3]);
	set_up(work, argv[2]);
	work();
	end_frame(0);
	for (long long duration; puts("") >= 0 && !fflush(stdout) && scanf("%lld %u", &duration, &turns) == 2;)
		measure(work, duration);
	_Exit(0);
}
