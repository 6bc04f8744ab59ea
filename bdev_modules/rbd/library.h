/* librbd and librados, which are loaded at first use, so that only their users pay for them. */
#pragma once

#include <rbd/librbd.h>

#include "core/error.h"

/* What librados returns to a client that the cluster has blocklisted. */
enum { CEPH_BLOCKLISTED = -ESHUTDOWN };

#define CEPH_FUNCTIONS(X)                \
	X(rados_buffer_free)             \
	X(rados_cluster_fsid)            \
	X(rados_conf_get)                \
	X(rados_conf_read_file)          \
	X(rados_conf_set)                \
	X(rados_connect)                 \
	X(rados_create2)                 \
	X(rados_decode_notify_response)  \
	X(rados_free_notify_response)    \
	X(rados_get_instance_id)         \
	X(rados_getaddrs)                \
	X(rados_ioctx_create)            \
	X(rados_ioctx_destroy)           \
	X(rados_lock_exclusive)          \
	X(rados_notify2)                 \
	X(rados_shutdown)                \
	X(rados_stat)                    \
	X(rados_unlock)                  \
	X(rbd_aio_compare_and_write)     \
	X(rbd_aio_create_completion)     \
	X(rbd_aio_discard)               \
	X(rbd_aio_flush)                 \
	X(rbd_aio_get_return_value)      \
	X(rbd_aio_read)                  \
	X(rbd_aio_release)               \
	X(rbd_aio_write)                 \
	X(rbd_aio_write_zeroes)          \
	X(rbd_close)                     \
	X(rbd_config_image_list)         \
	X(rbd_config_image_list_cleanup) \
	X(rbd_get_features)              \
	X(rbd_get_id)                    \
	X(rbd_get_size)                  \
	X(rbd_get_stripe_unit)           \
	X(rbd_open)                      \
	X(rbd_open_read_only)            \
	X(rbd_resize2)                   \
	X(rbd_update_unwatch)            \
	X(rbd_update_watch)

struct ceph_library {
#define CEPH_MEMBER(name) __typeof__(name) *(name);
	CEPH_FUNCTIONS(CEPH_MEMBER)
#undef CEPH_MEMBER
	bool compares_stripe_units; /* before Reef, a compare-and-write takes at most 512 bytes */
};

/* Fixed once it is loaded. */
extern struct ceph_library ceph;

/* Blocks. May be repeated, on any thread. */
int ceph_library_load(struct error *error);
