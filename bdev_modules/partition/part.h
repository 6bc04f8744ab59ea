/* What both kinds of part have in common. */
#pragma once

#include "bdev/module.h"

/* The first member of the kind's own struct, which is allocated with malloc(). */
struct part {
	struct bdev bdev;
	struct parts *whole;
	uint64_t first_block;
	TAILQ_ENTRY(part) link;
};

/* The parts of one base. They do their I/O under one claim. */
struct parts {
	struct bdev *base;
	struct bdev_claim claim;
	TAILQ_HEAD(, part) list;
	struct event one_gone;
};

void parts_init(struct parts *parts, struct bdev *base, const struct bdev_claim_ops *ops);
/* `part->bdev` has its operations, size and UUID. If this fails, the part is freed. */
int part_add(struct parts *parts, struct part *part, unsigned int number, struct error *error);
void parts_remove_await(struct parts *parts);

/* For the kinds' tables of operations. */
enum bdev_status part_submit(struct bdev_io *io);
void part_abort(struct bdev_io *io);
const void *part_lend(struct bdev *bdev, uint64_t offset, size_t bytes, bool stable);
void part_destroy_await(struct bdev *bdev);
void parts_follow_base(struct bdev_claim *claim);
const char *parts_connected_host(const struct bdev_claim *claim);

static inline struct part *part_of(const struct bdev *bdev)
{
	return CONTAINER_OF(bdev, struct part, bdev);
}
