/* What one of fio's files stands for: a bdev, claimed once for all the jobs that name it. */
#pragma once

#include "apps/fio/controller.h"

/* Lasts as long as the process, even if its bdev does not. Any thread may read it. */
struct disk {
	struct bdev *bdev; /* for a reactor that has just seen that it is not gone */
	atomic_bool gone;
	uint64_t bytes;
	uint32_t block_size;
	bool read_only;
	bool can_trim;

	/* The control thread's. */
	struct bdev_claim claim;
	SLIST_ENTRY(disk) link;
};

/* For any of fio's threads. */
int disk_open(const char *filename, const struct controller_options *options, struct disk **disk,
	      struct error *error);

static inline int disk_check_multiple(const struct disk *disk, const char *what, uint64_t bytes,
				      struct error *error)
{
	if (LIKELY(bytes % disk->block_size == 0))
		return 0;
	return error_set(error, -EINVAL,
			 "%s is %" PRIu64 ", but must be a multiple of the block size, %" PRIu32,
			 what, bytes, disk->block_size);
}
