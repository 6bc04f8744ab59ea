/* Operations that a module lacks, built from its reads and writes. */
#include "bdev/internal.h"

#include "core/iov.h"
#include "core/memory.h"

/* Small enough that zeroing a RAM disk does not keep the reactor from other hosts. */
enum { ZEROING_STEP_BYTES = 256 * KIB };

static_assert(ZEROING_STEP_BYTES >= (int)BDEV_MAX_BLOCK_BYTES, "a step holds a block");

struct emulation {
	struct bdev_io *parent;
	struct bdev_io step;
	struct iovec data;
	bool step_pending; /* with the module, and so abortable */
	bool aborted;
};

static enum bdev_status run_step(struct emulation *emulation)
{
	struct bdev_io *step = &emulation->step;
	enum bdev_status status = step->bdev->ops->submit(step);

	emulation->step_pending = status == BDEV_PENDING;
	return status;
}

static enum bdev_status finish(struct emulation *emulation, enum bdev_status status)
{
	struct bdev_io *parent = emulation->parent;

	if (parent->op == BDEV_COMPARE) {
		if (status == BDEV_OK &&
		    !iov_equal(parent->iov, parent->iov_count, emulation->data.iov_base))
			status = BDEV_MISCOMPARE;
		buffer_release(emulation->data.iov_base);
	}
	parent->nvme_status = emulation->step.nvme_status;
	parent->emulation = NULL;
	buffer_release(emulation);
	return status;
}

static void zero_next_blocks(struct emulation *emulation)
{
	const struct bdev_io *parent = emulation->parent;
	struct bdev_io *step = &emulation->step;

	step->first_block += step->block_count;
	step->block_count = MIN(parent->first_block + parent->block_count - step->first_block,
				ZEROING_STEP_BYTES / step->bdev->block_size);
	emulation->data.iov_len = bdev_io_bytes(step);

	enum bdev_status status = run_step(emulation);
	if (status != BDEV_PENDING)
		bdev_complete_later(step, status);
}

static void step_done(struct bdev_io *step, enum bdev_status status)
{
	struct emulation *emulation = CONTAINER_OF(step, struct emulation, step);
	struct bdev_io *parent = emulation->parent;
	bool more = status == BDEV_OK && step->first_block + step->block_count <
						 parent->first_block + parent->block_count;

	if (more && !emulation->aborted)
		zero_next_blocks(emulation);
	else
		bdev_complete(parent, finish(emulation, more ? BDEV_ABORTED : status));
}

static enum bdev_status compare(struct emulation *emulation)
{
	struct bdev_io *step = &emulation->step;

	step->block_count = emulation->parent->block_count;
	emulation->data.iov_len = bdev_io_bytes(step);
	emulation->data.iov_base = buffer_take_urgent(emulation->data.iov_len);
	if (!emulation->data.iov_base) {
		buffer_release(emulation);
		return BDEV_NO_MEMORY;
	}

	enum bdev_status status = run_step(emulation);
	return status == BDEV_PENDING ? status : finish(emulation, status);
}

enum bdev_status bdev_emulate(struct bdev_io *io)
{
	struct emulation *emulation = buffer_take_urgent(sizeof(*emulation));

	assert(io->op == BDEV_COMPARE || io->op == BDEV_WRITE_ZEROES || io->op == BDEV_UNMAP);
	if (!emulation)
		return BDEV_NO_MEMORY;
	*emulation = (struct emulation){.parent = io};
	emulation->step = (struct bdev_io){
		.bdev = io->bdev,
		.op = io->op == BDEV_COMPARE ? BDEV_READ : BDEV_WRITE,
		.first_block = io->first_block,
		.iov = &emulation->data,
		.iov_count = 1,
		.fua = io->fua,
		.done = step_done,
		.internal = true,
		.channel = io->channel,
	};
	io->emulation = emulation;
	if (io->op == BDEV_COMPARE)
		return compare(emulation);
	emulation->data.iov_base = (void *)memory_zeroes();
	zero_next_blocks(emulation);
	return BDEV_PENDING;
}

void bdev_emulation_abort(struct emulation *emulation)
{
	emulation->aborted = true;
	if (emulation->step_pending)
		bdev_abort(&emulation->step);
}
