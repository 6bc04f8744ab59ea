/* The target's side: it answers Negotiate with a Challenge, and the Reply with Success1. */
#include "auth/chap_wire.h"

static void fail(struct chap *chap, enum chap_reason reason, const char *why)
{
	chap_fail(chap, CHAP_TARGET, reason, why);
}

static enum hash choose_hash(struct chap_policy policy, const struct chap_offer *offer)
{
	enum hash hash = HASH_SHA512;

	while (hash && !(chap_allows_hash(policy, hash) &&
			 memchr(offer->hashes, (int)hash, offer->hash_count)))
		hash--;
	return hash;
}

/* A host does this for each of its queues in turn, so the cheapest group of 128 bits' strength. */
static bool choose_group(struct chap *chap, const struct chap_offer *offer)
{
	static const uint8_t preferred[] = {
		API_DHCHAP_GROUP_FFDHE3072, API_DHCHAP_GROUP_FFDHE4096, API_DHCHAP_GROUP_FFDHE6144,
		API_DHCHAP_GROUP_FFDHE8192, API_DHCHAP_GROUP_FFDHE2048, API_DHCHAP_GROUP_NULL,
	};

	for (size_t i = 0; i < ARRAY_SIZE(preferred); i++) {
		if (chap_allows_group(chap->policy, preferred[i]) &&
		    memchr(offer->groups, preferred[i], offer->group_count)) {
			chap->group = preferred[i];
			return true;
		}
	}
	return false;
}

static void challenge(struct chap *chap)
{
	size_t length = hash_length(chap->hash), value_bytes = chap_group_bytes(chap->group);
	bool ok = chap_make_challenge(chap);
	const struct chap_header header = {
		.hash_bytes = (uint8_t)length,
		.hash = chap->hash,
		.group = chap->group,
		.value_bytes = htole16((uint16_t)value_bytes),
		.sequence = htole32(chap->sequence),
	};
	uint8_t *body = chap_compose(chap, CHAP_KIND_CHALLENGE, header, length + value_bytes);

	chap->state = CHAP_REPLY;
	if (!ok || !chap_make_value(chap, mempcpy(body, chap->challenge, length)))
		fail(chap, CHAP_WRONG_PROOF, "OpenSSL could not make a challenge for it");
}

static void take_negotiate(struct chap *chap, struct chap_header header, const uint8_t *message,
			   size_t bytes)
{
	struct chap_offer offer = {0};

	if (bytes < CHAP_SHORT_BYTES + header.offer_count * sizeof(offer)) {
		fail(chap, CHAP_BAD_PAYLOAD, "its Negotiate message is cut short");
		return;
	}
	for (size_t i = 0; i < header.offer_count && offer.protocol != CHAP_PROTOCOL; i++)
		memcpy(&offer, message + CHAP_SHORT_BYTES + i * sizeof(offer), sizeof(offer));
	if (header.concatenation)
		fail(chap, CHAP_NO_CONCATENATION,
		     "it asks for a secure channel to follow, which Basalt lacks; give it a psk");
	else if (offer.protocol != CHAP_PROTOCOL)
		fail(chap, CHAP_NO_PROTOCOL, "it does not offer DH-HMAC-CHAP");
	else if (offer.hash_count > CHAP_LIST_MAX || offer.group_count > CHAP_LIST_MAX)
		fail(chap, CHAP_BAD_PAYLOAD, "its Negotiate message is malformed");
	else if (!(chap->hash = choose_hash(chap->policy, &offer)))
		fail(chap, CHAP_NO_HASH, "it offers no hash that dhchap_digests allows");
	else if (!choose_group(chap, &offer))
		fail(chap, CHAP_NO_GROUP, "it offers no group that dhchap_dhgroups allows");
	else
		challenge(chap);
}

static void succeed(struct chap *chap, struct chap_header reply, const uint8_t *host_challenge)
{
	const struct chap_header header = {.hash_bytes = reply.hash_bytes,
					   .is_mutual = reply.is_mutual};
	uint8_t *proof = chap_compose(chap, CHAP_KIND_SUCCESS_1, header,
				      reply.is_mutual ? reply.hash_bytes : 0);

	chap->state = reply.is_mutual ? CHAP_SUCCESS_2 : CHAP_SUCCEEDED;
	if (reply.is_mutual &&
	    !chap_prove(chap, CHAP_TARGET, host_challenge, le32toh(reply.sequence), proof))
		fail(chap, CHAP_WRONG_PROOF,
		     "it asks for the subsystem's proof; set a dhchap_ctrlr_key");
}

static void take_reply(struct chap *chap, struct chap_header header, const uint8_t *message,
		       size_t bytes)
{
	size_t length = hash_length(chap->hash), value_bytes = le16toh(header.value_bytes);

	if (header.hash_bytes != length || header.is_mutual > 1 ||
	    bytes < sizeof(header) + 2 * length + value_bytes) {
		fail(chap, CHAP_BAD_PAYLOAD, "its Reply message is malformed");
		return;
	}

	const uint8_t *proof = message + sizeof(header), *host_challenge = proof + length;
	if (!chap_agree(chap, host_challenge + length, value_bytes))
		fail(chap, CHAP_BAD_PAYLOAD, "its Diffie-Hellman value is not of the group");
	else if (!chap_verify(chap, CHAP_HOST, proof))
		fail(chap, CHAP_WRONG_PROOF, "its key is not its dhchap_key");
	else if (header.is_mutual && memcmp(host_challenge, chap->challenge, length) == 0)
		fail(chap, CHAP_WRONG_PROOF, "it sent our own challenge back");
	else
		succeed(chap, header, host_challenge);
}

bool chap_is_beginning(const void *message, size_t bytes)
{
	return le16toh(chap_header_of(message, bytes).kind) == CHAP_KIND_NEGOTIATE;
}

void chap_target_interrupt(struct chap *chap)
{
	if (chap->state != CHAP_FAILED)
		fail(chap, CHAP_BAD_MESSAGE, "it sent a message out of turn");
}

void chap_target_take(struct chap *chap, const void *message, size_t bytes)
{
	const struct chap_header header = chap_header_of(message, bytes);
	enum chap_kind kind = le16toh(header.kind);

	assert(!chap_has_ended(chap));
	chap->message_bytes = 0;
	if (chap->state == CHAP_NEGOTIATE)
		chap->transaction = le16toh(header.transaction);
	if (bytes < CHAP_SHORT_BYTES || le16toh(header.transaction) != chap->transaction) {
		fail(chap, CHAP_BAD_PAYLOAD, "its message is cut short, or of another transaction");
	} else if (kind == CHAP_KIND_HOST_FAILURE) {
		chap->failure = chap->state == CHAP_SUCCESS_2
					? "it rejects the subsystem's dhchap_ctrlr_key"
					: "it gave up";
		chap->state = CHAP_FAILED;
	} else if (chap->state == CHAP_NEGOTIATE && kind == CHAP_KIND_NEGOTIATE) {
		take_negotiate(chap, header, message, bytes);
	} else if (chap->state == CHAP_REPLY && kind == CHAP_KIND_REPLY) {
		take_reply(chap, header, message, bytes);
	} else if (chap->state == CHAP_SUCCESS_2 && kind == CHAP_KIND_SUCCESS_2) {
		chap->state = CHAP_SUCCEEDED;
	} else {
		chap_target_interrupt(chap);
	}
}
