#include "transports/iscsi/chap.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/rand.h>
#include <resolv.h>
#include <stdio.h>

enum { VALUE_BYTES_MAX = 1024 };

struct value {
	size_t length;
	uint8_t bytes[VALUE_BYTES_MAX];
};

/* IANA's numbers, and OpenSSL's names. */
static const char *const numbers[] = {"5", "6", "7", "8"};
static const char *const names[] = {"MD5", "SHA1", "SHA256", "SHA3-256"};

/* In hexadecimal, where a leading 0 may be left out, or in base64 (RFC 7143, 6.1). */
static bool decode(const char *text, struct value *value)
{
	char even[2 * VALUE_BYTES_MAX + 2];

	value->length = 0;
	if (!text || strlen(text) < 3 || strlen(text) > sizeof(even))
		return false;
	if (strncasecmp(text, "0b", 2) == 0) {
		int length = b64_pton(text + 2, value->bytes, sizeof(value->bytes));

		value->length = (size_t)MAX(length, 0);
		return length > 0;
	}
	snprintf(even, sizeof(even), "%s%s", strlen(text) % 2 ? "0" : "", text + 2);
	return strncasecmp(text, "0x", 2) == 0 &&
	       OPENSSL_hexstr2buf_ex(value->bytes, sizeof(value->bytes), &value->length, even,
				     '\0');
}

static void add_bytes(struct iscsi_pairs *answers, const char *key, const uint8_t *bytes,
		      size_t count)
{
	char hex[2 * EVP_MAX_MD_SIZE + 1];

	for (size_t i = 0; i < count; i++)
		snprintf(hex + 2 * i, 3, "%02x", bytes[i]);
	iscsi_pairs_add(answers, "%s=0x%.*s", key, (int)(2 * count), hex);
}

/* RFC 1994, 4.1. */
static bool respond(const struct iscsi_chap *chap, uint8_t identifier, const char *secret,
		    const uint8_t *challenge, size_t challenge_bytes, struct value *response)
{
	uint8_t input[1 + ISCSI_TEXT_MAX + VALUE_BYTES_MAX] = {identifier};
	uint8_t *end =
		mempcpy(mempcpy(input + 1, secret, strlen(secret)), challenge, challenge_bytes);
	bool is_done = EVP_Q_digest(NULL, names[chap->algorithm], NULL, input,
				    (size_t)(end - input), response->bytes, &response->length);

	explicit_bzero(input, sizeof(input));
	return is_done;
}

const char *iscsi_chap_challenge(struct iscsi_chap *chap, const struct iscsi_pairs *offers,
				 struct iscsi_pairs *answers)
{
	const char *offer = iscsi_pairs_find(offers, "CHAP_A");
	int chosen = offer ? iscsi_choose(offer, numbers, ARRAY_SIZE(numbers)) : -1;
	struct value trial;

	if (chosen < 0)
		return "it offers none of MD5, SHA-1, SHA-256 and SHA3-256 for CHAP";
	chap->algorithm = (unsigned int)chosen;
	if (!respond(chap, 0, "", chap->challenge, 0, &trial) ||
	    RAND_bytes(&chap->identifier, 1) != 1 ||
	    RAND_bytes(chap->challenge, sizeof(chap->challenge)) != 1)
		return "OpenSSL refuses the hash that it prefers for CHAP";
	chap->challenge_bytes = MIN(trial.length, sizeof(chap->challenge));
	iscsi_pairs_add(answers, "CHAP_A=%s", numbers[chosen]);
	iscsi_pairs_add(answers, "CHAP_I=%u", chap->identifier);
	add_bytes(answers, "CHAP_C", chap->challenge, chap->challenge_bytes);
	return NULL;
}

static const char *prove_target(struct iscsi_chap *chap, const struct iscsi_credential *own,
				const struct iscsi_pairs *offers, struct iscsi_pairs *answers)
{
	const char *given = iscsi_pairs_find(offers, "CHAP_I");
	struct value challenge, response;
	uint32_t identifier;

	if (!given && !iscsi_pairs_find(offers, "CHAP_C"))
		return NULL;
	if (!given || !iscsi_parse_number(given, 0, UINT8_MAX, &identifier) ||
	    !decode(iscsi_pairs_find(offers, "CHAP_C"), &challenge))
		return "its CHAP challenge is malformed";
	if (!*own->name)
		return "it wants mutual CHAP, and its user has no muser and msecret";
	if (challenge.length == chap->challenge_bytes &&
	    memcmp(challenge.bytes, chap->challenge, challenge.length) == 0)
		return "it has sent our own CHAP challenge back";
	if (!respond(chap, (uint8_t)identifier, own->secret, challenge.bytes, challenge.length,
		     &response))
		return "OpenSSL has failed";
	iscsi_pairs_add(answers, "CHAP_N=%s", own->name);
	add_bytes(answers, "CHAP_R", response.bytes, response.length);
	chap->was_mutual = true;
	return NULL;
}

const char *iscsi_chap_verify(struct iscsi_chap *chap, int32_t group,
			      const struct iscsi_pairs *offers, struct iscsi_pairs *answers)
{
	const char *user = iscsi_pairs_find(offers, "CHAP_N");
	struct value given, expected;

	if (!user || !decode(iscsi_pairs_find(offers, "CHAP_R"), &given))
		return "its CHAP response is missing or malformed";
	snprintf(chap->user, sizeof(chap->user), "%s", user);

	const struct iscsi_secret *secret = iscsi_secret_look_up(group, user);
	if (!secret)
		return "its CHAP user is not in the auth group that chap_group names";
	if (!respond(chap, chap->identifier, secret->initiator.secret, chap->challenge,
		     chap->challenge_bytes, &expected) ||
	    given.length != expected.length ||
	    CRYPTO_memcmp(given.bytes, expected.bytes, given.length) != 0)
		return "its CHAP secret is wrong";
	return prove_target(chap, &secret->target, offers, answers);
}
