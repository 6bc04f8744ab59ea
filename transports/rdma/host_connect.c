/* Makes a connection and ends it, on the control thread. */
#include <stdlib.h>
#include <string.h>

#include "core/buffer.h"
#include "core/env.h"
#include "nvme/resolve.h"
#include "transports/rdma/host_wire.h"

enum { MOST_RETRIES = 7 };
/* The statuses of a rejection on InfiniBand and RoCE. iWARP has only -ECONNREFUSED. */
enum { NOBODY_LISTENS = 8 };

static void notify(struct rdma_endpoint *endpoint, const struct rdma_cm_event *event)
{
	struct rdma_wire *wire = CONTAINER_OF(endpoint, struct rdma_wire, pair.endpoint);

	wire->news = *event;
	wire->has_news = true;
	memcpy(&wire->accepted, event->param.conn.private_data, sizeof(wire->accepted));
	if (event->event == RDMA_CM_EVENT_ESTABLISHED)
		endpoint->notify = rdma_pair_notify;
	event_signal(&wire->queue->controller->wake);
}

static int explain_silence(struct error *error)
{
	return error_set(error, -ETIMEDOUT,
			 "there is no answer; check the address, the route, and that both ends "
			 "have the same kind of RDMA");
}

static int explain_no_device(struct error *error)
{
	return error_set(error, -ENODEV,
			 "no RDMA device leads to that address; check it against the interfaces "
			 "that rdma link lists, and their routes");
}

static int explain(const struct rdma_wire *wire, struct error *error)
{
	int status = wire->news.status;

	if (wire->news.event == RDMA_CM_EVENT_REJECTED &&
	    (status == NOBODY_LISTENS || (status == -ECONNREFUSED && !wire->rejected.reason)))
		return error_set(
			error, -ECONNREFUSED,
			"the connection is refused; check that the target runs and listens "
			"for RDMA on that address and port");
	if (wire->news.event == RDMA_CM_EVENT_REJECTED)
		return error_set(error, -ECONNREFUSED,
				 "the target rejects queue %u, saying that %s (status %d)",
				 wire->queue->id,
				 rdma_rejection_to_text(le16toh(wire->rejected.reason)), status);
	if (status == -ENODEV)
		return explain_no_device(error);
	if (status == -ETIMEDOUT)
		return explain_silence(error);
	return error_set(error, -EHOSTUNREACH,
			 "the connection fails (%s, status %d); check the network",
			 rdma_event_str(wire->news.event), status);
}

/* `started` is the result of the call that begins the step. */
static int step_await(struct rdma_wire *wire, int started, enum rdma_cm_event_type outcome,
		      uint64_t deadline, struct error *error)
{
	int rc = 0;

	if (started)
		return errno == ENODEV || errno == EADDRNOTAVAIL
			       ? explain_no_device(error)
			       : rdma_explain(errno, "connect", error);
	for (wire->has_news = false; rc == 0 && !wire->has_news;)
		rc = nvme_controller_wait_await(wire->queue->controller, deadline, error);
	if (rc)
		return rc == -ETIMEDOUT ? explain_silence(error) : rc;
	return wire->news.event == outcome ? 0 : explain(wire, error);
}

static int find_route_await(struct rdma_wire *wire, uint64_t deadline, struct error *error)
{
	const struct nvme_controller *controller = wire->queue->controller;
	struct nvme_socket_address *target = controller->device, source;
	struct rdma_endpoint *endpoint = &wire->pair.endpoint;
	int patience_ms = (int)MIN(controller->options.connect_timeout_us / 1000 + 1, INT32_MAX);
	uint8_t service_type = controller->options.rdma_type_of_service;
	uint8_t ack_timeout = controller->options.rdma_ack_timeout;
	int rc;

	if ((rc = nvme_source_address(wire->queue, &source, error)) ||
	    (rc = rdma_endpoint_open(endpoint, error)))
		return rc;
	if (service_type)
		rdma_set_option(endpoint->id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &service_type, 1);
	if (ack_timeout)
		rdma_set_option(endpoint->id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT,
				&ack_timeout, 1);
	if (source.length && rdma_bind_addr(endpoint->id, (struct sockaddr *)&source.address))
		return nvme_explain_source(wire->queue, error);
	/* As soon as the device is open, so that its removal is heard even if the rest fails. */
	if (endpoint->id->verbs && (rc = rdma_device_join(endpoint, error)))
		return rc;
	if ((rc = step_await(wire,
			     rdma_resolve_addr(endpoint->id, NULL,
					       (struct sockaddr *)&target->address, patience_ms),
			     RDMA_CM_EVENT_ADDR_RESOLVED, deadline, error)) ||
	    (!endpoint->device && (rc = rdma_device_join(endpoint, error))))
		return rc;
	return step_await(wire, rdma_resolve_route(endpoint->id, patience_ms),
			  RDMA_CM_EVENT_ROUTE_RESOLVED, deadline, error);
}

static int request_await(struct rdma_wire *wire, uint64_t deadline, struct error *error)
{
	struct nvme_queue *queue = wire->queue;
	const struct rdma_request_data data = {
		.queue_id = htole16(queue->id),
		.receive_count = htole16(queue->depth + 1),
		.last_slot = htole16(queue->depth),
		.controller_id = htole16(queue->id ? queue->controller->id : 0),
	};
	struct rdma_conn_param terms = {
		.private_data = &data,
		.private_data_len = sizeof(data),
		.responder_resources = RDMA_MAX_RESP_RES,
		.flow_control = true,
		.retry_count = MOST_RETRIES,
		.rnr_retry_count = RDMA_RETRY_FOR_EVER,
	};
	int rc = step_await(wire, rdma_connect(wire->pair.endpoint.id, &terms),
			    RDMA_CM_EVENT_ESTABLISHED, deadline, error);

	if (rc)
		return rc;
	if (wire->accepted.format ||
	    le16toh(wire->accepted.receive_count) <= (queue->id ? 0 : NVME_ADMIN_RESERVE))
		return error_set(error, -EPROTO,
				 "it does not answer as an NVMe/RDMA target does; check the port");
	queue->depth = MIN(queue->depth, le16toh(wire->accepted.receive_count));
	return 0;
}

static int establish_await(struct rdma_wire *wire, struct error *error)
{
	struct nvme_queue *queue = wire->queue;
	uint64_t deadline =
		ticks_now() + ticks_from_us(queue->controller->options.connect_timeout_us);
	int rc = queue->id ? 0 : rdma_check_machine(env_buffer_bytes(), error);

	if (rc || (rc = find_route_await(wire, deadline, error)))
		return rc;
	queue->depth =
		(uint16_t)MIN(queue->depth, wire->pair.endpoint.device->limits.max_qp_wr - 1);
	if ((rc = rdma_host_prepare_keys_await(wire, error)))
		return rc;

	const struct rdma_plan plan = {
		.domain = wire->domain,
		.depth = queue->depth + 1U,
		.send_bytes = sizeof(struct nvme_command),
		.receive_bytes = sizeof(struct nvme_completion),
	};
	if ((rc = rdma_pair_open_await(&wire->pair, queue->reactor, &plan, error)))
		return rc;
	return request_await(wire, deadline, error);
}

int rdma_host_connect_await(struct nvme_queue *queue, struct error *error)
{
	struct rdma_wire *wire = calloc(1, sizeof(*wire) + queue->depth * sizeof(*wire->exchanges));
	const struct nvme_id_ctrl *identity = &queue->controller->details.identity;

	if (!wire)
		return error_no_memory(error);
	wire->queue = queue;
	wire->exchange_count = queue->depth;
	wire->pair.ops = &rdma_host_ops;
	wire->pair.endpoint.notify = notify;
	/* An admin queue's capsules hold no data, whatever an earlier connection has learnt. */
	if (queue->id && (le32toh(identity->sgls) & NVME_CTRL_SGLS_OFFSET))
		wire->capsule_data_limit = nvme_capsule_data_bytes(identity);
	STAILQ_INIT(&wire->outgoing);

	int rc = establish_await(wire, error);
	if (rc) {
		rdma_host_close_await(wire);
		free(wire);
	} else {
		queue->wire = wire;
	}
	return rc;
}

static void release_copies(void *argument)
{
	struct rdma_wire *wire = argument;

	for (uint16_t i = 0; i < wire->exchange_count; i++)
		if (wire->exchanges[i].copy)
			buffer_release(wire->exchanges[i].copy);
}

/* A pair cannot be destroyed while a window is bound to it. */
void rdma_host_close_await(struct rdma_wire *wire)
{
	rdma_pair_disconnect_await(&wire->pair, false);
	rdma_host_destroy_keys_await(wire);
	rdma_pair_close_await(&wire->pair);
	if (wire->domain && !wire->has_windows)
		ibv_dealloc_pd(wire->domain);
	rdma_endpoint_close(&wire->pair.endpoint);
	task_visit_await(wire->queue->reactor, release_copies, wire);
}
