/*
 * From tasks to the socket. What becomes ready in one turn goes out in one send, straight from
 * where the data lies. A PDU is made at that moment, and counts as sent once its first byte is.
 */
#include <limits.h>
#include <string.h>

#include "transports/iscsi/session.h"
#include "transports/socket/socket.h"

enum { PIECES_PER_PDU = 3, BATCH_PDUS = IOV_MAX / PIECES_PER_PDU };
enum { SENSE_SEGMENT_BYTES = 2 + SCSI_SENSE_BYTES };
enum {
	FRAMING_BYTES =
		sizeof(struct iscsi_header) + SENSE_SEGMENT_BYTES + (size_t)3 * ISCSI_DIGEST_BYTES
};

/* What a PDU changes, if it is sent. */
struct effect {
	struct iscsi_task *task;
	uint32_t wire_bytes;
	uint32_t data_bytes;
	bool is_last; /* for now, of its task */
	bool has_status;
};

static struct batch {
	_Alignas(CACHE_LINE_BYTES) unsigned int piece_count;
	unsigned int pdu_count;
	size_t bytes;
	uint8_t *framing_end;
	uint32_t stat_sn;
	uint32_t window_free;
	struct iovec pieces[IOV_MAX];
	struct effect effects[BATCH_PDUS];
	uint8_t framing[BATCH_PDUS * FRAMING_BYTES];
} batches[REACTORS_MAX];

static inline void add_piece(struct batch *batch, void *bytes, size_t count)
{
	socket_add_piece(batch->pieces, &batch->piece_count, bytes, count);
	batch->bytes += count;
}

static inline void *add_framing(struct batch *batch, const void *bytes, size_t count)
{
	void *copy = memcpy(batch->framing_end, bytes, count);

	add_piece(batch, copy, count);
	batch->framing_end += count;
	return copy;
}

static void add_digest(struct batch *batch, uint32_t running)
{
	uint8_t digest[ISCSI_DIGEST_BYTES];

	iscsi_digest_store(digest, running);
	add_framing(batch, digest, sizeof(digest));
}

/* With `copies`, the data is a few bytes that will not last. */
static inline void add_pdu(struct batch *batch, struct iscsi_header *header, void *data,
			   bool copies, struct effect effect)
{
	static const uint8_t zeroes[4];
	const struct iscsi_session *session = effect.task->session;
	uint32_t length = effect.data_bytes, padding = iscsi_padding(length);
	size_t start = batch->bytes;

	batch->window_free += effect.has_status && effect.task->is_in_window;
	header->lengths = htobe32(length);
	header->stat_sn = effect.is_last ? htobe32(batch->stat_sn) : 0;
	header->exp_cmd_sn = htobe32(session->exp_cmd_sn);
	header->max_cmd_sn = htobe32(session->exp_cmd_sn + batch->window_free - 1);
	batch->stat_sn += effect.has_status;
	add_framing(batch, header, sizeof(*header));
	if (session->parameters.header_digest)
		add_digest(batch, iscsi_digest_add(ISCSI_DIGEST_START, header, sizeof(*header)));
	if (copies)
		add_framing(batch, data, length);
	else if (length)
		add_piece(batch, data, length);
	if (UNLIKELY(padding))
		add_framing(batch, zeroes, padding);
	if (length && session->parameters.data_digest)
		add_digest(batch,
			   iscsi_digest_add(iscsi_digest_add(ISCSI_DIGEST_START, data, length),
					    zeroes, padding));
	effect.wire_bytes = (uint32_t)(batch->bytes - start);
	batch->effects[batch->pdu_count++] = effect;
}

static bool is_full(const struct batch *batch)
{
	return batch->pdu_count == BATCH_PDUS || batch->bytes >= 2 * (size_t)SOCKET_SEND_BUDGET;
}

/* RFC 7143, 11.4.5. */
static inline void set_status(struct iscsi_header *header, const struct iscsi_task *task)
{
	const struct scsi_command *command = &task->command;
	uint32_t limit = command->direction == SCSI_DATA_IN ? command->room_in : command->bytes_out;
	uint32_t expected = be32toh(task->header.expected_length);

	header->status = command->status;
	if (UNLIKELY(command->wanted > limit)) {
		header->flags |= ISCSI_OVERFLOW;
		header->count = htobe32(command->wanted - limit);
	} else if (UNLIKELY(command->transferred < expected)) {
		header->flags |= ISCSI_UNDERFLOW;
		header->count = htobe32(expected - command->transferred);
	}
}

static void add_data_in(struct batch *batch, struct iscsi_task *task)
{
	const struct iscsi_parameters *agreed = &task->session->parameters;
	uint32_t total = (uint32_t)task->data.iov_len, data_sn = task->data_sn;
	uint32_t most = MIN(agreed->peer_segment_bytes & ~3U, ISCSI_MAX_SEGMENT_BYTES);

	for (uint32_t offset = task->offset, length; offset < total && !is_full(batch);
	     offset += length) {
		uint32_t burst_left = agreed->max_burst - offset % agreed->max_burst;
		struct iscsi_header header = {
			.opcode = ISCSI_DATA_IN,
			.task_tag = task->header.task_tag,
			.transfer_tag = ISCSI_NO_TAG,
			.data_sn = htobe32(data_sn++),
			.offset = htobe32(offset),
		};

		length = MIN(MIN(total - offset, burst_left), most);

		bool is_last = offset + length == total;
		header.flags = is_last		      ? ISCSI_FINAL | ISCSI_HAS_STATUS
			       : length == burst_left ? ISCSI_FINAL
						      : 0;
		if (is_last)
			set_status(&header, task);
		add_pdu(batch, &header, (uint8_t *)task->data.iov_base + offset, false,
			(struct effect){task, 0, length, is_last, is_last});
	}
}

static void add_response(struct batch *batch, struct iscsi_task *task)
{
	struct iscsi_header header = {ISCSI_RESPONSE, ISCSI_FINAL,
				      .task_tag = task->header.task_tag,
				      .data_sn = htobe32(task->r2t_sn)};
	uint8_t segment[SENSE_SEGMENT_BYTES] = {0, SCSI_SENSE_BYTES};
	bool has_sense = task->command.status == SCSI_CHECK_CONDITION;

	set_status(&header, task);
	if (UNLIKELY(has_sense))
		scsi_write_sense(&task->command, segment + 2);
	add_pdu(batch, &header, segment, has_sense,
		(struct effect){task, 0, has_sense ? sizeof(segment) : 0, true, true});
}

static void add_r2t(struct batch *batch, struct iscsi_task *task)
{
	struct iscsi_header header = {
		.opcode = ISCSI_READY_TO_TRANSFER,
		.flags = ISCSI_FINAL,
		.task_tag = task->header.task_tag,
		.transfer_tag = htobe32(task->transfer_tag),
		.data_sn = htobe32(task->r2t_sn),
		.offset = htobe32(task->offset),
		.count = htobe32(task->burst_end - task->offset),
	};

	memcpy(header.lun, task->header.lun, sizeof(header.lun));
	add_pdu(batch, &header, NULL, false, (struct effect){task, .is_last = true});
}

static void add_task(struct batch *batch, struct iscsi_task *task)
{
	if (UNLIKELY(!task->is_command)) {
		bool is_ping = task->header.opcode == ISCSI_NOP_IN &&
			       task->header.task_tag == ISCSI_NO_TAG;

		add_pdu(batch, &task->header, task->data.iov_base, false,
			(struct effect){task, 0, (uint32_t)task->data.iov_len, true, !is_ping});
	} else if (task->state == TASK_SOLICITING) {
		add_r2t(batch, task);
	} else if (task->data.iov_len) {
		add_data_in(batch, task);
	} else {
		add_response(batch, task);
	}
}

static void take_effect(struct iscsi_session *session, const struct effect *effect)
{
	struct iscsi_task *task = effect->task;

	session->stat_sn += effect->has_status;
	if (!effect->is_last) {
		task->offset += effect->data_bytes;
		task->data_sn++;
	} else if (task->state == TASK_SOLICITING) {
		task->r2t_sn++;
		iscsi_task_move(task, TASK_RECEIVING);
	} else {
		session->sender.has_said_farewell |= task == session->farewell;
		iscsi_task_free(task);
	}
}

static int keep_rest(struct iscsi_sender *sender, const struct batch *batch, size_t skip,
		     size_t bytes)
{
	uint8_t *at = sender->rest_buffer = buffer_take_urgent(bytes);

	if (!at)
		return -ENOMEM;
	sender->rest = (struct iovec){at, bytes};
	for (const struct iovec *piece = batch->pieces; bytes; piece++) {
		size_t skipped = MIN(skip, piece->iov_len),
		       count = MIN(piece->iov_len - skipped, bytes);

		at = mempcpy(at, (uint8_t *)piece->iov_base + skipped, count);
		skip -= skipped;
		bytes -= count;
	}
	return 0;
}

/* This and the next return 0 if all has gone, -EAGAIN if the socket is full, or why they failed. */
static int send_batch(struct iscsi_session *session)
{
	struct batch *batch = &batches[this_reactor->index];
	struct iscsi_task *task;

	batch->piece_count = batch->pdu_count = 0;
	batch->bytes = 0;
	batch->framing_end = batch->framing;
	batch->stat_sn = session->stat_sn;
	batch->window_free = session->window_free;
	for (task = TAILQ_FIRST(&session->sender.ready); task && !is_full(batch);
	     task = TAILQ_NEXT(task, link))
		add_task(batch, task);

	ssize_t sent = socket_send(session->watch.fd, batch->pieces, batch->piece_count, 0);
	if (sent < 0)
		return (int)sent;

	const struct effect *effect = batch->effects;
	for (size_t end = 0; end < (size_t)sent; effect++) {
		end += effect->wire_bytes;
		if (end > (size_t)sent &&
		    keep_rest(&session->sender, batch, (size_t)sent, end - (size_t)sent))
			return -ENOMEM;
		take_effect(session, effect);
	}
	return (size_t)sent < batch->bytes ? -EAGAIN : 0;
}

static int send_rest(struct iscsi_session *session)
{
	struct iscsi_sender *sender = &session->sender;
	ssize_t sent = socket_send(session->watch.fd, &sender->rest, 1, 0);

	if (sent < 0)
		return (int)sent;
	sender->rest = (struct iovec){(uint8_t *)sender->rest.iov_base + sent,
				      sender->rest.iov_len - (size_t)sent};
	if (sender->rest.iov_len)
		return -EAGAIN;
	buffer_release(sender->rest_buffer);
	sender->rest_buffer = NULL;
	return 0;
}

/* A loan ends with the turn. One turn's reads are few, so the copies may pass the pool's limit. */
static int end_loans(struct iscsi_sender *sender)
{
	struct iscsi_task *task;

	TAILQ_FOREACH(task, &sender->ready, link) {
		if (!task->is_borrowed)
			continue;

		uint8_t *copy = buffer_take_urgent(task->data.iov_len);
		if (!copy)
			return -ENOMEM;
		memcpy(copy + task->offset, (uint8_t *)task->data.iov_base + task->offset,
		       task->data.iov_len - task->offset);
		iscsi_task_give_buffer(task, copy, (uint32_t)task->data.iov_len);
		task->data.iov_base = copy;
		task->is_borrowed = false;
	}
	return -EAGAIN;
}

void iscsi_flush(struct iscsi_session *session)
{
	struct iscsi_sender *sender = &session->sender;
	int rc = UNLIKELY(sender->rest_buffer) ? send_rest(session) : 0;

	while (rc == 0 && !TAILQ_EMPTY(&sender->ready))
		rc = send_batch(session);
	if (UNLIKELY(rc == -EAGAIN))
		rc = end_loans(sender);
	if (UNLIKELY(rc ? rc != -EAGAIN : sender->has_said_farewell)) {
		iscsi_connection_close(session);
		return;
	}
	sender->ready_bytes = 0;
	sender->is_blocked = rc != 0;
	iscsi_connection_update_watch(session);
	/*
	 * A timer that is due now runs in the next turn, after the other sessions have had theirs.
	 */
	if (!TAILQ_EMPTY(&session->waiting))
		timer_arm(&session->retry, ticks_now());
}
