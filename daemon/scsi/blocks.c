/* The commands that reach the medium (SBC-3, clause 5). */
#include <string.h>

#include "bdev/range.h"
#include "core/memory.h"
#include "scsi/internal.h"

enum { NO_DATA_OUT = 0x01, BYTE_CHECK = 0x02, FUA = 0x08, UNMAP = 0x08 };
enum { UNMAP_HEADER_BYTES = 8, UNMAP_DESCRIPTOR_BYTES = 16 };
/* Scratch memory may pass the pool's limit, so a command takes little. */
enum { STEP_BYTES = 64 * KIB };

static bool has_flag(const struct scsi_command *command, uint8_t flag)
{
	return scsi_cdb_length(command->cdb[0]) > 6 && command->cdb[1] & flag;
}

/* Returns where the count lies. */
static inline unsigned int parse_range(struct scsi_command *command)
{
	const uint8_t *cdb = command->cdb;

	switch (scsi_cdb_length(cdb[0])) {
	case 6:
		command->first_block = load_be32(cdb) & 0x1fffff;
		command->block_count = cdb[4] ? cdb[4] : 256;
		return 4;
	case 10:
		command->first_block = load_be32(cdb + 2);
		command->block_count = load_be16(cdb + 7);
		return 7;
	case 12:
		command->first_block = load_be32(cdb + 2);
		command->block_count = load_be32(cdb + 6);
		return 6;
	default:
		command->first_block = load_be64(cdb + 2);
		command->block_count = load_be32(cdb + 10);
		return 10;
	}
}

static inline bool take_range(struct scsi_command *command, const struct bdev *bdev,
			      uint64_t most_bytes)
{
	unsigned int count_at = parse_range(command);

	if (UNLIKELY(!bdev_has_range(bdev, command->first_block, command->block_count)))
		return scsi_fail(command, SENSE_OUT_OF_RANGE);
	return command->block_count * bdev->block_size <= most_bytes ||
	       scsi_fail_field(command, count_at);
}

static bool check_writable(struct scsi_command *command, const struct bdev *bdev)
{
	return !LOAD_RELAXED(&bdev->read_only) || scsi_fail(command, SENSE_WRITE_PROTECTED);
}

static uint32_t range_bytes(const struct scsi_command *command, const struct bdev *bdev)
{
	return (uint32_t)(command->block_count * bdev->block_size);
}

static inline enum scsi_next whole_range(struct scsi_command *command, enum bdev_op op, bool fua)
{
	struct bdev_io *io = &command->io;

	io->op = op;
	io->fua = fua;
	io->first_block = command->first_block;
	io->block_count = command->block_count;
	io->iov = command->iov;
	io->iov_count = command->length && op != BDEV_FLUSH ? command->iov_count : 0;
	return NEXT_LAST_IO;
}

static bool take_scratch(struct scsi_command *command, size_t bytes)
{
	if (!(command->scratch = buffer_take_urgent(bytes)))
		command->status = SCSI_BUSY;
	return command->scratch;
}

static uint64_t blocks_per_step(const struct scsi_command *command, const struct bdev *bdev)
{
	return MIN(command->block_count, MAX(STEP_BYTES / bdev->block_size, 1));
}

/* To or from the scratch memory, which holds `step_blocks`. */
static enum scsi_next next_piece(struct scsi_command *command, const struct bdev *bdev,
				 enum bdev_op op, uint64_t step_blocks)
{
	struct bdev_io *io = &command->io;

	whole_range(command, op, false);
	io->block_count = MIN(command->block_count, step_blocks);
	command->parts[0] = (struct iovec){command->scratch, io->block_count * bdev->block_size};
	io->iov = command->parts;
	io->iov_count = 1;
	command->first_block += io->block_count;
	command->block_count -= io->block_count;
	return command->block_count ? NEXT_IO : NEXT_LAST_IO;
}

bool scsi_prepare_range(struct scsi_command *command, const struct scsi_unit *unit)
{
	return take_range(command, unit->claim.bdev, UINT64_MAX);
}

enum scsi_next scsi_flush(struct scsi_command *command, const struct scsi_unit *unit)
{
	return whole_range(command, BDEV_FLUSH, false);
}

/*
 * Other hosts may need the disk, so it never stops. But it is flushed, as before a loss of power.
 */
enum scsi_next scsi_start_stop(struct scsi_command *command, const struct scsi_unit *unit)
{
	enum { START = 0x01, NO_FLUSH = 0x04 };
	const struct reservations *reservations = unit->reservations.table;

	/* SBC-3, table 13. */
	if (command->cdb[4] != START && reservations &&
	    !reservations_allow(reservations, command->nexus->registrant, true)) {
		scsi_conflict(command);
		return NEXT_END;
	}
	command->first_block = command->block_count = 0;
	return command->cdb[4] & (START | NO_FLUSH) ? NEXT_END : scsi_flush(command, unit);
}

static bool must_flush_first(const struct scsi_command *command, const struct bdev *bdev)
{
	return has_flag(command, FUA) && bdev->volatile_cache;
}

bool scsi_prepare_read(struct scsi_command *command, const struct scsi_unit *unit)
{
	const struct bdev *bdev = unit->claim.bdev;

	if (!take_range(command, bdev, SCSI_MAX_TRANSFER_BYTES))
		return false;
	command->direction = SCSI_DATA_IN;
	command->wanted = range_bytes(command, bdev);
	command->length = MIN(command->wanted, command->room_in);
	command->block_count = howmany(command->length, bdev->block_size);
	command->is_plain =
		command->length % bdev->block_size == 0 && !must_flush_first(command, bdev);
	return true;
}

enum scsi_next scsi_read(struct scsi_command *command, const struct scsi_unit *unit)
{
	const struct bdev *bdev = unit->claim.bdev;

	if (UNLIKELY(!command->is_plain) && command->step == 0 && must_flush_first(command, bdev)) {
		scsi_flush(command, unit);
		return NEXT_IO;
	}
	if (LIKELY(command->length % bdev->block_size == 0))
		return whole_range(command, BDEV_READ, false);
	/* The initiator's room ends within a block. */
	if (command->scratch) {
		scsi_reply_put(command, 0, command->scratch, command->length);
		return NEXT_END;
	}
	if (!take_scratch(command, range_bytes(command, bdev)))
		return NEXT_END;
	next_piece(command, bdev, BDEV_READ, command->block_count);
	return NEXT_IO;
}

/* If the initiator has too little, the whole blocks of that are written (RFC 7143, 11.4.5.2). */
bool scsi_prepare_write(struct scsi_command *command, const struct scsi_unit *unit)
{
	const struct bdev *bdev = unit->claim.bdev;

	if (!check_writable(command, bdev) || !take_range(command, bdev, SCSI_MAX_TRANSFER_BYTES))
		return false;
	command->direction = SCSI_DATA_OUT;
	command->wanted = range_bytes(command, bdev);
	if (UNLIKELY(command->bytes_out < command->wanted))
		command->block_count = command->bytes_out / bdev->block_size;
	command->length = range_bytes(command, bdev);
	command->is_plain = true;
	return true;
}

enum scsi_next scsi_write(struct scsi_command *command, const struct scsi_unit *unit)
{
	return whole_range(command, BDEV_WRITE, has_flag(command, FUA));
}

bool scsi_prepare_write_and_verify(struct scsi_command *command, const struct scsi_unit *unit)
{
	bool is_good = scsi_prepare_write(command, unit);

	command->is_plain = false;
	return is_good;
}

/* Reads the range, to see that it can be read. */
static enum scsi_next verify_medium(struct scsi_command *command, const struct bdev *bdev)
{
	uint64_t blocks = blocks_per_step(command, bdev);

	if (!blocks || (!command->scratch && !take_scratch(command, blocks * bdev->block_size)))
		return NEXT_END;
	return next_piece(command, bdev, BDEV_READ, blocks);
}

enum scsi_next scsi_verify(struct scsi_command *command, const struct scsi_unit *unit)
{
	return has_flag(command, BYTE_CHECK) ? whole_range(command, BDEV_COMPARE, false)
					     : verify_medium(command, unit->claim.bdev);
}

enum scsi_next scsi_write_and_verify(struct scsi_command *command, const struct scsi_unit *unit)
{
	if (command->step)
		return scsi_verify(command, unit);
	whole_range(command, BDEV_WRITE, true);
	return NEXT_IO;
}

/* Windows verifies far more at once than it could transfer. */
bool scsi_prepare_verify(struct scsi_command *command, const struct scsi_unit *unit)
{
	const struct bdev *bdev = unit->claim.bdev;

	if (!has_flag(command, BYTE_CHECK))
		return take_range(command, bdev, SWEEP_MAX_BYTES);
	return take_range(command, bdev, SCSI_MAX_TRANSFER_BYTES) &&
	       scsi_expect_parameters(command, range_bytes(command, bdev));
}

/* With more data or less, the initiator's idea of where its two parts meet is not ours. */
static bool expect_exactly(struct scsi_command *command, uint32_t bytes)
{
	return command->bytes_out == bytes ? scsi_expect_parameters(command, bytes)
					   : scsi_fail(command, SENSE_BAD_FIELD);
}

bool scsi_prepare_compare_and_write(struct scsi_command *command, const struct scsi_unit *unit)
{
	const struct bdev *bdev = unit->claim.bdev;
	uint64_t most_bytes = (uint64_t)scsi_compare_and_write_max_blocks(bdev) * bdev->block_size;

	return check_writable(command, bdev) && take_range(command, bdev, most_bytes) &&
	       expect_exactly(command, 2 * range_bytes(command, bdev));
}

enum scsi_next scsi_compare_and_write(struct scsi_command *command, const struct scsi_unit *unit)
{
	size_t half = command->length / 2;

	if (half == 0)
		return NEXT_END;
	command->parts[0] = (struct iovec){command->iov->iov_base, half};
	command->parts[1] = (struct iovec){(uint8_t *)command->iov->iov_base + half, half};
	whole_range(command, BDEV_COMPARE_AND_WRITE, has_flag(command, FUA));
	command->io.iov = command->parts;
	command->io.iov_count = ARRAY_SIZE(command->parts);
	return NEXT_LAST_IO;
}

bool scsi_prepare_write_same(struct scsi_command *command, const struct scsi_unit *unit)
{
	const struct bdev *bdev = unit->claim.bdev;
	uint64_t most_bytes = (uint64_t)scsi_write_same_max_blocks(bdev) * bdev->block_size;

	if (!check_writable(command, bdev) || !take_range(command, bdev, most_bytes))
		return false;
	/* It would mean all the rest of the disk, which is seldom what is meant. */
	if (command->block_count == 0)
		return scsi_fail_field(command, parse_range(command));
	/* Some initiators send no block when they only mean to unmap. */
	if (has_flag(command, NO_DATA_OUT) || (has_flag(command, UNMAP) && !command->bytes_out))
		return expect_exactly(command, 0);
	return expect_exactly(command, bdev->block_size);
}

enum scsi_next scsi_write_same(struct scsi_command *command, const struct scsi_unit *unit)
{
	const struct bdev *bdev = unit->claim.bdev;
	uint64_t blocks = blocks_per_step(command, bdev);

	if (command->step)
		return next_piece(command, bdev, BDEV_WRITE, blocks);
	if (!command->length ||
	    memcmp(command->iov->iov_base, memory_zeroes(), command->length) == 0) {
		bool unmaps = has_flag(command, UNMAP) && scsi_unmap_gives_zeroes(bdev);

		whole_range(command, unmaps ? BDEV_UNMAP : BDEV_WRITE_ZEROES, false);
		command->io.iov_count = 0;
		return NEXT_LAST_IO;
	}
	if (!take_scratch(command, blocks * bdev->block_size))
		return NEXT_END;
	for (uint64_t i = 0; i < blocks; i++)
		memcpy((uint8_t *)command->scratch + i * bdev->block_size, command->iov->iov_base,
		       bdev->block_size);
	return next_piece(command, bdev, BDEV_WRITE, blocks);
}

bool scsi_prepare_unmap(struct scsi_command *command, const struct scsi_unit *unit)
{
	uint16_t bytes = load_be16(command->cdb + 7);

	if (!unit->claim.bdev->can_unmap)
		return scsi_fail(command, SENSE_BAD_OPERATION);
	if (bytes && bytes < UNMAP_HEADER_BYTES)
		return scsi_fail(command, SENSE_BAD_LIST_LENGTH);
	return check_writable(command, unit->claim.bdev) && scsi_expect_parameters(command, bytes);
}

static const uint8_t *unmap_descriptor(const struct scsi_command *command, size_t index)
{
	return (const uint8_t *)command->iov->iov_base + UNMAP_HEADER_BYTES +
	       index * UNMAP_DESCRIPTOR_BYTES;
}

/*
 * Nothing is unmapped unless the whole list is good. A last descriptor that is cut short is
 * ignored.
 */
static bool check_unmap_list(struct scsi_command *command, const struct bdev *bdev)
{
	uint32_t stated = load_be16((const uint8_t *)command->iov->iov_base + 2);
	uint64_t total = 0;

	command->block_count =
		MIN(stated, command->length - UNMAP_HEADER_BYTES) / UNMAP_DESCRIPTOR_BYTES;
	if (command->block_count > UNMAP_MAX_DESCRIPTORS)
		return scsi_fail(command, SENSE_BAD_PARAMETER);
	for (size_t i = 0; i < command->block_count; i++) {
		const uint8_t *descriptor = unmap_descriptor(command, i);

		if (!bdev_has_range(bdev, load_be64(descriptor), load_be32(descriptor + 8)))
			return scsi_fail(command, SENSE_OUT_OF_RANGE);
		total += load_be32(descriptor + 8);
	}
	return total <= UNMAP_MAX_BLOCKS || scsi_fail(command, SENSE_BAD_PARAMETER);
}

/* Its `block_count` is that of the descriptors, and each is one step. */
enum scsi_next scsi_unmap(struct scsi_command *command, const struct scsi_unit *unit)
{
	struct bdev_io *io = &command->io;

	if (command->step == 0 &&
	    (!command->length || !check_unmap_list(command, unit->claim.bdev) ||
	     !command->block_count))
		return NEXT_END;
	io->op = BDEV_UNMAP;
	io->fua = false;
	io->iov_count = 0;
	io->first_block = load_be64(unmap_descriptor(command, command->step));
	io->block_count = load_be32(unmap_descriptor(command, command->step) + 8);
	return command->step + 1 < command->block_count ? NEXT_IO : NEXT_LAST_IO;
}
