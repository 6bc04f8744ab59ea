/*
 * A mapping can vanish: an SSD is pulled, or a guest cuts short a file that it has shared. To touch
 * it then raises SIGBUS. Within a guarded mapping, blank memory takes its place instead. Any other
 * fault goes to the handler that the first guard found.
 */
#pragma once

#include <sys/uio.h>

#include "core/error.h"

struct guard {
	struct iovec mapping;
	int socket_fd;	   /* is shut down first, unless it is negative */
	size_t ones_bytes; /* so many at the start then read as ones */
};

int guard_add(struct guard guard, struct error *error);
/* No thread may be using the mapping. One that is not guarded is passed over. */
void guard_remove(const void *base);
