// GDI on an IDXGISurface1. GetDC copies the pixels into a bitmap, and ReleaseDC copies them back.

#include "dll.h"

// This is D3DKMT_CREATEDCFROMMEMORY, with which Windows makes a surface's DC. mingw has no header for it.
struct memory_dc {
	BYTE *pixels;
	UINT format, width, height, pitch;
	HDC like;
	PALETTEENTRY *palette;
	// These two are all of D3DKMT_DESTROYDCFROMMEMORY.
	HDC dc;
	HANDLE bitmap;
};

LONG WINAPI D3DKMTCreateDCFromMemory(struct memory_dc *);
LONG WINAPI D3DKMTDestroyDCFromMemory(HDC *dc_and_bitmap);

struct canvas {
	struct attachment attachment;
	// It is zero except between GetDC and ReleaseDC.
	struct memory_dc memory;
};

// A place is a surface as Direct3D 11 knows it, with a reference to each object.
struct place {
	ID3D11Resource *texture;
	UINT subresource;
	ID3D11Device *device;
	ID3D11DeviceContext *context;
	D3D11_TEXTURE2D_DESC desc;
};

static bool find_place(IDXGISurface2 *surface, struct place *p)
{
	ID3D11Texture2D *texture = NULL;

	*p = (struct place){0};
	if (FAILED(query(surface, &IID_ID3D11Texture2D, &texture)) &&
	    FAILED(IDXGISurface2_GetResource(surface, &IID_ID3D11Texture2D, (void **)&texture, &p->subresource)))
		return false;
	p->texture = (ID3D11Resource *)texture;
	ID3D11Texture2D_GetDesc(texture, &p->desc);
	UINT level = p->subresource % max(p->desc.MipLevels, 1);
	p->desc.Width = max(p->desc.Width >> level, 1), p->desc.Height = max(p->desc.Height >> level, 1);
	ID3D11Texture2D_GetDevice(texture, &p->device);
	ID3D11Device_GetImmediateContext(p->device, &p->context);
	return p->desc.MiscFlags & D3D11_RESOURCE_MISC_GDI_COMPATIBLE;
}

static void leave_place(struct place *p)
{
	release(p->context);
	release(p->device);
	release(p->texture);
}

// exchange copies the surface's pixels to the bitmap, or back. A staging texture suits a surface of any usage.
static HRESULT exchange(const struct place *p, BYTE *pixels, bool back)
{
	const D3D11_TEXTURE2D_DESC desc = {
		p->desc.Width, p->desc.Height, 1, 1, p->desc.Format, {1}, D3D11_USAGE_STAGING,
		.CPUAccessFlags = back ? D3D11_CPU_ACCESS_WRITE : D3D11_CPU_ACCESS_READ,
	};
	const size_t pitch = desc.Width * 4;
	const D3D11_SUBRESOURCE_DATA data = {pixels, pitch};
	D3D11_MAPPED_SUBRESOURCE mapped;
	ID3D11Resource *staging;
	HRESULT hr = ID3D11Device_CreateTexture2D(p->device, &desc, back ? &data : NULL, (ID3D11Texture2D **)&staging);

	if (FAILED(hr))
		return hr;
	if (back) {
		ID3D11DeviceContext_CopySubresourceRegion(p->context, p->texture, p->subresource, 0, 0, 0, staging, 0, NULL);
	} else {
		ID3D11DeviceContext_CopySubresourceRegion(p->context, staging, 0, 0, 0, 0, p->texture, p->subresource, NULL);
		if (SUCCEEDED(hr = ID3D11DeviceContext_Map(p->context, staging, 0, D3D11_MAP_READ, 0, &mapped))) {
			for (UINT y = 0; y < desc.Height; y++)
				memcpy(pixels + y * pitch, (BYTE *)mapped.pData + (size_t)y * mapped.RowPitch, pitch);
			ID3D11DeviceContext_Unmap(p->context, staging, 0);
		}
	}
	release(staging);
	return hr;
}

static void close_canvas(struct attachment *a)
{
	struct canvas *c = (struct canvas *)a;

	if (c->memory.dc)
		D3DKMTDestroyDCFromMemory(&c->memory.dc);
	free(c->memory.pixels);
	c->memory = (struct memory_dc){0};
}

static HRESULT open_canvas(IDXGISurface2 *surface, const struct place *p, BOOL discard, HDC *out)
{
	enum { FORMAT_A8R8G8B8 = 21 };
	const UINT width = p->desc.Width, height = p->desc.Height;
	struct canvas *c = calloc(1, sizeof(*c));

	if (!c)
		return E_OUTOFMEMORY;
	c->attachment.end = close_canvas;
	if ((c = attach(surface, OF_SURFACE, &c->attachment))->memory.dc)
		return DXGI_ERROR_INVALID_CALL;
	struct memory_dc *m = &c->memory;
	*m = (struct memory_dc){calloc((size_t)width * height, 4), FORMAT_A8R8G8B8, width, height, width * 4, CreateCompatibleDC(NULL)};
	HRESULT hr = !m->pixels || D3DKMTCreateDCFromMemory(m) ? E_OUTOFMEMORY : discard ? S_OK : exchange(p, m->pixels, false);
	DeleteDC(m->like);
	if (FAILED(hr))
		close_canvas(&c->attachment);
	else
		*out = m->dc;
	return hr;
}

static HRESULT WINAPI get_dc(IDXGISurface2 *self, BOOL discard, HDC *out)
{
	struct place p;
	HRESULT hr = find_place(self, &p) && out ? open_canvas(self, &p, discard, out) : DXGI_ERROR_INVALID_CALL;

	leave_place(&p);
	return hr;
}

// The whole bitmap goes back, which includes the rectangle that has changed.
static HRESULT WINAPI release_dc(IDXGISurface2 *self, RECT *changed)
{
	struct canvas *c = attached(self, OF_SURFACE);
	struct place p;

	if (!c || !c->memory.dc)
		return DXGI_ERROR_INVALID_CALL;
	GdiFlush();
	HRESULT hr = find_place(self, &p) ? exchange(&p, c->memory.pixels, true) : DXGI_ERROR_DEVICE_REMOVED;
	leave_place(&p);
	close_canvas(&c->attachment);
	return hr;
}

void serve_surfaces(void)
{
	VTABLE(IDXGISurface2)->GetDC = get_dc;
	VTABLE(IDXGISurface2)->ReleaseDC = release_dc;
}
