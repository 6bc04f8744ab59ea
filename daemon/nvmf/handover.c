/*
 * What hosts have made, as against what the settings make. A subsystem's heirloom is followed by
 * those of its reservations, a controller's by its queues', and a queue's by its commands'.
 */
#include "nvmf/handover.h"

#include <stdlib.h>
#include <string.h>

#include "nvmf/handover_commands.h"
#include "nvmf/returning.h"
#include "nvmf/strangers.h"

void nvmf_bequeath_ports(struct heritage *heritage)
{
	const struct nvmf_port *port;

	TAILQ_FOREACH(port, &nvmf_ports, link) {
		const struct nvmf_handover_ops *handover = port->transport->ops->handover;

		if (!port->listening)
			continue;

		struct heirloom *heirloom =
			heritage_add(heritage, "port", nvmf_port_name(&port->address).text);
		heirloom_number(heirloom, "id", port->id);
		if (handover)
			heirloom_descriptor(heirloom, "socket", handover->listening_socket(port));
	}
}

static void pass_events(struct nvmf_controller *controller, struct heirloom *heirloom)
{
	struct nvmf_notices *notices = &controller->notices;

	HEIRLOOM_PASS(heirloom, "events_enabled", controller->events_enabled);
	for (size_t i = 0; i < NVMF_EVENT_COUNT; i++) {
		HEIRLOOM_PASS(heirloom, HEIRLOOM_KEY("event_pending", i),
			      controller->event_pending[i]);
		HEIRLOOM_PASS(heirloom, HEIRLOOM_KEY("event_masked", i),
			      controller->event_masked[i]);
	}
	heirloom_array(heirloom, "changed_namespaces", controller->changed_namespaces,
		       sizeof(controller->changed_namespaces));
	HEIRLOOM_PASS(heirloom, "last_notice", notices->last_number);
	HEIRLOOM_PASS(heirloom, "notices", notices->count);
	if (!heirloom_require(heirloom, "notices", notices->count <= ARRAY_SIZE(notices->kept)))
		return;
	for (size_t i = 0; i < notices->count; i++) {
		HEIRLOOM_PASS(heirloom, HEIRLOOM_KEY("notice_number", i), notices->kept[i].number);
		HEIRLOOM_PASS(heirloom, HEIRLOOM_KEY("notice_nsid", i), notices->kept[i].nsid);
		HEIRLOOM_PASS(heirloom, HEIRLOOM_KEY("notice_type", i), notices->kept[i].news);
	}
}

static void pass_features(struct nvmf_controller *controller, struct heirloom *heirloom)
{
	uint32_t count = controller->subsystem->max_namespaces;
	uint8_t masks[NVMF_NAMESPACES_MAX];

	HEIRLOOM_PASS(heirloom, "write_through", controller->write_through);
	HEIRLOOM_PASS(heirloom, "keep_alive_ms", controller->keep_alive_ms);
	for (size_t i = 0; i < NVMF_PLAIN_FEATURES; i++)
		HEIRLOOM_PASS(heirloom, HEIRLOOM_KEY("feature", i), controller->features[i]);
	for (uint32_t i = 0; i < count; i++)
		masks[i] = controller->views[i].notice_mask;
	heirloom_array(heirloom, "notice_masks", masks, count);
	for (uint32_t i = 0; i < count; i++)
		controller->views[i].notice_mask = masks[i];
}

static void pass_errors(struct nvmf_controller *controller, struct heirloom *heirloom)
{
	HEIRLOOM_PASS(heirloom, "errors", controller->error_count);
	HEIRLOOM_PASS(heirloom, "media_errors", controller->media_error_count);
	for (size_t i = 0; i < NVMF_ERRORS_KEPT && i <= controller->error_count; i++) {
		struct nvmf_error_record *record = &controller->errors[i];

		HEIRLOOM_PASS(heirloom, HEIRLOOM_KEY("error_number", i), record->number);
		HEIRLOOM_PASS(heirloom, HEIRLOOM_KEY("error_block", i), record->block);
		HEIRLOOM_PASS(heirloom, HEIRLOOM_KEY("error_nsid", i), record->nsid);
		HEIRLOOM_PASS(heirloom, HEIRLOOM_KEY("error_queue", i), record->queue_id);
		HEIRLOOM_PASS(heirloom, HEIRLOOM_KEY("error_command", i), record->command_id);
		HEIRLOOM_PASS(heirloom, HEIRLOOM_KEY("error_status", i), record->status);
	}
}

static void pass_controller(struct nvmf_controller *controller, struct heirloom *heirloom)
{
	HEIRLOOM_PASS(heirloom, "max_transfer", controller->max_transfer);
	HEIRLOOM_PASS(heirloom, "authenticates", controller->authenticates);
	HEIRLOOM_PASS(heirloom, "admitted", controller->admitted);
	HEIRLOOM_PASS(heirloom, "configuration", controller->configuration);
	HEIRLOOM_PASS(heirloom, "ready", controller->ready);
	HEIRLOOM_PASS(heirloom, "fatal", controller->fatal);
	HEIRLOOM_PASS(heirloom, "shutdown_status", controller->shutdown_status);
	heirloom_require(heirloom, "max_transfer", controller->max_transfer <= BUFFER_MAX_BYTES);
	pass_features(controller, heirloom);
	pass_events(controller, heirloom);
	pass_errors(controller, heirloom);
}

static void pass_queue(struct nvmf_queue *queue, struct heirloom *heirloom)
{
	HEIRLOOM_PASS(heirloom, "id", queue->id);
	HEIRLOOM_PASS(heirloom, "size", queue->size);
	HEIRLOOM_PASS(heirloom, "no_flow_control", queue->no_flow_control);
	nvmf_authentication_pass(queue, heirloom);
}

static bool can_pass(const struct nvmf_queue *queue)
{
	return queue->frozen && !queue->closed && !queue->draining && !queue->turned_away &&
	       !nvmf_authentication_is_under_way(queue);
}

static void bequeath_queue(struct nvmf_queue *queue, struct heritage *heritage)
{
	struct heirloom *heirloom = heritage_add(heritage, "queue", "");

	queue->is_bequeathed = true;
	heirloom_text(heirloom, "port", nvmf_port_name(&queue->port->address).text);
	heirloom_number(heirloom, "admitted", queue->admitted);
	heirloom_number(heirloom, "head", queue->head);
	pass_queue(queue, heirloom);
	queue->ops->handover->bequeath(queue, heirloom);
	nvmf_commands_bequeath(queue, heritage);
}

static void bequeath_controller(struct nvmf_controller *controller, struct heritage *heritage)
{
	struct nvmf_queue *queue = TAILQ_FIRST(&controller->queues);

	if (controller->retired || !can_pass(queue))
		return;

	struct heirloom *heirloom = heritage_add(heritage, "controller", "");
	heirloom_text(heirloom, "subsystem", controller->subsystem->nqn);
	heirloom_text(heirloom, "port", nvmf_port_name(&queue->port->address).text);
	heirloom_number(heirloom, "id", controller->id);
	heirloom_text(heirloom, "host", controller->host_nqn);
	heirloom_array(heirloom, "host_id", &controller->host_id, sizeof(controller->host_id));
	pass_controller(controller, heirloom);
	TAILQ_FOREACH(queue, &controller->queues, controller_link)
		if (can_pass(queue))
			bequeath_queue(queue, heritage);
}

static void bequeath_subsystem(const struct nvmf_subsystem *subsystem, struct heritage *heritage)
{
	struct heirloom *heirloom = heritage_add(heritage, "subsystem", subsystem->nqn);
	const struct nvmf_listener *listener;
	uint64_t ana_changes = 0;

	/* No host's count may fall. */
	TAILQ_FOREACH(listener, &subsystem->listeners, link)
		ana_changes = MAX(ana_changes, listener->ana_changes);
	heirloom_number(heirloom, "ana_changes", subsystem->ana_changes + ana_changes);
	heirloom_number(heirloom, "last_controller_id", subsystem->last_controller_id);
	nvmf_returning_bequeath(subsystem, heirloom);
	nvmf_reservations_bequeath(subsystem, heritage);
}

/* The discovery log then lacks it for a while. */
static bool any_port_closes(void)
{
	const struct nvmf_port *port;

	TAILQ_FOREACH(port, &nvmf_ports, link)
		if (port->listening && !port->transport->ops->handover)
			return true;
	return false;
}

void nvmf_bequeath(struct heritage *heritage)
{
	const struct nvmf_subsystem *subsystem;
	struct nvmf_controller *controller;
	const struct nvmf_port *port;
	struct nvmf_queue *queue;

	heirloom_number(heritage_add(heritage, "target", "nvmf"), "generation",
			nvmf_discovery_generation + any_port_closes());
	TAILQ_FOREACH(port, &nvmf_ports, link)
		TAILQ_FOREACH(queue, &port->queues, port_link)
			if (!queue->controller && can_pass(queue))
				bequeath_queue(queue, heritage);
	TAILQ_FOREACH(subsystem, &nvmf_subsystems, link) {
		bequeath_subsystem(subsystem, heritage);
		TAILQ_FOREACH(controller, &subsystem->controllers, link)
			bequeath_controller(controller, heritage);
	}
}

/* A queue that has yet to be given its commands. */
struct arrival {
	struct nvmf_queue *queue;
	struct heirloom *heirloom;
};

struct arrivals {
	struct arrival *items;
	size_t count;
	bool lacks_memory;
};

static struct nvmf_port *port_named_in(struct heirloom *heirloom)
{
	const char *name = heirloom_text(heirloom, "port", NULL);
	struct nvmf_port *port;

	TAILQ_FOREACH(port, &nvmf_ports, link)
		if (port->transport->ops->handover &&
		    strcmp(nvmf_port_name(&port->address).text, name) == 0)
			return port;
	heirloom_require(heirloom, "port", false);
	return NULL;
}

static void inherit_queue(struct nvmf_controller *controller, struct nvmf_port *port,
			  struct heirloom *heirloom, struct arrivals *arrivals)
{
	struct nvmf_queue *queue = port->transport->ops->handover->inherit(port, heirloom);

	if (!queue) {
		arrivals->lacks_memory = true;
		return;
	}
	queue->frozen = true;
	pass_queue(queue, heirloom);
	if (!heirloom_require(heirloom, "size",
			      controller ? queue->size > 1 &&
						   !queue->id == TAILQ_EMPTY(&controller->queues)
					 : !queue->size && !queue->id))
		return;
	if (controller) {
		struct nvmf_request *requests =
			reallocarray(NULL, queue->size - 1, sizeof(*requests));

		if (!requests) {
			arrivals->lacks_memory = true;
			return;
		}
		nvmf_controller_add_queue(controller, queue, requests);
		if (heirloom_number(heirloom, "admitted", false))
			nvmf_stranger_admit(queue);
	}
	arrivals->items[arrivals->count++] = (struct arrival){queue, heirloom};
}

static void inherit_controller(struct heirloom *heirloom, struct arrivals *arrivals)
{
	struct nvmf_subsystem *subsystem =
		nvmf_subsystem_look_up(heirloom_text(heirloom, "subsystem", NULL));
	struct nvmf_port *port = port_named_in(heirloom);
	struct uuid host_id;
	uint16_t id = 0;

	if (!subsystem || !port ||
	    !(subsystem->is_discovery || nvmf_listener_on(subsystem, port)) ||
	    !heirloom_next_part(heirloom, "queue", NULL)) {
		heirloom_require(heirloom, "subsystem", false);
		return;
	}
	HEIRLOOM_PASS(heirloom, "id", id);
	heirloom_array(heirloom, "host_id", &host_id, sizeof(host_id));

	struct nvmf_controller *controller = nvmf_controller_create(
		subsystem, port, id, heirloom_text(heirloom, "host", NULL), host_id);
	if (!controller) {
		arrivals->lacks_memory = true;
		return;
	}
	pass_controller(controller, heirloom);
	for (struct heirloom *each = NULL; (each = heirloom_next_part(heirloom, "queue", each));)
		inherit_queue(controller, port, each, arrivals);
}

static void settle_in_here(void *argument)
{
	struct arrivals *arrivals = argument;

	for (size_t i = 0; i < arrivals->count; i++) {
		struct nvmf_queue *queue = arrivals->items[i].queue;
		struct heirloom *heirloom = arrivals->items[i].heirloom;

		if (queue->reactor != this_reactor || queue->closed)
			continue;
		nvmf_queue_open(queue);
		if (queue->controller)
			nvmf_queue_note_connected(queue);
		if (!queue->is_stranger)
			nvmf_queue_note_admitted(queue);
		HEIRLOOM_PASS(heirloom, "head", queue->head);
		if (!nvmf_commands_inherit(queue, heirloom) ||
		    !queue->ops->handover->inherit_partial_transfers(queue, heirloom))
			arrivals->lacks_memory = true;
	}
}

static int inherit_subsystems(struct heritage *heritage, struct error *error)
{
	int rc = 0;

	for (struct heirloom *each = NULL;
	     rc == 0 && (each = heritage_next(heritage, "subsystem", each));) {
		struct nvmf_subsystem *subsystem = nvmf_subsystem_look_up(each->name);

		if (!subsystem) {
			heirloom_require(each, "name", false);
			break;
		}
		HEIRLOOM_PASS(each, "ana_changes", subsystem->ana_changes);
		HEIRLOOM_PASS(each, "last_controller_id", subsystem->last_controller_id);
		if ((rc = nvmf_returning_inherit(subsystem, each, error)) == 0)
			rc = nvmf_reservations_inherit(subsystem, each, error);
	}
	return rc;
}

int nvmf_inherit(struct heritage *heritage, struct error *error)
{
	struct heirloom *target = heritage_find(heritage, "target", "nvmf");
	struct arrivals arrivals = {calloc(heritage->count + 1, sizeof(*arrivals.items))};
	struct heirloom *each = NULL;
	struct nvmf_port *port;

	nvmf_is_paused = true;
	if (!arrivals.items)
		return error_no_memory(error);
	while ((each = heritage_next(heritage, "controller", each)))
		inherit_controller(each, &arrivals);
	/* Those that have sent no Connect come before any controller. */
	while ((each = heritage_next(heritage, "queue", each)) && !heirloom_number(each, "size", 0))
		if ((port = port_named_in(each)))
			inherit_queue(NULL, port, each, &arrivals);
	/* One at a time, since the heritage is for one thread. */
	for (unsigned int i = 0; i < reactor_count; i++)
		reactor_call(&reactors[i], settle_in_here, &arrivals);
	free(arrivals.items);
	if (target)
		HEIRLOOM_PASS(target, "generation", nvmf_discovery_generation);

	int rc = heritage_check(heritage, error);
	if (rc == 0)
		rc = arrivals.lacks_memory ? error_no_memory(error)
					   : inherit_subsystems(heritage, error);
	return rc ? rc : heritage_check(heritage, error);
}
