/* A RAM disk. */
#pragma once

#include "bdev/bdev.h"

/* `name` receives the disk's name, which is chosen here if the parameters have none. */
int malloc_create_await(const struct api_bdev_malloc_create *params, char name[BDEV_NAME_MAX + 1],
			struct error *error);
/* Without `force`, refuses while a connected host can reach the disk. */
int malloc_delete_await(const char *name, bool force, struct error *error);
