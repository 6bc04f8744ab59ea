#include "bdev/exclusion.h"
#include "bdev/histogram.h"
#include "bdev/internal.h"
#include "bdev/range.h"
#include "core/copier.h"

static _Thread_local uint64_t pending_here;

uint64_t bdev_pending_here(void)
{
	return pending_here;
}

/* One clock reading ends this I/O's latency, and that of the layers above, and starts the next. */
static void count_success(const struct bdev *bdev, struct bdev_channel *channel, enum bdev_op op,
			  uint64_t bytes, uint64_t started_at)
{
	struct bdev_counter *counter = &channel->stats.by_op[op];
	uint64_t now = bdev->transparent ? this_reactor->now : ticks_now();
	uint64_t ticks = now - started_at;

	this_reactor->now = now;
	counter->operations++;
	counter->bytes += bytes;
	counter->ticks += ticks;
	counter->longest = MAX(counter->longest, ticks);
	counter->shortest = MIN(counter->shortest - 1, ticks - 1) + 1;
	if (LIKELY(op <= BDEV_WRITE))
		latency_count(&channel->stats.latency[op], ticks);
	if (UNLIKELY(channel->histogram))
		bdev_histogram_count(channel->histogram, op, ticks);
}

static void count(const struct bdev_io *io, enum bdev_status status)
{
	if (UNLIKELY(io->unseen))
		return;
	if (LIKELY(status == BDEV_OK))
		count_success(io->bdev, io->channel,
			      io->op == BDEV_COMPARE_AND_WRITE ? BDEV_WRITE : io->op,
			      bdev_io_bytes(io), io->started_at);
	else if (status != BDEV_MISCOMPARE && status != BDEV_ABORTED)
		io->channel->stats.failures++;
}

static bool is_for_module(const struct bdev_io *io)
{
	return LIKELY(io->op <= BDEV_FLUSH) || bdev_io_is_shared_compare(io);
}

enum bdev_status bdev_execute(struct bdev_io *io)
{
	enum bdev_status status = is_for_module(io) ? io->bdev->ops->submit(io) : BDEV_UNSUPPORTED;

	return UNLIKELY(status == BDEV_UNSUPPORTED) ? bdev_emulate(io) : status;
}

static enum bdev_status note_start(struct bdev_io *io, enum bdev_status status)
{
	if (status == BDEV_PENDING) {
		TAILQ_INSERT_TAIL(&io->channel->in_flight, io, link);
		pending_here++;
	} else {
		count(io, status);
	}
	return status;
}

enum bdev_status bdev_start(struct bdev_io *io)
{
	enum bdev_status status = bdev_exclusion_enter(io) ? bdev_execute(io) : BDEV_PENDING;

	if (status != BDEV_PENDING && io->exclusion)
		bdev_exclusion_leave(io);
	return note_start(io, status);
}

enum bdev_status bdev_admit(struct bdev_io *io)
{
	io->queued = bdev_io_is_held(io);
	if (!io->queued)
		return bdev_start(io);
	TAILQ_INSERT_TAIL(&io->channel->queued, io, link);
	return BDEV_PENDING;
}

static inline enum bdev_status submit(struct bdev_io *io, bool unseen)
{
	const struct bdev *bdev = io->bdev;
	struct bdev_channel *channel = bdev_channel_here(bdev);

	if (io->op == BDEV_FLUSH) {
		io->first_block = 0;
		io->block_count = LOAD_RELAXED(&bdev->block_count);
	}
	if (UNLIKELY(!bdev_has_range(bdev, io->first_block, io->block_count) ||
		     (io->op == BDEV_COPY &&
		      !bdev_has_range(bdev, io->source_block, io->block_count))))
		return BDEV_OUT_OF_RANGE;
	if (UNLIKELY(LOAD_RELAXED(&bdev->read_only)) && bdev_op_changes(io->op))
		return BDEV_READ_ONLY;
	if (UNLIKELY(io->block_count == 0 || (io->op == BDEV_UNMAP && !bdev->can_unmap)))
		return BDEV_OK;

	io->channel = channel;
	io->emulation = NULL;
	io->internal = false;
	io->delays_hold = false;
	io->started_at = this_reactor->now;
	io->unseen = unseen;
	io->queued = io->throttled = false;
	io->exclusion = EXCLUSION_NONE;
	if (LIKELY(!channel->gated && io->op != BDEV_COMPARE_AND_WRITE))
		return note_start(io, bdev_execute(io));
	if (bdev_io_is_shared_compare(io) && io->block_count > bdev->shared_compare_blocks) {
		io->nvme_status = BDEV_NVME_NOT_ATOMIC;
		return BDEV_NVME_STATUS;
	}
	return channel->limits && bdev_limits_delay(io) ? BDEV_PENDING : bdev_admit(io);
}

enum bdev_status bdev_submit(struct bdev_io *io)
{
	return submit(io, false);
}

enum bdev_status bdev_submit_unseen(struct bdev_io *io)
{
	return submit(io, true);
}

struct reactor *bdev_io_reactor(const struct bdev_io *io)
{
	return io->channel->reactor;
}

void bdev_complete(struct bdev_io *io, enum bdev_status status)
{
	assert(status != BDEV_PENDING && io->channel->reactor == this_reactor);
	if (UNLIKELY(status == BDEV_UNSUPPORTED) && (status = bdev_emulate(io)) == BDEV_PENDING)
		return;
	if (!io->internal) {
		TAILQ_REMOVE(&io->channel->in_flight, io, link);
		pending_here--;
		count(io, status);
		if (UNLIKELY(io->exclusion))
			bdev_exclusion_leave(io);
		if (UNLIKELY(io->delays_hold))
			bdev_hold_io_ended(io->channel);
	}
	io->done(io, status);
}

static void complete_now(struct message *message)
{
	struct bdev_io *io = CONTAINER_OF(message, struct bdev_io, late_completion);

	bdev_complete(io, io->late_status);
}

void bdev_complete_later(struct bdev_io *io, enum bdev_status status)
{
	io->late_status = status;
	io->late_completion = (struct message){.run = complete_now, .batched = true};
	reactor_send(io->channel->reactor, &io->late_completion);
}

/* An I/O that waits behind a hold is left alone, since holds are short. */
void bdev_abort(struct bdev_io *io)
{
	if (io->throttled)
		bdev_limits_abort(io);
	else if (io->exclusion >= EXCLUSION_EARLY)
		bdev_exclusion_abort(io);
	else if (io->emulation)
		bdev_emulation_abort(io->emulation);
	else if (!io->queued && is_for_module(io) && io->bdev->ops->abort)
		io->bdev->ops->abort(io);
}

static inline bool completes_inline(const struct bdev *bdev, size_t bytes)
{
	return bdev->synchronous && !bdev_channel_here(bdev)->gated &&
	       !(copier_wants(bytes) && bdev->uses_copier);
}

bool bdev_completes_inline_for(const struct bdev *bdev, size_t bytes)
{
	return completes_inline(bdev, bytes);
}

bool bdev_takes_data_at_once_for(const struct bdev *bdev, size_t bytes)
{
	while (bdev->transparent && !bdev_channel_here(bdev)->gated)
		bdev = bdev->base;
	return completes_inline(bdev, bytes);
}

bool bdev_completes_inline(const struct bdev *bdev)
{
	return bdev_completes_inline_for(bdev, SIZE_MAX);
}

bool bdev_takes_data_at_once(const struct bdev *bdev)
{
	return bdev_takes_data_at_once_for(bdev, SIZE_MAX);
}

bool bdev_writes_from_anywhere(const struct bdev *bdev)
{
	if (LIKELY(!this_reactor->copier))
		return bdev->writes_from_anywhere;
	while (bdev->transparent)
		bdev = bdev->base;
	return bdev->writes_from_anywhere || bdev->uses_copier;
}

bool bdev_digests_data(const struct bdev *bdev)
{
	while (bdev->base)
		bdev = bdev->base;
	return LOAD_RELAXED(&bdev->digests_data);
}

const void *bdev_borrow(struct bdev *bdev, uint64_t first_block, uint64_t block_count, bool stable)
{
	struct bdev_channel *channel = bdev_channel_here(bdev);
	uint64_t bytes = block_count * bdev->block_size;

	if (!bdev->ops->lend || !bdev_has_range(bdev, first_block, block_count) ||
	    (UNLIKELY(channel->gated) &&
	     (channel->limits || bdev_is_held(channel, first_block, block_count))))
		return NULL;

	const void *memory = bdev->ops->lend(bdev, first_block * bdev->block_size, bytes, stable);
	if (memory)
		count_success(bdev, channel, BDEV_READ, bytes, this_reactor->now);
	return memory;
}

/* A loan takes next to no time, so it is among the quickest that have been counted. */
static void uncount(uint64_t *buckets, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (buckets[i]) {
			buckets[i]--;
			return;
		}
	}
}

void bdev_return_unused(struct bdev *bdev, uint64_t block_count)
{
	struct bdev_channel *channel = bdev_channel_here(bdev);
	struct bdev_counter *reads = &channel->stats.by_op[BDEV_READ];
	struct bdev_histogram *histogram = channel->histogram;

	reads->operations--;
	reads->bytes -= block_count * bdev->block_size;
	uncount(channel->stats.latency[BDEV_READ].buckets, LATENCY_BUCKETS);
	if (histogram && (histogram->ops & 1U << BDEV_READ))
		uncount(bdev_histogram_share(histogram, this_reactor), histogram->bucket_count);
	if (bdev->transparent)
		bdev_return_unused((struct bdev *)bdev->base,
				   block_count * (bdev->block_size / bdev->base->block_size));
}
