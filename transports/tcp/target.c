/* Listening and accepting, on the control thread. */
#include "transports/tcp/target.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "core/acceptor.h"
#include "core/log.h"
#include "transports/tcp/connection.h"
#include "transports/tcp/options.h"

/* Hosts may not take the last descriptors, or an operator could not get in to mend things. */
enum { RESERVED_DESCRIPTORS = 32 };

struct listening_socket {
	struct acceptor acceptor;
	struct nvmf_port *port;
};

static const char *admit(int fd, struct nvmf_port *port, const struct sockaddr_storage *peer)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
	    (rlim_t)fd + MIN((rlim_t)RESERVED_DESCRIPTORS, limit.rlim_cur / 4) >= limit.rlim_cur)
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

static int explain(int code, struct error *error)
{
	switch (code) {
	case EADDRINUSE:
		return error_set(
			error, -code,
			"the port is in use by another program; stop that (ss -ltnp names it) "
			"or choose another port");
	case EADDRNOTAVAIL:
		return error_set(
			error, -code,
			"this machine has no such address; give one that ip address lists");
	case EACCES:
		return error_set(
			error, -code,
			"permission is denied; a port below 1024 needs CAP_NET_BIND_SERVICE");
	case EMFILE:
		return error_set(error, -code, "descriptors have run out; raise ulimit -n");
	default:
		return error_set(error, -code, "%s", strerror(code));
	}
}

static int open_socket(const struct nvme_address *address)
{
	struct sockaddr_storage local;
	socklen_t length = nvme_address_to_socket(address, &local);

	if (length == 0)
		return -EADDRNOTAVAIL;

	int fd = socket(local.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return -errno;
	tcp_set_option(fd, SOL_SOCKET, SO_REUSEADDR, true);
	tcp_set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, local.ss_family == AF_INET6);
	if (bind(fd, (struct sockaddr *)&local, length) == 0 && listen(fd, SOMAXCONN) == 0)
		return fd;

	int rc = -errno;
	close(fd);
	return rc;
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
		return explain(-rc, error);
	}
	port->listening = listening;
	return 0;
}

static int start_listening(struct nvmf_port *port, struct error *error)
{
	int fd = open_socket(&port->address);

	return fd < 0 ? explain(-fd, error) : listen_on(port, fd, error);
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
