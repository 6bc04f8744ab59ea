/* From commands to the socket. All that one callback submits goes out in one system call. */
#include "transports/socket/socket.h"
#include "transports/tcp/host_wire.h"

enum { BATCH_PIECES = 512, BATCH_FRAMING_BYTES = 32 * KIB, BATCH_BYTES = 2 * MIB };

static __le32 digest_of(struct nvme_data data)
{
	uint32_t crc = UINT32_MAX;

	while (data.bytes) {
		const struct iovec piece = nvme_data_take(&data, SIZE_MAX);

		crc = crc32_iscsi(piece.iov_base, (int)piece.iov_len, crc);
	}
	return htole32(~crc);
}

/* The header is complete but for its common part. The next `bytes` of the data go with it. */
static void enqueue(struct tcp_wire *wire, struct tcp_exchange *exchange, struct pdu_header header,
		    uint32_t bytes)
{
	uint32_t length = header.header_length + wire->digests.header_bytes;

	exchange->payload = exchange->data;
	exchange->payload.bytes = bytes;
	header.flags |= wire->digests.flags & PDU_HEADER_DIGEST;
	if (bytes) {
		exchange->data.skip += bytes;
		exchange->data.bytes -= bytes;
		header.flags |= wire->digests.flags;
		header.data_offset = (uint8_t)roundup(length, wire->alignment);
		length = header.data_offset + bytes + wire->digests.data_bytes;
		if (wire->digests.data_bytes)
			exchange->payload_digest = digest_of(exchange->payload);
	}
	header.length = htole32(length);
	exchange->head.header = header;
	if (wire->digests.header_bytes)
		pdu_put_digest(exchange->head.bytes + header.header_length, &exchange->head,
			       header.header_length);
	exchange->sending = true;
	STAILQ_INSERT_TAIL(&wire->outgoing, exchange, link);
	if (!(wire->watch.events & EPOLLOUT))
		deferred_schedule(&wire->flush);
}

bool tcp_host_submit(struct nvme_queue *queue, const struct nvme_command *command,
		     const struct nvme_data *data)
{
	struct tcp_wire *wire = queue->wire;
	struct tcp_exchange *exchange = &wire->exchanges[nvme_slot_number(command->id)];
	bool to_host = nvme_direction_of(command) == NVME_TO_HOST;
	bool in_capsule =
		!to_host && data->bytes &&
		(data->bytes <= wire->capsule_data_limit || command->opcode == nvme_admin_fabrics);

	exchange->data = *data;
	exchange->total_bytes = data->bytes;
	exchange->solicited_bytes = 0;
	exchange->command_id = command->id;
	exchange->to_host = to_host;
	exchange->may_be_short = to_host && (queue->id ? command->opcode == nvme_admin_fabrics
						       : command->opcode != nvme_admin_identify);
	exchange->digest_failed = false;
	exchange->head.command.command = *command;
	exchange->head.command.command.flags = NVME_FLAGS_USE_SGL;
	exchange->head.command.command.sgl = (struct nvme_sgl){
		.length = htole32(data->bytes),
		.type = in_capsule ? NVME_SGL_IN_CAPSULE : NVME_SGL_TRANSPORT,
	};
	enqueue(wire, exchange, (struct pdu_header){PDU_COMMAND, 0, sizeof(struct pdu_command)},
		in_capsule ? data->bytes : 0);
	return true;
}

void tcp_host_send_data(struct tcp_wire *wire, struct tcp_exchange *exchange)
{
	uint32_t bytes = MIN(exchange->solicited_bytes, wire->pdu_data_limit);

	exchange->solicited_bytes -= bytes;
	exchange->head.transfer = (struct pdu_transfer){
		.command_id = exchange->command_id,
		.tag = exchange->transfer_tag,
		.offset = htole32(exchange->total_bytes - exchange->data.bytes),
		.length = htole32(bytes),
	};
	enqueue(wire, exchange,
		(struct pdu_header){PDU_HOST_DATA, exchange->solicited_bytes ? 0 : PDU_LAST_DATA,
				    sizeof(struct pdu_transfer)},
		bytes);
}

/* Headers and digests are copied side by side, so that a row of reads is one piece. */
struct batch {
	size_t skip; /* what an earlier call has sent */
	size_t bytes;
	unsigned int piece_count;
	size_t framing_bytes;
	struct iovec pieces[BATCH_PIECES];
	uint8_t framing[BATCH_FRAMING_BYTES];
};

/* Returns false when the batch is full. */
static bool add_piece(struct batch *batch, void *base, size_t bytes)
{
	size_t skipped = MIN(batch->skip, bytes);

	batch->skip -= skipped;
	base = (char *)base + skipped;
	bytes -= skipped;
	if (bytes == 0)
		return true;
	if (batch->piece_count == BATCH_PIECES)
		return false;
	socket_add_piece(batch->pieces, &batch->piece_count, base, bytes);
	batch->bytes += bytes;
	return true;
}

static bool add_exchange(struct batch *batch, const struct tcp_wire *wire,
			 const struct tcp_exchange *exchange)
{
	const struct pdu_header *header = &exchange->head.header;
	size_t head_bytes = header->header_length + wire->digests.header_bytes;
	uint8_t *at = batch->framing + batch->framing_bytes;

	if (batch->framing_bytes + UINT8_MAX + PDU_DIGEST_BYTES > sizeof(batch->framing))
		return false;
	memcpy(at, &exchange->head, sizeof(exchange->head));
	if (UNLIKELY(header->data_offset > head_bytes)) {
		memset(at + head_bytes, 0, header->data_offset - head_bytes);
		head_bytes = header->data_offset;
	}
	batch->framing_bytes += head_bytes;
	if (!add_piece(batch, at, head_bytes))
		return false;
	for (struct nvme_data data = exchange->payload; data.bytes;) {
		const struct iovec piece = nvme_data_take(&data, SIZE_MAX);

		if (!add_piece(batch, piece.iov_base, piece.iov_len))
			return false;
	}
	if (!(header->flags & PDU_DATA_DIGEST))
		return true;
	batch->framing_bytes += PDU_DIGEST_BYTES;
	return add_piece(batch,
			 memcpy(at + head_bytes, &exchange->payload_digest, PDU_DIGEST_BYTES),
			 PDU_DIGEST_BYTES);
}

static void note_sent(struct tcp_wire *wire, size_t bytes)
{
	struct tcp_exchange *exchange;

	bytes += wire->sent_of_first;
	while ((exchange = STAILQ_FIRST(&wire->outgoing)) &&
	       bytes >= le32toh(exchange->head.header.length)) {
		bytes -= le32toh(exchange->head.header.length);
		STAILQ_REMOVE_HEAD(&wire->outgoing, link);
		exchange->sending = false;
		if (exchange->solicited_bytes)
			tcp_host_send_data(wire, exchange);
	}
	wire->sent_of_first = bytes;
}

/* Returns whether the socket took all that it was offered. */
static bool send_batch(struct tcp_wire *wire)
{
	const struct tcp_exchange *exchange;
	struct batch batch;

	batch.skip = wire->sent_of_first;
	batch.bytes = batch.piece_count = batch.framing_bytes = 0;
	STAILQ_FOREACH(exchange, &wire->outgoing, link)
		if (batch.bytes >= BATCH_BYTES || !add_exchange(&batch, wire, exchange))
			break;

	ssize_t sent = tcp_host_write(wire, batch.pieces, batch.piece_count);
	if (sent >= 0)
		note_sent(wire, (size_t)sent);
	else
		tcp_host_note_break(wire);
	return sent == (ssize_t)batch.bytes;
}

void tcp_host_flush(struct tcp_wire *wire)
{
	while (!STAILQ_EMPTY(&wire->outgoing) && send_batch(wire))
		continue;
	if (!nvme_queue_is_running(wire->queue))
		return;
	deferred_cancel(&wire->flush);

	int unsent = wire->tls ? tls_flush(wire->tls) : 0;
	if (UNLIKELY(unsent && unsent != -EAGAIN)) {
		errno = -unsent;
		tcp_host_note_break(wire);
		return;
	}
	watch_change(&wire->watch,
		     STAILQ_EMPTY(&wire->outgoing) && !unsent ? EPOLLIN : EPOLLIN | EPOLLOUT);
}
