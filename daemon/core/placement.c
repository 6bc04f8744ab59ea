#include "core/placement.h"

/*
 * A queue stays where it is put, and a load passes. So the load counts for a few queues at most,
 * and a host that opens many at once still gets every reactor.
 */
enum { BUSY_PERCENT_PER_QUEUE = 25 };

static struct load {
	uint64_t queues;
	uint64_t light_queues;
} loads[REACTORS_MAX];

/* Less is better. */
static uint64_t cost_of(const struct reactor *reactor, int numa_node)
{
	const struct load *load = &loads[reactor->index];
	uint64_t queues = load->queues + reactor_busy_percent(reactor) / BUSY_PERCENT_PER_QUEUE;

	return (uint64_t)(numa_node >= 0 && reactor->numa_node != numa_node) << 62 | queues << 31 |
	       load->light_queues;
}

struct reactor *placement_choose_among(const cpu_set_t *cores, int numa_node)
{
	struct reactor *best = NULL;

	for (struct reactor *each = reactors; each < reactors + reactor_count; each++)
		if ((!cores || CPU_ISSET(each->cpu, cores)) &&
		    (!best || cost_of(each, numa_node) < cost_of(best, numa_node)))
			best = each;
	assert(best);
	loads[best->index].queues++;
	return best;
}

struct reactor *placement_choose(int numa_node)
{
	return placement_choose_among(NULL, numa_node);
}

void placement_make_light(const struct reactor *reactor)
{
	loads[reactor->index].queues--;
	loads[reactor->index].light_queues++;
}

void placement_release(const struct reactor *reactor, bool is_light)
{
	struct load *load = &loads[reactor->index];

	--*(is_light ? &load->light_queues : &load->queues);
}
