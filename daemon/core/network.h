#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "core/error.h"

/* An address and a port, in the one spelling that the C library prints. */
struct network_name {
	char host[64];
	char service[8];
};

/* Takes the start of `text`, without any brackets around it. False if it is too long for a host. */
bool network_take_host(const char *text, size_t length, struct network_name *name);
/* Both must be numeric. Returns the length of the socket address, or 0. */
socklen_t network_resolve(const char *host, const char *service, struct sockaddr_storage *socket);
struct network_name network_name_of(const struct sockaddr_storage *socket);
bool network_is_port(const char *text);

/* Returns a TCP socket that listens and does not block. Length 0 is an address that has gone. */
int network_listen(const struct sockaddr_storage *local, socklen_t length, struct error *error);
/* For a socket's file: 1 if nothing listens on it, 0 if something may, or else -1 with errno. */
int network_is_stale(const struct sockaddr_un *address);
/* Whether a host may keep this descriptor. The last are for an operator who must mend things. */
bool network_can_spare(int fd);

/* The NUMA node of the network card that has this address, or -1 if that does not matter. */
int network_numa_node(const struct sockaddr_storage *local);
