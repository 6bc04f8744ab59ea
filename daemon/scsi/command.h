/*
 * A SCSI command, on its nexus's reactor. A transport takes it through three steps:
 *
 *	scsi_begin()	checks it, and says how much data goes which way;
 *	scsi_execute()	runs it, once that data is at hand or has room;
 *	scsi_finish()	forgets it, whichever step gave its status.
 */
#pragma once

#include "scsi/scsi.h"

enum {
	SCSI_CDB_BYTES = 16,
	SCSI_SENSE_BYTES = 18,
	SCSI_MAX_TRANSFER_BYTES = BDEV_MAX_TRANSFER_BYTES
};

enum scsi_status {
	SCSI_GOOD = 0x00,
	SCSI_CHECK_CONDITION = 0x02,
	SCSI_BUSY = 0x08,
	SCSI_RESERVATION_CONFLICT = 0x18,
	SCSI_TASK_SET_FULL = 0x28,
	SCSI_TASK_ABORTED = 0x40,
};

enum scsi_direction { SCSI_NO_DATA, SCSI_DATA_IN, SCSI_DATA_OUT };

enum scsi_stage { SCSI_BEGUN, SCSI_AT_DEVICE, SCSI_BETWEEN_STEPS, SCSI_AT_CONTROL, SCSI_DONE };

/* The end of a command that its own initiator has aborted is not reported over iSCSI. */
enum scsi_abort { SCSI_NOT_ABORTED, SCSI_ABORTED_BY_OWNER, SCSI_ABORTED_BY_OTHER };

struct scsi_command {
	/* Set by the transport before it begins. Nothing else needs to be zeroed. */
	struct scsi_nexus *nexus;
	uint64_t tag;
	uint32_t lun;
	uint8_t cdb[SCSI_CDB_BYTES];
	uint32_t room_in;   /* the bytes that the initiator can take */
	uint32_t bytes_out; /* the bytes that it has for us */

	/* Set by scsi_begin(). */
	enum scsi_direction direction;
	uint32_t length; /* of the data; it fits the room, or the bytes that there are */
	bool is_plain;	 /* a READ or WRITE, whose data goes to the device as it is */

	/*
	 * Set by the transport before it executes, unless `length` is 0. One segment of `length`
	 * bytes, aligned as an I/O buffer is. For a plain command, any that bdev/io.h allows. All
	 * of it lasts until the command has its status, but see scsi_takes_data_at_once().
	 */
	const struct iovec *iov;
	unsigned int iov_count;

	/* The outcome. */
	enum scsi_status status;
	_Atomic enum scsi_abort aborted;
	uint32_t transferred; /* at most `length` */
	uint32_t wanted;      /* what would have moved, had the initiator set no limit */

	/* Private to the SCSI layer. */
	enum scsi_stage stage;
	const struct scsi_operation *operation;
	uint64_t unit_serial;
	union {
		struct {
			uint64_t first_block;
			uint64_t block_count;
		};
		struct {
			uint64_t key;
			uint64_t other_key;
			bool persist;
		};
	};
	uint32_t sense;
	uint32_t sense_detail; /* the offset of a miscompare or of a bad field, plus 1 */
	uint32_t step;
	bool is_last_step;
	void *scratch;
	struct iovec parts[2];
	TAILQ_ENTRY(scsi_command) link;
	TAILQ_ENTRY(scsi_command) request_link;
	struct message message;
	struct bdev_io io;
};

/* From SAM's eight bytes. A form that no unit has gives SCSI_LUNS_MAX or more. */
uint32_t scsi_lun_from_wire(const uint8_t wire[8]);

/* False means that it has its status already, and must not be executed. */
bool scsi_begin(struct scsi_command *command);
/* True means that it has its status. Otherwise the nexus's `done` follows. */
bool scsi_execute(struct scsi_command *command);
/* For one that has its status, or that will never be executed. */
void scsi_finish(struct scsi_command *command);

/* Whether its data, were it executed now, could be unaligned and need not outlast that call. */
bool scsi_takes_data_at_once(const struct scsi_command *command);
/*
 * In place of scsi_execute(), for a plain READ: the device's own memory, as bdev_borrow() lends it.
 * The command then has its status. NULL means: execute it instead.
 */
const void *scsi_borrow(struct scsi_command *command, bool stable);
/*
 * Ends one that has begun, for a fault in its transport: ABORTED COMMAND, with this ASC and ASCQ.
 */
void scsi_fail_transfer(struct scsi_command *command, uint16_t code);
/* Ends one that has begun with TASK SET FULL, so the initiator sends it again later. */
void scsi_turn_away(struct scsi_command *command);

/* With SCSI_CHECK_CONDITION. It is in the fixed format. */
void scsi_write_sense(const struct scsi_command *command, uint8_t sense[SCSI_SENSE_BYTES]);

/* For a nexus that is going: aborts all of its commands. It calls `withdraw` itself. */
void scsi_abort_all(struct scsi_nexus *nexus);
/* Whether `done` is still to be called for it. */
static inline bool scsi_is_executing(const struct scsi_command *command)
{
	return command->stage != SCSI_BEGUN && command->stage != SCSI_DONE;
}

/* SAM-5, clause 7. */
enum scsi_function {
	SCSI_ABORT_TASK,
	SCSI_ABORT_TASK_SET,
	SCSI_CLEAR_TASK_SET,
	SCSI_LOGICAL_UNIT_RESET,
	SCSI_NEXUS_RESET,
	SCSI_TARGET_RESET,
	SCSI_QUERY_TASK,
	SCSI_QUERY_TASK_SET,
};

enum scsi_answer {
	SCSI_FUNCTION_COMPLETE,
	SCSI_FUNCTION_FOUND_NO_TASK, /* for the functions that look for one */
	SCSI_FUNCTION_FOUND_NO_UNIT,
	SCSI_FUNCTION_REJECTED,
};

struct scsi_management {
	/* Set by the transport. */
	struct scsi_nexus *nexus;
	enum scsi_function function;
	uint32_t lun;
	uint64_t tag;

	enum scsi_answer answer;
	struct message message;
};

/*
 * The nexus's `managed` follows, once no command that was aborted can still reach a device. Each of
 * those has had its `done` or `withdraw` by then. It calls `withdraw` itself.
 */
void scsi_manage(struct scsi_management *management);
