#include "tests/unit/harness.h"

#include "core/placement.h"

enum { QUEUES = 16, ANY_NODE = -1 };

/* Returns how many went to the first reactor. */
static unsigned int place_and_forget(unsigned int count, int numa_node)
{
	struct reactor *chosen[QUEUES];
	unsigned int on_first = 0;

	for (unsigned int i = 0; i < count; i++) {
		chosen[i] = placement_choose(numa_node);
		on_first += chosen[i] == &reactors[0];
	}
	for (unsigned int i = 0; i < count; i++)
		placement_release(chosen[i], false);
	return on_first;
}

static void queues_stay_on_their_cards_node_if_it_has_a_reactor(void **state)
{
	reactors[0].numa_node = 0;
	reactors[1].numa_node = 1;
	assert_int_equal(place_and_forget(QUEUES, 0), QUEUES);
	assert_int_equal(place_and_forget(QUEUES, 1), 0);
	assert_int_equal(place_and_forget(QUEUES, 2), QUEUES / 2);
	assert_int_equal(place_and_forget(QUEUES, ANY_NODE), QUEUES / 2);
}

static bool always_work(struct poller *poller)
{
	return true;
}

static void start_poller(void *poller)
{
	poller_start(poller);
}

static void stop_poller(void *poller)
{
	poller_stop(poller);
}

static void a_busy_reactor_is_spared_but_not_left_out(void **state)
{
	struct poller load = {.poll = always_work};

	reactor_call(&reactors[0], start_poller, &load);
	while (reactor_busy_percent(&reactors[0]) < 75)
		task_yield_await();
	assert_int_equal(place_and_forget(3, ANY_NODE), 0);
	assert_in_range(place_and_forget(QUEUES, ANY_NODE), QUEUES / 2 - 2, QUEUES / 2 - 1);

	/* It falls asleep, and so cannot say that its load has gone. */
	reactor_call(&reactors[0], stop_poller, &load);
	while (reactor_busy_percent(&reactors[0]) > 0)
		task_yield_await();
	assert_int_equal(place_and_forget(1, ANY_NODE), 1);
}

SUITE(placement, NEEDS_REACTORS,
      cmocka_unit_test(queues_stay_on_their_cards_node_if_it_has_a_reactor),
      cmocka_unit_test(a_busy_reactor_is_spared_but_not_left_out))
