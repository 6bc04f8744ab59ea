/* One task sees each connection from its request to the end of its queue pair. */
#include "transports/rdma/connection.h"

#include <stdlib.h>
#include <string.h>

#include "core/log.h"
#include "core/network.h"

/* About what the card and the pair keep for each command. */
enum { SLOT_BYTES = 512 };
/* 0.64 ms. Left alone, a host that finds the shared receives used up would pause for 655 ms. */
enum { RECEIVER_NOT_READY_TIMER = 12 };

static void reject(struct rdma_cm_id *id, enum rdma_rejection reason, const char *why)
{
	const struct rdma_reject_data data = {.reason = htole16(reason)};
	struct nvme_address peer =
		nvme_address_from_socket(NVMF_TRTYPE_RDMA, &id->route.addr.dst_storage);

	log_warning("%s is refused: %s", nvme_address_to_text(&peer).text, why);
	rdma_reject(id, &data, sizeof(data));
}

static enum rdma_rejection judge(struct rdma_connection *connection, const struct nvmf_port *port,
				 const struct rdma_conn_param *terms)
{
	const struct api_nvmf_create_transport *options = &port->transport->options;
	const struct rdma_device *device = connection->pair.endpoint.device;
	struct rdma_request_data data;

	if (terms->private_data_len < sizeof(data))
		return RDMA_BAD_LENGTH;
	memcpy(&data, terms->private_data, sizeof(data));

	uint16_t id = le16toh(data.queue_id), last_slot = le16toh(data.last_slot);
	if (data.format)
		return RDMA_BAD_FORMAT;
	if (id > options->max_io_qpairs_per_ctrlr)
		return RDMA_BAD_QUEUE_ID;
	if (last_slot == 0 || last_slot >= device->limits.max_qp_wr ||
	    last_slot >= (id ? options->max_queue_depth : options->max_aq_depth))
		return RDMA_BAD_SEND_QUEUE_SIZE;
	if (le16toh(data.receive_count) < last_slot)
		return RDMA_BAD_RECEIVE_QUEUE_SIZE;
	/* The first version of iWARP's handshake does not carry the number. */
	if (terms->initiator_depth == 0 && !device->traits.is_iwarp)
		return RDMA_BAD_INBOUND_READS;
	connection->read_limit =
		(uint8_t)MAX(MIN(terms->initiator_depth, device->limits.max_qp_init_rd_atom), 1);
	connection->queue.announced_id = id;
	connection->queue.announced_size = last_slot + 1;
	connection->queue.reserved_bytes =
		connection->queue.announced_size *
		(SLOT_BYTES + (options->no_srq || !device->traits.can_share
				       ? (size_t)options->in_capsule_data_size
				       : 0));
	return RDMA_ACCEPTABLE;
}

static void open_here(void *queue)
{
	nvmf_queue_open(queue);
}

static void start_here(void *argument)
{
	struct rdma_connection *connection = argument;

	if (connection->queue.closed)
		return;
	if (connection->queue.announced_id == 0)
		rdma_connection_start_probing(connection);
	rdma_pair_start(&connection->pair);
}

static void release_here(void *queue)
{
	nvmf_queue_release_wire(queue);
}

static int accept_await(struct rdma_connection *connection, struct error *error)
{
	const struct api_nvmf_create_transport *options =
		&connection->queue.port->transport->options;
	struct rdma_pair *pair = &connection->pair;
	const struct rdma_plan plan = {
		.domain = pair->endpoint.device->domain,
		.depth = connection->queue.announced_size,
		.send_bytes = sizeof(struct nvme_completion),
		.receive_bytes = sizeof(struct nvme_command),
		.data_bytes = options->in_capsule_data_size,
		.shared_receives = options->no_srq ? 0 : options->max_srq_depth,
	};
	const struct rdma_accept_data data = {.receive_count = htole16((uint16_t)plan.depth)};
	struct rdma_conn_param terms = {
		.private_data = &data,
		.private_data_len = sizeof(data),
		.initiator_depth = connection->read_limit,
		.flow_control = true,
		.rnr_retry_count = RDMA_RETRY_FOR_EVER,
	};
	int rc = rdma_pair_open_await(pair, connection->queue.reactor, &plan, error);

	if (rc)
		return rc;
	task_visit_await(connection->queue.reactor, start_here, connection);
	if (connection->is_closed || connection->queue.leaving)
		return error_set(error, -ECANCELED, "its listener or its device has gone");
	if (rdma_accept(pair->endpoint.id, &terms))
		return rdma_explain(errno, "accept it", error);
	/* It also takes back the remote access that the connection manager allows every pair. */
	if (!pair->endpoint.device->traits.is_iwarp)
		ibv_modify_qp(pair->qp,
			      &(struct ibv_qp_attr){.qp_state = IBV_QPS_RTS,
						    .min_rnr_timer = RECEIVER_NOT_READY_TIMER},
			      IBV_QP_STATE | IBV_QP_MIN_RNR_TIMER | IBV_QP_ACCESS_FLAGS);
	return 0;
}

static void disconnect_here(void *argument)
{
	struct nvmf_queue *queue = argument;

	if (!queue->closed)
		rdma_connection_disconnect(queue, false);
}

static void on_closed(struct message *message)
{
	struct rdma_connection *connection = CONTAINER_OF(message, struct rdma_connection, closed);

	connection->is_closed = true;
	event_signal(&connection->has_closed);
}

struct arrival {
	struct rdma_connection *connection;
	struct nvmf_port *port;
};

static void live(void *argument)
{
	const struct arrival arrival = *(const struct arrival *)argument;
	struct rdma_connection *connection = arrival.connection;
	struct nvmf_queue *queue = &connection->queue;
	struct rdma_pair *pair = &connection->pair;
	const struct rdma_addr *ends = &pair->endpoint.id->route.addr;
	struct error error;

	queue->local = nvme_address_from_socket(NVMF_TRTYPE_RDMA, &ends->src_storage);
	queue->peer = nvme_address_from_socket(NVMF_TRTYPE_RDMA, &ends->dst_storage);
	nvmf_queue_accept(queue, arrival.port, network_numa_node(&ends->src_storage));
	task_visit_await(queue->reactor, open_here, queue);
	if (accept_await(connection, &error)) {
		reject(pair->endpoint.id, RDMA_NO_RESOURCES, error.text);
		task_visit_await(queue->reactor, disconnect_here, queue);
	}
	while (!connection->is_closed)
		event_await(&connection->has_closed);
	rdma_pair_disconnect_await(pair, connection->lingers);
	rdma_pair_close_await(pair);
	rdma_endpoint_close(&pair->endpoint);
	task_visit_await(queue->reactor, release_here, queue);
}

void rdma_connection_start(struct nvmf_port *port, const struct rdma_cm_event *request)
{
	struct rdma_connection *connection = calloc(1, sizeof(*connection));
	enum rdma_rejection reason = RDMA_NO_RESOURCES;
	struct error error;

	if (!connection) {
		reject(request->id, reason, "memory has run out");
		rdma_destroy_id(request->id);
		return;
	}
	connection->pair.ops = &rdma_connection_ops;
	connection->pair.endpoint.notify = rdma_pair_notify;
	connection->queue.sends_later = true;
	connection->closed.run = on_closed;
	TAILQ_INIT(&connection->to_fetch);
	TAILQ_INIT(&connection->to_answer);
	rdma_endpoint_adopt(&connection->pair.endpoint, request->id);
	if (rdma_device_join(&connection->pair.endpoint, &error))
		reject(request->id, reason, error.text);
	else if ((reason = judge(connection, port, &request->param.conn)))
		reject(request->id, reason, rdma_rejection_to_text(reason));
	else if (task_start_service(live, &(struct arrival){connection, port}))
		reject(request->id, RDMA_NO_RESOURCES, "memory has run out");
	else
		return;
	rdma_endpoint_close(&connection->pair.endpoint);
	free(connection);
}

void rdma_connection_free(struct nvmf_queue *queue)
{
	free(rdma_connection_of(queue));
}
