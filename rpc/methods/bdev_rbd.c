/* Methods about Ceph's clusters and images. */
#include "bdev_modules/rbd/rbd.h"
#include "rpc/handlers.h"
#include "rpc/methods/call.h"

int rpc_bdev_rbd_register_cluster(struct rpc_call *call,
				  const struct api_bdev_rbd_register_cluster *params,
				  const char **result)
{
	*result = params->name;
	return ceph_cluster_register_await(params, &call->error);
}

int rpc_bdev_rbd_unregister_cluster(struct rpc_call *call,
				    const struct api_bdev_rbd_unregister_cluster *params)
{
	return ceph_cluster_unregister_await(params->name, &call->error);
}

struct listing {
	struct api_sink sink;
	json_t *clusters;
	bool incomplete;
};

static void list_cluster(struct api_sink *sink, enum api_method method, const void *params)
{
	struct listing *listing = CONTAINER_OF(sink, struct listing, sink);
	json_t *given = rpc_encode(rpc_methods[method].params, params);
	json_t *cluster = json_pack("{sO}", "cluster_name", json_object_get(given, "name"));

	json_object_del(given, "name");
	listing->incomplete |= json_object_update_new(cluster, given) != 0;
	listing->incomplete |= json_array_append_new(listing->clusters, cluster) != 0;
}

int rpc_bdev_rbd_get_clusters_info(struct rpc_call *call,
				   const struct api_bdev_rbd_get_clusters_info *params,
				   void **result)
{
	struct listing listing = {{list_cluster}, json_array()};
	int rc = ceph_clusters_describe(params->name, &listing.sink, &call->error);

	if (rc == 0 && (!listing.clusters || listing.incomplete))
		rc = error_no_memory(&call->error);
	if (rc == 0)
		*result = json_incref(params->name ? json_array_get(listing.clusters, 0)
						   : listing.clusters);
	json_decref(listing.clusters);
	return rc;
}

int rpc_bdev_rbd_create(struct rpc_call *call, const struct api_bdev_rbd_create *params,
			const char **result)
{
	char *name = arena_alloc(&call->arena, 1, BDEV_NAME_MAX + 1);

	*result = name;
	return name ? ceph_device_create_await(params, name, &call->error)
		    : error_no_memory(&call->error);
}

int rpc_bdev_rbd_resize(struct rpc_call *call, const struct api_bdev_rbd_resize *params)
{
	return ceph_device_resize_await(params->name, params->new_size, &call->error);
}

int rpc_bdev_rbd_delete(struct rpc_call *call, const struct api_bdev_rbd_delete *params)
{
	return ceph_device_delete_await(params->name, &call->error);
}
