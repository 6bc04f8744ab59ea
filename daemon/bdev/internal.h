#pragma once

#include "bdev/module.h"
#include "bdev/stats.h"

TAILQ_HEAD(bdev_io_list, bdev_io);

/* One reactor's share of a device, owned by that reactor. */
struct bdev_channel {
	_Alignas(CACHE_LINE_BYTES) struct hold *draining; /* the hold that waits for this reactor */
	bool gated; /* held, limited or counting, so that one branch passes by all */
	bool held;
	bool counts_writes; /* see bdev/exclusion.h */
	bool all_count_writes;
	struct bdev_histogram *histogram;
	struct bdev_stats stats;
	struct bdev_io_list in_flight;
	struct bdev_io_list queued;
	uint64_t held_first;
	uint64_t held_end;
	struct bdev_limits *limits;
	unsigned int hold_delays; /* I/Os in flight that the hold waits for */
	struct reactor *reactor;
};

static inline struct bdev_channel *bdev_channel_here(const struct bdev *bdev)
{
	return &bdev->channels[this_reactor->index];
}

static inline bool bdev_is_held(const struct bdev_channel *channel, uint64_t first, uint64_t count)
{
	return UNLIKELY(channel->held) && first < channel->held_end &&
	       first + count > channel->held_first;
}

/* A copy has two ranges, and waits for any hold. */
static inline bool bdev_io_is_held(const struct bdev_io *io)
{
	return io->op == BDEV_COPY ? io->channel->held
				   : bdev_is_held(io->channel, io->first_block, io->block_count);
}

static inline bool bdev_io_is_shared_compare(const struct bdev_io *io)
{
	return io->op == BDEV_COMPARE_AND_WRITE && io->bdev->shared;
}

/* Signalled when a device appears, is unlocked or loses its claim. */
extern struct event bdevs_changed;

static inline void bdev_update_gate(struct bdev_channel *channel)
{
	channel->gated = channel->held || channel->limits || channel->counts_writes;
}

/* For the block layer's own reads, which need no claim and are not counted. */
enum bdev_status bdev_submit_unseen(struct bdev_io *io);
/* For an I/O that its limits allow: starts it, or queues it behind a hold. */
enum bdev_status bdev_admit(struct bdev_io *io);
/* Starts an I/O that has passed the checks and is not held. */
enum bdev_status bdev_start(struct bdev_io *io);
/* Gives it to its module, or emulates it. */
enum bdev_status bdev_execute(struct bdev_io *io);
void bdev_hold_io_ended(struct bdev_channel *channel);

enum bdev_status bdev_emulate(struct bdev_io *io);
void bdev_emulation_abort(struct emulation *emulation);

void bdev_stacks_attach(struct bdev *base);
/* Whether it is a stack beneath a store, a split or a partition in use. */
bool bdev_stack_is_divided(const struct bdev *bdev);
bool bdev_stack_is_waiting(const char *name);
void bdev_stacks_describe_waiting(struct api_sink *sink);
void bdev_stacks_drop_waiting(void);

/* Whether the I/O must wait for its limits. It is then queued. */
bool bdev_limits_delay(struct bdev_io *io);
void bdev_limits_abort(struct bdev_io *io);
void bdev_limits_abort_all(struct bdev_channel *channel);
void bdev_limits_free(struct bdev *bdev);

void bdev_examine_describe(struct api_sink *sink);
void bdev_examine_new(struct bdev *bdev);
void bdev_examine_released(struct bdev *bdev);
/* The device is going: before its user is evicted, and after. */
void bdev_examination_cut_short(struct bdev *bdev);
void bdev_examination_end_await(struct bdev *bdev);
