/*
 * One opening of an image. The control thread counts its users, among them the errands that work
 * on it, and it is closed after the last. In a stall that may be long after its bdev has gone.
 */
#pragma once

#include "bdev_modules/rbd/connection.h"
#include "bdev_modules/rbd/queue.h"
#include "core/task.h"

struct ceph_image_name {
	const char *pool;
	const char *image;
	const char *id; /* optional: any other is refused */
	bool read_only;
};

struct ceph_image {
	/* Fixed once it is open. */
	struct ceph_connection *connection;
	struct ceph_image_name name;
	struct arena arena;
	const char *label;
	rados_ioctx_t pool;
	rbd_image_t handle;
	uint64_t watch;
	bool is_watched;
	bool is_unheard;	 /* opened only to read, so the cluster sends it no notices */
	bool has_exclusive_lock; /* the feature */
	char id[128];
	char header[sizeof("rbd_header.") + 128]; /* the object */
	struct uuid uuid;			  /* the same on every daemon */
	uint64_t stripe_unit;

	struct ceph_queue queue;
	pthread_mutex_t measuring; /* so that `bytes` never goes back to an older answer */
	_Atomic uint64_t bytes;
	atomic_bool is_open_elsewhere; /* at the last roll call */
	atomic_bool has_news;
	struct message news;

	/* The control thread's. */
	struct uuid topic; /* of its errands */
	unsigned int references;
	uint64_t owner;		 /* the serial of the device that has had it, or 0 */
	const struct bdev *bdev; /* while that has it */
	/* Likewise: called when the image may have changed, or its I/O has failed. */
	void (*changed)(void *listener);
	void *listener;
	LIST_ENTRY(ceph_image) link;
};

int ceph_image_open_await(struct ceph_connection *connection, struct ceph_image_name name,
			  uint64_t deadline, struct ceph_image **image, struct error *error);
void ceph_image_release(struct ceph_image *image);
/* Fails while an earlier opening may still write. The opening asks too; ask again after a wait. */
int ceph_image_check_no_stray_writes(const struct ceph_image *image, struct error *error);

/* Both bring `bytes` up to date. -ENOENT means that it has been deleted. */
int ceph_image_check_await(struct ceph_image *image, struct error *error);
int ceph_image_grow_await(struct ceph_image *image, uint64_t bytes, struct error *error);
/* After a failure, others count as answering. */
int ceph_image_call_roll_await(struct ceph_image *image, bool *others_answer, struct error *error);

struct ceph_impatience {
	struct timer timer;
	uint64_t owner;
};

/* Gives up the I/O of those that stall, until the timer is cancelled. An owner of 0 means any. */
void ceph_images_lose_patience(struct ceph_impatience *impatience, uint64_t owner);
/* Returns when that owner's are closed, or are stalled, or at the deadline. */
void ceph_images_closed_await(uint64_t owner, uint64_t deadline);
