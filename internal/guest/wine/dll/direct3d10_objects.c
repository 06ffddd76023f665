// The objects that a device of Direct3D 10 makes, and how each gets its face.

#include "direct3d10.h"

word face_QueryInterface(void *self, REFIID iid, void **out) { return query(face(self)->inner, iid, out); }
word face_AddRef(void *self) { return IUnknown_AddRef((IUnknown *)face(self)->inner); }
word face_Release(void *self) { return IUnknown_Release((IUnknown *)face(self)->inner); }

#define INNER(type) ((ID3D11##type *)face(self)->inner)
// SAME defines a method that Direct3D 11 has with the same arguments.
#define SAME(type, name) \
	static word type##_##name(void *self, word a, word b, word c) { return ((method *)INNER(type)->lpVtbl->name)(INNER(type), a, b, c); }

SAME(DeviceChild, GetPrivateData)
SAME(DeviceChild, SetPrivateData)
SAME(DeviceChild, SetPrivateDataInterface)
SAME(Resource, GetType)
SAME(Resource, SetEvictionPriority)
SAME(Resource, GetEvictionPriority)
SAME(ShaderResourceView, GetDesc)
SAME(RenderTargetView, GetDesc)
SAME(BlendState, GetDesc)
SAME(DepthStencilState, GetDesc)
SAME(RasterizerState, GetDesc)
SAME(SamplerState, GetDesc)
SAME(Query, GetDesc)
SAME(Counter, GetDesc)

static void get_device(void *self, ID3D11Device **out)
{
	ID3D11DeviceChild_GetDevice(INNER(DeviceChild), out);
	give(&IID_ID3D11Device, (word)out, 1);
}

static void get_resource(void *self, ID3D11Resource **out)
{
	ID3D11View_GetResource(INNER(View), out);
	give(&IID_ID3D11Resource, (word)out, 1);
}

// map gives the first size bytes of D3D11_MAPPED_SUBRESOURCE, which is what each kind of resource wants.
static HRESULT map(void *self, UINT subresource, D3D11_MAP how, UINT flags, void *out, size_t size)
{
	D3D11_MAPPED_SUBRESOURCE mapped = {0};

	if (!out)
		return E_INVALIDARG;
	HRESULT hr = ID3D11DeviceContext_Map(face(self)->context, INNER(Resource), subresource, how, flags, &mapped);
	memcpy(out, &mapped, size);
	return hr;
}

static HRESULT map_buffer(void *self, D3D11_MAP how, UINT flags, void **out) { return map(self, 0, how, flags, out, sizeof(*out)); }
static HRESULT map_1d(void *self, UINT at, D3D11_MAP how, UINT flags, void **out) { return map(self, at, how, flags, out, sizeof(*out)); }
static HRESULT map_2d(void *self, UINT at, D3D11_MAP how, UINT flags, D3D10_MAPPED_TEXTURE2D *out) { return map(self, at, how, flags, out, sizeof(*out)); }
static HRESULT map_3d(void *self, UINT at, D3D11_MAP how, UINT flags, D3D10_MAPPED_TEXTURE3D *out) { return map(self, at, how, flags, out, sizeof(*out)); }
static void unmap(void *self, UINT subresource) { ID3D11DeviceContext_Unmap(face(self)->context, INNER(Resource), subresource); }
static void unmap_buffer(void *self) { unmap(self, 0); }

#define DESCRIBE(type, name) \
	static void describe_##type(void *self, D3D10_##name##_DESC *out) \
	{ \
		D3D11_##name##_DESC desc; \
		ID3D11##type##_GetDesc(INNER(type), &desc); \
		desc.MiscFlags = misc_to_10(desc.MiscFlags), desc.BindFlags &= D3D10_BIND_DEPTH_STENCIL * 2 - 1; \
		memcpy(out, &desc, sizeof(*out)); \
	}

DESCRIBE(Buffer, BUFFER)
DESCRIBE(Texture1D, TEXTURE1D)
DESCRIBE(Texture2D, TEXTURE2D)
DESCRIBE(Texture3D, TEXTURE3D)

static void describe_depth_view(void *self, D3D10_DEPTH_STENCIL_VIEW_DESC *out)
{
	D3D11_DEPTH_STENCIL_VIEW_DESC desc;

	ID3D11DepthStencilView_GetDesc(INNER(DepthStencilView), &desc);
	out->Format = desc.Format, out->ViewDimension = (D3D10_DSV_DIMENSION)desc.ViewDimension;
	memcpy(&out->Texture2DArray, &desc.Texture2DArray, sizeof(out->Texture2DArray));
}

static void describe_blend(void *self, D3D10_BLEND_DESC *out)
{
	D3D11_BLEND_DESC desc;
	const D3D11_RENDER_TARGET_BLEND_DESC *factors = desc.RenderTarget;

	ID3D11BlendState_GetDesc(INNER(BlendState), &desc);
	out->AlphaToCoverageEnable = desc.AlphaToCoverageEnable;
	for (int n = D3D10_SIMULTANEOUS_RENDER_TARGET_COUNT - 1; n >= 0; n--) {
		out->RenderTargetWriteMask[n] = desc.RenderTarget[n].RenderTargetWriteMask;
		if ((out->BlendEnable[n] = desc.RenderTarget[n].BlendEnable))
			factors = &desc.RenderTarget[n];
	}
	memcpy(&out->SrcBlend, &factors->SrcBlend, 6 * sizeof(out->SrcBlend));
}

static void begin(void *self) { ID3D11DeviceContext_Begin(face(self)->context, INNER(Asynchronous)); }
static void end(void *self) { ID3D11DeviceContext_End(face(self)->context, INNER(Asynchronous)); }

// Only the statistics of the pipeline differ: Direct3D 11 adds three stages at their end.
static UINT get_data_size(void *self)
{
	UINT size = ID3D11Asynchronous_GetDataSize(INNER(Asynchronous));

	return size == sizeof(D3D11_QUERY_DATA_PIPELINE_STATISTICS) ? sizeof(D3D10_QUERY_DATA_PIPELINE_STATISTICS) : size;
}

static HRESULT get_data(void *self, void *out, UINT size, UINT flags)
{
	D3D11_QUERY_DATA_PIPELINE_STATISTICS all;

	if (!out || size != sizeof(D3D10_QUERY_DATA_PIPELINE_STATISTICS))
		return ID3D11DeviceContext_GetData(face(self)->context, INNER(Asynchronous), out, size, flags);
	HRESULT hr = ID3D11DeviceContext_GetData(face(self)->context, INNER(Asynchronous), &all, sizeof(all), flags);
	if (hr == S_OK)
		memcpy(out, &all, size);
	return hr;
}

#define CHILD(...) \
	(const void *const[]){face_QueryInterface, face_AddRef, face_Release, get_device, DeviceChild_GetPrivateData, \
			      DeviceChild_SetPrivateData, DeviceChild_SetPrivateDataInterface, __VA_ARGS__}
#define RESOURCE(...) CHILD(Resource_GetType, Resource_SetEvictionPriority, Resource_GetEvictionPriority, __VA_ARGS__)
#define ASYNCHRONOUS(describe) CHILD(begin, end, get_data, get_data_size, describe)
#define PAIR(name) &IID_ID3D10##name, &IID_ID3D11##name

// A kind pairs two interfaces. It has a vtable if no interface but a later version derives from it.
static const struct kind {
	const IID *ten, *eleven;
	const void *vtable;
} kinds[] = {
	{PAIR(Texture2D), RESOURCE(map_2d, unmap, describe_Texture2D)},
	{PAIR(Buffer), RESOURCE(map_buffer, unmap_buffer, describe_Buffer)},
	{PAIR(Texture1D), RESOURCE(map_1d, unmap, describe_Texture1D)},
	{PAIR(Texture3D), RESOURCE(map_3d, unmap, describe_Texture3D)},
	{PAIR(ShaderResourceView), CHILD(get_resource, ShaderResourceView_GetDesc, ShaderResourceView_GetDesc)},
	{PAIR(RenderTargetView), CHILD(get_resource, RenderTargetView_GetDesc)},
	{PAIR(DepthStencilView), CHILD(get_resource, describe_depth_view)},
	{PAIR(BlendState), CHILD(describe_blend, BlendState_GetDesc)},
	{PAIR(DepthStencilState), CHILD(DepthStencilState_GetDesc)},
	{PAIR(RasterizerState), CHILD(RasterizerState_GetDesc)},
	{PAIR(SamplerState), CHILD(SamplerState_GetDesc)},
	{PAIR(InputLayout), CHILD()},
	{PAIR(VertexShader), CHILD()},
	{PAIR(GeometryShader), CHILD()},
	{PAIR(PixelShader), CHILD()},
	{PAIR(Query), ASYNCHRONOUS(Query_GetDesc)},
	{PAIR(Predicate), ASYNCHRONOUS(Query_GetDesc)},
	{PAIR(Counter), ASYNCHRONOUS(Counter_GetDesc)},
	{PAIR(Device), &device_vtable},
	{PAIR(DeviceChild)},
	{PAIR(Resource)},
	{PAIR(View)},
	{PAIR(Asynchronous)},
	{&IID_ID3D10Device1, &IID_ID3D11Device},
	{&IID_ID3D10BlendState1, &IID_ID3D11BlendState},
	{&IID_ID3D10ShaderResourceView1, &IID_ID3D11ShaderResourceView},
};

static const struct kind *kind_of(REFIID ten)
{
	for (size_t n = 0; n < COUNT(kinds); n++)
		if (IsEqualGUID(ten, kinds[n].ten))
			return &kinds[n];
	return NULL;
}

bool is_direct3d10(REFIID iid) { return kind_of(iid) != NULL; }

// new_face takes the first kind that the object has, among all or only among those of one interface.
static struct face *new_face(void *object, const IID *only)
{
	const struct kind *k = kinds;
	ID3D11Device *device;
	void *inner;

	while (k->vtable && ((only && !IsEqualGUID(only, k->eleven)) || FAILED(query(object, k->eleven, &inner))))
		k++;
	if (!k->vtable)
		return only ? new_face(object, NULL) : NULL;
	release(inner);
	struct face *f = calloc(1, sizeof(*f));
	if (!f)
		return NULL;
	f->vtable = k->vtable, f->inner = inner;
	if (k->vtable == &device_vtable)
		IUnknown_AddRef((IUnknown *)inner), device = inner;
	else
		ID3D11DeviceChild_GetDevice((ID3D11DeviceChild *)inner, &device);
	ID3D11Device_GetImmediateContext(device, &f->context);
	release(f->context);
	release(device);
	return attach(object, OF_DIRECT3D10, &f->attachment);
}

void give(REFIID iid, word objects, UINT count)
{
	for (void **at = (void **)objects; at && count; at++, count--) {
		struct face *f = *at ? attached(*at, OF_DIRECT3D10) ?: new_face(*at, iid) : NULL;
		if (!f)
			release(*at);
		*at = f ? &f->vtable : NULL;
	}
}

HRESULT query_direct3d10(void *object, REFIID iid, void **out)
{
	const IID *eleven = kind_of(iid)->eleven;

	if (SUCCEEDED(query(object, eleven, out)))
		give(eleven, (word)out, 1);
	return *out ? S_OK : E_NOINTERFACE;
}
