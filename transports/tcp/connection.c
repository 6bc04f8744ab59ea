#include "transports/tcp/connection.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/log.h"
#include "core/network.h"
#include "transports/socket/options.h"
#include "transports/socket/socket.h"

enum { LINGER_MS = 1000, DISCARD_BYTES = 1 * MIB };

/* After a reset, a packet may still wait for the network card, or 3 s for an ARP reply. */
enum { RECALL_CHECK_MS = 5, MOST_RECALL_CHECKS = 800 };

static void release_socket(struct timer *timer)
{
	struct tcp_connection *connection = CONTAINER_OF(timer, struct tcp_connection, linger);
	struct zero_copy *sends = &connection->sender.zero_copy;

	zero_copy_collect(sends, connection->watch.fd);
	if (zero_copy_is_pending(sends) && ++connection->recall_checks < MOST_RECALL_CHECKS) {
		timer_arm(timer, ticks_after_ms(RECALL_CHECK_MS));
		return;
	}
	if (zero_copy_is_pending(sends))
		log_warning("the network still holds packets for %s, so their buffers are given up",
			    nvme_address_to_text(&connection->queue.peer).text);
	zero_copy_abandon(sends);
	close(connection->watch.fd);
	nvmf_queue_release_wire(&connection->queue);
}

void tcp_close_socket(struct tcp_connection *connection)
{
	struct zero_copy *sends = &connection->sender.zero_copy;

	if (connection->sender.rest_buffer)
		buffer_release(connection->sender.rest_buffer);
	timer_cancel(&connection->linger);
	watch_stop(&connection->watch);
	/*
	 * A closed socket would go on sending from buffers that others then use. This resets the
	 * connection instead, and keeps the descriptor for the kernel's reports.
	 */
	zero_copy_collect(sends, connection->watch.fd);
	if (zero_copy_is_pending(sends))
		(void)connect(connection->watch.fd, &(struct sockaddr){AF_UNSPEC},
			      sizeof(struct sockaddr));
	connection->linger.expired = release_socket;
	release_socket(&connection->linger);
}

/* To close with input unread would reset the connection, and the host could lose our last words. */
static void linger(struct watch *watch, uint32_t events)
{
	struct tcp_connection *connection = CONTAINER_OF(watch, struct tcp_connection, watch);
	int unsent = tcp_send_rest(connection);

	zero_copy_collect(&connection->sender.zero_copy, watch->fd);
	if (unsent == 0 && connection->tls)
		tls_say_goodbye(connection->tls);
	if (unsent == 0)
		shutdown(watch->fd, SHUT_WR);

	ssize_t discarded = socket_discard(watch->fd, DISCARD_BYTES);
	if ((unsent && unsent != -EAGAIN) || socket_has_ended(discarded))
		tcp_close_socket(connection);
	else
		watch_change(watch, unsent ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

static void end_linger(struct timer *timer)
{
	tcp_close_socket(CONTAINER_OF(timer, struct tcp_connection, linger));
}

void tcp_stop_lingering(struct nvmf_queue *queue)
{
	struct tcp_connection *connection = tcp_connection_of(queue);

	if (connection->linger.armed && connection->linger.expired == end_linger)
		tcp_close_socket(connection);
}

void tcp_disconnect(struct nvmf_queue *queue, bool gently)
{
	struct tcp_connection *connection = tcp_connection_of(queue);

	assert(!queue->closed);
	deferred_cancel(&connection->sender.flush);
	nvmf_queue_close(queue);
	if (connection->greeting.is_away)
		return;
	if (!gently || queue->frozen) {
		tcp_close_socket(connection);
		return;
	}
	connection->watch.ready = linger;
	timer_arm(&connection->linger, ticks_after_ms(LINGER_MS));
	linger(&connection->watch, 0);
}

void tcp_terminate(struct tcp_connection *connection, const struct pdu_flaw *flaw,
		   const void *header, size_t header_bytes)
{
	struct tcp_sender *sender = &connection->sender;
	size_t quoted = MIN(header_bytes, (size_t)PDU_MAX_QUOTED_BYTES);
	const struct pdu_terminate pdu = pdu_termination(PDU_TARGET_TERMINATE, flaw, quoted);

	log_warning("%s is disconnected: its PDU of type %u %s (information %#x)",
		    nvme_address_to_text(&connection->queue.peer).text, *(const uint8_t *)header,
		    flaw->text, flaw->information);
	tcp_flush(connection);
	if (connection->queue.closed)
		return;
	memcpy(mempcpy(sender->last_words, &pdu, sizeof(pdu)), header, quoted);
	sender->rest[sender->rest_count++] =
		(struct iovec){sender->last_words, sizeof(pdu) + quoted};
	tcp_disconnect(&connection->queue, true);
}

void tcp_on_ready(struct watch *watch, uint32_t events)
{
	struct tcp_connection *connection = CONTAINER_OF(watch, struct tcp_connection, watch);

	if (UNLIKELY(events & EPOLLERR))
		zero_copy_collect(&connection->sender.zero_copy, watch->fd);
	if (UNLIKELY(events & EPOLLOUT))
		tcp_flush(connection);
	if ((events & ~EPOLLOUT) && !connection->queue.closed)
		tcp_receive(connection, events & EPOLLRDHUP);
}

static void open_here(struct message *message)
{
	struct tcp_connection *connection = CONTAINER_OF(message, struct tcp_connection, open);
	int rc = watch_start(&connection->watch, TCP_INPUT);

	nvmf_queue_open(&connection->queue);
	if (rc) {
		log_error("%s is refused: cannot watch its socket (%s)",
			  nvme_address_to_text(&connection->queue.peer).text, strerror(-rc));
		tcp_disconnect(&connection->queue, false);
	}
}

struct tcp_connection *tcp_connection_create(int fd, struct nvmf_port *port,
					     const struct sockaddr_storage *peer)
{
	struct tcp_connection *connection = calloc(1, sizeof(*connection));
	enum nvmf_tls_use tls_use = nvmf_port_tls_use(port);
	struct sockaddr_storage local = {0};

	if (!connection)
		return NULL;
	getsockname(fd, (struct sockaddr *)&local, &(socklen_t){sizeof(local)});
	connection->watch =
		(struct watch){tls_use == NVMF_TLS_UNUSED ? tcp_on_ready : tcp_greet, fd};
	connection->greeting.requires_tls = tls_use == NVMF_TLS_REQUIRED;
	connection->c2h_success = port->transport->options.c2h_success;
	connection->quick_ack = tcp_options_get(API_SOCK_IMPL_POSIX).enable_quickack;
	connection->linger.expired = end_linger;
	connection->queue.local = nvme_address_from_socket(NVMF_TRTYPE_TCP, &local);
	connection->queue.peer = nvme_address_from_socket(NVMF_TRTYPE_TCP, peer);
	tcp_sender_init(connection);
	nvmf_queue_accept(&connection->queue, port, network_numa_node(&local));
	return connection;
}

int tcp_connection_start(int fd, struct nvmf_port *port, const struct sockaddr_storage *peer)
{
	const struct api_nvmf_create_transport *options = &port->transport->options;
	struct tcp_connection *connection = tcp_connection_create(fd, port, peer);

	if (!connection)
		return -ENOMEM;
	tcp_options_apply(fd);
	tcp_set_option(fd, SOL_SOCKET, SO_PRIORITY, options->sock_priority);
	tcp_set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, options->ack_timeout);
	zero_copy_init(&connection->sender.zero_copy, fd, tcp_options_zero_copy_threshold());
	connection->open.run = open_here;
	reactor_send(connection->queue.reactor, &connection->open);
	return 0;
}

void tcp_connection_free(struct nvmf_queue *queue)
{
	tls_free(tcp_connection_of(queue)->greeting.tls);
	free(tcp_connection_of(queue));
}
