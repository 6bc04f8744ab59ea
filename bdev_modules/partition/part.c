#include "bdev_modules/partition/part.h"

#include <stdio.h>
#include <stdlib.h>

#include "bdev/stack.h"

struct forwarded {
	struct bdev_io *io;
	struct bdev_io below;
};

static struct forwarded **state_of(struct bdev_io *io)
{
	return (struct forwarded **)io->scratch;
}

static struct bdev_io *finish(struct forwarded *forwarded)
{
	struct bdev_io *io = forwarded->io;

	bdev_stack_take_result(io, &forwarded->below);
	buffer_release(forwarded);
	return io;
}

static void below_done(struct bdev_io *below, enum bdev_status status)
{
	bdev_complete(finish(CONTAINER_OF(below, struct forwarded, below)), status);
}

enum bdev_status part_submit(struct bdev_io *io)
{
	const struct part *part = part_of(io->bdev);
	struct forwarded *forwarded = buffer_take_urgent(sizeof(*forwarded));

	if (!forwarded)
		return BDEV_NO_MEMORY;
	*state_of(io) = forwarded;
	forwarded->io = io;
	forwarded->below = (struct bdev_io){
		.bdev = part->whole->base,
		.op = io->op,
		.first_block = part->first_block + io->first_block,
		.block_count = io->block_count,
		.iov = io->iov,
		.iov_count = io->iov_count,
		.fua = io->fua,
		.done = below_done,
	};

	enum bdev_status status = bdev_submit(&forwarded->below);
	if (status != BDEV_PENDING)
		finish(forwarded);
	return status;
}

void part_abort(struct bdev_io *io)
{
	bdev_abort(&(*state_of(io))->below);
}

const void *part_lend(struct bdev *bdev, uint64_t offset, size_t bytes, bool stable)
{
	const struct part *part = part_of(bdev);

	return bdev_borrow(part->whole->base, part->first_block + offset / bdev->block_size,
			   bytes / bdev->block_size, stable);
}

void parts_init(struct parts *parts, struct bdev *base, const struct bdev_claim_ops *ops)
{
	*parts = (struct parts){.base = base, .claim = {.ops = ops, .divides = true}};
	TAILQ_INIT(&parts->list);
}

int part_add(struct parts *parts, struct part *part, unsigned int number, struct error *error)
{
	struct bdev *bdev = &part->bdev;
	char name[BDEV_NAME_MAX + 16];
	int rc = bdev_take_after(bdev, parts->base, error);

	snprintf(name, sizeof(name), "%sp%u", parts->base->name, number);
	if (bdev->optimal_boundary && part->first_block % bdev->optimal_boundary)
		bdev->optimal_boundary = 0;
	if (bdev->physical_block_size &&
	    part->first_block * bdev->block_size % bdev->physical_block_size)
		bdev->physical_block_size = 0;
	bdev->transparent = true;
	bdev->shared = parts->base->shared;
	bdev->shared_compare_blocks = parts->base->shared_compare_blocks;
	part->whole = parts;
	TAILQ_INSERT_TAIL(&parts->list, part, link);
	if (rc || (rc = bdev_register(bdev, name, error)))
		part_destroy_await(bdev);
	return rc;
}

void part_destroy_await(struct bdev *bdev)
{
	struct part *part = part_of(bdev);

	TAILQ_REMOVE(&part->whole->list, part, link);
	event_signal(&part->whole->one_gone);
	free(part);
}

void parts_remove_await(struct parts *parts)
{
	for (struct part *part; (part = TAILQ_FIRST(&parts->list));)
		if (part->bdev.going)
			event_await(&parts->one_gone);
		else
			bdev_unregister_await(&part->bdev);
}

/* A part keeps its place and size. If the base has shrunk, I/O beyond its end fails there. */
void parts_follow_base(struct bdev_claim *claim)
{
	struct part *part;

	TAILQ_FOREACH(part, &CONTAINER_OF(claim, struct parts, claim)->list, link)
		bdev_reshape(&part->bdev, part->bdev.block_count, claim->bdev->read_only);
}

const char *parts_connected_host(const struct bdev_claim *claim)
{
	const struct part *part;
	const char *host = NULL;

	TAILQ_FOREACH(part, &CONTAINER_OF(claim, struct parts, claim)->list, link)
		if ((host = bdev_connected_host(&part->bdev)))
			break;
	return host;
}
