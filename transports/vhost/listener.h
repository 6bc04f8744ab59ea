/* A controller's socket, and its place in the file system. For the control thread. */
#pragma once

#include <sys/un.h>

#include "core/acceptor.h"
#include "core/heritage.h"

/* A session adds ~ and a digit, for its own way to DPDK. */
enum { VHOST_SUFFIX_BYTES = 2, VHOST_NAME_MAX = sizeof(((struct sockaddr_un *)0)->sun_path) };

struct vhost_listener {
	struct acceptor acceptor;
	struct sockaddr_un address;
	bool is_open;
};

/* Gives it its address, and touches nothing. */
int vhost_listener_name(struct vhost_listener *listener, const char *name, struct error *error);
/* Set the acceptor's `accepted` first. */
int vhost_listener_open(struct vhost_listener *listener, struct error *error);
void vhost_listener_close(struct vhost_listener *listener);

void vhost_listener_bequeath(const struct vhost_listener *listener, struct heritage *heritage);
/* Closes it, but leaves the file, which is the successor's. */
void vhost_listener_let_go(struct vhost_listener *listener);
