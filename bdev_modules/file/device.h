/*
 * What the files of this module share. A read or write takes the first of these ways that suits
 * it, and one that the kernel turns down or cuts short is repeated whole in a later one:
 *
 *   1. a plain system call on the reactor, if the file is in memory (blocking.c);
 *   2. the reactor's ring, for a block device that honours RWF_NOWAIT (lane.c);
 *   3. the same ring, but submitted by a helper thread, for any other direct I/O (lane.c);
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
enum { FILE_MOST_WORKERS = 16 };

/* Owned by its reactor, and shared by all of an engine's devices. */
struct reactor_ring {
	_Alignas(CACHE_LINE_BYTES) struct ring ring;
	unsigned int slots_taken;
	struct deferred submission;
	struct poller poller;
	struct watch watch;
	int watch_result;
	unsigned int staged_count;
	struct bdev_io *staged[RING_BATCH];
};

/* An engine and its ring on each reactor, which exist while it has devices. */
struct file_engine {
	const struct ring_engine *rings;
	struct task_lock lock;
	size_t devices;
	struct reactor_ring *by_reactor;
};

/* One reactor's way to one device. */
struct file_lane {
	/* Fixed. */
	_Alignas(CACHE_LINE_BYTES) struct file_device *device;
	struct reactor *reactor;

	/* Owned by the reactor. */
	unsigned int slots_taken;
	TAILQ_HEAD(, crew_entry) backlog; /* waits for a slot */
	struct deferred rousing;

	struct crew submitter;
};

/* An I/O's scratch space. */
struct file_io {
	struct crew_entry entry;
	bool in_backlog;
	bool may_block; /* so a helper submits it */
	int refused_with;
	struct message refusal;
};

static_assert(sizeof(struct file_io) <= sizeof(((struct bdev_io *)0)->scratch), "it fits");

struct file_device {
	/* Fixed once registered. */
	struct bdev bdev;
	struct file_engine *engine;
	struct file_lane *lanes; /* one for each reactor */
	char *path;		 /* as it was given, made absolute */
	struct stat status;
	struct line wwid; /* with any partition's number; "" if there is none */
	int fd;
	bool block_size_given;
	bool fallocate_allowed;
	bool can_zero; /* without writing zeroes */
	bool direct;

	atomic_bool nowait; /* a reactor may submit to it */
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

static inline struct file_io *file_io_of(struct bdev_io *io)
{
	return (struct file_io *)io->scratch;
}

static inline struct reactor_ring *file_ring_of(const struct file_lane *lane)
{
	return &lane->device->engine->by_reactor[lane->reactor->index];
}

/* As for preadv2(). */
static inline int file_ring_flags(struct bdev_io *io)
{
	return (io->op == BDEV_WRITE && io->fua ? RWF_DSYNC : 0) |
	       (file_io_of(io)->may_block ? 0 : RWF_NOWAIT);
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

int engine_join_await(struct file_engine *engine, struct error *error);
void engine_leave_await(struct file_engine *engine);

/* These run on a reactor. */
void lanes_attach(struct reactor_ring *here);
void lane_submit(struct bdev_io *io);
void lane_abort(struct bdev_io *io);

void lane_init(struct file_lane *lane, struct file_device *device, struct reactor *reactor);
/* From any thread: the I/O has a slot in the ring, but has not reached the kernel. */
void lane_hand_back(struct bdev_io *io, int reason);

void submitter_init(struct file_lane *lane);
void submitter_add(struct file_lane *lane, struct bdev_io *io);

void workers_init(struct file_device *device);
/* Reads or writes all of it. Returns 0 or a negative errno. */
int file_transfer(const struct bdev_io *io);

/* restoring.c */
int file_check_restorable(const struct file_device *device, const char *name, struct error *error);

/* handover.c */
void file_pass(struct bdev *bdev, struct heirloom *heirloom);

/* unaided.c */
bool file_read_blocking(struct bdev *bdev, uint64_t offset, size_t bytes, void *data);
