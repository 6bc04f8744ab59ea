#include <openssl/dh.h>
#include <openssl/err.h>
#include <openssl/rand.h>

#include "auth/chap_wire.h"

struct chap_policy chap_policy_apply(struct chap_policy policy,
				     struct api_dhchap_digest_list digests,
				     struct api_dhchap_group_list groups)
{
	const struct chap_policy_lists *shape = NULL;

	if (digests.count)
		policy.barred_digests = (1U << ARRAY_SIZE(shape->digest_items)) - 1;
	for (size_t i = 0; i < digests.count; i++)
		clrbit(&policy.barred_digests, digests.items[i]);
	if (groups.count)
		policy.barred_groups = (1U << ARRAY_SIZE(shape->group_items)) - 1;
	for (size_t i = 0; i < groups.count; i++)
		clrbit(&policy.barred_groups, groups.items[i]);
	return policy;
}

void chap_policy_spell_out(struct chap_policy policy, struct chap_policy_lists *lists)
{
	*lists = (struct chap_policy_lists){{lists->digest_items}, {lists->group_items}};
	for (enum api_dhchap_digest digest = 0; digest < ARRAY_SIZE(lists->digest_items); digest++)
		if (policy.barred_digests && chap_allows_hash(policy, HASH_SHA256 + digest))
			lists->digest_items[lists->digests.count++] = digest;
	for (enum api_dhchap_group group = 0; group < ARRAY_SIZE(lists->group_items); group++)
		if (policy.barred_groups && chap_allows_group(policy, group))
			lists->group_items[lists->groups.count++] = group;
}

void chap_end(struct chap *chap)
{
	EVP_PKEY_free(chap->exchange);
	explicit_bzero(chap, sizeof(*chap));
}

struct chap_header chap_header_of(const void *message, size_t bytes)
{
	struct chap_header header = {0};

	if (bytes)
		memcpy(&header, message, MIN(bytes, sizeof(header)));
	return header;
}

uint8_t *chap_compose(struct chap *chap, enum chap_kind kind, struct chap_header header,
		      size_t body_bytes)
{
	size_t header_bytes = kind & CHAP_PROTOCOL ? sizeof(header) : CHAP_SHORT_BYTES;

	header.kind = htole16(kind);
	header.transaction = htole16(chap->transaction);
	chap->message_bytes = header_bytes + body_bytes;
	assert(chap->message_bytes <= sizeof(chap->message));
	return memset(mempcpy(chap->message, &header, header_bytes), 0, body_bytes);
}

void chap_fail(struct chap *chap, enum chap_side side, enum chap_reason reason, const char *why)
{
	chap->state = CHAP_FAILED;
	chap->failure = why;
	chap_compose(chap, side == CHAP_HOST ? CHAP_KIND_HOST_FAILURE : CHAP_KIND_TARGET_FAILURE,
		     (struct chap_header){.failure_code = 1, .reason = reason}, 0);
	ERR_clear_error();
}

size_t chap_group_bytes(enum api_dhchap_group group)
{
	static const uint16_t bits[] = {0, 2048, 3072, 4096, 6144, 8192};

	return bits[group] / NBBY;
}

bool chap_make_value(struct chap *chap, uint8_t *value)
{
	if (chap->group == API_DHCHAP_GROUP_NULL)
		return true;

	EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, "DH", NULL);
	uint8_t *encoded = NULL;
	bool ok = context && EVP_PKEY_keygen_init(context) > 0 &&
		  EVP_PKEY_CTX_set_group_name(context, api_dhchap_group_name(chap->group)) > 0 &&
		  EVP_PKEY_generate(context, &chap->exchange) > 0 &&
		  EVP_PKEY_get1_encoded_public_key(chap->exchange, &encoded) ==
			  chap_group_bytes(chap->group);

	if (ok)
		memcpy(value, encoded, chap_group_bytes(chap->group));
	OPENSSL_free(encoded);
	EVP_PKEY_CTX_free(context);
	return ok;
}

/*
 * To set the value checks its range, which is enough in a group of a safe prime (RFC 7919, section
 * 5.1). OpenSSL's full check would cost twenty times the exchange.
 */
bool chap_agree(struct chap *chap, const uint8_t *other_value, size_t bytes)
{
	size_t length = chap_group_bytes(chap->group);
	uint8_t padded[CHAP_GROUP_BYTES_MAX] = {0}, shared[CHAP_GROUP_BYTES_MAX];

	if (length == 0 || bytes > length)
		return bytes == 0;
	memcpy(padded + length - bytes, other_value, bytes);

	EVP_PKEY *other = EVP_PKEY_new();
	EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_pkey(NULL, chap->exchange, NULL);
	bool ok = other && context && EVP_PKEY_copy_parameters(other, chap->exchange) > 0 &&
		  EVP_PKEY_set1_encoded_public_key(other, padded, length) > 0 &&
		  EVP_PKEY_derive_init(context) > 0 && EVP_PKEY_CTX_set_dh_pad(context, true) > 0 &&
		  EVP_PKEY_derive_set_peer_ex(context, other, false) > 0 &&
		  EVP_PKEY_derive(context, shared, &length) > 0 &&
		  EVP_Digest(shared, length, chap->session_key, NULL, hash_algorithm(chap->hash),
			     NULL);

	explicit_bzero(shared, sizeof(shared));
	EVP_PKEY_CTX_free(context);
	EVP_PKEY_free(other);
	return ok;
}

bool chap_make_challenge(struct chap *chap)
{
	static _Atomic uint32_t last_sequence;
	uint32_t first = 0, start;

	if (RAND_bytes(chap->challenge, (int)hash_length(chap->hash)) <= 0 ||
	    RAND_bytes((unsigned char *)&start, sizeof(start)) <= 0)
		return false;
	/* It starts at random, counts up, and is never 0. */
	atomic_compare_exchange_strong(&last_sequence, &first, start);
	while ((chap->sequence = ++last_sequence) == 0)
		continue;
	return true;
}

static bool bind_to_nqn(struct nvme_secret *key, const char *nqn)
{
	const struct iovec parts[] = {hash_text(nqn), hash_text("NVMe-over-Fabrics")};
	const struct iovec unbound = {key->bytes, key->length};

	if (key->kind != NVME_SECRET_CHAP || key->hash == HASH_NONE)
		return key->kind == NVME_SECRET_CHAP;
	key->length = (uint8_t)hash_length(key->hash);
	return hash_sign(key->hash, unbound, parts, ARRAY_SIZE(parts), key->bytes);
}

bool chap_prove(const struct chap *chap, enum chap_side prover, const uint8_t *challenge,
		uint32_t sequence, uint8_t *proof)
{
	bool is_host = prover == CHAP_HOST;
	const char *own_nqn = is_host ? chap->host_nqn : chap->subsystem_nqn;
	struct nvme_secret key = is_host ? chap->host_key : chap->controller_key;
	size_t length = hash_length(chap->hash);
	uint8_t augmented[HASH_BYTES_MAX], zero = 0;
	const struct iovec parts[] = {
		{memcpy(augmented, challenge, length), length},
		{&(uint32_t){htole32(sequence)}, sizeof(uint32_t)},
		{&(uint16_t){htole16(chap->transaction)}, sizeof(uint16_t)},
		{&zero, 1}, /* no secure channel follows */
		hash_text(is_host ? "HostHost" : "Controller"),
		hash_text(own_nqn),
		{&zero, 1},
		hash_text(is_host ? chap->subsystem_nqn : chap->host_nqn),
	};
	bool ok = bind_to_nqn(&key, own_nqn) &&
		  (chap->group == API_DHCHAP_GROUP_NULL ||
		   hash_sign(chap->hash, (struct iovec){(void *)chap->session_key, length}, parts,
			     1, augmented)) &&
		  hash_sign(chap->hash, (struct iovec){key.bytes, key.length}, parts,
			    ARRAY_SIZE(parts), proof);

	nvme_secret_wipe(&key);
	return ok;
}

bool chap_verify(const struct chap *chap, enum chap_side prover, const uint8_t *proof)
{
	uint8_t expected[HASH_BYTES_MAX];

	return chap_prove(chap, prover, chap->challenge, chap->sequence, expected) &&
	       CRYPTO_memcmp(expected, proof, hash_length(chap->hash)) == 0;
}
