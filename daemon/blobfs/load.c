/* Makes a file of each blob. Nothing in an attribute is trusted. */
#include "blobfs/internal.h"

#include <endian.h>
#include <string.h>

enum { BLOBS_PER_TURN = 1024, EDITS_AT_ONCE = 256 };

static int refuse(const struct blob *blob, const char *fault, struct error *error)
{
	return error_set(error, -EUCLEAN, "blob %" PRIu64 " %s", blob_info(blob).id, fault);
}

static int add_file(struct blobfs *fs, struct blob *blob, struct error *error)
{
	const struct blob_info info = blob_info(blob);
	size_t stat_length = 0;
	const char *name = blob_text(blob, ATTRIBUTE_NAME, BLOBFS_MAX_NAME_BYTES);
	const void *value = blob_attribute(blob, ATTRIBUTE_STAT, &stat_length);
	struct disk_stat stored;

	if (info.parent || info.read_only || info.thick || info.clusters != fs->most_clusters ||
	    stat_length != sizeof(stored))
		return refuse(blob, "is no file", error);
	if (!blob_attribute(blob, ATTRIBUTE_NAME, NULL))
		return 0;
	memcpy(&stored, value, sizeof(stored));

	const struct blobfs_stat stat = {le64toh(stored.size), (int64_t)le64toh(stored.modified)};
	if (!name)
		return refuse(blob, "has an impossible name", error);
	if (names_find(&fs->names, name))
		return refuse(blob, "has the name of another", error);
	if (stat.size > fs->most_clusters * fs->cluster_bytes)
		return refuse(blob, "has an impossible size", error);

	struct blobfs_file *file = file_allocate(fs, name, stat);
	if (!file)
		return error_no_memory(error);
	file->blob = blob;
	names_add(&fs->names, file);
	*blob_context(blob) = file;
	return 0;
}

/* Gives back what a crash has left beyond the files' sizes, and in files without a name. */
static int tidy_await(struct blobfs *fs, struct error *error)
{
	struct blob_edit edits[EDITS_AT_ONCE];
	struct blob *blob = blob_next(fs->store, NULL);
	int rc = 0;

	while (rc == 0 && blob) {
		size_t count = 0;

		for (size_t seen = 0; blob && count < EDITS_AT_ONCE && seen < BLOBS_PER_TURN;
		     seen++) {
			struct blobfs_file *file = *blob_context(blob);
			uint64_t kept = file ? howmany(file->size, fs->cluster_bytes) : 0;

			if (!file || blob_extent_await(blob) > kept)
				edits[count++] = (struct blob_edit){blob, NULL, true, kept, !file};
			else if (blob_info(blob).allocated_clusters == kept)
				file->allocated_to = kept * fs->cluster_bytes;
			blob = blob_next(fs->store, blob);
		}
		rc = blobs_edit_await(edits, count, error);
		task_yield_await();
	}
	return rc;
}

int files_load_await(struct blobfs *fs, struct error *error)
{
	size_t count = 0;
	int rc = 0;

	for (struct blob *blob = NULL; rc == 0 && (blob = blob_next(fs->store, blob));) {
		rc = add_file(fs, blob, error);
		if (++count % BLOBS_PER_TURN == 0)
			task_yield_await();
	}
	return rc || fs->read_only ? rc : tidy_await(fs, error);
}
