/* How a cluster is reached, and as whom. For the control thread. */
#pragma once

#include "api/api.h"
#include "core/arena.h"
#include "core/error.h"
#include "state/setting.h"

struct ceph_access {
	struct api_bdev_rbd_register_cluster params; /* a bdev's own has no name */
	struct arena arena;			     /* has all of their text */
};

/* No error quotes a key, or what may be one. */
int ceph_access_check(const struct api_bdev_rbd_register_cluster *params, struct error *error);
/* Free its arena afterwards, even after a failure. */
int ceph_access_copy(struct ceph_access *access, const struct api_bdev_rbd_register_cluster *params,
		     struct error *error);
/* Equal for equal parameters. */
struct uuid ceph_access_fingerprint(const struct ceph_access *access);
/* NULL if it is not given. */
const char *ceph_access_option(const struct ceph_access *access, const char *name);

/*
 * Moves an inline key to a file that belongs to that setting, and puts Ceph's option `keyfile` in
 * its place. Until then the parameters must not be described.
 */
int ceph_access_store_key_await(struct ceph_access *access, struct setting_key owner,
				struct error *error);
void ceph_access_erase_key_await(struct setting_key owner);
/* Held from the last check of a name until it is taken, and around erasing: files go by names. */
extern struct task_lock ceph_names_lock;
