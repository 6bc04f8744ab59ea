#pragma once

#include "core/reactor.h"

/* SPDK counts its threads from 1. Each reactor is reported as having one. */
static inline uint64_t reactor_thread_id(const struct reactor *reactor)
{
	return reactor->index + 1;
}
