/* A command's way from its CDB to its status. */
#include <string.h>

#include "scsi/internal.h"

/* READ FULL STATUS has the longest. */
enum { REPLY_MAX_BYTES = 128 * KIB };

uint32_t scsi_lun_from_wire(const uint8_t wire[8])
{
	/* One level, in the peripheral form on bus 0 or in the flat form (SAM-5, 4.7.7). */
	return load_be64(wire) << 16 || wire[0] & 0x80 ? UINT32_MAX : load_be16(wire) & 0x3fff;
}

bool scsi_fail(struct scsi_command *command, enum scsi_sense sense)
{
	command->status = SCSI_CHECK_CONDITION;
	command->sense = sense;
	command->sense_detail = 0;
	return false;
}

bool scsi_fail_field(struct scsi_command *command, unsigned int byte)
{
	scsi_fail(command, SENSE_BAD_FIELD);
	command->sense_detail = byte + 1;
	return false;
}

bool scsi_conflict(struct scsi_command *command)
{
	command->status = SCSI_RESERVATION_CONFLICT;
	return false;
}

bool scsi_expect_reply(struct scsi_command *command, uint32_t allocation_length)
{
	command->direction = SCSI_DATA_IN;
	command->wanted = allocation_length;
	command->length = MIN(MIN(allocation_length, command->room_in), REPLY_MAX_BYTES);
	return true;
}

bool scsi_expect_parameters(struct scsi_command *command, uint32_t bytes)
{
	command->direction = SCSI_DATA_OUT;
	command->wanted = command->length = bytes;
	return bytes <= command->bytes_out || scsi_fail(command, SENSE_BAD_FIELD);
}

void scsi_reply_put(struct scsi_command *command, size_t offset, const void *bytes, size_t count)
{
	if (offset < command->length)
		memcpy((uint8_t *)command->iov->iov_base + offset, bytes,
		       MIN(count, command->length - offset));
}

enum scsi_next scsi_reply_end(struct scsi_command *command, size_t bytes)
{
	command->wanted = (uint32_t)MIN(bytes, command->wanted);
	return NEXT_END;
}

enum scsi_next scsi_reply(struct scsi_command *command, const void *bytes, size_t count)
{
	scsi_reply_put(command, 0, bytes, count);
	return scsi_reply_end(command, count);
}

struct scsi_unit *scsi_unit_of(const struct scsi_command *command)
{
	struct scsi_unit *unit = scsi_unit_at(command->nexus->target, command->lun);

	return unit && unit->serial == command->unit_serial ? unit : NULL;
}

static inline bool is_kept_out(const struct scsi_command *command, const struct scsi_unit *unit)
{
	const struct reservations *reservations = unit->reservations.table;
	const struct scsi_nexus *reserver = unit->reserver;
	enum scsi_access access = command->operation->access;

	if (UNLIKELY(reserver) && reserver != command->nexus && access >= ACCESS_STATUS)
		return true;
	return UNLIKELY(reservations) && access >= ACCESS_READ &&
	       !reservations_allow(reservations, command->nexus->registrant,
				   access == ACCESS_WRITE);
}

/* Returns true. */
static bool end(struct scsi_command *command)
{
	if (UNLIKELY(command->scratch))
		buffer_release(command->scratch);
	if (UNLIKELY(LOAD_RELAXED(&command->aborted)))
		command->status = SCSI_TASK_ABORTED;
	if (UNLIKELY(command->status != SCSI_GOOD))
		command->wanted = 0;
	command->scratch = NULL;
	command->transferred = MIN(command->wanted, command->length);
	command->stage = SCSI_DONE;
	return true;
}

static inline bool meets_attention(struct scsi_command *command, enum scsi_attention limit)
{
	if (LIKELY(LOAD_RELAXED(&command->nexus->attentions[command->lun]) == 0))
		return false;

	enum scsi_sense sense = scsi_attention_take(command->nexus, command->lun, limit);
	return sense && !scsi_fail(command, sense);
}

/* In the order of SAM-5, 5.3.3. */
static bool admit(struct scsi_command *command, const struct scsi_unit *unit)
{
	bool is_known = scsi_find_operation(command);

	if (command->operation && command->operation->access == ACCESS_TARGET)
		return is_known;
	if (UNLIKELY(!unit))
		return scsi_fail(command, scsi_absence(command));
	if (meets_attention(command, ATTENTION_RESERVATIONS_PREEMPTED) || !command->operation)
		return false;
	if (is_kept_out(command, unit))
		return scsi_conflict(command);
	return !meets_attention(command, ATTENTION_LUNS_CHANGED + 1) && is_known;
}

bool scsi_begin(struct scsi_command *command)
{
	const struct scsi_unit *unit = scsi_unit_at(command->nexus->target, command->lun);

	TAILQ_INSERT_TAIL(&command->nexus->commands, command, link);
	command->direction = SCSI_NO_DATA;
	command->length = command->wanted = command->step = 0;
	command->is_plain = false;
	command->status = SCSI_GOOD;
	STORE_RELAXED(&command->aborted, SCSI_NOT_ABORTED);
	command->stage = SCSI_BEGUN;
	command->unit_serial = unit ? unit->serial : 0;
	command->scratch = NULL;
	if (LIKELY(admit(command, unit)) &&
	    (!command->operation->prepare || command->operation->prepare(command, unit)))
		return true;
	command->length = 0;
	return !end(command);
}

static void note_failure(struct scsi_command *command, enum bdev_status status)
{
	const struct bdev_io *io = &command->io;

	switch (status) {
	case BDEV_OUT_OF_RANGE:
		scsi_fail(command, SENSE_OUT_OF_RANGE);
		break;
	case BDEV_READ_ONLY:
		scsi_fail(command, SENSE_WRITE_PROTECTED);
		break;
	case BDEV_NO_SPACE:
		scsi_fail(command, SENSE_NO_SPACE);
		break;
	case BDEV_NO_MEMORY:
		command->status = SCSI_BUSY;
		break;
	case BDEV_MISCOMPARE:
		scsi_fail(command, SENSE_MISCOMPARE);
		if (io->op == BDEV_COMPARE_AND_WRITE)
			command->sense_detail = (uint32_t)io->mismatch_at + 1;
		break;
	case BDEV_ABORTED:
		scsi_fail(command, scsi_unit_of(command) ? SENSE_ABORTED : scsi_absence(command));
		break;
	default:
		/* The medium is sound, so the initiator should try again, or take another path. */
		if (status == BDEV_NVME_STATUS && (io->nvme_status == BDEV_NVME_PATH_ERROR ||
						   io->nvme_status == BDEV_NVME_INACCESSIBLE)) {
			scsi_fail(command, SENSE_ABORTED);
			break;
		}
		scsi_fail(command, io->op == BDEV_READ || io->op == BDEV_COMPARE
					   ? SENSE_READ_ERROR
					   : SENSE_WRITE_ERROR);
	}
}

static void take_next_step(struct message *message)
{
	struct scsi_command *command = CONTAINER_OF(message, struct scsi_command, message);

	if (scsi_execute(command))
		command->nexus->ops->done(command);
}

/* One step in each turn, so that a long command on a RAM disk holds up no other. */
static bool follow_io(struct scsi_command *command, enum bdev_status status)
{
	if (UNLIKELY(status != BDEV_OK))
		note_failure(command, status);
	if (LIKELY(command->is_last_step) || status != BDEV_OK)
		return end(command);
	command->step++;
	command->stage = SCSI_BETWEEN_STEPS;
	command->message = (struct message){.run = take_next_step};
	reactor_send(this_reactor, &command->message);
	return false;
}

static void io_done(struct bdev_io *io, enum bdev_status status)
{
	struct scsi_command *command = CONTAINER_OF(io, struct scsi_command, io);

	if (follow_io(command, status))
		command->nexus->ops->done(command);
}

/* The unit may have gone, or been reserved by another, while the command waited for its data. */
static inline bool may_go_on(struct scsi_command *command, const struct scsi_unit *unit)
{
	if (UNLIKELY(LOAD_RELAXED(&command->aborted)))
		return false;
	if (UNLIKELY(!unit))
		return command->operation->access == ACCESS_TARGET ||
		       scsi_fail(command, scsi_absence(command));
	return !is_kept_out(command, unit) || scsi_conflict(command);
}

bool scsi_execute(struct scsi_command *command)
{
	const struct scsi_unit *unit = scsi_unit_of(command);
	struct bdev_io *io = &command->io;

	assert(command->stage == SCSI_BEGUN || command->stage == SCSI_BETWEEN_STEPS);
	if (!may_go_on(command, unit) || !command->operation->step)
		return end(command);

	enum scsi_next next = command->operation->step(command, unit);
	if (next == NEXT_END)
		return end(command);
	if (UNLIKELY(next == NEXT_CONTROL)) {
		command->stage = SCSI_AT_CONTROL;
		command->message = (struct message){.run = scsi_reservation_request};
		reactor_send(&control_reactor, &command->message);
		return false;
	}
	assert(unit);
	io->bdev = unit->claim.bdev;
	io->done = io_done;
	command->is_last_step = next == NEXT_LAST_IO;
	command->stage = SCSI_AT_DEVICE;

	enum bdev_status status = bdev_submit(io);
	return status != BDEV_PENDING && follow_io(command, status);
}

static void come_back(struct message *message)
{
	struct scsi_command *command = CONTAINER_OF(message, struct scsi_command, message);

	end(command);
	command->nexus->ops->done(command);
}

void scsi_return(struct scsi_command *command)
{
	command->message = (struct message){.run = come_back};
	reactor_send(command->nexus->reactor, &command->message);
}

void scsi_finish(struct scsi_command *command)
{
	assert(!scsi_is_executing(command));
	TAILQ_REMOVE(&command->nexus->commands, command, link);
}

bool scsi_takes_data_at_once(const struct scsi_command *command)
{
	const struct scsi_unit *unit = scsi_unit_of(command);

	return command->is_plain && unit &&
	       bdev_takes_data_at_once_for(unit->claim.bdev, command->length);
}

const void *scsi_borrow(struct scsi_command *command, bool stable)
{
	const struct scsi_unit *unit = scsi_unit_of(command);

	if (!command->is_plain || !command->length || !unit || is_kept_out(command, unit))
		return NULL;

	const void *data =
		bdev_borrow(unit->claim.bdev, command->first_block, command->block_count, stable);
	if (data)
		end(command);
	return data;
}

void scsi_fail_transfer(struct scsi_command *command, uint16_t code)
{
	assert(command->stage == SCSI_BEGUN);
	scsi_fail(command, SENSE_ABORTED | code);
	end(command);
}

void scsi_turn_away(struct scsi_command *command)
{
	assert(command->stage == SCSI_BEGUN);
	command->status = SCSI_TASK_SET_FULL;
	end(command);
}

void scsi_abort(struct scsi_command *command, enum scsi_abort by)
{
	if (command->stage == SCSI_DONE)
		return;
	if (LOAD_RELAXED(&command->aborted) != SCSI_ABORTED_BY_OWNER)
		STORE_RELAXED(&command->aborted, by);
	if (command->stage == SCSI_AT_DEVICE) {
		bdev_abort(&command->io);
	} else if (command->stage == SCSI_BEGUN) {
		end(command);
		command->nexus->ops->withdraw(command);
	}
}

void scsi_abort_all(struct scsi_nexus *nexus)
{
	struct scsi_command *command, *next;

	TAILQ_FOREACH_SAFE(command, &nexus->commands, link, next)
		scsi_abort(command, SCSI_ABORTED_BY_OWNER);
}
