#include "tests/fuzz/disk.h"

#include <stdlib.h>

#include "bdev/examine.h"
#include "tests/fuzz/harness.h"

struct late_io {
	struct message message;
	struct bdev_io *io;
};

static struct fuzz_disk *disk_of(const struct bdev_io *io)
{
	return CONTAINER_OF(io->bdev, struct fuzz_disk, bdev);
}

static enum bdev_status execute(struct bdev_io *io)
{
	const struct fuzz_disk *disk = disk_of(io);
	uint64_t offset = bdev_io_offset(io), bytes = bdev_io_bytes(io);

	if (io->op == BDEV_FLUSH || io->op == BDEV_COMPARE)
		return io->op == BDEV_FLUSH ? BDEV_OK : BDEV_UNSUPPORTED;
	CHECK(offset < disk->bytes && bytes <= disk->bytes - offset);
	if (io->op == BDEV_READ && disk->bad_byte && disk->bad_byte - offset < bytes)
		return BDEV_FAILED;
	if (io->op != BDEV_READ && io->op != BDEV_WRITE) {
		memset(disk->media + offset, 0, bytes);
		return BDEV_OK;
	}
	for (const struct iovec *iov = io->iov; iov < io->iov + io->iov_count; iov++) {
		CHECK(iov->iov_len <= bytes);
		if (io->op == BDEV_READ)
			memcpy(iov->iov_base, disk->media + offset, iov->iov_len);
		else
			memcpy(disk->media + offset, iov->iov_base, iov->iov_len);
		offset += iov->iov_len;
		bytes -= iov->iov_len;
	}
	CHECK(bytes == 0);
	return BDEV_OK;
}

static void execute_late(struct message *message)
{
	struct bdev_io *io = CONTAINER_OF(message, struct late_io, message)->io;

	bdev_complete(io, execute(io));
}

static enum bdev_status submit(struct bdev_io *io)
{
	struct late_io *late = (void *)io->scratch;

	if (!disk_of(io)->late)
		return execute(io);
	*late = (struct late_io){{.run = execute_late}, io};
	reactor_send(this_reactor, &late->message);
	return BDEV_PENDING;
}

static void destroy_await(struct bdev *bdev)
{
}

static const struct bdev_ops disk_ops = {
	.product_name = "Fuzz disk",
	.method_prefix = "bdev_fuzz",
	.submit = submit,
	.destroy_await = destroy_await,
};

void disk_wipe(struct fuzz_disk *disk)
{
	if (!disk->media)
		disk->media = malloc(disk->bytes);
	CHECK(disk->media);
	memset(disk->media, 0, disk->bytes);
}

void disk_put(struct fuzz_disk *disk, uint64_t offset, const void *bytes, size_t count)
{
	if (offset < disk->bytes)
		memcpy(disk->media + offset, bytes, MIN(count, disk->bytes - offset));
}

void disk_register(struct fuzz_disk *disk, const char *name, uint32_t block_size)
{
	struct error error;

	disk->bdev = (struct bdev){
		.ops = &disk_ops,
		.block_count = disk->bytes / block_size,
		.block_size = block_size,
		.synchronous = !disk->late,
		.writes_from_anywhere = disk->late,
		.can_unmap = true,
		.unmap_zeroes = true,
		.numa_node = -1,
		.uuid = uuid_derive((struct uuid){0}, name),
	};
	CHECK_OK(bdev_register(&disk->bdev, name, &error), &error);
}

void disk_examine_await(struct fuzz_disk *disk)
{
	struct error error;

	bdev_examine(&disk->bdev);
	CHECK_OK(bdevs_all_examined_await(&error), &error);
}
