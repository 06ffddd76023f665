#include <stddef.h>

// mover_stop makes each thread that touches the memory wait. It sets errno if it returns anything but 0.
int mover_stop(void *start, size_t size);

// mover_go lets them run on.
void mover_go(void);
