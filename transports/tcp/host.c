#include "transports/tcp/host.h"

#include <stdlib.h>
#include <unistd.h>

#include "nvme/resolve.h"
#include "transports/socket/socket.h"
#include "transports/tcp/host_wire.h"

ssize_t tcp_host_write(struct tcp_wire *wire, struct iovec *pieces, size_t count)
{
	return wire->tls ? socket_taken(tls_write(wire->tls, pieces, count))
			 : socket_send(wire->watch.fd, pieces, count, 0);
}

ssize_t tcp_host_read(struct tcp_wire *wire, struct iovec *into, size_t count)
{
	if (wire->tls)
		return tls_read(wire->tls, into, count);
	return count > 1 ? readv(wire->watch.fd, into, (int)count)
			 : recv(wire->watch.fd, into->iov_base, into->iov_len, 0);
}

void tcp_host_note_break(struct tcp_wire *wire)
{
	wire->queue->fell_silent = errno != ECONNRESET && errno != EPIPE;
	nvme_queue_fault(wire->queue, "the connection is broken (%m)");
}

static void on_ready(struct watch *watch, uint32_t events)
{
	struct tcp_wire *wire = CONTAINER_OF(watch, struct tcp_wire, watch);

	if (events & ~EPOLLOUT)
		tcp_host_receive(wire);
	if (UNLIKELY(events & EPOLLOUT) && nvme_queue_is_running(wire->queue))
		deferred_schedule(&wire->flush);
}

static void flush(struct deferred *deferred)
{
	tcp_host_flush(CONTAINER_OF(deferred, struct tcp_wire, flush));
}

static void start(struct nvme_queue *queue)
{
	struct tcp_wire *wire = queue->wire;

	wire->watch.ready = on_ready;
	wire->flush.run = flush;
	STAILQ_INIT(&wire->outgoing);

	int rc = watch_start(&wire->watch, EPOLLIN);
	if (rc)
		nvme_queue_fault(queue, "its socket cannot be watched (%s)", strerror(-rc));
}

static bool stop(struct nvme_queue *queue)
{
	struct tcp_wire *wire = queue->wire;

	deferred_cancel(&wire->flush);
	watch_stop(&wire->watch);
	/*
	 * A write that is given up here must not reach the target when the network heals, and a
	 * fixed port must be free for the next connection.
	 */
	if (queue->id ? queue->in_flight : *queue->controller->details.location.hostsvcid)
		socket_reset_on_close(wire->watch.fd);
	else if (wire->tls)
		tls_say_goodbye(wire->tls);
	close(wire->watch.fd);
	return true;
}

static void poll_wire(struct nvme_queue *queue)
{
	tcp_host_flush(queue->wire);
	if (nvme_queue_is_running(queue))
		tcp_host_receive(queue->wire);
}

static void free_wire(struct nvme_queue *queue)
{
	tls_free(((struct tcp_wire *)queue->wire)->tls);
	free(queue->wire);
}

const struct nvme_transport tcp_host_transport = {
	.name = "TCP",
	.fabric = true,
	.has_tls = true,
	.normalize = nvme_location_normalize_ip,
	.open_await = nvme_resolve_await,
	.close_await = nvme_forget_resolved_await,
	.connect_await = tcp_host_connect_await,
	.free_wire = free_wire,
	.start = start,
	.stop = stop,
	.submit = tcp_host_submit,
	.poll = poll_wire,
};
