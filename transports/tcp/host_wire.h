/* The host's end of one NVMe/TCP connection. Once started, it belongs to its queue's reactor. */
#pragma once

#include "nvme/transport.h"
#include "transports/tcp/framing.h"
#include "transports/tcp/tls.h"

/* A command and its data. It has at most one PDU on its way out. */
struct tcp_exchange {
	STAILQ_ENTRY(tcp_exchange) link;
	struct nvme_data data; /* what is neither received nor put in a PDU yet */
	uint32_t total_bytes;
	uint32_t solicited_bytes; /* of `data` */
	__le16 command_id;
	__le16 transfer_tag;
	bool to_host;
	bool may_be_short;
	bool sending;
	bool digest_failed;

	/* The PDU. */
	struct nvme_data payload;
	__le32 payload_digest;
	union {
		struct pdu_header header;
		struct pdu_command command;
		struct pdu_transfer transfer;
		uint8_t bytes[sizeof(struct pdu_command) + PDU_DIGEST_BYTES];
	} head;
};

struct tcp_wire {
	struct watch watch;
	struct tls *tls; /* NULL without */
	struct nvme_queue *queue;
	struct pdu_digests digests;
	uint8_t alignment; /* of the data that we send */
	uint32_t capsule_data_limit;
	uint32_t pdu_data_limit;

	STAILQ_HEAD(, tcp_exchange) outgoing;
	size_t sent_of_first;
	struct deferred flush;

	/* The PDU whose data has not all come, if any. */
	struct tcp_exchange *incoming;
	uint32_t incoming_bytes;
	uint32_t incoming_crc;
	bool incoming_completes;
	bool long_data; /* the last data was, so more of the kind is likely */

	struct pdu_stash stash;

	struct tcp_exchange exchanges[];
};

int tcp_host_connect_await(struct nvme_queue *queue, struct error *error);

/* As socket_send() and readv(), through TLS if the connection has it. */
ssize_t tcp_host_write(struct tcp_wire *wire, struct iovec *pieces, size_t count);
ssize_t tcp_host_read(struct tcp_wire *wire, struct iovec *into, size_t count);

/* For a system call that has failed, and left errno. */
void tcp_host_note_break(struct tcp_wire *wire);

bool tcp_host_submit(struct nvme_queue *queue, const struct nvme_command *command,
		     const struct nvme_data *data);
/* Sends the next of the data that the target has asked for. */
void tcp_host_send_data(struct tcp_wire *wire, struct tcp_exchange *exchange);
void tcp_host_flush(struct tcp_wire *wire);
void tcp_host_receive(struct tcp_wire *wire);
