/* Regular files and kernel block devices, served through libaio or io_uring. */
#pragma once

#include "bdev/bdev.h"
#include "core/heritage.h"

extern const struct bdev_ops file_aio_ops, file_uring_ops;

int file_aio_create_await(const struct api_bdev_aio_create *params, struct error *error);
int file_uring_create_await(const struct api_bdev_uring_create *params, struct error *error);
int file_rescan_await(const char *name, const struct bdev_ops *kind, struct error *error);

/* A file that has lost writes goes on failing its flushes under the successor. */
void files_bequeath_failures(struct heritage *heritage);
void files_inherit_failures(struct heritage *heritage);
