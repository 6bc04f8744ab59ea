/* From a configured key to TLS's pre-shared key (NVMe/TCP transport 1.1, section 3.6.1.3). */
#pragma once

#include "auth/hash.h"
#include "auth/secret.h"

enum { PSK_NQN_MAX = 223, PSK_IDENTITY_MAX = 2 * PSK_NQN_MAX + 80 };

/* In the order in which a host tries them. */
enum psk_form {
	PSK_VERSION_1,
	PSK_VERSION_0,
	/*
	 * libnvme before 1.16 laid out HKDF's label wrongly. The digest tells this from the first.
	 */
	PSK_VERSION_1_EARLY,
	PSK_FORM_COUNT
};

/* What an identity says. */
struct psk_name {
	enum psk_form form;
	enum hash hash; /* that of the cipher suite */
	char host_nqn[PSK_NQN_MAX + 1];
	char subsystem_nqn[PSK_NQN_MAX + 1];
};

struct psk {
	enum hash hash; /* which is as long as the key */
	uint8_t key[HASH_BYTES_MAX];
	char identity[PSK_IDENTITY_MAX + 1];
};

/* False if OpenSSL fails, or if the NQNs are too long for version 0. */
bool psk_derive(const struct nvme_secret *secret, const struct psk_name *name, struct psk *psk);

/* These take an identity from the wire. The second is false unless it is this secret's. */
bool psk_parse_identity(struct iovec identity, struct psk_name *name);
bool psk_derive_for(const struct nvme_secret *secret, struct iovec identity, struct psk *psk);
bool psk_has_identity(const struct psk *psk, struct iovec identity);
