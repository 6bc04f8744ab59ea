/* What the modules that lie on top of one other device have in common. */
#pragma once

#include "bdev/module.h"

/* The first member of the module's own struct, which is allocated with malloc(). */
struct bdev_stack {
	struct bdev bdev;
	struct bdev_claim base;
	char *name;
	char *base_name;
	TAILQ_ENTRY(bdev_stack) waiting_link;
};

/*
 * Takes the base's shape and registers the device, or frees it. If the base does not exist, the
 * device waits for it, since SPDK saves a stack before its base.
 */
int bdev_stack_create(struct bdev_stack *stack, const char *name, const char *base_name,
		      struct error *error);
/* Deletes a device of this kind, whether it is registered or still waits. */
int bdev_stack_delete_await(const char *name, const struct bdev_ops *kind, struct error *error);
/* For the module's operations. */
void bdev_stack_destroy_await(struct bdev *bdev);

/* Prepares `below` to do to the base what `io` asks of the stack. */
void bdev_stack_forward(const struct bdev_io *io, struct bdev_io *below,
			void (*done)(struct bdev_io *, enum bdev_status));

/* When `below` has ended: gives `io` the details of its status. */
static inline void bdev_stack_take_result(struct bdev_io *io, const struct bdev_io *below)
{
	io->nvme_status = below->nvme_status;
	io->mismatch_at = below->mismatch_at;
}
