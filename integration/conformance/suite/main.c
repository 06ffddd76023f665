// Runs the named cases of Wine's Direct3D 11 tests, on whichever library the
// dynamic linker finds. With no argument it lists them.

#include <dlfcn.h>
#include <stdarg.h>
#include <stdatomic.h>

// The rig puts a call to this before each line of the suite that queues cases.
static void name_next_cases(const char *name);

#include "d3d11.c"

enum { MAX_CASES = 1024, MAX_LINES = 1 << 16, MAX_PRINTED = 3, TEXT_SIZE = 256, MAX_CONTEXTS = 8 };

static const char *names[MAX_CASES];
static atomic_uint checks, failures;
_Thread_local int suite_line;
static _Thread_local char contexts[MAX_CONTEXTS][TEXT_SIZE];
static _Thread_local int depth;

static void name_next_cases(const char *name)
{
	for (size_t i = mt_test_count; i < MAX_CASES; i++)
		names[i] = name;
}

#define FORMAT_INTO(buffer, format) \
	do { \
		va_list args; \
		va_start(args, format); \
		vsnprintf(buffer, TEXT_SIZE, format, args); \
		va_end(args); \
	} while (0)

int suite_check(int passed, const char *format, ...)
{
	char text[TEXT_SIZE];
	static atomic_uint printed[MAX_LINES];

	checks++;
	if (passed)
		return passed;
	failures++;
	if (printed[suite_line % MAX_LINES]++ >= MAX_PRINTED)
		return 0;
	FORMAT_INTO(text, format);
	printf("d3d11.c:%d: ", suite_line);
	for (int i = 0; i < min(depth, MAX_CONTEXTS); i++)
		printf("%s: ", contexts[i]);
	printf("%.*s\n", (int)strcspn(text, "\n"), text);
	return 0;
}

void suite_note(const char *format, ...)
{
	char text[TEXT_SIZE];

	FORMAT_INTO(text, format);
	printf("note: %.*s\n", (int)strcspn(text, "\n"), text);
}

void winetest_push_context(const char *format, ...)
{
	if (depth++ < MAX_CONTEXTS)
		FORMAT_INTO(contexts[depth - 1], format);
}

void winetest_pop_context(void) { depth--; }

const char *wine_dbg_sprintf(const char *format, ...)
{
	static _Thread_local char texts[MAX_CONTEXTS][TEXT_SIZE];
	static _Thread_local unsigned next;
	char *text = texts[next++ % MAX_CONTEXTS];

	FORMAT_INTO(text, format);
	return text;
}

static void *sdl;

HWND suite_open_window(int width, int height)
{
	const uint32_t video = 0x20;
	const uint64_t vulkan = 0x10000000;
	static char placeholder;

	if (!sdl && (sdl = dlopen("libSDL3.so.0", RTLD_NOW | RTLD_GLOBAL)))
		((bool (*)(uint32_t))dlsym(sdl, "SDL_InitSubSystem"))(video);
	if (!sdl)
		return &placeholder;
	void *(*create)(const char *, int, int, uint64_t) = dlsym(sdl, "SDL_CreateWindow");
	return create("d3d11", width ?: 640, height ?: 480, getenv("DXVK_WSI_DRIVER") ? vulkan : 0);
}

void DestroyWindow(HWND window)
{
	if (sdl)
		((void (*)(void *))dlsym(sdl, "SDL_DestroyWindow"))(window);
}

static const char *case_name(size_t i)
{
	D3D_FEATURE_LEVEL level = mt_tests[i].fl;

	return level ? wine_dbg_sprintf("%s/%d_%d", names[i], level >> 12, level >> 8 & 15) : names[i];
}

int main(int argc, char **argv)
{
	int status = 0;

	setlinebuf(stdout);
	queue_cases();
	for (size_t i = 0; argc < 2 && i < mt_test_count; i++)
		puts(case_name(i));
	for (char **name = argv + 1; *name; name++) {
		size_t i = 0;

		while (i < mt_test_count && strcmp(case_name(i), *name))
			i++;
		if (i == mt_test_count) {
			fprintf(stderr, "no case is named %s\n", *name);
			return 2;
		}
		checks = failures = 0;
		run_mt_test(&mt_tests[i]);
		printf("%s: %u checks, %u failed\n", *name, checks, failures);
		status |= failures > 0;
	}
	return status;
}
