// The works that do what games do. Each frame's picture differs from the one before, so that a
// stale result fails the check. ../triton.go draws some of them with the Go client.
#include "stage.h"

#include <pthread.h>
#include <unistd.h>

enum { OBJECTS = 3000, APPENDS = 300, QUERIES = 200, QUERY_FRAMES = 3, LAYERS = 6, NEW_TEXTURES = 50, NEW_SIDE = 512, LARGEST_SIDE = 2048 };

static ID3D11Buffer *meshes[OBJECTS];
static ID3D11DeviceContext4 *deferred;

static void set_up_objects(void) {
	set_stage(new_texture(D3D11_BIND_RENDER_TARGET, SIDE, SIDE), "ps_textured", VIEWS);
	for (int i = 0; i < OBJECTS; i++)
		meshes[i] = new_buffer(D3D11_BIND_VERTEX_BUFFER, corners, sizeof corners);
}

static void draw_objects(ID3D11DeviceContext4 *context) {
	for (UINT i = 0; i < OBJECTS; i++) {
		UINT cell = (i + frame) % OBJECTS;
		bind_vertices(context, meshes[i]);
		CONTEXT(PSSetShaderResources, 0, 4, &views[i * 4 % VIEWS]);
		place(context, cell_x(cell), cell_y(cell), cell_size, cell_size);
		CONTEXT(DrawIndexed, 6, 0, 0);
	}
}

static void objects(void) { draw_objects(context); }

static uint32_t object_in(UINT cell) { return cell < OBJECTS ? colour_of((cell + OBJECTS - frame % OBJECTS) % OBJECTS * 4 % VIEWS) : 0; }

static void check_objects(void) { expect_cells(object_in); }

static void set_up_deferred(void) {
	ID3D11DeviceContext *plain;
	set_up_objects();
	CREATE(DeferredContext, 0, &plain);
	MUST(ID3D11DeviceContext_QueryInterface(plain, &IID_ID3D11DeviceContext4, (void **)&deferred));
}

static void deferred_objects(void) {
	ID3D11CommandList *list;
	bind_stage(deferred);
	draw_objects(deferred);
	MUST(ID3D11DeviceContext4_FinishCommandList(deferred, FALSE, &list));
	CONTEXT(ExecuteCommandList, list, FALSE);
	ID3D11CommandList_Release(list);
}

static uint32_t new_texels[LARGEST_SIDE * LARGEST_SIDE];

static ID3D11Resource *load_texture(UINT side) {
	D3D11_TEXTURE2D_DESC desc = {side, side, 1, 1, DXGI_FORMAT_B8G8R8A8_UNORM, {1}, D3D11_USAGE_IMMUTABLE, D3D11_BIND_SHADER_RESOURCE};
	ID3D11Texture2D *texture;
	CREATE(Texture2D, &desc, &((D3D11_SUBRESOURCE_DATA){new_texels, side * 4}), &texture);
	return (ID3D11Resource *)texture;
}

static pthread_mutex_t may_load = PTHREAD_MUTEX_INITIALIZER;
static bool loading;

// load streams in about 500 MiB a second, as a level does. The work's argument is the side of a texture.
static void *load(void *unused) {
	for (;; usleep(2000 * (argument * argument / (NEW_SIDE * NEW_SIDE)))) {
		pthread_mutex_lock(&may_load);
		ID3D11Resource_Release(load_texture(argument));
		ID3D11PixelShader_Release(new_pixel_shader("ps_heavy"));
		pthread_mutex_unlock(&may_load);
	}
	return NULL;
}

static void set_up_loading(void) {
	pthread_t thread;
	if (argument > LARGEST_SIDE)
		fail("the textures are too large");
	set_up_objects();
	memset(new_texels, 1, sizeof new_texels);
	pthread_mutex_lock(&may_load);
	if (pthread_create(&thread, NULL, load, NULL))
		fail("pthread_create");
}

// The loader runs only during a measurement, so that it does not slow the other side's.
static void objects_while_loading(void) {
	if (frame && !loading && (loading = true))
		pthread_mutex_unlock(&may_load);
	objects();
}

static void check_loading(void) {
	pthread_mutex_lock(&may_load);
	loading = false;
	check_objects();
}

// The buffer of the appends has as many KiB as the work's argument.
static ID3D11Buffer *stream;
static UINT streamed;

static void set_up_stream(UINT bind) {
	set_grid();
	stream = new_buffer(bind, NULL, streamed = argument << 10);
}

// append adds data to the buffer, starts it anew when it is full, and returns the data's offset.
static UINT append(const void *data, UINT size, UINT step) {
	D3D11_MAPPED_SUBRESOURCE mapped;
	bool full = streamed + step > argument << 10;
	UINT offset = full ? 0 : streamed;
	MUST(CONTEXT(Map, (ID3D11Resource *)stream, 0, full ? D3D11_MAP_WRITE_DISCARD : D3D11_MAP_WRITE_NO_OVERWRITE, 0, &mapped));
	memcpy((char *)mapped.pData + offset, data, size);
	CONTEXT(Unmap, (ID3D11Resource *)stream, 0);
	streamed = offset + step;
	return offset;
}

// The cells change with the frame, so that stale contents light the wrong ones.
static UINT appended_cell(UINT i) { return i * 7 + frame % 7; }

static uint32_t append_in(UINT cell) { return cell < APPENDS * 7 && cell % 7 == frame % 7 ? colour_of(0) : 0; }

static void check_appends(void) { expect_cells(append_in); }

static void set_up_vertex_appends(void) {
	set_up_stream(D3D11_BIND_VERTEX_BUFFER);
	bind_vertices(context, stream);
	place(context, -1, -1, cell_size, cell_size);
}

static void square_at(float *out, UINT cell) {
	for (int k = 0; k < 8; k += 2) {
		out[k] = corners[k] + cell % COLUMNS;
		out[k + 1] = corners[k + 1] + cell / COLUMNS;
	}
}

static void vertex_appends(void) {
	clear();
	for (UINT i = 0; i < APPENDS; i++) {
		float square[8];
		square_at(square, appended_cell(i));
		CONTEXT(DrawIndexed, 6, 0, append(square, sizeof square, sizeof square) / 8);
	}
}

// Each batch discards all of the buffer, and writes only its start.
static void vertex_batches(void) {
	clear();
	for (UINT i = 0; i < APPENDS; i++) {
		float square[8];
		square_at(square, appended_cell(i));
		write_buffer(context, stream, square, sizeof square);
		CONTEXT(DrawIndexed, 6, 0, 0);
	}
}

static void set_up_index_appends(void) {
	static float squares[CELLS][8];
	set_up_stream(D3D11_BIND_INDEX_BUFFER);
	for (UINT cell = 0; cell < CELLS; cell++)
		square_at(squares[cell], cell);
	bind_vertices(context, new_buffer(D3D11_BIND_VERTEX_BUFFER, squares, sizeof squares));
	CONTEXT(IASetIndexBuffer, stream, DXGI_FORMAT_R16_UINT, 0);
	place(context, -1, -1, cell_size, cell_size);
}

static void index_appends(void) {
	clear();
	for (UINT i = 0; i < APPENDS; i++) {
		uint16_t indices[6];
		for (int k = 0; k < 6; k++)
			indices[k] = appended_cell(i) * 4 + triangles[k];
		CONTEXT(DrawIndexed, 6, append(indices, sizeof indices, sizeof indices) / 2, 0);
	}
}

static void set_up_constant_appends(void) { set_up_stream(D3D11_BIND_CONSTANT_BUFFER); }

static void constant_appends(void) {
	clear();
	for (UINT i = 0; i < APPENDS; i++) {
		float quad[] = {cell_x(appended_cell(i)), cell_y(appended_cell(i)), cell_size, cell_size};
		CONTEXT(VSSetConstantBuffers1, 0, 1, &stream, &(UINT){append(quad, sizeof quad, 256) / 16}, &(UINT){16});
		CONTEXT(DrawIndexed, 6, 0, 0);
	}
}

// The work's argument is the kind of query: 1 for occlusion, or 2 for timestamps.
static ID3D11Asynchronous *queries[QUERY_FRAMES][QUERIES];

static void set_up_queries(void) {
	set_grid();
	for (int i = 0; i < QUERY_FRAMES * QUERIES; i++)
		CREATE(Query, &(D3D11_QUERY_DESC){argument}, (ID3D11Query **)&queries[i / QUERIES][i % QUERIES]);
}

static UINT width_of(UINT i, UINT when) { return 1 + (i + when) % CELL; }

static void read_queries(UINT when) {
	static UINT64 last_time;
	for (UINT i = 0; i < QUERIES; i++) {
		UINT64 result;
		HRESULT hr;
		while ((hr = CONTEXT(GetData, queries[when % QUERY_FRAMES][i], &result, sizeof result, 0)) == S_FALSE)
			continue;
		if (hr != S_OK || (argument == D3D11_QUERY_OCCLUSION ? result != width_of(i, when) * CELL : result < last_time || !result))
			fail("a query's result is wrong");
		last_time = result;
	}
}

static void query_frame(void) {
	if (frame >= QUERY_FRAMES - 1)
		read_queries(frame - (QUERY_FRAMES - 1));
	clear();
	for (UINT i = 0; i < QUERIES; i++) {
		place(context, cell_x(i), cell_y(i), width_of(i, frame) * cell_size / CELL, cell_size);
		if (argument == D3D11_QUERY_OCCLUSION)
			CONTEXT(Begin, queries[frame % QUERY_FRAMES][i]);
		CONTEXT(DrawIndexed, 6, 0, 0);
		CONTEXT(End, queries[frame % QUERY_FRAMES][i]);
	}
}

static uint32_t query_in(UINT cell) { return cell < QUERIES ? colour_of(0) : 0; }

static void check_queries(void) { expect_cells(query_in); }

static ID3D11Resource *staging;

static void set_up_read_back(void) {
	set_stage(new_texture(D3D11_BIND_RENDER_TARGET, WIDE, TALL), "ps_textured", VIEWS);
	place(context, -1, -1, 2, 2);
	staging = new_staging();
}

static void read_back(void) {
	static uint32_t picture[TALL][WIDE];
	D3D11_MAPPED_SUBRESOURCE mapped;
	UINT first = frame * 4 % VIEWS;
	CONTEXT(PSSetShaderResources, 0, 4, &views[first]);
	CONTEXT(DrawIndexed, 6, 0, 0);
	CONTEXT(CopyResource, staging, target);
	MUST(CONTEXT(Map, staging, 0, D3D11_MAP_READ, 0, &mapped));
	for (UINT y = 0; y < TALL; y++) {
		memcpy(picture[y], (char *)mapped.pData + y * mapped.RowPitch, sizeof *picture);
		if (picture[y][(y + frame) % WIDE] != colour_of(first))
			fail("a row that was read back is wrong");
	}
	CONTEXT(Unmap, staging, 0);
}

// With an argument of 1 the layers go to a swap chain, and are presented.
static IDXGISwapChain *chain;

static ID3D11Resource *new_back_buffer(void) {
	IDXGIDevice *dxgi;
	IDXGIAdapter *adapter;
	IDXGIFactory *factory;
	ID3D11Resource *texture;
	DXGI_SWAP_CHAIN_DESC desc = {{WIDE, TALL, {0}, DXGI_FORMAT_B8G8R8A8_UNORM}, {1}, DXGI_USAGE_RENDER_TARGET_OUTPUT, 1, (HWND)1, TRUE, DXGI_SWAP_EFFECT_SEQUENTIAL};
	MUST(ID3D11Device5_QueryInterface(device, &IID_IDXGIDevice, (void **)&dxgi));
	MUST(IDXGIDevice_GetAdapter(dxgi, &adapter));
	MUST(IDXGIAdapter_GetParent(adapter, &IID_IDXGIFactory, (void **)&factory));
	MUST(IDXGIFactory_CreateSwapChain(factory, (IUnknown *)device, &desc, &chain));
	MUST(IDXGISwapChain_GetBuffer(chain, 0, &IID_ID3D11Texture2D, (void **)&texture));
	return texture;
}

static void set_up_layers(void) {
	D3D11_BLEND_DESC desc = {.RenderTarget = {{TRUE, D3D11_BLEND_BLEND_FACTOR, D3D11_BLEND_INV_BLEND_FACTOR, D3D11_BLEND_OP_ADD,
		D3D11_BLEND_ONE, D3D11_BLEND_ZERO, D3D11_BLEND_OP_ADD, D3D11_COLOR_WRITE_ENABLE_ALL}}};
	ID3D11BlendState *blend;
	set_stage(argument ? new_back_buffer() : new_texture(D3D11_BIND_RENDER_TARGET | D3D11_BIND_SHADER_RESOURCE, WIDE, TALL), "ps_textured", VIEWS);
	CREATE(BlendState, &desc, &blend);
	CONTEXT(OMSetBlendState, blend, ((float[]){0.5f, 0.5f, 0.5f, 0.5f}), ~0u);
	place(context, -1, -1, 2, 2);
}

static UINT layer_views(UINT layer) { return (frame + layer) * 28 % VIEWS; }

static void layers(void) {
	clear();
	for (UINT i = 0; i < LAYERS; i++) {
		CONTEXT(PSSetShaderResources, 0, 4, &views[layer_views(i)]);
		CONTEXT(DrawIndexed, 6, 0, 0);
	}
	if (chain)
		MUST(IDXGISwapChain_Present(chain, 0, 0));
}

static void check_layers(void) {
	uint32_t got = read_pixel(WIDE - 1, TALL - 1);
	for (int shift = 0; shift < 24; shift += 8) {
		float want = 0;
		for (UINT i = 0; i < LAYERS; i++)
			want = (want + (colour_of(layer_views(i)) >> shift & 0xFF)) / 2;
		if (abs((int)(got >> shift & 0xFF) - (int)(want + 0.5f)) > 2)
			fail("the layers' colour is wrong");
	}
}

static uint32_t created_colour(UINT cell) { return cell ? 0 : frame & 0xFFFFFF; }

static void set_up_creation(void) {
	set_grid();
	place(context, -1, -1, cell_size, cell_size);
	CONTEXT(PSSetShaderResources, 0, 4, (ID3D11ShaderResourceView *[4]){0});
}

static void creation(void) {
	ID3D11Resource *textures[NEW_TEXTURES];
	ID3D11ShaderResourceView *view;
	new_texels[3 * NEW_SIDE] = created_colour(0);
	for (int i = 0; i < NEW_TEXTURES; i++)
		textures[i] = load_texture(NEW_SIDE);
	CREATE(ShaderResourceView, textures[frame % NEW_TEXTURES], NULL, &view);
	CONTEXT(PSSetShaderResources, 0, 1, &view);
	CONTEXT(DrawIndexed, 6, 0, 0);
	ID3D11ShaderResourceView_Release(view);
	for (int i = 0; i < NEW_TEXTURES; i++)
		ID3D11Resource_Release(textures[i]);
}

static void check_creation(void) { expect_cells(created_colour); }

const struct work game_works[] = {
	{"objects", set_up_objects, objects, check_objects},
	{"deferred", set_up_deferred, deferred_objects, check_objects},
	{"loading", set_up_loading, objects_while_loading, check_loading},
	{"vertices", set_up_vertex_appends, vertex_appends, check_appends},
	{"batches", set_up_vertex_appends, vertex_batches, check_appends},
	{"indices", set_up_index_appends, index_appends, check_appends},
	{"constants", set_up_constant_appends, constant_appends, check_appends},
	{"queries", set_up_queries, query_frame, check_queries},
	{"readback", set_up_read_back, read_back},
	{"layers", set_up_layers, layers, check_layers},
	{"creation", set_up_creation, creation, check_creation},
	{0},
};
