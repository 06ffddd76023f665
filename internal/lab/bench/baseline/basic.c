// The works that each stress one path. ../work.go makes the same calls through the Go client.
#include "stage.h"

enum { VERTEX_BUFFERS = 100, INDEX_BUFFERS = 50, DRAWS = 5000, BARE_DRAWS = 50000, UPLOADS = 16, UPLOAD_SIDE = 512, UPLOAD_BYTES = UPLOAD_SIDE * UPLOAD_SIDE * 4 };

static ID3D11Buffer *vertices[VERTEX_BUFFERS], *indices[INDEX_BUFFERS];
static ID3D11Resource *uploaded;
static char upload[UPLOADS][UPLOAD_BYTES];

static void draw_once(void) { CONTEXT(Draw, 3, 0); }

static void check_centre(void) {
	if (read_pixel(SIDE / 2, SIDE / 2 - 1) != colour_of(0))
		fail("the triangle is not there");
	clear();
}

static void set_up_draws(void) {
	set_stage(new_texture(D3D11_BIND_RENDER_TARGET | D3D11_BIND_SHADER_RESOURCE, SIDE, SIDE), "ps_textured", VIEWS);
	for (int i = 0; i < VERTEX_BUFFERS; i++)
		vertices[i] = new_buffer(D3D11_BIND_VERTEX_BUFFER, corners, sizeof corners);
	for (int i = 0; i < INDEX_BUFFERS; i++)
		indices[i] = new_buffer(D3D11_BIND_INDEX_BUFFER, triangles, sizeof triangles);
}

static void draws(void) {
	for (int i = 0; i < DRAWS; i++) {
		bind_vertices(context, vertices[i % VERTEX_BUFFERS]);
		CONTEXT(IASetIndexBuffer, indices[i % INDEX_BUFFERS], DXGI_FORMAT_R16_UINT, 0);
		CONTEXT(PSSetShaderResources, 0, 4, &views[i * 4 % VIEWS]);
		place(context, (i % 100) / 50.0f - 1, (i / 100) / 25.0f - 1, 0.02f, 0.02f);
		CONTEXT(DrawIndexed, 6, 0, 0);
	}
}

static void bare(void) {
	for (int i = 0; i < BARE_DRAWS; i++)
		draw_once();
}

static void instanced(void) {
	for (int i = 0; i < BARE_DRAWS; i++)
		CONTEXT(DrawIndexedInstanced, 3, 2, 0, 0, 0);
}

static void set_up_heavy(void) { set_stage(new_texture(D3D11_BIND_RENDER_TARGET | D3D11_BIND_SHADER_RESOURCE, WIDE, TALL), "ps_heavy", 4); }

static void heavy(void) {
	place(context, -1, -1, 2, 2);
	CONTEXT(DrawIndexed, 6, 0, 0);
}

static void set_up_sources(void) {
	set_grid();
	memset(upload, 1, sizeof upload);
	for (int i = 0; i < UPLOADS; i++)
		memcpy(upload[i], corners, sizeof corners);
}

static void set_up_buffers(void) {
	set_up_sources();
	bind_vertices(context, vertices[0] = new_buffer(D3D11_BIND_VERTEX_BUFFER, NULL, UPLOAD_BYTES));
}

static void buffers(void) {
	for (int i = 0; i < UPLOADS; i++) {
		write_buffer(context, vertices[0], upload[i % turns], UPLOAD_BYTES);
		draw_once();
	}
}

static void set_up_textures(void) {
	set_up_sources();
	for (int i = 0; i < 4; i++)
		CREATE(ShaderResourceView, uploaded = new_texture(D3D11_BIND_SHADER_RESOURCE, UPLOAD_SIDE, UPLOAD_SIDE), NULL, &views[i]);
	CONTEXT(PSSetShaderResources, 0, 4, views);
}

static void textures(void) {
	for (int i = 0; i < UPLOADS; i++) {
		CONTEXT(UpdateSubresource, uploaded, 0, NULL, upload[i % turns], UPLOAD_SIDE * 4, 0);
		draw_once();
	}
}

const struct work basic_works[] = {
	{"draws", set_up_draws, draws},
	{"bare", set_grid, bare, check_centre},
	{"instanced", set_grid, instanced, check_centre},
	{"heavy", set_up_heavy, heavy},
	{"buffers", set_up_buffers, buffers, check_centre},
	{"textures", set_up_textures, textures},
	{"one", set_grid, draw_once},
	{"fence", set_grid},
	{0},
};
