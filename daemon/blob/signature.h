/* What else is stored on a device that is to hold a store, by libblkid's knowledge. */
#pragma once

#include "bdev/bdev.h"

struct signature {
	char text[96]; /* such as "a partition table (gpt)"; empty if there is none */
};

/* What else than a Basalt store these first BDEV_HEAD_BYTES show. */
int signature_in_head_await(const struct bdev *bdev, const char *head, struct signature *found,
			    struct error *error);
/* What either end of a claimed device shows. */
int signature_read_await(struct bdev *bdev, struct signature *found, struct error *error);
bool signature_is_spdk_store(const char *head);
/* For a format without force, of a device that holds `content`. */
int signature_refuse(const struct bdev *bdev, const char *content, struct error *error);
