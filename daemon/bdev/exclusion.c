/*
 * The device is cut into zones, which share a few stripes. A write counts itself in its stripes,
 * and goes ahead unless one is guarded. A compare-and-write guards its stripes, and waits for the
 * writes that are counted there.
 *
 * It then takes its turn in one line for all reactors, by its exact range. So does a write that met
 * a guard, or is too long to count. Nothing passes an earlier I/O that it conflicts with, so none
 * starves. Only the line has a lock.
 */
#include "bdev/exclusion.h"

#include <pthread.h>
#include <stdlib.h>

#include "bdev/internal.h"
#include "core/stream.h"

enum { STRIPES = 64, ZONE_BYTES = BDEV_MAX_TRANSFER_BYTES, MOST_COUNTED_ZONES = 2 };

/* A stripe has its guards in the high half, and its writes in the low. */
#define GUARD (UINT64_C(1) << 32)

struct bdev_exclusion {
	struct bdev *bdev;
	atomic_bool wanted;
	struct message begin;
	pthread_spinlock_t lock; /* for the line, and `has_turn` of those in it */
	struct bdev_io_list line;
	_Atomic uint64_t stripes[STRIPES];
};

static uint64_t first_zone(const struct bdev_io *io)
{
	return bdev_io_offset(io) / ZONE_BYTES;
}

static uint64_t last_zone(const struct bdev_io *io)
{
	return (bdev_io_offset(io) + bdev_io_bytes(io) - 1) / ZONE_BYTES;
}

#define FOR_EACH_STRIPE(io, stripe)                                            \
	for (uint64_t zone_ = first_zone(io); zone_ <= last_zone(io); zone_++) \
		for (_Atomic uint64_t *(stripe) =                              \
			     &(io)->bdev->exclusion->stripes[zone_ % STRIPES]; \
		     (stripe); (stripe) = NULL)

static bool is_exclusive(const struct bdev_io *io)
{
	return io->op == BDEV_COMPARE_AND_WRITE;
}

static bool is_countable(const struct bdev_io *io)
{
	return !is_exclusive(io) && last_zone(io) - first_zone(io) < MOST_COUNTED_ZONES;
}

static bool conflict(const struct bdev_io *a, const struct bdev_io *b)
{
	return (is_exclusive(a) || is_exclusive(b)) &&
	       a->first_block < b->first_block + b->block_count &&
	       b->first_block < a->first_block + a->block_count;
}

/* With the lock, as is the next. */
static bool may_run(const struct bdev_io *io)
{
	if (is_exclusive(io))
		FOR_EACH_STRIPE(io, stripe)
			if (*stripe % GUARD)
				return false;
	for (const struct bdev_io *earlier = TAILQ_FIRST(&io->bdev->exclusion->line); earlier != io;
	     earlier = TAILQ_NEXT(earlier, turn_link))
		if (conflict(earlier, io))
			return false;
	return true;
}

static void take_turn(struct message *message);

/* Gives turns to those that may have waited for `gone`, or with NULL for a stripe. */
static void unlock_and_give_turns(struct bdev_exclusion *exclusion, const struct bdev_io *gone)
{
	struct message *first = NULL, **last = &first;
	struct bdev_io *io;

	TAILQ_FOREACH(io, &exclusion->line, turn_link) {
		if (io->has_turn || !(gone ? conflict(gone, io) : is_exclusive(io)) || !may_run(io))
			continue;
		io->has_turn = true;
		io->late_completion = (struct message){.run = take_turn, .batched = true};
		*last = &io->late_completion;
		last = &io->late_completion.next;
	}
	pthread_spin_unlock(&exclusion->lock);
	/* Only now, since to wake a reactor takes a system call. */
	while (first) {
		io = CONTAINER_OF(first, struct bdev_io, late_completion);
		first = first->next;
		reactor_send(io->channel->reactor, &io->late_completion);
	}
}

static void uncount(struct bdev_io *io)
{
	struct bdev_exclusion *exclusion = io->bdev->exclusion;
	bool awaited = false;

	FOR_EACH_STRIPE(io, stripe) {
		uint64_t left = --*stripe;

		awaited |= left && left % GUARD == 0;
	}
	if (!awaited)
		return;
	pthread_spin_lock(&exclusion->lock);
	unlock_and_give_turns(exclusion, NULL);
}

/* False if it meets a guard. It looks first, so that a guarded stripe's count only falls. */
static bool count(struct bdev_io *io)
{
	uint64_t seen = 0;

	FOR_EACH_STRIPE(io, stripe)
		seen |= LOAD_RELAXED(stripe);
	if (seen >= GUARD)
		return false;
	FOR_EACH_STRIPE(io, stripe)
		seen |= (*stripe)++;
	if (seen >= GUARD)
		uncount(io);
	return seen < GUARD;
}

static bool join_line(struct bdev_io *io)
{
	struct bdev_exclusion *exclusion = io->bdev->exclusion;

	if (is_exclusive(io))
		FOR_EACH_STRIPE(io, stripe)
			*stripe += GUARD;
	pthread_spin_lock(&exclusion->lock);
	TAILQ_INSERT_TAIL(&exclusion->line, io, turn_link);

	bool has_turn = io->has_turn = may_run(io);
	pthread_spin_unlock(&exclusion->lock);
	return has_turn;
}

/* Returns false, and stays, if it has its turn but is not `done` with it. */
static bool leave_line(struct bdev_io *io, bool done)
{
	struct bdev_exclusion *exclusion = io->bdev->exclusion;

	pthread_spin_lock(&exclusion->lock);
	if (!done && io->has_turn) {
		pthread_spin_unlock(&exclusion->lock);
		return false;
	}
	TAILQ_REMOVE(&exclusion->line, io, turn_link);
	unlock_and_give_turns(exclusion, io);
	if (is_exclusive(io))
		FOR_EACH_STRIPE(io, stripe)
			*stripe -= GUARD;
	return true;
}

bool bdev_exclusion_enter(struct bdev_io *io)
{
	struct bdev_exclusion *exclusion = io->bdev->exclusion;

	/* The device itself keeps other writes away. */
	if (io->bdev->shared)
		return true;
	if (is_exclusive(io) && !io->channel->all_count_writes) {
		io->exclusion = EXCLUSION_EARLY;
		if (!atomic_exchange(&exclusion->wanted, true))
			reactor_send(&control_reactor, &exclusion->begin);
		return false;
	}
	if (!io->channel->counts_writes || !bdev_op_changes(io->op))
		return true;
	if (is_countable(io) && count(io))
		io->exclusion = EXCLUSION_COUNTED;
	else
		io->exclusion = join_line(io) ? EXCLUSION_IN_LINE : EXCLUSION_WAITING;
	return io->exclusion != EXCLUSION_WAITING;
}

void bdev_exclusion_leave(struct bdev_io *io)
{
	/* The next in turn must see what a RAM disk has streamed. */
	stream_settle();
	if (io->exclusion == EXCLUSION_COUNTED)
		uncount(io);
	else if (io->exclusion != EXCLUSION_LEFT)
		leave_line(io, true);
	io->exclusion = EXCLUSION_NONE;
}

static void take_turn(struct message *message)
{
	struct bdev_io *io = CONTAINER_OF(message, struct bdev_io, late_completion);
	bool aborted = io->exclusion == EXCLUSION_ABORTED;

	io->exclusion = EXCLUSION_IN_LINE;

	enum bdev_status status = aborted ? BDEV_ABORTED : bdev_execute(io);
	if (status != BDEV_PENDING)
		bdev_complete(io, status);
}

static void end_aborted(struct bdev_io *io)
{
	io->exclusion = EXCLUSION_LEFT;
	bdev_complete_later(io, BDEV_ABORTED);
}

/* One that is early stays in flight, and so keeps its device until `begin` has run. */
void bdev_exclusion_abort(struct bdev_io *io)
{
	if (io->exclusion == EXCLUSION_EARLY)
		io->exclusion = EXCLUSION_EARLY_ABORTED;
	else if (io->exclusion == EXCLUSION_WAITING && leave_line(io, false))
		end_aborted(io);
	else if (io->exclusion == EXCLUSION_WAITING)
		io->exclusion = EXCLUSION_ABORTED;
}

/* There is no guard yet, so none of those in flight is made to wait. */
static void count_writes_here(void *bdev)
{
	struct bdev_channel *channel = bdev_channel_here(bdev);
	struct bdev_io *io;

	channel->counts_writes = channel->gated = true;
	TAILQ_FOREACH(io, &channel->in_flight, link)
		if (!is_exclusive(io))
			bdev_exclusion_enter(io);
}

static void let_early_in_here(void *bdev)
{
	struct bdev_channel *channel = bdev_channel_here(bdev);
	struct bdev_io *io;

	channel->all_count_writes = true;
	TAILQ_FOREACH(io, &channel->in_flight, link) {
		if (io->exclusion == EXCLUSION_EARLY_ABORTED) {
			end_aborted(io);
		} else if (io->exclusion == EXCLUSION_EARLY) {
			io->exclusion = EXCLUSION_WAITING;
			if (!join_line(io))
				continue;
			io->late_completion = (struct message){.run = take_turn, .batched = true};
			reactor_send(this_reactor, &io->late_completion);
		}
	}
}

static void begin(struct message *message)
{
	struct bdev *bdev = CONTAINER_OF(message, struct bdev_exclusion, begin)->bdev;

	reactors_call(count_writes_here, bdev);
	reactors_call(let_early_in_here, bdev);
}

static void stop_here(void *bdev)
{
	struct bdev_channel *channel = bdev_channel_here(bdev);

	channel->counts_writes = channel->all_count_writes = false;
	bdev_update_gate(channel);
}

void bdev_exclusion_stop(struct bdev *bdev)
{
	if (atomic_exchange(&bdev->exclusion->wanted, false))
		reactors_call(stop_here, bdev);
}

struct bdev_exclusion *bdev_exclusion_create(struct bdev *bdev)
{
	struct bdev_exclusion *exclusion = calloc(1, sizeof(*exclusion));

	if (!exclusion)
		return NULL;
	exclusion->bdev = bdev;
	exclusion->begin.run = begin;
	pthread_spin_init(&exclusion->lock, PTHREAD_PROCESS_PRIVATE);
	TAILQ_INIT(&exclusion->line);
	return exclusion;
}
