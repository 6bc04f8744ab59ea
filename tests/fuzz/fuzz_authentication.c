/*
 * DH-HMAC-CHAP, between the real host and the real target. An input is a struct terms, and then
 * for each message a struct meddling and its bytes.
 */
#include <linux/types.h>
#include <stdlib.h>

#include "auth/chap_wire.h"
#include "tests/fuzz/harness.h"

enum { MUTUAL = 1 << 0, WRONG_HOST_KEY = 1 << 1, WRONG_CONTROLLER_KEY = 1 << 2 };

struct terms {
	uint8_t options;
	uint8_t key_hash;
	struct chap_policy policies[2];
};

struct meddling {
	__le16 length; /* of the message, unless 0 */
	__le16 offset;
	uint8_t count; /* of the bytes that follow, and are added to the message's own */
	uint8_t repeats;
};

enum {
	MOST_MESSAGES = 8,
	/* They take the same paths as the others, and up to a tenth of a second. */
	SLOW_GROUPS = UINT8_MAX << API_DHCHAP_GROUP_FFDHE4096 & UINT8_MAX,
};

static struct nvme_secret key_of(const struct terms *terms, uint8_t first_byte)
{
	enum hash hash = terms->key_hash % (HASH_SHA512 + 1);

	return (struct nvme_secret){
		NVME_SECRET_CHAP, hash, (uint8_t)hash_length(MAX(hash, HASH_SHA256)), {first_byte}};
}

static void prepare(struct chap *chap, enum chap_side side, const struct terms *terms)
{
	uint8_t wrong = side == CHAP_HOST ? terms->options : 0;

	*chap = (struct chap){"nqn.2026-01.org.example:host", "nqn.2026-01.org.example:fuzz",
			      terms->policies[side], key_of(terms, wrong & WRONG_HOST_KEY)};
	chap->policy.barred_groups |= SLOW_GROUPS;
	if (side == CHAP_TARGET || (terms->options & MUTUAL))
		chap->controller_key = key_of(terms, 1 | (wrong & WRONG_CONTROLLER_KEY));
}

/* Returns whether the message arrived once, and as it was sent. */
static bool deliver(struct chap sides[2], enum chap_side to, struct input *input)
{
	const struct chap *sender = &sides[!to];
	struct meddling meddling;

	input_read(input, &meddling, sizeof(meddling));

	size_t length = meddling.length ? le16toh(meddling.length) % (2 * CHAP_MESSAGE_MAX)
					: sender->message_bytes;
	struct input added = input_take(input, meddling.count);
	uint8_t *message = calloc(1, length);

	CHECK(message && sender->message_bytes <= CHAP_MESSAGE_MAX);
	memcpy(message, sender->message, MIN(length, sender->message_bytes));
	for (size_t at = le16toh(meddling.offset); at < length && added.left; at++)
		message[at] += input_u8(&added);
	for (int i = 0; i <= (meddling.repeats & 1) && !chap_has_ended(&sides[to]); i++) {
		if (to == CHAP_TARGET)
			chap_target_take(&sides[to], message, length);
		else
			chap_host_take(&sides[to], message, length);
	}
	free(message);
	return !meddling.length && !meddling.count && !(meddling.repeats & 1);
}

static bool can_agree(struct chap_policy first, struct chap_policy second)
{
	return (~(first.barred_digests | second.barred_digests) & ((1 << HASH_SHA512) - 1)) &&
	       (first.barred_groups | second.barred_groups) != UINT8_MAX;
}

static void run_await(struct input input)
{
	struct chap sides[2], *host = &sides[CHAP_HOST], *target = &sides[CHAP_TARGET];
	enum chap_side to = CHAP_TARGET;
	struct terms terms;
	bool honest = true;

	input_read(&input, &terms, sizeof(terms));
	prepare(host, CHAP_HOST, &terms);
	prepare(target, CHAP_TARGET, &terms);
	chap_host_begin(host);
	for (int count = 0; sides[!to].message_bytes && !chap_has_ended(&sides[to]); to = !to) {
		CHECK(++count < MOST_MESSAGES);
		honest &= deliver(sides, to, &input);
	}

	bool wrong_host = terms.options & WRONG_HOST_KEY;
	bool wrong_target = (terms.options & MUTUAL) && (terms.options & WRONG_CONTROLLER_KEY);
	CHECK(!wrong_host || target->state != CHAP_SUCCEEDED);
	CHECK(!wrong_target || host->state != CHAP_SUCCEEDED);
	if (honest && !wrong_host && !wrong_target && can_agree(host->policy, target->policy))
		CHECK(host->state == CHAP_SUCCEEDED && target->state == CHAP_SUCCEEDED);
	for (size_t i = 0; i < ARRAY_SIZE(sides); i++) {
		CHECK((sides[i].state == CHAP_FAILED) == (sides[i].failure != NULL));
		chap_end(&sides[i]);
	}
}

static void seed_await(void)
{
	for (uint8_t options = 0; options < 8; options++) {
		const struct chap_policy policy = {
			(uint8_t) ~(1 << options % HASH_SHA512),
			(uint8_t) ~(1 << options % API_DHCHAP_GROUP_FFDHE4096),
		};

		seed_bytes(&(struct terms){options, options, {{0}, policy}}, sizeof(struct terms));
		for (int i = 0; i < 5; i++)
			seed_bytes(&(struct meddling){0}, sizeof(struct meddling));
		seed_end();
	}
}

FUZZ_TARGET(authentication, run_await, seed_await, .max_bytes = KIB, .brief_runs = 1500)
