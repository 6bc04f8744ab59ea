/* A key in one of NVMe's two text forms, as nvme gen-dhchap-key and gen-tls-key print them. */
#pragma once

#include "core/error.h"

enum nvme_secret_kind { NVME_SECRET_NONE, NVME_SECRET_CHAP, NVME_SECRET_TLS };

struct nvme_secret {
	enum nvme_secret_kind kind;
	uint8_t hash; /* that binds it to an NQN: 0 for none, then SHA-256, -384 and -512 */
	uint8_t length;
	uint8_t bytes[64];
};

/* Neither quotes the text in an error. White space around the key is ignored. */
int nvme_secret_parse(const char *text, size_t length, struct nvme_secret *secret,
		      struct error *error);
/* May block. Refuses a file that another user could read or change. */
int nvme_secret_read(const char *path, struct nvme_secret *secret, struct error *error);

/* Whether a name or a path has a key pasted into it, and so must not be shown. */
bool nvme_secret_is_in(const char *text);
/* Leaves it as NVME_SECRET_NONE. */
void nvme_secret_wipe(struct nvme_secret *secret);
/* Such as "a TLS key". */
const char *nvme_secret_kind_to_text(enum nvme_secret_kind kind);
