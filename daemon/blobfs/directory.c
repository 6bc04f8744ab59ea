/*
 * Finds, creates, renames and deletes files. A name changes in memory only after it has on the
 * media. Look-ups go on meanwhile.
 */
#include "blobfs/internal.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

static int check_name(const char *name, struct error *error)
{
	if (*name && strnlen(name, BLOBFS_MAX_NAME_BYTES + 1) <= BLOBFS_MAX_NAME_BYTES)
		return 0;
	return error_set(error, *name ? -ENAMETOOLONG : -EINVAL,
			 "a file's name must have 1 to %d bytes, not %zu", BLOBFS_MAX_NAME_BYTES,
			 strlen(name));
}

static int report_absent(const struct blobfs *fs, const char *name, struct error *error)
{
	error_set(error, 0, "there is no file \"%.256s\" on bdev \"%s\"", name, fs->device_name);
	return -ENOENT;
}

int blobfs_look_up(struct blobfs *fs, const char *name, struct blobfs_stat *stat,
		   struct error *error)
{
	pthread_mutex_lock(&fs->names.lock);

	const struct blobfs_file *file = names_find(&fs->names, name);
	if (file)
		*stat = (struct blobfs_stat){file->size, file->modified};
	pthread_mutex_unlock(&fs->names.lock);
	return file ? 0 : report_absent(fs, name, error);
}

bool blobfs_list_next(struct blobfs *fs, const char *prefix, struct blobfs_entry *entry)
{
	pthread_mutex_lock(&fs->names.lock);

	struct blobfs_file *file =
		names_from(&fs->names, strcmp(entry->name, prefix) > 0 ? entry->name : prefix);
	if (file && strcmp(file->name, entry->name) == 0)
		file = names_next(file);

	bool found = file && strncmp(file->name, prefix, strlen(prefix)) == 0;
	if (found) {
		entry->stat = (struct blobfs_stat){file->size, file->modified};
		memcpy(entry->name, file->name, strlen(file->name) + 1);
	}
	pthread_mutex_unlock(&fs->names.lock);
	return found;
}

/* NULL if there is no such file, or if it may be about to go. */
static struct blobfs_file *open_existing(struct names *names, const char *name)
{
	pthread_mutex_lock(&names->lock);

	struct blobfs_file *file = names_find(names, name);
	if (file && file->going)
		file = NULL;
	if (file) {
		file->opens++;
		names->opens++;
	}
	pthread_mutex_unlock(&names->lock);
	return file;
}

static int create(struct blobfs *fs, const char *name, struct blobfs_file **created,
		  struct error *error)
{
	const struct blobfs_stat stat = {.modified = time(NULL)};
	const struct disk_stat stored = disk_stat_of(stat);
	const struct blob_attribute attributes[] = {TEXT_ATTRIBUTE(ATTRIBUTE_NAME, name),
						    {ATTRIBUTE_STAT, &stored, sizeof(stored)},
						    {0}};
	struct blobfs_file *file = file_allocate(fs, name, stat);

	if (!file)
		return error_no_memory(error);

	int rc = store_check_mutable(fs, error);
	if (rc || (rc = store_create_blob(fs, attributes, &file->blob, error))) {
		file_blame(file, "create", rc, error);
		file_free(file);
		return rc;
	}
	pthread_mutex_lock(&fs->names.lock);
	names_add(&fs->names, file);
	file->opens++;
	fs->names.opens++;
	pthread_mutex_unlock(&fs->names.lock);
	*created = file;
	return 0;
}

int blobfs_open(struct blobfs *fs, const char *name, unsigned int flags, struct blobfs_file **file,
		struct error *error)
{
	bool is_new = false;
	int rc = check_name(name, error);

	if (!(*file = rc ? NULL : open_existing(&fs->names, name)) && rc == 0) {
		pthread_mutex_lock(&fs->renaming);
		if ((is_new = !(*file = open_existing(&fs->names, name))))
			rc = flags & BLOBFS_CREATE ? create(fs, name, file, error)
						   : report_absent(fs, name, error);
		pthread_mutex_unlock(&fs->renaming);
	}
	if (rc || is_new)
		return rc;
	if (flags & BLOBFS_EXCLUSIVE)
		rc = error_set(error, -EEXIST, "file \"%.256s\" already exists on bdev \"%s\"",
			       name, fs->device_name);
	else if (flags & BLOBFS_TRUNCATE)
		rc = blobfs_truncate(*file, 0, error);
	if (rc) {
		blobfs_close(*file);
		*file = NULL;
	}
	return rc;
}

void blobfs_close(struct blobfs_file *file)
{
	struct blobfs *fs = file->fs;
	struct error error;

	pthread_mutex_lock(&fs->names.lock);
	if (--file->opens == 0 && file->nameless) {
		pthread_mutex_unlock(&fs->names.lock);
		cache_freeze(file);
		/* If this fails, the next mount deletes it. */
		if (file->blob)
			store_edit(fs, &(struct blob_edit){file->blob, .deletes = true}, 1, &error);
		cache_thaw(file, 0);
		file_free(file);
		pthread_mutex_lock(&fs->names.lock);
	}
	fs->names.opens--;
	pthread_mutex_unlock(&fs->names.lock);
}

/* The caller has the file open. Unless another has too, its data goes with its name. */
static struct blob_edit begin_to_remove(struct blobfs_file *file)
{
	static const struct blob_attribute no_name[] = {{ATTRIBUTE_NAME}, {0}};
	struct names *names = &file->fs->names;

	pthread_mutex_lock(&names->lock);
	file->going = true;

	struct blob_edit edit = {file->blob, no_name, .deletes = file->opens == 1};
	pthread_mutex_unlock(&names->lock);
	if (edit.deletes)
		cache_freeze(file);
	return edit;
}

/* With the names' lock. A file whose blob has gone stays frozen until it is freed. */
static void note_removal(struct blobfs_file *file, const struct blob_edit *edit, int rc)
{
	file->going = false;
	if (rc)
		return;
	names_remove(&file->fs->names, file);
	file->nameless = true;
	if (edit->deletes)
		file->blob = NULL;
}

static int delete_file(struct blobfs *fs, const char *name, struct error *error)
{
	struct blobfs_file *file = open_existing(&fs->names, name);

	if (!file)
		return report_absent(fs, name, error);

	const struct blob_edit edit = begin_to_remove(file);
	int rc = file_blame(file, "delete", store_edit(fs, &edit, 1, error), error);

	if (rc && edit.deletes)
		cache_thaw(file, UINT64_MAX);
	pthread_mutex_lock(&fs->names.lock);
	note_removal(file, &edit, rc);
	pthread_mutex_unlock(&fs->names.lock);
	blobfs_close(file);
	return rc;
}

int blobfs_delete(struct blobfs *fs, const char *name, struct error *error)
{
	pthread_mutex_lock(&fs->renaming);

	int rc = store_check_mutable(fs, error);
	if (rc == 0)
		rc = delete_file(fs, name, error);
	pthread_mutex_unlock(&fs->renaming);
	return rc;
}

static int rename_file(struct blobfs_file *file, const char *to, struct error *error)
{
	const struct blob_attribute attributes[] = {TEXT_ATTRIBUTE(ATTRIBUTE_NAME, to), {0}};
	struct blob_edit edits[2] = {{file->blob, attributes}};
	struct names *names = &file->fs->names;
	char *name = strdup(to);

	if (!name)
		return error_no_memory(error);

	struct blobfs_file *replaced = open_existing(names, to);
	if (replaced)
		edits[1] = begin_to_remove(replaced);

	int rc = store_edit(file->fs, edits, replaced ? 2 : 1, error);
	if (rc && edits[1].deletes)
		cache_thaw(replaced, UINT64_MAX);
	pthread_mutex_lock(&names->lock);
	if (replaced)
		note_removal(replaced, &edits[1], rc);
	if (rc == 0) {
		char *former = file->name;

		names_remove(names, file);
		file->name = name;
		names_add(names, file);
		name = former;
	}
	pthread_mutex_unlock(&names->lock);
	free(name);
	if (replaced)
		blobfs_close(replaced);
	return file_blame(file, "rename", rc, error);
}

int blobfs_rename(struct blobfs *fs, const char *from, const char *to, struct error *error)
{
	int rc = check_name(to, error);

	if (rc || (rc = store_check_mutable(fs, error)))
		return rc;
	pthread_mutex_lock(&fs->renaming);

	struct blobfs_file *file = open_existing(&fs->names, from);
	rc = file ? blobfs_sync(file, error) : report_absent(fs, from, error);
	if (rc == 0 && strcmp(from, to) != 0)
		rc = rename_file(file, to, error);
	if (file)
		blobfs_close(file);
	pthread_mutex_unlock(&fs->renaming);
	return rc;
}
