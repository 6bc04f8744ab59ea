/* The commands that a disk has, and REPORT SUPPORTED OPERATION CODES (SPC-4, 6.35). */
#include <string.h>

#include "scsi/internal.h"

enum { HAS_TIMEOUTS = 0x80, TIMEOUTS_BYTES = 12, IS_SUPPORTED = 3, IS_NOT_SUPPORTED = 1 };

static scsi_preparer prepare_report;
static scsi_stepper report;

#define ALL2 0xff, 0xff
#define ALL4 ALL2, ALL2
#define ALL8 ALL4, ALL4
#define GROUP 0x3f
#define BLOCKS_6(opcode)                 \
	{                                \
		opcode, 0x1f, ALL2, 0xff \
	}
#define BLOCKS_10(opcode, flags)                 \
	{                                        \
		opcode, flags, ALL4, GROUP, ALL2 \
	}
#define BLOCKS_12(opcode, flags)                 \
	{                                        \
		opcode, flags, ALL4, ALL4, GROUP \
	}
#define BLOCKS_16(opcode, flags)                 \
	{                                        \
		opcode, flags, ALL8, ALL4, GROUP \
	}
#define READS ACCESS_READ, scsi_prepare_read, scsi_read
#define WRITES ACCESS_WRITE, scsi_prepare_write, scsi_write
#define WRITES_AND_VERIFIES ACCESS_WRITE, scsi_prepare_write_and_verify, scsi_write_and_verify
#define VERIFIES ACCESS_READ, scsi_prepare_verify, scsi_verify
#define WRITES_SAME ACCESS_WRITE, scsi_prepare_write_same, scsi_write_same
#define FLUSHES ACCESS_WRITE, scsi_prepare_range, scsi_flush
#define RESERVE_IN(action, step)                                             \
	{                                                                    \
		{OP_PERSISTENT_RESERVE_IN, action, [7] = ALL2}, ACCESS_FREE, \
			scsi_prepare_reserve_in, step                        \
	}
#define RESERVE_OUT(action)                                                         \
	{                                                                           \
		{OP_PERSISTENT_RESERVE_OUT, action, 0xff, [5] = ALL4}, ACCESS_FREE, \
			scsi_prepare_reserve_out, scsi_reserve_out                  \
	}

/*
 * The commonest come first. Where there is a service action, it stands in the usage's second byte.
 */
static const struct scsi_operation operations[] = {
	{BLOCKS_10(OP_READ_10, 0x1a), READS},
	{BLOCKS_10(OP_WRITE_10, 0x1a), WRITES},
	{BLOCKS_16(OP_READ_16, 0x1a), READS},
	{BLOCKS_16(OP_WRITE_16, 0x1a), WRITES},
	{BLOCKS_10(OP_SYNCHRONIZE_CACHE_10, 0x06), FLUSHES},
	{BLOCKS_16(OP_SYNCHRONIZE_CACHE_16, 0x06), FLUSHES},
	{BLOCKS_6(OP_READ_6), READS},
	{BLOCKS_6(OP_WRITE_6), WRITES},
	{BLOCKS_12(OP_READ_12, 0x1a), READS},
	{BLOCKS_12(OP_WRITE_12, 0x1a), WRITES},
	{{OP_COMPARE_AND_WRITE, 0x1a, ALL8, [13] = 0xff, GROUP},
	 ACCESS_WRITE,
	 scsi_prepare_compare_and_write,
	 scsi_compare_and_write},
	{{OP_UNMAP, [6] = GROUP, ALL2}, ACCESS_WRITE, scsi_prepare_unmap, scsi_unmap},
	{BLOCKS_10(OP_WRITE_SAME_10, 0x08), WRITES_SAME},
	{BLOCKS_16(OP_WRITE_SAME_16, 0x09), WRITES_SAME},
	{BLOCKS_10(OP_VERIFY_10, 0x12), VERIFIES},
	{BLOCKS_12(OP_VERIFY_12, 0x12), VERIFIES},
	{BLOCKS_16(OP_VERIFY_16, 0x12), VERIFIES},
	{BLOCKS_10(OP_WRITE_AND_VERIFY_10, 0x12), WRITES_AND_VERIFIES},
	{BLOCKS_12(OP_WRITE_AND_VERIFY_12, 0x12), WRITES_AND_VERIFIES},
	{BLOCKS_16(OP_WRITE_AND_VERIFY_16, 0x12), WRITES_AND_VERIFIES},
	/* GOOD, and not CONDITION MET, says that no cache has taken the blocks. */
	{BLOCKS_10(OP_PRE_FETCH_10, 0x02), ACCESS_READ, scsi_prepare_range},
	{BLOCKS_16(OP_PRE_FETCH_16, 0x02), ACCESS_READ, scsi_prepare_range},

	{{OP_TEST_UNIT_READY}, ACCESS_STATUS},
	{{OP_REQUEST_SENSE, [4] = 0xff},
	 ACCESS_TARGET,
	 scsi_prepare_request_sense,
	 scsi_request_sense},
	{{OP_INQUIRY, 0x01, 0xff, ALL2}, ACCESS_TARGET, scsi_prepare_inquiry, scsi_inquiry},
	{{OP_REPORT_LUNS, 0, 0xff, [6] = ALL4},
	 ACCESS_TARGET,
	 scsi_prepare_report_luns,
	 scsi_report_luns},
	{{OP_READ_CAPACITY_10, 0, ALL4, [8] = 0x01},
	 ACCESS_FREE,
	 scsi_prepare_capacity,
	 scsi_capacity},
	{{OP_SERVICE_ACTION_IN, 0x10, ALL8, ALL4, 0x01},
	 ACCESS_FREE,
	 scsi_prepare_capacity,
	 scsi_capacity},
	{{OP_MODE_SENSE_6, 0x08, ALL2, 0xff},
	 ACCESS_READ,
	 scsi_prepare_mode_sense,
	 scsi_mode_sense},
	{{OP_MODE_SENSE_10, 0x18, ALL2, [7] = ALL2},
	 ACCESS_READ,
	 scsi_prepare_mode_sense,
	 scsi_mode_sense},
	{{OP_MODE_SELECT_6, 0x10, [4] = 0xff},
	 ACCESS_WRITE,
	 scsi_prepare_mode_select,
	 scsi_mode_select},
	{{OP_MODE_SELECT_10, 0x10, [7] = ALL2},
	 ACCESS_WRITE,
	 scsi_prepare_mode_select,
	 scsi_mode_select},
	{{OP_START_STOP_UNIT, 0x01, 0, 0x0f, 0xf7}, ACCESS_STATUS, NULL, scsi_start_stop},
	{{OP_PREVENT_ALLOW, [4] = 0x03}, ACCESS_STATUS},
	{{OP_MAINTENANCE_IN, 0x0c, 0x87, 0xff, ALL2, ALL4}, ACCESS_READ, prepare_report, report},

	{{OP_RESERVE_6}, ACCESS_FREE, NULL, scsi_reserve_or_release},
	{{OP_RELEASE_6}, ACCESS_FREE, NULL, scsi_reserve_or_release},
	{{OP_RESERVE_10}, ACCESS_FREE, NULL, scsi_reserve_or_release},
	{{OP_RELEASE_10}, ACCESS_FREE, NULL, scsi_reserve_or_release},
	RESERVE_IN(0, scsi_read_keys),
	RESERVE_IN(1, scsi_read_reservation),
	RESERVE_IN(2, scsi_report_capabilities),
	RESERVE_IN(3, scsi_read_full_status),
	RESERVE_OUT(0),
	RESERVE_OUT(1),
	RESERVE_OUT(2),
	RESERVE_OUT(3),
	RESERVE_OUT(4),
	RESERVE_OUT(5),
	RESERVE_OUT(6),
};

static bool has_actions(uint8_t opcode)
{
	return opcode == OP_PERSISTENT_RESERVE_IN || opcode == OP_PERSISTENT_RESERVE_OUT ||
	       opcode == OP_SERVICE_ACTION_IN || opcode == OP_MAINTENANCE_IN;
}

static const struct scsi_operation *look_up(uint8_t opcode, uint16_t action)
{
	for (size_t i = 0; i < ARRAY_SIZE(operations); i++)
		if (operations[i].usage[0] == opcode &&
		    (!has_actions(opcode) || operations[i].usage[1] == action))
			return &operations[i];
	return NULL;
}

bool scsi_find_operation(struct scsi_command *command)
{
	const uint8_t *cdb = command->cdb;
	const struct scsi_operation *operation = look_up(cdb[0], cdb[1] & SERVICE_ACTION_MASK);

	command->operation = operation;
	if (UNLIKELY(!operation))
		return has_actions(cdb[0]) ? scsi_fail_field(command, 1)
					   : scsi_fail(command, SENSE_BAD_OPERATION);
	for (unsigned int i = 1, length = scsi_cdb_length(cdb[0]); i < length; i++)
		if (UNLIKELY(cdb[i] & ~operation->usage[i]))
			return scsi_fail_field(command, i);
	return true;
}

static bool prepare_report(struct scsi_command *command, const struct scsi_unit *unit)
{
	unsigned int option = command->cdb[2] & ~HAS_TIMEOUTS;
	uint8_t opcode = command->cdb[3];

	if (option > 3 || (option == 1 && has_actions(opcode)) ||
	    (option == 2 && !has_actions(opcode) && look_up(opcode, 0)))
		return scsi_fail_field(command, 2);
	return scsi_expect_reply(command, load_be32(command->cdb + 6));
}

static bool is_offered(const struct scsi_operation *operation, const struct scsi_unit *unit)
{
	return operation && (operation->usage[0] != OP_UNMAP || unit->claim.bdev->can_unmap);
}

/* No timeout is stated. */
static size_t put_timeouts(struct scsi_command *command, size_t offset)
{
	static const uint8_t timeouts[TIMEOUTS_BYTES] = {0, TIMEOUTS_BYTES - 2};

	if (!(command->cdb[2] & HAS_TIMEOUTS))
		return offset;
	scsi_reply_put(command, offset, timeouts, sizeof(timeouts));
	return offset + sizeof(timeouts);
}

static enum scsi_next report_all(struct scsi_command *command, const struct scsi_unit *unit)
{
	uint8_t header[4];
	size_t end = sizeof(header);

	for (size_t i = 0; i < ARRAY_SIZE(operations); i++) {
		const uint8_t *usage = operations[i].usage;
		const uint8_t descriptor[8] = {
			usage[0],
			[3] = has_actions(usage[0]) ? usage[1] : 0,
			[5] = has_actions(usage[0]) | (command->cdb[2] & HAS_TIMEOUTS ? 2 : 0),
			[7] = (uint8_t)scsi_cdb_length(usage[0]),
		};

		if (!is_offered(&operations[i], unit))
			continue;
		scsi_reply_put(command, end, descriptor, sizeof(descriptor));
		end = put_timeouts(command, end + sizeof(descriptor));
	}
	store_be32(header, (uint32_t)(end - sizeof(header)));
	scsi_reply_put(command, 0, header, sizeof(header));
	return scsi_reply_end(command, end);
}

static enum scsi_next report(struct scsi_command *command, const struct scsi_unit *unit)
{
	const uint8_t *cdb = command->cdb;
	const struct scsi_operation *operation = look_up(cdb[3], load_be16(cdb + 4));
	uint8_t length = (uint8_t)scsi_cdb_length(cdb[3]);
	const uint8_t header[4] = {0, (cdb[2] & HAS_TIMEOUTS) | IS_SUPPORTED, 0, length};

	if (!(cdb[2] & ~HAS_TIMEOUTS))
		return report_all(command, unit);
	if (!is_offered(operation, unit))
		return scsi_reply(command, (const uint8_t[4]){0, IS_NOT_SUPPORTED}, 4);
	scsi_reply_put(command, 0, header, sizeof(header));
	scsi_reply_put(command, sizeof(header), operation->usage, length);
	return scsi_reply_end(command, put_timeouts(command, sizeof(header) + length));
}
