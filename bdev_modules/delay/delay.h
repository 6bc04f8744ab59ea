/* A device that makes each I/O wait before it goes to the base. */
#pragma once

#include "bdev/bdev.h"

extern const struct bdev_ops delay_ops;

int delay_create(const struct api_bdev_delay_create *params, struct error *error);
int delay_update(const struct api_bdev_delay_update_latency *params, struct error *error);
