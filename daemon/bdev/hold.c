/* Holds, and the claims that end with one. */
#include "bdev/internal.h"

#include <stdlib.h>
#include <string.h>

#include "bdev/exclusion.h"

struct hold {
	struct bdev *bdev;
	uint64_t first_block;
	uint64_t end_block;
	bool abort;
	atomic_uint parties; /* the reactors that still drain, and the task */
	struct task *task;
};

void bdev_hold_io_ended(struct bdev_channel *channel)
{
	struct hold *hold = channel->draining;

	if (--channel->hold_delays == 0 && atomic_fetch_sub(&hold->parties, 1) == 1)
		task_wake(hold->task);
}

static void abort_here(void *bdev)
{
	struct bdev_channel *channel = bdev_channel_here(bdev);
	struct bdev_io *io;

	TAILQ_FOREACH(io, &channel->in_flight, link)
		bdev_abort(io);
	bdev_limits_abort_all(channel);
}

void bdev_abort_all(struct bdev *bdev)
{
	reactors_call(abort_here, bdev);
}

static void hold_here(void *argument)
{
	struct hold *hold = argument;
	struct bdev_channel *channel = bdev_channel_here(hold->bdev);
	struct bdev_io *io;

	channel->held = channel->gated = true;
	channel->held_first = hold->first_block;
	channel->held_end = hold->end_block;
	channel->draining = hold;
	TAILQ_FOREACH(io, &channel->in_flight, link) {
		io->delays_hold = bdev_io_is_held(io);
		channel->hold_delays += io->delays_hold;
	}
	if (hold->abort)
		abort_here(hold->bdev);
	if (channel->hold_delays)
		atomic_fetch_add(&hold->parties, 1);
}

static void hold_await(struct hold *hold)
{
	hold->task = task_current();
	hold->parties = 1;
	task_lock_await(&hold->bdev->hold_lock);
	reactors_call(hold_here, hold);
	if (atomic_fetch_sub(&hold->parties, 1) > 1) {
		task_wake_await();
		/* The last I/O's callback may still be running. */
		reactors_synchronize();
	}
}

void bdev_hold_await(struct bdev *bdev, uint64_t first_block, uint64_t block_count)
{
	hold_await(&(struct hold){bdev, first_block,
				  first_block + MIN(block_count, UINT64_MAX - first_block)});
}

static void unhold_here(void *argument)
{
	struct bdev_channel *channel = bdev_channel_here(argument);
	struct bdev_io *io;

	channel->held = false;
	bdev_update_gate(channel);
	while ((io = TAILQ_FIRST(&channel->queued))) {
		TAILQ_REMOVE(&channel->queued, io, link);
		io->queued = false;

		enum bdev_status status = bdev_start(io);
		if (status != BDEV_PENDING)
			io->done(io, status);
	}
}

void bdev_unhold(struct bdev *bdev)
{
	reactors_call(unhold_here, bdev);
	task_unlock(&bdev->hold_lock);
}

int bdev_claim(struct bdev *bdev, struct bdev_claim *claim, const char *owner, struct error *error)
{
	if (bdev->claim && bdev->claim->releasing)
		return error_set(error, -EPERM,
				 "bdev \"%s\" is still claimed by %s, whose I/O has not ended; try "
				 "again when it has",
				 bdev->name, bdev->claim->owner);
	if (bdev->claim)
		return error_set(error, -EPERM,
				 "bdev \"%s\" is already claimed by %s; remove that first",
				 bdev->name, bdev->claim->owner);
	if (!(claim->owner = strdup(owner)))
		return error_no_memory(error);

	int rc = bdev->ops->prepare_claim ? bdev->ops->prepare_claim(bdev, error) : 0;
	if (rc) {
		free(claim->owner);
		return rc;
	}
	claim->bdev = bdev;
	claim->releasing = false;
	bdev->claim = claim;
	return 0;
}

void bdev_release_unused(struct bdev_claim *claim)
{
	free(claim->owner);
	claim->bdev->claim = NULL;
	if (claim->bdev->ops->released)
		claim->bdev->ops->released(claim->bdev);
	event_signal(&bdevs_changed);
}

void bdev_release_await(struct bdev_claim *claim)
{
	struct bdev *bdev = claim->bdev;

	claim->releasing = true;
	hold_await(&(struct hold){.bdev = bdev, .end_block = UINT64_MAX, .abort = true});
	bdev_exclusion_stop(bdev);
	bdev_unhold(bdev);
	bdev_release_unused(claim);
	bdev_examine_released(bdev);
}

const char *bdev_connected_host(const struct bdev *bdev)
{
	const struct bdev_claim *claim = bdev->claim;

	return claim && !claim->releasing && claim->ops->connected_host
		       ? claim->ops->connected_host(claim)
		       : NULL;
}
