/* Transports, and the ports that they listen on. */
#include "nvmf/request.h"

#include <stdlib.h>
#include <string.h>

#include "core/log.h"

enum { TRANSPORTS_MAX = NVMF_TRTYPE_TCP + 1, PORTS_MAX = 16384, DRAIN_MS = 5000 };

static struct nvmf_transport transports[TRANSPORTS_MAX];
struct nvmf_port_list nvmf_ports = TAILQ_HEAD_INITIALIZER(nvmf_ports);

void nvmf_transport_register(const struct nvmf_transport_ops *ops)
{
	assert(ops->type < ARRAY_SIZE(transports));
	transports[ops->type].ops = ops;
}

int nvmf_transport_create(const struct api_nvmf_create_transport *params, struct error *error)
{
	struct nvmf_transport *transport = &transports[nvme_transport_from_name(params->trtype)];
	struct api_nvmf_create_transport *options = &transport->options;

	if (!transport->ops)
		return error_set(error, -EINVAL, "Invalid transport type '%.40s'; use TCP or RDMA",
				 params->trtype);
	if (transport->created)
		return error_set(error, -EEXIST, "Transport type '%s' already exists",
				 options->trtype);
	*options = *params;
	options->trtype = nvme_transport_name(transport->ops->type);
	if (params->has_max_qpairs_per_ctrlr)
		options->max_io_qpairs_per_ctrlr = params->max_qpairs_per_ctrlr - 1;
	options->has_max_qpairs_per_ctrlr = false;
	options->in_capsule_data_size =
		MIN(params->in_capsule_data_size, params->max_io_size) & ~15U;
	options->kas = MAX(params->kas, 1);
	options->has_no_srq = options->has_max_srq_depth = options->has_num_cqe = false;

	int rc = transport->ops->create ? transport->ops->create(options, error) : 0;
	if ((transport->created = rc == 0))
		api_emit_nvmf_create_transport(
			SETTING_KEEP(setting_key(SETTING_TRANSPORT, options->trtype)), options);
	return rc;
}

void nvmf_transports_report_stats(struct reactor *reactor, struct arena *arena,
				  struct api_poll_group_transport_list *report)
{
	if (!ARENA_LIST(arena, report, TRANSPORTS_MAX))
		return;
	for (size_t type = 0; type < ARRAY_SIZE(transports); type++) {
		const struct nvmf_transport *transport = &transports[type];
		struct api_poll_group_transport *item = &report->items[report->count];

		if (!transport->created)
			continue;
		report->count++;
		item->trtype = transport->options.trtype;
		if (transport->ops->report)
			transport->ops->report(reactor, arena, item);
	}
}

static int report_missing(const char *name, struct error *error)
{
	return error_set(
		error, -ENODEV,
		"the transport '%.40s' has not been created; call nvmf_create_transport first",
		name);
}

int nvmf_transports_report(const char *name, struct arena *arena,
			   struct api_nvmf_create_transport_list *report, struct error *error)
{
	if (!ARENA_LIST(arena, report, TRANSPORTS_MAX))
		return error_no_memory(error);
	for (enum nvmf_trtype type = 0; type < ARRAY_SIZE(transports); type++)
		if (transports[type].created && (!name || nvme_transport_from_name(name) == type))
			report->items[report->count++] = transports[type].options;
	return name && report->count == 0 ? report_missing(name, error) : 0;
}

void nvmf_transports_describe(struct api_sink *sink)
{
	for (size_t type = 0; type < ARRAY_SIZE(transports); type++)
		if (transports[type].created)
			api_emit_nvmf_create_transport(sink, &transports[type].options);
}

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

static int open_port(const struct nvme_address *address, struct nvmf_port **opened,
		     struct error *error)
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
	*port = (struct nvmf_port){&transports[address->transport], *address, .id = id,
				   .listener_count = 1};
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
	if (!transports[address->transport].created)
		return report_missing(nvme_transport_name(address->transport), error);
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
	return open_port(address, port, error);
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
