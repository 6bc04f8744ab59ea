#pragma once

#include "core/big_endian.h"
#include "scsi/command.h"

/* The key, the ASC and the ASCQ (SPC-4, tables 54 and 55). */
enum scsi_sense {
	SENSE_NONE,
	SENSE_BECOMING_READY = 0x020401,
	SENSE_WRITE_ERROR = 0x030c00,
	SENSE_READ_ERROR = 0x031100,
	SENSE_INTERNAL_FAILURE = 0x044400,
	SENSE_BAD_LIST_LENGTH = 0x051a00,
	SENSE_BAD_OPERATION = 0x052000,
	SENSE_OUT_OF_RANGE = 0x052100,
	SENSE_BAD_FIELD = 0x052400,
	SENSE_NO_SUCH_UNIT = 0x052500,
	SENSE_BAD_PARAMETER = 0x052600,
	SENSE_BAD_RELEASE = 0x052604,
	SENSE_CANNOT_SAVE = 0x053900,
	SENSE_TOO_MANY_REGISTRANTS = 0x055504,
	SENSE_WRITE_PROTECTED = 0x072700,
	SENSE_NO_SPACE = 0x072707,
	SENSE_ABORTED = 0x0b0000,
	SENSE_MISCOMPARE = 0x0e1d00,
};

/* In the order in which they are reported. */
enum scsi_attention {
	ATTENTION_POWER_ON,
	ATTENTION_UNIT_RESET,
	ATTENTION_NEXUS_LOSS,
	ATTENTION_RESERVATIONS_PREEMPTED, /* from here on, a reservation conflict comes first */
	ATTENTION_RESERVATIONS_RELEASED,
	ATTENTION_REGISTRATIONS_PREEMPTED,
	ATTENTION_CAPACITY_CHANGED,
	ATTENTION_MODE_CHANGED,
	ATTENTION_LUNS_CHANGED,
};

enum scsi_opcode {
	OP_TEST_UNIT_READY = 0x00,
	OP_REQUEST_SENSE = 0x03,
	OP_READ_6 = 0x08,
	OP_WRITE_6 = 0x0a,
	OP_INQUIRY = 0x12,
	OP_MODE_SELECT_6 = 0x15,
	OP_RESERVE_6 = 0x16,
	OP_RELEASE_6 = 0x17,
	OP_MODE_SENSE_6 = 0x1a,
	OP_START_STOP_UNIT = 0x1b,
	OP_PREVENT_ALLOW = 0x1e,
	OP_READ_CAPACITY_10 = 0x25,
	OP_READ_10 = 0x28,
	OP_WRITE_10 = 0x2a,
	OP_WRITE_AND_VERIFY_10 = 0x2e,
	OP_VERIFY_10 = 0x2f,
	OP_PRE_FETCH_10 = 0x34,
	OP_SYNCHRONIZE_CACHE_10 = 0x35,
	OP_WRITE_SAME_10 = 0x41,
	OP_UNMAP = 0x42,
	OP_MODE_SELECT_10 = 0x55,
	OP_RESERVE_10 = 0x56,
	OP_RELEASE_10 = 0x57,
	OP_MODE_SENSE_10 = 0x5a,
	OP_PERSISTENT_RESERVE_IN = 0x5e,
	OP_PERSISTENT_RESERVE_OUT = 0x5f,
	OP_READ_16 = 0x88,
	OP_COMPARE_AND_WRITE = 0x89,
	OP_WRITE_16 = 0x8a,
	OP_WRITE_AND_VERIFY_16 = 0x8e,
	OP_VERIFY_16 = 0x8f,
	OP_PRE_FETCH_16 = 0x90,
	OP_SYNCHRONIZE_CACHE_16 = 0x91,
	OP_WRITE_SAME_16 = 0x93,
	OP_SERVICE_ACTION_IN = 0x9e,
	OP_REPORT_LUNS = 0xa0,
	OP_MAINTENANCE_IN = 0xa3,
	OP_READ_12 = 0xa8,
	OP_WRITE_12 = 0xaa,
	OP_WRITE_AND_VERIFY_12 = 0xae,
	OP_VERIFY_12 = 0xaf,
};

enum {
	SERVICE_ACTION_MASK = 0x1f,
	UNMAP_MAX_BLOCKS = 1 << 20,
	UNMAP_MAX_DESCRIPTORS = 256,
	/*
	 * For a command that brings no data for its range, so that it ends within a host's timeout.
	 */
	SWEEP_MAX_BYTES = 256 * MIB,
};

/* Which reservations of others keep a command out. */
enum scsi_access {
	ACCESS_TARGET, /* none; nor does it need a unit, or meet a unit attention */
	ACCESS_FREE,   /* none, or it has rules of its own */
	ACCESS_STATUS, /* RESERVE */
	ACCESS_READ,
	ACCESS_WRITE,
};

enum scsi_next {
	NEXT_END,     /* it has its status */
	NEXT_LAST_IO, /* submit its `io`, which ends it */
	NEXT_IO,      /* submit that, and then take another step */
	NEXT_CONTROL,
};

/* Sets the direction and the lengths, or fails the command. */
typedef bool scsi_preparer(struct scsi_command *command, const struct scsi_unit *unit);
typedef enum scsi_next scsi_stepper(struct scsi_command *command, const struct scsi_unit *unit);

/* Either function may be NULL. `unit` is NULL only with ACCESS_TARGET. */
struct scsi_operation {
	/* The CDB's bits that have a meaning. To set any other is an error. */
	uint8_t usage[SCSI_CDB_BYTES];
	enum scsi_access access;
	scsi_preparer *prepare;
	scsi_stepper *step;
};

/* By the group of the operation code. */
static inline unsigned int scsi_cdb_length(uint8_t opcode)
{
	return (const uint8_t[]){6, 10, 10, 16, 16, 12, 16, 16}[opcode >> 5];
}

static inline uint32_t scsi_compare_and_write_max_blocks(const struct bdev *bdev)
{
	uint32_t most = MIN(SCSI_MAX_TRANSFER_BYTES / 2 / bdev->block_size, UINT8_MAX);

	return bdev->shared ? MIN(most, bdev->shared_compare_blocks) : most;
}

static inline uint32_t scsi_write_same_max_blocks(const struct bdev *bdev)
{
	return MIN(SWEEP_MAX_BYTES / bdev->block_size, UINT16_MAX);
}

static inline bool scsi_unmap_gives_zeroes(const struct bdev *bdev)
{
	return bdev->can_unmap && bdev->unmap_zeroes && !bdev->unmap_is_a_hint;
}

static inline bool scsi_unit_is_expected(const struct scsi_target *target, uint32_t lun)
{
	return lun < SCSI_LUNS_MAX && target->is_expected[lun];
}

/* For a command whose unit is not there. */
static inline enum scsi_sense scsi_absence(const struct scsi_command *command)
{
	return scsi_unit_is_expected(command->nexus->target, command->lun) ? SENSE_BECOMING_READY
									   : SENSE_NO_SUCH_UNIT;
}

/* command.c. Each of the first three gives the command its status, and returns false. */
bool scsi_fail(struct scsi_command *command, enum scsi_sense sense);
bool scsi_fail_field(struct scsi_command *command, unsigned int byte);
bool scsi_conflict(struct scsi_command *command);
/* For a command whose data is a reply that the initiator may cut short. Returns true. */
bool scsi_expect_reply(struct scsi_command *command, uint32_t allocation_length);
/* Fails the command unless the initiator has that much. */
bool scsi_expect_parameters(struct scsi_command *command, uint32_t bytes);
/* A reply is put in pieces, which must leave no gap before the end that it is given. */
void scsi_reply_put(struct scsi_command *command, size_t offset, const void *bytes, size_t count);
enum scsi_next scsi_reply_end(struct scsi_command *command, size_t bytes);
enum scsi_next scsi_reply(struct scsi_command *command, const void *bytes, size_t count);
/* NULL if the unit that it began on has gone. For the control thread too. */
struct scsi_unit *scsi_unit_of(const struct scsi_command *command);
/* On the control thread, for a command that was sent there and now has its status. */
void scsi_return(struct scsi_command *command);
void scsi_abort(struct scsi_command *command, enum scsi_abort by);

/* sense.c */
void scsi_attention_raise(struct scsi_nexus *nexus, uint32_t lun, enum scsi_attention attention);
void scsi_attention_raise_for_all(const struct scsi_unit *unit, enum scsi_attention attention);
/* Clears the first that comes before `limit`, if there is one. */
enum scsi_sense scsi_attention_take(struct scsi_nexus *nexus, uint32_t lun,
				    enum scsi_attention limit);
void scsi_attention_clear_everywhere(struct scsi_nexus *nexus, enum scsi_attention attention);
scsi_preparer scsi_prepare_request_sense;
scsi_stepper scsi_request_sense;

/* operations.c. Fails the command if there is none, or if the CDB has a stray bit. */
bool scsi_find_operation(struct scsi_command *command);

/* blocks.c */
scsi_preparer scsi_prepare_read, scsi_prepare_write, scsi_prepare_write_and_verify,
	scsi_prepare_verify, scsi_prepare_range, scsi_prepare_compare_and_write,
	scsi_prepare_write_same, scsi_prepare_unmap;
scsi_stepper scsi_read, scsi_write, scsi_write_and_verify, scsi_verify, scsi_flush,
	scsi_compare_and_write, scsi_write_same, scsi_unmap, scsi_start_stop;

/* inquiry.c */
scsi_preparer scsi_prepare_inquiry, scsi_prepare_capacity, scsi_prepare_report_luns;
scsi_stepper scsi_inquiry, scsi_capacity, scsi_report_luns;

/* mode_pages.c */
scsi_preparer scsi_prepare_mode_sense, scsi_prepare_mode_select;
scsi_stepper scsi_mode_sense, scsi_mode_select;

struct scsi_port {
	char initiator[SCSI_PORT_NAME_MAX + 1];
	uint16_t target;
};

/* They follow a unit's table: one for each registrant, in the same order. */
static inline struct scsi_port *scsi_ports_of(const struct reservations *table)
{
	return (struct scsi_port *)(table + 1);
}

struct uuid scsi_registrant_of(const char *initiator_port, uint16_t target_port);
/* SCSI numbers the types otherwise than the table does. 0 and none stand for each other. */
uint8_t scsi_type_from_table(enum api_reservation_type type);

/* reservations.c */
scsi_preparer scsi_prepare_reserve_out;
scsi_stepper scsi_reserve_out, scsi_reserve_or_release;
void scsi_reservation_request(struct message *message);
void scsi_reservations_quiet_await(const struct scsi_unit *unit);

/* reservation_reports.c */
scsi_preparer scsi_prepare_reserve_in;
scsi_stepper scsi_read_keys, scsi_read_reservation, scsi_report_capabilities, scsi_read_full_status;

/* persistence.c, on the control thread. */
int scsi_reservations_open(struct scsi_unit *unit, const struct api_scsi_reservations *first,
			   struct error *error);
/* For the unit's return. */
void scsi_reservations_set_aside(const struct scsi_unit *unit);
/* Saves the table if it must, and publishes it. Only `newcomer` may have joined. */
int scsi_reservations_replace_await(struct scsi_unit *unit, const struct reservations *wanted,
				    const struct scsi_nexus *newcomer);

/* management.c, on the control thread. Aborts the unit's commands of each nexus `to_be_fenced`. */
void scsi_fence_await(struct scsi_target *target, const struct scsi_command *by);
