/*
 * A file is a thin blob of the greatest size, with its name and its size as attributes.
 * docs/blobfs.md has the format, and must change with it.
 *
 * - A size is stored only after a flush that follows the writing of all the data below it.
 * - A size is lowered on the media before anything above it is written again.
 * - Bytes beyond the size may be anything, but only within the last cluster: a truncate gives the
 *   others back in the same change, and a mount gives back what a crash has left.
 * - A blob without a name was deleted while it was open. A mount deletes it.
 *
 * The callers' threads do all the work, and only they take locks, in this order: the file system's
 * `renaming`, a file's `syncing`, its `contents`, and then either the cache's or the names'. They
 * send I/O to one reactor, and changes of metadata to the control thread.
 */
#pragma once

#include <linux/types.h>
#include <pthread.h>

#include "blob/io.h"
#include "blob/text.h"
#include "blobfs/devices.h"

#define LABEL_VERSION "version"
#define KIND_OF_BLOBFS "blobfs"
#define VERSION_OF_BLOBFS "1"
#define ATTRIBUTE_NAME "name"
#define ATTRIBUTE_STAT "stat"

struct disk_stat {
	__le64 size;
	__le64 modified;
};

static_assert(sizeof(struct disk_stat) == 16, "the format is fixed");

/* A page of the cache is at most 32 units, each of which is read or written whole. */
enum { CACHE_PAGE_BYTES = 128 * KIB, LEAST_UNIT_BYTES = CACHE_PAGE_BYTES / 32 };

static_assert((size_t)CACHE_PAGE_BYTES >= BDEV_MAX_BLOCK_BYTES, "a page is whole blocks");

/* I/O to one blob. It is the reactor's while it runs. */
struct job {
	struct message message;
	struct blobfs *fs;
	struct iovec piece;
	struct blob_io io;
	/* If there are units, it moves each run of them between `data` and so far from `offset`. */
	uint32_t units;
	uint64_t offset;
	uint64_t bytes;
	char *data;
	bool allocates;
	enum bdev_status status;
	atomic_uint state; /* a futex; 0 when it is not running */
};

/* The cache's lock guards all but the job and the data. */
struct page {
	struct blobfs_file *file; /* NULL while it is free or lent */
	uint64_t index;
	char *data;
	uint32_t valid;
	uint32_t dirty;
	uint32_t moving;     /* the units of a job whose end has yet to be noted */
	unsigned int pins;   /* threads that copy its data, or wait for its job */
	unsigned int window; /* if it was read ahead and is yet unused: how far to go on */
	bool changing;	     /* a thread copies into it */
	LIST_ENTRY(page) in_bucket;
	TAILQ_ENTRY(page) in_cache;
	TAILQ_ENTRY(page) in_file; /* while it is dirty */
	struct job job;
};

TAILQ_HEAD(page_list, page);

struct cache {
	pthread_mutex_t lock;
	pthread_cond_t released; /* a page has lost its last pin, or a file has thawed */
	char *memory;
	struct page *pages;
	size_t page_count;
	LIST_HEAD(bucket, page) * buckets;
	size_t bucket_mask;
	struct page_list clean; /* free ones first, and then the least recently used */
	struct page_list dirty; /* the oldest first */
	size_t dirty_count;
};

/* What a look-up reads comes first, to share a line of the processor's cache. */
struct blobfs_file {
	/* Changed with `contents` held for writing. */
	_Atomic uint64_t size;
	_Atomic int64_t modified;

	/* Under the names' lock. */
	char *name;
	struct blobfs_file *next_in_bucket;
	uint32_t hash;
	unsigned int opens;
	bool going; /* its name is being taken away */
	bool nameless;
	struct name_entry in_order;

	struct blobfs *fs;
	struct blob *blob;

	pthread_rwlock_t contents;
	_Atomic uint64_t changes;
	uint64_t stale_end;	 /* between the size and this, the device may not hold zeroes */
	uint64_t allocated_from; /* a range of whole clusters that it is known to have */
	uint64_t allocated_to;

	pthread_mutex_t syncing;
	uint64_t stored_size;
	int64_t stored_modified;
	_Atomic uint64_t synced_changes;

	/* Under the cache's lock. */
	struct page_list dirty;
	size_t page_count;
	uint64_t next_read;
	bool frozen;
};

struct names {
	pthread_mutex_t lock;
	struct blobfs_file **buckets;
	size_t bucket_count;
	size_t count;
	struct name_map in_order;
	size_t opens;
};

/* CLAIMED: the device is ours, but the store is being made, opened or closed. */
enum mount_state { GONE, CLAIMED, MOUNTED };

struct blobfs {
	/* Fixed. */
	struct reactor *reactor;
	char device_name[BDEV_NAME_MAX + 1];
	uint32_t block_size;
	uint32_t unit_bytes;
	uint32_t cluster_bytes;
	uint64_t most_clusters; /* of a file */
	bool read_only;

	/* The control thread's. */
	struct blobstore *store;
	struct bdev_claim claim;
	struct timer patience;

	_Atomic enum mount_state state;
	atomic_uint inside_gate; /* jobs and calls that need the store */
	_Atomic uint64_t bytes_read;
	_Atomic uint64_t bytes_written;

	pthread_mutex_t renaming; /* held while a name comes or goes */
	struct names names;
	struct cache cache;
};

/* store.c: the control thread's side. */
int store_mount_await(struct blobfs *fs, const char *bdev_name, bool force, struct error *error);
int store_unmount_await(struct blobfs *fs, struct error *error);

/* load.c: makes a file of each blob, and tidies up after a crash. */
int files_load_await(struct blobfs *fs, struct error *error);

/* jobs.c */
/* Any number of threads may wait for it. */
void job_start_units(struct job *job, const struct blobfs_file *file, enum bdev_op op,
		     uint64_t offset, uint32_t units, void *data);
bool job_is_running(const struct job *job);
void job_join(struct job *job);
enum bdev_status job_run(const struct blobfs_file *file, enum bdev_op op, uint64_t offset,
			 uint64_t bytes, void *data);
enum bdev_status job_allocate(const struct blobfs_file *file, uint64_t offset, uint64_t bytes);
int store_create_blob(struct blobfs *fs, const struct blob_attribute *attributes,
		      struct blob **blob, struct error *error);
int store_edit(struct blobfs *fs, const struct blob_edit *edits, size_t count, struct error *error);
/* Zeroes if the device has gone. */
struct blobstore_info store_info(struct blobfs *fs);
/* Gives the errno and the cause, or 0 for BDEV_OK. */
int store_explain(const struct blobfs *fs, enum bdev_status status, struct error *error);
int store_check_mutable(const struct blobfs *fs, struct error *error);

/* names.c. The first five need the names' lock. */
struct blobfs_file *names_find(const struct names *names, const char *name);
/* The file has its `name`. */
void names_add(struct names *names, struct blobfs_file *file);
void names_remove(struct names *names, struct blobfs_file *file);
/* The first file whose name is this one or sorts after it, and the next; or NULL. */
struct blobfs_file *names_from(struct names *names, const char *name);
struct blobfs_file *names_next(struct blobfs_file *file);
int names_init(struct names *names);
/* With its files. */
void names_free(struct names *names);

/* file.c */
/* NULL without memory. */
struct blobfs_file *file_allocate(struct blobfs *fs, const char *name, struct blobfs_stat stat);
void file_free(struct blobfs_file *file);
struct disk_stat disk_stat_of(struct blobfs_stat stat);
/* Unless `rc` is 0, puts "cannot VERB file NAME" before the error. Returns `rc`. */
int file_blame(const struct blobfs_file *file, const char *verb, int rc, struct error *error);

/* pages.c. All but the first two need the cache's lock, and those that wait drop it meanwhile. */
int cache_init(struct cache *cache, size_t bytes);
void cache_free(struct cache *cache);
struct page *page_find(const struct blobfs_file *file, uint64_t index);
/* A page of no file, which is the caller's until the next two. NULL if all are in use. */
struct page *page_take(struct cache *cache);
void page_assign(struct page *page, struct blobfs_file *file, uint64_t index);
void page_give_back(struct cache *cache, struct page *page);
/* Returns when page_take() is worth another try. */
void page_wait_for_one(struct cache *cache);
/* It must be idle and unpinned. What is dirty in it is lost. */
void page_discard(struct page *page);
void page_note_use(struct page *page);
void page_unpin(struct cache *cache, struct page *page);
void page_set_dirty(struct page *page, uint32_t units);
/* Notes the end of its job, if that has come, and says whether it is idle. */
bool page_settle(struct page *page);
/* It must be idle. */
void page_move(struct page *page, enum bdev_op op, uint32_t units);
/* Waits for its job, and gives that one's status. The page stays the file's meanwhile. */
enum bdev_status page_wait(struct page *page);
/* Those that the range touches, which must not be empty. */
uint32_t page_units(const struct blobfs *fs, size_t from, size_t to);

/* reading.c. The caller holds `contents`, and has kept the range within the file. */
enum bdev_status cache_read(struct blobfs_file *file, uint64_t offset, char *data, size_t bytes);

/* writing.c */
/* Within one page, with `contents` held for writing. The caller then raises the size. */
enum bdev_status cache_write(struct blobfs_file *file, uint64_t offset, const char *data,
			     size_t bytes);
/* The caller holds `contents`. */
enum bdev_status cache_write_back(struct blobfs_file *file);
/* For a file that nobody reads or writes: ends its I/O, and starts none before the thaw. */
void cache_freeze(struct blobfs_file *file);
/* Forgets what lies beyond `size`. */
void cache_thaw(struct blobfs_file *file, uint64_t size);
