/* The key=value pairs of login and text PDUs (RFC 7143, sections 6 and 13), apart from any wire. */
#pragma once

#include "transports/iscsi/pdu.h"

/* Each pair ends with a NUL. */
struct iscsi_pairs {
	size_t length;
	bool has_overflowed;
	char text[ISCSI_DEFAULT_SEGMENT_BYTES +
		  1]; /* with a NUL after the last, if that lacks one */
};

struct iscsi_pair {
	char key[64];
	const char *value;
};

void iscsi_pairs_add(struct iscsi_pairs *pairs, const char *format, ...) PRINTF_LIKE(2);
/* As they have come from the wire, where one pair may lie across two PDUs. */
void iscsi_pairs_append(struct iscsi_pairs *pairs, const void *bytes, size_t count);
bool iscsi_pairs_are_well_formed(const struct iscsi_pairs *pairs);
/* Start with `*at` 0. False means that there are no more. */
bool iscsi_pairs_next(const struct iscsi_pairs *pairs, size_t *at, struct iscsi_pair *pair);
/* NULL if it is not there. */
const char *iscsi_pairs_find(const struct iscsi_pairs *pairs, const char *key);

/* Of a segment or a burst. */
enum { ISCSI_LENGTH_MIN = 512, ISCSI_LENGTH_MAX = (1 << 24) - 1 };

/* Decimal or hexadecimal. */
bool iscsi_parse_number(const char *value, uint32_t least, uint32_t most, uint32_t *number);
/* The index of the first of an offer's values that is among `ours`, where NULL is none; or -1. */
int iscsi_choose(const char *offer, const char *const *ours, size_t count);

/* What a session goes by. Each is a number, so that one table can settle them all. */
struct iscsi_parameters {
	uint32_t header_digest;
	uint32_t data_digest;
	uint32_t initial_r2t;
	uint32_t immediate_data;
	uint32_t peer_segment_bytes;
	uint32_t max_burst;
	uint32_t first_burst;
	uint32_t time_to_wait;
};

extern const struct iscsi_parameters iscsi_default_parameters;

/*
 * Settles an operational key that the initiator offers, and adds any answer that it needs. A digest
 * in `wishes` is one that the target insists on. False means that it is not such a key.
 */
bool iscsi_negotiate(const struct iscsi_pair *offer, const struct iscsi_parameters *wishes,
		     struct iscsi_parameters *settled, struct iscsi_pairs *answers);
