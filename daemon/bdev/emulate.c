/* Operations that a module lacks, built from its reads and writes. */
#include "bdev/internal.h"

#include "core/iov.h"
#include "core/memory.h"

/* Small enough that zeroing or copying a RAM disk does not keep the reactor from other hosts. */
enum { STEP_BYTES = 256 * KIB, MEAGRE_STEP_BYTES = 16 * KIB, RETRY_US = 500 };

static_assert(STEP_BYTES >= (int)BDEV_MAX_BLOCK_BYTES, "a step holds a block");

struct emulation {
	struct bdev_io *parent;
	struct bdev_io step;
	struct iovec data;
	void *buffer;
	uint64_t step_blocks; /* the most */
	uint64_t blocks_done;
	struct timer retry;
	bool step_pending; /* with the module, and so abortable */
	bool aborted;
};

static bool compares(const struct bdev_io *io)
{
	return io->op == BDEV_COMPARE || io->op == BDEV_COMPARE_AND_WRITE;
}

/* The next blocks' distance from the start. A copy onto its own tail goes backwards. */
static uint64_t next_blocks(struct emulation *emulation)
{
	const struct bdev_io *parent = emulation->parent;
	struct bdev_io *step = &emulation->step;
	uint64_t left = parent->block_count - emulation->blocks_done;

	step->block_count = MIN(left, emulation->step_blocks);
	emulation->data.iov_len = bdev_io_bytes(step);
	return parent->op == BDEV_COPY &&
			       parent->first_block - parent->source_block < parent->block_count
		       ? left - step->block_count
		       : emulation->blocks_done;
}

static enum bdev_status run_step(struct emulation *emulation, enum bdev_op op)
{
	const struct bdev_io *parent = emulation->parent;
	struct bdev_io *step = &emulation->step;
	bool from_source = parent->op == BDEV_COPY && op == BDEV_READ;

	step->op = op;
	step->first_block =
		(from_source ? parent->source_block : parent->first_block) + next_blocks(emulation);
	step->fua = parent->fua && op == BDEV_WRITE;
	if (parent->op == BDEV_COMPARE_AND_WRITE && op == BDEV_WRITE)
		step->iov = &parent->iov[1];

	enum bdev_status status = step->bdev->ops->submit(step);
	emulation->step_pending = status == BDEV_PENDING;
	/* What may have many steps takes one in each turn. */
	if (status == BDEV_PENDING || compares(parent))
		return status;
	bdev_complete_later(step, status);
	return BDEV_PENDING;
}

static enum bdev_status run_first_step(struct emulation *emulation)
{
	return run_step(emulation, emulation->buffer ? BDEV_READ : BDEV_WRITE);
}

/* The submitter's memory may be a guest's, and equal by now. */
static enum bdev_status note_mismatch(const struct emulation *emulation)
{
	struct bdev_io *parent = emulation->parent;
	const uint8_t *expected = parent->iov->iov_base, *found = emulation->buffer;
	size_t at = 0;

	while (at + 1 < parent->iov->iov_len && expected[at] == found[at])
		at++;
	parent->mismatch_at = at;
	return BDEV_MISCOMPARE;
}

/* Takes the outcome of a step, and returns that of the whole. */
static enum bdev_status advance(struct emulation *emulation, enum bdev_status status)
{
	const struct bdev_io *parent = emulation->parent;
	const struct bdev_io *step = &emulation->step;

	while (status == BDEV_OK) {
		bool has_read = step->op == BDEV_READ;

		if (has_read && compares(parent) &&
		    !iov_equal(parent->iov, parent->op == BDEV_COMPARE ? parent->iov_count : 1,
			       emulation->buffer))
			return note_mismatch(emulation);
		emulation->blocks_done += has_read ? 0 : step->block_count;
		if (parent->op == BDEV_COMPARE || emulation->blocks_done == parent->block_count)
			return BDEV_OK;
		if (emulation->aborted)
			return BDEV_ABORTED;
		status = has_read ? run_step(emulation, BDEV_WRITE) : run_first_step(emulation);
	}
	if (status != BDEV_NO_MEMORY || parent->op < BDEV_COPY)
		return status;
	/* The submitter would start again, from blocks that may have changed by now. */
	if (emulation->aborted)
		return BDEV_ABORTED;
	timer_arm(&emulation->retry, ticks_now() + ticks_from_us(RETRY_US));
	return BDEV_PENDING;
}

static void finish(struct emulation *emulation)
{
	struct bdev_io *parent = emulation->parent;

	if (emulation->buffer)
		buffer_release(emulation->buffer);
	parent->nvme_status = emulation->step.nvme_status;
	parent->emulation = NULL;
	buffer_release(emulation);
}

static void step_done(struct bdev_io *step, enum bdev_status status)
{
	struct emulation *emulation = CONTAINER_OF(step, struct emulation, step);
	struct bdev_io *parent = emulation->parent;

	emulation->step_pending = false;
	if ((status = advance(emulation, status)) == BDEV_PENDING)
		return;
	finish(emulation);
	bdev_complete(parent, status);
}

static void repeat_step(struct timer *retry)
{
	struct emulation *emulation = CONTAINER_OF(retry, struct emulation, retry);
	enum bdev_status status =
		emulation->aborted ? BDEV_ABORTED : run_step(emulation, emulation->step.op);

	if (status != BDEV_PENDING)
		step_done(&emulation->step, status);
}

/* A copy comes with no data of its own, so when the pool is short it makes do with little. */
static bool take_buffer(struct emulation *emulation)
{
	const struct bdev_io *io = emulation->parent;
	size_t bytes = compares(io) ? bdev_io_bytes(io) : MIN(bdev_io_bytes(io), STEP_BYTES);

	if (io->op == BDEV_COPY && !(emulation->buffer = buffer_take_spare(bytes)))
		bytes = MAX(MIN(bytes, MEAGRE_STEP_BYTES), io->bdev->block_size);
	emulation->step_blocks = bytes / io->bdev->block_size;
	if (io->op != BDEV_COPY && !compares(io))
		emulation->data.iov_base = (void *)memory_zeroes();
	else if (emulation->buffer || (emulation->buffer = buffer_take_urgent(bytes)))
		emulation->data.iov_base = emulation->buffer;
	return emulation->data.iov_base;
}

enum bdev_status bdev_emulate(struct bdev_io *io)
{
	struct emulation *emulation = buffer_take_urgent(sizeof(*emulation));

	assert(io->op != BDEV_READ && io->op != BDEV_WRITE && io->op != BDEV_FLUSH);
	assert(!bdev_io_is_shared_compare(io));
	if (!emulation)
		return BDEV_NO_MEMORY;
	*emulation = (struct emulation){.parent = io, .retry.expired = repeat_step};
	emulation->step = (struct bdev_io){
		.bdev = io->bdev,
		.iov = &emulation->data,
		.iov_count = 1,
		.done = step_done,
		.internal = true,
		.channel = io->channel,
	};
	io->emulation = emulation;

	enum bdev_status status = take_buffer(emulation)
					  ? advance(emulation, run_first_step(emulation))
					  : BDEV_NO_MEMORY;
	if (status != BDEV_PENDING)
		finish(emulation);
	return status;
}

void bdev_emulation_abort(struct emulation *emulation)
{
	emulation->aborted = true;
	if (emulation->step_pending)
		bdev_abort(&emulation->step);
}
