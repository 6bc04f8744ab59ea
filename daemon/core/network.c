#include "core/network.h"

#include <ctype.h>
#include <glob.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/in.h>
#include <numa.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { RESERVED_DESCRIPTORS = 32 };

bool network_take_host(const char *text, size_t length, struct network_name *name)
{
	if (length >= sizeof(name->host))
		return false;

	bool bracketed = length > 2 && *text == '[' && text[length - 1] == ']';
	snprintf(name->host, sizeof(name->host), "%.*s", (int)length - 2 * bracketed,
		 text + bracketed);
	return true;
}

socklen_t network_resolve(const char *host, const char *service, struct sockaddr_storage *socket)
{
	const struct addrinfo hints = {
		.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
		.ai_socktype = SOCK_STREAM,
	};
	struct addrinfo *found;

	if (getaddrinfo(host, service, &hints, &found))
		return 0;

	socklen_t length = found->ai_addrlen;
	memcpy(socket, found->ai_addr, length);
	freeaddrinfo(found);
	return length;
}

struct network_name network_name_of(const struct sockaddr_storage *socket)
{
	struct network_name name = {0};

	getnameinfo((const struct sockaddr *)socket, sizeof(*socket), name.host, sizeof(name.host),
		    name.service, sizeof(name.service), NI_NUMERICHOST | NI_NUMERICSERV);
	return name;
}

bool network_is_port(const char *text)
{
	char *end;
	unsigned long number = strtoul(text, &end, 10);

	return isdigit((unsigned char)*text) && !*end && number >= 1 && number <= UINT16_MAX;
}

static int explain(int code, struct error *error)
{
	switch (code) {
	case EADDRINUSE:
		return error_set(
			error, -code,
			"the port is in use by another program; stop that (ss -ltnp names it) "
			"or choose another port");
	case EADDRNOTAVAIL:
		return error_set(
			error, -code,
			"this machine has no such address; give one that ip address lists");
	case EACCES:
		return error_set(
			error, -code,
			"permission is denied; a port below 1024 needs CAP_NET_BIND_SERVICE");
	case EMFILE:
		return error_set(error, -code, "descriptors have run out; raise ulimit -n");
	default:
		return error_set(error, -code, "%s", strerror(code));
	}
}

int network_listen(const struct sockaddr_storage *local, socklen_t length, struct error *error)
{
	if (length == 0)
		return explain(EADDRNOTAVAIL, error);

	int fd = socket(local->ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return explain(errno, error);
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){true}, sizeof(int));
	if (local->ss_family == AF_INET6)
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){true}, sizeof(int));
	if (bind(fd, (const struct sockaddr *)local, length) == 0 && listen(fd, SOMAXCONN) == 0)
		return fd;

	int code = errno;
	close(fd);
	return explain(code, error);
}

int network_is_stale(const struct sockaddr_un *address)
{
	int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (probe < 0)
		return -1;

	bool is_stale = connect(probe, address, sizeof(*address)) && errno == ECONNREFUSED;
	close(probe);
	return is_stale;
}

bool network_can_spare(int fd)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_NOFILE, &limit) ||
	       (rlim_t)fd + MIN((rlim_t)RESERVED_DESCRIPTORS, limit.rlim_cur / 4) < limit.rlim_cur;
}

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
