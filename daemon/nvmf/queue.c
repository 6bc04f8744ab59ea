/* A queue's life: opened, perhaps drained, closed, and gone when its last request has ended. */
#include "nvmf/request.h"

#include <stdlib.h>

#include "core/log.h"

enum { CONNECT_TIMEOUT_MS = 10000, GRACE_MS = 100 };

struct event nvmf_queue_gone;

static void on_closed(struct message *message)
{
	struct nvmf_queue *queue = CONTAINER_OF(message, struct nvmf_queue, closed_message);

	queue->leaving = true;
	if (queue->controller && queue->id == 0)
		nvmf_controller_retire(queue->controller);
}

static void on_gone(struct message *message)
{
	struct nvmf_queue *queue = CONTAINER_OF(message, struct nvmf_queue, gone_message);

	nvmf_placement_gone(queue);
	if (queue->controller)
		nvmf_controller_forget_queue(queue);
	nvmf_port_forget_queue(queue);
	free(queue->more_requests);
	queue->ops->free_queue(queue);
	event_signal(&nvmf_queue_gone);
}

/* Deferred, so that nothing on this reactor's stack still uses the queue when it is freed. */
static void on_idle(struct deferred *idle)
{
	struct nvmf_queue *queue = CONTAINER_OF(idle, struct nvmf_queue, idle);

	if (queue->outstanding)
		return;
	if (queue->wire_released)
		reactor_send(&control_reactor, &queue->gone_message);
	else if (!queue->closed)
		queue->ops->disconnect(queue, true);
}

static void on_silence(struct timer *silence)
{
	struct nvmf_queue *queue = CONTAINER_OF(silence, struct nvmf_queue, silence);

	/* If the whole daemon was paused, what came in time may still lie in the socket. */
	if (!queue->overdue) {
		queue->overdue = true;
		timer_arm(silence, ticks_after_ms(GRACE_MS));
		return;
	}
	if (queue->connected)
		log_warning("host %s at %s sent no keep-alive to %s for %u ms, and is disconnected",
			    queue->controller->host_nqn, nvme_address_to_text(&queue->peer).text,
			    queue->controller->subsystem->nqn, queue->keep_alive_ms);
	else
		log_notice("%s did not connect to a subsystem within %d s, and is disconnected",
			   nvme_address_to_text(&queue->peer).text, CONNECT_TIMEOUT_MS / 1000);
	queue->ops->disconnect(queue, false);
}

void nvmf_queue_accept(struct nvmf_queue *queue, struct nvmf_port *port, int numa_node)
{
	queue->ops = port->transport->ops;
	queue->port = port;
	queue->reactor = nvmf_placement_choose(numa_node);
	queue->usable_slots = 1;
	queue->retry.expired = nvmf_queue_retry;
	queue->silence.expired = on_silence;
	queue->idle.run = on_idle;
	queue->closed_message.run = on_closed;
	queue->gone_message.run = on_gone;
	TAILQ_INIT(&queue->free_requests);
	TAILQ_INIT(&queue->waiting);
	TAILQ_INSERT_TAIL(&port->queues, queue, port_link);
}

void nvmf_queue_open(struct nvmf_queue *queue)
{
	timer_arm(&queue->silence, ticks_after_ms(CONNECT_TIMEOUT_MS));
}

void nvmf_queue_keep_alive(struct nvmf_queue *queue)
{
	queue->keep_alive_ms = queue->id ? 0 : queue->controller->keep_alive_ms;
	queue->overdue = false;
	if (queue->keep_alive_ms)
		timer_arm(&queue->silence, ticks_after_ms(queue->keep_alive_ms));
	else
		timer_cancel(&queue->silence);
}

/* Returns false if no device has the request. */
static bool recall_from_devices(struct nvmf_request *request)
{
	if (request->state == NVMF_REQUEST_AT_DEVICE)
		bdev_abort(&request->io);
	else if (request->state == NVMF_REQUEST_FLUSHING_ALL)
		nvmf_flush_abort(&request->flush);
	else
		return false;
	return true;
}

void nvmf_queue_close(struct nvmf_queue *queue)
{
	if (queue->closed)
		return;
	queue->closed = true;
	TAILQ_INIT(&queue->waiting);
	timer_cancel(&queue->retry);
	timer_cancel(&queue->silence);
	for (uint16_t tag = 0; tag < queue->fresh_slot; tag++) {
		struct nvmf_request *request = nvmf_request_by_tag(queue, tag);

		if (!recall_from_devices(request) && request->state != NVMF_REQUEST_FREE &&
		    request->state != NVMF_REQUEST_AT_CONTROL)
			nvmf_request_free(request);
	}
	reactor_send(&control_reactor, &queue->closed_message);
}

void nvmf_queue_release_wire(struct nvmf_queue *queue)
{
	assert(queue->closed && !queue->wire_released);
	queue->wire_released = true;
	deferred_schedule(&queue->idle);
}

static void disconnect_here(void *argument)
{
	struct nvmf_queue *queue = argument;

	/* One that is closed already may be sending its last words. */
	if (!queue->closed)
		queue->ops->disconnect(queue, false);
}

void nvmf_queue_disconnect(struct nvmf_queue *queue)
{
	if (!queue->leaving)
		reactor_call(queue->reactor, disconnect_here, queue);
	queue->leaving = true;
}

static void drain_here(void *argument)
{
	struct nvmf_queue *queue = argument;

	if (queue->closed)
		return;
	queue->draining = true;
	deferred_schedule(&queue->idle);
}

void nvmf_queue_drain(struct nvmf_queue *queue)
{
	reactor_call(queue->reactor, drain_here, queue);
}

struct abortion {
	struct nvmf_queue *queue;
	uint16_t command_id;
	bool succeeded;
};

static void abort_here(void *argument)
{
	const struct abortion *abortion = argument;
	struct nvmf_queue *queue = abortion->queue;

	queue->abort_succeeded = false;
	for (uint16_t tag = 0; tag < queue->fresh_slot; tag++) {
		struct nvmf_request *request = nvmf_request_by_tag(queue, tag);

		if (le16toh(request->command.id) != abortion->command_id)
			continue;
		if (request->state == NVMF_REQUEST_WAITING) {
			TAILQ_REMOVE(&queue->waiting, request, link);
			queue->abort_succeeded = true;
			nvmf_request_complete(request, NVME_ABORTED);
		} else if (recall_from_devices(request)) {
			request->abort_requested = true;
		}
	}
}

static void read_abort_outcome(void *argument)
{
	struct abortion *abortion = argument;

	abortion->succeeded = abortion->queue->abort_succeeded;
}

/* A device that gives an I/O up at once ends it by a message, which runs between these two. */
bool nvmf_queue_abort(struct nvmf_queue *queue, uint16_t command_id)
{
	struct abortion abortion = {queue, command_id, false};

	reactor_call(queue->reactor, abort_here, &abortion);
	reactor_call(queue->reactor, read_abort_outcome, &abortion);
	return abortion.succeeded;
}
