// ID3D10Device1, which is a device of Direct3D 11 and its immediate context in one.

#include "direct3d10.h"

enum { MAX_SLOTS = D3D10_COMMONSHADER_INPUT_RESOURCE_SLOT_COUNT, MAX_VIEWPORTS = D3D10_VIEWPORT_AND_SCISSORRECT_OBJECT_COUNT_PER_PIPELINE };

// ins is in for an array. Direct3D 11 refuses a count that is too large before it reads any.
static word ins(word list[MAX_SLOTS], word objects, UINT count)
{
	for (UINT n = 0; n < min(count, MAX_SLOTS); n++)
		list[n] = objects ? in(((word *)objects)[n]) : 0;
	return (word)list;
}

#define INS(objects, count) ins(list, objects, count)
#define GIVE(type, objects, count) give(&IID_ID3D11##type, objects, count)
#define IMMEDIATE face(self)->context
#define DEVICE ((ID3D11Device *)face(self)->inner)

// Each row has the object that serves the method, its name, what follows the call, and the arguments of Direct3D 11.
#define STAGE(ROW, stage, shader) \
	ROW(IMMEDIATE, stage##SetShader, , in(a), (word)0, (word)0) \
	ROW(IMMEDIATE, stage##SetConstantBuffers, , a, b, INS(c, b)) \
	ROW(IMMEDIATE, stage##SetShaderResources, , a, b, INS(c, b)) \
	ROW(IMMEDIATE, stage##SetSamplers, , a, b, INS(c, b)) \
	ROW(IMMEDIATE, stage##GetShader, GIVE(shader, a, 1), a, (word)0, (word)0) \
	ROW(IMMEDIATE, stage##GetConstantBuffers, GIVE(Buffer, c, b), a, b, c) \
	ROW(IMMEDIATE, stage##GetShaderResources, GIVE(ShaderResourceView, c, b), a, b, c) \
	ROW(IMMEDIATE, stage##GetSamplers, GIVE(SamplerState, c, b), a, b, c)

#define MADE(type, object) GIVE(type, (HRESULT)result == S_OK ? object : 0, 1)

#define FORWARDED(ROW) \
	STAGE(ROW, VS, VertexShader) \
	STAGE(ROW, GS, GeometryShader) \
	STAGE(ROW, PS, PixelShader) \
	ROW(IMMEDIATE, Draw, , a, b) \
	ROW(IMMEDIATE, DrawIndexed, , a, b, c) \
	ROW(IMMEDIATE, DrawInstanced, , a, b, c, d) \
	ROW(IMMEDIATE, DrawIndexedInstanced, , a, b, c, d, e) \
	ROW(IMMEDIATE, DrawAuto, ) \
	ROW(IMMEDIATE, IASetInputLayout, , in(a)) \
	ROW(IMMEDIATE, IASetVertexBuffers, , a, b, INS(c, b), d, e) \
	ROW(IMMEDIATE, IASetIndexBuffer, , in(a), b, c) \
	ROW(IMMEDIATE, IASetPrimitiveTopology, , a) \
	ROW(IMMEDIATE, SetPredication, , in(a), b) \
	ROW(IMMEDIATE, OMSetRenderTargets, , a, INS(b, a), in(c)) \
	ROW(IMMEDIATE, OMSetBlendState, , in(a), b, c) \
	ROW(IMMEDIATE, OMSetDepthStencilState, , in(a), b) \
	ROW(IMMEDIATE, SOSetTargets, keep_offsets(self, a, (UINT *)c), a, INS(b, a), c) \
	ROW(IMMEDIATE, RSSetState, , in(a)) \
	ROW(IMMEDIATE, RSSetScissorRects, , a, b) \
	ROW(IMMEDIATE, IAGetInputLayout, GIVE(InputLayout, a, 1), a) \
	ROW(IMMEDIATE, IAGetVertexBuffers, GIVE(Buffer, c, b), a, b, c, d, e) \
	ROW(IMMEDIATE, IAGetIndexBuffer, GIVE(Buffer, a, 1), a, b, c) \
	ROW(IMMEDIATE, IAGetPrimitiveTopology, , a) \
	ROW(IMMEDIATE, GetPredication, GIVE(Predicate, a, 1), a, b) \
	ROW(IMMEDIATE, OMGetRenderTargets, GIVE(RenderTargetView, b, a); GIVE(DepthStencilView, c, 1), a, b, c) \
	ROW(IMMEDIATE, OMGetBlendState, GIVE(BlendState, a, 1), a, b, c) \
	ROW(IMMEDIATE, OMGetDepthStencilState, GIVE(DepthStencilState, a, 1), a, b) \
	ROW(IMMEDIATE, SOGetTargets, GIVE(Buffer, b, a); give_offsets(self, a, (UINT *)c), b ? a : 0, b) \
	ROW(IMMEDIATE, RSGetState, GIVE(RasterizerState, a, 1), a) \
	ROW(IMMEDIATE, RSGetScissorRects, , a, b) \
	ROW(IMMEDIATE, CopySubresourceRegion, , in(a), b, c, d, e, in(f), g, h) \
	ROW(IMMEDIATE, CopyResource, , in(a), in(b)) \
	ROW(IMMEDIATE, UpdateSubresource, , in(a), b, c, d, e, f) \
	ROW(IMMEDIATE, ClearRenderTargetView, , in(a), b) \
	ROW(IMMEDIATE, GenerateMips, , in(a)) \
	ROW(IMMEDIATE, ResolveSubresource, , in(a), b, in(c), d, e) \
	ROW(IMMEDIATE, ClearState, keep_offsets(self, 0, NULL)) \
	ROW(IMMEDIATE, Flush, ) \
	ROW(DEVICE, GetDeviceRemovedReason, ) \
	ROW(DEVICE, SetExceptionMode, , a) \
	ROW(DEVICE, GetExceptionMode, ) \
	ROW(DEVICE, GetPrivateData, , a, b, c) \
	ROW(DEVICE, SetPrivateData, , a, b, c) \
	ROW(DEVICE, SetPrivateDataInterface, , a, b) \
	ROW(DEVICE, CheckFormatSupport, , a, b) \
	ROW(DEVICE, CheckMultisampleQualityLevels, , a, b, c) \
	ROW(DEVICE, CheckCounterInfo, , a) \
	ROW(DEVICE, CheckCounter, , a, b, c, d, e, f, g, h, i) \
	ROW(DEVICE, GetCreationFlags, ) \
	ROW(DEVICE, GetFeatureLevel, result = min((UINT)result, D3D10_FEATURE_LEVEL_10_1)) \
	ROW(DEVICE, OpenSharedResource, , a, b, c) \
	ROW(DEVICE, CreateBuffer, MADE(Buffer, c), buffer_desc(&(D3D11_BUFFER_DESC){0}, a), b, c) \
	ROW(DEVICE, CreateTexture1D, MADE(Texture1D, c), TEXTURE_DESC(1D, a), b, c) \
	ROW(DEVICE, CreateTexture2D, MADE(Texture2D, c), TEXTURE_DESC(2D, a), b, c) \
	ROW(DEVICE, CreateTexture3D, MADE(Texture3D, c), TEXTURE_DESC(3D, a), b, c) \
	ROW(DEVICE, CreateShaderResourceView, MADE(ShaderResourceView, c), in(a), b, c) \
	ROW(DEVICE, CreateRenderTargetView, MADE(RenderTargetView, c), in(a), b, c) \
	ROW(DEVICE, CreateDepthStencilView, MADE(DepthStencilView, c), in(a), depth_desc(&(D3D11_DEPTH_STENCIL_VIEW_DESC){0}, b), c) \
	ROW(DEVICE, CreateInputLayout, MADE(InputLayout, e), a, b, c, d, e) \
	ROW(DEVICE, CreateVertexShader, MADE(VertexShader, c), a, b, (word)0, c) \
	ROW(DEVICE, CreateGeometryShader, MADE(GeometryShader, c), a, b, (word)0, c) \
	ROW(DEVICE, CreatePixelShader, MADE(PixelShader, c), a, b, (word)0, c) \
	ROW(DEVICE, CreateBlendState, MADE(BlendState, b), blend_desc(&(D3D11_BLEND_DESC){0}, a), b) \
	ROW(DEVICE, CreateDepthStencilState, MADE(DepthStencilState, b), a, b) \
	ROW(DEVICE, CreateRasterizerState, MADE(RasterizerState, b), a, b) \
	ROW(DEVICE, CreateSamplerState, MADE(SamplerState, b), a, b) \
	ROW(DEVICE, CreateQuery, MADE(Query, b), a, b) \
	ROW(DEVICE, CreatePredicate, MADE(Predicate, b), a, b) \
	ROW(DEVICE, CreateCounter, MADE(Counter, b), a, b)

static void keep_offsets(void *self, UINT count, const UINT *offsets)
{
	for (UINT n = 0; n < D3D10_SO_BUFFER_SLOT_COUNT; n++)
		face(self)->stream_offsets[n] = n < count && offsets ? offsets[n] : 0;
}

static void give_offsets(void *self, UINT count, UINT *offsets)
{
	for (UINT n = 0; offsets && n < count; n++)
		offsets[n] = n < D3D10_SO_BUFFER_SLOT_COUNT ? face(self)->stream_offsets[n] : 0;
}

// The functions named *_desc fill a description of Direct3D 11 and return it, or return NULL for NULL.

// A texture's description differs only in MiscFlags, which comes last.
static word texture_desc(void *to, word from, size_t size)
{
	if (!from)
		return 0;
	UINT *misc = (UINT *)((char *)memcpy(to, (void *)from, size) + size) - 1;
	*misc = misc_to_11(*misc);
	return (word)to;
}

#define TEXTURE_DESC(kind, from) texture_desc(&(D3D11_TEXTURE##kind##_DESC){0}, from, sizeof(D3D10_TEXTURE##kind##_DESC))

static word buffer_desc(D3D11_BUFFER_DESC *to, word from) { return texture_desc(to, from, sizeof(D3D10_BUFFER_DESC)); }

static word depth_desc(D3D11_DEPTH_STENCIL_VIEW_DESC *to, word desc)
{
	const D3D10_DEPTH_STENCIL_VIEW_DESC *from = (void *)desc;

	if (!from)
		return 0;
	to->Format = from->Format, to->ViewDimension = (D3D11_DSV_DIMENSION)from->ViewDimension;
	memcpy(&to->Texture2DArray, &from->Texture2DArray, sizeof(to->Texture2DArray));
	return (word)to;
}

static word blend_desc(D3D11_BLEND_DESC *to, word desc)
{
	const D3D10_BLEND_DESC *from = (void *)desc;

	if (!from)
		return 0;
	to->AlphaToCoverageEnable = from->AlphaToCoverageEnable;
	for (int n = 0; n < D3D10_SIMULTANEOUS_RENDER_TARGET_COUNT; n++) {
		D3D11_RENDER_TARGET_BLEND_DESC *t = &to->RenderTarget[n];
		// The six factors and operations are the same for all targets, and in the same order.
		memcpy(&t->SrcBlend, &from->SrcBlend, 6 * sizeof(t->SrcBlend));
		t->BlendEnable = from->BlendEnable[n], t->RenderTargetWriteMask = from->RenderTargetWriteMask[n];
		to->IndependentBlendEnable |= t->BlendEnable != from->BlendEnable[0] || t->RenderTargetWriteMask != from->RenderTargetWriteMask[0];
	}
	return (word)to;
}

#define DEFINE(object, name, afterwards, ...) \
	static word name(void *self, ARGUMENTS) \
	{ \
		word list[MAX_SLOTS] __attribute__((unused)); \
		word result = ((method *)object->lpVtbl->name)(object, ##__VA_ARGS__); \
		afterwards; \
		return result; \
	}

FORWARDED(DEFINE)

static HRESULT WINAPI CreateBlendState1(ID3D10Device1 *self, const D3D10_BLEND_DESC1 *desc, ID3D10BlendState1 **out)
{
	HRESULT result = ID3D11Device_CreateBlendState(DEVICE, (const D3D11_BLEND_DESC *)desc, (ID3D11BlendState **)out);

	MADE(BlendState, (word)out);
	return result;
}

static HRESULT WINAPI CreateStreamShader(ID3D10Device1 *self, const void *code, SIZE_T size, const D3D10_SO_DECLARATION_ENTRY *from, UINT count,
					 UINT stride, ID3D10GeometryShader **out)
{
	D3D11_SO_DECLARATION_ENTRY entries[D3D11_SO_OUTPUT_COMPONENT_COUNT];
	bool one_slot = true;

	if (out)
		*out = NULL;
	if (count > COUNT(entries) || (count && !from) || (!count && stride))
		return E_INVALIDARG;
	for (UINT n = 0; n < count; n++) {
		entries[n] = (D3D11_SO_DECLARATION_ENTRY){0, from[n].SemanticName, from[n].SemanticIndex, from[n].StartComponent, from[n].ComponentCount, from[n].OutputSlot};
		one_slot &= !from[n].OutputSlot;
	}
	// With several buffers, each holds one element and the stride is that element's size.
	HRESULT result = ID3D11Device_CreateGeometryShaderWithStreamOutput(DEVICE, code, size, count ? entries : NULL, count, &stride,
									   count && one_slot, 0, NULL, (ID3D11GeometryShader **)out);
	MADE(GeometryShader, (word)out);
	return result;
}

static void WINAPI ClearDepthStencilView(ID3D10Device1 *self, ID3D10DepthStencilView *view, UINT flags, FLOAT depth, UINT8 stencil)
{
	ID3D11DeviceContext_ClearDepthStencilView(IMMEDIATE, (void *)in((word)view), flags, depth, stencil);
}

static void WINAPI RSSetViewports(ID3D10Device1 *self, UINT count, const D3D10_VIEWPORT *v)
{
	D3D11_VIEWPORT list[MAX_VIEWPORTS];

	if (count > MAX_VIEWPORTS)
		return;
	for (UINT n = 0; n < count; n++, v++)
		list[n] = (D3D11_VIEWPORT){v->TopLeftX, v->TopLeftY, v->Width, v->Height, v->MinDepth, v->MaxDepth};
	ID3D11DeviceContext_RSSetViewports(IMMEDIATE, count, list);
}

static void WINAPI RSGetViewports(ID3D10Device1 *self, UINT *count, D3D10_VIEWPORT *out)
{
	D3D11_VIEWPORT list[MAX_VIEWPORTS] = {0};
	UINT bound = MAX_VIEWPORTS;

	ID3D11DeviceContext_RSGetViewports(IMMEDIATE, &bound, list);
	for (UINT n = 0; out && n < *count; n++) {
		const D3D11_VIEWPORT v = n < bound ? list[n] : (D3D11_VIEWPORT){0};
		out[n] = (D3D10_VIEWPORT){v.TopLeftX, v.TopLeftY, v.Width, v.Height, v.MinDepth, v.MaxDepth};
	}
	if (!out)
		*count = bound;
}

// The size matters only to a filter for text, which no driver has.
static void WINAPI SetTextFilterSize(ID3D10Device1 *self, UINT width, UINT height) { face(self)->filter_size[0] = width, face(self)->filter_size[1] = height; }

static void WINAPI GetTextFilterSize(ID3D10Device1 *self, UINT *width, UINT *height)
{
	if (width)
		*width = face(self)->filter_size[0];
	if (height)
		*height = face(self)->filter_size[1];
}

#define SLOT(object, name, ...) .name = (void *)name,

const ID3D10Device1Vtbl device_vtable = {
	.QueryInterface = (void *)face_QueryInterface,
	.AddRef = (void *)face_AddRef,
	.Release = (void *)face_Release,
	.CreateShaderResourceView1 = (void *)CreateShaderResourceView,
	.CreateBlendState1 = CreateBlendState1,
	.CreateGeometryShaderWithStreamOutput = CreateStreamShader,
	.ClearDepthStencilView = ClearDepthStencilView,
	.RSSetViewports = RSSetViewports,
	.RSGetViewports = RSGetViewports,
	.SetTextFilterSize = SetTextFilterSize,
	.GetTextFilterSize = GetTextFilterSize,
	FORWARDED(SLOT)
};

HRESULT create_direct3d10(IDXGIFactory *factory, IDXGIAdapter *adapter, UINT flags, D3D_FEATURE_LEVEL level, ID3D10Device **out)
{
	const UINT alike = D3D10_CREATE_DEVICE_SINGLETHREADED | D3D10_CREATE_DEVICE_DEBUG | D3D10_CREATE_DEVICE_SWITCH_TO_REF |
			   D3D10_CREATE_DEVICE_PREVENT_INTERNAL_THREADING_OPTIMIZATIONS | D3D10_CREATE_DEVICE_BGRA_SUPPORT;
	ID3D11Device *device;
	ID3D10Multithread *lock;
	HRESULT hr = create_device(adapter, adapter ? D3D_DRIVER_TYPE_UNKNOWN : D3D_DRIVER_TYPE_HARDWARE, NULL, flags & alike, &level, 1,
				   D3D11_SDK_VERSION, out ? &device : NULL, NULL, NULL);

	if (FAILED(hr) || !out)
		return hr;
	// Unlike its successor, Direct3D 10 is safe for threads by default.
	if (!(flags & D3D10_CREATE_DEVICE_SINGLETHREADED) && SUCCEEDED(query(device, &IID_ID3D10Multithread, &lock))) {
		ID3D10Multithread_SetMultithreadProtected(lock, TRUE);
		release(lock);
	}
	hr = query(device, &IID_ID3D10Device, out);
	release(device);
	return hr;
}
