/* What the files about an image's bdev share. It belongs to the control thread. */
#pragma once

#include "bdev/module.h"
#include "bdev_modules/rbd/cluster.h"
#include "bdev_modules/rbd/image.h"

/* A healthy cluster closes an image in a few milliseconds. */
enum { CEPH_CLOSING_MS = 3000 };

struct ceph_device {
	struct bdev bdev;
	/* Reactors read this. It is NULL while the image is being opened again. */
	struct ceph_image *_Atomic image;
	struct ceph_cluster *cluster;
	struct ceph_image_name name;
	struct arena arena;
	uint64_t serial; /* marks its images, which may outlast it */
	unsigned int references;
	bool is_closed; /* for good */

	/* The supervisor's. */
	struct event roused;
	bool has_news;
	struct error fault; /* empty unless the last check has failed */

	struct ceph_impatience impatience; /* while it is being deleted */
};

extern const struct bdev_ops ceph_ops;

static inline struct ceph_device *ceph_device_of(const struct bdev *bdev)
{
	return CONTAINER_OF(bdev, struct ceph_device, bdev);
}

/* device.c */

void ceph_device_release(struct ceph_device *device);

/* supervisor.c */

/* Gives it an image, through a new connection if the cluster's is blocklisted. */
int ceph_device_open_await(struct ceph_device *device, struct error *error);
/* For a registered one: a task that looks after it until it is closed. */
int ceph_device_supervise(struct ceph_device *device);
/* Gives the bdev its image's size. */
void ceph_device_follow_size(struct ceph_device *device);
/* Its I/O fails from now on. May be repeated. */
void ceph_device_close(struct ceph_device *device);
