/*
 * Long copies by a DMA engine. A reactor that has one has it to itself, so nothing here takes a
 * lock. No copy depends on it: what it cannot take or cannot finish is left to the caller's CPU.
 */
#pragma once

#include <sys/uio.h>

#include "core/dma.h"
#include "core/reactor.h"

enum {
	/* A shorter copy is not worth a trip to the engine, and a wait for the reactor's turn. */
	COPIER_LEAST_BYTES = 64 * KIB,
	/* The most in one descriptor. Each engine has shown that it can copy so much. */
	COPIER_PIECE_BYTES = 256 * KIB,
	COPIER_RING_SIZE = 128,
	COPIER_PATIENCE_MS = 1000,
};

/* Between a run of memory and segments, none of which may overlap it. */
struct copy {
	/* Unless `is_made`, any of the bytes may be wrong, and the engine has let go of them. */
	void (*done)(struct copy *copy, bool is_made);
	char *memory;
	size_t bytes;
	const struct iovec *iov;
	unsigned int iov_count;
	bool to_memory;

	/* The copier's. */
	unsigned int pieces_left;
	STAILQ_ENTRY(copy) link;
};

/* Whether the reactor's engine may be offered so many bytes. */
static inline bool copier_wants(size_t bytes)
{
	return UNLIKELY(this_reactor->copier) && bytes >= COPIER_LEAST_BYTES;
}

/* Only if copier_wants() it. False means: copy it yourself. Otherwise `done` is called, later. */
bool copier_start(struct copy *copy);

struct copier_counts {
	uint64_t copies;
	uint64_t bytes;
	uint64_t ring_full;
	uint64_t unreachable;
	uint64_t redone;
};

/* Owned by its reactor, from copier_attach() to copier_detach(). */
struct copier {
	/* Set by whoever attaches it. The rest starts as zeroes. */
	int16_t device;		 /* a dmadev that has been started */
	struct dma_space *space; /* in which each page has its own address */
	struct message failure;	 /* sent to the control thread, once, when `fault` is set */

	const char *fault; /* completes the sentence "the engine" */
	struct copier_counts counts;
	bool draining; /* set by its owner: it takes no more copies */
	bool halted;
	unsigned int pieces_in_flight;
	unsigned int silent_rounds;
	uint64_t round_end;
	STAILQ_HEAD(, copy) copies;
	struct poller poller;
	struct deferred doorbell;
};

/* These three run on the reactor, in this order. */
void copier_attach(struct copier *copier);
/* It touches its device and its space no more. The copies in flight stay so. */
void copier_halt(void);
/* Call when the engine cannot reach memory any longer. Gives those copies back, unmade. */
void copier_detach(void);
