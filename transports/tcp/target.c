/* Listening and accepting, on the control thread. */
#include "transports/tcp/target.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "core/log.h"
#include "transports/tcp/connection.h"
#include "transports/tcp/options.h"

/* Hosts may not take the last descriptors, or an operator could not get in to mend things. */
enum { RESERVED_DESCRIPTORS = 32, ACCEPTS_PER_TURN = 16, PAUSE_MS = 100 };

struct acceptor {
	struct watch watch;
	struct timer pause;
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

static void accept_hosts(struct watch *watch, uint32_t events)
{
	struct acceptor *acceptor = CONTAINER_OF(watch, struct acceptor, watch);

	for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
		struct sockaddr_storage peer = {0};
		int fd = accept4(watch->fd, (struct sockaddr *)&peer, &(socklen_t){sizeof(peer)},
				 SOCK_NONBLOCK | SOCK_CLOEXEC);

		if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED && errno != EINTR) {
			log_error("cannot accept a host: %s", strerror(errno));
			watch_change(watch, 0);
			timer_arm(&acceptor->pause, ticks_after_ms(PAUSE_MS));
		}
		if (fd < 0)
			return;

		const char *refusal = admit(fd, acceptor->port, &peer);
		if (refusal) {
			struct nvme_address address =
				nvme_address_from_socket(NVMF_TRTYPE_TCP, &peer);

			log_error("%s is refused: %s", nvme_address_to_text(&address).text,
				  refusal);
			close(fd);
		}
	}
}

static void end_pause(struct timer *pause)
{
	watch_change(&CONTAINER_OF(pause, struct acceptor, pause)->watch, EPOLLIN);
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

static int start_listening(struct nvmf_port *port, struct error *error)
{
	int fd = open_socket(&port->address);

	if (fd < 0)
		return explain(-fd, error);

	struct acceptor *acceptor = malloc(sizeof(*acceptor));
	if (acceptor)
		*acceptor = (struct acceptor){{accept_hosts, fd}, {.expired = end_pause}, port};

	int rc = acceptor ? watch_start(&acceptor->watch, EPOLLIN) : -ENOMEM;
	if (rc) {
		free(acceptor);
		close(fd);
		return explain(-rc, error);
	}
	port->listening = acceptor;
	return 0;
}

static void stop_listening(struct nvmf_port *port)
{
	struct acceptor *acceptor = port->listening;

	timer_cancel(&acceptor->pause);
	watch_stop(&acceptor->watch);
	close(acceptor->watch.fd);
	free(acceptor);
}

const struct nvmf_transport_ops tcp_target_ops = {
	.type = NVMF_TRTYPE_TCP,
	.sgl_support = 1 | NVME_CTRL_SGLS_OFFSET | NVME_CTRL_SGLS_TPORT,
	.listen = start_listening,
	.stop_listening = stop_listening,
	.free_queue = tcp_connection_free,
	.fetch = tcp_send_fetch,
	.respond = tcp_send_response,
	.disconnect = tcp_disconnect,
};
