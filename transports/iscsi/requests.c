/* The requests that are not SCSI commands: pings, task management, text and logout. */
#include <string.h>

#include "transports/iscsi/session.h"

/* RFC 7143, 11.5.1 and 11.6.1. */
enum function {
	ABORT_TASK = 1,
	ABORT_TASK_SET,
	CLEAR_ACA,
	CLEAR_TASK_SET,
	LOGICAL_UNIT_RESET,
	TARGET_WARM_RESET,
	TARGET_COLD_RESET,
	TASK_REASSIGN,
};

enum outcome {
	COMPLETE,
	NO_SUCH_TASK,
	NO_SUCH_LUN,
	CANNOT_REASSIGN = 4,
	NOT_SUPPORTED,
	REJECTED = 255
};

enum { CODE_MASK = 0x7f };

static void make_answer(struct iscsi_task *task, enum iscsi_opcode opcode, uint8_t response)
{
	task->header = (struct iscsi_header){opcode, ISCSI_FINAL, response,
					     .task_tag = task->header.task_tag};
	task->data = (struct iovec){task->buffer, 0};
}

static void make_rejection(struct iscsi_task *task, const struct iscsi_header *header,
			   enum iscsi_rejection reason)
{
	task->quoted = *header;
	task->header =
		(struct iscsi_header){ISCSI_REJECT, ISCSI_FINAL, reason, .task_tag = ISCSI_NO_TAG};
	task->data = (struct iovec){&task->quoted, sizeof(task->quoted)};
}

struct iscsi_task *iscsi_reject(struct iscsi_session *session, const struct iscsi_header *header,
				enum iscsi_rejection reason)
{
	struct iscsi_task *task = iscsi_task_take(session, false);

	if (task)
		make_rejection(task, header, reason);
	return task;
}

void iscsi_ping(struct iscsi_session *session)
{
	struct iscsi_task *task = session->spares_free > 1 ? iscsi_task_take(session, false) : NULL;

	if (!task)
		return;
	task->header = (struct iscsi_header){
		ISCSI_NOP_IN, ISCSI_FINAL, .task_tag = ISCSI_NO_TAG,
		.transfer_tag = htobe32(session->last_transfer_tag++ & INT32_MAX)};
	iscsi_task_move(task, TASK_RESPONDING);
}

static void echo(struct iscsi_task *task)
{
	make_answer(task, ISCSI_NOP_IN, 0);
	task->header.transfer_tag = ISCSI_NO_TAG;
	task->data.iov_len = task->buffer_bytes;
	iscsi_task_move(task, TASK_RESPONDING);
}

static void log_out(struct iscsi_task *task)
{
	enum { CLOSE_SESSION, CLOSE_CONNECTION };
	enum { CLOSED, NO_SUCH_CONNECTION, CANNOT_RECOVER };
	unsigned int reason = task->header.flags & CODE_MASK;
	bool is_ours =
		reason == CLOSE_SESSION || be16toh(task->header.cid) == task->session->terms.cid;

	make_answer(task, ISCSI_LOGOUT_RESPONSE,
		    reason > CLOSE_CONNECTION ? CANNOT_RECOVER
		    : is_ours		      ? CLOSED
					      : NO_SUCH_CONNECTION);
	if (task->header.response == CLOSED)
		iscsi_connection_say_farewell(task);
	else
		iscsi_task_move(task, TASK_RESPONDING);
}

static void answer_management(struct iscsi_task *task, enum outcome outcome)
{
	bool ends_session =
		(task->header.flags & CODE_MASK) == TARGET_COLD_RESET && outcome == COMPLETE;

	make_answer(task, ISCSI_MANAGEMENT_RESPONSE, outcome);
	task->session->has_reset_target |= ends_session;
	if (ends_session)
		iscsi_connection_say_farewell(task);
	else
		iscsi_task_move(task, TASK_RESPONDING);
}

void iscsi_managed(struct scsi_management *management)
{
	static const enum outcome outcomes[] = {
		[SCSI_FUNCTION_COMPLETE] = COMPLETE,
		[SCSI_FUNCTION_FOUND_NO_TASK] = NO_SUCH_TASK,
		[SCSI_FUNCTION_FOUND_NO_UNIT] = NO_SUCH_LUN,
		[SCSI_FUNCTION_REJECTED] = REJECTED,
	};
	struct iscsi_task *task = CONTAINER_OF(management, struct iscsi_task, management);

	if (iscsi_task_return(task))
		answer_management(task, outcomes[management->answer]);
}

static void manage(struct iscsi_task *task)
{
	static const enum scsi_function functions[] = {
		[ABORT_TASK] = SCSI_ABORT_TASK,
		[ABORT_TASK_SET] = SCSI_ABORT_TASK_SET,
		[CLEAR_TASK_SET] = SCSI_CLEAR_TASK_SET,
		[LOGICAL_UNIT_RESET] = SCSI_LOGICAL_UNIT_RESET,
		[TARGET_WARM_RESET] = SCSI_TARGET_RESET,
		[TARGET_COLD_RESET] = SCSI_TARGET_RESET,
	};
	enum function function = task->header.flags & CODE_MASK;

	if (function < ABORT_TASK || function == CLEAR_ACA || function >= TASK_REASSIGN) {
		answer_management(task,
				  function == TASK_REASSIGN ? CANNOT_REASSIGN : NOT_SUPPORTED);
		return;
	}
	task->management = (struct scsi_management){
		.nexus = &task->session->nexus,
		.function = functions[function],
		.lun = scsi_lun_from_wire(task->header.lun),
		.tag = task->header.referenced_tag,
	};
	iscsi_commands_end_doomed(task->session);
	iscsi_task_move(task, TASK_AWAY);
	scsi_manage(&task->management);
}

static void send_text(struct message *message)
{
	struct iscsi_task *task = CONTAINER_OF(message, struct iscsi_task, text.message);

	task->session->parameters.peer_segment_bytes = task->text.peer_segment_bytes;
	if (!iscsi_task_return(task))
		return;
	if (!task->text.is_good)
		make_rejection(task, &task->header, ISCSI_INVALID_FIELD);
	iscsi_task_move(task, TASK_RESPONDING);
}

/* On the control thread. To list the targets may take a while, so each gets a turn of its own. */
static struct iscsi_task_list texts = TAILQ_HEAD_INITIALIZER(texts);

static void answer_text(struct timer *timer)
{
	struct iscsi_task *task = TAILQ_FIRST(&texts);

	TAILQ_REMOVE(&texts, task, link);
	task->text.is_good = iscsi_converse(task);
	task->text.message.run = send_text;
	reactor_send(task->session->nexus.reactor, &task->text.message);
	if (!TAILQ_EMPTY(&texts))
		timer_arm(timer, ticks_now());
}

static void queue_text(struct message *message)
{
	static struct timer turn = {.expired = answer_text};

	TAILQ_INSERT_TAIL(&texts, CONTAINER_OF(message, struct iscsi_task, text.message), link);
	timer_arm(&turn, 0);
}

static void pass_text_on(struct iscsi_task *task)
{
	if (!task->buffer || task->offset > task->buffer_bytes) {
		make_rejection(task, &task->header,
			       task->buffer ? ISCSI_INVALID_FIELD : ISCSI_PROTOCOL_ERROR);
		iscsi_task_move(task, TASK_RESPONDING);
		return;
	}
	task->text.message = (struct message){.run = queue_text};
	task->text.peer_segment_bytes = task->session->parameters.peer_segment_bytes;
	iscsi_task_move(task, TASK_AWAY);
	reactor_send(&control_reactor, &task->text.message);
}

/* One at a time (RFC 7143, 11.10). Some initiators take only an answer that fits in one PDU. */
static void prepare_text(struct iscsi_task *task)
{
	struct iscsi_session *session = task->session;
	uint32_t bytes =
		MIN(MAX(session->parameters.peer_segment_bytes, ISCSI_DEFAULT_SEGMENT_BYTES),
		    ISCSI_MAX_SEGMENT_BYTES);

	if (session->text)
		return;

	void *buffer = buffer_take_spare(bytes);
	if (buffer || (buffer = buffer_take_urgent(bytes = ISCSI_DEFAULT_SEGMENT_BYTES)))
		iscsi_task_give_buffer(task, buffer, bytes);
	session->text = task;
}

/* Short of buffers, a ping is answered without its data. */
struct iscsi_task *iscsi_request_begin(struct iscsi_task *task)
{
	enum iscsi_opcode opcode = task->header.opcode & ISCSI_OPCODE_MASK;
	uint32_t bytes =
		MIN(iscsi_data_length(&task->header), task->session->parameters.peer_segment_bytes);
	void *buffer = opcode == ISCSI_NOP_OUT && bytes ? buffer_take_spare(bytes) : NULL;

	if (buffer)
		iscsi_task_give_buffer(task, buffer, bytes);
	if (opcode == ISCSI_TEXT)
		prepare_text(task);
	return task;
}

void iscsi_request_end(struct iscsi_task *task)
{
	switch (task->header.opcode & ISCSI_OPCODE_MASK) {
	case ISCSI_NOP_OUT:
		echo(task);
		break;
	case ISCSI_MANAGEMENT:
		manage(task);
		break;
	case ISCSI_TEXT:
		pass_text_on(task);
		break;
	default:
		log_out(task);
	}
}
