/* Makes a connection and agrees its terms, on the control thread. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

#include "nvme/resolve.h"
#include "transports/socket/options.h"
#include "transports/socket/socket.h"
#include "transports/tcp/host_wire.h"

enum { SMALLEST_PDU_DATA_LIMIT = 4096 };

static int bind_source(const struct nvme_queue *queue, int fd, struct error *error)
{
	struct nvme_socket_address source;
	int rc = nvme_source_address(queue, &source, error);

	if (rc || source.length == 0)
		return rc;
	tcp_set_option(fd, SOL_SOCKET, SO_REUSEADDR,
		       ((const struct sockaddr_in *)&source.address)->sin_port);
	return bind(fd, (const struct sockaddr *)&source.address, source.length)
		       ? nvme_explain_source(queue, error)
		       : 0;
}

struct handshake {
	struct watch watch;
	struct nvme_controller *controller;
	uint64_t deadline;
	bool ready;
};

static void on_ready(struct watch *watch, uint32_t events)
{
	struct handshake *handshake = CONTAINER_OF(watch, struct handshake, watch);

	handshake->ready = true;
	event_signal(&handshake->controller->wake);
}

static int ready_await(struct handshake *handshake, uint32_t events, struct error *error)
{
	int rc = watch_start(&handshake->watch, events | EPOLLONESHOT);

	if (rc)
		return error_set(error, rc, "cannot watch a socket (%s)", strerror(-rc));
	for (handshake->ready = false; rc == 0 && !handshake->ready;)
		rc = nvme_controller_wait_await(handshake->controller, handshake->deadline, error);
	watch_stop(&handshake->watch);
	if (rc != -ETIMEDOUT)
		return rc;
	return error_set(
		error, rc,
		events == EPOLLOUT
			? "there is no answer after %g s; check the address, the route and "
			  "any firewall"
			: "it takes the connection but is silent for %g s; check that it is "
			  "an NVMe/TCP target, and running",
		(double)handshake->controller->options.connect_timeout_us / 1e6);
}

static int dial_await(struct handshake *handshake, struct error *error)
{
	const struct nvme_socket_address *target = handshake->controller->device;
	int fd = handshake->watch.fd;
	int failure =
		connect(fd, (const struct sockaddr *)&target->address, target->length) ? errno : 0;

	if (failure == EINPROGRESS) {
		int rc = ready_await(handshake, EPOLLOUT, error);

		if (rc)
			return rc;
		getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof(failure)});
	}
	if (failure == ECONNREFUSED)
		return error_set(
			error, -failure,
			"the connection is refused; check that the target runs and listens "
			"on that address and port");
	return failure ? error_set(error, -failure, "the connection fails (%s); check the network",
				   strerror(failure))
		       : 0;
}

/* Only -EKEYREJECTED leaves hope for another form of the key. */
static int secure_await(struct handshake *handshake, struct tcp_wire *wire, struct error *error)
{
	const struct nvme_controller *controller = handshake->controller;
	const struct nvme_secret *secret = controller->options.psk;
	struct psk_name name = {controller->psk_form, hash_of_length(secret->length)};
	struct psk psk;
	int rc;

	if (secret->kind != NVME_SECRET_TLS)
		return error_set(error, -ENOKEY, "its psk has been removed, or is not for TLS");
	memcpy(name.host_nqn, controller->details.location.hostnqn, PSK_NQN_MAX);
	memcpy(name.subsystem_nqn, controller->details.location.subnqn, PSK_NQN_MAX);
	if (!psk_derive(secret, &name, &psk))
		return error_set(error, -EKEYREJECTED, "the NQNs are too long for an identity");
	wire->tls = tls_connect(wire->watch.fd, &psk);
	explicit_bzero(&psk, sizeof(psk));
	if (!wire->tls)
		return error_no_memory(error);
	while ((rc = tls_handshake(wire->tls, error)) == -EAGAIN)
		if ((rc = ready_await(handshake, EPOLLIN, error)))
			return rc;
	return rc ? -EKEYREJECTED : 0;
}

static int greet_await(struct handshake *handshake, struct tcp_wire *wire, uint8_t digests,
		       struct pdu_init *answer, struct error *error)
{
	struct pdu_init request = {
		.header = {PDU_INIT_REQUEST, 0, sizeof(request), 0, htole32(sizeof(request))},
		.digests = digests,
	};
	uint8_t surplus[2 * TLS_RECORD_BYTES];
	bool open = tcp_host_write(wire, &(struct iovec){&request, sizeof(request)}, 1) ==
		    sizeof(request);

	for (size_t have = 0; open && have < sizeof(*answer);) {
		struct iovec into[] = {{(char *)answer + have, sizeof(*answer) - have},
				       {surplus, sizeof(surplus)}};
		int rc = ready_await(handshake, EPOLLIN, error);

		if (rc)
			return rc;

		ssize_t got = tcp_host_read(wire, into, wire->tls ? 2 : 1);
		open = got > 0 || (got < 0 && errno == EAGAIN);
		have += (size_t)MAX(got, 0);
		if (have && (answer->header.type != PDU_INIT_RESPONSE || have > sizeof(*answer)))
			return error_set(error, -EPROTO,
					 "it does not answer as an NVMe/TCP target does (PDU type "
					 "%u); check the port",
					 answer->header.type);
	}
	return open ? 0
		    : error_set(error, -ECONNRESET,
				"it closes the connection at once; check that it is an NVMe/TCP "
				"target%s",
				wire->tls ? "" : ", and give a psk if it requires TLS");
}

static int accept_terms(struct tcp_wire *wire, uint8_t digests, const struct pdu_init *answer,
			struct error *error)
{
	const struct nvme_id_ctrl *identity = &wire->queue->controller->details.identity;
	unsigned int alignment = 4 * (answer->alignment + 1U);

	if (answer->header.header_length != sizeof(*answer) ||
	    le32toh(answer->header.length) != sizeof(*answer) || answer->version ||
	    alignment > PDU_MAX_ALIGNMENT || le32toh(answer->limit) < SMALLEST_PDU_DATA_LIMIT)
		return error_set(error, -EPROTO,
				 "its answer to the connection request is malformed");
	if (pdu_digests_of(answer->digests).flags != digests)
		return error_set(
			error, -EPROTO,
			"it does not agree to the digests asked for; change hdgst or ddgst");
	wire->digests = pdu_digests_of(digests);
	wire->alignment = (uint8_t)alignment;
	wire->pdu_data_limit = le32toh(answer->limit) / 4 * 4;
	wire->capsule_data_limit =
		wire->queue->id ? nvme_capsule_data_bytes(identity) : NVMF_ADMIN_CAPSULE_DATA_BYTES;
	return 0;
}

static int establish_await(struct tcp_wire *wire, struct error *error)
{
	struct nvme_controller *controller = wire->queue->controller;
	const struct nvme_options *options = &controller->options;
	uint8_t digests = (options->header_digest ? PDU_HEADER_DIGEST : 0) |
			  (options->data_digest ? PDU_DATA_DIGEST : 0);
	struct handshake handshake = {
		.watch = {on_ready, wire->watch.fd},
		.controller = controller,
		.deadline = ticks_now() + ticks_from_us(options->connect_timeout_us),
	};
	struct pdu_init answer = {0};
	int rc;

	tcp_options_apply(wire->watch.fd);
	tcp_set_option(wire->watch.fd, SOL_SOCKET, SO_PRIORITY, options->socket_priority);
	tcp_set_option(wire->watch.fd, IPPROTO_TCP, TCP_USER_TIMEOUT, options->ack_timeout_ms);
	if ((rc = bind_source(wire->queue, wire->watch.fd, error)) ||
	    (rc = dial_await(&handshake, error)) ||
	    (options->psk && (rc = secure_await(&handshake, wire, error))) ||
	    (rc = greet_await(&handshake, wire, digests, &answer, error)))
		return rc;
	return accept_terms(wire, digests, &answer, error);
}

static int try_await(struct nvme_queue *queue, struct error *error)
{
	const struct nvme_socket_address *target = queue->controller->device;
	struct tcp_wire *wire = calloc(1, sizeof(*wire) + queue->depth * sizeof(*wire->exchanges));

	if (!wire)
		return error_no_memory(error);
	wire->queue = queue;
	wire->watch.fd =
		socket(target->address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	int rc = wire->watch.fd < 0 ? error_set(error, -errno, "cannot create a socket (%m)")
				    : establish_await(wire, error);
	if (rc == 0) {
		queue->wire = wire;
		return 0;
	}
	/* A reset, so that a fixed port is free for the next form. */
	if (rc == -EKEYREJECTED)
		socket_reset_on_close(wire->watch.fd);
	if (wire->watch.fd >= 0)
		close(wire->watch.fd);
	tls_free(wire->tls);
	free(wire);
	return rc;
}

/* OpenSSL offers one identity in a handshake, and a target may know only one form. */
int tcp_host_connect_await(struct nvme_queue *queue, struct error *error)
{
	struct nvme_controller *controller = queue->controller;
	int rc = -EKEYREJECTED;

	for (int left = PSK_FORM_COUNT; left && (rc = try_await(queue, error)) == -EKEYREJECTED;
	     left--)
		controller->psk_form = (controller->psk_form + 1) % PSK_FORM_COUNT;
	return rc != -EKEYREJECTED
		       ? rc
		       : error_prefix(
				 error, rc,
				 "TLS fails; check that the target has this psk for the host %s: ",
				 controller->details.location.hostnqn);
}
