/* SCSI commands: their buffers, the data that they ask for, and their turn to run. */
#include <string.h>

#include "transports/iscsi/session.h"
#include "transports/socket/socket.h"

enum { RETRY_US = 500, PROTOCOL_SERVICE_CRC_ERROR = 0x4705 };

static struct iscsi_task *task_of(const struct scsi_command *command)
{
	return CONTAINER_OF(command, struct iscsi_task, command);
}

/* Those behind it may have been waiting for no more than its end. */
static void drop(struct iscsi_task *task)
{
	if (!TAILQ_EMPTY(&task->session->waiting))
		timer_arm(&task->session->retry, 0);
	iscsi_task_free(task);
}

static void respond(struct iscsi_task *task)
{
	const struct scsi_command *command = &task->command;

	if (UNLIKELY(LOAD_RELAXED(&command->aborted) == SCSI_ABORTED_BY_OWNER)) {
		drop(task);
		return;
	}
	task->data.iov_len = command->direction == SCSI_DATA_IN ? command->transferred : 0;
	task->offset = task->data_sn = 0;
	iscsi_task_move(task, TASK_RESPONDING);
}

static void done(struct scsi_command *command)
{
	if (iscsi_task_return(task_of(command)))
		respond(task_of(command));
}

/* An initiator may not be answered while it is sending data (RFC 7143, 11.4.2). */
static void withdraw(struct scsi_command *command)
{
	struct iscsi_task *task = task_of(command);

	if (task->state == TASK_RECEIVING && command->aborted == SCSI_ABORTED_BY_OTHER)
		task->is_doomed = true;
	else
		respond(task);
}

const struct scsi_nexus_ops iscsi_nexus_ops = {done, withdraw, iscsi_managed};

static void execute(struct iscsi_task *task, void *data)
{
	struct scsi_command *command = &task->command;

	task->data = (struct iovec){data, command->length};
	command->iov = &task->data;
	command->iov_count = 1;
	if (scsi_execute(command))
		respond(task);
	else
		iscsi_task_move(task, TASK_AWAY);
}

/* SAM-5, 8.6. */
static bool must_wait_its_turn(const struct iscsi_task *task)
{
	const struct scsi_command *other;

	if (LIKELY(task->session->ordered_count == 0) ||
	    iscsi_task_attribute(task) == ISCSI_HEAD_OF_QUEUE)
		return false;
	for (other = TAILQ_FIRST(&task->session->nexus.commands); other != &task->command;
	     other = TAILQ_NEXT(other, link))
		if (other->lun == task->command.lun &&
		    (iscsi_task_attribute(task) == ISCSI_ORDERED ||
		     iscsi_task_attribute(task_of(other)) == ISCSI_ORDERED))
			return true;
	return false;
}

/* That one may pass the pool's limit, so a stalled initiator or device stops no other. */
static bool is_oldest_of_its_lun(const struct iscsi_task *task)
{
	const struct scsi_command *first = TAILQ_FIRST(&task->session->nexus.commands);

	while (first->lun != task->command.lun)
		first = TAILQ_NEXT(first, link);
	return first == &task->command;
}

static bool has_buffer(struct iscsi_task *task)
{
	uint32_t bytes = task->command.length;

	if (task->buffer_bytes >= bytes)
		return true;

	void *buffer = buffer_take(bytes);
	if (!buffer && is_oldest_of_its_lun(task))
		buffer = buffer_take_urgent(bytes);
	if (buffer)
		iscsi_task_give_buffer(task, buffer, bytes);
	else
		timer_arm(&task->session->retry, ticks_now() + ticks_from_us(RETRY_US));
	return buffer;
}

static bool start_read(struct iscsi_task *task)
{
	struct iscsi_session *session = task->session;
	struct scsi_command *command = &task->command;

	if (session->sender.is_blocked)
		return false;
	if (session->sender.ready_bytes >= SOCKET_SEND_BUDGET) {
		deferred_schedule(&session->sender.flush);
		return false;
	}

	const void *lent = scsi_borrow(command, session->parameters.data_digest);
	if (!lent && !has_buffer(task))
		return false;
	session->sender.ready_bytes += command->length;
	if (!lent) {
		execute(task, task->buffer);
		return true;
	}
	task->is_borrowed = true;
	task->data.iov_base = (void *)lent;
	respond(task);
	return true;
}

static void solicit(struct iscsi_task *task)
{
	struct iscsi_session *session = task->session;

	task->burst_end = task->offset +
			  MIN(task->command.length - task->offset, session->parameters.max_burst);
	task->transfer_tag = session->last_transfer_tag++ & INT32_MAX;
	task->data_sn = 0;
	iscsi_task_move(task, TASK_SOLICITING);
}

/* For one that has its turn, and expects no data. False means that it lacks room or a buffer. */
static bool start(struct iscsi_task *task)
{
	if (task->command.direction == SCSI_DATA_IN)
		return start_read(task);
	if (!has_buffer(task))
		return false;
	if (task->offset < task->command.length)
		solicit(task);
	else
		execute(task, task->buffer);
	return true;
}

/* Only one that needs nothing more may pass those that wait. */
static void advance(struct iscsi_task *task)
{
	const struct scsi_command *command = &task->command;
	bool may_try =
		TAILQ_EMPTY(&task->session->waiting) || task->buffer_bytes >= command->length;

	if (UNLIKELY(task->is_doomed)) {
		respond(task);
	} else if (!may_try || must_wait_its_turn(task) || !start(task)) {
		iscsi_task_move(task, TASK_WAITING);
		/* Those that wait may all be waiting for their turn, and this for them. */
		if (!may_try && task->session->ordered_count)
			timer_arm(&task->session->retry, 0);
	}
}

void iscsi_commands_resume(struct iscsi_session *session)
{
	struct iscsi_task *task, *next;

	if (session->is_paused)
		return;
	TAILQ_FOREACH_SAFE(task, &session->waiting, link, next)
		if (!must_wait_its_turn(task) && !start(task) &&
		    session->sender.ready_bytes >= SOCKET_SEND_BUDGET)
			return;
}

void iscsi_commands_end_doomed(struct iscsi_session *session)
{
	struct iscsi_task *task, *next;

	TAILQ_FOREACH_SAFE(task, &session->receiving, link, next)
		if (task->is_doomed)
			respond(task);
}

static bool check_unsolicited(struct iscsi_task *task, uint32_t bytes_out, bool more_follows)
{
	const struct iscsi_parameters *agreed = &task->session->parameters;
	const struct iscsi_header header = task->header;
	uint32_t length = iscsi_data_length(&header);

	task->burst_end = MIN(bytes_out, agreed->first_burst);
	if (LIKELY(length <= (agreed->immediate_data ? task->burst_end : 0) &&
		   !(more_follows && agreed->initial_r2t)))
		return true;
	iscsi_connection_fail(task->session, &header, ISCSI_PROTOCOL_ERROR,
			      "a command brings more data than the login has allowed");
	return false;
}

/* The data is coming, whatever room the pool has. So if that is short, only so much is taken. */
static void prepare_for_unsolicited(struct iscsi_task *task, uint32_t bytes)
{
	if (task->is_doomed || task->command.length == 0 ||
	    (TAILQ_EMPTY(&task->session->waiting) && has_buffer(task)))
		return;
	bytes = MIN(bytes, task->command.length);

	void *buffer = is_oldest_of_its_lun(task) ? buffer_take_urgent(bytes)
						  : buffer_take_overdrawn(bytes);
	if (buffer) {
		iscsi_task_give_buffer(task, buffer, bytes);
	} else {
		scsi_turn_away(&task->command);
		task->is_doomed = true;
	}
}

static bool has_more_unsolicited(const struct iscsi_header *header)
{
	return (header->flags & (ISCSI_FINAL | ISCSI_WRITES)) == ISCSI_WRITES;
}

struct iscsi_task *iscsi_command_begin(struct iscsi_task *task, const uint8_t *whole)
{
	const struct iscsi_header *header = &task->header;
	struct scsi_command *command = &task->command;
	uint32_t expected = be32toh(header->expected_length), length = iscsi_data_length(header);
	bool more_follows = has_more_unsolicited(header);

	command->nexus = &task->session->nexus;
	command->tag = header->task_tag;
	command->lun = scsi_lun_from_wire(header->lun);
	command->room_in =
		(header->flags & (ISCSI_READS | ISCSI_WRITES)) == ISCSI_READS ? expected : 0;
	command->bytes_out = header->flags & ISCSI_WRITES ? expected : 0;
	memcpy(command->cdb, header->cdb, sizeof(command->cdb));
	if (!check_unsolicited(task, command->bytes_out, more_follows))
		return NULL;
	task->is_command = true;
	task->session->ordered_count += iscsi_task_attribute(task) == ISCSI_ORDERED;
	task->is_doomed = !scsi_begin(command);
	if (length == 0 && !more_follows) {
		advance(task);
		return NULL;
	}
	if (whole && !more_follows && !task->is_doomed && length >= command->length &&
	    scsi_takes_data_at_once(command) && !must_wait_its_turn(task)) {
		execute(task, (void *)whole);
		return NULL;
	}
	prepare_for_unsolicited(task, more_follows ? task->burst_end : length);
	task->transfer_tag = ISCSI_NO_TAG;
	iscsi_task_move(task, TASK_RECEIVING);
	return task;
}

/* Data for a command that has been aborted may still be on its way, and is discarded. */
struct iscsi_task *iscsi_data_out_begin(struct iscsi_session *session,
					const struct iscsi_header *header)
{
	uint32_t length = iscsi_data_length(header);
	struct iscsi_task *task;

	TAILQ_FOREACH(task, &session->receiving, link)
		if (task->header.task_tag == header->task_tag)
			break;
	if (!task || task->is_doomed)
		return task;

	bool is_solicited = task->transfer_tag != ISCSI_NO_TAG;
	uint32_t room = task->burst_end - task->offset;

	/* RFC 7143, 7.9: a PDU out of sequence means that another has been lost. */
	if (UNLIKELY(be32toh(header->transfer_tag) != task->transfer_tag ||
		     be32toh(header->offset) != task->offset ||
		     be32toh(header->data_sn) != task->data_sn++ || length > room ||
		     (is_solicited && header->flags & ISCSI_FINAL && length < room))) {
		scsi_fail_transfer(&task->command, PROTOCOL_SERVICE_CRC_ERROR);
		task->is_doomed = true;
	}
	return task;
}

void iscsi_command_take_data(struct iscsi_task *task, const struct iscsi_header *header)
{
	/* An abort may have had it answered while this PDU came. */
	if (task->state == TASK_RECEIVING &&
	    (header->flags & ISCSI_FINAL || task->offset >= task->burst_end))
		advance(task);
}
