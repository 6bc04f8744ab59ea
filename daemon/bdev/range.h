#pragma once

#include "bdev/bdev.h"

/* On any thread, since a device may grow at any time. No numbers make it overflow. */
static inline bool bdev_has_range(const struct bdev *bdev, uint64_t first, uint64_t count)
{
	uint64_t size = LOAD_RELAXED(&bdev->block_count);

	return first <= size && count <= size - first;
}
