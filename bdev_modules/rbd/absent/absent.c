/* Stands for the module in a build without librbd's headers. */
#include "bdev_modules/rbd/rbd.h"

#include <string.h>

#include "state/setting.h"

static int refuse(struct error *error)
{
	return error_set(error, -ENOTSUP,
			 "this build of Basalt has no Ceph support; install librbd-dev, and build "
			 "it again with BASALT_RBD on");
}

/* A state that another build has saved may have one, which can then be deleted as usual. */
static int drop_missing(const char *kind, const char *name, struct error *error)
{
	const char *call = setting_missing_call(setting_key(kind, name));

	if (!call || strncmp(call, "bdev_rbd_", strlen("bdev_rbd_")) != 0)
		return refuse(error);
	setting_drop(setting_key(kind, name));
	return 0;
}

int ceph_cluster_register_await(const struct api_bdev_rbd_register_cluster *params,
				struct error *error)
{
	return refuse(error);
}

int ceph_cluster_unregister_await(const char *name, struct error *error)
{
	return drop_missing(SETTING_CEPH_CLUSTER, name, error);
}

int ceph_clusters_describe(const char *name, struct api_sink *sink, struct error *error)
{
	return name ? refuse(error) : 0;
}

int ceph_device_create_await(const struct api_bdev_rbd_create *params, char name[BDEV_NAME_MAX + 1],
			     struct error *error)
{
	return refuse(error);
}

int ceph_device_resize_await(const char *name, uint64_t mebibytes, struct error *error)
{
	return refuse(error);
}

int ceph_device_delete_await(const char *name, struct error *error)
{
	return drop_missing(SETTING_BDEV, name, error);
}

void ceph_begin_to_stop(void)
{
}

void ceph_stop_await(void)
{
}
