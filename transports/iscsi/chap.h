/* The target's side of CHAP (RFC 7143, 12.1.3). Each step returns why it has failed, or NULL. */
#pragma once

#include "transports/iscsi/keys.h"
#include "transports/iscsi/objects.h"

struct iscsi_chap {
	unsigned int algorithm;
	uint8_t identifier;
	uint8_t challenge[32];
	size_t challenge_bytes;
	char user[ISCSI_TEXT_MAX + 1]; /* as it was given, proved or not */
	bool was_mutual;
};

/* Takes CHAP_A. */
const char *iscsi_chap_challenge(struct iscsi_chap *chap, const struct iscsi_pairs *offers,
				 struct iscsi_pairs *answers);
/* Takes CHAP_N and CHAP_R, and any challenge of the initiator's. */
const char *iscsi_chap_verify(struct iscsi_chap *chap, int32_t group,
			      const struct iscsi_pairs *offers, struct iscsi_pairs *answers);
