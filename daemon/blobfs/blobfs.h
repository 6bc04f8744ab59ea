/*
 * A file system on a bdev, for storage engines. Its files have names in one flat space, and "/" is
 * a byte like any other. This header also compiles as C++.
 *
 * These calls block. Make them from your own threads, as many as you like, while Basalt runs; see
 * basalt_start(). They return 0 or a negative errno.
 *
 * To create, rename, delete or shorten a file is atomic, and is on the media when the call returns.
 * What is written lies in memory until a sync, so the end of the process may lose it.
 */
#pragma once

#include "core/error.h"

__BEGIN_DECLS

enum {
	BLOBFS_MAX_NAME_BYTES = 4095,
	BLOBFS_DEFAULT_CLUSTER_BYTES = 1 * MIB,
	BLOBFS_DEFAULT_CACHE_BYTES = 64 * MIB,
	BLOBFS_LEAST_CACHE_BYTES = 2 * MIB,
};

struct blobfs;
struct blobfs_file;

struct blobfs_format_options {
	uint32_t cluster_bytes; /* the least that a file with data takes; 0 for the default */
	bool force;		/* destroy what the device holds; without it that is -EBUSY */
};

struct blobfs_options {
	size_t cache_bytes; /* 0 for the default */
	bool read_only;	    /* implied by a bdev that is */
	bool force;	    /* write even if another client has the image open; else -EBUSY */
};

struct blobfs_usage {
	uint64_t total_bytes;
	uint64_t free_bytes;
	uint64_t file_count;
	uint64_t bytes_read; /* from the device, since the mount */
	uint64_t bytes_written;
};

struct blobfs_stat {
	uint64_t size;
	int64_t modified; /* in seconds since 1970 */
};

struct blobfs_entry {
	struct blobfs_stat stat;
	char name[BLOBFS_MAX_NAME_BYTES + 1];
};

enum blobfs_open_flags {
	BLOBFS_CREATE = 1,
	BLOBFS_EXCLUSIVE = 2, /* -EEXIST if there is such a file */
	BLOBFS_TRUNCATE = 4,
};

int blobfs_format(const char *bdev_name, const struct blobfs_format_options *options,
		  struct error *error);
/* Claims the bdev. -EILSEQ means that it holds no blobfs, and -EUCLEAN that it is damaged. */
int blobfs_mount(const char *bdev_name, const struct blobfs_options *options,
		 struct blobfs **mounted, struct error *error);
/* Syncs every file, and frees `fs` even if that fails. With a file open it only returns -EBUSY. */
int blobfs_unmount(struct blobfs *fs, struct error *error);
int blobfs_sync_all(struct blobfs *fs, struct error *error);
struct blobfs_usage blobfs_get_usage(struct blobfs *fs);

int blobfs_look_up(struct blobfs *fs, const char *name, struct blobfs_stat *stat,
		   struct error *error);
/*
 * Fills in the first file with that prefix whose name sorts after the entry's, and says whether
 * there is one. Start with an empty name. Files may come and go between calls.
 */
bool blobfs_list_next(struct blobfs *fs, const char *prefix, struct blobfs_entry *entry);
/* Syncs the file first. One that has the new name is deleted in the same step. */
int blobfs_rename(struct blobfs *fs, const char *from, const char *to, struct error *error);
/* A file that is open loses its name now, and its data at the last close. */
int blobfs_delete(struct blobfs *fs, const char *name, struct error *error);

/* Threads may share what this gives. Each open needs its own close, which does not sync. */
int blobfs_open(struct blobfs *fs, const char *name, unsigned int flags, struct blobfs_file **file,
		struct error *error);
void blobfs_close(struct blobfs_file *file);
uint64_t blobfs_size(const struct blobfs_file *file);

/* `*got` falls short only at the end of the file. */
int blobfs_read(struct blobfs_file *file, uint64_t offset, void *data, size_t bytes, size_t *got,
		struct error *error);
/*
 * A gap before `offset` reads as zeroes. A write that fails may have stored its start. One that
 * succeeds is kept in memory until the device has taken it, and has its space.
 */
int blobfs_write(struct blobfs_file *file, uint64_t offset, const void *data, size_t bytes,
		 struct error *error);
int blobfs_append(struct blobfs_file *file, const void *data, size_t bytes, struct error *error);
int blobfs_truncate(struct blobfs_file *file, uint64_t size, struct error *error);
/* Puts the file's data and size on the media. After a failure it may be tried again. */
int blobfs_sync(struct blobfs_file *file, struct error *error);

__END_DECLS
