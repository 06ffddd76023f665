// Draws pictures in a window, and makes a window fill a monitor.

#include "dll.h"

void release_target(struct target *target)
{
	if (InterlockedDecrement(&target->references))
		return;
	if (target->turns)
		CloseHandle(target->turns);
	free(target);
}

static void draw(HDC dc, const struct target *target, const struct nereid_job *picture)
{
	const int width = picture->width, height = picture->height;
	BITMAPINFO rows = {{.biSize = sizeof(rows.bmiHeader), .biWidth = picture->pitch / 4, .biHeight = -height, .biPlanes = 1, .biBitCount = 32}};
	RECT area;

	if (!GetClientRect(target->window, &area))
		return;
	if (target->stretch && (area.right != width || area.bottom != height)) {
		SetStretchBltMode(dc, COLORONCOLOR);
		StretchDIBits(dc, 0, 0, area.right, area.bottom, 0, 0, width, height, (void *)picture->pixels, &rows, DIB_RGB_COLORS, SRCCOPY);
		return;
	}
	SetDIBitsToDevice(dc, 0, 0, width, height, 0, 0, 0, height, (void *)picture->pixels, &rows, DIB_RGB_COLORS);
	if (area.right > width || area.bottom > height) {
		SetDCBrushColor(dc, target->background);
		FillRect(dc, &(RECT){width, 0, area.right, area.bottom}, GetStockObject(DC_BRUSH));
		FillRect(dc, &(RECT){0, height, width, area.bottom}, GetStockObject(DC_BRUSH));
	}
}

// GDI works with each of Wine's display drivers, and needs neither OpenGL nor Vulkan.
void show_picture(const struct nereid_job *job)
{
	enum { DCX_USESTYLE = 0x10000 }; // The headers lack it. It clips as the window's styles say.
	struct target *target = (struct target *)job->target;
	// DCX_CACHE gives a DC of this thread's own, even if the window's class has one that the program uses.
	HDC dc = job->pixels && target->window ? GetDCEx(target->window, NULL, DCX_CACHE | DCX_USESTYLE) : NULL;
	MSG message;

	if (dc) {
		draw(dc, target, job);
		ReleaseDC(target->window, dc);
		// Wine sends what GDI has drawn to the screen when some thread finds its queue of messages empty.
		while (PeekMessageW(&message, NULL, 0, 0, PM_REMOVE))
			DispatchMessageW(&message);
	}
	if (target->turns)
		ReleaseSemaphore(target->turns, 1, NULL);
	release_target(target);
}

static void restore_mode(struct screen *screen)
{
	if (*screen->device)
		ChangeDisplaySettingsExW(screen->device, NULL, NULL, 0, NULL);
	*screen->device = 0;
}

static HRESULT switch_mode(struct screen *screen, IDXGIOutput *output, const WCHAR *device, const DXGI_MODE_DESC *wanted)
{
	DXGI_MODE_DESC mode;
	DEVMODEW now = {.dmSize = sizeof(now)};
	HRESULT hr = IDXGIOutput_FindClosestMatchingMode(output, wanted, &mode, NULL);

	if (FAILED(hr))
		return hr;
	DEVMODEW next = {
		.dmSize = sizeof(next), .dmFields = DM_PELSWIDTH | DM_PELSHEIGHT | DM_DISPLAYFREQUENCY, .dmPelsWidth = mode.Width,
		.dmPelsHeight = mode.Height, .dmDisplayFrequency = mode.RefreshRate.Numerator / mode.RefreshRate.Denominator,
	};
	EnumDisplaySettingsW(device, ENUM_CURRENT_SETTINGS, &now);
	if (now.dmPelsWidth == next.dmPelsWidth && now.dmPelsHeight == next.dmPelsHeight && now.dmDisplayFrequency == next.dmDisplayFrequency)
		return S_OK;
	// If the desktop cannot switch, the picture is stretched to the mode that it has.
	if (ChangeDisplaySettingsExW(device, &next, NULL, CDS_FULLSCREEN, NULL) == DISP_CHANGE_SUCCESSFUL)
		lstrcpyW(screen->device, device);
	return S_OK;
}

static LONG without_frame(LONG style) { return style & ~(WS_POPUP | WS_OVERLAPPEDWINDOW); }

static LONG without_edges(LONG style) { return style & ~(WS_EX_DLGMODALFRAME | WS_EX_TOOLWINDOW | WS_EX_OVERLAPPEDWINDOW | WS_EX_CONTEXTHELP); }

HRESULT fill_screen(struct screen *screen, HWND window, IDXGIOutput *output, const DXGI_MODE_DESC *mode)
{
	IDXGIOutput *before = screen->output;
	DXGI_OUTPUT_DESC desc;
	HRESULT hr = IDXGIOutput_GetDesc(output, &desc);

	if (FAILED(hr))
		return hr;
	if (!before) {
		screen->style = GetWindowLongW(window, GWL_STYLE), screen->extended_style = GetWindowLongW(window, GWL_EXSTYLE);
		GetWindowRect(window, &screen->place);
	} else if (lstrcmpW(screen->device, desc.DeviceName)) {
		restore_mode(screen);
	}
	if (mode && FAILED(hr = switch_mode(screen, output, desc.DeviceName, mode)))
		return hr;
	screen->output = output;
	IDXGIOutput_AddRef(output);
	release(before);
	if (!before) {
		SetWindowLongW(window, GWL_STYLE, without_frame(screen->style));
		SetWindowLongW(window, GWL_EXSTYLE, without_edges(screen->extended_style));
	}
	IDXGIOutput_GetDesc(output, &desc);
	const RECT *r = &desc.DesktopCoordinates;
	SetWindowPos(window, HWND_TOPMOST, r->left, r->top, r->right - r->left, r->bottom - r->top, SWP_FRAMECHANGED | SWP_SHOWWINDOW | SWP_NOACTIVATE);
	return S_OK;
}

void leave_screen(struct screen *screen, HWND window)
{
	IDXGIOutput *output = screen->output;
	const RECT *r = &screen->place;

	if (!output)
		return;
	screen->output = NULL;
	restore_mode(screen);
	release(output);
	// Styles that the program has changed meanwhile stay as it set them.
	LONG style = GetWindowLongW(window, GWL_STYLE), extended = GetWindowLongW(window, GWL_EXSTYLE);
	if (!((style ^ without_frame(screen->style)) & ~WS_VISIBLE) && !((extended ^ without_edges(screen->extended_style)) & ~WS_EX_TOPMOST)) {
		SetWindowLongW(window, GWL_STYLE, screen->style | (style & WS_VISIBLE));
		SetWindowLongW(window, GWL_EXSTYLE, screen->extended_style);
	}
	SetWindowPos(window, screen->extended_style & WS_EX_TOPMOST ? HWND_TOPMOST : HWND_NOTOPMOST, r->left, r->top, r->right - r->left,
		     r->bottom - r->top, SWP_FRAMECHANGED | SWP_NOACTIVATE);
}
