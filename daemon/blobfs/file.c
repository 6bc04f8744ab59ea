/* The contents and the size of an open file. */
#include "blobfs/internal.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "core/memory.h"

struct blobfs_file *file_allocate(struct blobfs *fs, const char *name, struct blobfs_stat stat)
{
	struct blobfs_file *file = malloc(sizeof(*file));

	if (!file)
		return NULL;
	*file = (struct blobfs_file){
		.fs = fs,
		.name = strdup(name),
		.contents = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
		.size = stat.size,
		.modified = stat.modified,
		.stale_end = roundup(stat.size, fs->cluster_bytes),
		.syncing = PTHREAD_MUTEX_INITIALIZER,
		.stored_size = stat.size,
		.stored_modified = stat.modified,
	};
	TAILQ_INIT(&file->dirty);
	if (file->name)
		return file;
	free(file);
	return NULL;
}

void file_free(struct blobfs_file *file)
{
	pthread_rwlock_destroy(&file->contents);
	pthread_mutex_destroy(&file->syncing);
	free(file->name);
	free(file);
}

struct disk_stat disk_stat_of(struct blobfs_stat stat)
{
	return (struct disk_stat){htole64(stat.size), htole64((uint64_t)stat.modified)};
}

int file_blame(const struct blobfs_file *file, const char *verb, int rc, struct error *error)
{
	if (LIKELY(rc == 0))
		return 0;
	pthread_mutex_lock(&file->fs->names.lock);
	error_prefix(error, rc, "cannot %s file \"%.256s\": ", verb, file->name);
	pthread_mutex_unlock(&file->fs->names.lock);
	return rc;
}

uint64_t blobfs_size(const struct blobfs_file *file)
{
	return file->size;
}

int blobfs_read(struct blobfs_file *file, uint64_t offset, void *data, size_t bytes, size_t *got,
		struct error *error)
{
	pthread_rwlock_rdlock(&file->contents);
	bytes = MIN(bytes, file->size - MIN(offset, file->size));

	enum bdev_status status = bytes ? cache_read(file, offset, data, bytes) : BDEV_OK;
	pthread_rwlock_unlock(&file->contents);
	*got = status == BDEV_OK ? bytes : 0;
	return file_blame(file, "read", store_explain(file->fs, status, error), error);
}

static int check_change(const struct blobfs *fs, uint64_t offset, size_t bytes, struct error *error)
{
	uint64_t most = fs->most_clusters * fs->cluster_bytes;

	if (UNLIKELY(offset > most || bytes > most - offset))
		return error_set(error, -EFBIG, "a file has at most %" PRIu64 " bytes", most);
	return store_check_mutable(fs, error);
}

static void note_change(struct blobfs_file *file, uint64_t size)
{
	STORE_RELAXED(&file->size, size);
	STORE_RELAXED(&file->modified, time(NULL));
	STORE_RELAXED(&file->changes, file->changes + 1);
}

/* Makes all that lies beyond the size read as zeroes, so that the size can pass over it. */
static enum bdev_status clear_beyond_size(struct blobfs_file *file)
{
	uint64_t size = file->size, unit_end = roundup(size, file->fs->unit_bytes);
	enum bdev_status status = BDEV_OK;

	if (file->stale_end <= size)
		return BDEV_OK;
	if (file->stale_end > unit_end)
		status = job_run(file, BDEV_WRITE_ZEROES, unit_end, file->stale_end - unit_end,
				 NULL);
	if (status == BDEV_OK && size < unit_end)
		status = cache_write(file, size, memory_zeroes(), unit_end - size);
	if (status == BDEV_OK)
		file->stale_end = 0;
	return status;
}

static int write_at(struct blobfs_file *file, uint64_t offset, const char *data, size_t bytes,
		    struct error *error)
{
	int rc = check_change(file->fs, offset, bytes, error);

	if (rc || bytes == 0)
		return rc;

	enum bdev_status status = offset > file->size ? clear_beyond_size(file) : BDEV_OK;
	for (size_t piece; status == BDEV_OK && bytes;
	     offset += piece, data += piece, bytes -= piece) {
		piece = MIN(bytes, CACHE_PAGE_BYTES - offset % CACHE_PAGE_BYTES);
		if ((status = cache_write(file, offset, data, piece)) == BDEV_OK)
			note_change(file, MAX(file->size, offset + piece));
	}
	return store_explain(file->fs, status, error);
}

int blobfs_write(struct blobfs_file *file, uint64_t offset, const void *data, size_t bytes,
		 struct error *error)
{
	pthread_rwlock_wrlock(&file->contents);

	int rc = write_at(file, offset, data, bytes, error);
	pthread_rwlock_unlock(&file->contents);
	return file_blame(file, "write", rc, error);
}

int blobfs_append(struct blobfs_file *file, const void *data, size_t bytes, struct error *error)
{
	pthread_rwlock_wrlock(&file->contents);

	int rc = write_at(file, file->size, data, bytes, error);
	pthread_rwlock_unlock(&file->contents);
	return file_blame(file, "append to", rc, error);
}

static int shorten(struct blobfs_file *file, uint64_t size, struct error *error)
{
	/* What has not been synced must not come to lie below the stored size. */
	const struct blobfs_stat stat = {MIN(size, file->stored_size), time(NULL)};
	const struct disk_stat stored = disk_stat_of(stat);
	const struct blob_attribute attributes[] = {{ATTRIBUTE_STAT, &stored, sizeof(stored)}, {0}};
	const struct blob_edit edit = {file->blob, attributes, .cuts = true,
				       .kept_clusters = howmany(size, file->fs->cluster_bytes)};

	cache_freeze(file);

	int rc = store_edit(file->fs, &edit, 1, error);
	cache_thaw(file, rc ? UINT64_MAX : size);
	if (rc)
		return rc;
	file->stored_size = stat.size;
	file->stored_modified = stat.modified;
	file->stale_end = roundup(size, file->fs->cluster_bytes);
	file->allocated_to = MIN(file->allocated_to, file->stale_end);
	file->allocated_from = MIN(file->allocated_from, file->allocated_to);
	return 0;
}

int blobfs_truncate(struct blobfs_file *file, uint64_t size, struct error *error)
{
	pthread_mutex_lock(&file->syncing);
	pthread_rwlock_wrlock(&file->contents);

	int rc = check_change(file->fs, size, 0, error);
	if (rc == 0 && size < file->size)
		rc = shorten(file, size, error);
	else if (rc == 0 && size > file->size)
		rc = store_explain(file->fs, clear_beyond_size(file), error);
	if (rc == 0 && size != file->size)
		note_change(file, size);
	pthread_rwlock_unlock(&file->contents);
	pthread_mutex_unlock(&file->syncing);
	return file_blame(file, "truncate", rc, error);
}
