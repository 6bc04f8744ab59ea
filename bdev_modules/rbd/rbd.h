/* Ceph's RBD images as bdevs. For the control thread. A build without librbd has absent/. */
#pragma once

#include "bdev/bdev.h"

#define SETTING_CEPH_CLUSTER "ceph_cluster"

int ceph_cluster_register_await(const struct api_bdev_rbd_register_cluster *params,
				struct error *error);
int ceph_cluster_unregister_await(const char *name, struct error *error);
/* Emits the call that registers that one, or with NULL each one's. */
int ceph_clusters_describe(const char *name, struct api_sink *sink, struct error *error);

/* Fills in `name`, which it chooses unless the parameters have one. */
int ceph_device_create_await(const struct api_bdev_rbd_create *params, char name[BDEV_NAME_MAX + 1],
			     struct error *error);
int ceph_device_resize_await(const char *name, uint64_t mebibytes, struct error *error);
int ceph_device_delete_await(const char *name, struct error *error);

/* From now on, I/O that a cluster has stalled is given up. */
void ceph_begin_to_stop(void);
/* Closes the images, which frees their locks for others, and waits a short while for that. */
void ceph_stop_await(void);
