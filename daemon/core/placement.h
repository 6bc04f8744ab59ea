/* Which reactor serves each queue or connection. For the control thread. */
#pragma once

#include "core/reactor.h"

/* The least loaded one, on that NUMA node if it has any (or -1). It counts one more queue. */
struct reactor *placement_choose(int numa_node);
/* The same, among the reactors on these cores, of which there must be one. NULL means all. */
struct reactor *placement_choose_among(const cpu_set_t *cores, int numa_node);
/* One of its queues has proved to carry no I/O, and from now on only breaks ties. */
void placement_make_light(const struct reactor *reactor);
void placement_release(const struct reactor *reactor, bool is_light);
