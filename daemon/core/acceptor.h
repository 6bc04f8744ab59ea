/* Accepts connections on the control thread, and turns them away when descriptors run out. */
#pragma once

#include <sys/socket.h>

#include "core/reactor.h"

struct acceptor {
	/* Takes over a socket that does not block. */
	void (*accepted)(struct acceptor *acceptor, int fd, const struct sockaddr_storage *peer);
	struct watch watch;
	struct timer pause;
	LIST_ENTRY(acceptor) link;
};

/* Takes over a listening socket that does not block, even on failure. Set `accepted` first. */
int acceptor_start(struct acceptor *acceptor, int fd);
void acceptor_stop(struct acceptor *acceptor);
/* While this is set no acceptor accepts, not even a new one. Connections wait in the kernel. */
void acceptors_suspend(bool suspend);
