/* The addresses that are listened on, which subsystems share. */
#include "nvmf/request.h"

#include <stdlib.h>
#include <string.h>

#include "core/log.h"

enum { PORTS_MAX = 16384, DRAIN_MS = 5000 };

struct nvmf_port_list nvmf_ports = TAILQ_HEAD_INITIALIZER(nvmf_ports);

struct nvmf_port_name nvmf_port_name(const struct nvme_address *address)
{
	struct nvmf_port_name name;

	snprintf(name.text, sizeof(name.text), "%s,%s", nvme_transport_name(address->transport),
		 nvme_address_to_text(address).text);
	return name;
}

static int start_listening(struct nvmf_port *port, struct heirloom *heirloom, struct error *error)
{
	const struct nvmf_transport_ops *ops = port->transport->ops;

	if (heirloom && ops->handover)
		return ops->handover->listen_on(port, heirloom_descriptor(heirloom, "socket", -1),
						error);
	if (setting_defer())
		return error_set(error, -EAGAIN, "the daemon before this one still listens there");

	int rc = ops->listen(port, error);
	if (rc == 0)
		log_notice("listening for NVMe/%s on %s", port->transport->options.trtype,
			   nvme_address_to_text(&port->address).text);
	return rc;
}

static int open_port(const struct nvmf_transport *transport, const struct nvme_address *address,
		     struct nvmf_port **opened, struct error *error)
{
	struct heirloom *heirloom = inherited("port", nvmf_port_name(address).text);
	struct nvmf_port *successor;
	uint16_t id = 0;

	if (heirloom)
		HEIRLOOM_PASS(heirloom, "id", id);
	id = MAX(id, 1);
	TAILQ_FOREACH(successor, &nvmf_ports, link) {
		if (successor->id > id)
			break;
		id += successor->id == id;
	}
	if (id > PORTS_MAX)
		return error_set(error, -ENOSPC, "%d ports are open, which is the limit; share one",
				 PORTS_MAX);

	struct nvmf_port *port = malloc(sizeof(*port));
	if (!port)
		return error_no_memory(error);
	*port = (struct nvmf_port){transport, *address, .id = id, .listener_count = 1};
	TAILQ_INIT(&port->queues);

	int rc = start_listening(port, heirloom, error);
	if (rc) {
		free(port);
		return rc;
	}
	if (successor)
		TAILQ_INSERT_BEFORE(successor, port, link);
	else
		TAILQ_INSERT_TAIL(&nvmf_ports, port, link);
	*opened = port;
	return 0;
}

static bool overlap(const struct nvme_address *a, const struct nvme_address *b)
{
	return a->transport == b->transport && a->family == b->family &&
	       strcmp(a->service, b->service) == 0 &&
	       (nvme_address_is_wildcard(a) || nvme_address_is_wildcard(b));
}

int nvmf_port_join(const struct nvme_address *address, struct nvmf_port **port, struct error *error)
{
	const struct nvmf_transport *transport;
	int rc = nvmf_transport_find(address->transport, &transport, error);

	if (rc)
		return rc;
	TAILQ_FOREACH(*port, &nvmf_ports, link) {
		if (!(*port)->listening)
			continue;
		if (nvme_address_equal(&(*port)->address, address)) {
			(*port)->listener_count++;
			return 0;
		}
		if (overlap(&(*port)->address, address))
			return error_set(
				error, -EADDRINUSE,
				"the port is in use by this daemon's listener on %s; give that "
				"address, or another port",
				nvme_address_to_text(&(*port)->address).text);
	}
	return open_port(transport, address, port, error);
}

/* Where no one has asked for TLS, strangers do not reach its code. */
enum nvmf_tls_use nvmf_port_tls_use(const struct nvmf_port *port)
{
	if (port->secure_listener_count == port->listener_count)
		return NVMF_TLS_REQUIRED;
	return port->secure_listener_count || nvmf_any_host_has_psk() ? NVMF_TLS_OPTIONAL
								      : NVMF_TLS_UNUSED;
}

void nvmf_port_stop_listening(struct nvmf_port *port)
{
	if (port->listening)
		port->transport->ops->stop_listening(port);
	port->listening = NULL;
}

static void free_if_unused(struct nvmf_port *port)
{
	if (port->listener_count || !TAILQ_EMPTY(&port->queues))
		return;
	TAILQ_REMOVE(&nvmf_ports, port, link);
	free(port);
}

void nvmf_port_leave(struct nvmf_port *port)
{
	struct nvmf_queue *queue;

	if (--port->listener_count)
		return;
	nvmf_port_stop_listening(port);
	TAILQ_FOREACH(queue, &port->queues, port_link)
		nvmf_queue_disconnect(queue);
	free_if_unused(port);
}

void nvmf_port_forget_queue(struct nvmf_queue *queue)
{
	TAILQ_REMOVE(&queue->port->queues, queue, port_link);
	free_if_unused(queue->port);
}

static bool any_io_queue(void)
{
	const struct nvmf_port *port;
	const struct nvmf_queue *queue;

	TAILQ_FOREACH(port, &nvmf_ports, link)
		TAILQ_FOREACH(queue, &port->queues, port_link)
			if (queue->id)
				return true;
	return false;
}

void nvmf_ports_drain_await(void)
{
	uint64_t deadline = ticks_after_ms(DRAIN_MS);
	struct nvmf_port *port;
	struct nvmf_queue *queue;

	TAILQ_FOREACH(port, &nvmf_ports, link) {
		nvmf_port_stop_listening(port);
		TAILQ_FOREACH(queue, &port->queues, port_link) {
			if (queue->id)
				nvmf_queue_drain(queue);
			else if (queue->is_stranger)
				nvmf_queue_disconnect(queue);
		}
	}
	while (any_io_queue()) {
		if (event_until_await(&nvmf_queue_gone, deadline)) {
			log_warning("commands are unfinished after %d s, and are aborted",
				    DRAIN_MS / 1000);
			break;
		}
	}
}

void nvmf_ports_gone_await(void)
{
	while (!TAILQ_EMPTY(&nvmf_ports))
		event_await(&nvmf_queue_gone);
}
