// The display modes of an IDXGIOutput, which are those that Windows lists for its monitor.

#include "dll.h"

// Windows reports 0 or 1 for a rate that it does not know.
UINT rate_of_mode(const DEVMODEW *mode) { return mode->dmDisplayFrequency > 1 ? mode->dmDisplayFrequency : 60; }

static DXGI_MODE_DESC from_windows(const DEVMODEW *mode, DXGI_FORMAT format)
{
	return (DXGI_MODE_DESC){mode->dmPelsWidth, mode->dmPelsHeight, {rate_of_mode(mode), 1}, format, DXGI_MODE_SCANLINE_ORDER_PROGRESSIVE};
}

static int compare(const void *left, const void *right)
{
	const DXGI_MODE_DESC *a = left, *b = right;

	return (int)(a->Width - b->Width) ?: (int)(a->Height - b->Height) ?: (int)(a->RefreshRate.Numerator - b->RefreshRate.Numerator);
}

static bool can_be_shown(DXGI_FORMAT format)
{
	switch (format) {
	case DXGI_FORMAT_R8G8B8A8_UNORM:
	case DXGI_FORMAT_R8G8B8A8_UNORM_SRGB:
	case DXGI_FORMAT_B8G8R8A8_UNORM:
	case DXGI_FORMAT_B8G8R8A8_UNORM_SRGB:
	case DXGI_FORMAT_R10G10B10A2_UNORM:
	case DXGI_FORMAT_R16G16B16A16_FLOAT:
		return true;
	default:
		return false;
	}
}

enum { MAX_MODES = 512 };

struct modes {
	UINT count;
	DXGI_MODE_DESC current, all[MAX_MODES];
};

// list sorts the modes by width, height and rate.
static void list(IDXGIOutput6 *output, DXGI_FORMAT format, struct modes *modes)
{
	DXGI_OUTPUT_DESC desc;
	DEVMODEW mode = {.dmSize = sizeof(mode)};

	IDXGIOutput6_GetDesc(output, &desc);
	EnumDisplaySettingsW(desc.DeviceName, ENUM_CURRENT_SETTINGS, &mode);
	modes->current = from_windows(&mode, format), modes->count = 0;
	for (DWORD i = 0; can_be_shown(format) && modes->count < MAX_MODES && EnumDisplaySettingsW(desc.DeviceName, i, &mode); i++) {
		DXGI_MODE_DESC next = from_windows(&mode, format);
		if (mode.dmBitsPerPel != 32 || mode.dmDisplayFlags & DM_INTERLACED || bsearch(&next, modes->all, modes->count, sizeof(next), compare))
			continue;
		modes->all[modes->count++] = next;
		qsort(modes->all, modes->count, sizeof(next), compare);
	}
}

// give_list serves both versions of the method. The later struct only adds a flag for stereo.
static HRESULT give_list(IDXGIOutput6 *self, DXGI_FORMAT format, UINT *count, void *out, size_t size)
{
	struct modes modes;

	if (!count)
		return DXGI_ERROR_INVALID_CALL;
	list(self, format, &modes);
	for (UINT i = 0; out && i < min(*count, modes.count); i++)
		memcpy(memset((char *)out + i * size, 0, size), &modes.all[i], sizeof(modes.all[i]));
	if (out && *count < modes.count)
		return DXGI_ERROR_MORE_DATA;
	*count = modes.count;
	return S_OK;
}

static HRESULT WINAPI get_list(IDXGIOutput6 *self, DXGI_FORMAT format, UINT flags, UINT *count, DXGI_MODE_DESC *out)
{
	return give_list(self, format, count, out, sizeof(*out));
}

static HRESULT WINAPI get_list1(IDXGIOutput6 *self, DXGI_FORMAT format, UINT flags, UINT *count, DXGI_MODE_DESC1 *out)
{
	return give_list(self, format, count, out, sizeof(*out));
}

// distance counts any difference in size for more than one in rate.
static double distance(const DXGI_MODE_DESC *a, const DXGI_MODE_DESC *b)
{
	double rate = (double)a->RefreshRate.Numerator / a->RefreshRate.Denominator - (double)b->RefreshRate.Numerator / b->RefreshRate.Denominator;

	return 1e4 * (llabs((LONGLONG)a->Width - b->Width) + llabs((LONGLONG)a->Height - b->Height)) + __builtin_fabs(rate);
}

static HRESULT WINAPI find_closest(IDXGIOutput6 *self, const DXGI_MODE_DESC *mode, DXGI_MODE_DESC *out, IUnknown *device)
{
	struct modes modes;

	if (!mode || !out || (!mode->Format && !device) || !mode->Width != !mode->Height)
		return DXGI_ERROR_INVALID_CALL;
	list(self, mode->Format ?: DXGI_FORMAT_R8G8B8A8_UNORM, &modes);
	if (!modes.count)
		return DXGI_ERROR_NOT_FOUND;
	// What the program leaves open is as the desktop has it.
	DXGI_MODE_DESC wanted = *mode, *best = modes.all;
	if (!wanted.Width)
		wanted.Width = modes.current.Width, wanted.Height = modes.current.Height;
	if (!wanted.RefreshRate.Numerator || !wanted.RefreshRate.Denominator)
		wanted.RefreshRate = modes.current.RefreshRate;
	for (UINT i = 1; i < modes.count; i++)
		if (distance(&modes.all[i], &wanted) < distance(best, &wanted))
			best = &modes.all[i];
	*out = *best;
	return S_OK;
}

static HRESULT WINAPI find_closest1(IDXGIOutput6 *self, const DXGI_MODE_DESC1 *mode, DXGI_MODE_DESC1 *out, IUnknown *device)
{
	HRESULT hr = find_closest(self, (const DXGI_MODE_DESC *)mode, (DXGI_MODE_DESC *)out, device);

	if (SUCCEEDED(hr))
		out->Stereo = FALSE;
	return hr;
}

void serve_modes(IDXGIOutput6Vtbl *v)
{
	v->GetDisplayModeList = get_list;
	v->GetDisplayModeList1 = get_list1;
	v->FindClosestMatchingMode = find_closest;
	v->FindClosestMatchingMode1 = find_closest1;
}
