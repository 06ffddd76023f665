// A submission passes through DXVK's threads, each of which sleeps on a condition variable until the
// one before wakes it. These functions take the place of the C library's, and let those threads spin
// instead while their waits are short, as package spin does for the renderer's own.
#define _GNU_SOURCE
#include "process.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>

// A short wait adds one to a thread's score, and a long one takes two.
enum { SPINS_FROM = 8, HIGHEST_SCORE = 16, SIGNAL_COUNTERS = 61, CACHE_LINE = 64, LOCK_TRIES = 1000 };

static _Atomic int64_t spin_limit, spin_until;

static _Thread_local struct {
	bool may_spin, gave_up;
	int score;
	// caller made the last wait.
	const void *caller;
	bool caller_is_dxvk;
} self;

// A signal is counted under its variable's address. Variables that share a counter wake each other
// early, which every wait must allow for.
static struct {
	_Alignas(CACHE_LINE) atomic_uint count;
} signals[SIGNAL_COUNTERS];

static atomic_uint *counter_of(const pthread_cond_t *cond) { return &signals[(uintptr_t)cond % SIGNAL_COUNTERS].count; }

static int (*next_wait)(pthread_cond_t *, pthread_mutex_t *), (*next_signal)(pthread_cond_t *), (*next_broadcast)(pthread_cond_t *);

// Before glibc 2.36, dlsym gives x86's oldest version of these, which has another layout.
static void *find_next(const char *name) { return dlvsym(RTLD_NEXT, name, "GLIBC_2.3.2") ?: dlsym(RTLD_NEXT, name); }

static void find_all(void) {
	next_wait = find_next("pthread_cond_wait");
	next_signal = find_next("pthread_cond_signal");
	next_broadcast = find_next("pthread_cond_broadcast");
}

static pthread_once_t found = PTHREAD_ONCE_INIT;

void nereid_thread_named(const char *name) {
	self.may_spin = !strcmp(name, "dxvk-cs") || !strcmp(name, "dxvk-descriptor") || !strcmp(name, "dxvk-submit");
}

static int64_t now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000ll + t.tv_nsec;
}

void nereid_let_threads_spin(int64_t limit, int64_t period) { spin_limit = limit, spin_until = now() + period; }

static void note_wait(bool was_short) {
	self.score += was_short ? self.score < HIGHEST_SCORE : self.score < 2 ? -self.score : -2;
}

// spin returns even if no signal has come. It could have missed one as it took the mutex back, so the
// caller must look at its condition again before the thread may sleep.
static int spin(pthread_cond_t *cond, pthread_mutex_t *mutex) {
	atomic_uint *counter = counter_of(cond);
	unsigned seen = *counter;
	pthread_mutex_unlock(mutex);
	for (int64_t end = now() + spin_limit; *counter == seen && !(self.gave_up = now() > end);)
		sched_yield();
	note_wait(!self.gave_up);
	// The signaller often still holds the mutex, and to wait for it would be to sleep after all.
	for (int i = 0; i < LOCK_TRIES; i++)
		if (!pthread_mutex_trylock(mutex))
			return 0;
	return pthread_mutex_lock(mutex);
}

// A Vulkan driver also waits on these threads, and may not be used to waking early.
static bool is_dxvk(const void *caller) {
	if (caller != self.caller)
		self.caller = caller, self.caller_is_dxvk = nereid_is_in_dxvk(caller);
	return self.caller_is_dxvk;
}

int pthread_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex) {
	pthread_once(&found, find_all);
	if (!self.may_spin || self.gave_up || now() >= spin_until || !is_dxvk(__builtin_return_address(0))) {
		self.gave_up = false;
		return next_wait(cond, mutex);
	}
	if (self.score >= SPINS_FROM)
		return spin(cond, mutex);
	int64_t began = now();
	int result = next_wait(cond, mutex);
	note_wait(now() - began < spin_limit);
	return result;
}

int pthread_cond_signal(pthread_cond_t *cond) {
	pthread_once(&found, find_all);
	++*counter_of(cond);
	return next_signal(cond);
}

int pthread_cond_broadcast(pthread_cond_t *cond) {
	pthread_once(&found, find_all);
	++*counter_of(cond);
	return next_broadcast(cond);
}
