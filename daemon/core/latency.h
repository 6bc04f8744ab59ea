/* Coarse counts by latency, cheap enough to keep for every I/O. */
#pragma once

#include "api/api.h"
#include "core/arena.h"

enum { LATENCY_BUCKETS = 26 };

/* Bucket i has what took under 2^i µs and is in no earlier one. The last has the rest. */
struct latency {
	uint64_t buckets[LATENCY_BUCKETS];
};

/* Microseconds in 2^32 ticks. Set as the environment starts. */
extern uint64_t latency_scale;

static inline void latency_count(struct latency *latency, uint64_t ticks)
{
	uint64_t us = (uint64_t)((unsigned __int128)ticks * latency_scale >> 32);

	/* With a branch, what follows a quick I/O need not wait for the clock's reading. */
	if (us == 0)
		latency->buckets[0]++;
	else
		latency->buckets[MIN(64 - __builtin_clzll(us), LATENCY_BUCKETS - 1)]++;
}

void latency_add(struct latency *total, const struct latency *share);
struct api_u64_list latency_report(const struct latency *latency, struct arena *arena);
