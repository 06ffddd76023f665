// The generated encoders with nothing behind them. The test adds a main that calls them.

#include <stdio.h>
#include <stdlib.h>

#include "../encoders_gen.c"

static struct nereid_state state;
static struct nereid_context context = {.state = &state, .id = 7};
static struct nereid_object self = {.context = &context};

// A call that goes to Go writes nothing here.
word nereid_call(uint32_t method, word self, word *args) { return 0; }
word nereid_call_go(uint32_t method, word self, word *args) { abort(); }
void nereid_bind(struct nereid_context *c, struct group g, uint32_t start, uint32_t count, word objects) {}
void nereid_bind_only(struct nereid_context *c, struct group g, uint32_t start, uint32_t count, word objects) {}
void nereid_lock(struct nereid_context *c) {}
void nereid_unlock(struct nereid_context *c) {}

static word named(uint64_t id)
{
	struct nereid_object *o = calloc(1, sizeof(*o));

	*o = (struct nereid_object){.main = o, .id = id, .ready = 1};
	return id ? (word)o : 0;
}

static void print_command(void)
{
	for (uint32_t i = 0; i < context.length; i++)
		printf("%02x", context.commands[i]);
	putchar('\n');
	context.length = 0;
}
