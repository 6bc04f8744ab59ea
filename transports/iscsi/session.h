/* A session in its full feature phase. It belongs to its reactor, but for what is marked. */
#pragma once

#include "scsi/command.h"
#include "transports/iscsi/sessions.h"

/* Tasks beyond the window: for immediate requests, rejections and pings. */
enum { ISCSI_SPARE_TASKS = 80 };

enum iscsi_task_state {
	TASK_FREE,
	TASK_UNLISTED,
	TASK_AWAY,	 /* the SCSI layer or the control thread will bring it back */
	TASK_RECEIVING,	 /* the initiator owes it data */
	TASK_WAITING,	 /* for a buffer, for room in the socket, or for earlier commands */
	TASK_SOLICITING, /* ready to send an R2T */
	TASK_RESPONDING, /* ready to send its data and its status */
};

/* One request, from its first PDU to the last of its answer. */
struct iscsi_task {
	struct iscsi_session *session;
	enum iscsi_task_state state;
	TAILQ_ENTRY(iscsi_task) link;
	struct iscsi_header header; /* the request's; unless it is a command, then the answer's */
	bool is_command;
	bool is_in_window;
	bool is_doomed;	  /* it has its status, and only waits for data to discard */
	bool is_borrowed; /* `data` is a device's memory */
	void *buffer;
	uint32_t buffer_bytes;
	struct iovec data;

	uint32_t offset;  /* of the data that is to be received or sent next */
	uint32_t data_sn; /* likewise */
	uint32_t burst_end;
	uint32_t transfer_tag;
	uint32_t r2t_sn;

	union {
		struct scsi_command command;
		struct scsi_management management;
		struct iscsi_header quoted; /* by a rejection */
		struct {
			struct message message;
			uint32_t peer_segment_bytes; /* which the text may change */
			bool is_good;
		} text;
	};
};

TAILQ_HEAD(iscsi_task_list, iscsi_task);

struct iscsi_receiver {
	/* The PDU whose data has not all come, if any. */
	bool is_in_pdu;
	struct iscsi_header header;
	struct iscsi_task
		*task; /* takes the data at its offset, as far as its buffer goes; or NULL */
	uint32_t data_left;
	uint32_t digest;

	/* The start of a header, or of padding and a digest, kept for the next turn. */
	uint32_t stashed;
	uint8_t stash[sizeof(struct iscsi_header) + (size_t)4 * UINT8_MAX + ISCSI_DIGEST_BYTES];
};

struct iscsi_sender {
	struct iscsi_task_list ready;
	size_t ready_bytes; /* of reads, in this turn */
	struct deferred flush;
	bool is_blocked;
	bool has_said_farewell;
	/* What the socket did not take of the last PDU. */
	struct iovec rest;
	void *rest_buffer;
};

/* The control thread's: an exchange of text that takes several PDUs. */
struct iscsi_conversation {
	struct iscsi_pairs *offers;
	char *answers;
	size_t length;
	size_t sent;
	bool lists_targets;
	unsigned int next_target_id;
	struct iscsi_name only_target; /* or empty, for all */
	uint32_t transfer_tag;
};

struct iscsi_session {
	struct watch watch;
	struct iscsi_parameters parameters;
	uint32_t stat_sn;
	uint32_t exp_cmd_sn;
	uint32_t window_free;
	uint32_t spares_free;
	uint32_t ordered_count;
	uint32_t away_count;
	uint32_t last_transfer_tag;
	bool is_paused;
	bool is_closed;
	bool was_heard; /* since the last look */
	bool is_pinged;
	bool has_reset_target;	     /* by a cold reset, so the other sessions end with it */
	struct iscsi_task *farewell; /* the last answer: nothing more is received */
	struct iscsi_task *text;
	struct iscsi_task_list free;
	uint32_t fresh_count; /* tasks past this have never been touched */
	struct iscsi_task_list receiving;
	struct iscsi_task_list waiting;
	struct iscsi_sender sender;
	struct timer retry;
	struct timer silence;
	struct iscsi_receiver receiver;
	struct scsi_nexus nexus; /* for discovery, only its reactor is set */

	/* Fixed. */
	struct iscsi_terms terms;
	struct network_name peer;
	uint64_t id;
	uint32_t ping_after_s;
	uint32_t ping_timeout_s;

	/* The control thread's. */
	TAILQ_ENTRY(iscsi_session) link;
	struct iscsi_conversation conversation;
	bool is_ending;
	struct message gone;

	struct iscsi_task tasks[];
};

/* connection.c */
void iscsi_connection_open(struct iscsi_session *session);
/* May be repeated. The control thread gets `gone` once every task has ended. */
void iscsi_connection_close(struct iscsi_session *session);
/*
 * Aborts all commands. Once they have ended, the task's answer is sent and the connection closed.
 */
void iscsi_connection_say_farewell(struct iscsi_task *task);
/* For what the initiator should not have sent. Without a header to quote, nothing is answered. */
void iscsi_connection_fail(struct iscsi_session *session, const struct iscsi_header *header,
			   enum iscsi_rejection reason, const char *why);
void iscsi_connection_set_paused(struct iscsi_session *session, bool is_paused);
void iscsi_connection_update_watch(struct iscsi_session *session);

static inline unsigned int iscsi_task_attribute(const struct iscsi_task *task)
{
	return task->header.flags & ISCSI_ATTRIBUTE_MASK;
}

/* task.c. NULL if the initiator has more under way than it may. */
struct iscsi_task *iscsi_task_take(struct iscsi_session *session, bool is_in_window);
void iscsi_task_free(struct iscsi_task *task);
/* Takes it from any list that it is on, and puts it on that of its new state. */
void iscsi_task_move(struct iscsi_task *task, enum iscsi_task_state state);
/* In place of any that it has, whose data is kept up to its offset. */
void iscsi_task_give_buffer(struct iscsi_task *task, void *buffer, uint32_t bytes);
/* For one that was away. False means that the session is ending, and the task is freed. */
bool iscsi_task_return(struct iscsi_task *task);

/* receive.c */
void iscsi_receive(struct iscsi_session *session);

/* send.c. May close the connection. */
void iscsi_flush(struct iscsi_session *session);

/*
 * Each request is taken in two steps. The first says which task, if any, wants its data, and the
 * second comes when all of that has arrived and passed its digest.
 */

/* commands.c. `whole` is the PDU's data, if that is all at hand and checked. */
extern const struct scsi_nexus_ops iscsi_nexus_ops;
struct iscsi_task *iscsi_command_begin(struct iscsi_task *task, const uint8_t *whole);
struct iscsi_task *iscsi_data_out_begin(struct iscsi_session *session,
					const struct iscsi_header *header);
void iscsi_command_take_data(struct iscsi_task *task, const struct iscsi_header *header);
void iscsi_commands_resume(struct iscsi_session *session);
/* Ends those that only wait for data which may now never come. */
void iscsi_commands_end_doomed(struct iscsi_session *session);

/* requests.c: all that are not commands. */
struct iscsi_task *iscsi_request_begin(struct iscsi_task *task);
void iscsi_request_end(struct iscsi_task *task);
void iscsi_managed(struct scsi_management *management);
/* NULL if there is no task to spare. */
struct iscsi_task *iscsi_reject(struct iscsi_session *session, const struct iscsi_header *header,
				enum iscsi_rejection reason);
void iscsi_ping(struct iscsi_session *session);

/*
 * text.c, on the control thread. Makes the task's request its answer, unless it must be rejected.
 */
bool iscsi_converse(struct iscsi_task *task);
void iscsi_conversation_end(struct iscsi_conversation *conversation);
