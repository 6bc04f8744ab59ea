/* The NVM command set: each command is checked and turned into I/O to its namespace's bdev. */
#include "bdev/range.h"
#include "nvmf/request.h"

/* A device may zero each range inline, so a long list of them takes several turns. */
enum { DEALLOCATION_TURN_BYTES = 128 * KIB };

enum nvme_status nvmf_status_of(const struct bdev_io *io, enum bdev_status status)
{
	switch (status) {
	case BDEV_OK:
		return NVME_OK;
	case BDEV_PENDING:
		return NVME_PENDING;
	case BDEV_OUT_OF_RANGE:
		return NVME_OUT_OF_RANGE;
	case BDEV_READ_ONLY:
		return NVME_WRITE_PROTECTED;
	case BDEV_NO_SPACE:
		return NVME_NO_SPACE;
	case BDEV_MISCOMPARE:
		return NVME_MISCOMPARE;
	case BDEV_NVME_STATUS:
		return io->nvme_status;
	case BDEV_ABORTED:
		return NVME_ABORTED;
	case BDEV_NO_MEMORY:
		return NVME_INTERNAL_ERROR;
	default:
		return io->op == BDEV_READ || io->op == BDEV_COMPARE ? NVME_READ_FAULT
								     : NVME_WRITE_FAULT;
	}
}

static enum nvme_status translate(struct nvmf_request *request, enum bdev_status status)
{
	if (LIKELY(status == BDEV_OK))
		return NVME_OK;
	if (status == BDEV_ABORTED && request->fenced)
		return request->fenced;
	/* Unless the host asked for an abort, the namespace is being removed. */
	if (status == BDEV_ABORTED && !request->abort_requested)
		return NVME_BAD_NAMESPACE;
	if (status == BDEV_NO_MEMORY && !request->queue->closed &&
	    nvmf_request_keep_data(request)) {
		nvmf_request_wait(request);
		return NVME_PENDING;
	}
	request->queue->abort_succeeded |= status == BDEV_ABORTED;
	return nvmf_status_of(&request->io, status);
}

static void io_done(struct bdev_io *io, enum bdev_status status)
{
	struct nvmf_request *request = CONTAINER_OF(io, struct nvmf_request, io);

	nvmf_request_complete(request, translate(request, status));
}

static void step_done(struct bdev_io *io, enum bdev_status status)
{
	struct nvmf_request *request = CONTAINER_OF(io, struct nvmf_request, io);

	if (status != BDEV_OK || request->queue->closed) {
		io_done(io, status);
		return;
	}
	request->step += io->op == BDEV_COPY ? (uint32_t)io->block_count : 1;
	nvmf_request_run(request);
}

static enum bdev_status submit(struct nvmf_request *request, enum bdev_op op,
			       void (*done)(struct bdev_io *, enum bdev_status))
{
	struct bdev_io *io = &request->io;

	io->op = op;
	io->done = done;
	io->iov = &request->data;
	io->iov_count = op == BDEV_READ || op == BDEV_WRITE || op == BDEV_COMPARE;
	request->state = NVMF_REQUEST_AT_DEVICE;
	return bdev_submit(io);
}

/* The command runs again in a later turn, after those that already wait. */
static enum nvme_status give_way(struct nvmf_request *request)
{
	nvmf_request_wait(request);
	nvmf_queue_resume(request->queue);
	return NVME_PENDING;
}

static bool wants_fua(const struct nvmf_request *request)
{
	return (le16toh(request->command.io.control) & NVME_IO_FUA) ||
	       LOAD_RELAXED(&request->queue->controller->write_through);
}

static enum nvme_status parse_range(struct nvmf_request *request)
{
	const struct nvme_command *command = &request->command;
	struct bdev_io *io = &request->io;

	io->first_block = le64toh(command->io.first_block);
	io->block_count = le16toh(command->io.last_index) + 1U;
	io->fua = wants_fua(request);
	return bdev_has_range(io->bdev, io->first_block, io->block_count) ? NVME_OK
									  : NVME_OUT_OF_RANGE;
}

static enum nvme_status parse_transfer(struct nvmf_request *request)
{
	enum nvme_status status = parse_range(request);
	uint64_t bytes = request->io.block_count * request->io.bdev->block_size;

	if (UNLIKELY(bytes > request->queue->controller->max_transfer))
		return NVME_BAD_FIELD;
	return UNLIKELY(bytes != request->data.iov_len) && !status ? NVME_BAD_SGL_LENGTH : status;
}

static enum nvme_status read_blocks(struct nvmf_request *request)
{
	const struct nvmf_queue *queue = request->queue;
	struct bdev_io *io = &request->io;
	enum nvme_status status = parse_transfer(request);

	if (UNLIKELY(status))
		return status;
	if (UNLIKELY(le16toh(request->command.io.control) & NVME_IO_FUA) && request->step == 0) {
		/* What it returns must be on the media. */
		enum bdev_status flushed = submit(request, BDEV_FLUSH, step_done);

		if (flushed != BDEV_OK)
			return translate(request, flushed);
		request->step++;
		return read_blocks(request);
	}
	if (UNLIKELY(queue->congested ||
		     (!TAILQ_EMPTY(&queue->waiting) && request->state != NVMF_REQUEST_WAITING)))
		return give_way(request);
	if (!request->buffer && !queue->sends_later) {
		request->data.iov_base = (void *)bdev_borrow(io->bdev, io->first_block,
							     io->block_count, queue->stable_data);
		if (request->data.iov_base)
			return NVME_OK;
	}
	if (!nvmf_request_reserve(request))
		return NVME_PENDING;
	request->data.iov_base = request->buffer;
	io->fua = false;
	return translate(request, submit(request, BDEV_READ, io_done));
}

static bool stays_in_place(struct nvmf_request *request)
{
	return bdev_writes_from_anywhere(request->io.bdev) &&
	       (request->inbox ||
		nvmf_request_hold(request, request->data.iov_base, request->data.iov_len));
}

/* Each of the pair gets its data in turn. Neither waits for a buffer while the other has one. */
static enum nvme_status compare_and_write(struct nvmf_request *request, bool is_first)
{
	struct nvmf_request *partner = request->partner;
	struct bdev_io *io = &request->io;

	if (partner->buffer && !nvmf_request_force_buffer(request, request->data.iov_len))
		return NVME_INTERNAL_ERROR;
	if (!nvmf_request_has_data(request))
		return NVME_PENDING;
	if (!nvmf_request_keep_data(request))
		return NVME_INTERNAL_ERROR;
	if (is_first) {
		request->state = NVMF_REQUEST_PARKED;
		partner->namespace_serial = request->namespace_serial;
		nvmf_request_run(partner);
		return NVME_PENDING;
	}
	partner->pair_data[0] = partner->data;
	partner->pair_data[1] = request->data;
	io->op = BDEV_COMPARE_AND_WRITE;
	io->done = io_done;
	io->iov = partner->pair_data;
	io->iov_count = ARRAY_SIZE(partner->pair_data);
	request->state = NVMF_REQUEST_AT_DEVICE;
	return translate(request, bdev_submit(io));
}

static enum nvme_status write_or_compare(struct nvmf_request *request, enum bdev_op op)
{
	enum nvme_status status = parse_transfer(request);

	if (UNLIKELY(status))
		return status;
	if (UNLIKELY(request->partner))
		return compare_and_write(request, op == BDEV_COMPARE);
	request->used_at_once =
		bdev_takes_data_at_once_for(request->io.bdev, request->data.iov_len);
	request->queue->wants_inbox =
		!request->used_at_once && bdev_writes_from_anywhere(request->io.bdev);
	if (!nvmf_request_has_data(request))
		return NVME_PENDING;
	if (!request->used_at_once && !stays_in_place(request) && !nvmf_request_keep_data(request))
		return NVME_INTERNAL_ERROR;
	request->io.fua &= op == BDEV_WRITE;
	return translate(request, submit(request, op, io_done));
}

static enum nvme_status write_zeroes(struct nvmf_request *request)
{
	enum nvme_status status = parse_range(request);

	return status ? status : translate(request, submit(request, BDEV_WRITE_ZEROES, io_done));
}

static enum nvme_status deallocate(struct nvmf_request *request)
{
	uint32_t count = (le32toh(request->command.cdw10) & 0xff) + 1;
	struct bdev_io *io = &request->io;

	/* Linux sends room for every possible range, however many it fills in. */
	if (request->data.iov_len < count * sizeof(struct nvme_dsm_range) ||
	    request->data.iov_len > NVME_DSM_MAX_RANGES * sizeof(struct nvme_dsm_range))
		return NVME_BAD_SGL_LENGTH;
	if (!nvmf_request_has_data(request))
		return NVME_PENDING;
	if (!(le32toh(request->command.cdw11) & NVME_DSMGMT_AD))
		return NVME_OK;
	if (!nvmf_request_keep_data(request))
		return NVME_INTERNAL_ERROR;

	const struct nvme_dsm_range *ranges = request->data.iov_base;
	for (uint32_t i = 0; request->step == 0 && i < count; i++)
		if (!bdev_has_range(io->bdev, le64toh(ranges[i].slba), le32toh(ranges[i].nlb)))
			return NVME_OUT_OF_RANGE;
	for (uint64_t blocks = 0; request->step < count; request->step++) {
		if (blocks >= DEALLOCATION_TURN_BYTES / io->bdev->block_size)
			return give_way(request);
		io->first_block = le64toh(ranges[request->step].slba);
		io->block_count = le32toh(ranges[request->step].nlb);
		io->fua = LOAD_RELAXED(&request->queue->controller->write_through);
		blocks += io->block_count;

		enum bdev_status status = submit(request, BDEV_UNMAP, step_done);
		if (status != BDEV_OK)
			return translate(request, status);
	}
	return NVME_OK;
}

static uint64_t blocks_of(const struct nvme_copy_range *ranges, uint32_t count)
{
	uint64_t blocks = 0;

	for (uint32_t i = 0; i < count; i++)
		blocks += le16toh(ranges[i].nlb) + 1U;
	return blocks;
}

static enum nvme_status check_copy(const struct bdev *bdev, uint64_t destination,
				   const struct nvme_copy_range *ranges, uint32_t count)
{
	uint64_t blocks = blocks_of(ranges, count);

	for (uint32_t i = 0; i < count; i++) {
		if (blocks_of(&ranges[i], 1) > NVMF_COPY_RANGE_BLOCKS || blocks > NVMF_COPY_BLOCKS)
			return NVME_COPY_TOO_LARGE;
		if (!bdev_has_range(bdev, le64toh(ranges[i].slba), blocks_of(&ranges[i], 1)))
			return NVME_OUT_OF_RANGE;
	}
	return bdev_has_range(bdev, destination, blocks) ? NVME_OK : NVME_OUT_OF_RANGE;
}

/*
 * `step` counts the blocks copied. A piece is no longer than a write, so that rate limits and
 * fences can come between. A range that is copied onto its own tail goes backwards.
 */
static void cut_piece(struct nvmf_request *request, const struct nvme_copy_range *ranges)
{
	struct bdev_io *io = &request->io;
	const struct nvme_copy_range *range = ranges;
	uint64_t done = request->step;

	for (; done >= blocks_of(range, 1); range++)
		done -= blocks_of(range, 1);

	uint64_t left = blocks_of(range, 1) - done;
	io->source_block = le64toh(range->slba);
	io->first_block = le64toh(request->command.io.first_block) + request->step - done;
	io->block_count = MIN(left, BDEV_MAX_TRANSFER_BYTES / io->bdev->block_size);
	if (io->first_block - io->source_block < blocks_of(range, 1))
		done = left - io->block_count;
	io->source_block += done;
	io->first_block += done;
	io->fua = wants_fua(request);
	request->result = (uint64_t)(range - ranges);
}

/* After a failure, the result is the first range that was not copied. */
static enum nvme_status copy(struct nvmf_request *request)
{
	enum { FORMAT_MASK = 0xf00, DESCRIPTOR_BYTES_MAX = 256 * sizeof(struct nvme_copy_range) };
	const struct nvme_command *command = &request->command;
	uint64_t destination = le64toh(command->io.first_block);
	uint32_t count = (le32toh(command->cdw12) & 0xff) + 1;
	struct bdev_io *io = &request->io;

	if (le32toh(command->cdw12) & FORMAT_MASK)
		return NVME_BAD_FIELD;
	if (count > NVMF_COPY_RANGES_MAX)
		return NVME_COPY_TOO_LARGE;
	if (request->data.iov_len < count * sizeof(struct nvme_copy_range) ||
	    request->data.iov_len > DESCRIPTOR_BYTES_MAX)
		return NVME_BAD_SGL_LENGTH;
	if (!nvmf_request_has_data(request))
		return NVME_PENDING;
	if (!nvmf_request_keep_data(request))
		return NVME_INTERNAL_ERROR;

	const struct nvme_copy_range *ranges = request->data.iov_base;
	enum nvme_status status =
		request->step ? NVME_OK : check_copy(io->bdev, destination, ranges, count);
	for (; status == NVME_OK && request->step < blocks_of(ranges, count);
	     request->step += (uint32_t)io->block_count) {
		cut_piece(request, ranges);

		enum bdev_status copied = submit(request, BDEV_COPY, step_done);
		if (copied != BDEV_OK)
			return translate(request, copied);
	}
	request->result = 0;
	return status;
}

static void all_flushed(struct nvmf_flush *flush)
{
	struct nvmf_request *request = CONTAINER_OF(flush, struct nvmf_request, flush);

	request->queue->abort_succeeded |= flush->status == NVME_ABORTED;
	nvmf_request_complete(request, flush->status);
}

enum nvme_status nvmf_flush_all(struct nvmf_request *request)
{
	if (request->queue->closed)
		return NVME_ABORTED;
	request->state = NVMF_REQUEST_FLUSHING_ALL;
	return nvmf_flush_start(&request->flush, request->queue->controller, all_flushed);
}

static bool is_about_reservations(uint8_t opcode)
{
	return opcode == nvme_cmd_resv_register || opcode == nvme_cmd_resv_report ||
	       opcode == nvme_cmd_resv_acquire || opcode == nvme_cmd_resv_release;
}

static bool conflicts(const struct nvmf_request *request, const struct reservations *table)
{
	uint8_t opcode = request->command.opcode;

	return !is_about_reservations(opcode) &&
	       !reservations_allow(table, request->queue->controller->registrant,
				   opcode != nvme_cmd_read && opcode != nvme_cmd_compare);
}

static enum nvme_status find_namespace(struct nvmf_request *request)
{
	const struct nvmf_controller *controller = request->queue->controller;
	/* In this order, or a namespace could return between the two, and seem to be gone. */
	bool is_returning = controller->subsystem->is_returning;
	const struct nvmf_namespace *namespace =
		nvmf_namespace_seen(controller, le32toh(request->command.nsid));

	if (UNLIKELY(request->fenced))
		return request->fenced;
	if (UNLIKELY(!namespace) && is_returning)
		return nvmf_request_put_off(request);
	/* A command that has waited must not reach a namespace that took the ID meanwhile. */
	if (UNLIKELY(!namespace ||
		     (request->namespace_serial && request->namespace_serial != namespace->serial)))
		return NVME_BAD_NAMESPACE;
	if (controller->ana_states &&
	    LOAD_RELAXED(&controller->ana_states[LOAD_RELAXED(&namespace->ana_group)]) ==
		    API_ANA_STATE_INACCESSIBLE)
		return NVME_PATH_INACCESSIBLE;

	const struct reservations *table =
		atomic_load_explicit(&namespace->reservations.table, memory_order_acquire);
	if (UNLIKELY(table) && conflicts(request, table))
		return NVME_RESERVATION_CONFLICT;
	request->namespace_serial = namespace->serial;
	request->io.bdev = namespace->claim.bdev;
	return NVME_OK;
}

bool nvmf_io_supports(uint8_t opcode)
{
	return opcode == nvme_cmd_read || opcode == nvme_cmd_write || opcode == nvme_cmd_flush ||
	       opcode == nvme_cmd_compare || opcode == nvme_cmd_write_zeroes ||
	       opcode == nvme_cmd_dsm || opcode == nvme_cmd_copy || is_about_reservations(opcode);
}

enum nvme_status nvmf_io_execute(struct nvmf_request *request)
{
	const struct nvme_command *command = &request->command;

	if (UNLIKELY(!nvmf_io_supports(command->opcode)))
		return command->opcode == nvme_admin_fabrics ? nvmf_admin_dispatch(request)
							     : NVME_BAD_OPCODE;
	if (UNLIKELY(!LOAD_RELAXED(&request->queue->controller->ready)))
		return NVME_BAD_SEQUENCE;
	if (UNLIKELY(nvme_direction_of(command) == NVME_NO_DATA && request->data.iov_len))
		return NVME_BAD_SGL_LENGTH;
	if (UNLIKELY(command->opcode == nvme_cmd_flush && le32toh(command->nsid) == NVME_NSID_ALL))
		return nvmf_flush_all(request);

	enum nvme_status status = find_namespace(request);
	if (UNLIKELY(status))
		return status;
	switch (command->opcode) {
	case nvme_cmd_read:
		return read_blocks(request);
	case nvme_cmd_write:
		return write_or_compare(request, BDEV_WRITE);
	case nvme_cmd_compare:
		return write_or_compare(request, BDEV_COMPARE);
	case nvme_cmd_write_zeroes:
		return write_zeroes(request);
	case nvme_cmd_dsm:
		return deallocate(request);
	case nvme_cmd_copy:
		return copy(request);
	case nvme_cmd_flush:
		request->io.fua = false;
		return translate(request, submit(request, BDEV_FLUSH, io_done));
	default:
		return request->data.iov_len > request->queue->controller->max_transfer
			       ? NVME_BAD_FIELD
			       : nvmf_request_send_to_control(request);
	}
}
