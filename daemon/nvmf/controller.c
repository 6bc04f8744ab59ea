/* A controller's life: it gains queues, is retired, and is freed when the last has gone. */
#include "nvmf/request.h"

#include <stdlib.h>
#include <string.h>

#include "core/log.h"

struct nvmf_controller *nvmf_controller_create(struct nvmf_subsystem *subsystem,
					       const struct nvmf_port *port, uint16_t id,
					       const char *host_nqn, struct uuid host_id)
{
	size_t view_bytes = subsystem->max_namespaces * sizeof(struct nvmf_view);
	struct nvmf_controller *controller = calloc(1, sizeof(*controller) + view_bytes);

	if (!controller)
		return NULL;
	controller->subsystem = subsystem;
	controller->transport = port->transport;
	controller->listener = nvmf_listener_on(subsystem, port);
	controller->ana_states = subsystem->ana_reporting ? controller->listener->ana_states : NULL;
	controller->id = id;
	controller->host_id = host_id;
	memcpy(controller->host_nqn, host_nqn, strnlen(host_nqn, NVME_NQN_MAX));
	controller->registrant = uuid_is_set(host_id)
					 ? host_id
					 : uuid_derive((struct uuid){0}, controller->host_nqn);
	TAILQ_INIT(&controller->queues);
	nvmf_views_open(controller);

	subsystem->references++;
	if (controller->listener)
		controller->listener->references++;
	TAILQ_INSERT_TAIL(&subsystem->controllers, controller, link);
	return controller;
}

void nvmf_controller_add_queue(struct nvmf_controller *controller, struct nvmf_queue *queue,
			       struct nvmf_request *more_requests)
{
	queue->controller = controller;
	queue->more_requests = more_requests;
	queue->capsule_data_limit = queue->id ? controller->transport->options.in_capsule_data_size
					      : NVMF_ADMIN_CAPSULE_DATA_BYTES;
	controller->io_queue_count += queue->id != 0;
	TAILQ_INSERT_TAIL(&controller->queues, queue, controller_link);
	nvmf_placement_connected(queue);
}

void nvmf_controller_retire(struct nvmf_controller *controller)
{
	struct nvmf_queue *queue;

	if (controller->retired)
		return;
	controller->retired = true;
	TAILQ_FOREACH(queue, &controller->queues, controller_link)
		nvmf_queue_disconnect(queue);
	nvmf_events_reset(controller);
	nvmf_shutdown_abandon(controller);
	if (controller->admitted && !controller->subsystem->is_discovery)
		log_info("host %s has left controller %u of %s", controller->host_nqn,
			 controller->id, controller->subsystem->nqn);
}

void nvmf_controller_forget_queue(struct nvmf_queue *queue)
{
	struct nvmf_controller *controller = queue->controller;

	TAILQ_REMOVE(&controller->queues, queue, controller_link);
	controller->io_queue_count -= queue->id != 0;
	nvmf_traffic_add(&controller->past_traffic, &queue->traffic);
	nvmf_controller_free_if_unused(controller);
}

void nvmf_controller_free_if_unused(struct nvmf_controller *controller)
{
	if (!TAILQ_EMPTY(&controller->queues) || controller->shutdown)
		return;
	TAILQ_REMOVE(&controller->subsystem->controllers, controller, link);
	nvmf_traffic_bequeath(controller);
	if (controller->listener)
		nvmf_listener_unref(controller->listener);
	nvmf_subsystem_unref(controller->subsystem);
	free(controller);
	event_signal(&nvmf_queue_gone);
}
