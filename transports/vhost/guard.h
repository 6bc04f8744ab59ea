/*
 * A front end can cut short a file that it has shared, and to touch what is gone raises SIGBUS.
 * Within a guarded mapping that ends only the session: blank memory takes the mapping's place, and
 * the session's socket is shut down. For the control thread.
 */
#pragma once

#include <sys/uio.h>

#include "core/error.h"

int vhost_guard_add(int socket_fd, struct iovec mapping, struct error *error);
/* No thread may be using it. One that is not guarded is passed over. */
void vhost_guard_remove(const void *base);
