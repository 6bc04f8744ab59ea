/* Ends the commands that a host has under way for a namespace which it has lost. */
#include "nvmf/request.h"

enum { LONGEST_PAUSE_MS = 50 };

struct sweep {
	const struct nvmf_subsystem *subsystem;
	uint32_t nsid;
	enum nvme_status status;
	bool all_controllers;
	atomic_bool any_left;
};

static void sweep_queue(struct sweep *sweep, struct nvmf_queue *queue, bool fence)
{
	for (uint16_t tag = 0; tag < queue->fresh_slot; tag++) {
		struct nvmf_request *request = nvmf_request_by_tag(queue, tag);

		if (le32toh(request->command.nsid) != sweep->nsid)
			continue;
		if (fence)
			request->fenced = (uint16_t)sweep->status;
		if (request->state != NVMF_REQUEST_AT_DEVICE || !request->fenced)
			continue;
		bdev_abort(&request->io);
		sweep->any_left = true;
	}
}

/* The control thread waits meanwhile, so its lists hold still. */
static void sweep_here(void *argument)
{
	struct sweep *sweep = argument;
	const struct nvmf_controller *controller;
	struct nvmf_queue *queue;

	TAILQ_FOREACH(controller, &sweep->subsystem->controllers, link)
		TAILQ_FOREACH(queue, &controller->queues, controller_link)
			if (queue->id && queue->reactor == this_reactor)
				sweep_queue(sweep, queue,
					    sweep->all_controllers || controller->to_be_fenced);
}

bool nvmf_fence_await(struct nvmf_subsystem *subsystem, uint32_t nsid, enum nvme_status status,
		      bool (*is_patient)(const void *argument), const void *argument)
{
	struct nvmf_controller *controller;

	for (uint64_t pause_ms = 0;; pause_ms = MIN(2 * pause_ms + 1, LONGEST_PAUSE_MS)) {
		struct sweep sweep = {subsystem, nsid, status};

		reactors_call(sweep_here, &sweep);
		TAILQ_FOREACH(controller, &subsystem->controllers, link)
			controller->to_be_fenced = false;
		if (!sweep.any_left || !is_patient(argument))
			return !sweep.any_left;
		task_sleep_await(ticks_after_ms(pause_ms));
	}
}

void nvmf_fence_all(const struct nvmf_subsystem *subsystem, uint32_t nsid, enum nvme_status status)
{
	reactors_call(sweep_here, &(struct sweep){subsystem, nsid, status, true});
}
