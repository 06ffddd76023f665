// DXVK will not start without a window system, although a renderer opens no
// window. These functions are all that it looks up in SDL 3: they start up,
// report no displays and fail at everything else.
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

bool SDL_InitSubSystem(uint32_t flags) { return true; }
void SDL_QuitSubSystem(uint32_t flags) {}
bool SDL_Vulkan_LoadLibrary(const char *path) { return true; }
const char *SDL_GetError(void) { return "a renderer has no window system"; }
void SDL_free(void *memory) {}

const char *const *SDL_Vulkan_GetInstanceExtensions(uint32_t *count) {
	static const char *const names[] = {"VK_KHR_surface"};
	*count = 1;
	return names;
}

uint32_t *SDL_GetDisplays(int *count) {
	static uint32_t none;
	if (count)
		*count = 0;
	return &none;
}

// Zero means failure in each of these, whatever the type of its result.
#define FAILS(name) uintptr_t SDL_##name(void) { return 0; }
FAILS(GetClosestFullscreenDisplayMode)
FAILS(GetCurrentDisplayMode)
FAILS(GetDesktopDisplayMode)
FAILS(GetDisplayBounds)
FAILS(GetDisplayForWindow)
FAILS(GetDisplayUsableBounds)
FAILS(GetFullscreenDisplayModes)
FAILS(GetWindowFlags)
FAILS(GetWindowPosition)
FAILS(GetWindowSize)
FAILS(GetWindowSizeInPixels)
FAILS(MaximizeWindow)
FAILS(MinimizeWindow)
FAILS(RestoreWindow)
FAILS(SetWindowBordered)
FAILS(SetWindowFullscreen)
FAILS(SetWindowFullscreenMode)
FAILS(SetWindowPosition)
FAILS(SetWindowSize)
FAILS(Vulkan_CreateSurface)
