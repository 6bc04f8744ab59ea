#include "transports/iscsi/keys.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void iscsi_pairs_append(struct iscsi_pairs *pairs, const void *bytes, size_t count)
{
	if (count >= sizeof(pairs->text) - pairs->length) {
		pairs->has_overflowed = true;
		return;
	}
	memcpy(pairs->text + pairs->length, bytes, count);
	pairs->text[pairs->length += count] = '\0';
}

void iscsi_pairs_add(struct iscsi_pairs *pairs, const char *format, ...)
{
	char pair[512];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(pair, sizeof(pair), format, arguments);
	va_end(arguments);
	iscsi_pairs_append(pairs, pair, strlen(pair) + 1);
}

/* One that is not a pair is given with no value. */
bool iscsi_pairs_next(const struct iscsi_pairs *pairs, size_t *at, struct iscsi_pair *pair)
{
	while (*at < pairs->length && !pairs->text[*at])
		++*at;
	if (*at >= pairs->length)
		return false;

	const char *text = pairs->text + *at;
	size_t key_length = strcspn(text, "=");

	snprintf(pair->key, sizeof(pair->key), "%.*s", (int)key_length, text);
	pair->value = key_length && key_length < sizeof(pair->key) && text[key_length]
			      ? text + key_length + 1
			      : NULL;
	*at += strlen(text);
	return true;
}

bool iscsi_pairs_are_well_formed(const struct iscsi_pairs *pairs)
{
	struct iscsi_pair pair;

	for (size_t at = 0; iscsi_pairs_next(pairs, &at, &pair);)
		if (!pair.value)
			return false;
	return !pairs->has_overflowed;
}

const char *iscsi_pairs_find(const struct iscsi_pairs *pairs, const char *key)
{
	struct iscsi_pair pair;

	for (size_t at = 0; iscsi_pairs_next(pairs, &at, &pair);)
		if (strcmp(pair.key, key) == 0)
			return pair.value;
	return NULL;
}

bool iscsi_parse_number(const char *value, uint32_t least, uint32_t most, uint32_t *number)
{
	char *end;
	unsigned long long parsed = strtoull(value, &end, strncasecmp(value, "0x", 2) ? 10 : 16);

	if (!isdigit((unsigned char)*value) || *end || parsed < least || parsed > most)
		return false;
	*number = (uint32_t)parsed;
	return true;
}

int iscsi_choose(const char *offer, const char *const *ours, size_t count)
{
	for (const char *at = offer; *at; at += *at == ',') {
		size_t length = strcspn(at, ",");

		for (size_t i = 0; i < count; i++)
			if (ours[i] && strlen(ours[i]) == length &&
			    strncmp(at, ours[i], length) == 0)
				return (int)i;
		at += length;
	}
	return -1;
}

const struct iscsi_parameters iscsi_default_parameters = {
	.initial_r2t = true,
	.immediate_data = true,
	.peer_segment_bytes = ISCSI_DEFAULT_SEGMENT_BYTES,
	.max_burst = 256 * KIB,
	.first_burst = 64 * KIB,
	.time_to_wait = 2,
};

enum rule { DECLARED, LESSER, GREATER, BOTH, EITHER, DIGEST, FIXED };

#define MEMBER(name) offsetof(struct iscsi_parameters, name)

static const struct key {
	const char *name;
	enum rule rule;
	size_t member;
	uint32_t least;
	uint32_t most;
	const char *answer; /* for one that is FIXED, whatever is offered */
} keys[] = {
	{"HeaderDigest", DIGEST, MEMBER(header_digest)},
	{"DataDigest", DIGEST, MEMBER(data_digest)},
	{"InitialR2T", EITHER, MEMBER(initial_r2t)},
	{"ImmediateData", BOTH, MEMBER(immediate_data)},
	{"MaxRecvDataSegmentLength", DECLARED, MEMBER(peer_segment_bytes), ISCSI_LENGTH_MIN,
	 ISCSI_LENGTH_MAX},
	{"MaxBurstLength", LESSER, MEMBER(max_burst), ISCSI_LENGTH_MIN, ISCSI_LENGTH_MAX},
	{"FirstBurstLength", LESSER, MEMBER(first_burst), ISCSI_LENGTH_MIN, ISCSI_LENGTH_MAX},
	{"DefaultTime2Wait", GREATER, MEMBER(time_to_wait), 0, 3600},
	{"DefaultTime2Retain", FIXED, .answer = "0"},
	{"MaxConnections", FIXED, .answer = "1"},
	{"MaxOutstandingR2T", FIXED, .answer = "1"},
	{"ErrorRecoveryLevel", FIXED, .answer = "0"},
	{"DataPDUInOrder", FIXED, .answer = "Yes"},
	{"DataSequenceInOrder", FIXED, .answer = "Yes"},
	{"TaskReporting", FIXED, .answer = "RFC3720"},
	{"RDMAExtensions", FIXED, .answer = "No"},
	/* Markers are obsolete, but still offered (RFC 7143, 13.25). */
	{"IFMarker", FIXED, .answer = "No"},
	{"OFMarker", FIXED, .answer = "No"},
	{"IFMarkInt", FIXED, .answer = "Reject"},
	{"OFMarkInt", FIXED, .answer = "Reject"},
};

static void settle_word(const struct key *key, const char *offer, uint32_t wish, uint32_t *settled,
			struct iscsi_pairs *answers)
{
	const char *const digests[] = {wish ? NULL : "None", "CRC32C"}, *const truths[] = {"No",
											   "Yes"};
	const char *const *words = key->rule == DIGEST ? digests : truths;
	int chosen = iscsi_choose(offer, words, 2);

	if (chosen >= 0)
		*settled = key->rule == BOTH ? chosen && wish : chosen || wish;
	iscsi_pairs_add(answers, "%s=%s", key->name, chosen < 0 ? "Reject" : words[*settled]);
}

static void settle_number(const struct key *key, const char *offer, uint32_t wish,
			  uint32_t *settled, struct iscsi_pairs *answers)
{
	if (!iscsi_parse_number(offer, key->least, key->most, settled)) {
		iscsi_pairs_add(answers, "%s=Reject", key->name);
	} else if (key->rule != DECLARED) {
		*settled = key->rule == LESSER ? MIN(*settled, wish) : MAX(*settled, wish);
		iscsi_pairs_add(answers, "%s=%u", key->name, *settled);
	}
}

bool iscsi_negotiate(const struct iscsi_pair *offer, const struct iscsi_parameters *wishes,
		     struct iscsi_parameters *settled, struct iscsi_pairs *answers)
{
	for (const struct key *key = keys; key < keys + ARRAY_SIZE(keys); key++) {
		uint32_t wish = *(const uint32_t *)((const char *)wishes + key->member);
		uint32_t *member = (uint32_t *)((char *)settled + key->member);

		if (strcmp(key->name, offer->key) != 0)
			continue;
		if (key->rule == FIXED)
			iscsi_pairs_add(answers, "%s=%s", key->name, key->answer);
		else if (key->rule <= GREATER)
			settle_number(key, offer->value, wish, member, answers);
		else
			settle_word(key, offer->value, wish, member, answers);
		return true;
	}
	return false;
}
