/* Listening and accepting, on the control thread. */
#include "transports/tcp/target.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/acceptor.h"
#include "core/log.h"
#include "core/network.h"
#include "transports/tcp/connection.h"

struct listening_socket {
	struct acceptor acceptor;
	struct nvmf_port *port;
};

static const char *admit(int fd, struct nvmf_port *port, const struct sockaddr_storage *peer)
{
	if (!network_can_spare(fd))
		return "descriptors have run out; raise ulimit -n";
	return tcp_connection_start(fd, port, peer) ? "memory has run out" : NULL;
}

static void accept_host(struct acceptor *acceptor, int fd, const struct sockaddr_storage *peer)
{
	const char *refusal =
		admit(fd, CONTAINER_OF(acceptor, struct listening_socket, acceptor)->port, peer);

	if (refusal) {
		struct nvme_address address = nvme_address_from_socket(NVMF_TRTYPE_TCP, peer);

		log_error("%s is refused: %s", nvme_address_to_text(&address).text, refusal);
		close(fd);
	}
}

static int listen_on(struct nvmf_port *port, int fd, struct error *error)
{
	struct listening_socket *listening = malloc(sizeof(*listening));

	if (!listening) {
		close(fd);
		return error_no_memory(error);
	}
	*listening = (struct listening_socket){{.accepted = accept_host}, port};

	int rc = acceptor_start(&listening->acceptor, fd);
	if (rc) {
		free(listening);
		return error_set(error, rc, "%s", strerror(-rc));
	}
	port->listening = listening;
	return 0;
}

static int start_listening(struct nvmf_port *port, struct error *error)
{
	struct sockaddr_storage local;
	socklen_t length = nvme_address_to_socket(&port->address, &local);
	int fd = network_listen(&local, length, error);

	return fd < 0 ? fd : listen_on(port, fd, error);
}

static int socket_of(const struct nvmf_port *port)
{
	return ((const struct listening_socket *)port->listening)->acceptor.watch.fd;
}

static void stop_listening(struct nvmf_port *port)
{
	struct listening_socket *listening = port->listening;

	acceptor_stop(&listening->acceptor);
	free(listening);
}

static const struct nvmf_handover_ops handover_ops = {
	.freeze = tcp_freeze,
	.thaw = tcp_thaw,
	.let_go = tcp_let_go,
	.listening_socket = socket_of,
	.listen_on = listen_on,
	.bequeath = tcp_bequeath,
	.inherit = tcp_inherit,
	.inherit_partial_transfers = tcp_inherit_partial_transfers,
};

const struct nvmf_transport_ops tcp_target_ops = {
	.type = NVMF_TRTYPE_TCP,
	.sgl_support = 1 | NVME_CTRL_SGLS_OFFSET | NVME_CTRL_SGLS_TPORT,
	.listen = start_listening,
	.stop_listening = stop_listening,
	.free_queue = tcp_connection_free,
	.fetch = tcp_send_fetch,
	.respond = tcp_send_response,
	.disconnect = tcp_disconnect,
	.stop_lingering = tcp_stop_lingering,
	.handover = &handover_ops,
};
