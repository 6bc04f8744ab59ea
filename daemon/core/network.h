#pragma once

#include <sys/socket.h>

/* The NUMA node of the network card that has this address, or -1 if that does not matter. */
int network_numa_node(const struct sockaddr_storage *local);
