/*
 * From requests to the socket. What becomes ready in one turn goes out in one send, straight from
 * where the data lies. Headers are made at that moment, so a response that must wait holds none.
 */
#include "transports/tcp/connection.h"

#include <limits.h>
#include <string.h>

#include "transports/socket/socket.h"

enum { PIECES_PER_REQUEST = 3, BATCH_REQUESTS = IOV_MAX / PIECES_PER_REQUEST };

static struct batch_space {
	_Alignas(CACHE_LINE_BYTES) struct iovec pieces[IOV_MAX];
	uint8_t framing[BATCH_REQUESTS * TCP_MAX_FRAMING_BYTES];
} batch_spaces[REACTORS_MAX];

struct batch {
	struct iovec *pieces;
	unsigned int count;
	uint8_t *framing; /* where the next header goes */
	size_t bytes;
};

static void add_piece(struct batch *batch, void *bytes, size_t count)
{
	socket_add_piece(batch->pieces, &batch->count, bytes, count);
	batch->bytes += count;
}

static void add_framing(struct batch *batch, size_t count)
{
	add_piece(batch, batch->framing, count);
	batch->framing += count;
}

/*
 * Every header that we send after the first has the same size. Each is made where it will lie: to
 * copy one whose fields were just stored would stall the processor.
 */
union __attribute__((packed, may_alias)) header {
	struct pdu_transfer transfer;
	struct pdu_response response;
};

static union header *next_header(const struct batch *batch)
{
	return (union header *)batch->framing;
}

static inline void add_header(const struct tcp_connection *connection, struct batch *batch,
			      size_t padded)
{
	size_t size = sizeof(union header);

	if (UNLIKELY(padded > size))
		memset(batch->framing + size, 0, padded - size);
	if (connection->digests.header_bytes)
		pdu_put_digest(batch->framing + size, batch->framing, size);
	add_framing(batch, padded);
}

static uint32_t bare_bytes(const struct tcp_connection *connection)
{
	return sizeof(struct pdu_transfer) + connection->digests.header_bytes;
}

static struct pdu_header bare_header(const struct tcp_connection *connection, enum pdu_type type)
{
	return (struct pdu_header){type, connection->digests.flags & PDU_HEADER_DIGEST,
				   sizeof(struct pdu_transfer), 0, htole32(bare_bytes(connection))};
}

static bool has_data(const struct nvmf_request *request)
{
	return request->state == NVMF_REQUEST_RESPONDING && request->data.iov_base;
}

static bool is_borrowed(const struct nvmf_request *request)
{
	return has_data(request) && request->data.iov_base != request->buffer;
}

/* A host that follows the queue's head, or that needs a result, must get a completion. */
static bool data_stands_for_completion(const struct tcp_connection *connection,
				       const struct nvmf_request *request)
{
	return connection->c2h_success && connection->queue.no_flow_control && request->result == 0;
}

static uint32_t data_pdu_bytes(const struct tcp_connection *connection,
			       const struct nvmf_request *request)
{
	return connection->data_offset + (uint32_t)request->data.iov_len +
	       connection->digests.data_bytes;
}

static size_t wire_bytes(const struct tcp_connection *connection,
			 const struct nvmf_request *request)
{
	if (!has_data(request))
		return bare_bytes(connection);
	return data_pdu_bytes(connection, request) +
	       (data_stands_for_completion(connection, request) ? 0 : bare_bytes(connection));
}

static void add_data(const struct tcp_connection *connection, struct batch *batch,
		     const struct nvmf_request *request, uint8_t flags)
{
	uint32_t length = (uint32_t)request->data.iov_len;

	next_header(batch)->transfer = (struct pdu_transfer){
		{PDU_TARGET_DATA, connection->digests.flags | PDU_LAST_DATA | flags,
		 sizeof(union header), connection->data_offset,
		 htole32(data_pdu_bytes(connection, request))},
		.command_id = request->command.id,
		.length = htole32(length),
	};
	add_header(connection, batch, connection->data_offset);
	add_piece(batch, request->data.iov_base, length);
	if (connection->digests.data_bytes) {
		pdu_put_digest(batch->framing, request->data.iov_base, length);
		add_framing(batch, PDU_DIGEST_BYTES);
	}
}

/* Takes at most PIECES_PER_REQUEST and TCP_MAX_FRAMING_BYTES, and gives the same bytes all turn. */
static void add_request(const struct tcp_connection *connection, struct batch *batch,
			const struct nvmf_request *request)
{
	if (request->state == NVMF_REQUEST_FETCHING) {
		next_header(batch)->transfer = (struct pdu_transfer){
			bare_header(connection, PDU_READY_TO_TRANSFER),
			.command_id = request->command.id,
			.tag = htole16(request->tag),
			.length = htole32((uint32_t)request->data.iov_len),
		};
		add_header(connection, batch, bare_bytes(connection));
		return;
	}
	if (has_data(request) && data_stands_for_completion(connection, request)) {
		add_data(connection, batch, request, PDU_SUCCESS);
		return;
	}
	if (has_data(request))
		add_data(connection, batch, request, 0);
	next_header(batch)->response = (struct pdu_response){bare_header(connection, PDU_RESPONSE),
							     nvmf_completion_of(request)};
	add_header(connection, batch, bare_bytes(connection));
}

static ssize_t send_pieces(const struct tcp_connection *connection, struct iovec *pieces,
			   unsigned int count, int flags)
{
	return connection->tls ? socket_taken(tls_write(connection->tls, pieces, count))
			       : socket_send(connection->watch.fd, pieces, count, flags);
}

static void skip_rest(struct tcp_sender *sender, size_t bytes)
{
	unsigned int kept = 0;

	for (unsigned int i = 0; i < sender->rest_count; i++) {
		struct iovec piece = sender->rest[i];
		size_t skipped = MIN(bytes, piece.iov_len);

		bytes -= skipped;
		if (skipped < piece.iov_len)
			sender->rest[kept++] = (struct iovec){(uint8_t *)piece.iov_base + skipped,
							      piece.iov_len - skipped};
	}
	sender->rest_count = kept;
}

static int flush_ciphertext(struct tcp_connection *connection)
{
	return connection->tls ? tls_flush(connection->tls) : 0;
}

int tcp_send_rest(struct tcp_connection *connection)
{
	struct tcp_sender *sender = &connection->sender;

	if (LIKELY(sender->rest_count == 0))
		return flush_ciphertext(connection);

	ssize_t sent = send_pieces(connection, sender->rest, sender->rest_count, 0);
	if (sent < 0)
		return (int)sent;
	skip_rest(sender, (size_t)sent);
	if (sender->rest_count)
		return -EAGAIN;
	if (sender->rest_buffer)
		buffer_release(sender->rest_buffer);
	sender->rest_buffer = NULL;
	return flush_ciphertext(connection);
}

/* With a parcel, the kernel still reads the request's buffer. */
static void retire(struct tcp_sender *sender, struct nvmf_request *request, struct parcel *parcel)
{
	TAILQ_REMOVE(&sender->ready, request, link);
	if (request->state == NVMF_REQUEST_FETCHING) {
		request->solicited = true;
		return;
	}
	if (UNLIKELY(parcel) && request->buffer)
		parcel->buffers[parcel->buffer_count++] = nvmf_request_yield_buffer(request);
	nvmf_request_free(request);
}

/* The connection takes over the unsent part of a response, with a copy of data it cannot own. */
static int keep_rest(struct tcp_connection *connection, struct nvmf_request *request, size_t sent,
		     struct parcel *parcel)
{
	struct tcp_sender *sender = &connection->sender;
	struct batch batch = {.pieces = sender->rest, .framing = sender->framing};
	bool data_is_left =
		has_data(request) && sent < connection->data_offset + request->data.iov_len;
	int rc = -EAGAIN;

	add_request(connection, &batch, request);
	sender->rest_count = batch.count;
	skip_rest(sender, sent);
	if (data_is_left && (parcel || is_borrowed(request))) {
		struct iovec *data = &sender->rest[sent < connection->data_offset];

		if ((sender->rest_buffer = buffer_take_urgent(data->iov_len)))
			data->iov_base = memcpy(sender->rest_buffer, data->iov_base, data->iov_len);
		else
			rc = -ENOMEM;
	} else if (data_is_left) {
		sender->rest_buffer = nvmf_request_yield_buffer(request);
	}
	retire(sender, request, parcel);
	return rc;
}

/* A device's own memory is always copied, since a write could change it before it has gone. */
static struct parcel *parcel_for_batch(const struct tcp_sender *sender)
{
	const struct nvmf_request *request;
	unsigned int count = 0;
	size_t bytes = 0;

	if (LIKELY(!sender->zero_copy.threshold))
		return NULL;
	TAILQ_FOREACH(request, &sender->ready, link) {
		if (is_borrowed(request))
			return NULL;
		bytes += has_data(request) ? request->data.iov_len : 0;
		if (++count == BATCH_REQUESTS)
			break;
	}
	if (bytes < sender->zero_copy.threshold)
		return NULL;
	return parcel_create(count, count * (size_t)TCP_MAX_FRAMING_BYTES);
}

/* Clears `*parcel` unless the kernel has taken bytes by reference. */
static ssize_t send_parcel(struct tcp_connection *connection, const struct batch *batch,
			   struct parcel **parcel)
{
	ssize_t sent = send_pieces(connection, batch->pieces, batch->count, MSG_ZEROCOPY);

	if (sent > 0) {
		zero_copy_sent(&connection->sender.zero_copy, *parcel);
		return sent;
	}
	/* The socket has too many reports pending, or the user too many pinned pages. */
	if (sent == -ENOBUFS)
		sent = send_pieces(connection, batch->pieces, batch->count, 0);
	parcel_destroy(*parcel);
	*parcel = NULL;
	return sent;
}

/* Flattened, so that the batch stays in registers. */
__attribute__((flatten)) static struct batch make_batch(const struct tcp_connection *connection,
							const struct parcel *parcel)
{
	struct batch_space *space = &batch_spaces[this_reactor->index];
	struct batch batch = {.pieces = space->pieces,
			      .framing = parcel ? parcel->framing : space->framing};
	const struct nvmf_request *request;
	unsigned int count = 0;

	TAILQ_FOREACH(request, &connection->sender.ready, link) {
		add_request(connection, &batch, request);
		if (++count == BATCH_REQUESTS || batch.bytes >= 2 * (size_t)SOCKET_SEND_BUDGET)
			break;
	}
	return batch;
}

static int send_batch(struct tcp_connection *connection)
{
	struct tcp_sender *sender = &connection->sender;
	struct parcel *parcel = parcel_for_batch(sender);
	const struct batch batch = make_batch(connection, parcel);
	ssize_t sent = parcel ? send_parcel(connection, &batch, &parcel)
			      : send_pieces(connection, batch.pieces, batch.count, 0);
	if (sent < 0)
		return (int)sent;
	for (size_t left = (size_t)sent, bytes; left; left -= bytes) {
		struct nvmf_request *request = TAILQ_FIRST(&sender->ready);

		bytes = wire_bytes(connection, request);
		if (bytes > left)
			return keep_rest(connection, request, left, parcel);
		retire(sender, request, parcel);
	}
	return (size_t)sent < batch.bytes ? -EAGAIN : flush_ciphertext(connection);
}

/* A loan ends with the turn, and to read again later is cheaper than to copy now. */
static void postpone_borrowed(struct tcp_sender *sender)
{
	struct nvmf_request *request, *next;

	TAILQ_FOREACH_SAFE(request, &sender->ready, link, next) {
		if (is_borrowed(request)) {
			TAILQ_REMOVE(&sender->ready, request, link);
			nvmf_request_postpone(request);
		}
	}
}

void tcp_flush(struct tcp_connection *connection)
{
	struct tcp_sender *sender = &connection->sender;
	int rc = tcp_send_rest(connection);

	while (rc == 0 && !TAILQ_EMPTY(&sender->ready))
		rc = send_batch(connection);
	if (UNLIKELY(rc && rc != -EAGAIN)) {
		tcp_disconnect(&connection->queue, false);
		return;
	}
	sender->ready_bytes = 0;
	sender->blocked = connection->queue.congested = rc != 0;
	watch_change(&connection->watch, rc ? TCP_INPUT | EPOLLOUT : TCP_INPUT);
	if (rc)
		postpone_borrowed(sender);
	else
		nvmf_queue_resume(&connection->queue);
}

static void flush_deferred(struct deferred *flush)
{
	tcp_flush(CONTAINER_OF(flush, struct tcp_connection, sender.flush));
}

void tcp_sender_init(struct tcp_connection *connection)
{
	TAILQ_INIT(&connection->sender.ready);
	connection->sender.flush.run = flush_deferred;
	zero_copy_init(&connection->sender.zero_copy, connection->watch.fd, 0);
}

void tcp_send_init_response(struct tcp_connection *connection)
{
	struct tcp_sender *sender = &connection->sender;
	const struct pdu_init pdu = {
		{PDU_INIT_RESPONSE, 0, sizeof(pdu), 0, htole32(sizeof(pdu))},
		.digests = connection->digests.flags,
		.limit = htole32(TCP_MAX_DATA_PER_PDU),
	};

	static_assert(sizeof(pdu) <= sizeof(sender->framing), "it is kept as a rest");
	sender->rest[sender->rest_count++] =
		(struct iovec){memcpy(sender->framing, &pdu, sizeof(pdu)), sizeof(pdu)};
	deferred_schedule(&sender->flush);
}

void tcp_send_response(struct nvmf_request *request)
{
	struct tcp_sender *sender = &tcp_connection_of(request->queue)->sender;

	TAILQ_INSERT_TAIL(&sender->ready, request, link);
	if (has_data(request) &&
	    (sender->ready_bytes += request->data.iov_len) >= SOCKET_SEND_BUDGET)
		request->queue->congested = true;
	if (!sender->blocked)
		deferred_schedule(&sender->flush);
}

void tcp_send_fetch(struct nvmf_request *request)
{
	request->bytes_fetched = 0;
	request->solicited = false;
	tcp_send_response(request);
}
