// nereid-baseline12 draws frames through Direct3D 12's C interface, for "nereid bench". It is built
// once for vkd3d and once for the guest library, which the dynamic linker must find.
//
// Usage: nereid-baseline12 draws:THREADS|submit SHADER_FOLDER
#include "either.h"

#include "../baseline/loop.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define CREATE(what, kind, made, ...) MUST(ID3D12Device_Create##what(device, __VA_ARGS__, &IID_ID3D12##kind, (void **)(made)))
#define LIST(method, ...) ID3D12GraphicsCommandList_##method(list, ##__VA_ARGS__)

// Each draw fills one cell of the target. A frame has a slot of its own until the GPU has finished it.
enum { COLUMNS = 100, ROWS = 50, DRAWS = COLUMNS * ROWS, CELL = 4, WIDTH = COLUMNS * CELL, HEIGHT = ROWS * CELL, PITCH = 2048 };
enum { VERTEX_BUFFERS = 100, INDEX_BUFFERS = 50, VIEWS = 200, CONSTANTS = 256, SLOTS = FRAMES_IN_FLIGHT + 1, MOST_THREADS = 16 };
static const DXGI_FORMAT format = DXGI_FORMAT_R8G8B8A8_UNORM;

static const char *shader_folder;
static ID3D12Device *device;
static ID3D12CommandQueue *queue;
static ID3D12Fence *fence;
static UINT64 signalled;
static ID3D12CommandAllocator *allocators[SLOTS][MOST_THREADS];
static ID3D12GraphicsCommandList *lists[MOST_THREADS];
static pthread_barrier_t together;

static ID3D12RootSignature *signature;
static ID3D12PipelineState *pipeline;
static ID3D12DescriptorHeap *views;
static ID3D12Resource *target, *picture;
static D3D12_CPU_DESCRIPTOR_HANDLE target_view;
static D3D12_GPU_DESCRIPTOR_HANDLE tables[VIEWS];
static D3D12_VERTEX_BUFFER_VIEW vertices[VERTEX_BUFFERS];
static D3D12_INDEX_BUFFER_VIEW indices[INDEX_BUFFERS];
static UINT64 constants_address;
static char *constants;

static void end_frame(unsigned unfinished) {
	MUST(ID3D12CommandQueue_Signal(queue, fence, ++signalled));
	if (signalled > unfinished)
		MUST(ID3D12Fence_SetEventOnCompletion(fence, signalled - unfinished, NULL));
}

static ID3D12GraphicsCommandList *begin(int thread) {
	ID3D12GraphicsCommandList *list = lists[thread];
	MUST(ID3D12CommandAllocator_Reset(allocators[frame % SLOTS][thread]));
	MUST(LIST(Reset, allocators[frame % SLOTS][thread], pipeline));
	return list;
}

static void execute(unsigned count) { ID3D12CommandQueue_ExecuteCommandLists(queue, count, (ID3D12CommandList **)lists); }

static void finish(ID3D12GraphicsCommandList *list) {
	MUST(LIST(Close));
	execute(1);
	end_frame(0);
}

static ID3D12Resource *new_buffer(D3D12_HEAP_TYPE type, D3D12_RESOURCE_STATES state, UINT size) {
	ID3D12Resource *buffer;
	D3D12_RESOURCE_DESC desc = {D3D12_RESOURCE_DIMENSION_BUFFER, 0, size, 1, 1, 1, .SampleDesc.Count = 1, .Layout = D3D12_TEXTURE_LAYOUT_ROW_MAJOR};
	CREATE(CommittedResource, Resource, &buffer, &(D3D12_HEAP_PROPERTIES){type}, 0, &desc, state, NULL);
	return buffer;
}

static void *map(ID3D12Resource *buffer) {
	void *data;
	MUST(ID3D12Resource_Map(buffer, 0, NULL, &data));
	return data;
}

// new_texture leaves target_view naming it.
static ID3D12Resource *new_texture(UINT width, UINT height) {
	ID3D12Resource *texture;
	D3D12_RESOURCE_DESC desc = {D3D12_RESOURCE_DIMENSION_TEXTURE2D, 0, width, height, 1, 1, format, {1}, .Flags = D3D12_RESOURCE_FLAG_ALLOW_RENDER_TARGET};
	CREATE(CommittedResource, Resource, &texture, &(D3D12_HEAP_PROPERTIES){D3D12_HEAP_TYPE_DEFAULT}, 0, &desc, D3D12_RESOURCE_STATE_RENDER_TARGET, NULL);
	ID3D12Device_CreateRenderTargetView(device, texture, NULL, target_view);
	return texture;
}

static void change(ID3D12GraphicsCommandList *list, ID3D12Resource *resource, D3D12_RESOURCE_STATES from, D3D12_RESOURCE_STATES to) {
	LIST(ResourceBarrier, 1, &(D3D12_RESOURCE_BARRIER){.Transition = {resource, D3D12_RESOURCE_BARRIER_ALL_SUBRESOURCES, from, to}});
}

// upload makes a buffer in the GPU's memory, where games keep their meshes.
static UINT64 upload(ID3D12GraphicsCommandList *list, const void *data, UINT size) {
	ID3D12Resource *from = new_buffer(D3D12_HEAP_TYPE_UPLOAD, D3D12_RESOURCE_STATE_GENERIC_READ, size);
	ID3D12Resource *to = new_buffer(D3D12_HEAP_TYPE_DEFAULT, D3D12_RESOURCE_STATE_COPY_DEST, size);
	memcpy(map(from), data, size);
	LIST(CopyResource, to, from);
	change(list, to, D3D12_RESOURCE_STATE_COPY_DEST, D3D12_RESOURCE_STATE_GENERIC_READ);
	return ID3D12Resource_GetGPUVirtualAddress(to);
}

static D3D12_SHADER_BYTECODE read_shader(const char *name, char code[static 4096]) {
	snprintf(code, 4096, "%s/bench.%s.dxbc", shader_folder, name);
	FILE *file = fopen(code, "rb");
	if (!file)
		fail("reading a shader");
	return (D3D12_SHADER_BYTECODE){code, fread(code, 1, 4096, file)};
}

static void make_pipeline(void) {
	D3D12_ROOT_PARAMETER parameters[] = {
		{D3D12_ROOT_PARAMETER_TYPE_CBV},
		{D3D12_ROOT_PARAMETER_TYPE_DESCRIPTOR_TABLE, .DescriptorTable = {1, &(D3D12_DESCRIPTOR_RANGE){D3D12_DESCRIPTOR_RANGE_TYPE_SRV, 4}}},
	};
	ID3DBlob *blob;
	MUST(D3D12SerializeRootSignature(&(D3D12_ROOT_SIGNATURE_DESC){2, parameters, .Flags = D3D12_ROOT_SIGNATURE_FLAG_ALLOW_INPUT_ASSEMBLER_INPUT_LAYOUT},
					 D3D_ROOT_SIGNATURE_VERSION_1_0, &blob, NULL));
	CREATE(RootSignature, RootSignature, &signature, 0, ID3D10Blob_GetBufferPointer(blob), ID3D10Blob_GetBufferSize(blob));
	char vertex[4096], pixel[4096];
	D3D12_GRAPHICS_PIPELINE_STATE_DESC desc = {
		signature, read_shader("vs_quad", vertex), read_shader("ps_textured", pixel),
		.BlendState.RenderTarget[0].RenderTargetWriteMask = D3D12_COLOR_WRITE_ENABLE_ALL, .SampleMask = ~0u,
		.RasterizerState = {D3D12_FILL_MODE_SOLID, D3D12_CULL_MODE_NONE, .DepthClipEnable = TRUE},
		.InputLayout = {&(D3D12_INPUT_ELEMENT_DESC){"CORNER", 0, DXGI_FORMAT_R32G32_FLOAT}, 1},
		.PrimitiveTopologyType = D3D12_PRIMITIVE_TOPOLOGY_TYPE_TRIANGLE, .NumRenderTargets = 1, .RTVFormats = {format}, .SampleDesc.Count = 1,
	};
	CREATE(GraphicsPipelineState, PipelineState, &pipeline, &desc);
}

// Each texture has its number in red, and a quarter of the green.
static void make_views(void) {
	ID3D12DescriptorHeap *targets;
	CREATE(DescriptorHeap, DescriptorHeap, &targets, &(D3D12_DESCRIPTOR_HEAP_DESC){D3D12_DESCRIPTOR_HEAP_TYPE_RTV, 1});
	CREATE(DescriptorHeap, DescriptorHeap, &views, &(D3D12_DESCRIPTOR_HEAP_DESC){0, VIEWS, D3D12_DESCRIPTOR_HEAP_FLAG_SHADER_VISIBLE});
	target_view = ID3D12DescriptorHeap_GetCPUDescriptorHandleForHeapStart(targets);
	ID3D12GraphicsCommandList *list = begin(0);
	for (UINT i = 0, step = ID3D12Device_GetDescriptorHandleIncrementSize(device, 0); i < VIEWS; i++) {
		ID3D12Resource *texture = new_texture(CELL, CELL);
		LIST(ClearRenderTargetView, target_view, (float[4]){i / 4 / 255.0f, 10 / 255.0f}, 0, NULL);
		change(list, texture, D3D12_RESOURCE_STATE_RENDER_TARGET, D3D12_RESOURCE_STATE_PIXEL_SHADER_RESOURCE);
		ID3D12Device_CreateShaderResourceView(device, texture, NULL, (D3D12_CPU_DESCRIPTOR_HANDLE){ID3D12DescriptorHeap_GetCPUDescriptorHandleForHeapStart(views).ptr + i * step});
		tables[i].ptr = ID3D12DescriptorHeap_GetGPUDescriptorHandleForHeapStart(views).ptr + i * step;
	}
	finish(list);
}

static void record(int thread) {
	ID3D12GraphicsCommandList *list = begin(thread);
	LIST(SetGraphicsRootSignature, signature);
	LIST(SetDescriptorHeaps, 1, &views);
	LIST(OMSetRenderTargets, 1, &target_view, FALSE, NULL);
	LIST(RSSetViewports, 1, &(D3D12_VIEWPORT){0, 0, WIDTH, HEIGHT, 0, 1});
	LIST(RSSetScissorRects, 1, &(D3D12_RECT){0, 0, WIDTH, HEIGHT});
	LIST(IASetPrimitiveTopology, D3D_PRIMITIVE_TOPOLOGY_TRIANGLELIST);
	for (UINT i = DRAWS * thread / argument; i < DRAWS * (thread + 1) / argument; i++) {
		UINT cell = (i + frame) % DRAWS, offset = (frame % SLOTS * DRAWS + i) * CONSTANTS;
		memcpy(constants + offset, (float[]){cell % COLUMNS * 2.0f / COLUMNS - 1, 1 - cell / COLUMNS * 2.0f / ROWS, 2.0f / COLUMNS, -2.0f / ROWS}, 16);
		LIST(SetGraphicsRootConstantBufferView, 0, constants_address + offset);
		LIST(SetGraphicsRootDescriptorTable, 1, tables[i * 4 % VIEWS]);
		LIST(IASetVertexBuffers, 0, 1, &vertices[i % VERTEX_BUFFERS]);
		LIST(IASetIndexBuffer, &indices[i % INDEX_BUFFERS]);
		LIST(DrawIndexedInstanced, 6, 1, 0, 0, 0);
	}
	MUST(LIST(Close));
}

static void *help(void *thread) {
	for (;; pthread_barrier_wait(&together)) {
		pthread_barrier_wait(&together);
		record((intptr_t)thread);
	}
	return NULL;
}

static void set_up_draws(void) {
	static const float corners[] = {0, 0, 0, 1, 1, 0, 1, 1};
	static const uint16_t triangles[] = {0, 1, 2, 2, 1, 3};
	make_pipeline();
	make_views();
	target = new_texture(WIDTH, HEIGHT);
	picture = new_buffer(D3D12_HEAP_TYPE_READBACK, D3D12_RESOURCE_STATE_COPY_DEST, PITCH * HEIGHT);
	ID3D12GraphicsCommandList *list = begin(0);
	for (int i = 0; i < VERTEX_BUFFERS; i++)
		vertices[i] = (D3D12_VERTEX_BUFFER_VIEW){upload(list, corners, sizeof corners), sizeof corners, 8};
	for (int i = 0; i < INDEX_BUFFERS; i++)
		indices[i] = (D3D12_INDEX_BUFFER_VIEW){upload(list, triangles, sizeof triangles), sizeof triangles, DXGI_FORMAT_R16_UINT};
	finish(list);
	ID3D12Resource *buffer = new_buffer(D3D12_HEAP_TYPE_UPLOAD, D3D12_RESOURCE_STATE_GENERIC_READ, SLOTS * DRAWS * CONSTANTS);
	constants = map(buffer);
	constants_address = ID3D12Resource_GetGPUVirtualAddress(buffer);
	pthread_barrier_init(&together, NULL, argument);
	for (intptr_t thread = 1; thread < argument; thread++)
		if (pthread_create(&(pthread_t){0}, NULL, help, (void *)thread))
			fail("starting a thread");
}

static void draw(void) {
	pthread_barrier_wait(&together);
	record(0);
	pthread_barrier_wait(&together);
	execute(argument);
}

static void check_draws(void) {
	ID3D12GraphicsCommandList *list = begin(0);
	D3D12_TEXTURE_COPY_LOCATION to = {picture, D3D12_TEXTURE_COPY_TYPE_PLACED_FOOTPRINT, .PlacedFootprint.Footprint = {format, WIDTH, HEIGHT, 1, PITCH}};
	change(list, target, D3D12_RESOURCE_STATE_RENDER_TARGET, D3D12_RESOURCE_STATE_COPY_SOURCE);
	LIST(CopyTextureRegion, &to, 0, 0, 0, &(D3D12_TEXTURE_COPY_LOCATION){target}, NULL);
	change(list, target, D3D12_RESOURCE_STATE_COPY_SOURCE, D3D12_RESOURCE_STATE_RENDER_TARGET);
	finish(list);
	const uint32_t(*rows)[PITCH / 4] = map(picture);
	for (UINT i = 0; i < DRAWS; i++) {
		UINT cell = (i + frame) % DRAWS;
		if (rows[cell / COLUMNS * CELL + 1][cell % COLUMNS * CELL + 1] != (i * 4 % VIEWS | 40 << 8))
			fail("a cell has the wrong colour");
	}
}

static void set_up_submit(void) {}

// This work measures one submission of an empty list, and the wait for it.
static void submit_and_wait(unsigned unfinished) {
	execute(1);
	end_frame(unfinished);
}

int main(int argc, char **argv) {
	static const struct work works[] = {{"draws", set_up_draws, draw, check_draws}, {"submit", set_up_submit}, {0}};
	argument = 1;
	const struct work *work = argc < 3 ? NULL : find_work(works, argv[1]);
	if (!work || argument - 1 >= MOST_THREADS)
		fail("this program is for \"nereid bench\" to run");
	shader_folder = argv[2];
	if (!(device = create_device()))
		fail("making a device");
	CREATE(CommandQueue, CommandQueue, &queue, &(D3D12_COMMAND_QUEUE_DESC){0});
	CREATE(Fence, Fence, &fence, 0, 0);
	for (UINT thread = 0; thread < argument; thread++) {
		for (int slot = 0; slot < SLOTS; slot++)
			CREATE(CommandAllocator, CommandAllocator, &allocators[slot][thread], D3D12_COMMAND_LIST_TYPE_DIRECT);
		CREATE(CommandList, GraphicsCommandList, &lists[thread], 0, D3D12_COMMAND_LIST_TYPE_DIRECT, allocators[0][thread], NULL);
		MUST(ID3D12GraphicsCommandList_Close(lists[thread]));
	}
	serve(work, work->frame ? end_frame : submit_and_wait);
}
