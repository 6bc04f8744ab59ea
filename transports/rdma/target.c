/* The transport as the target sees it: its options, its listeners and its statistics. */
#include <stdlib.h>

#include "core/env.h"
#include "core/log.h"
#include "transports/rdma/connection.h"
#include "transports/rdma/rdma.h"

enum { BACKLOG = 1024, RETRY_MS = 1000, SHARED_RECEIVES = 4096 };

struct listening_id {
	struct rdma_endpoint endpoint;
	struct nvmf_port *port;
	struct timer retry; /* while its device is away */
};

static int create(struct api_nvmf_create_transport *options, struct error *error)
{
	options->has_no_srq = options->has_max_srq_depth = options->has_num_cqe = true;
	options->num_cqe = options->num_cqe > 0 ? options->num_cqe : RDMA_SPARE_ENTRIES;
	if (options->max_srq_depth == 0)
		options->max_srq_depth = SHARED_RECEIVES;

	size_t receives = (size_t)options->max_srq_depth * options->in_capsule_data_size;
	int rc = rdma_check_machine(env_buffer_bytes() + reactor_count * receives, error);
	if (rc == 0)
		rdma_spare_entries = (uint32_t)options->num_cqe;
	return rc;
}

static int explain(int code, struct error *error)
{
	switch (code) {
	case EADDRINUSE:
		return error_set(error, -code,
				 "the port is in use; stop what has it (rdma resource show cm_id "
				 "names it) or choose another port");
	case ENODEV:
	case EADDRNOTAVAIL:
		return error_set(error, -code,
				 "no RDMA device has that address; give the address of an "
				 "interface that rdma link lists");
	case EACCES:
		return error_set(
			error, -code,
			"permission is denied; a port below 1024 needs CAP_NET_BIND_SERVICE");
	default:
		return rdma_explain(code, "listen", error);
	}
}

/* On a wildcard there is no device to join, and the kernel follows all that come and go. */
static int bind_and_listen(struct listening_id *listening, struct error *error)
{
	struct rdma_endpoint *endpoint = &listening->endpoint;
	struct sockaddr_storage local;

	if (nvme_address_to_socket(&listening->port->address, &local) == 0)
		return explain(EADDRNOTAVAIL, error);

	int rc = rdma_endpoint_open(endpoint, error);
	if (rc)
		return rc;
	rdma_set_option(endpoint->id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &(int){true},
			sizeof(int));
	if (rdma_bind_addr(endpoint->id, (struct sockaddr *)&local))
		rc = explain(errno, error);
	else if (endpoint->id->verbs)
		rc = rdma_device_join(endpoint, error);
	if (rc == 0 && rdma_listen(endpoint->id, BACKLOG))
		rc = explain(errno, error);
	if (rc)
		rdma_endpoint_close(endpoint);
	return rc;
}

static void listen_again(struct timer *retry)
{
	struct listening_id *listening = CONTAINER_OF(retry, struct listening_id, retry);

	if (bind_and_listen(listening, &(struct error){0}))
		timer_arm(retry, ticks_after_ms(RETRY_MS));
	else
		log_notice("listening for NVMe/RDMA on %s again",
			   nvme_address_to_text(&listening->port->address).text);
}

static void notify(struct rdma_endpoint *endpoint, const struct rdma_cm_event *event)
{
	struct listening_id *listening = CONTAINER_OF(endpoint, struct listening_id, endpoint);

	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
		rdma_connection_start(listening->port, event);
	} else if (event->event == RDMA_CM_EVENT_DEVICE_REMOVAL ||
		   event->event == RDMA_CM_EVENT_ADDR_CHANGE) {
		log_warning("the RDMA listener on %s waits for a device to have its address again",
			    nvme_address_to_text(&listening->port->address).text);
		rdma_endpoint_close(endpoint);
		timer_arm(&listening->retry, ticks_after_ms(RETRY_MS));
	}
}

static int start_listening(struct nvmf_port *port, struct error *error)
{
	struct listening_id *listening = malloc(sizeof(*listening));

	if (!listening)
		return error_no_memory(error);
	*listening = (struct listening_id){{notify}, port, {.expired = listen_again}};

	int rc = bind_and_listen(listening, error);
	if (rc)
		free(listening);
	else
		port->listening = listening;
	return rc;
}

static void stop_listening(struct nvmf_port *port)
{
	struct listening_id *listening = port->listening;

	timer_cancel(&listening->retry);
	rdma_endpoint_close(&listening->endpoint);
	free(listening);
}

struct reading {
	const struct rdma_lane *lane;
	struct rdma_lane_counts counts;
};

static void read_here(void *argument)
{
	struct reading *reading = argument;

	reading->counts = reading->lane->counts;
}

static void report(struct reactor *reactor, struct arena *arena,
		   struct api_poll_group_transport *report)
{
	const struct rdma_device *device;
	size_t count = 0;

	LIST_FOREACH(device, &rdma_devices, link)
		count++;
	if (!(report->has_devices = ARENA_LIST(arena, &report->devices, count)))
		return;
	LIST_FOREACH(device, &rdma_devices, link) {
		struct reading reading = {device->lanes[reactor->index]};
		const struct rdma_lane_counts *counts = &reading.counts;

		if (reading.lane)
			reactor_call(reactor, read_here, &reading);
		report->devices.items[report->devices.count++] = (struct api_rdma_device_stats){
			.name = rdma_device_name(device),
			.polls = counts->polls,
			.idle_polls = counts->idle_polls,
			.completions = counts->completions,
			.requests = counts->commands,
			.total_send_wrs = counts->sends.requests,
			.send_doorbell_updates = counts->sends.doorbells,
			.total_recv_wrs = counts->receives.requests,
			.recv_doorbell_updates = counts->receives.doorbells,
		};
	}
}

const struct nvmf_transport_ops rdma_target_ops = {
	.type = NVMF_TRTYPE_RDMA,
	.sgl_support = 1 | NVME_CTRL_SGLS_KEYED | NVME_CTRL_SGLS_OFFSET,
	.create = create,
	.listen = start_listening,
	.stop_listening = stop_listening,
	.free_queue = rdma_connection_free,
	.report = report,
	.fetch = rdma_connection_fetch,
	.respond = rdma_connection_respond,
	.disconnect = rdma_connection_disconnect,
};
