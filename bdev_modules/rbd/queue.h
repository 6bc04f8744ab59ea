/*
 * One open image's I/O. librbd allocates, takes locks and throttles, so no reactor calls it: a
 * thread of the queue's own submits, and Ceph's threads send the completions to the reactors.
 *
 * librbd cannot cancel, so it is given copies, never a submitter's memory. An I/O can thus end
 * while its request goes on. A write does so only when it is given up, since it may yet land.
 */
#pragma once

#include <pthread.h>

#include "bdev/io.h"
#include "bdev_modules/rbd/library.h"

/* So long without an answer counts as a stall. */
enum { CEPH_STALL_MS = 5000 };

struct ceph_queue {
	/* Fixed once it is started. */
	rbd_image_t image;
	const char *label;				       /* for the log */
	void (*suspect)(struct ceph_queue *queue, int reason); /* of a failure, on Ceph's thread */

	pthread_mutex_t lock; /* guards the rest, and is never held across a copy or Ceph's calls */
	pthread_cond_t changed;
	TAILQ_HEAD(, ceph_io) waiting;
	TAILQ_HEAD(, ceph_request) sent; /* oldest first */
	size_t request_count;
	size_t request_bytes;
	bool has_thread;
	bool is_shut;
};

void ceph_queue_init(struct ceph_queue *queue, const char *label,
		     void (*suspect)(struct ceph_queue *queue, int reason));
/* The thread inherits the caller's signal mask. */
int ceph_queue_start(struct ceph_queue *queue, rbd_image_t image, struct error *error);

/* On reactors. A NULL queue is one that is out of reach. */
enum bdev_status ceph_queue_submit(struct ceph_queue *queue, struct bdev_io *io);
void ceph_queue_abort(struct ceph_queue *queue, struct bdev_io *io);

/* Fails all I/O, now and from now on, but for the writes that librbd has. */
void ceph_queue_shut(struct ceph_queue *queue);
/* Fails those too, and returns their number. */
size_t ceph_queue_give_up(struct ceph_queue *queue);
bool ceph_queue_is_stalled(struct ceph_queue *queue);
/* Whether librbd has a request that changes the image. */
bool ceph_queue_is_writing(struct ceph_queue *queue);

/* For one that is shut. Blocks until its thread has left and librbd has ended every request. */
void ceph_queue_drain(struct ceph_queue *queue);
