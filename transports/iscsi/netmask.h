#pragma once

#include <sys/socket.h>

#include "core/error.h"

struct netmask {
	sa_family_t family; /* AF_UNSPEC holds every address */
	unsigned int bits;
	uint8_t bytes[16];
};

/* ANY, or an address with an optional /BITS. IPv6 may stand in brackets. */
int netmask_parse(const char *text, struct netmask *netmask, struct error *error);
bool netmask_holds(const struct netmask *netmask, const struct sockaddr_storage *address);
