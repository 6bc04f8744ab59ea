/*
 * What the files of this module share. A read or write takes the first of these ways that suits
 * it, and one that the kernel turns down or cuts short is repeated whole in a later one:
 *
 *   1. a plain system call on the reactor, if the file is in memory (blocking.c);
 *   2. the reactor's ring, for a block device that honours RWF_NOWAIT (nowait.c);
 *   3. the ring of the device's submitter thread, for any other direct I/O (submitter.c);
 *   4. a plain system call on one of the device's workers, as for all else (blocking.c).
 *
 * No file on a disk takes the second way, because file systems wait whatever RWF_NOWAIT says, in
 * both engines: for room in the disk's queue, for their journal, and for a thaw.
 */
#pragma once

#include <sys/stat.h>

#include "bdev/module.h"
#include "bdev_modules/file/crew.h"
#include "bdev_modules/file/ring.h"
#include "bdev_modules/file/sysfs.h"

/* The result of a transfer that meets the end of the file. No read or write gives it otherwise. */
enum { FILE_ENDED = -ERANGE };

/* An engine and its ring on each reactor, which exist while it has devices. */
struct file_engine {
	const struct ring_engine *rings;
	struct task_lock lock;
	size_t devices;
	struct reactor_ring *by_reactor;
};

/* One reactor's count of one device's I/O in its ring. */
struct ring_share {
	_Alignas(CACHE_LINE_BYTES) unsigned int in_use;
};

struct file_device {
	/* Fixed once registered. */
	struct bdev bdev;
	struct file_engine *engine;
	struct ring_share *shares;
	char *path; /* as it was given, made absolute */
	struct stat status;
	struct line wwid; /* with any partition's number; "" if there is none */
	int fd;
	bool block_size_given;
	bool fallocate_allowed;
	bool can_zero; /* without writing zeroes */
	bool direct;

	atomic_bool nowait; /* a reactor may submit to it */
	struct crew submitter;
	struct crew workers;

	pthread_mutex_t sync_lock;
	_Atomic uint64_t syncs_begun;
	atomic_int sync_failure; /* the first, as a negative errno */
};

static inline struct file_device *file_of(const struct bdev *bdev)
{
	return CONTAINER_OF(bdev, struct file_device, bdev);
}

static inline bool file_is_block_device(const struct file_device *device)
{
	return S_ISBLK(device->status.st_mode);
}

static inline int file_write_flags(const struct bdev_io *io)
{
	return io->op == BDEV_WRITE && io->fua ? RWF_DSYNC : 0;
}

/* Setting up. All of these block, so they run on workers. */

/* Opens and locks `path`, and fills in `status` and `fd`. -EBUSY means that another has it. */
int file_open(struct file_device *device, struct error *error);
/* Finds the geometry and abilities of the open file. */
int file_probe(struct file_device *device, struct error *error);
int file_count_blocks(const struct file_device *device, uint64_t *block_count, struct error *error);
/* Fills in `wwid`, and refuses the file if that is not the `expected` one, unless NULL. */
int file_identify(struct file_device *device, const char *expected, struct error *error);
struct uuid file_derive_uuid(const struct file_device *device);

/* I/O. */

enum bdev_status file_submit(struct bdev_io *io);
/* The status for a result in bytes or a negative errno. Logs a failure. Any thread may call it. */
enum bdev_status file_status(const struct bdev_io *io, int64_t result);
/* Makes this and every later flush fail. */
void file_note_sync_failure(struct file_device *device, int reason);

int nowait_join_await(struct file_engine *engine, struct error *error);
void nowait_leave_await(struct file_engine *engine);
/* False if the device has had its share of the ring. */
bool nowait_submit(struct bdev_io *io);

void submitter_init(struct file_device *device);

void workers_init(struct file_device *device);
/* Reads or writes all of it. Returns 0 or a negative errno. */
int file_transfer(const struct bdev_io *io);
