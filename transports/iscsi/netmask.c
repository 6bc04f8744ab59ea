#include "transports/iscsi/netmask.h"

#include <arpa/inet.h>
#include <bsd/stdlib.h>
#include <string.h>

#include "core/network.h"

int netmask_parse(const char *text, struct netmask *netmask, struct error *error)
{
	const char *slash = strchrnul(text, '/'), *fault = NULL;
	struct network_name name = {0};

	*netmask = (struct netmask){0};
	if (strcasecmp(text, "ANY") == 0 || strcasecmp(text, "ALL") == 0)
		return 0;
	if (!network_take_host(text, (size_t)(slash - text), &name))
		fault = "too long";
	netmask->family = strchr(name.host, ':') ? AF_INET6 : AF_INET;
	netmask->bits = netmask->family == AF_INET6 ? 128 : 32;
	if (*slash && !fault)
		netmask->bits = (unsigned int)strtonum(slash + 1, 0, netmask->bits, &fault);
	if (fault || inet_pton(netmask->family, name.host, netmask->bytes) != 1)
		return error_set(error, -EINVAL,
				 "\"%.80s\" is not a network; give one such as 192.0.2.0/24 or "
				 "[2001:db8::]/64, or ANY",
				 text);
	return 0;
}

bool netmask_holds(const struct netmask *netmask, const struct sockaddr_storage *address)
{
	const uint8_t *bytes =
		address->ss_family == AF_INET6
			? ((const struct sockaddr_in6 *)address)->sin6_addr.s6_addr
			: (const uint8_t *)&((const struct sockaddr_in *)address)->sin_addr;
	unsigned int whole = netmask->bits / NBBY, rest = netmask->bits % NBBY;

	if (netmask->family != address->ss_family)
		return netmask->family == AF_UNSPEC;
	return memcmp(bytes, netmask->bytes, whole) == 0 &&
	       (rest == 0 || (bytes[whole] ^ netmask->bytes[whole]) >> (NBBY - rest) == 0);
}
