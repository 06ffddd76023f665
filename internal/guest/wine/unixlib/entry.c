// What Wine sees of nereid.so.
//
// Wine pairs a DLL with a Linux library only if both are in its own folders or in WINEDLLPATH,
// which a launcher would have to set. But LoadLibrary also takes a Winelib library, from any folder.
// So this file makes nereid.so one that has no code, and whose header points to the table of calls.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <unistd.h>

#include "_cgo_export.h"
#include "unixlib.h"

static uint32_t in_go(enum nereid_unix_call call, void *args)
{
	nereid_enter_go(__builtin_frame_address(0));
	uint32_t status = nereidWineCall(call, args);
	nereid_leave_go();
	return status;
}

static uint32_t start(void *args)
{
	nereid_share_signals();
	return in_go(NEREID_UNIX_START, args);
}

static uint32_t method(void *args) { return in_go(NEREID_UNIX_METHOD, args); }
static uint32_t new_output(void *args) { return in_go(NEREID_UNIX_NEW_OUTPUT, args); }
static uint32_t set_window(void *args) { return in_go(NEREID_UNIX_SET_WINDOW, args); }

// take_job waits outside Go, so that Wine can suspend or end the thread meanwhile.
static uint32_t take_job(void *args)
{
	struct nereid_worker *w = args;

	if (w->job.kind == NEREID_JOB_SHOW)
		(void)!TEMP_FAILURE_RETRY(write(w->shown, "", 1));
	if (TEMP_FAILURE_RETRY(read(w->jobs, &w->job, sizeof(w->job))) != sizeof(w->job))
		w->job.kind = NEREID_JOB_NONE;
	return 0;
}

static uint32_t (*const calls[])(void *) = {start, method, new_output, set_window, take_job};

// pe_header is IMAGE_NT_HEADERS64.
struct pe_header {
	uint32_t signature;
	uint16_t machine, sections;
	uint32_t unused1[3];
	uint16_t optional_size, characteristics, magic, unused2;
	uint32_t unused3[5];
	void *image_base;
	uint32_t section_alignment, file_alignment;
	uint32_t unused4[4];
	uint32_t image_size, headers_size, checksum;
	uint16_t subsystem, dll_characteristics;
	uint64_t stack_reserve, stack_commit;
	// This is SizeOfHeapReserve, which means nothing in a DLL. nereid.dll reads it.
	const void *calls;
	uint64_t heap_commit;
	uint32_t loader_flags, directory_count, directories[32];
};

// Wine builds the module's own headers at the first multiple of 64 KiB in room, and takes
// everything from there to the end of this struct for the module.
__attribute__((used)) static struct image {
	char room[(64 + 8) << 10];
	struct pe_header header;
} nereid_image = {.header = {
	.signature = 0x4550, .machine = 0x8664, .optional_size = 240,
	.characteristics = 0x2022, // an executable DLL that may lie above 4 GiB
	.magic = 0x20b, .image_base = nereid_image.room, .section_alignment = 4096, .file_alignment = 4096,
	.image_size = sizeof(struct pe_header), .headers_size = 4096, .subsystem = 2,
	.dll_characteristics = 0x100, // the stack and the data need not be executable
	.calls = calls,
}};

__asm__(".globl __wine_spec_nt_header\n.set __wine_spec_nt_header, nereid_image + ((64 + 8) << 10)");

uint64_t nereid_duplicate_handle(uint64_t handle)
{
	enum { SAME_ACCESS = 2 };
	static uint32_t (*duplicate)(int64_t, uint64_t, int64_t, uint64_t *, uint32_t, uint32_t, uint32_t);
	const int64_t this_process = -1;
	uint64_t copy;

	if (!duplicate)
		duplicate = dlsym(dlopen("ntdll.so", RTLD_NOW | RTLD_NOLOAD), "NtDuplicateObject");
	return duplicate && !duplicate(this_process, handle, this_process, &copy, 0, 0, SAME_ACCESS) ? copy : 0;
}
