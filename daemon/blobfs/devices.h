/* blobfs as the control thread sees it. */
#pragma once

#include "blobfs/blobfs.h"

int blobfs_format_await(const char *bdev_name, const struct blobfs_format_options *wanted,
			struct error *error);
/* Writes nothing. Fails if the device has a user that may be writing to it, or a damaged store. */
int blobfs_detect_await(const char *bdev_name, bool *found, struct error *error);
