/* One client of a cluster, with Ceph's threads. The control thread counts its users. */
#pragma once

#include "bdev_modules/rbd/access.h"
#include "bdev_modules/rbd/library.h"

/* Ten years, for `ceph osd blocklist add`, whose own hour a daemon that is cut off may outlast. */
#define CEPH_BLOCKLIST_SECONDS "315360000"

struct ceph_connection {
	/* Fixed once it is made. */
	struct ceph_access access;
	rados_t rados;
	struct uuid fsid;
	char address[128]; /* as `ceph osd blocklist` takes it */

	atomic_bool is_blocklisted; /* and so of no more use */
	unsigned int references;
};

int ceph_connect_await(const struct ceph_access *access, uint64_t deadline,
		       struct ceph_connection **connection, struct error *error);
/* For a connection that was not made by its deadline. */
int ceph_explain_silence(struct error *error);
/* The last user's call shuts it down, on another thread. */
void ceph_connection_release(struct ceph_connection *connection);

static inline const char *ceph_user_of(const struct ceph_access *access)
{
	return access->params.user_id ? access->params.user_id : "admin";
}
