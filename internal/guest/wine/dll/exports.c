// The functions that the DLLs export, and the way to the DLLs that they replaced.
//
// nereid-wine leaves the DLLs in a prefix after a program has run. Unless it started this program
// or was told to install them, each function goes to the DLL that the prefix had before.

#include "dll.h"

static bool is_chosen(void)
{
	static volatile int known = -1;
	WCHAR path[MAX_PATH];

	if (known < 0)
		known = GetEnvironmentVariableW(L"NEREID_WINE", NULL, 0) || GetFileAttributesW(file_of_prefix(L"installed", path)) != INVALID_FILE_ATTRIBUTES;
	return known;
}

// previous returns a function of a DLL that ours replaced, or NULL.
static void *previous(const WCHAR *dll, const char *name)
{
	WCHAR path[MAX_PATH];
	HMODULE module = LoadLibraryW(file_of_prefix(dll, path));

	return module ? (void *)GetProcAddress(module, name) : NULL;
}

IDXGIFactory2 *previous_factory(void)
{
	typeof(CreateDXGIFactory1) *create = previous(L"dxgi.dll", "CreateDXGIFactory1");
	void *factory = NULL;

	return create && SUCCEEDED(create(&IID_IDXGIFactory2, &factory)) ? factory : NULL;
}

// Wine's d3d12.dll asks the adapter for this private interface, to find its Vulkan device.
static const GUID wine_adapter = {0x17399d75, 0x964e, 0x4c03, {0x99, 0xf8, 0x9d, 0x4f, 0xd1, 0x96, 0xdd, 0x62}};

HRESULT query_previous_adapter(REFIID iid, void **out)
{
	IDXGIFactory2 *factory = IsEqualGUID(iid, &wine_adapter) ? previous_factory() : NULL;
	IDXGIAdapter *adapter = NULL;
	HRESULT hr = factory && SUCCEEDED(IDXGIFactory2_EnumAdapters(factory, 0, &adapter)) ? query(adapter, iid, out) : E_NOINTERFACE;

	release(adapter);
	release(factory);
	return hr;
}

HRESULT create_device(IDXGIAdapter *adapter, D3D_DRIVER_TYPE driver, HMODULE software, UINT flags, const D3D_FEATURE_LEVEL *levels,
		      UINT level_count, UINT sdk, ID3D11Device **device, D3D_FEATURE_LEVEL *level, ID3D11DeviceContext **context)
{
	IDXGIAdapter *own = ours(adapter, &IID_IDXGIAdapter);

	// The host has one adapter, so any other DLL's stands for it.
	if (adapter && !own && driver == D3D_DRIVER_TYPE_UNKNOWN)
		driver = D3D_DRIVER_TYPE_HARDWARE;
	HRESULT hr = D3D11CreateDevice(own, driver, software, flags, levels, level_count, sdk, device, level, context);
	release(own);
	return hr;
}

static HRESULT create_core_device(IDXGIFactory *factory, IDXGIAdapter *adapter, D3D_DRIVER_TYPE driver, HMODULE software, UINT flags,
				  const D3D_FEATURE_LEVEL *levels, UINT level_count, UINT sdk, ID3D11Device **device, D3D_FEATURE_LEVEL *level)
{
	return create_device(adapter, driver, software, flags, levels, level_count, sdk, device, level, NULL);
}

static HRESULT create_chain_of(ID3D11Device *device, const DXGI_SWAP_CHAIN_DESC *desc, IDXGISwapChain **chain)
{
	IDXGIDevice *dxgi = NULL;
	IDXGIAdapter *adapter = NULL;
	IDXGIFactory *factory = NULL;
	DXGI_SWAP_CHAIN_DESC copy = *desc;
	HRESULT hr;

	if (SUCCEEDED(hr = query(device, &IID_IDXGIDevice, &dxgi)) && SUCCEEDED(hr = IDXGIDevice_GetAdapter(dxgi, &adapter)) &&
	    SUCCEEDED(hr = IDXGIAdapter_GetParent(adapter, &IID_IDXGIFactory, (void **)&factory)))
		hr = IDXGIFactory_CreateSwapChain(factory, (IUnknown *)device, &copy, chain);
	release(factory);
	release(adapter);
	release(dxgi);
	return hr;
}

static HRESULT create_device_and_chain(IDXGIAdapter *adapter, D3D_DRIVER_TYPE driver, HMODULE software, UINT flags,
				       const D3D_FEATURE_LEVEL *levels, UINT level_count, UINT sdk, const DXGI_SWAP_CHAIN_DESC *desc,
				       IDXGISwapChain **chain, ID3D11Device **device, D3D_FEATURE_LEVEL *level, ID3D11DeviceContext **context)
{
	ID3D11Device *made = NULL;

	if (!chain)
		return create_device(adapter, driver, software, flags, levels, level_count, sdk, device, level, context);
	*chain = NULL;
	HRESULT hr = desc ? create_device(adapter, driver, software, flags, levels, level_count, sdk, &made, NULL, NULL) : E_INVALIDARG;
	if (SUCCEEDED(hr) && FAILED(hr = create_chain_of(made, desc, chain))) {
		release(made);
		made = NULL;
	}
	if (level)
		*level = made ? ID3D11Device_GetFeatureLevel(made) : 0;
	if (context && (*context = NULL, made))
		ID3D11Device_GetImmediateContext(made, context);
	if (device)
		*device = made;
	else
		release(made);
	return hr;
}

// No exported function has more than twelve arguments, or any that is a float. To pass on more
// than the caller gave is harmless: they are only read, from the caller's stack frame.
#define WORDS word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k, word l
typedef word function(WORDS);

// choose gives the function that is to serve an export. own is NULL for one that only other DLLs' halves use.
static function *choose(const WCHAR *dll, const char *name, void *own)
{
	if (own && is_chosen())
		return start() ? own : NULL;
	function *found = previous(dll, name);
	if (!found)
		complain("the %ls that this prefix had before Nereid's has no %s; start the program with nereid-wine, "
			 "or run \"nereid-wine --uninstall\"", dll, name);
	return found;
}

#define EXPORT(dll, name, own) \
	__declspec(dllexport) word Nereid##name(WORDS) \
	{ \
		function *chosen = choose(L"" #dll ".dll", #name, own); \
		return chosen ? chosen(a, b, c, d, e, f, g, h, i, j, k, l) : (word)E_FAIL; \
	}

// On a host without Direct3D 12, the prefix's own DLL serves it with the guest's Vulkan, if there is one.
#define EXPORT12(name, own) \
	__declspec(dllexport) word Nereid##name(WORDS) \
	{ \
		function *chosen = choose(L"d3d12.dll", #name, is_chosen() && start() && IN_GO(HasDirect3D12, NULL, 0) == S_OK ? own : NULL); \
		return chosen ? chosen(a, b, c, d, e, f, g, h, i, j, k, l) : (word)E_FAIL; \
	}

static HRESULT create_device12(IUnknown *adapter, D3D_FEATURE_LEVEL level, REFIID iid, void **device)
{
	IUnknown *own = ours(adapter, &IID_IDXGIAdapter);
	HRESULT hr = D3D12CreateDevice(own, level, iid, device);

	release(own);
	return hr;
}

// mingw's headers lack this, which the library's C half defines.
word DXGIDeclareAdapterRemovalSupport_(void) __asm__("DXGIDeclareAdapterRemovalSupport");

EXPORT(dxgi, CreateDXGIFactory, CreateDXGIFactory)
EXPORT(dxgi, CreateDXGIFactory1, CreateDXGIFactory1)
EXPORT(dxgi, CreateDXGIFactory2, CreateDXGIFactory2)
EXPORT(dxgi, DXGIDeclareAdapterRemovalSupport, DXGIDeclareAdapterRemovalSupport_)
EXPORT(dxgi, DXGIGetDebugInterface1, DXGIGetDebugInterface1)
EXPORT(dxgi, DXGID3D10CreateDevice, NULL)
EXPORT(dxgi, DXGID3D10RegisterLayers, NULL)
EXPORT(d3d11, D3D11CreateDevice, create_device)
EXPORT(d3d11, D3D11CreateDeviceAndSwapChain, create_device_and_chain)
EXPORT(d3d11, D3D11CoreCreateDevice, create_core_device)
EXPORT(d3d11, D3D11CoreRegisterLayers, NULL)
// The host runs the two APIs on different libraries.
EXPORT(d3d11, D3D11On12CreateDevice, NULL)
EXPORT(d3d10core, D3D10CoreCreateDevice, create_direct3d10)
EXPORT(d3d10core, D3D10CoreRegisterLayers, NULL)
EXPORT12(D3D12CreateDevice, create_device12)
EXPORT12(D3D12GetDebugInterface, D3D12GetDebugInterface)
EXPORT12(D3D12CreateRootSignatureDeserializer, D3D12CreateRootSignatureDeserializer)
EXPORT12(D3D12CreateVersionedRootSignatureDeserializer, D3D12CreateVersionedRootSignatureDeserializer)
EXPORT12(D3D12EnableExperimentalFeatures, D3D12EnableExperimentalFeatures)
EXPORT12(D3D12GetInterface, D3D12GetInterface)
EXPORT12(D3D12SerializeRootSignature, D3D12SerializeRootSignature)
EXPORT12(D3D12SerializeVersionedRootSignature, D3D12SerializeVersionedRootSignature)
