/*
 * A controller's shutdown: its I/O queues drain and close, then every namespace is flushed. The
 * host polls for the end with a timeout of its own, so the command that asks is answered at once.
 */
#include "nvmf/request.h"

#include "core/log.h"

struct nvmf_shutdown {
	struct nvmf_controller *controller;
	struct reactor *reactor;
	struct task *task;
	struct nvmf_flush flush;
	bool pending;
	bool again; /* the host has reset the controller and shut it down once more */
};

static void flushed(struct nvmf_flush *flush)
{
	task_wake(CONTAINER_OF(flush, struct nvmf_shutdown, flush)->task);
}

static void flush_here(void *argument)
{
	struct nvmf_shutdown *shutdown = argument;

	shutdown->pending =
		nvmf_flush_start(&shutdown->flush, shutdown->controller, flushed) == NVME_PENDING;
}

static bool is_wanted(const struct nvmf_controller *controller)
{
	return controller->shutdown_status == NVME_CSTS_SHST_OCCUR && !controller->retired;
}

static void drain_and_flush_await(struct nvmf_shutdown *shutdown)
{
	while (shutdown->controller->io_queue_count && is_wanted(shutdown->controller))
		event_await(&nvmf_queue_gone);
	shutdown->again = false;
	if (!is_wanted(shutdown->controller))
		return;
	reactor_call(shutdown->reactor, flush_here, shutdown);
	if (shutdown->pending)
		task_wake_await();
}

static void shut_down(void *argument)
{
	const struct nvmf_queue *admin_queue = argument;
	struct nvmf_controller *controller = admin_queue->controller;
	struct nvmf_shutdown shutdown = {controller, admin_queue->reactor, task_current()};

	controller->shutdown = &shutdown;
	do
		drain_and_flush_await(&shutdown);
	while (shutdown.again);
	controller->shutdown = NULL;

	if (is_wanted(controller)) {
		controller->shutdown_status = NVME_CSTS_SHST_CMPLT;
		controller->fatal |= shutdown.flush.status != NVME_OK;
		if (shutdown.flush.status != NVME_OK)
			log_error("%s could not flush every namespace as host %s shut down",
				  controller->subsystem->nqn, controller->host_nqn);
	}
	nvmf_controller_free_if_unused(controller);
}

enum nvme_status nvmf_shutdown_begin(struct nvmf_queue *admin_queue)
{
	struct nvmf_controller *controller = admin_queue->controller;
	struct nvmf_queue *queue;

	controller->shutdown_status = NVME_CSTS_SHST_OCCUR;
	TAILQ_FOREACH(queue, &controller->queues, controller_link)
		if (queue->id)
			nvmf_queue_drain(queue);
	controller->ready = false;
	if (!controller->shutdown)
		return task_start(shut_down, admin_queue) ? NVME_INTERNAL_ERROR : NVME_OK;
	controller->shutdown->again = true;
	return NVME_OK;
}

static void abort_here(void *flush)
{
	nvmf_flush_abort(flush);
}

void nvmf_shutdown_abandon(struct nvmf_controller *controller)
{
	if (controller->shutdown)
		reactor_call(controller->shutdown->reactor, abort_here,
			     &controller->shutdown->flush);
}
