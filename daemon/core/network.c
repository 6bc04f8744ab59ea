#include "core/network.h"

#include <glob.h>
#include <ifaddrs.h>
#include <netinet/in.h>
#include <numa.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/util.h"

static bool same_host(const void *a, const void *b)
{
	const struct sockaddr_in *a4 = a, *b4 = b;
	const struct sockaddr_in6 *a6 = a, *b6 = b;

	if (a4->sin_family != b4->sin_family)
		return false;
	if (a4->sin_family == AF_INET)
		return a4->sin_addr.s_addr == b4->sin_addr.s_addr;
	return a4->sin_family == AF_INET6 && IN6_ARE_ADDR_EQUAL(&a6->sin6_addr, &b6->sin6_addr);
}

/* A VLAN or a bond has no device of its own, so the first card below it stands for it. */
static int node_of_interface(const char *name)
{
	char pattern[256], text[16] = "-1";
	glob_t found;

	snprintf(pattern, sizeof(pattern),
		 "/sys/class/net/%.*s/{,lower_*/,lower_*/lower_*/}device/numa_node",
		 (int)strcspn(name, ":"), name);
	if (glob(pattern, GLOB_BRACE, NULL, &found))
		return -1;

	FILE *file = fopen(found.gl_pathv[0], "re");
	globfree(&found);
	if (!file)
		return -1;

	int node = fgets(text, sizeof(text), file) ? (int)strtol(text, NULL, 10) : -1;
	fclose(file);
	return node;
}

int network_numa_node(const struct sockaddr_storage *local)
{
	struct ifaddrs *interfaces;
	int node = -1;

	if (numa_max_node() < 1 || getifaddrs(&interfaces))
		return -1;
	for (const struct ifaddrs *each = interfaces; each && node < 0; each = each->ifa_next)
		if (each->ifa_addr && same_host(each->ifa_addr, local))
			node = node_of_interface(each->ifa_name);
	freeifaddrs(interfaces);
	return node;
}
