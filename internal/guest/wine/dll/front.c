// Loads nereid.so, and gives the library's C half what native.h asks of a front.

#include "dll.h"

#include <stdarg.h>
#include <stdio.h>
#include <wchar.h>

// Wine's way into a Linux library. The first argument is the library's table of calls.
static LONG(WINAPI *dispatcher)(word table, UINT index, void *args);
static word table;

void complain(const char *format, ...)
{
	static const char name[] = "nereid-wine: ";
	// This reaches the terminal even from a program that has no console.
	int (*output)(const char *) = (void *)GetProcAddress(GetModuleHandleW(L"ntdll.dll"), "__wine_dbg_output");
	char text[1024];
	va_list args;

	strcpy(text, name);
	va_start(args, format);
	vsnprintf(text + strlen(name), sizeof(text) - sizeof(name) - 1, format, args);
	va_end(args);
	strcat(text, "\n");
	if (output)
		output(text);
}

const WCHAR *file_of_prefix(const WCHAR *name, WCHAR path[MAX_PATH])
{
	GetWindowsDirectoryW(path, MAX_PATH / 2);
	return wcscat(wcscat(path, L"\\nereid\\"), name);
}

void unix_call(enum nereid_unix_call call, void *args)
{
	if (__builtin_expect(dispatcher(table, call, args), 0))
		RaiseException(NEREID_UNIX_FAULT, EXCEPTION_NONCONTINUABLE, 2, (ULONG_PTR[2]){0});
}

static DWORD WINAPI work(void *worker)
{
	const struct nereid_job *job = &((struct nereid_worker *)worker)->job;

	for (;;) {
		unix_call(NEREID_UNIX_TAKE_JOB, worker);
		switch (job->kind) {
		case NEREID_JOB_SET_EVENT:
			SetEvent((HANDLE)job->target);
			break;
		case NEREID_JOB_CLOSE_EVENT:
			CloseHandle((HANDLE)job->target);
			break;
		case NEREID_JOB_SHOW:
			show_picture(job);
			break;
		case NEREID_JOB_NONE:
			return 0;
		}
	}
}

static bool start_worker(struct nereid_worker *worker)
{
	HANDLE thread = CreateThread(NULL, 0, work, worker, 0, NULL);

	return thread && CloseHandle(thread);
}

static bool load_library(void)
{
	WCHAR path[MAX_PATH];
	void **variable = (void *)GetProcAddress(GetModuleHandleW(L"ntdll.dll"), "__wine_unix_call_dispatcher");

	if (!variable) {
		complain("this Wine is too old for Nereid's DLLs; use Wine 10");
		return false;
	}
	const IMAGE_DOS_HEADER *module = (void *)LoadLibraryW(file_of_prefix(L"nereid.so", path));
	if (!module) {
		complain("cannot load %ls (error %lu); run \"nereid-wine --install\" for this prefix again, "
			 "or set WINEDEBUG=warn+module to see the reason", path, GetLastError());
		return false;
	}
	// See entry.c of the library.
	table = ((const IMAGE_NT_HEADERS *)((const char *)module + module->e_lfanew))->OptionalHeader.SizeOfHeapReserve;
	dispatcher = *variable;
	return true;
}

static BOOL WINAPI start_once(INIT_ONCE *once, void *started, void **unused)
{
	static struct nereid_start s = {.vtables = nereid_vtables};
	WCHAR path[1024] = L"";
	char program[3 * COUNT(path)] = "";
	HMODULE self;

	// Objects and threads outlive a program's FreeLibrary. And Windows loads dxgi.dll with d3d11.dll.
	GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, (void *)&s, &self);
	LoadLibraryW(L"dxgi.dll");
	GetModuleFileNameW(NULL, path, COUNT(path));
	const WCHAR *name = wcsrchr(path, '\\');
	WideCharToMultiByte(CP_UTF8, 0, name ? name + 1 : path, -1, program, sizeof(program), NULL, NULL);
	s.program = program;
	serve_adapters();
	serve_factories();
	serve_outputs();
	serve_surfaces();
	serve_swap_chains();
	*(bool *)started = load_library() && !dispatcher(table, NEREID_UNIX_START, &s) && start_worker(&s.events) && start_worker(&s.pictures);
	return TRUE;
}

bool start(void)
{
	static INIT_ONCE once = INIT_ONCE_STATIC_INIT;
	static bool started;

	InitOnceExecuteOnce(&once, start_once, &started, NULL);
	return started;
}

void nereid_cross(struct nereid_frame *frame) { unix_call(NEREID_UNIX_METHOD, frame); }

// This front has no requests of its own: its workers set events and show pictures.
void nereid_perform(const struct nereid_request *request) { __builtin_trap(); }

word nereid_thread(void) { return GetCurrentThreadId(); }

void nereid_sleep(uint32_t *at, uint32_t value) { WaitOnAddress(at, &value, sizeof(value), INFINITE); }

void nereid_wake(uint32_t *at) { WakeByAddressSingle(at); }
