// What the works of nereid-baseline share: a device, a few resources, and ways to draw and check.
#define _GNU_SOURCE
#define COBJMACROS
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <d3d11_4.h>

#include "loop.h"

#define CONTEXT(method, ...) ID3D11DeviceContext4_##method(context, __VA_ARGS__)
#define CREATE(what, ...) MUST(ID3D11Device5_Create##what(device, __VA_ARGS__))

// The usual target is a grid of square cells, which are numbered from its lower left corner.
enum { SIDE = 256, CELL = 4, COLUMNS = SIDE / CELL, CELLS = COLUMNS * COLUMNS, VIEWS = 200, WIDE = 1920, TALL = 1080 };

extern const struct work basic_works[], game_works[];

extern ID3D11Device5 *device;
extern ID3D11DeviceContext4 *context;
extern ID3D11Resource *target;
extern ID3D11RenderTargetView *target_view;
extern ID3D11ShaderResourceView *views[VIEWS];

// A unit square as four corners, and the indices of its two triangles.
extern const float corners[8];
extern const uint16_t triangles[6];

void open_device(const char *library_folder, const char *shader_folder);

ID3D11Buffer *new_buffer(UINT bind, const void *data, UINT size);
ID3D11Resource *new_texture(UINT bind, UINT width, UINT height);
ID3D11Resource *new_staging(void);
ID3D11PixelShader *new_pixel_shader(const char *name);
// set_stage binds a target, shaders, the unit square, and the first four of so many views.
void set_stage(ID3D11Resource *texture, const char *pixel_shader, int view_count);
void set_grid(void);
// bind_stage repeats the bindings of set_stage on another context.
void bind_stage(ID3D11DeviceContext4 *context);

void write_buffer(ID3D11DeviceContext4 *context, ID3D11Buffer *buffer, const void *data, size_t size);
void bind_vertices(ID3D11DeviceContext4 *context, ID3D11Buffer *buffer);
// place moves the unit square, in clip space.
void place(ID3D11DeviceContext4 *context, float x, float y, float width, float height);
void clear(void);

static inline float cell_x(UINT cell) { return cell % COLUMNS * (2.0f / COLUMNS) - 1; }
static inline float cell_y(UINT cell) { return cell / COLUMNS * (2.0f / COLUMNS) - 1; }
static const float cell_size = 2.0f / COLUMNS;

// colour_of gives the pixel that the four views from first on add up to.
uint32_t colour_of(UINT first);
uint32_t read_pixel(UINT x, UINT y);
// expect_cells fails unless each cell of the grid has the colour that want gives for it.
void expect_cells(uint32_t (*want)(UINT cell));
