/*
 * The reactor's `now` is this file's clock. One reading ends an I/O and starts the next, and for a
 * bdev it is the reading that the block layer takes for its own statistics.
 */
#include "apps/perf/job.h"

#include <string.h>

#include "apps/perf/pattern.h"
#include "core/region.h"

/* How long a device that completes inline may keep the reactor from its other jobs. */
enum { TURN_US = 25 };

static enum bdev_op op_of(const struct job *job, enum side side)
{
	return side == SIDE_READS ? BDEV_READ : job->flags->workload->op;
}

static bool verifies(const struct job *job)
{
	return job->flags->workload->order == ORDER_VERIFY;
}

static struct pattern_stamp stamp_of(const struct job *job, const struct slot *slot)
{
	return (struct pattern_stamp){job->run_key, job->device_number,
				      slot->first_block * job->device->block_size, slot->pass};
}

static void end(struct job *job)
{
	job->active_slots = 0;
	job->ended_at = ticks_now();
	poller_stop(&job->poller);
	reactor_send(&control_reactor, &job->ended);
}

/* Choosing the next I/O. */

static void place(const struct job *job, struct slot *slot, uint64_t unit)
{
	slot->first_block = job->base_block + unit * job->unit_blocks;
}

static bool choose_verified(struct job *job, struct slot *slot)
{
	bool ending = job->ios_left == 0 || slot->writes_left == 0;
	struct verify_step step;

	if (job->stopped || !verify_next(&slot->walk, ending, &step))
		return false;
	job->ios_left -= step.writes;
	slot->writes_left -= step.writes;
	place(job, slot, step.unit);
	slot->pass = step.pass;
	slot->side = step.writes ? SIDE_OTHERS : SIDE_READS;

	const struct iovec *data = &slot->data[slot->side];
	if (step.writes)
		pattern_fill(data->iov_base, data->iov_len, stamp_of(job, slot));
	else
		pattern_poison(data->iov_base, data->iov_len);
	/* That work, and the check of the last read, is no part of the device's latency. */
	this_reactor->now = ticks_now();
	return true;
}

static inline uint64_t choose_unit(struct job *job)
{
	if (job->flags->workload->order == ORDER_RANDOM)
		return LIKELY(job->zipf.count == 0) ? rng_below(&job->rng, job->span.count)
						    : zipf_draw(&job->zipf, &job->rng);
	if (UNLIKELY(job->next_unit == job->span.count))
		job->next_unit = 0;
	return job->next_unit++;
}

/* False when the slot has no more to do. */
static inline bool choose(struct job *job, struct slot *slot)
{
	if (UNLIKELY(verifies(job)))
		return choose_verified(job, slot);
	if (UNLIKELY(job->ios_left == 0))
		return false;
	job->ios_left--;
	place(job, slot, job->span.first + choose_unit(job));
	if (job->flags->workload->mixed)
		slot->side = rng_below(&job->rng, 100) < job->flags->read_percent ? SIDE_READS
										  : SIDE_OTHERS;
	return true;
}

/* Counting one that has ended. */

static void check_data(struct job *job, const struct slot *slot)
{
	const struct iovec *data = &slot->data[SIDE_READS];

	if (job_has_failed(job) ||
	    !pattern_check(data->iov_base, data->iov_len, stamp_of(job, slot), &job->fault))
		return;
	error_prefix(&job->fault, 0, "verification failed: ");
	job->failures++;
	job_stop(job);
}

static inline void succeed(struct job *job, const struct slot *slot)
{
	job->last_completion_at = this_reactor->now;
	histogram_add(&job->latency[slot->side], job->last_completion_at - slot->started_at);
	if (UNLIKELY(verifies(job)) && slot->side == SIDE_READS)
		check_data(job, slot);
}

__attribute__((cold)) static void fail(struct job *job, const struct slot *slot, const char *reason)
{
	static const char *const nouns[BDEV_OP_COUNT] = {
		[BDEV_READ] = "a read",
		[BDEV_WRITE] = "a write",
		[BDEV_UNMAP] = "an unmap",
		[BDEV_WRITE_ZEROES] = "a zeroing",
	};
	enum bdev_op op = op_of(job, slot->side);

	job->last_completion_at = this_reactor->now = ticks_now();
	job->failures++;
	if (!job->flags->keep_going)
		job_stop(job);
	if (job_has_failed(job))
		return;
	if (op == BDEV_FLUSH)
		error_set(&job->fault, 0, "a flush failed: %s", reason);
	else
		error_set(&job->fault, 0, "%s of %u bytes at byte %" PRIu64 " failed: %s",
			  nouns[op], job->flags->io_bytes, stamp_of(job, slot).offset, reason);
}

static inline void count_bdev(struct job *job, const struct slot *slot, enum bdev_status status)
{
	static const char *const reasons[BDEV_UNSUPPORTED + 1] = {
		[BDEV_OUT_OF_RANGE] = "that is past the device's end",
		[BDEV_READ_ONLY] = "the device is read-only",
		[BDEV_NO_SPACE] = "the device has no space left",
		[BDEV_NO_MEMORY] = "memory has run out",
		[BDEV_ABORTED] = "it was aborted",
	};

	if (LIKELY(status == BDEV_OK))
		succeed(job, slot);
	else if (status == BDEV_NVME_STATUS)
		fail(job, slot, nvme_status_to_text(slot->io.nvme_status).text);
	else
		fail(job, slot, reasons[status] ?: "the device reported an I/O error");
}

static inline void count_nvme(struct job *job, const struct slot *slot, enum nvme_status status)
{
	if (LIKELY(status == NVME_OK)) {
		this_reactor->now = ticks_now();
		succeed(job, slot);
		return;
	}
	fail(job, slot, nvme_status_to_text(status).text);
	/* The driver has waited for it as long as it may, so there is nothing to go on with. */
	if (status == NVME_NO_PATH)
		job_stop(job);
}

/* Submitting. Each of these says whether the I/O has ended already. */

static inline bool submit_bdev(struct job *job, struct slot *slot)
{
	slot->io.op = op_of(job, slot->side);
	slot->io.first_block = slot->first_block;
	slot->io.iov = &slot->data[slot->side];

	enum bdev_status status = bdev_submit(&slot->io);
	if (status == BDEV_PENDING)
		return false;
	count_bdev(job, slot, status);
	return true;
}

static inline bool submit_nvme(struct job *job, struct slot *slot)
{
	static const enum nvme_op ops[BDEV_OP_COUNT] = {
		[BDEV_READ] = NVME_READ,	[BDEV_WRITE] = NVME_WRITE,
		[BDEV_UNMAP] = NVME_DEALLOCATE, [BDEV_WRITE_ZEROES] = NVME_WRITE_ZEROES,
		[BDEV_FLUSH] = NVME_FLUSH,
	};

	slot->request.op = ops[op_of(job, slot->side)];
	slot->request.first_block = slot->first_block;
	slot->request.iov = &slot->data[slot->side];

	enum nvme_status status = nvme_submit(slot->queue, &slot->request);
	if (status == NVME_PENDING)
		return false;
	count_nvme(job, slot, status);
	return true;
}

/* A slot whose I/O ends inline goes to the back, so that all the buffers are used in turn. */
static inline void advance(struct job *job, struct slot *slot)
{
	if (UNLIKELY(!choose(job, slot))) {
		if (--job->active_slots == 0)
			end(job);
		return;
	}
	slot->started_at = this_reactor->now;
	if (job->device->bdev ? submit_bdev(job, slot) : submit_nvme(job, slot)) {
		STAILQ_INSERT_TAIL(&job->ready, slot, link);
		poller_start(&job->poller);
	}
}

static void bdev_done(struct bdev_io *io, enum bdev_status status)
{
	struct slot *slot = CONTAINER_OF(io, struct slot, io);

	if (UNLIKELY(slot->job->active_slots == 0))
		return; /* abandoned */
	count_bdev(slot->job, slot, status);
	advance(slot->job, slot);
}

static void nvme_done(struct nvme_request *request, enum nvme_status status)
{
	struct slot *slot = CONTAINER_OF(request, struct slot, request);

	if (UNLIKELY(slot->job->active_slots == 0))
		return; /* abandoned */
	count_nvme(slot->job, slot, status);
	advance(slot->job, slot);
}

static bool advance_ready(struct poller *poller)
{
	struct job *job = CONTAINER_OF(poller, struct job, poller);
	uint64_t turn_ticks = ticks_from_us(TURN_US);
	uint64_t turn_start = this_reactor->now = ticks_now();

	for (struct slot *slot; (slot = STAILQ_FIRST(&job->ready));) {
		if (this_reactor->now - turn_start > turn_ticks)
			return true;
		STAILQ_REMOVE_HEAD(&job->ready, link);
		advance(job, slot);
	}
	poller_stop(poller);
	return true;
}

/* Memory: the slots, and then their buffers. */

static size_t buffer_spacing(const struct flags *flags)
{
	if (flags->io_bytes > HUGE_PAGE_BYTES)
		return roundup(flags->io_bytes, HUGE_PAGE_BYTES);
	/* As core/buffer.h aligns them. */
	return (size_t)2 << (31 - __builtin_clz(flags->io_bytes - 1));
}

static bool has_buffer(const struct flags *flags, enum side side)
{
	if (flags->workload->order == ORDER_VERIFY)
		return true;
	return flags_move_data(flags) && flags->read_percent != (side == SIDE_READS ? 0 : 100);
}

static size_t buffers_offset(const struct flags *flags)
{
	size_t alignment = MIN(buffer_spacing(flags), HUGE_PAGE_BYTES);

	return roundup(flags->depth * sizeof(struct slot), alignment);
}

size_t job_memory_bytes(const struct flags *flags)
{
	size_t sides = has_buffer(flags, SIDE_READS) + has_buffer(flags, SIDE_OTHERS);

	return roundup(buffers_offset(flags) + sides * flags->depth * buffer_spacing(flags),
		       HUGE_PAGE_BYTES);
}

static void prepare_slot(struct job *job, struct slot *slot, uint32_t index)
{
	const struct flags *flags = job->flags;

	slot->job = job;
	slot->side = flags->read_percent == 100 ? SIDE_READS : SIDE_OTHERS;
	slot->queue = job->queues[index % flags->queues];
	if (verifies(job))
		slot->walk = verify_walk_over(span_part(job->span, index, flags->depth));
	if (job->device->bdev)
		slot->io = (struct bdev_io){
			.bdev = job->device->bdev,
			.block_count = job->unit_blocks,
			.iov_count = flags_move_data(flags),
			.done = bdev_done,
		};
	else
		slot->request = (struct nvme_request){
			.namespace = job->device->namespace,
			.block_count = job->unit_blocks,
			.iov_count = flags_move_data(flags),
			.done = nvme_done,
		};
}

void job_prepare(struct job *job)
{
	const struct flags *flags = job->flags;

	if (!(job->slots = region_map(job_memory_bytes(flags))))
		return;

	char *buffer = (char *)job->slots + buffers_offset(flags);
	for (uint32_t i = 0; i < flags->depth; i++) {
		prepare_slot(job, &job->slots[i], i);
		for (enum side side = 0; side < SIDE_COUNT; side++) {
			if (!has_buffer(flags, side))
				continue;
			job->slots[i].data[side] = (struct iovec){buffer, flags->io_bytes};
			/* Data that does not compress, and no page fault left for the run. */
			pattern_fill(buffer, flags->io_bytes,
				     (struct pattern_stamp){.run = rng_next(&job->rng)});
			buffer += buffer_spacing(flags);
		}
	}
}

void job_unmap(struct job *job)
{
	if (job->slots)
		region_unmap(job->slots, job_memory_bytes(job->flags));
}

/* What the control thread asks for. */

static uint64_t count_ios(const struct job *job)
{
	__uint128_t count = job->flags->ios_per_job;

	if (job->flags->ios_in_percent)
		count = howmany(count * job->span.count, 100);
	return count && count < UINT64_MAX ? (uint64_t)count : UINT64_MAX;
}

void job_start(struct job *job)
{
	const struct flags *flags = job->flags;

	if (flags->zipf_theta > 0)
		job->zipf = zipf_over(job->span.count, flags->zipf_theta);
	job->ios_left = count_ios(job);
	job->active_slots = flags->depth;
	STAILQ_INIT(&job->ready);
	for (uint32_t i = 0; i < flags->depth; i++) {
		struct slot *slot = &job->slots[i];

		slot->writes_left =
			span_part((struct span){0, job->ios_left}, i, flags->depth).count;
		STAILQ_INSERT_TAIL(&job->ready, slot, link);
	}
	job_begin_measuring(job);
	job->poller.poll = advance_ready;
	poller_start(&job->poller);
}

void job_begin_measuring(struct job *job)
{
	if (job->active_slots == 0)
		return;
	memset(job->latency, 0, sizeof(job->latency));
	job->began_at = ticks_now();
	job->last_completion_at = job->last_completion_at ?: job->began_at;
}

void job_finish(struct job *job)
{
	job->ios_left = 0;
}

void job_stop(struct job *job)
{
	job_finish(job);
	job->stopped |= job->active_slots > 0;
}

void job_abandon(struct job *job)
{
	job_stop(job);
	if (job->active_slots)
		end(job);
}
