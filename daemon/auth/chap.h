/*
 * One transaction of DH-HMAC-CHAP (base specification 2.0, section 8.13.5), for either side. It
 * takes messages and leaves answers, on any one thread at a time. A step may compute for long.
 */
#pragma once

#include "api/api.h"
#include "auth/hash.h"
#include "auth/secret.h"

enum {
	CHAP_GROUP_BYTES_MAX = 1024,
	CHAP_MESSAGE_MAX = 16 + 2 * HASH_BYTES_MAX + CHAP_GROUP_BYTES_MAX
};

/* A bit for each that may not be used, as the schema numbers them. Zeroed, it allows all. */
struct chap_policy {
	uint8_t barred_digests;
	uint8_t barred_groups;
};

/* A list that is empty leaves its part as it is. */
struct chap_policy chap_policy_apply(struct chap_policy policy,
				     struct api_dhchap_digest_list digests,
				     struct api_dhchap_group_list groups);

struct chap_policy_lists {
	struct api_dhchap_digest_list digests; /* each is empty if all are allowed */
	struct api_dhchap_group_list groups;
	enum api_dhchap_digest digest_items[API_DHCHAP_DIGEST_SHA512 + 1];
	enum api_dhchap_group group_items[API_DHCHAP_GROUP_FFDHE8192 + 1];
};

void chap_policy_spell_out(struct chap_policy policy, struct chap_policy_lists *lists);

/* The first five are the message that is awaited. */
enum chap_state {
	CHAP_NEGOTIATE,
	CHAP_CHALLENGE,
	CHAP_REPLY,
	CHAP_SUCCESS_1,
	CHAP_SUCCESS_2,
	CHAP_SUCCEEDED,
	CHAP_FAILED,
};

struct chap {
	/* Set before the first step, and the rest zeroed. */
	const char *host_nqn;
	const char *subsystem_nqn;
	struct chap_policy policy;
	struct nvme_secret host_key;
	struct nvme_secret controller_key; /* on the host, to have one is to ask for its proof */

	enum chap_state state;
	const char *failure; /* a clause about the other side */
	enum hash hash;
	enum api_dhchap_group group;
	size_t message_bytes; /* 0 if there is nothing to send */
	uint8_t message[CHAP_MESSAGE_MAX];

	uint16_t transaction;
	uint32_t sequence; /* of our own challenge */
	uint8_t challenge[HASH_BYTES_MAX];
	uint8_t session_key[HASH_BYTES_MAX];
	EVP_PKEY *exchange;
};

void chap_host_begin(struct chap *chap);
/* Bytes that follow the message are ignored. Each must not be called once it has ended. */
void chap_host_take(struct chap *chap, const void *message, size_t bytes);
void chap_target_take(struct chap *chap, const void *message, size_t bytes);
bool chap_is_beginning(const void *message, size_t bytes);
/* For a message that came before the answer to the last was fetched. */
void chap_target_interrupt(struct chap *chap);
/* Frees what it holds, and wipes it. */
void chap_end(struct chap *chap);

static inline bool chap_has_ended(const struct chap *chap)
{
	return chap->state >= CHAP_SUCCEEDED;
}
