/* Methods of the vhost controllers. */
#include "transports/vhost/vhost.h"

#include <string.h>

#include "rpc/handlers.h"
#include "rpc/methods/call.h"

/* SPDK gives these methods one code, and tells their failures apart by the leading phrase. */
static int phrased(struct rpc_call *call, int rc)
{
	return rc ? error_prefix(&call->error, rc, "%s: ", strerror(-rc)) : 0;
}

int rpc_vhost_create_blk_controller(struct rpc_call *call,
				    const struct api_vhost_create_blk_controller *params)
{
	return phrased(call, vhost_blk_create(params, &call->error));
}

int rpc_vhost_create_scsi_controller(struct rpc_call *call,
				     const struct api_vhost_create_scsi_controller *params)
{
	return phrased(call, vhost_scsi_create(params, &call->error));
}

int rpc_vhost_start_scsi_controller(struct rpc_call *call,
				    const struct api_vhost_start_scsi_controller *params)
{
	return phrased(call, vhost_scsi_start(params->ctrlr, &call->error));
}

int rpc_vhost_scsi_controller_add_target(struct rpc_call *call,
					 const struct api_vhost_scsi_controller_add_target *params,
					 uint32_t *result)
{
	return phrased(call, vhost_scsi_add_target(params, result, &call->error));
}

int rpc_vhost_scsi_controller_remove_target(
	struct rpc_call *call, const struct api_vhost_scsi_controller_remove_target *params)
{
	return phrased(call, vhost_scsi_remove_target_await(params->ctrlr, params->scsi_target_num,
							    &call->error));
}

int rpc_vhost_controller_set_coalescing(struct rpc_call *call,
					const struct api_vhost_controller_set_coalescing *params)
{
	struct vhost_controller *controller;
	int rc = vhost_controller_find(params->ctrlr, &controller, &call->error);

	if (rc == 0)
		rc = vhost_controller_set_coalescing(controller, params->delay_base_us,
						     params->iops_threshold, &call->error);
	return phrased(call, rc);
}

int rpc_vhost_delete_controller(struct rpc_call *call,
				const struct api_vhost_delete_controller *params)
{
	return phrased(call, vhost_controller_delete_await(params->ctrlr, &call->error));
}

int rpc_vhost_get_controllers(struct rpc_call *call, const struct api_vhost_get_controllers *params,
			      struct api_vhost_controller_list *result)
{
	struct vhost_controller *only = NULL;

	if (params->name && vhost_controller_find(params->name, &only, &call->error))
		return -ENODEV;
	vhost_controllers_report(only, &call->arena, result);
	return 0;
}

static int check_transport(const char *name, int code, struct error *error)
{
	if (!name || strcmp(name, VHOST_BLK_TRANSPORT) == 0)
		return 0;
	return error_set(error, code,
			 "there is no transport \"%.80s\"; the only one is " VHOST_BLK_TRANSPORT,
			 name);
}

int rpc_virtio_blk_create_transport(struct rpc_call *call,
				    const struct api_virtio_blk_create_transport *params)
{
	if (check_transport(params->name, -ENOENT, &call->error))
		return -ENOENT;
	return error_set(&call->error, -EEXIST,
			 VHOST_BLK_TRANSPORT " is always there; leave this call out");
}

int rpc_virtio_blk_get_transports(struct rpc_call *call,
				  const struct api_virtio_blk_get_transports *params,
				  struct api_virtio_blk_transport_list *result)
{
	static struct api_virtio_blk_transport only = {VHOST_BLK_TRANSPORT};

	*result = (struct api_virtio_blk_transport_list){&only, 1};
	return check_transport(params->name, -ENODEV, &call->error);
}
