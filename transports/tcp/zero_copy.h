/*
 * Sends that the network card reads from our own memory (MSG_ZEROCOPY). The kernel may read it
 * until the host has acknowledged the bytes, so each such send has a parcel that keeps it.
 */
#pragma once

#include "core/util.h"

struct parcel {
	TAILQ_ENTRY(parcel) link;
	uint32_t number;
	unsigned int buffer_count;
	uint8_t *framing;
	void *buffers[];
};

struct zero_copy {
	uint32_t threshold; /* the least data that is worth a parcel; 0 means none is */
	uint32_t next_number;
	TAILQ_HEAD(, parcel) unreleased;
};

void zero_copy_init(struct zero_copy *sends, int fd, uint32_t threshold);

/* With room for so many I/O buffers, which it will release. NULL if the pool is at its limit. */
struct parcel *parcel_create(unsigned int most_buffers, size_t framing_bytes);
void parcel_destroy(struct parcel *parcel);

/* The kernel has taken at least one byte of the parcel's send. */
void zero_copy_sent(struct zero_copy *sends, struct parcel *parcel);
/* Destroys the parcels that the kernel has finished with, which it signals as EPOLLERR. */
void zero_copy_collect(struct zero_copy *sends, int fd);
/* Acts on one report. Numbers wrap around, and ranges may come out of order. */
void zero_copy_release(struct zero_copy *sends, uint32_t first, uint32_t last);
/* Gives up on the rest. Their memory is lost, since a packet may yet be sent from it. */
void zero_copy_abandon(struct zero_copy *sends);

static inline bool zero_copy_is_pending(const struct zero_copy *sends)
{
	return !TAILQ_EMPTY(&sends->unreleased);
}
