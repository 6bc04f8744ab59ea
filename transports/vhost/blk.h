/* vhost-user-blk (virtio 1.2, 5.2). */
#pragma once

#include <linux/virtio_blk.h>

#include "bdev/bdev.h"
#include "transports/vhost/session.h"

enum { VHOST_SECTOR_BYTES = 512 };
/* The most that one request may discard, and may zero. */
enum { VHOST_DISCARD_SECTORS = 2 * MIB, VHOST_ZEROES_SECTORS = 512 * KIB };

/* It outlasts its bdev, so that a guest gets errors and not silence. */
struct vhost_blk {
	struct vhost_controller controller;

	/* Reactors read these. */
	struct bdev *_Atomic bdev; /* NULL while it has none; a reactor may use it for a turn */
	uint32_t block_size;
	bool is_read_only;
	char id[VIRTIO_BLK_ID_BYTES]; /* with no NUL if it is full */

	struct bdev_claim claim;
	bool is_releasing;
	struct event released;
	struct virtio_blk_config config; /* as its bdev was last seen */
};

extern const struct vhost_queue_ops vhost_blk_queue_ops;

static inline struct vhost_blk *vhost_blk_of(const struct vhost_controller *controller)
{
	return CONTAINER_OF(controller, struct vhost_blk, controller);
}
