/*
 * From the socket to completions. PDUs are parsed where they land, in the reactor's buffer, and
 * long data is received where it belongs. Nothing that a target says is trusted.
 */
#include <sys/socket.h>

#include "transports/socket/socket.h"
#include "transports/tcp/host_wire.h"

enum { TURN_BYTES = 256 * KIB, LONG_DATA_BYTES = 16 * KIB, LOOK_AHEAD_BYTES = 512 };
enum { MOST_DIRECT_PIECES = 16, MOST_LONG_RECEIVES = 16 };

static _Alignas(PAGE_BYTES) uint8_t turn_buffers[REACTORS_MAX + 1][TURN_BYTES];

/* The bytes that have come and are not yet used. */
struct input {
	struct tcp_wire *wire;
	uint8_t *at;
	uint8_t *end;
};

static size_t available(const struct input *input)
{
	return (size_t)(input->end - input->at);
}

/* Tells the target why, if the socket is between PDUs. Returns false, as a step that is stuck. */
static bool reject(struct input *input, struct pdu_flaw flaw)
{
	struct tcp_wire *wire = input->wire;
	size_t quoted = MIN(available(input), sizeof(struct pdu_transfer));
	struct pdu_terminate pdu = pdu_termination(PDU_HOST_TERMINATE, &flaw, quoted);
	struct iovec pieces[] = {{&pdu, sizeof(pdu)}, {input->at, quoted}};

	if (wire->sent_of_first == 0)
		tcp_host_write(wire, pieces, ARRAY_SIZE(pieces));
	nvme_queue_fault(wire->queue, "it sent a PDU of type %u that %s", *input->at, flaw.text);
	return false;
}

#define REJECT(input, ...) reject(input, (struct pdu_flaw){__VA_ARGS__})

static bool complete(struct tcp_wire *wire, struct tcp_exchange *exchange,
		     struct nvme_completion *completion)
{
	if (UNLIKELY(exchange->digest_failed) && nvme_has_succeeded(completion))
		completion->status = htole16(NVME_TRANSPORT_ERROR << 1);
	nvme_complete(wire->queue, completion);
	return true;
}

/* Accounts for data of the incoming PDU. It is copied from `from`, or is in place already. */
static void land(struct tcp_wire *wire, const uint8_t *from, size_t bytes)
{
	wire->incoming_bytes -= (uint32_t)bytes;
	while (bytes) {
		const struct iovec piece = nvme_data_take(&wire->incoming->data, bytes);

		if (wire->digests.data_bytes)
			wire->incoming_crc = crc32_iscsi(from ? (uint8_t *)from : piece.iov_base,
							 (int)piece.iov_len, wire->incoming_crc);
		if (from) {
			memcpy(piece.iov_base, from, piece.iov_len);
			from += piece.iov_len;
		}
		bytes -= piece.iov_len;
	}
}

static bool continue_data(struct input *input)
{
	struct tcp_wire *wire = input->wire;
	struct tcp_exchange *exchange = wire->incoming;
	size_t count = MIN(available(input), wire->incoming_bytes);

	land(wire, input->at, count);
	input->at += count;
	if (wire->incoming_bytes || available(input) < wire->digests.data_bytes)
		return false;
	if (wire->digests.data_bytes) {
		exchange->digest_failed |=
			memcmp(input->at, &(__le32){htole32(~wire->incoming_crc)},
			       PDU_DIGEST_BYTES) != 0;
		input->at += PDU_DIGEST_BYTES;
	}
	wire->incoming = NULL;
	return !wire->incoming_completes ||
	       complete(wire, exchange,
			&(struct nvme_completion){.command_id = exchange->command_id});
}

/* The command that a PDU is about. A target cannot answer what it has not yet been sent. */
static struct tcp_exchange *find_exchange(struct input *input, __le16 command_id, uint32_t field)
{
	struct tcp_exchange *exchange;

	if (UNLIKELY(!nvme_is_in_flight(input->wire->queue, command_id))) {
		REJECT(input, PDU_BAD_FIELD, field, "is about a command which is not in flight");
		return NULL;
	}
	exchange = &input->wire->exchanges[nvme_slot_number(command_id)];
	if (UNLIKELY(exchange->sending)) {
		REJECT(input, PDU_BAD_SEQUENCE, 0, "is about a command which is still being sent");
		return NULL;
	}
	return exchange;
}

static void zero_rest(struct nvme_data *data)
{
	while (data->bytes) {
		const struct iovec piece = nvme_data_take(data, SIZE_MAX);

		memset(piece.iov_base, 0, piece.iov_len);
	}
}

static bool take_response(struct input *input)
{
	struct pdu_response pdu;

	memcpy(&pdu, input->at, sizeof(pdu));

	struct tcp_exchange *exchange =
		find_exchange(input, pdu.completion.command_id,
			      offsetof(struct pdu_response, completion.command_id));
	if (!exchange)
		return false;
	if (UNLIKELY(exchange->data.bytes) && nvme_has_succeeded(&pdu.completion)) {
		if (!exchange->may_be_short)
			return REJECT(input, PDU_BAD_SEQUENCE, 0,
				      "reports success before all data has passed");
		zero_rest(&exchange->data);
	}
	input->at += le32toh(pdu.header.length);
	return complete(input->wire, exchange, &pdu.completion);
}

/* Checks that a PDU carries, or asks for, the next of its command's data. */
static struct tcp_exchange *find_transfer(struct input *input, const struct pdu_transfer *pdu,
					  bool to_host)
{
	struct tcp_exchange *exchange =
		find_exchange(input, pdu->command_id, offsetof(struct pdu_transfer, command_id));

	if (!exchange)
		return NULL;
	if (UNLIKELY(exchange->to_host != to_host))
		REJECT(input, PDU_BAD_SEQUENCE, 0, "moves data the wrong way");
	else if (UNLIKELY(pdu->length == 0 || le32toh(pdu->length) > exchange->data.bytes))
		REJECT(input, PDU_OUT_OF_RANGE, 0, "is for data outside its command");
	else if (UNLIKELY(le32toh(pdu->offset) != exchange->total_bytes - exchange->data.bytes))
		REJECT(input, PDU_OUT_OF_RANGE, 0, "is for data out of order");
	else
		return exchange;
	return NULL;
}

static bool take_ready_to_transfer(struct input *input)
{
	struct pdu_transfer pdu;

	memcpy(&pdu, input->at, sizeof(pdu));

	struct tcp_exchange *exchange = find_transfer(input, &pdu, false);
	if (!exchange)
		return false;
	exchange->solicited_bytes = le32toh(pdu.length);
	exchange->transfer_tag = pdu.tag;
	tcp_host_send_data(input->wire, exchange);
	input->at += le32toh(pdu.header.length);
	return true;
}

static bool take_data(struct input *input, uint32_t bytes)
{
	struct tcp_wire *wire = input->wire;
	struct pdu_transfer pdu;

	memcpy(&pdu, input->at, sizeof(pdu));
	if (UNLIKELY(le32toh(pdu.length) != bytes))
		return reject(input, PDU_WRONG_FIELD(pdu_header, length));

	struct tcp_exchange *exchange = find_transfer(input, &pdu, true);
	if (!exchange)
		return false;
	if (UNLIKELY((pdu.header.flags & PDU_SUCCESS) &&
		     (bytes < exchange->data.bytes || !(pdu.header.flags & PDU_LAST_DATA))))
		return REJECT(input, PDU_BAD_FIELD, offsetof(struct pdu_header, flags),
			      "reports success before all data has passed");
	if (available(input) < pdu.header.data_offset)
		return false;
	input->at += pdu.header.data_offset;
	wire->incoming = exchange;
	wire->incoming_bytes = bytes;
	wire->incoming_crc = UINT32_MAX;
	wire->incoming_completes = pdu.header.flags & PDU_SUCCESS;
	wire->long_data = bytes >= LONG_DATA_BYTES;
	return true;
}

static bool take_termination(struct input *input)
{
	const struct pdu_terminate pdu = pdu_read_termination(input->at, available(input));

	nvme_queue_fault(input->wire->queue,
			 "it ended the connection with fatal error %u (information %#x)",
			 le16toh(pdu.fault), le32toh(pdu.information));
	return false;
}

static bool take_pdu(struct input *input)
{
	struct pdu_flaw flaw = {0};
	struct pdu_header header;
	uint32_t data_bytes;

	if (available(input) < sizeof(header))
		return false;
	memcpy(&header, input->at, sizeof(header));
	if (UNLIKELY(header.type == PDU_TARGET_TERMINATE))
		return take_termination(input);
	if (UNLIKELY(header.type != PDU_TARGET_DATA && header.type != PDU_RESPONSE &&
		     header.type != PDU_READY_TO_TRANSFER))
		return REJECT(input, PDU_BAD_FIELD, 0, "a target may not send");
	/* All that a target sends on a running queue have headers of one size. */
	if (!pdu_check_framing(&input->wire->digests, input->at, available(input),
			       sizeof(struct pdu_transfer), &data_bytes, &flaw))
		return flaw.text && reject(input, flaw);
	if (header.type == PDU_TARGET_DATA)
		return take_data(input, data_bytes);
	return header.type == PDU_RESPONSE ? take_response(input) : take_ready_to_transfer(input);
}

/* Returns false if nothing came. `more` says that a short look ahead left data in the socket. */
static bool fill(struct input *input, bool *more)
{
	struct tcp_wire *wire = input->wire;
	struct iovec into[MOST_DIRECT_PIECES + 1];
	size_t count = 0, direct = 0;

	input->at = turn_buffers[this_reactor->index];
	input->end = mempcpy(input->at, wire->stash.bytes, wire->stash.count);
	if (wire->incoming && wire->incoming_bytes) {
		struct nvme_data data = wire->incoming->data;

		for (data.bytes = wire->incoming_bytes; data.bytes && count < MOST_DIRECT_PIECES;)
			direct += (into[count++] = nvme_data_take(&data, SIZE_MAX)).iov_len;
	}

	size_t room = wire->long_data && direct && !wire->tls ? LOOK_AHEAD_BYTES
							      : TURN_BYTES - wire->stash.count;
	into[count++] = (struct iovec){input->end, room};

	ssize_t got = tcp_host_read(wire, into, count);
	if (got == 0)
		nvme_queue_fault(wire->queue, "the target closed the connection");
	else if (socket_has_ended(got))
		tcp_host_note_break(wire);
	if (got <= 0)
		return false;
	*more = (size_t)got == direct + LOOK_AHEAD_BYTES;
	direct = MIN(direct, (size_t)got);
	if (direct)
		land(wire, NULL, direct);
	input->end += (size_t)got - direct;
	return true;
}

void tcp_host_receive(struct tcp_wire *wire)
{
	struct input input = {wire};
	bool more = true;

	for (int left = MOST_LONG_RECEIVES; more && left && fill(&input, &more); left--) {
		this_reactor->now = ticks_now();
		while (wire->incoming ? continue_data(&input) : take_pdu(&input))
			continue;
		if (!nvme_queue_is_running(wire->queue))
			return;
		pdu_stash_keep(&wire->stash, input.at, available(&input));
	}
}
