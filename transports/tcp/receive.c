/*
 * From the socket to requests. PDUs are parsed where they land: in the reactor's buffer, or in an
 * inbox if the connection's writes can stay there. Only data that is cut short by the end of a
 * receive, and has no inbox to continue in, goes to a buffer of its request's own.
 */
#include "transports/tcp/connection.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

#include "core/log.h"
#include "transports/socket/options.h"
#include "transports/socket/socket.h"

enum {
	TURN_BYTES = 256 * KIB,
	/* After so much data, more of the kind is likely, and best received where it belongs. */
	LONG_DATA_BYTES = 16 * KIB,
	LOOK_AHEAD_BYTES = 4 * KIB,
	/* No receive fills the end of an inbox, so data that it cuts short can go on there. */
	INBOX_MARGIN_BYTES = 128 * KIB,
};

static _Alignas(PAGE_BYTES) uint8_t turn_buffers[REACTORS_MAX][2 * TURN_BYTES];

/* The bytes that have come and are not yet used. */
struct input {
	struct tcp_connection *connection;
	uint8_t *at;
	uint8_t *end;
	uint8_t *limit;
};

static size_t available(const struct input *input)
{
	return (size_t)(input->end - input->at);
}

/* Returns false, as does every step that cannot go on. */
static bool reject(struct input *input, struct pdu_flaw flaw)
{
	size_t header_bytes = MAX(input->at[offsetof(struct pdu_header, header_length)],
				  sizeof(struct pdu_header));

	tcp_terminate(input->connection, &flaw, input->at, MIN(header_bytes, available(input)));
	return false;
}

#define REJECT_FIELD(input, type, field) reject(input, PDU_WRONG_FIELD(type, field))

static const struct pdu_flaw out_of_sequence = {PDU_BAD_SEQUENCE, 0, "is out of sequence"};
static const struct pdu_flaw over_limit = {PDU_OVER_LIMIT, 0, "has more data than the limit"};

static enum nvme_status locate_data(struct nvmf_request *request, uint8_t *data, uint32_t bytes)
{
	const struct nvme_sgl *sgl = &request->command.sgl;

	if (sgl->type != NVME_SGL_TRANSPORT || bytes)
		return nvmf_request_locate_in_capsule(request, data, bytes);
	request->data = (struct iovec){NULL, le32toh(sgl->length)};
	return NVME_OK;
}

/* All of a PDU's data is at `data`, and its digest, if any, at the head of the input. */
static void finish_data(struct input *input, struct nvmf_request *request, uint8_t *data,
			uint32_t bytes)
{
	if (input->connection->digests.data_bytes) {
		if (memcmp(input->at, &(__le32){pdu_digest(data, bytes)}, PDU_DIGEST_BYTES) != 0)
			request->status = NVME_TRANSPORT_ERROR;
		input->at += PDU_DIGEST_BYTES;
	}
	if (request->state == NVMF_REQUEST_ARRIVING) {
		enum nvme_status status = locate_data(request, data, bytes);

		nvmf_request_start(request, request->status ? request->status : status);
	} else if ((request->bytes_fetched += bytes) == request->data.iov_len) {
		request->data.iov_base = data + bytes - request->data.iov_len;
		request->solicited = false;
		nvmf_request_fetched(request, request->status);
	}
}

static bool continue_data(struct input *input)
{
	struct tcp_receiver *receiver = &input->connection->receiver;
	struct nvmf_request *request = receiver->request;
	size_t count = MIN(available(input), receiver->data_bytes - receiver->arrived);

	if (receiver->data + receiver->arrived != input->at) {
		memcpy(receiver->data + receiver->arrived, input->at, count);
		nvmf_count_copy(count);
	}
	receiver->arrived += count;
	input->at += count;
	if (receiver->arrived < receiver->data_bytes ||
	    available(input) < input->connection->digests.data_bytes)
		return false;
	receiver->request = NULL;
	finish_data(input, request, receiver->data, receiver->data_bytes);
	return true;
}

/*
 * Asks once more for the end of long data, so that a device can take all of it from the reactor's
 * buffer, which is in the cache. Errors are left for the next turn to find.
 */
static void top_up(struct input *input, size_t wanted)
{
	if (wanted < LONG_DATA_BYTES || input->connection->tls ||
	    wanted > (size_t)(input->limit - input->at))
		return;

	ssize_t got = recv(input->connection->watch.fd, input->end, wanted - available(input), 0);
	input->end += MAX(got, 0);
}

/* The input is at a PDU's data, which belongs `offset` into a command's `total`. */
static bool take_data(struct input *input, struct nvmf_request *request, uint32_t offset,
		      uint32_t bytes, size_t total)
{
	struct tcp_connection *connection = input->connection;
	struct tcp_receiver *receiver = &connection->receiver;

	size_t wanted = bytes + connection->digests.data_bytes;

	if (bytes == total && available(input) < wanted && request->used_at_once)
		top_up(input, wanted);
	if (LIKELY(bytes == total && available(input) >= wanted)) {
		input->at += bytes;
		finish_data(input, request, input->at - bytes, bytes);
		return true;
	}

	bool in_place = bytes == total && nvmf_request_hold(request, input->at, bytes);
	if (!in_place && !nvmf_request_force_buffer(request, total)) {
		log_error("%s is disconnected: there is no memory for its data",
			  nvme_address_to_text(&connection->queue.peer).text);
		tcp_disconnect(&connection->queue, false);
		return false;
	}
	receiver->request = request;
	receiver->data = in_place ? input->at : (uint8_t *)request->buffer + offset;
	receiver->data_bytes = bytes;
	receiver->arrived = 0;
	return true;
}

static inline bool check_framing(struct input *input, size_t size, uint32_t *data_bytes)
{
	struct pdu_flaw flaw = {0};

	if (UNLIKELY(!input->connection->initialized))
		return reject(input, out_of_sequence);
	return pdu_check_framing(&input->connection->digests, input->at, available(input), size,
				 data_bytes, &flaw) ||
	       (flaw.text && reject(input, flaw));
}

static uint32_t capsule_data_limit(const struct input *input)
{
	const struct nvmf_queue *queue = &input->connection->queue;

	return queue->admitted && input->at[offsetof(struct pdu_command, command.opcode)] !=
					  nvme_admin_fabrics
		       ? queue->capsule_data_limit
		       : NVMF_ADMIN_CAPSULE_DATA_BYTES;
}

static bool take_command(struct input *input, const struct pdu_header *header)
{
	struct nvmf_queue *queue = &input->connection->queue;
	uint32_t bytes = 0;

	if (!check_framing(input, sizeof(struct pdu_command), &bytes))
		return false;
	if (UNLIKELY(bytes > capsule_data_limit(input)))
		return reject(input, over_limit);
	if (bytes && available(input) < header->data_offset)
		return false;

	struct nvmf_request *request = nvmf_request_take(queue, input->at + sizeof(*header));
	if (UNLIKELY(!request))
		return reject(input, out_of_sequence);
	if (bytes) {
		input->at += header->data_offset;
		return take_data(input, request, 0, bytes, bytes);
	}
	input->at += le32toh(header->length);
	nvmf_request_start(request, locate_data(request, NULL, 0));
	return true;
}

static bool take_host_data(struct input *input, const struct pdu_header *header)
{
	struct pdu_transfer pdu;
	uint32_t bytes = 0;

	if (!check_framing(input, sizeof(pdu), &bytes))
		return false;
	memcpy(&pdu, input->at, sizeof(pdu));

	struct nvmf_request *request =
		nvmf_request_by_tag(&input->connection->queue, le16toh(pdu.tag));
	if (!request || request->state != NVMF_REQUEST_FETCHING || !request->solicited)
		return REJECT_FIELD(input, pdu_transfer, tag);
	if (pdu.command_id != request->command.id)
		return REJECT_FIELD(input, pdu_transfer, command_id);
	if (bytes == 0 || le32toh(pdu.length) != bytes)
		return REJECT_FIELD(input, pdu_transfer, length);
	if (bytes > TCP_MAX_DATA_PER_PDU)
		return reject(input, over_limit);

	uint64_t end = (uint64_t)le32toh(pdu.offset) + bytes;
	if (end > request->data.iov_len)
		return reject(input, (struct pdu_flaw){PDU_OUT_OF_RANGE, 0,
						       "has data outside the range asked for"});
	if (le32toh(pdu.offset) != request->bytes_fetched)
		return reject(input, out_of_sequence);
	if ((header->flags & PDU_LAST_DATA) && end < request->data.iov_len)
		return REJECT_FIELD(input, pdu_header, flags);
	if (available(input) < header->data_offset)
		return false;
	input->at += header->data_offset;
	return take_data(input, request, request->bytes_fetched, bytes, request->data.iov_len);
}

void tcp_initialize(struct tcp_connection *connection, uint8_t digests, uint8_t data_offset)
{
	connection->initialized = true;
	connection->digests = pdu_digests_of(digests);
	connection->data_offset = data_offset;
	connection->queue.stable_data = connection->digests.data_bytes;
}

static bool take_init_request(struct input *input, const struct pdu_header *header)
{
	struct tcp_connection *connection = input->connection;
	struct pdu_init pdu;

	if (connection->initialized)
		return reject(input, out_of_sequence);
	if (header->header_length != sizeof(pdu))
		return REJECT_FIELD(input, pdu_header, header_length);
	if (le32toh(header->length) != sizeof(pdu))
		return REJECT_FIELD(input, pdu_header, length);
	if (available(input) < sizeof(pdu))
		return false;
	memcpy(&pdu, input->at, sizeof(pdu));

	unsigned int alignment = 4 * (pdu.alignment + 1U);
	if (pdu.version)
		return reject(input,
			      (struct pdu_flaw){PDU_UNSUPPORTED, offsetof(struct pdu_init, version),
						"has an unsupported version"});
	if (alignment > PDU_MAX_ALIGNMENT)
		return REJECT_FIELD(input, pdu_init, alignment);
	tcp_initialize(
		connection, pdu.digests,
		roundup(sizeof(struct pdu_transfer) + pdu_digests_of(pdu.digests).header_bytes,
			alignment));
	tcp_send_init_response(connection);
	input->at += sizeof(pdu);
	return true;
}

static bool take_termination(struct input *input)
{
	const struct pdu_terminate pdu = pdu_read_termination(input->at, available(input));

	log_warning("%s has ended its connection with fatal error %u (information %#x)",
		    nvme_address_to_text(&input->connection->queue.peer).text, le16toh(pdu.fault),
		    le32toh(pdu.information));
	tcp_disconnect(&input->connection->queue, false);
	return false;
}

static bool take_pdu(struct input *input)
{
	struct pdu_header header;

	if (available(input) < sizeof(header))
		return false;
	memcpy(&header, input->at, sizeof(header));
	switch (header.type) {
	case PDU_COMMAND:
		return take_command(input, &header);
	case PDU_HOST_DATA:
		return take_host_data(input, &header);
	case PDU_INIT_REQUEST:
		return take_init_request(input, &header);
	case PDU_HOST_TERMINATE:
		return take_termination(input);
	default:
		return REJECT_FIELD(input, pdu_header, type);
	}
}

static void report_bad_record(const struct tcp_connection *connection)
{
	log_warning("%s is disconnected: its TLS record is malformed or has been changed",
		    nvme_address_to_text(&connection->queue.peer).text);
	errno = EBADMSG;
}

/* Returns false if nothing came. */
static bool fill(struct input *input)
{
	struct tcp_connection *connection = input->connection;
	struct tcp_receiver *receiver = &connection->receiver;
	size_t owed = receiver->request ? receiver->data_bytes - receiver->arrived : 0;
	size_t room = MIN((size_t)(input->limit - input->at) - INBOX_MARGIN_BYTES, TURN_BYTES);
	ssize_t got;

	input->end = mempcpy(input->at, receiver->stash.bytes, receiver->stash.count);
	if (connection->tls) {
		const struct iovec into[] = {
			{owed ? receiver->data + receiver->arrived : NULL, owed},
			{input->end, room - receiver->stash.count},
		};

		if ((got = tls_read(connection->tls, into, ARRAY_SIZE(into))) < 0 &&
		    errno == EBADMSG)
			report_bad_record(connection);
	} else if (owed) {
		struct iovec into[] = {
			{receiver->data + receiver->arrived, owed},
			{input->end,
			 receiver->data_bytes >= LONG_DATA_BYTES ? LOOK_AHEAD_BYTES : room},
		};

		got = readv(connection->watch.fd, into, ARRAY_SIZE(into));
	} else {
		got = recv(connection->watch.fd, input->end, room - receiver->stash.count, 0);
	}
	if (got <= 0) {
		if (socket_has_ended(got))
			tcp_disconnect(&connection->queue, false);
		return false;
	}
	receiver->arrived += MIN((size_t)got, owed);
	input->end += (size_t)got - MIN((size_t)got, owed);
	return true;
}

static void receive_into(struct input *input, bool abandoned)
{
	struct tcp_connection *connection = input->connection;
	struct tcp_receiver *receiver = &connection->receiver;

	if (!fill(input))
		return;
	/* The host may have sent these writes again elsewhere, and newer ones after them. */
	if (UNLIKELY(abandoned) && connection->queue.connected && connection->queue.id &&
	    (receiver->request || *input->at != PDU_HOST_TERMINATE)) {
		tcp_disconnect(&connection->queue, false);
		return;
	}
	tcp_set_option(connection->watch.fd, IPPROTO_TCP, TCP_QUICKACK, connection->quick_ack);
	this_reactor->now = ticks_now();
	while (receiver->request ? continue_data(input) : take_pdu(input))
		continue;
	if (!connection->queue.closed)
		pdu_stash_keep(&receiver->stash, input->at, available(input));
}

void tcp_receive(struct tcp_connection *connection, bool abandoned)
{
	struct nvmf_queue *queue = &connection->queue;
	struct nvmf_inbox *inbox = queue->inbox =
		queue->wants_inbox && !connection->tls
			? nvmf_inbox_open(INBOX_MARGIN_BYTES + LONG_DATA_BYTES)
			: NULL;
	uint8_t *turn_buffer = turn_buffers[this_reactor->index];
	struct input input = {
		.connection = connection,
		.at = inbox ? inbox->fresh : turn_buffer,
		.limit = inbox ? inbox->end : turn_buffer + sizeof(*turn_buffers),
	};

	receive_into(&input, abandoned);
	queue->inbox = NULL;
	if (inbox)
		nvmf_inbox_release(inbox);
}
