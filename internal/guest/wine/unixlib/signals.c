// Lets Go's runtime and Wine share a process. Each expects to own the signals and the stacks.

#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <ucontext.h>
#include <unistd.h>

#include "unixlib.h"

// Another model of thread-local storage may allocate, which a signal handler must not.
static __thread volatile struct {
	// frame is set while the thread is inside Go.
	char *frame;
	bool suspend, quit;
} thread __attribute__((tls_model("initial-exec")));

static struct sigaction wine_fault, wine_suspend, wine_quit, wine_pipe, go_fault;
static sigset_t loader_mask;

// This runs before Go's constructor, which installs its handlers and starts its first thread.
// Go's threads inherit the mask. Wine's handlers would crash on them, for want of a TEB.
__attribute__((constructor(101))) static void before_go(void)
{
	sigset_t all;

	sigaction(SIGSEGV, NULL, &wine_fault);
	sigaction(SIGUSR1, NULL, &wine_suspend);
	sigaction(SIGQUIT, NULL, &wine_quit);
	sigaction(SIGPIPE, NULL, &wine_pipe);
	sigemptyset(&all);
	for (const int *s = (const int[]){SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGIO, SIGCHLD, 0}; *s; s++)
		sigaddset(&all, *s);
	pthread_sigmask(SIG_BLOCK, &all, &loader_mask);
}

// wine_mends lets Wine handle a fault of Go's in the program's memory, such as the first write to a
// page with MEM_WRITE_WATCH. If Wine cannot, it would jump out of the call and leave Go's runtime
// broken. So it gets a copy of the context, whose stack pointer says that a Unix call is in progress.
static bool wine_mends(int signal, siginfo_t *info, const ucontext_t *context)
{
	ucontext_t copy = *context;

	copy.uc_mcontext.gregs[REG_RSP] = (greg_t)thread.frame;
	wine_fault.sa_sigaction(signal, info, &copy);
	return copy.uc_mcontext.gregs[REG_RIP] == context->uc_mcontext.gregs[REG_RIP];
}

// Go's handler passes a fault outside Go to Wine's, which raises the program's exception.
static void on_fault(int signal, siginfo_t *info, void *context)
{
	if (!thread.frame || !wine_mends(signal, info, context))
		go_fault.sa_sigaction(signal, info, context);
}

// SuspendThread sends SIGUSR1, and TerminateThread and the end of the process send SIGQUIT.
// A thread that stopped inside Go would block the collector, so it stops on its way out.
static void on_suspend(int signal, siginfo_t *info, void *context)
{
	if (thread.frame)
		thread.suspend = true;
	else
		wine_suspend.sa_sigaction(signal, info, context);
}

static void on_quit(int signal, siginfo_t *info, void *context)
{
	if (thread.frame)
		thread.quit = true;
	else
		wine_quit.sa_sigaction(signal, info, context);
}

static void install(int signal, struct sigaction like, void (*handler)(int, siginfo_t *, void *))
{
	like.sa_sigaction = handler;
	sigaction(signal, &like, NULL);
}

void nereid_share_signals(void)
{
	sigaction(SIGSEGV, NULL, &go_fault);
	install(SIGSEGV, go_fault, on_fault);
	install(SIGUSR1, wine_suspend, on_suspend);
	install(SIGQUIT, wine_quit, on_quit);
	sigaction(SIGPIPE, &wine_pipe, NULL);
	pthread_sigmask(SIG_SETMASK, &loader_mask, NULL);
}

void nereid_enter_go(void *frame) { thread.frame = frame; }

void nereid_leave_go(void)
{
	thread.frame = NULL;
	if (thread.suspend) {
		thread.suspend = false;
		raise(SIGUSR1);
	}
	if (thread.quit)
		raise(SIGQUIT);
}

int __real_pthread_getattr_np(pthread_t, pthread_attr_t *);

// Wine runs a Unix call on a stack of 1 MiB that, for the main thread, is not the one that the C
// library knows. Go would then ask for the bounds on every entry, which takes 200 us.
int __wrap_pthread_getattr_np(pthread_t of, pthread_attr_t *attributes)
{
	enum { BELOW = 512 << 10, ABOVE = 256 };

	if (!thread.frame || gettid() != getpid())
		return __real_pthread_getattr_np(of, attributes);
	pthread_attr_init(attributes);
	return pthread_attr_setstack(attributes, thread.frame - BELOW, BELOW + ABOVE);
}
