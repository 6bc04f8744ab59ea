/* The host's side: it sends Negotiate, answers the Challenge, and checks Success1. */
#include "auth/chap_wire.h"

static void fail(struct chap *chap, enum chap_reason reason, const char *why)
{
	chap_fail(chap, CHAP_HOST, reason, why);
}

static bool is_mutual(const struct chap *chap)
{
	return chap->controller_key.kind != NVME_SECRET_NONE;
}

void chap_host_begin(struct chap *chap)
{
	static _Atomic uint16_t last_transaction;
	struct chap_offer offer = {CHAP_PROTOCOL};

	for (unsigned int id = 0; id < CHAP_LIST_MAX; id++) {
		if (chap_allows_hash(chap->policy, id))
			offer.hashes[offer.hash_count++] = id;
		if (chap_allows_group(chap->policy, id))
			offer.groups[offer.group_count++] = id;
	}
	chap->transaction = ++last_transaction;
	chap->state = CHAP_CHALLENGE;
	memcpy(chap_compose(chap, CHAP_KIND_NEGOTIATE, (struct chap_header){.offer_count = 1},
			    sizeof(offer)),
	       &offer, sizeof(offer));
}

static void reply(struct chap *chap, struct chap_header asked, const uint8_t *challenge)
{
	size_t length = hash_length(chap->hash), value_bytes = chap_group_bytes(chap->group);
	bool ok = !is_mutual(chap) || chap_make_challenge(chap);
	const struct chap_header header = {
		.hash_bytes = (uint8_t)length,
		.is_mutual = is_mutual(chap),
		.value_bytes = htole16((uint16_t)value_bytes),
		.sequence = htole32(chap->sequence),
	};
	uint8_t *proof = chap_compose(chap, CHAP_KIND_REPLY, header, 2 * length + value_bytes);

	chap->state = CHAP_SUCCESS_1;
	if (!ok || !chap_make_value(chap, mempcpy(proof + length, chap->challenge, length)))
		fail(chap, CHAP_WRONG_PROOF, "OpenSSL could not make a challenge for it");
	else if (!chap_agree(chap, challenge + length, le16toh(asked.value_bytes)))
		fail(chap, CHAP_BAD_PAYLOAD, "its Diffie-Hellman value is not of the group");
	else if (!chap_prove(chap, CHAP_HOST, challenge, le32toh(asked.sequence), proof))
		fail(chap, CHAP_WRONG_PROOF, "OpenSSL could not answer its challenge");
}

static void take_challenge(struct chap *chap, struct chap_header header, const uint8_t *message,
			   size_t bytes)
{
	if (!chap_allows_hash(chap->policy, header.hash)) {
		fail(chap, CHAP_NO_HASH, "it chose a hash that was not offered");
	} else if (!chap_allows_group(chap->policy, header.group)) {
		fail(chap, CHAP_NO_GROUP, "it chose a group that was not offered");
	} else if (header.hash_bytes != hash_length(header.hash) ||
		   bytes < sizeof(header) + header.hash_bytes + le16toh(header.value_bytes)) {
		fail(chap, CHAP_BAD_PAYLOAD, "its Challenge message is malformed");
	} else {
		chap->hash = header.hash;
		chap->group = header.group;
		reply(chap, header, message + sizeof(header));
	}
}

static void take_success(struct chap *chap, struct chap_header header, const uint8_t *message,
			 size_t bytes)
{
	chap->state = CHAP_SUCCEEDED;
	if (!is_mutual(chap))
		return;
	if (!(header.is_mutual & 1))
		fail(chap, CHAP_WRONG_PROOF,
		     "it does not prove itself; give it the dhchap_ctrlr_key");
	else if (header.hash_bytes != hash_length(chap->hash) ||
		 bytes < sizeof(header) + header.hash_bytes)
		fail(chap, CHAP_BAD_PAYLOAD, "its Success1 message is malformed");
	else if (!chap_verify(chap, CHAP_TARGET, message + sizeof(header)))
		fail(chap, CHAP_WRONG_PROOF, "its key is not the dhchap_ctrlr_key");
	else
		chap_compose(chap, CHAP_KIND_SUCCESS_2, (struct chap_header){0}, 0);
}

static const char *explain_refusal(const struct chap *chap, enum chap_reason reason)
{
	switch (reason) {
	case CHAP_WRONG_PROOF:
		return is_mutual(chap) ? "it rejects the dhchap_key, or has no dhchap_ctrlr_key"
				       : "it rejects the dhchap_key";
	case CHAP_NO_HASH:
		return "it takes none of the hashes in dhchap_digests";
	case CHAP_NO_GROUP:
		return "it takes none of the groups in dhchap_dhgroups";
	default:
		return "it rejects our message";
	}
}

void chap_host_take(struct chap *chap, const void *message, size_t bytes)
{
	const struct chap_header header = chap_header_of(message, bytes);
	enum chap_kind kind = le16toh(header.kind);

	assert(!chap_has_ended(chap));
	chap->message_bytes = 0;
	if (kind == CHAP_KIND_TARGET_FAILURE) {
		chap->failure = explain_refusal(chap, header.reason);
		chap->state = CHAP_FAILED;
	} else if (bytes < sizeof(header) || le16toh(header.transaction) != chap->transaction) {
		fail(chap, CHAP_BAD_PAYLOAD, "its message is cut short, or of another transaction");
	} else if (chap->state == CHAP_CHALLENGE && kind == CHAP_KIND_CHALLENGE) {
		take_challenge(chap, header, message, bytes);
	} else if (chap->state == CHAP_SUCCESS_1 && kind == CHAP_KIND_SUCCESS_1) {
		take_success(chap, header, message, bytes);
	} else {
		fail(chap, CHAP_BAD_MESSAGE, "it sent a message out of turn");
	}
}
