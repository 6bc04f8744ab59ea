/* A way to a cluster, registered or one bdev's own. It outlasts its connections. Control thread. */
#pragma once

#include "bdev_modules/rbd/connection.h"
#include "core/task.h"

struct ceph_cluster {
	struct ceph_access access;
	struct ceph_connection *connection; /* NULL until it is needed */
	struct task_lock connecting;
	unsigned int references;
	unsigned int bdev_count; /* with those that are being created */
	TAILQ_ENTRY(ceph_cluster) link;
};

/* Both give a reference. */
int ceph_cluster_create(const struct api_bdev_rbd_register_cluster *params,
			struct ceph_cluster **cluster, struct error *error);
int ceph_cluster_find(const char *name, struct ceph_cluster **cluster, struct error *error);
void ceph_cluster_release(struct ceph_cluster *cluster);

/* Leaves it with a connection that is not known to be blocklisted. */
int ceph_cluster_connect_await(struct ceph_cluster *cluster, uint64_t deadline,
			       struct error *error);
/* For the daemon's end. Their settings stay. */
void ceph_clusters_clear(void);
