/* A device that passes I/O to its base, except what it has been told to spoil. */
#pragma once

#include "bdev/bdev.h"

extern const struct bdev_ops faulty_ops;

int faulty_create(const struct api_bdev_error_create *params, struct error *error);
int faulty_inject(const struct api_bdev_error_inject_error *params, struct error *error);
int faulty_resume(const char *name, struct error *error);
