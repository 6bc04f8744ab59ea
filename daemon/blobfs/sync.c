/* Puts files on the media: first their data, and then their sizes. */
#include "blobfs/internal.h"

/* So many files share a flush and a change. */
enum { FILES_AT_ONCE = 32 };

struct syncing {
	struct blobfs_file *file;
	uint64_t changes;
	struct blobfs_stat stat;
	struct disk_stat stored;
	struct blob_attribute attributes[2];
};

static bool is_synced(const struct blobfs_file *file)
{
	return file->changes == file->synced_changes;
}

/* Writers wait for this step alone. */
static int write_back(struct syncing *each, struct error *error)
{
	struct blobfs_file *file = each->file;

	pthread_rwlock_rdlock(&file->contents);
	each->changes = file->changes;
	each->stat = (struct blobfs_stat){file->size, file->modified};

	enum bdev_status status = cache_write_back(file);
	pthread_rwlock_unlock(&file->contents);
	return file_blame(file, "sync", store_explain(file->fs, status, error), error);
}

static int store_sizes(struct syncing *batch, size_t count, struct error *error)
{
	struct blobfs *fs = batch->file->fs;
	struct blob_edit edits[FILES_AT_ONCE];
	size_t edit_count = 0;

	for (struct syncing *each = batch; each < batch + count; each++) {
		if (each->stat.size == each->file->stored_size &&
		    each->stat.modified == each->file->stored_modified)
			continue;
		each->stored = disk_stat_of(each->stat);
		each->attributes[0] = (struct blob_attribute){ATTRIBUTE_STAT, &each->stored,
							      sizeof(each->stored)};
		edits[edit_count++] = (struct blob_edit){each->file->blob, each->attributes};
	}

	int rc = store_explain(fs, job_run(batch->file, BDEV_FLUSH, 0, 0, NULL), error);
	if (rc || (rc = store_edit(fs, edits, edit_count, error)))
		return file_blame(batch->file, "sync", rc, error);
	for (const struct syncing *each = batch; each < batch + count; each++) {
		each->file->stored_size = each->stat.size;
		each->file->stored_modified = each->stat.modified;
		each->file->synced_changes = each->changes;
	}
	return 0;
}

/* A file that fails keeps no other from the media. */
static int sync_files(struct blobfs_file *const *files, size_t count, struct error *error)
{
	struct syncing batch[FILES_AT_ONCE];
	size_t ready = 0;
	int rc = 0;

	for (size_t i = 0; i < count; i++) {
		pthread_mutex_lock(&files[i]->syncing);
		if (is_synced(files[i]))
			continue;
		batch[ready] = (struct syncing){files[i]};

		int result = write_back(&batch[ready], error);
		ready += result == 0;
		rc = result ? result : rc;
	}

	int result = ready ? store_sizes(batch, ready, error) : 0;
	for (size_t i = 0; i < count; i++)
		pthread_mutex_unlock(&files[i]->syncing);
	return result ? result : rc;
}

int blobfs_sync(struct blobfs_file *file, struct error *error)
{
	return sync_files(&file, 1, error);
}

int blobfs_sync_all(struct blobfs *fs, struct error *error)
{
	struct blobfs_file *files[FILES_AT_ONCE];
	int rc = 0;

	/* With this, no name comes or goes, and no file that has one is freed. */
	pthread_mutex_lock(&fs->renaming);
	for (struct blobfs_file *next = names_from(&fs->names, ""); next;) {
		size_t count = 0;

		for (; next && count < FILES_AT_ONCE; next = names_next(next))
			if (!is_synced(next))
				files[count++] = next;

		int result = sync_files(files, count, error);
		rc = result ? result : rc;
	}
	pthread_mutex_unlock(&fs->renaming);
	return rc;
}
