#pragma once

#include <rte_cycles.h>

#include "core/util.h"

/* Time is counted in ticks of the processor's cycle counter, which costs no system call. */

#define TICKS_NEVER UINT64_MAX

static inline uint64_t ticks_now(void)
{
	return rte_rdtsc();
}

static inline uint64_t ticks_per_second(void)
{
	return rte_get_tsc_hz();
}

/* Saturates at about a year, so that the sum with any clock reading cannot overflow. */
static inline uint64_t ticks_from_us(uint64_t us)
{
	us = MIN(us, UINT64_C(1) << 45);
	return us / 1000000 * ticks_per_second() + us % 1000000 * ticks_per_second() / 1000000;
}

static inline uint64_t ticks_from_ms(uint64_t ms)
{
	return ticks_from_us(MIN(ms, UINT64_MAX / 1000) * 1000);
}

static inline uint64_t ticks_after_ms(uint64_t ms)
{
	return ticks_now() + ticks_from_ms(ms);
}
