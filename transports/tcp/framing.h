/* What the target and the host do alike to the PDUs that they receive and send. */
#pragma once

#include <string.h>

#include "transports/tcp/pdu.h"

/* What the two ends have agreed on. */
struct pdu_digests {
	uint8_t flags; /* as in a header */
	uint8_t header_bytes;
	uint8_t data_bytes;
};

static inline struct pdu_digests pdu_digests_of(uint8_t flags)
{
	return (struct pdu_digests){
		.flags = flags & (PDU_HEADER_DIGEST | PDU_DATA_DIGEST),
		.header_bytes = flags & PDU_HEADER_DIGEST ? PDU_DIGEST_BYTES : 0,
		.data_bytes = flags & PDU_DATA_DIGEST ? PDU_DIGEST_BYTES : 0,
	};
}

/* Writes the digest of these bytes to `to`, which need not be aligned. */
static inline void pdu_put_digest(void *to, const void *bytes, uint32_t count)
{
	memcpy(to, &(__le32){pdu_digest(bytes, count)}, PDU_DIGEST_BYTES);
}

/* The start of a header or a digest, kept for the next turn. */
struct pdu_stash {
	uint16_t count;
	uint8_t bytes[UINT8_MAX + 1];
};

static inline void pdu_stash_keep(struct pdu_stash *stash, const void *bytes, size_t count)
{
	assert(count <= sizeof(stash->bytes));
	stash->count = (uint16_t)count;
	memcpy(stash->bytes, bytes, count);
}

/* Why a PDU ends its connection. The text completes "a PDU that". */
struct pdu_flaw {
	enum pdu_fault fault;
	uint32_t information;
	const char *text;
};

#define PDU_WRONG_FIELD(type, field) \
	((struct pdu_flaw){PDU_BAD_FIELD, offsetof(struct type, field), "has a wrong " #field})

static inline bool pdu_is_flawed(struct pdu_flaw *found, struct pdu_flaw flaw)
{
	*found = flaw;
	return false;
}

/*
 * Checks a PDU that should have a header of `size`, and of which `have` bytes, the common header
 * at least, are at `at`. Says how much data it has. Returns false if more must come first, or,
 * with `*flaw` set, if it is malformed.
 */
static inline bool pdu_check_framing(const struct pdu_digests *digests, const uint8_t *at,
				     size_t have, size_t size, uint32_t *data_bytes,
				     struct pdu_flaw *flaw)
{
	size_t header_end = size + digests->header_bytes;
	struct pdu_header header;

	memcpy(&header, at, sizeof(header));

	uint32_t length = le32toh(header.length);
	if (UNLIKELY(header.header_length != size))
		return pdu_is_flawed(flaw, PDU_WRONG_FIELD(pdu_header, header_length));
	if (UNLIKELY((header.flags ^ digests->flags) & PDU_HEADER_DIGEST))
		return pdu_is_flawed(flaw, PDU_WRONG_FIELD(pdu_header, flags));
	if (UNLIKELY(length < header_end))
		return pdu_is_flawed(flaw, PDU_WRONG_FIELD(pdu_header, length));
	if (have < header_end)
		return false;
	if (digests->header_bytes) {
		__le32 digest;

		memcpy(&digest, at + size, sizeof(digest));
		if (digest != pdu_digest(at, size))
			return pdu_is_flawed(flaw, (struct pdu_flaw){PDU_BAD_HEADER_DIGEST,
								     le32toh(digest),
								     "fails its header digest"});
	}
	*data_bytes = 0;
	if (length == header_end)
		return true;
	if (UNLIKELY(header.type == PDU_RESPONSE || header.type == PDU_READY_TO_TRANSFER))
		return pdu_is_flawed(flaw, PDU_WRONG_FIELD(pdu_header, length));
	if (UNLIKELY((header.flags ^ digests->flags) & PDU_DATA_DIGEST))
		return pdu_is_flawed(flaw, PDU_WRONG_FIELD(pdu_header, flags));
	if (UNLIKELY(header.data_offset < header_end || header.data_offset % 4 ||
		     header.data_offset > length))
		return pdu_is_flawed(flaw, PDU_WRONG_FIELD(pdu_header, data_offset));
	if (UNLIKELY(length <= (uint32_t)header.data_offset + digests->data_bytes))
		return pdu_is_flawed(flaw, PDU_WRONG_FIELD(pdu_header, length));
	*data_bytes = length - header.data_offset - digests->data_bytes;
	return true;
}

/* So many bytes of the header at fault are to follow it. */
static inline struct pdu_terminate pdu_termination(enum pdu_type type, const struct pdu_flaw *flaw,
						   size_t quoted)
{
	const size_t size = sizeof(struct pdu_terminate);

	return (struct pdu_terminate){{type, 0, size, 0, htole32(size + quoted)},
				      htole16(flaw->fault),
				      htole32(flaw->information)};
}

/* The peer's gets no answer, however it is formed, so what is missing of it counts as zero. */
static inline struct pdu_terminate pdu_read_termination(const void *at, size_t have)
{
	struct pdu_terminate pdu = {0};

	memcpy(&pdu, at, MIN(have, sizeof(pdu)));
	return pdu;
}
