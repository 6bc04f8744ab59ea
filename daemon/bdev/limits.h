/* Rate limits: on a device's reads and writes, from all reactors together. */
#pragma once

#include "bdev/bdev.h"

/* A limit that is left out stays as it is, and one of 0 is lifted. */
int bdev_limits_set(const struct api_bdev_set_qos_limit *params, struct error *error);
struct api_rate_limits bdev_limits_of(const struct bdev *bdev);
void bdev_limits_describe(const struct bdev *bdev, struct api_sink *sink);
/* While this is set, no I/O waits for a limit. */
void bdev_limits_suspend(bool suspend);
