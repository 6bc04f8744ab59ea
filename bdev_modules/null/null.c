#include "bdev_modules/null/null.h"

#include <stdlib.h>

#include "bdev/module.h"
#include "core/iov.h"
#include "core/memory.h"

static enum bdev_status submit(struct bdev_io *io)
{
	if (io->op == BDEV_READ)
		iov_zero(io->iov, io->iov_count);
	return io->op == BDEV_COMPARE ? BDEV_UNSUPPORTED : BDEV_OK;
}

static const void *lend(struct bdev *bdev, uint64_t offset, size_t bytes, bool stable)
{
	return bytes <= ZERO_BYTES ? memory_zeroes() : NULL;
}

static void describe(const struct bdev *bdev, struct api_sink *sink)
{
	const struct api_bdev_null_create params = {
		.name = bdev->name,
		.num_blocks = bdev->block_count,
		.block_size = bdev->block_size,
		.physical_block_size = bdev->physical_block_size,
		.uuid = bdev->uuid,
	};

	api_emit_bdev_null_create(sink, &params);
}

static void destroy_await(struct bdev *bdev)
{
	free(bdev);
}

const struct bdev_ops null_ops = {
	.product_name = "Null disk",
	.method_prefix = "bdev_null",
	.submit = submit,
	.lend = lend,
	.describe = describe,
	.destroy_await = destroy_await,
};

int null_create(const struct api_bdev_null_create *params, struct error *error)
{
	struct bdev *bdev = malloc(sizeof(*bdev));

	if (!bdev)
		return error_no_memory(error);
	*bdev = (struct bdev){
		.ops = &null_ops,
		.block_count = params->num_blocks,
		.block_size = params->block_size,
		.physical_block_size = params->physical_block_size,
		.uuid = params->uuid,
		.synchronous = true,
		.can_unmap = true,
		.unmap_zeroes = true,
		.numa_node = -1,
	};

	int rc = bdev_register(bdev, params->name, error);
	if (rc)
		free(bdev);
	return rc;
}

int null_resize(const char *name, uint64_t mebibytes, struct error *error)
{
	struct bdev *bdev;
	int rc = bdev_find(name, &null_ops, &bdev, error);

	if (rc)
		return rc;
	if (mebibytes > INT64_MAX / MIB)
		return error_set(error, -EINVAL,
				 "new_size %" PRIu64
				 " for bdev \"%s\" passes 8 EiB; give it in MiB",
				 mebibytes, name);
	return bdev_grow(bdev, mebibytes * MIB / bdev->block_size, error);
}
