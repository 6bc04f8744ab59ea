/* The target's end of one NVMe/TCP connection. It belongs to its queue's reactor. */
#pragma once

#include "nvmf/transport.h"
#include "transports/tcp/framing.h"
#include "transports/tcp/tls.h"
#include "transports/tcp/zero_copy.h"

enum {
	TCP_INPUT = EPOLLIN | EPOLLRDHUP,
	TCP_MAX_DATA_PER_PDU = BUFFER_MAX_BYTES,
	/* The most that a response adds to its data: a padded header, a digest and a completion. */
	TCP_MAX_FRAMING_BYTES =
		PDU_MAX_ALIGNMENT + 2 * PDU_DIGEST_BYTES + sizeof(struct pdu_response),
};

struct tcp_receiver {
	/* The PDU whose data has not all come, if any. */
	struct nvmf_request *request;
	uint8_t *data;
	uint32_t data_bytes;
	uint32_t arrived;

	struct pdu_stash stash;
};

struct tcp_sender {
	struct nvmf_request_list ready; /* no byte of these has been sent */
	size_t ready_bytes;
	struct deferred flush;
	bool blocked;
	struct zero_copy zero_copy;

	/* What the socket did not take of the last response, and any last words after it. */
	struct iovec rest[4];
	unsigned int rest_count;
	void *rest_buffer;
	uint8_t framing[TCP_MAX_FRAMING_BYTES];
	uint8_t last_words[sizeof(struct pdu_terminate) + PDU_MAX_QUOTED_BYTES];
};

struct tcp_greeting {
	bool requires_tls;
	bool is_away; /* a job has the socket, and the next two */
	struct tls *tls;
	int outcome;
	struct nvmf_job job;
	struct message message;
};

struct tcp_connection {
	struct watch watch;
	struct tls *tls; /* the greeting's, once it has succeeded */
	bool initialized;
	bool c2h_success;
	bool quick_ack;
	struct pdu_digests digests;
	uint8_t data_offset; /* of the data that we send */
	struct nvmf_queue queue;
	struct tcp_sender sender;
	struct tcp_receiver receiver;
	struct timer linger;
	unsigned int recall_checks;
	struct message open;
	struct tcp_greeting greeting;
};

static inline struct tcp_connection *tcp_connection_of(const struct nvmf_queue *queue)
{
	return CONTAINER_OF(queue, struct tcp_connection, queue);
}

/* On the control thread. The target has accepted it, but nothing is done to the socket. */
struct tcp_connection *tcp_connection_create(int fd, struct nvmf_port *port,
					     const struct sockaddr_storage *peer);
/* On the control thread. Takes over an accepted socket, unless memory is out. */
int tcp_connection_start(int fd, struct nvmf_port *port, const struct sockaddr_storage *peer);
void tcp_connection_free(struct nvmf_queue *queue);

/* What the socket's watch calls: the first until it is known whether TLS is used. */
void tcp_greet(struct watch *watch, uint32_t events);
void tcp_on_ready(struct watch *watch, uint32_t events);

void tcp_close_socket(struct tcp_connection *connection);
void tcp_disconnect(struct nvmf_queue *queue, bool gently);
void tcp_stop_lingering(struct nvmf_queue *queue);
/* Ends the connection with a terminate PDU that quotes the header at fault. */
void tcp_terminate(struct tcp_connection *connection, const struct pdu_flaw *flaw,
		   const void *header, size_t header_bytes);

/* Takes what the ICReq has asked for. */
void tcp_initialize(struct tcp_connection *connection, uint8_t digests, uint8_t data_offset);
/* `abandoned` says that the host has closed its end. */
void tcp_receive(struct tcp_connection *connection, bool abandoned);

void tcp_sender_init(struct tcp_connection *connection);
void tcp_send_init_response(struct tcp_connection *connection);
void tcp_send_fetch(struct nvmf_request *request);
void tcp_send_response(struct nvmf_request *request);
/* May close the connection. */
void tcp_flush(struct tcp_connection *connection);
/* Returns 0 once the rest is out, or -EAGAIN, or why the socket is broken. */
int tcp_send_rest(struct tcp_connection *connection);

/* handover.c */
bool tcp_freeze(struct nvmf_queue *queue);
void tcp_thaw(struct nvmf_queue *queue);
void tcp_let_go(struct nvmf_queue *queue);
void tcp_bequeath(struct nvmf_queue *queue, struct heirloom *heirloom);
struct nvmf_queue *tcp_inherit(struct nvmf_port *port, struct heirloom *heirloom);
bool tcp_inherit_partial_transfers(struct nvmf_queue *queue, struct heirloom *heirloom);
