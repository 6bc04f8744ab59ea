/* A plain connection passes to the successor at any byte. OpenSSL cannot give up one with TLS. */
#include "transports/tcp/connection.h"

#include <string.h>
#include <unistd.h>

#include "core/log.h"

static void block(struct tcp_connection *connection)
{
	connection->sender.blocked = connection->queue.congested = true;
}

bool tcp_freeze(struct nvmf_queue *queue)
{
	struct tcp_connection *connection = tcp_connection_of(queue);

	if (connection->greeting.is_away || connection->greeting.tls)
		return false;
	watch_stop(&connection->watch);
	block(connection);
	return true;
}

void tcp_thaw(struct nvmf_queue *queue)
{
	struct tcp_connection *connection = tcp_connection_of(queue);
	int rc = watch_start(&connection->watch, TCP_INPUT);

	if (rc == 0) {
		deferred_schedule(&connection->sender.flush);
		return;
	}
	log_error("%s is disconnected: cannot watch its socket (%s)",
		  nvme_address_to_text(&queue->peer).text, strerror(-rc));
	tcp_disconnect(queue, false);
}

void tcp_let_go(struct nvmf_queue *queue)
{
	struct tcp_connection *connection = tcp_connection_of(queue);

	close(connection->watch.fd);
	connection->watch.fd = -1;
}

static void pass(struct tcp_connection *connection, struct heirloom *heirloom)
{
	struct tcp_receiver *receiver = &connection->receiver;

	HEIRLOOM_PASS(heirloom, "digests", connection->digests.flags);
	HEIRLOOM_PASS(heirloom, "data_offset", connection->data_offset);
	HEIRLOOM_PASS(heirloom, "quick_ack", connection->quick_ack);
	HEIRLOOM_PASS(heirloom, "zero_copy_threshold", connection->sender.zero_copy.threshold);
	HEIRLOOM_PASS(heirloom, "zero_copy_sends", connection->sender.zero_copy.next_number);
	HEIRLOOM_PASS(heirloom, "pdu_data_bytes", receiver->data_bytes);
}

void tcp_bequeath(struct nvmf_queue *queue, struct heirloom *heirloom)
{
	struct tcp_connection *connection = tcp_connection_of(queue);
	struct tcp_receiver *receiver = &connection->receiver;

	heirloom_descriptor(heirloom, "socket", connection->watch.fd);
	heirloom_number(heirloom, "has_spoken", connection->watch.ready == tcp_on_ready);
	pass(connection, heirloom);
	heirloom_bytes(heirloom, "unparsed",
		       (struct iovec){receiver->stash.bytes, receiver->stash.count});
	heirloom_pieces(heirloom, "unsent", connection->sender.rest, connection->sender.rest_count);
	if (receiver->request) {
		heirloom_number(heirloom, "pdu_request", receiver->request->tag + 1U);
		heirloom_bytes(heirloom, "pdu_data",
			       (struct iovec){receiver->data, receiver->arrived});
	}
}

struct nvmf_queue *tcp_inherit(struct nvmf_port *port, struct heirloom *heirloom)
{
	int fd = heirloom_descriptor(heirloom, "socket", -1);
	/* If the host has reset it meanwhile, the first receive says so. */
	struct sockaddr_storage peer = {AF_INET};

	getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof(peer)});

	struct tcp_connection *connection = fd < 0 ? NULL : tcp_connection_create(fd, port, &peer);
	if (!connection) {
		close(fd);
		return NULL;
	}
	block(connection);
	pass(connection, heirloom);
	if (heirloom_number(heirloom, "has_spoken", false))
		connection->watch.ready = tcp_on_ready;
	if (connection->data_offset)
		tcp_initialize(connection, connection->digests.flags, connection->data_offset);
	heirloom_require(
		heirloom, "data_offset",
		!connection->data_offset ||
			(connection->data_offset >=
				 sizeof(struct pdu_transfer) + connection->digests.header_bytes &&
			 connection->data_offset <= PDU_MAX_ALIGNMENT));
	return &connection->queue;
}

static bool take_unsent(struct tcp_sender *sender, struct heirloom *heirloom)
{
	struct iovec unsent = heirloom_bytes(heirloom, "unsent", (struct iovec){0});
	size_t head = MIN(unsent.iov_len, sizeof(sender->framing)), tail = unsent.iov_len - head;

	if (!head || !heirloom_require(heirloom, "unsent", tail <= BUFFER_MAX_BYTES))
		return true;
	sender->rest[sender->rest_count++] =
		(struct iovec){memcpy(sender->framing, unsent.iov_base, head), head};
	if (tail && (sender->rest_buffer = buffer_take_urgent(tail)))
		sender->rest[sender->rest_count++] = (struct iovec){
			memcpy(sender->rest_buffer, (char *)unsent.iov_base + head, tail), tail};
	return !tail || sender->rest_buffer;
}

static bool can_receive(const struct nvmf_request *request, uint32_t bytes)
{
	if (!request || bytes == 0 || bytes > TCP_MAX_DATA_PER_PDU)
		return false;
	return request->state == NVMF_REQUEST_ARRIVING ||
	       (request->state == NVMF_REQUEST_FETCHING &&
		bytes <= request->data.iov_len - request->bytes_fetched);
}

static bool take_unfinished_pdu(struct tcp_connection *connection, struct heirloom *heirloom)
{
	struct tcp_receiver *receiver = &connection->receiver;
	struct iovec data = heirloom_bytes(heirloom, "pdu_data", (struct iovec){0});
	uint16_t number = 0;

	HEIRLOOM_PASS(heirloom, "pdu_request", number);

	struct nvmf_request *request = nvmf_request_by_tag(&connection->queue, number - 1);
	if (!number || !heirloom_require(heirloom, "pdu_request",
					 can_receive(request, receiver->data_bytes) &&
						 data.iov_len <= receiver->data_bytes))
		return true;
	if (!nvmf_request_force_buffer(request, receiver->data_bytes))
		return false;
	receiver->request = request;
	receiver->data = memcpy((char *)request->buffer + request->bytes_fetched, data.iov_base,
				data.iov_len);
	receiver->arrived = (uint32_t)data.iov_len;
	return true;
}

bool tcp_inherit_partial_transfers(struct nvmf_queue *queue, struct heirloom *heirloom)
{
	struct tcp_connection *connection = tcp_connection_of(queue);
	struct tcp_receiver *receiver = &connection->receiver;
	struct iovec unparsed = heirloom_bytes(heirloom, "unparsed", (struct iovec){0});

	if (heirloom_require(heirloom, "unparsed",
			     unparsed.iov_len <= sizeof(receiver->stash.bytes)))
		pdu_stash_keep(&receiver->stash, unparsed.iov_base, unparsed.iov_len);
	return take_unsent(&connection->sender, heirloom) &&
	       take_unfinished_pdu(connection, heirloom);
}
