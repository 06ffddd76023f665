#define INITGUID
#include "stage.h"

#include <dlfcn.h>

ID3D11Device5 *device;
ID3D11DeviceContext4 *context;
ID3D11Resource *target;
ID3D11RenderTargetView *target_view;
ID3D11ShaderResourceView *views[VIEWS];

const float corners[] = {0, 0, 0, 1, 1, 0, 1, 1};
const uint16_t triangles[] = {0, 1, 2, 2, 1, 3};

static const char *shaders;
static D3D11_TEXTURE2D_DESC target_desc;
static ID3D11VertexShader *vertex_shader;
static ID3D11PixelShader *pixel_shader;
static ID3D11InputLayout *input_layout;
static ID3D11Buffer *square, *indices, *constants;

// DXVK finds the stand-in for SDL in this executable, as it does in a renderer.
void *dlopen(const char *name, int flags) {
	void *(*next)(const char *, int) = dlsym(RTLD_NEXT, "dlopen");
	return next(name && !strcmp(name, "libSDL3.so.0") ? NULL : name, flags);
}

static void *open_library(const char *folder, const char *name) {
	char path[4096];
	snprintf(path, sizeof path, "%s%s%s", folder, *folder ? "/" : "", name);
	void *library = dlopen(path, RTLD_NOW);
	if (!library)
		fail(dlerror());
	return library;
}

void open_device(const char *library_folder, const char *shader_folder) {
	shaders = shader_folder;
	open_library(library_folder, "libdxvk_dxgi.so.0");
	PFN_D3D11_CREATE_DEVICE create = dlsym(open_library(library_folder, "libdxvk_d3d11.so.0"), "D3D11CreateDevice");
	D3D_FEATURE_LEVEL levels[] = {D3D_FEATURE_LEVEL_11_1, D3D_FEATURE_LEVEL_11_0};
	ID3D11Device *plain;
	ID3D11DeviceContext *immediate;
	MUST(create(NULL, D3D_DRIVER_TYPE_HARDWARE, NULL, 0, levels, 2, D3D11_SDK_VERSION, &plain, NULL, &immediate));
	MUST(ID3D11Device_QueryInterface(plain, &IID_ID3D11Device5, (void **)&device));
	MUST(ID3D11DeviceContext_QueryInterface(immediate, &IID_ID3D11DeviceContext4, (void **)&context));
}

// new_buffer makes an immutable buffer of data or, without any, a dynamic one.
ID3D11Buffer *new_buffer(UINT bind, const void *data, UINT size) {
	D3D11_BUFFER_DESC desc = {size, data ? D3D11_USAGE_IMMUTABLE : D3D11_USAGE_DYNAMIC, bind, data ? 0 : D3D11_CPU_ACCESS_WRITE};
	ID3D11Buffer *buffer;
	CREATE(Buffer, &desc, data ? &(D3D11_SUBRESOURCE_DATA){data} : NULL, &buffer);
	return buffer;
}

static ID3D11Resource *create_texture(D3D11_TEXTURE2D_DESC desc, const void *data) {
	ID3D11Texture2D *texture;
	CREATE(Texture2D, &desc, data ? &((D3D11_SUBRESOURCE_DATA){data, desc.Width * 4}) : NULL, &texture);
	return (ID3D11Resource *)texture;
}

static D3D11_TEXTURE2D_DESC describe(UINT bind, UINT width, UINT height) {
	return (D3D11_TEXTURE2D_DESC){width, height, 1, 1, DXGI_FORMAT_B8G8R8A8_UNORM, {1}, D3D11_USAGE_DEFAULT, bind};
}

ID3D11Resource *new_texture(UINT bind, UINT width, UINT height) { return create_texture(describe(bind, width, height), NULL); }

ID3D11Resource *new_staging(void) {
	D3D11_TEXTURE2D_DESC desc = describe(0, target_desc.Width, target_desc.Height);
	desc.Usage = D3D11_USAGE_STAGING;
	desc.CPUAccessFlags = D3D11_CPU_ACCESS_READ;
	return create_texture(desc, NULL);
}

static uint32_t texel_of(UINT view) { return 0x010001 + view % 50 + (view / 4 << 8); }

uint32_t colour_of(UINT first) { return texel_of(first) + texel_of(first + 1) + texel_of(first + 2) + texel_of(first + 3); }

static ID3D11ShaderResourceView *new_view(UINT number) {
	uint32_t texels[4 * 4];
	for (int i = 0; i < 4 * 4; i++)
		texels[i] = texel_of(number);
	ID3D11ShaderResourceView *view;
	CREATE(ShaderResourceView, create_texture(describe(D3D11_BIND_SHADER_RESOURCE, 4, 4), texels), NULL, &view);
	return view;
}

struct code {
	size_t size;
	char bytes[1 << 14];
};

static void read_shader(struct code *code, const char *name) {
	char path[4096];
	snprintf(path, sizeof path, "%s/bench.%s.dxbc", shaders, name);
	FILE *file = fopen(path, "rb");
	if (!file)
		fail(path);
	code->size = fread(code->bytes, 1, sizeof code->bytes, file);
	fclose(file);
}

ID3D11PixelShader *new_pixel_shader(const char *name) {
	struct code code;
	ID3D11PixelShader *shader;
	read_shader(&code, name);
	CREATE(PixelShader, code.bytes, code.size, NULL, &shader);
	return shader;
}

void set_stage(ID3D11Resource *texture, const char *pixel, int view_count) {
	struct code code;
	read_shader(&code, "vs_quad");
	CREATE(VertexShader, code.bytes, code.size, NULL, &vertex_shader);
	CREATE(InputLayout, &((D3D11_INPUT_ELEMENT_DESC){"CORNER", 0, DXGI_FORMAT_R32G32_FLOAT}), 1, code.bytes, code.size, &input_layout);
	pixel_shader = new_pixel_shader(pixel);
	target = texture;
	ID3D11Texture2D_GetDesc((ID3D11Texture2D *)texture, &target_desc);
	CREATE(RenderTargetView, texture, NULL, &target_view);
	for (int i = 0; i < view_count; i++)
		views[i] = new_view(i);
	square = new_buffer(D3D11_BIND_VERTEX_BUFFER, corners, sizeof corners);
	indices = new_buffer(D3D11_BIND_INDEX_BUFFER, triangles, sizeof triangles);
	constants = new_buffer(D3D11_BIND_CONSTANT_BUFFER, NULL, 64);
	bind_stage(context);
	place(context, 0, 0, 0.02f, 0.02f);
}

void set_grid(void) { set_stage(new_texture(D3D11_BIND_RENDER_TARGET | D3D11_BIND_SHADER_RESOURCE, SIDE, SIDE), "ps_textured", 4); }

void bind_stage(ID3D11DeviceContext4 *context) {
	CONTEXT(VSSetShader, vertex_shader, NULL, 0);
	CONTEXT(PSSetShader, pixel_shader, NULL, 0);
	CONTEXT(IASetInputLayout, input_layout);
	CONTEXT(IASetPrimitiveTopology, D3D11_PRIMITIVE_TOPOLOGY_TRIANGLELIST);
	CONTEXT(OMSetRenderTargets, 1, &target_view, NULL);
	CONTEXT(RSSetViewports, 1, &((D3D11_VIEWPORT){0, 0, target_desc.Width, target_desc.Height, 0, 1}));
	CONTEXT(VSSetConstantBuffers, 0, 1, &constants);
	CONTEXT(PSSetConstantBuffers, 0, 1, &constants);
	CONTEXT(PSSetShaderResources, 0, 4, views);
	CONTEXT(IASetIndexBuffer, indices, DXGI_FORMAT_R16_UINT, 0);
	bind_vertices(context, square);
}

void write_buffer(ID3D11DeviceContext4 *context, ID3D11Buffer *buffer, const void *data, size_t size) {
	D3D11_MAPPED_SUBRESOURCE mapped;
	MUST(CONTEXT(Map, (ID3D11Resource *)buffer, 0, D3D11_MAP_WRITE_DISCARD, 0, &mapped));
	memcpy(mapped.pData, data, size);
	CONTEXT(Unmap, (ID3D11Resource *)buffer, 0);
}

void bind_vertices(ID3D11DeviceContext4 *context, ID3D11Buffer *buffer) { CONTEXT(IASetVertexBuffers, 0, 1, &buffer, &(UINT){8}, &(UINT){0}); }

void place(ID3D11DeviceContext4 *context, float x, float y, float width, float height) {
	struct { float place[4]; UINT turns, unused[11]; } quad = {{x, y, width, height}, turns};
	write_buffer(context, constants, &quad, sizeof quad);
}

void clear(void) { CONTEXT(ClearRenderTargetView, target_view, (float[4]){0}); }

static ID3D11Resource *copy;

static D3D11_MAPPED_SUBRESOURCE map_target(void) {
	D3D11_MAPPED_SUBRESOURCE mapped;
	if (!copy)
		copy = new_staging();
	CONTEXT(CopyResource, copy, target);
	MUST(CONTEXT(Map, copy, 0, D3D11_MAP_READ, 0, &mapped));
	return mapped;
}

static uint32_t pixel_at(D3D11_MAPPED_SUBRESOURCE mapped, UINT x, UINT y) { return ((uint32_t *)((char *)mapped.pData + y * mapped.RowPitch))[x]; }

uint32_t read_pixel(UINT x, UINT y) {
	uint32_t pixel = pixel_at(map_target(), x, y);
	CONTEXT(Unmap, copy, 0);
	return pixel;
}

void expect_cells(uint32_t (*want)(UINT cell)) {
	D3D11_MAPPED_SUBRESOURCE mapped = map_target();
	for (UINT cell = 0; cell < CELLS; cell++) {
		uint32_t got = pixel_at(mapped, cell % COLUMNS * CELL, SIDE - 1 - cell / COLUMNS * CELL);
		if (got != want(cell)) {
			fprintf(stderr, "nereid-baseline: in frame %u, cell %u is %08x and should be %08x\n", frame, cell, got, want(cell));
			fail("the picture is wrong");
		}
	}
	CONTEXT(Unmap, copy, 0);
}
