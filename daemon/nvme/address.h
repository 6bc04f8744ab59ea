/* How NVMe-oF names a place on a fabric, and the parties there. */
#pragma once

#include <sys/socket.h>

#include "api/api.h"
#include "core/error.h"
#include "nvme/wire.h"

/* Always in the one spelling that the C library prints, so that equal text means equal place. */
struct nvme_address {
	enum nvmf_trtype transport;
	enum nvmf_addr_family family;
	char host[64];
	char service[8];
};

struct nvme_address_text {
	char text[80];
};

/* Whatever the case. NVMF_TRTYPE_UNSPECIFIED if the name is not that of an IP fabric. */
enum nvmf_trtype nvme_transport_from_name(const char *name);
const char *nvme_transport_name(enum nvmf_trtype transport);

int nvme_address_parse(const struct api_address *given, struct nvme_address *address,
		       struct error *error);
struct nvme_address nvme_address_from_socket(enum nvmf_trtype transport,
					     const struct sockaddr_storage *socket);
/* Returns the length of the socket address, or 0 if its interface has gone. */
socklen_t nvme_address_to_socket(const struct nvme_address *address,
				 struct sockaddr_storage *socket);
/* The result points into `address`. */
struct api_address nvme_address_report(const struct nvme_address *address);
struct nvme_address_text nvme_address_to_text(const struct nvme_address *address);

bool nvme_address_equal(const struct nvme_address *a, const struct nvme_address *b);
bool nvme_address_is_wildcard(const struct nvme_address *address);

int nvme_check_nqn(const char *nqn, struct error *error);
