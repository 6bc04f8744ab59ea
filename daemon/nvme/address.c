#include "nvme/address.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "core/network.h"

enum nvmf_trtype nvme_transport_from_name(const char *name)
{
	if (strcasecmp(name, "TCP") == 0)
		return NVMF_TRTYPE_TCP;
	return strcasecmp(name, "RDMA") == 0 ? NVMF_TRTYPE_RDMA : NVMF_TRTYPE_UNSPECIFIED;
}

const char *nvme_transport_name(enum nvmf_trtype transport)
{
	return transport == NVMF_TRTYPE_TCP ? "TCP" : "RDMA";
}

static const char *family_name(enum nvmf_addr_family family)
{
	return family == NVMF_ADDR_FAMILY_IP6 ? "IPv6" : "IPv4";
}

socklen_t nvme_address_to_socket(const struct nvme_address *address,
				 struct sockaddr_storage *socket)
{
	return network_resolve(address->host, address->service, socket);
}

struct nvme_address nvme_address_from_socket(enum nvmf_trtype transport,
					     const struct sockaddr_storage *socket)
{
	const struct network_name name = network_name_of(socket);
	struct nvme_address address = {
		.transport = transport,
		.family =
			socket->ss_family == AF_INET6 ? NVMF_ADDR_FAMILY_IP6 : NVMF_ADDR_FAMILY_IP4,
	};

	memcpy(address.host, name.host, sizeof(address.host));
	memcpy(address.service, name.service, sizeof(address.service));
	return address;
}

int nvme_address_parse(const struct api_address *given, struct nvme_address *address,
		       struct error *error)
{
	enum nvmf_trtype transport = nvme_transport_from_name(given->trtype);
	struct sockaddr_storage socket;
	struct network_name name;

	if (transport == NVMF_TRTYPE_UNSPECIFIED)
		return error_set(error, -EINVAL, "Invalid transport type '%.40s'; use TCP or RDMA",
				 given->trtype);
	if (!network_is_port(given->trsvcid))
		return error_set(error, -EINVAL,
				 "trsvcid \"%.40s\" is not a port; give 1 to 65535, usually 4420",
				 given->trsvcid);
	if (!network_take_host(given->traddr, strlen(given->traddr), &name))
		return error_set(error, -EINVAL, "traddr \"%.80s\" is too long for an IP address",
				 given->traddr);
	if (!network_resolve(name.host, given->trsvcid, &socket))
		return error_set(
			error, -EINVAL,
			"traddr \"%s\" is not an IP address; give one such as 192.0.2.1 or "
			"::1, not a name",
			given->traddr);
	*address = nvme_address_from_socket(transport, &socket);
	if (given->adrfam && *given->adrfam &&
	    strcasecmp(given->adrfam, family_name(address->family)) != 0)
		return error_set(
			error, -EINVAL,
			"adrfam \"%.40s\" does not fit traddr \"%s\"; give %s or leave it out",
			given->adrfam, given->traddr, family_name(address->family));
	return 0;
}

struct api_address nvme_address_report(const struct nvme_address *address)
{
	return (struct api_address){
		.trtype = nvme_transport_name(address->transport),
		.adrfam = family_name(address->family),
		.traddr = address->host,
		.trsvcid = address->service,
	};
}

struct nvme_address_text nvme_address_to_text(const struct nvme_address *address)
{
	struct nvme_address_text result;

	snprintf(result.text, sizeof(result.text),
		 address->family == NVMF_ADDR_FAMILY_IP6 ? "[%s]:%s" : "%s:%s", address->host,
		 address->service);
	return result;
}

bool nvme_address_equal(const struct nvme_address *a, const struct nvme_address *b)
{
	return a->transport == b->transport && strcmp(a->service, b->service) == 0 &&
	       strcmp(a->host, b->host) == 0;
}

bool nvme_address_is_wildcard(const struct nvme_address *address)
{
	return strcmp(address->host, "0.0.0.0") == 0 || strcmp(address->host, "::") == 0;
}

/* Base specification 1.4, section 7.9. */
int nvme_check_nqn(const char *nqn, struct error *error)
{
	if (strlen(nqn) > NVME_NQN_MAX)
		return error_set(error, -EINVAL,
				 "the NQN \"%.60s...\" has %zu bytes; the limit is %d", nqn,
				 strlen(nqn), NVME_NQN_MAX);
	for (const char *at = nqn; *at; at++)
		if (iscntrl((unsigned char)*at))
			return error_set(
				error, -EINVAL,
				"the NQN \"%s\" holds the control character 0x%02x; remove it", nqn,
				(unsigned char)*at);
	if (fnmatch("nqn.[0-9][0-9][0-9][0-9]-[0-9][0-9].[!:]*", nqn, 0) != 0)
		return error_set(
			error, -EINVAL,
			"\"%s\" is not an NQN, which has the form nqn.YYYY-MM.DOMAIN:NAME, "
			"as in nqn.2026-01.org.example:disk1",
			nqn);
	return 0;
}
