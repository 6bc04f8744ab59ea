/* The RPC socket's place in the file system. A lock file beside it says whose it is. */
#pragma once

#include <sys/un.h>

#include "core/heritage.h"

struct socket_file {
	struct sockaddr_un address;
	int lock_fd;
	bool published;
};

/* Takes the path, or with NULL this user's default, unless something there is in use. */
int socket_file_reserve(struct socket_file *file, const char *path, struct error *error);
/* Returns a listening socket. Its name appears only once it accepts connections. */
int socket_file_publish(struct socket_file *file, struct error *error);
void socket_file_remove(struct socket_file *file);
/* To or from the daemon's successor, with the socket that listens there, which it returns. */
int socket_file_pass(struct socket_file *file, int listener, struct heirloom *heirloom);
