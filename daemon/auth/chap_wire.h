/*
 * The messages (base specification 2.0, sections 8.13.4 and 8.13.5), and what both sides compute.
 */
#pragma once

#include <endian.h>

#include "auth/chap.h"

/* The type in the low byte, and the ID in the high. */
enum chap_kind {
	CHAP_KIND_NEGOTIATE = 0x0000,
	CHAP_KIND_HOST_FAILURE = 0xf000,
	CHAP_KIND_TARGET_FAILURE = 0xf100,
	CHAP_KIND_CHALLENGE = 0x0101,
	CHAP_KIND_REPLY = 0x0201,
	CHAP_KIND_SUCCESS_1 = 0x0301,
	CHAP_KIND_SUCCESS_2 = 0x0401,
};

enum chap_reason {
	CHAP_WRONG_PROOF = 1,
	CHAP_NO_PROTOCOL = 2,
	CHAP_NO_CONCATENATION = 3,
	CHAP_NO_HASH = 4,
	CHAP_NO_GROUP = 5,
	CHAP_BAD_PAYLOAD = 6,
	CHAP_BAD_MESSAGE = 7,
};

enum { CHAP_PROTOCOL = 1, CHAP_LIST_MAX = 30, CHAP_SHORT_BYTES = 8 };

/* A Negotiate and a failure have only the first CHAP_SHORT_BYTES. All numbers are little-endian. */
struct chap_header {
	uint16_t kind;
	uint16_t reserved;
	uint16_t transaction;
	union {
		uint8_t hash_bytes;
		uint8_t concatenation;
		uint8_t failure_code;
	};
	union {
		uint8_t offer_count;
		uint8_t reason;
	};
	union {
		uint8_t hash;
		uint8_t is_mutual; /* a Reply has a challenge, or a Success1 a proof */
	};
	uint8_t group;
	uint16_t value_bytes;
	uint32_t sequence;
};

struct chap_offer {
	uint8_t protocol;
	uint8_t reserved;
	uint8_t hash_count;
	uint8_t group_count;
	uint8_t hashes[CHAP_LIST_MAX];
	uint8_t groups[CHAP_LIST_MAX];
};

static_assert(sizeof(struct chap_header) == 16, "the start of DH-HMAC-CHAP's own messages");
static_assert(sizeof(struct chap_offer) == 64, "an authentication protocol descriptor");

enum chap_side { CHAP_HOST, CHAP_TARGET };

static inline bool chap_allows_hash(struct chap_policy policy, unsigned int hash)
{
	return hash >= HASH_SHA256 && hash <= HASH_SHA512 &&
	       !(policy.barred_digests & 1U << (hash - HASH_SHA256));
}

static inline bool chap_allows_group(struct chap_policy policy, unsigned int group)
{
	return group <= API_DHCHAP_GROUP_FFDHE8192 && !(policy.barred_groups & 1U << group);
}

/* The header of a message of any length. What the message lacks is zero. */
struct chap_header chap_header_of(const void *message, size_t bytes);
/* Starts our message, and returns where its `body_bytes` go, zeroed. */
uint8_t *chap_compose(struct chap *chap, enum chap_kind kind, struct chap_header header,
		      size_t body_bytes);
void chap_fail(struct chap *chap, enum chap_side side, enum chap_reason reason, const char *why);

size_t chap_group_bytes(enum api_dhchap_group group);
/* The rest are false if OpenSSL fails or refuses. The first two do nothing in the null group. */
bool chap_make_value(struct chap *chap, uint8_t *value);
bool chap_agree(struct chap *chap, const uint8_t *other_value, size_t bytes);
bool chap_make_challenge(struct chap *chap);
bool chap_prove(const struct chap *chap, enum chap_side prover, const uint8_t *challenge,
		uint32_t sequence, uint8_t *proof);
/* Whether the other side's proof answers our challenge. */
bool chap_verify(const struct chap *chap, enum chap_side prover, const uint8_t *proof);
