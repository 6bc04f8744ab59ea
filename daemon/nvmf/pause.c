/* Brings every queue to rest, and lets it go on. */
#include "nvmf/handover.h"
#include "nvmf/request.h"

enum { LOOK_EVERY_US = 200, DRAINING_GRACE_MS = 50 };

bool nvmf_is_paused;

struct round {
	void (*visit)(struct nvmf_queue *queue, struct round *round);
	bool own_too;
	bool admin_only;
	atomic_bool is_busy;
	struct error *error;
};

/* The control thread waits meanwhile, so its lists hold still. */
static void go_round_here(void *argument)
{
	struct round *round = argument;
	const struct nvmf_port *port;
	struct nvmf_queue *queue;

	TAILQ_FOREACH(port, &nvmf_ports, link)
		TAILQ_FOREACH(queue, &port->queues, port_link)
			if (queue->reactor == this_reactor &&
			    (round->own_too || !queue->controller || !queue->controller->is_own))
				round->visit(queue, round);
}

/* One that is draining must run its commands, or its controller would never shut down. */
static void pause_queue(struct nvmf_queue *queue, struct round *round)
{
	const struct nvmf_handover_ops *handover = queue->ops->handover;

	if (queue->paused || queue->closed || queue->draining || (round->admin_only && queue->id))
		return;
	queue->paused = true;
	nvmf_queue_restart_clock(queue);
	if ((queue->frozen = handover && handover->freeze(queue)))
		timer_cancel(&queue->retry);
}

static bool waits_for_an_event(const struct nvmf_request *request)
{
	const struct nvmf_controller *controller = request->queue->controller;

	for (unsigned int i = 0; controller && i < controller->event_request_count; i++)
		if (controller->event_requests[i] == request)
			return true;
	return false;
}

/* A key exchange may have long to wait for its turn. Its queue is closed instead. */
static bool is_unfinished(const struct nvmf_request *request)
{
	if (request->state != NVMF_REQUEST_AT_CONTROL)
		return request->state == NVMF_REQUEST_AT_DEVICE ||
		       request->state == NVMF_REQUEST_FLUSHING_ALL;
	if (nvme_is_authentication(&request->command))
		return !nvmf_authentication_is_under_way(request->queue);
	return !waits_for_an_event(request);
}

static void look_for_unfinished(struct nvmf_queue *queue, struct round *round)
{
	const struct nvmf_controller *controller = queue->controller;

	if (controller && (controller->shutdown || (queue->draining && queue->outstanding)) &&
	    !atomic_exchange(&round->is_busy, true))
		error_set(round->error, 0,
			  "the shutdown that host %s has asked for is still waiting for a device; "
			  "call again",
			  controller->host_nqn);
	for (uint16_t tag = 0; queue->outstanding && tag < queue->fresh_slot; tag++) {
		const struct nvmf_request *request = nvmf_request_by_tag(queue, tag);

		if (is_unfinished(request) && !atomic_exchange(&round->is_busy, true))
			error_set(round->error, 0,
				  "I/O to namespace %u of %s has not drained in time; see to its "
				  "device",
				  le32toh(request->command.nsid),
				  controller ? controller->subsystem->nqn : "a subsystem");
	}
}

/* It was to close anyway, and its host may never send or read what it waits for. */
static void cut_if_draining(struct nvmf_queue *queue, struct round *unused)
{
	if (queue->draining)
		nvmf_queue_evict_here(queue);
}

int nvmf_pause_await(bool own_too, uint64_t deadline, struct error *error)
{
	uint64_t grace_end = ticks_after_ms(DRAINING_GRACE_MS);

	nvmf_is_paused = true;
	/* A shutdown that has been asked for begins before its queues could be paused. */
	reactors_call(go_round_here, &(struct round){pause_queue, own_too, .admin_only = true});
	task_yield_await();
	reactors_call(go_round_here, &(struct round){pause_queue, own_too});
	for (;;) {
		struct round round = {look_for_unfinished, own_too, .error = error};

		reactors_call(go_round_here, &round);
		if (!round.is_busy)
			return 0;
		if (ticks_now() >= deadline)
			return -ETIMEDOUT;
		if (ticks_now() >= grace_end)
			reactors_call(go_round_here, &(struct round){cut_if_draining, own_too});
		task_sleep_await(ticks_now() + ticks_from_us(LOOK_EVERY_US));
	}
}

static void resume_queue(struct nvmf_queue *queue, struct round *unused)
{
	bool was_frozen = queue->frozen;

	if (!queue->paused || queue->closed)
		return;
	queue->paused = queue->frozen = queue->is_bequeathed = false;
	nvmf_queue_restart_clock(queue);
	if (was_frozen)
		queue->ops->handover->thaw(queue);
	else
		nvmf_queue_resume(queue);
}

void nvmf_resume(void)
{
	nvmf_is_paused = false;
	reactors_call(go_round_here, &(struct round){resume_queue, true});
}

static void let_go(struct nvmf_queue *queue, struct round *unused)
{
	if (queue->closed)
		return;
	if (queue->is_bequeathed)
		queue->ops->handover->let_go(queue);
	else
		queue->ops->disconnect(queue, !queue->frozen);
}

static bool any_is_closing(void)
{
	const struct nvmf_port *port;
	const struct nvmf_queue *queue;

	TAILQ_FOREACH(port, &nvmf_ports, link)
		TAILQ_FOREACH(queue, &port->queues, port_link)
			if (!queue->is_bequeathed)
				return true;
	return false;
}

void nvmf_let_go_await(uint64_t deadline)
{
	struct nvmf_port *port;

	TAILQ_FOREACH(port, &nvmf_ports, link)
		nvmf_port_stop_listening(port);
	reactors_call(go_round_here, &(struct round){let_go, true});
	while (any_is_closing() && event_until_await(&nvmf_queue_gone, deadline) == 0)
		continue;
}
