/*
 * The start of a connection that may use TLS. Its first byte tells, since no PDU begins as a
 * handshake does. Each step of that goes to a worker and back, and the socket is not watched
 * meanwhile.
 */
#include "transports/tcp/connection.h"

#include "core/log.h"
#include "transports/socket/socket.h"

static bool find_key(void *job, const struct psk_name *name, struct nvme_secret *secret)
{
	return nvmf_job_find_psk(job, name, secret);
}

static struct tcp_connection *connection_of(struct nvmf_job *job)
{
	return CONTAINER_OF(job, struct tcp_connection, greeting.job);
}

static void take_step(struct nvmf_job *job)
{
	struct tcp_connection *connection = connection_of(job);
	struct tcp_greeting *greeting = &connection->greeting;
	struct error error;

	if (!greeting->tls)
		greeting->tls = tls_accept(connection->watch.fd, find_key, job);
	greeting->outcome =
		greeting->tls ? tls_handshake(greeting->tls, &error) : error_no_memory(&error);
	if (greeting->outcome && greeting->outcome != -EAGAIN)
		log_warning("%s is refused in the TLS handshake: %s",
			    nvme_address_to_text(&connection->queue.peer).text, error.text);
}

static void resume_here(struct message *message)
{
	struct tcp_connection *connection =
		CONTAINER_OF(message, struct tcp_connection, greeting.message);
	struct tcp_greeting *greeting = &connection->greeting;

	greeting->is_away = false;
	if (connection->queue.closed) {
		tcp_close_socket(connection);
	} else if (!greeting->job.has_worked || watch_start(&connection->watch, TCP_INPUT)) {
		tcp_disconnect(&connection->queue, false);
	} else if (greeting->outcome == 0) {
		connection->tls = greeting->tls;
		connection->queue.tls_cipher = tls_cipher_name(connection->tls);
		connection->sender.zero_copy.threshold = 0;
		connection->watch.ready = tcp_on_ready;
	} else if (greeting->outcome != -EAGAIN) {
		tcp_disconnect(&connection->queue, true);
	}
}

static void send_back(struct nvmf_job *job)
{
	struct message *message = &connection_of(job)->greeting.message;

	message->run = resume_here;
	reactor_send(job->queue->reactor, message);
}

static void submit_on_control(struct message *message)
{
	nvmf_job_submit(&CONTAINER_OF(message, struct tcp_greeting, message)->job);
}

static void shake_hands(struct watch *watch, uint32_t events)
{
	struct tcp_connection *connection = CONTAINER_OF(watch, struct tcp_connection, watch);
	struct tcp_greeting *greeting = &connection->greeting;

	watch_stop(watch);
	greeting->is_away = true;
	greeting->job = (struct nvmf_job){&connection->queue, take_step, send_back};
	greeting->message.run = submit_on_control;
	reactor_send(&control_reactor, &greeting->message);
}

void tcp_greet(struct watch *watch, uint32_t events)
{
	struct tcp_connection *connection = CONTAINER_OF(watch, struct tcp_connection, watch);
	uint8_t first;
	ssize_t got = recv(watch->fd, &first, 1, MSG_PEEK);

	if (got <= 0) {
		if (socket_has_ended(got))
			tcp_disconnect(&connection->queue, false);
	} else if (first != SSL3_RT_HANDSHAKE && connection->greeting.requires_tls) {
		log_warning("%s is refused: the port requires TLS",
			    nvme_address_to_text(&connection->queue.peer).text);
		tcp_disconnect(&connection->queue, true);
	} else {
		watch->ready = first == SSL3_RT_HANDSHAKE ? shake_hands : tcp_on_ready;
		watch->ready(watch, events);
	}
}
