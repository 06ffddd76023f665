// IDXGIOutput. The host's adapter has no outputs, so each of Windows's monitors is one.

#include "dll.h"

struct output {
	struct attachment attachment;
	IDXGIAdapter *adapter;
	HMONITOR monitor;
};

HMONITOR monitor_of_output(IDXGIOutput *output) { return ((struct output *)attached(output, OF_OUTPUT))->monitor; }

static MONITORINFOEXW info_of(HMONITOR monitor)
{
	MONITORINFOEXW info = {.cbSize = sizeof(info)};

	GetMonitorInfoW(monitor, (MONITORINFO *)&info);
	return info;
}

UINT refresh_rate(HMONITOR monitor)
{
	DEVMODEW mode = {.dmSize = sizeof(mode)};
	MONITORINFOEXW info = info_of(monitor);

	EnumDisplaySettingsW(info.szDevice, ENUM_CURRENT_SETTINGS, &mode);
	return rate_of_mode(&mode);
}

static void end_output(struct attachment *a) { release(((struct output *)a)->adapter); }

HRESULT output_of_monitor(IDXGIAdapter *adapter, HMONITOR monitor, IDXGIOutput **out)
{
	struct output *o = calloc(1, sizeof(*o));

	if (!o)
		return E_OUTOFMEMORY;
	*o = (struct output){.attachment.end = end_output, .adapter = adapter, .monitor = monitor};
	IDXGIAdapter_AddRef(adapter);
	unix_call(NEREID_UNIX_NEW_OUTPUT, out);
	attach(*out, OF_OUTPUT, &o->attachment);
	return S_OK;
}

// A search counts down to a monitor that is not the primary one.
struct search {
	UINT left;
	HMONITOR found;
};

static BOOL CALLBACK visit(HMONITOR monitor, HDC dc, RECT *area, LPARAM search)
{
	struct search *s = (struct search *)search;

	if (!(info_of(monitor).dwFlags & MONITORINFOF_PRIMARY) && !--s->left)
		s->found = monitor;
	return !s->found;
}

static HRESULT WINAPI enum_outputs(IDXGIAdapter4 *self, UINT index, IDXGIOutput **out)
{
	struct search s = {index};

	if (!out)
		return E_INVALIDARG;
	*out = NULL;
	if (index)
		EnumDisplayMonitors(NULL, NULL, visit, (LPARAM)&s);
	else
		s.found = MonitorFromPoint((POINT){0}, MONITOR_DEFAULTTOPRIMARY);
	return s.found ? output_of_monitor((IDXGIAdapter *)self, s.found, out) : DXGI_ERROR_NOT_FOUND;
}

static HRESULT WINAPI get_parent(IDXGIOutput6 *self, REFIID iid, void **out)
{
	return query(((struct output *)attached(self, OF_OUTPUT))->adapter, iid, out);
}

static HRESULT WINAPI get_desc(IDXGIOutput6 *self, DXGI_OUTPUT_DESC *out)
{
	HMONITOR monitor = monitor_of_output((IDXGIOutput *)self);
	MONITORINFOEXW info = info_of(monitor);

	if (!out)
		return E_INVALIDARG;
	*out = (DXGI_OUTPUT_DESC){
		.DesktopCoordinates = info.rcMonitor, .AttachedToDesktop = *info.szDevice != 0, .Rotation = DXGI_MODE_ROTATION_IDENTITY, .Monitor = monitor,
	};
	memcpy(out->DeviceName, info.szDevice, sizeof(out->DeviceName));
	return S_OK;
}

// Every monitor is an sRGB one.
static HRESULT WINAPI get_desc1(IDXGIOutput6 *self, DXGI_OUTPUT_DESC1 *out)
{
	if (!out)
		return E_INVALIDARG;
	*out = (DXGI_OUTPUT_DESC1){
		.BitsPerColor = 8, .ColorSpace = DXGI_COLOR_SPACE_RGB_FULL_G22_NONE_P709,
		.RedPrimary = {0.64f, 0.33f}, .GreenPrimary = {0.30f, 0.60f}, .BluePrimary = {0.15f, 0.06f}, .WhitePoint = {0.3127f, 0.3290f},
		.MinLuminance = 0.5f, .MaxLuminance = 270, .MaxFullFrameLuminance = 270,
	};
	return get_desc(self, (DXGI_OUTPUT_DESC *)out);
}

// GDI has no vertical blank, so this waits for a clock that ticks at the monitor's rate.
static HRESULT WINAPI wait_for_vblank(IDXGIOutput6 *self)
{
	LARGE_INTEGER now, second;

	QueryPerformanceFrequency(&second);
	LONGLONG period = second.QuadPart / refresh_rate(monitor_of_output((IDXGIOutput *)self));
	QueryPerformanceCounter(&now);
	Sleep((period - now.QuadPart % period) * 1000 / second.QuadPart + 1);
	return S_OK;
}

enum { GAMMA_POINTS = 256 };

static HRESULT WINAPI get_gamma_capabilities(IDXGIOutput6 *self, DXGI_GAMMA_CONTROL_CAPABILITIES *out)
{
	if (!out)
		return E_INVALIDARG;
	*out = (DXGI_GAMMA_CONTROL_CAPABILITIES){.MaxConvertedValue = 1, .NumGammaControlPoints = GAMMA_POINTS};
	for (int i = 0; i < GAMMA_POINTS; i++)
		out->ControlPointPositions[i] = i / (GAMMA_POINTS - 1.0f);
	return S_OK;
}

// with_ramp gets or sets the monitor's gamma ramp. As on Windows, a display that has none ignores both.
static void with_ramp(IDXGIOutput6 *self, BOOL(WINAPI *action)(HDC, void *), WORD ramp[3][GAMMA_POINTS])
{
	MONITORINFOEXW info = info_of(monitor_of_output((IDXGIOutput *)self));
	HDC dc = CreateDCW(info.szDevice, NULL, NULL, NULL);

	action(dc, ramp);
	DeleteDC(dc);
}

static WORD level(float value) { return !(value > 0) ? 0 : value >= 1 ? 0xffff : value * 0xffff + 0.5f; }

static HRESULT WINAPI set_gamma(IDXGIOutput6 *self, const DXGI_GAMMA_CONTROL *control)
{
	WORD ramp[3][GAMMA_POINTS];

	if (!control)
		return DXGI_ERROR_INVALID_CALL;
	for (int i = 0; i < GAMMA_POINTS; i++) {
		const DXGI_RGB *point = &control->GammaCurve[i];
		ramp[0][i] = level(point->Red), ramp[1][i] = level(point->Green), ramp[2][i] = level(point->Blue);
	}
	with_ramp(self, SetDeviceGammaRamp, ramp);
	return S_OK;
}

static HRESULT WINAPI get_gamma(IDXGIOutput6 *self, DXGI_GAMMA_CONTROL *control)
{
	WORD ramp[3][GAMMA_POINTS];

	if (!control)
		return DXGI_ERROR_INVALID_CALL;
	for (int i = 0; i < GAMMA_POINTS; i++)
		ramp[0][i] = ramp[1][i] = ramp[2][i] = i * 0x101;
	with_ramp(self, GetDeviceGammaRamp, ramp);
	*control = (DXGI_GAMMA_CONTROL){.Scale = {1, 1, 1}};
	for (int i = 0; i < GAMMA_POINTS; i++)
		control->GammaCurve[i] = (DXGI_RGB){ramp[0][i] / 65535.0f, ramp[1][i] / 65535.0f, ramp[2][i] / 65535.0f};
	return S_OK;
}

// A monitor always belongs to the desktop, so no program can own, read or duplicate one. There are no overlays.

static HRESULT WINAPI take_ownership(IDXGIOutput6 *self, IUnknown *device, BOOL exclusive)
{
	return device ? DXGI_ERROR_NOT_CURRENTLY_AVAILABLE : DXGI_ERROR_INVALID_CALL;
}

static void WINAPI release_ownership(IDXGIOutput6 *self) {}
static HRESULT WINAPI use_surface(IDXGIOutput6 *self, IDXGISurface *surface) { return DXGI_ERROR_INVALID_CALL; }
static HRESULT WINAPI use_resource(IDXGIOutput6 *self, IDXGIResource *resource) { return DXGI_ERROR_INVALID_CALL; }
static HRESULT WINAPI get_statistics(IDXGIOutput6 *self, DXGI_FRAME_STATISTICS *out) { return DXGI_ERROR_INVALID_CALL; }
static BOOL WINAPI supports_overlays(IDXGIOutput6 *self) { return FALSE; }

static HRESULT WINAPI duplicate(IDXGIOutput6 *self, IUnknown *device, IDXGIOutputDuplication **out)
{
	if (!device || !out)
		return E_INVALIDARG;
	*out = NULL;
	return DXGI_ERROR_UNSUPPORTED;
}

static HRESULT WINAPI duplicate1(IDXGIOutput6 *self, IUnknown *device, UINT flags, UINT count, const DXGI_FORMAT *formats, IDXGIOutputDuplication **out)
{
	return duplicate(self, device, out);
}

static HRESULT WINAPI no_flags(IDXGIOutput6 *self, UINT *flags)
{
	if (!flags)
		return E_INVALIDARG;
	*flags = 0;
	return S_OK;
}

static HRESULT WINAPI check_overlay(IDXGIOutput6 *self, DXGI_FORMAT format, IUnknown *device, UINT *flags) { return no_flags(self, flags); }

static HRESULT WINAPI check_overlay_colour(IDXGIOutput6 *self, DXGI_FORMAT format, DXGI_COLOR_SPACE_TYPE space, IUnknown *device, UINT *flags)
{
	return no_flags(self, flags);
}

void serve_outputs(void)
{
	IDXGIOutput6Vtbl *v = VTABLE(IDXGIOutput6);

	VTABLE(IDXGIAdapter4)->EnumOutputs = enum_outputs;
	v->GetParent = get_parent;
	v->GetDesc = get_desc;
	v->GetDesc1 = get_desc1;
	v->WaitForVBlank = wait_for_vblank;
	v->GetGammaControlCapabilities = get_gamma_capabilities;
	v->SetGammaControl = set_gamma;
	v->GetGammaControl = get_gamma;
	v->TakeOwnership = take_ownership;
	v->ReleaseOwnership = release_ownership;
	v->SetDisplaySurface = v->GetDisplaySurfaceData = use_surface;
	v->GetDisplaySurfaceData1 = use_resource;
	v->GetFrameStatistics = get_statistics;
	v->DuplicateOutput = duplicate;
	v->DuplicateOutput1 = duplicate1;
	v->SupportsOverlays = supports_overlays;
	v->CheckOverlaySupport = check_overlay;
	v->CheckOverlayColorSpaceSupport = check_overlay_colour;
	v->CheckHardwareCompositionSupport = no_flags;
	serve_modes(v);
}
