/* A queue's life: opened, perhaps drained, closed, and gone when its last request has ended. */
#include "nvmf/request.h"

#include <stdlib.h>

#include "core/log.h"
#include "core/placement.h"
#include "nvmf/strangers.h"

enum { CONNECT_TIMEOUT_MS = 10000, AUTHENTICATION_TIMEOUT_MS = 10000, GRACE_MS = 100 };
enum { STRANGER_SLOTS = 4, LONGEST_WAIT_IN_LINE_MS = 60000 };

struct event nvmf_queue_gone;

static void on_closed(struct message *message)
{
	struct nvmf_queue *queue = CONTAINER_OF(message, struct nvmf_queue, closed_message);

	queue->leaving = true;
	nvmf_job_cancel(queue);
	if (queue->controller && queue->id == 0)
		nvmf_controller_retire(queue->controller);
}

static void on_gone(struct message *message)
{
	struct nvmf_queue *queue = CONTAINER_OF(message, struct nvmf_queue, gone_message);

	nvmf_placement_gone(queue);
	nvmf_source_forget_queue(queue);
	nvmf_authentication_free(queue);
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

/* Linux opens all its sockets, and then proves its key on one after another. */
static uint64_t end_of_wait_in_line(const struct nvmf_queue *queue)
{
	uint64_t proved_at = LOAD_RELAXED(&queue->source->proved_at);

	return MIN(proved_at ? proved_at + ticks_from_ms(CONNECT_TIMEOUT_MS) : 0,
		   queue->opened_at + ticks_from_ms(LONGEST_WAIT_IN_LINE_MS));
}

static void on_silence(struct timer *silence)
{
	struct nvmf_queue *queue = CONTAINER_OF(silence, struct nvmf_queue, silence);

	if (queue->turned_away) {
		queue->ops->disconnect(queue, true);
		return;
	}
	if (!queue->connected && end_of_wait_in_line(queue) > this_reactor->now) {
		timer_arm(silence, end_of_wait_in_line(queue));
		return;
	}
	/* If the whole daemon was paused, what came in time may still lie in the socket. */
	if (!queue->overdue) {
		queue->overdue = true;
		timer_arm(silence, ticks_after_ms(GRACE_MS));
		return;
	}
	if (queue->connected && !queue->admitted)
		log_warning(
			"host %s at %s did not authenticate to %s within %d s, and is disconnected",
			queue->controller->host_nqn, nvme_address_to_text(&queue->peer).text,
			queue->controller->subsystem->nqn, AUTHENTICATION_TIMEOUT_MS / 1000);
	else if (queue->connected)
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
	queue->paused = nvmf_is_paused;
	queue->reactor = placement_choose(numa_node);
	queue->usable_slots = queue->head_limit = 1;
	queue->retry.expired = nvmf_queue_retry;
	queue->silence.expired = on_silence;
	queue->idle.run = on_idle;
	queue->closed_message.run = on_closed;
	queue->gone_message.run = on_gone;
	TAILQ_INIT(&queue->free_requests);
	TAILQ_INIT(&queue->waiting);
	TAILQ_INSERT_TAIL(&port->queues, queue, port_link);
	nvmf_stranger_arrive(queue);
}

void nvmf_queue_open(struct nvmf_queue *queue)
{
	queue->opened_at = ticks_now();
	nvmf_queue_restart_clock(queue);
}

static void wait_at_most(struct nvmf_queue *queue, uint32_t ms)
{
	queue->overdue = false;
	if (ms && !queue->closed && !queue->paused)
		timer_arm(&queue->silence, ticks_after_ms(ms));
	else
		timer_cancel(&queue->silence);
}

void nvmf_queue_note_connected(struct nvmf_queue *queue)
{
	queue->connected = true;
	queue->usable_slots = MIN(queue->size, STRANGER_SLOTS);
	queue->head_limit = queue->size;
	queue->head = 1;
	wait_at_most(queue, AUTHENTICATION_TIMEOUT_MS);
}

void nvmf_queue_note_admitted(struct nvmf_queue *queue)
{
	queue->admitted = true;
	queue->carries_io = queue->id;
	queue->usable_slots = queue->size;
	nvmf_queue_keep_alive(queue);
}

void nvmf_queue_note_turned_away(struct nvmf_queue *queue)
{
	queue->admitted = queue->carries_io = false;
	queue->turned_away = true;
	wait_at_most(queue, GRACE_MS);
}

void nvmf_queue_keep_alive(struct nvmf_queue *queue)
{
	queue->keep_alive_ms = queue->id ? 0 : queue->controller->keep_alive_ms;
	wait_at_most(queue, queue->keep_alive_ms);
}

void nvmf_queue_restart_clock(struct nvmf_queue *queue)
{
	if (queue->admitted)
		nvmf_queue_keep_alive(queue);
	else if (queue->turned_away)
		wait_at_most(queue, GRACE_MS);
	else if (queue->connected)
		wait_at_most(queue, AUTHENTICATION_TIMEOUT_MS);
	else
		wait_at_most(queue, CONNECT_TIMEOUT_MS);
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

/* A parked request has data that its partner may have given to a device. */
static bool is_ours_to_free(const struct nvmf_request *request)
{
	return request->state != NVMF_REQUEST_FREE && request->state != NVMF_REQUEST_AT_CONTROL &&
	       !(request->partner && request->partner->state == NVMF_REQUEST_AT_DEVICE);
}

void nvmf_queue_close(struct nvmf_queue *queue)
{
	if (queue->closed)
		return;
	queue->closed = true;
	queue->fused_first = NULL;
	TAILQ_INIT(&queue->waiting);
	timer_cancel(&queue->retry);
	timer_cancel(&queue->silence);
	for (uint16_t tag = 0; tag < queue->fresh_slot; tag++) {
		struct nvmf_request *request = nvmf_request_by_tag(queue, tag);

		if (!recall_from_devices(request) && is_ours_to_free(request))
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

void nvmf_queue_evict_here(void *argument)
{
	struct nvmf_queue *queue = argument;

	if (!queue->closed)
		queue->ops->disconnect(queue, false);
	else if (queue->ops->stop_lingering)
		queue->ops->stop_lingering(queue);
}

void nvmf_queue_evict(struct nvmf_queue *queue)
{
	reactor_call(queue->reactor, nvmf_queue_evict_here, queue);
	queue->leaving = true;
}

static void drain_here(void *argument)
{
	struct nvmf_queue *queue = argument;

	if (queue->closed)
		return;
	queue->draining = true;
	if (queue->fused_first)
		nvmf_request_free(queue->fused_first);
	queue->fused_first = NULL;
	deferred_schedule(&queue->idle);
}

void nvmf_queue_drain(struct nvmf_queue *queue)
{
	if (queue->is_stranger)
		nvmf_queue_evict(queue);
	else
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
		if (request->state == NVMF_REQUEST_WAITING || request == queue->fused_first) {
			if (request == queue->fused_first)
				queue->fused_first = NULL;
			else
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
