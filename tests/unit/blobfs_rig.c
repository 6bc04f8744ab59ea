#include "tests/unit/blobfs_rig.h"

#include "core/control.h"
#include "core/worker.h"

static int run(void *function)
{
	((void (*)(void))function)();
	return 0;
}

void run_on_thread_await(void **function)
{
	MUST(worker_run_await, run, *function);
}

struct attachment {
	struct memory_disk *disk;
	const char *name;
	uint32_t block_size;
	size_t bytes;
};

static int attach_await(void *argument, struct error *error)
{
	const struct attachment *at = argument;

	memory_disk_register(at->disk, at->name, at->block_size, at->bytes);
	return 0;
}

void attach_disk(struct memory_disk *disk, const char *name, uint32_t block_size, size_t bytes)
{
	struct attachment attachment = {disk, name, block_size, bytes};

	MUST(control_call, attach_await, &attachment);
}

static int detach_await(void *bdev, struct error *error)
{
	bdev_unregister_await(bdev);
	return 0;
}

void detach_disk(struct memory_disk *disk)
{
	MUST(control_call, detach_await, &disk->bdev);
}

struct blobfs *mount_disk(const char *name, bool read_only)
{
	const struct blobfs_options options = {BLOBFS_LEAST_CACHE_BYTES, read_only};
	struct blobfs *fs;

	MUST(blobfs_mount, name, &options, &fs);
	return fs;
}

void fill_with_noise(unsigned char *data, size_t bytes, struct random *random)
{
	uint64_t state = random_below(random, UINT64_MAX);

	for (size_t i = 0; i < bytes; i++) {
		state = state * 6364136223846793005 + 1442695040888963407;
		data[i] = (unsigned char)(state >> 56) | 1;
	}
}
