/*
 * From the socket to requests. PDUs are parsed where they were received, in the reactor's buffer.
 */
#include <string.h>

#include "core/stream.h"
#include "transports/iscsi/session.h"
#include "transports/socket/socket.h"

enum { TURN_BYTES = 256 * KIB, STASH_BYTES = sizeof(((struct iscsi_receiver *)NULL)->stash) };

static _Alignas(CACHE_LINE_BYTES) uint8_t turn_buffers[REACTORS_MAX][STASH_BYTES + TURN_BYTES];

struct input {
	const uint8_t *at;
	size_t left;
};

static void consume(struct input *input, size_t bytes)
{
	input->at += bytes;
	input->left -= bytes;
}

static bool is_open(const struct iscsi_session *session)
{
	return !session->is_closed && !session->farewell;
}

/* Padding and a digest. */
static uint32_t trailer_bytes(const struct iscsi_session *session, uint32_t length)
{
	return iscsi_padding(length) +
	       (length && session->parameters.data_digest ? ISCSI_DIGEST_BYTES : 0);
}

static bool check_trailer(struct iscsi_session *session, uint32_t digest, const uint8_t *trailer)
{
	const struct iscsi_header *header = &session->receiver.header;
	uint32_t padding = iscsi_padding(iscsi_data_length(header));

	if (iscsi_digest_matches(trailer + padding, iscsi_digest_add(digest, trailer, padding)))
		return true;
	iscsi_connection_fail(session, header, ISCSI_BAD_DATA_DIGEST,
			      "a PDU fails its data digest");
	return false;
}

static void reject(struct iscsi_session *session, enum iscsi_rejection reason)
{
	struct iscsi_task *task = iscsi_reject(session, &session->receiver.header, reason);

	if (task)
		iscsi_task_move(task, TASK_RESPONDING);
	else
		iscsi_connection_fail(session, NULL, 0,
				      "it sends PDUs faster than it reads their rejections");
}

/* RFC 7143, 4.2.2.1. On one connection no gap is ever filled, so none is waited for. */
static struct iscsi_task *admit(struct iscsi_session *session, const struct iscsi_header *header)
{
	uint32_t cmd_sn = be32toh(header->cmd_sn);
	bool is_in_window = !(header->opcode & ISCSI_IMMEDIATE);

	if (is_in_window && UNLIKELY(cmd_sn - session->exp_cmd_sn >= session->window_free))
		return NULL;
	if (is_in_window)
		session->exp_cmd_sn = cmd_sn + 1;
	if (UNLIKELY(!is_in_window && session->spares_free <= 1)) {
		stream_settle();
		iscsi_flush(session);
		if (session->is_closed)
			return NULL;
	}
	/* The last is kept for this. */
	if (UNLIKELY(!is_in_window && session->spares_free <= 1)) {
		reject(session, ISCSI_TOO_MANY_IMMEDIATE);
		return NULL;
	}

	struct iscsi_task *task = iscsi_task_take(session, is_in_window);
	task->header = *header;
	return task;
}

static struct iscsi_task *begin_pdu(struct iscsi_session *session, const uint8_t *whole)
{
	const struct iscsi_header *header = &session->receiver.header;
	enum iscsi_opcode opcode = header->opcode & ISCSI_OPCODE_MASK;
	struct iscsi_task *task;

	if (UNLIKELY(!session->terms.node) && opcode != ISCSI_TEXT && opcode != ISCSI_LOGOUT &&
	    opcode != ISCSI_NOP_OUT) {
		iscsi_connection_fail(session, header, ISCSI_PROTOCOL_ERROR,
				      "it has sent a discovery session a PDU that needs a target");
		return NULL;
	}
	switch (opcode) {
	case ISCSI_COMMAND:
		return (task = admit(session, header)) ? iscsi_command_begin(task, whole) : NULL;
	case ISCSI_DATA_OUT:
		return iscsi_data_out_begin(session, header);
	case ISCSI_NOP_OUT:
		/* It answers a ping, or wants no answer. */
		if (header->task_tag == ISCSI_NO_TAG)
			return NULL;
		__attribute__((fallthrough));
	case ISCSI_MANAGEMENT:
	case ISCSI_TEXT:
	case ISCSI_LOGOUT:
		return (task = admit(session, header)) ? iscsi_request_begin(task) : NULL;
	case ISCSI_LOGIN:
		iscsi_connection_fail(session, header, ISCSI_PROTOCOL_ERROR,
				      "it has logged in twice");
		return NULL;
	default:
		reject(session, ISCSI_NOT_SUPPORTED);
		return NULL;
	}
}

static void end_pdu(struct iscsi_receiver *receiver)
{
	struct iscsi_task *task = receiver->task;

	receiver->is_in_pdu = false;
	receiver->task = NULL;
	if (task && task->is_command)
		iscsi_command_take_data(task, &receiver->header);
	else if (task)
		iscsi_request_end(task);
}

/* Where the next of the PDU's data belongs. It may be empty. */
static struct iovec sink_of(const struct iscsi_receiver *receiver)
{
	const struct iscsi_task *task = receiver->task;

	if (!task || task->offset >= task->buffer_bytes)
		return (struct iovec){0};
	return (struct iovec){(uint8_t *)task->buffer + task->offset,
			      MIN(task->buffer_bytes - task->offset, receiver->data_left)};
}

static void count_data(struct iscsi_session *session, const void *bytes, uint32_t count,
		       bool needs_digest)
{
	struct iscsi_receiver *receiver = &session->receiver;

	if (needs_digest)
		receiver->digest = iscsi_digest_add(receiver->digest, bytes, count);
	if (receiver->task)
		receiver->task->offset += count;
	receiver->data_left -= count;
}

static void copy_data(struct iscsi_session *session, struct input *input, bool needs_digest)
{
	const struct iovec sink = sink_of(&session->receiver);
	uint32_t count = (uint32_t)MIN(input->left, session->receiver.data_left);

	if (sink.iov_len)
		memcpy(sink.iov_base, input->at, MIN(count, sink.iov_len));
	count_data(session, input->at, count, needs_digest);
	consume(input, count);
}

/* This and the next say whether there may be more to take. */
static bool take_header(struct iscsi_session *session, struct input *input)
{
	struct iscsi_receiver *receiver = &session->receiver;
	const struct iscsi_header *header = &receiver->header;
	size_t digest_bytes = session->parameters.header_digest ? ISCSI_DIGEST_BYTES : 0;

	if (input->left < sizeof(*header))
		return false;
	memcpy(&receiver->header, input->at, sizeof(*header));

	size_t header_bytes = sizeof(*header) + iscsi_extra_header_bytes(header);
	uint32_t length = iscsi_data_length(header), trailer = trailer_bytes(session, length);

	if (input->left < header_bytes + digest_bytes)
		return false;
	if (digest_bytes &&
	    !iscsi_digest_matches(input->at + header_bytes,
				  iscsi_digest_add(ISCSI_DIGEST_START, input->at, header_bytes))) {
		iscsi_connection_fail(session, NULL, 0, "a PDU fails its header digest");
		return false;
	}
	if (UNLIKELY(length > iscsi_own_segment_bytes(&session->terms))) {
		iscsi_connection_fail(session, header, ISCSI_PROTOCOL_ERROR,
				      "a PDU has more data than MaxRecvDataSegmentLength");
		return false;
	}
	consume(input, header_bytes + digest_bytes);

	bool is_whole = input->left >= length + trailer;
	if (is_whole && trailer >= ISCSI_DIGEST_BYTES &&
	    !check_trailer(session, iscsi_digest_add(ISCSI_DIGEST_START, input->at, length),
			   input->at + length))
		return false;
	receiver->task = begin_pdu(session, is_whole ? input->at : NULL);
	receiver->data_left = length;
	receiver->digest = ISCSI_DIGEST_START;
	receiver->is_in_pdu = true;
	if (is_whole) {
		copy_data(session, input, false);
		consume(input, trailer);
		end_pdu(receiver);
	}
	return true;
}

static bool take_rest(struct iscsi_session *session, struct input *input)
{
	struct iscsi_receiver *receiver = &session->receiver;
	uint32_t trailer = trailer_bytes(session, iscsi_data_length(&receiver->header));

	copy_data(session, input, session->parameters.data_digest);
	if (receiver->data_left || input->left < trailer ||
	    (session->parameters.data_digest &&
	     !check_trailer(session, receiver->digest, input->at)))
		return false;
	consume(input, trailer);
	end_pdu(receiver);
	return true;
}

void iscsi_receive(struct iscsi_session *session)
{
	struct iscsi_receiver *receiver = &session->receiver;
	uint8_t *fresh = turn_buffers[this_reactor->index] + STASH_BYTES;
	/* Data that is still owed is received where it belongs. Nothing is stashed then. */
	struct iovec pieces[] = {sink_of(receiver), {fresh, TURN_BYTES}};
	ssize_t count = pieces->iov_len ? readv(session->watch.fd, pieces, 2)
					: recv(session->watch.fd, fresh, TURN_BYTES, 0);

	if (UNLIKELY(count <= 0)) {
		if (socket_has_ended(count))
			iscsi_connection_close(session);
		return;
	}

	uint32_t direct = (uint32_t)MIN((size_t)count, pieces->iov_len);
	struct input input = {memcpy(fresh - receiver->stashed, receiver->stash, receiver->stashed),
			      receiver->stashed + (size_t)count - direct};

	session->was_heard = true;
	if (direct)
		count_data(session, pieces->iov_base, direct, session->parameters.data_digest);
	while (LIKELY(is_open(session)) &&
	       (receiver->is_in_pdu ? take_rest(session, &input) : take_header(session, &input)))
		continue;
	receiver->stashed = is_open(session) ? (uint32_t)input.left : 0;
	memcpy(receiver->stash, input.at, receiver->stashed);
}
