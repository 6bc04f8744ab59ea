/* A device that discards writes and reads as zeroes. */
#pragma once

#include "bdev/bdev.h"

extern const struct bdev_ops null_ops;

int null_create(const struct api_bdev_null_create *params, struct error *error);
int null_resize(const char *name, uint64_t mebibytes, struct error *error);
