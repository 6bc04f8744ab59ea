/*
 * Each limit is a clock that an I/O advances by its cost, and the I/O may start when real time has
 * reached the reading before. Only the first in each reactor's queue takes its turn on the clocks,
 * so reactors share evenly, and a new limit holds at once.
 */
#include "bdev/limits.h"

#include <stdlib.h>

#include "bdev/internal.h"
#include "bdev/settings.h"

/* So much unused time may be made up, which covers a late wake-up and lets I/O go in batches. */
enum { CREDIT_US = 25000, SHORTEST_WAIT_US = 200 };

/* Reads and writes queue apart, so that a limit on one does not hold up the other. */
enum direction { READS, WRITES, DIRECTIONS };
enum { ALL_OPERATIONS = DIRECTIONS, ALL_BYTES, METERS };

struct meter {
	_Alignas(CACHE_LINE_BYTES) _Atomic uint64_t clock;
	double ticks_per_unit; /* 0 without a limit */
};

struct line {
	_Alignas(CACHE_LINE_BYTES) struct bdev_io_list waiting;
	struct timer timer; /* armed while the first has its turn and waits for it */
};

struct bdev_limits {
	struct api_rate_limits rates;
	struct meter meters[METERS];
	struct line lines[]; /* DIRECTIONS for each reactor */
};

static bool suspended;

static enum direction direction_of(const struct bdev_io *io)
{
	return bdev_op_changes(io->op) ? WRITES : READS;
}

static struct line *line_here(struct bdev_limits *limits, enum direction direction)
{
	return &limits->lines[this_reactor->index * DIRECTIONS + direction];
}

static uint64_t take_turn(struct meter *meter, uint64_t units, uint64_t now)
{
	if (meter->ticks_per_unit == 0)
		return 0;

	uint64_t cost = (uint64_t)((double)units * meter->ticks_per_unit);
	uint64_t earliest = now - ticks_from_us(CREDIT_US), clock = LOAD_RELAXED(&meter->clock);
	while (!atomic_compare_exchange_weak(&meter->clock, &clock, MAX(clock, earliest) + cost))
		continue;
	return clock;
}

/* Whether it may start now. If not, the line's timer is set for it. */
static bool is_due(struct bdev_limits *limits, const struct bdev_io *io)
{
	uint64_t now = ticks_now(), bytes = bdev_io_bytes(io);
	uint64_t by_count = take_turn(&limits->meters[ALL_OPERATIONS], 1, now);
	uint64_t by_bytes = take_turn(&limits->meters[ALL_BYTES], bytes, now);
	uint64_t by_direction = take_turn(&limits->meters[direction_of(io)], bytes, now);
	uint64_t by_source =
		io->op == BDEV_COPY ? take_turn(&limits->meters[READS], bytes, now) : 0;
	uint64_t due = MAX(MAX(by_count, by_bytes), MAX(by_direction, by_source));

	if (due > now)
		timer_arm(&line_here(limits, direction_of(io))->timer,
			  MAX(due, now + ticks_from_us(SHORTEST_WAIT_US)));
	return due <= now;
}

bool bdev_limits_delay(struct bdev_io *io)
{
	struct bdev_limits *limits = io->channel->limits;
	struct line *line = line_here(limits, direction_of(io));

	if (io->op == BDEV_UNMAP || io->op == BDEV_WRITE_ZEROES || io->op == BDEV_FLUSH ||
	    (TAILQ_EMPTY(&line->waiting) && is_due(limits, io)))
		return false;
	io->throttled = io->queued = true;
	TAILQ_INSERT_TAIL(&line->waiting, io, link);
	return true;
}

static void leave(struct line *line, struct bdev_io *io)
{
	TAILQ_REMOVE(&line->waiting, io, link);
	io->throttled = false;
	if (TAILQ_EMPTY(&line->waiting))
		timer_cancel(&line->timer);
}

static void start(struct bdev_io *io)
{
	enum bdev_status status = bdev_admit(io);

	if (status != BDEV_PENDING)
		io->done(io, status);
}

static void let_through(struct timer *timer)
{
	struct line *line = CONTAINER_OF(timer, struct line, timer);
	struct bdev_io *io = TAILQ_FIRST(&line->waiting);
	struct bdev_limits *limits = io->channel->limits;

	do {
		leave(line, io);
		start(io);
	} while (!timer->armed && (io = TAILQ_FIRST(&line->waiting)) && is_due(limits, io));
}

static void end_aborted(struct message *message)
{
	struct bdev_io *io = CONTAINER_OF(message, struct bdev_io, late_completion);

	io->done(io, BDEV_ABORTED);
}

void bdev_limits_abort(struct bdev_io *io)
{
	leave(line_here(io->channel->limits, direction_of(io)), io);
	io->late_completion = (struct message){.run = end_aborted, .batched = true};
	reactor_send(this_reactor, &io->late_completion);
}

void bdev_limits_abort_all(struct bdev_channel *channel)
{
	for (int direction = READS; channel->limits && direction < DIRECTIONS; direction++)
		for (struct bdev_io *io;
		     (io = TAILQ_FIRST(&line_here(channel->limits, direction)->waiting));)
			bdev_limits_abort(io);
}

static void take_up(void *argument)
{
	const struct bdev *bdev = argument;
	struct bdev_channel *channel = bdev_channel_here(bdev);
	struct bdev_limits *former = channel->limits;

	/* A callback may abort what still waits, so the old lines are emptied first. */
	struct bdev_io_list freed = TAILQ_HEAD_INITIALIZER(freed);
	struct bdev_io *io;

	for (int direction = READS; former && direction < DIRECTIONS; direction++) {
		while ((io = TAILQ_FIRST(&line_here(former, direction)->waiting))) {
			leave(line_here(former, direction), io);
			TAILQ_INSERT_TAIL(&freed, io, link);
		}
	}
	channel->limits = suspended ? NULL : bdev->limits;
	bdev_update_gate(channel);
	while ((io = TAILQ_FIRST(&freed))) {
		TAILQ_REMOVE(&freed, io, link);
		if (!channel->limits || !bdev_limits_delay(io))
			start(io);
	}
}

static void take_up_all(void *unused)
{
	struct bdev *bdev;

	TAILQ_FOREACH(bdev, &bdevs, link)
		if (bdev->limits)
			take_up(bdev);
}

void bdev_limits_suspend(bool suspend)
{
	suspended = suspend;
	reactors_call(take_up_all, NULL);
}

static void replace(struct bdev *bdev, struct bdev_limits *limits)
{
	struct bdev_limits *former = bdev->limits;

	bdev->limits = limits;
	if (former != limits)
		reactors_call(take_up, bdev);
	free(former);
}

static void set_meter(struct meter *meter, uint64_t rate, size_t unit)
{
	meter->clock = ticks_now();
	meter->ticks_per_unit = rate ? (double)ticks_per_second() / (double)rate / (double)unit : 0;
}

static struct bdev_limits *create(struct api_rate_limits rates)
{
	size_t count = (size_t)reactor_count * DIRECTIONS;
	struct bdev_limits *limits =
		aligned_alloc(CACHE_LINE_BYTES, sizeof(*limits) + count * sizeof(struct line));

	if (!limits)
		return NULL;
	limits->rates = rates;
	set_meter(&limits->meters[ALL_OPERATIONS], rates.rw_ios_per_sec, 1);
	set_meter(&limits->meters[ALL_BYTES], rates.rw_mbytes_per_sec, MIB);
	set_meter(&limits->meters[READS], rates.r_mbytes_per_sec, MIB);
	set_meter(&limits->meters[WRITES], rates.w_mbytes_per_sec, MIB);
	for (size_t i = 0; i < count; i++) {
		limits->lines[i] = (struct line){.timer.expired = let_through};
		TAILQ_INIT(&limits->lines[i].waiting);
	}
	return limits;
}

int bdev_limits_set(const struct api_bdev_set_qos_limit *params, struct error *error)
{
	struct bdev_limits *limits = NULL;
	struct bdev *bdev;
	int rc = bdev_find(params->name, NULL, &bdev, error);

	if (rc)
		return rc;

	struct api_rate_limits rates = bdev_limits_of(bdev);
	if (params->has_rw_ios_per_sec)
		rates.rw_ios_per_sec = params->rw_ios_per_sec;
	if (params->has_rw_mbytes_per_sec)
		rates.rw_mbytes_per_sec = params->rw_mbytes_per_sec;
	if (params->has_r_mbytes_per_sec)
		rates.r_mbytes_per_sec = params->r_mbytes_per_sec;
	if (params->has_w_mbytes_per_sec)
		rates.w_mbytes_per_sec = params->w_mbytes_per_sec;
	if ((rates.rw_ios_per_sec || rates.rw_mbytes_per_sec || rates.r_mbytes_per_sec ||
	     rates.w_mbytes_per_sec) &&
	    !(limits = create(rates)))
		return error_no_memory(error);
	replace(bdev, limits);
	if (limits)
		bdev_limits_describe(bdev, SETTING_KEEP(bdev_setting_under(bdev, "limits")));
	else
		setting_drop(bdev_setting_under(bdev, "limits"));
	return 0;
}

struct api_rate_limits bdev_limits_of(const struct bdev *bdev)
{
	return bdev->limits ? bdev->limits->rates : (struct api_rate_limits){0};
}

void bdev_limits_describe(const struct bdev *bdev, struct api_sink *sink)
{
	const struct api_rate_limits rates = bdev_limits_of(bdev);
	const struct api_bdev_set_qos_limit params = {
		.name = bdev->name,
		.has_rw_ios_per_sec = rates.rw_ios_per_sec,
		.rw_ios_per_sec = rates.rw_ios_per_sec,
		.has_rw_mbytes_per_sec = rates.rw_mbytes_per_sec,
		.rw_mbytes_per_sec = rates.rw_mbytes_per_sec,
		.has_r_mbytes_per_sec = rates.r_mbytes_per_sec,
		.r_mbytes_per_sec = rates.r_mbytes_per_sec,
		.has_w_mbytes_per_sec = rates.w_mbytes_per_sec,
		.w_mbytes_per_sec = rates.w_mbytes_per_sec,
	};

	if (bdev->limits)
		api_emit_bdev_set_qos_limit(sink, &params);
}

void bdev_limits_free(struct bdev *bdev)
{
	replace(bdev, NULL);
}
