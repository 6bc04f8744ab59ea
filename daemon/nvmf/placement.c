/* What each reactor serves, and has served. */
#include "nvmf/request.h"

#include "bdev/stats.h"
#include "core/placement.h"

/* Owned by the control thread. */
static struct load {
	uint64_t admin_queues;
	uint64_t io_queues;
	uint64_t admin_queues_ever;
	uint64_t io_queues_ever;
} loads[REACTORS_MAX];

/* A queue has counted as an I/O queue until its Connect says otherwise. */
void nvmf_placement_connected(const struct nvmf_queue *queue)
{
	struct load *load = &loads[queue->reactor->index];

	if (queue->id == 0)
		placement_make_light(queue->reactor);
	++*(queue->id ? &load->io_queues : &load->admin_queues);
	++*(queue->id ? &load->io_queues_ever : &load->admin_queues_ever);
}

void nvmf_placement_gone(const struct nvmf_queue *queue)
{
	struct load *load = &loads[queue->reactor->index];

	placement_release(queue->reactor, queue->controller && queue->id == 0);
	if (queue->controller)
		--*(queue->id ? &load->io_queues : &load->admin_queues);
}

static void count_here(void *argument)
{
	struct api_poll_group *group = (struct api_poll_group *)argument + this_reactor->index;

	group->pending_bdev_io = bdev_pending_here();
	group->completed_nvme_io = nvmf_completed_here();
	group->copied_bytes = nvmf_copied_here();
}

void nvmf_report_stats(struct arena *arena, struct api_nvmf_stats *report)
{
	if (!ARENA_LIST(arena, &report->poll_groups, reactor_count))
		return;
	report->tick_rate = ticks_per_second();
	report->poll_groups.count = reactor_count;
	for (unsigned int i = 0; i < reactor_count; i++) {
		report->poll_groups.items[i] = (struct api_poll_group){
			.name = arena_printf(arena, NVMF_THREAD_NAME, i),
			.admin_qpairs = loads[i].admin_queues_ever,
			.io_qpairs = loads[i].io_queues_ever,
			.current_admin_qpairs = loads[i].admin_queues,
			.current_io_qpairs = loads[i].io_queues,
		};
		nvmf_transports_report_stats(&reactors[i], arena,
					     &report->poll_groups.items[i].transports);
	}
	reactors_call(count_here, report->poll_groups.items);
}
