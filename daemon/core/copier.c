/* DPDK 22.11 has yet to call dmadev stable. */
#define ALLOW_EXPERIMENTAL_API

#include "core/copier.h"

#include <rte_dmadev.h>

/* Patience is counted in rounds of polling, so that a process that was stopped blames no engine. */
enum { SILENT_ROUNDS = 4, ROUND_MS = COPIER_PATIENCE_MS / SILENT_ROUNDS };
/* On average. A guest's scattered pages would fill the ring with one copy. */
enum { LEAST_SEGMENT_BYTES = 16 * KIB };

void copier_halt(void)
{
	struct copier *copier = this_reactor->copier;

	copier->halted = true;
	poller_stop(&copier->poller);
	deferred_cancel(&copier->doorbell);
}

/* Drivers try to carry on after an error, but may then lose count of what has been copied. */
static void fail(struct copier *copier, const char *fault)
{
	copier_halt();
	copier->fault = fault;
	reactor_send(&control_reactor, &copier->failure);
}

static void note_progress(struct copier *copier)
{
	copier->silent_rounds = 0;
	copier->round_end = this_reactor->now + ticks_from_ms(ROUND_MS);
}

static void note_silence(struct copier *copier)
{
	if (this_reactor->now < copier->round_end)
		return;
	copier->round_end = this_reactor->now + ticks_from_ms(ROUND_MS);
	if (++copier->silent_rounds == SILENT_ROUNDS)
		fail(copier, "has stopped answering");
}

/* Pieces end in the order in which they were given. */
static void end_pieces(struct copier *copier, unsigned int count)
{
	copier->pieces_in_flight -= count;
	while (count--) {
		struct copy *copy = STAILQ_FIRST(&copier->copies);

		if (--copy->pieces_left)
			continue;
		STAILQ_REMOVE_HEAD(&copier->copies, link);
		copier->counts.copies++;
		copier->counts.bytes += copy->bytes;
		copy->done(copy, true);
	}
}

static bool poll_engine(struct poller *poller)
{
	struct copier *copier = CONTAINER_OF(poller, struct copier, poller);
	bool has_error = false;
	/* More than can be in flight, or I/OAT's driver could put off the news of an error. */
	uint16_t count = rte_dma_completed(copier->device, 0, COPIER_RING_SIZE, NULL, &has_error);

	if (UNLIKELY(has_error || count > copier->pieces_in_flight)) {
		fail(copier, "has failed a copy");
	} else if (count) {
		atomic_thread_fence(memory_order_acquire);
		note_progress(copier);
		end_pieces(copier, count);
	} else {
		note_silence(copier);
	}
	if (copier->pieces_in_flight)
		reactor_stay_awake();
	else
		poller_stop(poller);
	return count > 0;
}

/* Once for all that a callback has started. The reactor has just fenced its streamed stores. */
static void ring_doorbell(struct deferred *doorbell)
{
	struct copier *copier = CONTAINER_OF(doorbell, struct copier, doorbell);

	if (rte_dma_submit(copier->device, 0) < 0)
		fail(copier, "has refused its work");
}

static bool reaches(struct dma_space *space, char *memory, size_t bytes)
{
	for (size_t at = 0; at < bytes;
	     at += HUGE_PAGE_BYTES - (uintptr_t)(memory + at) % HUGE_PAGE_BYTES)
		if (!dma_page(space, memory + at))
			return false;
	return true;
}

/* 0 if any of the memory is out of reach. */
static unsigned int count_pieces(struct dma_space *space, const struct copy *copy)
{
	size_t pieces = 0;

	for (const struct iovec *each = copy->iov; each < copy->iov + copy->iov_count; each++) {
		if (!reaches(space, each->iov_base, each->iov_len))
			return 0;
		pieces += howmany(each->iov_len, COPIER_PIECE_BYTES);
	}
	return reaches(space, copy->memory, copy->bytes) ? (unsigned int)pieces : 0;
}

static bool give_pieces(int16_t device, const struct copy *copy)
{
	rte_iova_t memory = (uintptr_t)copy->memory;

	for (const struct iovec *each = copy->iov; each < copy->iov + copy->iov_count; each++) {
		for (size_t at = 0, bytes; at < each->iov_len; at += bytes, memory += bytes) {
			rte_iova_t segment = (uintptr_t)each->iov_base + at;

			bytes = MIN(each->iov_len - at, COPIER_PIECE_BYTES);
			if (rte_dma_copy(device, 0, copy->to_memory ? segment : memory,
					 copy->to_memory ? memory : segment, (uint32_t)bytes,
					 0) < 0)
				return false;
		}
	}
	return true;
}

bool copier_start(struct copy *copy)
{
	struct copier *copier = this_reactor->copier;

	if (copier->halted || copier->draining ||
	    copy->iov_count > copy->bytes / LEAST_SEGMENT_BYTES)
		return false;
	if (!(copy->pieces_left = count_pieces(copier->space, copy))) {
		copier->counts.unreachable++;
		return false;
	}
	/* The engine is then the bottleneck, so to help it is better than to wait for it. */
	if (copy->pieces_left > rte_dma_burst_capacity(copier->device, 0)) {
		copier->counts.ring_full++;
		return false;
	}
	if (copier->pieces_in_flight == 0)
		note_progress(copier);
	copier->pieces_in_flight += copy->pieces_left;
	STAILQ_INSERT_TAIL(&copier->copies, copy, link);
	deferred_schedule(&copier->doorbell);
	poller_start(&copier->poller);
	reactor_stay_awake();
	if (!give_pieces(copier->device, copy))
		fail(copier, "has refused its work");
	return true;
}

void copier_attach(struct copier *copier)
{
	STAILQ_INIT(&copier->copies);
	copier->poller.poll = poll_engine;
	copier->doorbell.run = ring_doorbell;
	this_reactor->copier = copier;
}

void copier_detach(void)
{
	struct copier *copier = this_reactor->copier;

	assert(copier->halted);
	this_reactor->copier = NULL;
	for (struct copy *copy; (copy = STAILQ_FIRST(&copier->copies));) {
		STAILQ_REMOVE_HEAD(&copier->copies, link);
		copier->counts.redone++;
		copy->done(copy, false);
	}
}
