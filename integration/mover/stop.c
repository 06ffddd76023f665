#include "stop.h"

#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>

static char *_Atomic window;
static _Atomic size_t window_size;
static atomic_bool stopped;
static struct sigaction earlier;

static void on_fault(int number, siginfo_t *info, void *context) {
	if ((size_t)((char *)info->si_addr - window) >= window_size) {
		earlier.sa_sigaction(number, info, context); // Go's
		return;
	}
	while (stopped)
		poll(NULL, 0, 1);
}

int mover_stop(void *start, size_t size) {
	struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
	sigfillset(&action.sa_mask);
	if (!window && sigaction(SIGSEGV, &action, &earlier))
		return -1;
	window = start;
	window_size = size;
	stopped = true;
	return mprotect(start, size, PROT_NONE);
}

void mover_go(void) {
	mprotect(window, window_size, PROT_READ | PROT_WRITE);
	stopped = false;
}
