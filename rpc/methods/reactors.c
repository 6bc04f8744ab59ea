/* Methods that report on the reactors. */
#include "rpc/methods/reactors.h"

#include <unistd.h>

#include "nvmf/nvmf.h"
#include "rpc/handlers.h"
#include "rpc/methods/call.h"

static void measure_here(void *argument)
{
	struct api_thread *thread = (struct api_thread *)argument + this_reactor->index;
	const struct poller *poller;

	thread->busy = this_reactor->busy_ticks;
	thread->idle = ticks_now() - this_reactor->started_at - thread->busy;
	thread->timed_pollers_count = this_reactor->timer_count;
	TAILQ_FOREACH(poller, &this_reactor->pollers, link)
		thread->active_pollers_count++;
}

int rpc_thread_get_stats(struct rpc_call *call, struct api_thread_stats *result)
{
	if (!ARENA_LIST(&call->arena, &result->threads, reactor_count))
		return error_no_memory(&call->error);
	result->tick_rate = ticks_per_second();
	result->threads.count = reactor_count;
	reactors_call(measure_here, result->threads.items);
	for (unsigned int i = 0; i < reactor_count; i++) {
		struct api_thread *thread = &result->threads.items[i];
		int cpu = reactors[i].cpu;

		thread->name = arena_printf(&call->arena, NVMF_THREAD_NAME, i);
		thread->id = reactor_thread_id(&reactors[i]);
		/* One digit, then a zero for every four cores below it. */
		thread->cpumask = arena_printf(&call->arena, "%x%.*d", 1U << cpu % 4, cpu / 4, 0);
	}
	return 0;
}

int rpc_framework_get_reactors(struct rpc_call *call, struct api_reactors *result)
{
	struct api_lw_thread *lw_threads =
		arena_alloc(&call->arena, reactor_count, sizeof(*lw_threads));
	struct api_thread_stats stats = {0};

	if (!lw_threads || !ARENA_LIST(&call->arena, &result->reactors, reactor_count) ||
	    rpc_thread_get_stats(call, &stats))
		return error_no_memory(&call->error);
	result->tick_rate = stats.tick_rate;
	result->pid = (uint32_t)getpid();
	result->reactors.count = reactor_count;
	for (unsigned int i = 0; i < reactor_count; i++) {
		const struct api_thread *thread = &stats.threads.items[i];

		lw_threads[i] = (struct api_lw_thread){thread->name, thread->id, thread->cpumask,
						       thread->busy + thread->idle};
		result->reactors.items[i] = (struct api_reactor){
			.lcore = (uint32_t)reactors[i].cpu,
			.numa_id = reactors[i].numa_node,
			.tid = (uint32_t)reactors[i].thread_id,
			.busy = thread->busy,
			.idle = thread->idle,
			.in_interrupt = true,
			.lw_threads = {&lw_threads[i], 1},
		};
	}
	return 0;
}
