/* Methods of blobfs. */
#include "blobfs/devices.h"
#include "rpc/handlers.h"
#include "rpc/methods/call.h"

int rpc_blobfs_create(struct rpc_call *call, const struct api_blobfs_create *params)
{
	const struct blobfs_format_options options = {params->cluster_sz, params->force};

	return blobfs_format_await(params->bdev_name, &options, &call->error);
}

int rpc_blobfs_detect(struct rpc_call *call, const struct api_blobfs_detect *params, bool *result)
{
	return blobfs_detect_await(params->bdev_name, result, &call->error);
}
