/*
 * Copies that go past the processor's caches, for data that nobody will read soon. An ordinary
 * store first fetches the line that it overwrites, which halves the speed to memory that is cold.
 */
#pragma once

#include <rte_atomic.h>

#include "core/util.h"

/*
 * On a reactor. It sees the bytes at once. Other threads and devices see them before any message
 * that it sends, and before anything that its deferred work does, such as answering a host.
 */
void stream_copy(void *to, const void *from, size_t bytes);

/* The reactor's half of that promise. One fence for a batch costs far less than one a copy. */
static inline void stream_settle(void)
{
	rte_wmb();
}
