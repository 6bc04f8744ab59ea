#include "bdev_modules/error/faulty.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bdev/settings.h"
#include "bdev/stack.h"
#include "core/iov.h"

/* Reactors read the rest only after they have taken one from `remaining`. */
struct fault {
	atomic_uint remaining;
	_Atomic uint64_t queue_depth;
	enum api_error_type type;
	uint64_t corrupt_offset;
	uint8_t corrupt_bits;
	uint16_t nvme_status;
};

struct faulty_io {
	struct bdev_io *io;
	struct bdev_io below;
	TAILQ_ENTRY(faulty_io) link;
	bool parked;
	uint64_t corrupt_offset;
	uint8_t corrupt_bits;
	struct iovec spoilt_copy;
};

struct faulty {
	struct bdev_stack stack;
	struct fault faults[API_ERROR_IO_TYPE_ALL];
	_Atomic uint64_t in_flight;
	TAILQ_HEAD(, faulty_io) parked[]; /* each reactor's own */
};

static struct faulty *faulty_of(const struct bdev *bdev)
{
	return CONTAINER_OF(bdev, struct faulty, stack.bdev);
}

/* NULL once the I/O is aborted. */
static struct faulty_io **state_of(struct bdev_io *io)
{
	return (struct faulty_io **)io->scratch;
}

static const struct fault *take_fault(struct faulty *faulty, enum bdev_op op)
{
	static const enum api_error_io_type kinds[BDEV_OP_COUNT] = {
		[BDEV_READ] = API_ERROR_IO_TYPE_READ,
		[BDEV_WRITE] = API_ERROR_IO_TYPE_WRITE,
		[BDEV_WRITE_ZEROES] = API_ERROR_IO_TYPE_WRITE,
		[BDEV_COMPARE_AND_WRITE] = API_ERROR_IO_TYPE_WRITE,
		[BDEV_UNMAP] = API_ERROR_IO_TYPE_UNMAP,
		[BDEV_FLUSH] = API_ERROR_IO_TYPE_FLUSH,
	};
	struct fault *fault = &faulty->faults[kinds[op]];
	unsigned int remaining = fault->remaining;

	while (remaining && faulty->in_flight >= fault->queue_depth)
		if (atomic_compare_exchange_weak(&fault->remaining, &remaining, remaining - 1))
			return fault;
	return NULL;
}

static void corrupt(const struct faulty_io *state)
{
	uint8_t *byte =
		iov_byte_at(state->below.iov, state->below.iov_count, state->corrupt_offset);

	if (byte)
		*byte ^= state->corrupt_bits;
}

static enum bdev_status finish(struct faulty_io *state, enum bdev_status status)
{
	struct bdev_io *io = state->io;

	if (io->op == BDEV_READ && state->corrupt_bits)
		corrupt(state);
	if (state->spoilt_copy.iov_base)
		buffer_release(state->spoilt_copy.iov_base);
	bdev_stack_take_result(io, &state->below);
	faulty_of(io->bdev)->in_flight--;
	*state_of(io) = NULL;
	buffer_release(state);
	return status;
}

static void below_done(struct bdev_io *below, enum bdev_status status)
{
	struct faulty_io *state = CONTAINER_OF(below, struct faulty_io, below);
	struct bdev_io *io = state->io;

	bdev_complete(io, finish(state, status));
}

/* The submitter's own data may be shared or read-only. */
static enum bdev_status write_spoilt_copy(struct faulty_io *state)
{
	struct iovec *copy = &state->spoilt_copy;

	copy->iov_len = bdev_io_bytes(state->io);
	if (!(copy->iov_base = buffer_take_urgent(copy->iov_len)))
		return BDEV_NO_MEMORY;
	iov_gather(copy->iov_base, state->io->iov, state->io->iov_count);
	state->below.iov = copy;
	state->below.iov_count = 1;
	corrupt(state);
	return bdev_submit(&state->below);
}

static enum bdev_status apply(const struct fault *fault, struct faulty_io *state)
{
	switch (fault->type) {
	case API_ERROR_TYPE_PENDING:
		state->parked = true;
		TAILQ_INSERT_TAIL(&faulty_of(state->io->bdev)->parked[this_reactor->index], state,
				  link);
		return BDEV_PENDING;
	case API_ERROR_TYPE_CORRUPT_DATA:
		state->corrupt_offset = fault->corrupt_offset;
		state->corrupt_bits = fault->corrupt_bits;
		return state->io->op == BDEV_WRITE ? write_spoilt_copy(state)
						   : bdev_submit(&state->below);
	case API_ERROR_TYPE_NOMEM:
		return BDEV_NO_MEMORY;
	case API_ERROR_TYPE_NVME_FAILURE:
		state->below.nvme_status = fault->nvme_status;
		return BDEV_NVME_STATUS;
	default:
		return BDEV_FAILED;
	}
}

static enum bdev_status submit(struct bdev_io *io)
{
	struct faulty *faulty = faulty_of(io->bdev);

	/* As a read, it meets the faults of reads. */
	if (io->op == BDEV_COMPARE)
		return BDEV_UNSUPPORTED;

	struct faulty_io *state = buffer_take_urgent(sizeof(*state));
	if (!state)
		return BDEV_NO_MEMORY;
	*state = (struct faulty_io){.io = io};
	*state_of(io) = state;
	bdev_stack_forward(io, &state->below, below_done);

	const struct fault *fault = take_fault(faulty, io->op);
	faulty->in_flight++;

	enum bdev_status status = fault ? apply(fault, state) : bdev_submit(&state->below);
	return status == BDEV_PENDING ? status : finish(state, status);
}

static void abort_io(struct bdev_io *io)
{
	struct faulty_io *state = *state_of(io);

	if (state && state->parked) {
		TAILQ_REMOVE(&faulty_of(io->bdev)->parked[this_reactor->index], state, link);
		bdev_complete_later(io, finish(state, BDEV_ABORTED));
	} else if (state) {
		bdev_abort(&state->below);
	}
}

static void describe(const struct bdev *bdev, struct api_sink *sink)
{
	api_emit_bdev_error_create(
		sink, &(struct api_bdev_error_create){faulty_of(bdev)->stack.base_name,
						      bdev_described_uuid(bdev, sink)});
}

static void report(const struct bdev *bdev, struct arena *arena,
		   struct api_driver_specific *details)
{
	details->has_error_disk = true;
	details->error_disk.base_bdev = faulty_of(bdev)->stack.base_name;
}

const struct bdev_ops faulty_ops = {
	.product_name = "Error Injection Disk",
	.method_prefix = "bdev_error",
	.submit = submit,
	.abort = abort_io,
	.describe = describe,
	.report = report,
	.destroy_await = bdev_stack_destroy_await,
	.forwards_compare_and_write = true,
};

/* The device's own name is made from the base's as it was given, so that must last. */
static int check_base_name(const char *name, struct error *error)
{
	struct bdev *base;

	if (!settings_are_kept() || bdev_find(name, NULL, &base, error) ||
	    strcmp(name, base->name) == 0 || !bdev_is_fleeting(base))
		return 0;
	return error_set(error, -EINVAL,
			 "bdev \"%s\" will have another UUID after a restart; give its name",
			 base->name);
}

int faulty_create(const struct api_bdev_error_create *params, struct error *error)
{
	int rc = check_base_name(params->base_name, error);

	if (rc)
		return rc;

	struct faulty *faulty =
		calloc(1, sizeof(*faulty) + reactor_count * sizeof(faulty->parked[0]));
	char name[2 * BDEV_NAME_MAX];

	if (!faulty)
		return error_no_memory(error);
	faulty->stack.bdev.ops = &faulty_ops;
	faulty->stack.bdev.uuid = params->uuid;
	for (unsigned int i = 0; i < reactor_count; i++)
		TAILQ_INIT(&faulty->parked[i]);
	snprintf(name, sizeof(name), "EE_%s", params->base_name);
	return bdev_stack_create(&faulty->stack, name, params->base_name, error);
}

static int check_fault(const struct api_bdev_error_inject_error *params, struct error *error)
{
	if (params->error_type == API_ERROR_TYPE_CORRUPT_DATA && params->corrupt_value == 0)
		return error_set(error, -EINVAL,
				 "corrupt_value 0 would change nothing on \"%s\"; give 1 to 255",
				 params->name);
	if (params->error_type == API_ERROR_TYPE_NVME_FAILURE &&
	    (params->nvme_sct > 7 || params->nvme_sc > 255 ||
	     !(params->nvme_sct | params->nvme_sc)))
		return error_set(
			error, -EINVAL,
			"nvme_sct %u with nvme_sc %u is no failure for \"%s\"; give a type "
			"up to 7 and a code up to 255, not both 0",
			params->nvme_sct, params->nvme_sc, params->name);
	return 0;
}

int faulty_inject(const struct api_bdev_error_inject_error *params, struct error *error)
{
	bool clear = params->io_type == API_ERROR_IO_TYPE_CLEAR;
	struct bdev *bdev;
	int rc = bdev_find(params->name, &faulty_ops, &bdev, error);

	if (rc || (!clear && (rc = check_fault(params, error))))
		return rc;
	for (unsigned int kind = API_ERROR_IO_TYPE_READ; kind < API_ERROR_IO_TYPE_ALL; kind++) {
		struct fault *fault = &faulty_of(bdev)->faults[kind];

		if (!clear && params->io_type != API_ERROR_IO_TYPE_ALL && params->io_type != kind)
			continue;
		fault->remaining = 0;
		reactors_synchronize();
		fault->queue_depth = params->queue_depth;
		fault->type = params->error_type;
		fault->corrupt_offset = params->corrupt_offset;
		fault->corrupt_bits = params->corrupt_value;
		fault->nvme_status = (uint16_t)(params->nvme_sct << 8 | params->nvme_sc);
		fault->remaining = clear ? 0 : params->num;
	}
	return 0;
}

static void resume_here(void *argument)
{
	struct faulty *faulty = argument;
	struct faulty_io *state;

	while ((state = TAILQ_FIRST(&faulty->parked[this_reactor->index]))) {
		struct bdev_io *io = state->io;

		TAILQ_REMOVE(&faulty->parked[this_reactor->index], state, link);
		state->parked = false;

		enum bdev_status status = bdev_submit(&state->below);
		if (status != BDEV_PENDING)
			bdev_complete_later(io, finish(state, status));
	}
}

int faulty_resume(const char *name, struct error *error)
{
	struct bdev *bdev;
	int rc = bdev_find(name, &faulty_ops, &bdev, error);

	if (rc == 0)
		reactors_call(resume_here, faulty_of(bdev));
	return rc;
}
