/* Attaching, resetting and detaching a controller. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/log.h"
#include "nvme/transport.h"

const struct nvme_options nvme_default_options = {
	.io_timeout_us = 30000000,
	.admin_timeout_us = 60000000,
	.on_timeout = NVME_ABORT_THEN_RESET,
	.connect_timeout_us = 10000000,
	.keep_alive_ms = 10000,
	.longest_backoff_ms = 2000,
	.write_holdoff_ms = 1000,
	.io_queues = REACTORS_MAX + 1,
};

void nvme_controller_changed(struct nvme_controller *controller)
{
	event_signal(&controller->wake);
	if (controller->options.changed && controller->attempts_ended && !controller->leaving)
		controller->options.changed(controller->options.context);
}

void nvme_controller_fault(struct nvme_controller *controller, const char *format, ...)
{
	struct nvme_queue *queue;
	va_list arguments;

	if (controller->faulted)
		return;
	va_start(arguments, format);
	vsnprintf(controller->fault.text, sizeof(controller->fault.text), format, arguments);
	va_end(arguments);
	controller->faulted = true;
	if (controller->state == NVME_READY)
		controller->state = NVME_RESETTING;
	nvme_queue_interrupt(controller->admin);
	TAILQ_FOREACH(queue, &controller->io_queues, link)
		nvme_queue_interrupt(queue);
	nvme_controller_changed(controller);
}

void nvme_controller_lose(struct nvme_controller *controller, const char *cause)
{
	if (controller->state == NVME_LOST)
		return;
	if (controller->attempts_ended && !controller->leaving)
		log_error("NVMe controller %s is lost: %s",
			  nvme_location_to_text(&controller->details.location).text, cause);
	controller->state = NVME_LOST;
	controller->faulted = false;
	nvme_controller_fault(controller, "%s", cause);
}

void nvme_give_up(struct nvme_controller *controller)
{
	struct error cause = controller->fault;

	controller->fell_silent |= !controller->faulted;
	if (controller->state == NVME_READY)
		error_set(&cause, 0, "it was given up");
	else
		error_prefix(&cause, 0, "it was given up while down: ");
	nvme_controller_lose(controller, cause.text);
}

static void give_up_now(struct timer *timer)
{
	nvme_give_up(CONTAINER_OF(timer, struct nvme_controller, give_up_timer));
}

int nvme_controller_wait_await(struct nvme_controller *controller, uint64_t deadline,
			       struct error *error)
{
	int rc = controller->faulted ? 0 : event_until_await(&controller->wake, deadline);

	if (controller->faulted)
		return error_set(error, -ECANCELED, "%s", controller->fault.text);
	return rc == -ECANCELED ? error_set(error, rc, "the wait for it was cancelled") : rc;
}

static void destroy(struct nvme_controller *controller)
{
	nvme_namespaces_free(controller);
	free(controller->admin);
	free(controller);
}

static int start_await(struct nvme_controller *controller, struct error *error)
{
	int rc = controller->transport->open_await(controller, error);

	if (rc)
		return rc;
	rc = nvme_bring_up_await(controller, error);
	if (rc && controller->options.keep_trying && controller->transport->fabric) {
		controller->fault = *error;
		controller->faulted = true;
		controller->state = NVME_RECONNECTING;
		rc = 0;
	}
	if (rc == 0) {
		controller->attempts_begun = controller->attempts_ended = 1;
		controller->users = 1;
		if (task_start_service(nvme_supervise, controller) == 0)
			return 0;
		controller->leaving = true;
		nvme_tear_down_await(controller);
		rc = error_no_memory(error);
	}
	controller->transport->close_await(controller);
	return rc;
}

int nvme_attach_await(const struct nvme_location *location, const struct nvme_options *options,
		      struct nvme_controller **attached, struct error *error)
{
	struct nvme_location normal = *location;
	const struct nvme_transport *transport;
	int rc = nvme_location_normalize(&normal, error);

	assert(on_control_thread());
	if (rc || (rc = nvme_transport_find(normal.trtype, &transport, error)))
		return rc;
	if (transport->fabric && !*normal.subnqn)
		return error_set(error, -EINVAL, "subnqn is missing; name the subsystem at %s",
				 normal.traddr);
	if (options->psk && !transport->has_tls)
		return error_set(error, -EINVAL, "%s has no TLS; leave out psk", transport->name);
	if ((options->dhchap_key || options->dhchap_ctrlr_key) && !transport->fabric)
		return error_set(error, -EINVAL, "an SSD on PCIe takes no keys");

	struct nvme_controller *controller = calloc(1, sizeof(*controller));
	if (!controller)
		return error_no_memory(error);
	controller->transport = transport;
	controller->options = *options;
	controller->options.io_queues = MIN(MAX(options->io_queues, 1), UINT16_MAX);
	controller->options.longest_backoff_ms = MAX(options->longest_backoff_ms, 1);
	if (!options->connect_timeout_us)
		controller->options.connect_timeout_us = nvme_default_options.connect_timeout_us;
	controller->details.location = normal;
	controller->details.numa_node = -1;
	controller->details.io_queues = controller->options.io_queues;
	controller->state = NVME_RESETTING;
	controller->give_up_timer.expired = give_up_now;
	TAILQ_INIT(&controller->io_queues);
	controller->admin = nvme_queue_create(controller, &control_reactor, NVME_ADMIN_DEPTH,
					      options->admin_timeout_us);
	rc = controller->admin ? start_await(controller, error) : error_no_memory(error);
	if (rc) {
		destroy(controller);
		return error_prefix(error, rc,
				    "cannot attach %s: ", nvme_location_to_text(&normal).text);
	}
	*attached = controller;
	return 0;
}

void nvme_detach_await(struct nvme_controller *controller)
{
	assert(on_control_thread());
	controller->leaving = true;
	/* An SSD that is only resetting deserves its shutdown. A target may take long to answer. */
	if (controller->state == NVME_RECONNECTING ||
	    (controller->state == NVME_RESETTING && controller->transport->fabric))
		nvme_give_up(controller);
	event_signal(&controller->wake);
	while (controller->users)
		event_await(&controller->wake);
	for (struct nvme_queue *queue; (queue = TAILQ_FIRST(&controller->io_queues));)
		nvme_queue_close_await(queue);
	destroy(controller);
}

int nvme_reset_await(struct nvme_controller *controller, struct error *error)
{
	uint64_t attempt = controller->attempts_begun + 1;

	controller->reset_wanted = true;
	controller->users++;
	event_signal(&controller->wake);
	while (controller->attempts_ended < attempt && controller->state != NVME_LOST)
		event_await(&controller->wake);
	controller->users--;
	event_signal(&controller->wake);
	if (controller->state == NVME_READY || controller->state == NVME_RESETTING)
		return 0;
	return error_set(error, -EIO, "%s did not come back: %s",
			 nvme_location_to_text(&controller->details.location).text,
			 controller->leaving ? "it was detached" : controller->fault.text);
}

int nvme_probe_await(const struct nvme_location *hint, const struct nvme_options *options,
		     struct nvme_location **found, size_t *count, struct error *error)
{
	struct nvme_location normal = *hint;
	const struct nvme_transport *transport;
	int rc = nvme_transport_find(hint->trtype, &transport, error);

	if (rc)
		return rc;
	if (!transport->fabric && !*hint->traddr)
		return transport->list(found, count, error);
	if ((rc = nvme_location_normalize(&normal, error)))
		return rc;
	if (transport->fabric &&
	    (!*normal.subnqn || strcmp(normal.subnqn, NVME_DISCOVERY_NQN) == 0))
		return nvme_discover_await(&normal, options, found, count, error);
	if (!(*found = malloc(sizeof(normal))))
		return error_no_memory(error);
	**found = normal;
	*count = 1;
	return 0;
}

enum nvme_state nvme_state_of(const struct nvme_controller *controller)
{
	return controller->state;
}

const char *nvme_last_fault(const struct nvme_controller *controller)
{
	return controller->fault.text;
}

const struct nvme_details *nvme_details_of(const struct nvme_controller *controller)
{
	return &controller->details;
}

struct nvme_queue *nvme_admin_queue(struct nvme_controller *controller)
{
	return controller->admin;
}
