/* A file system's life, as its program's threads see it. */
#include "blobfs/internal.h"

#include <stdlib.h>

#include "core/control.h"

struct errand {
	struct blobfs *fs;
	const char *bdev_name;
	const struct blobfs_format_options *format;
	bool force;
};

static int format_await(void *argument, struct error *error)
{
	const struct errand *errand = argument;

	return blobfs_format_await(errand->bdev_name, errand->format, error);
}

static int mount_await(void *argument, struct error *error)
{
	const struct errand *errand = argument;

	return store_mount_await(errand->fs, errand->bdev_name, errand->force, error);
}

static int unmount_await(void *fs, struct error *error)
{
	return store_unmount_await(fs, error);
}

int blobfs_format(const char *bdev_name, const struct blobfs_format_options *options,
		  struct error *error)
{
	return control_call(format_await, &(struct errand){NULL, bdev_name, options}, error);
}

static void free_memory(struct blobfs *fs)
{
	cache_free(&fs->cache);
	names_free(&fs->names);
	pthread_mutex_destroy(&fs->renaming);
	free(fs);
}

int blobfs_mount(const char *bdev_name, const struct blobfs_options *options,
		 struct blobfs **mounted, struct error *error)
{
	size_t cache_bytes =
		options->cache_bytes ? options->cache_bytes : BLOBFS_DEFAULT_CACHE_BYTES;

	*mounted = NULL;
	if (cache_bytes < BLOBFS_LEAST_CACHE_BYTES)
		return error_set(error, -EINVAL, "the cache needs at least %d bytes, not %zu",
				 BLOBFS_LEAST_CACHE_BYTES, cache_bytes);

	struct blobfs *fs = calloc(1, sizeof(*fs));
	if (!fs)
		return error_no_memory(error);
	fs->read_only = options->read_only;
	pthread_mutex_init(&fs->renaming, NULL);

	int rc = names_init(&fs->names);
	if (cache_init(&fs->cache, cache_bytes) || rc)
		rc = error_set(error, -ENOMEM, "there is no memory for a cache of %zu bytes",
			       cache_bytes);

	struct errand errand = {fs, bdev_name, .force = options->force};
	if (rc || (rc = control_call(mount_await, &errand, error)))
		free_memory(fs);
	else
		*mounted = fs;
	return rc;
}

int blobfs_unmount(struct blobfs *fs, struct error *error)
{
	struct error later;

	pthread_mutex_lock(&fs->names.lock);

	size_t opens = fs->names.opens;
	pthread_mutex_unlock(&fs->names.lock);
	if (opens)
		return error_set(error, -EBUSY,
				 "%zu files on bdev \"%s\" are open; close them first", opens,
				 fs->device_name);

	int rc = blobfs_sync_all(fs, error);
	int result = fs->state == GONE ? 0 : control_call(unmount_await, fs, rc ? &later : error);
	/* If the control thread could not be asked, it still knows of the file system. */
	if (fs->state == GONE)
		free_memory(fs);
	return rc ? rc : result;
}

struct blobfs_usage blobfs_get_usage(struct blobfs *fs)
{
	const struct blobstore_info info = store_info(fs);
	struct blobfs_usage usage = {
		.total_bytes = info.data_clusters * info.cluster_bytes,
		.free_bytes = info.free_clusters * info.cluster_bytes,
		.bytes_read = fs->bytes_read,
		.bytes_written = fs->bytes_written,
	};

	pthread_mutex_lock(&fs->names.lock);
	usage.file_count = fs->names.count;
	pthread_mutex_unlock(&fs->names.lock);
	return usage;
}
