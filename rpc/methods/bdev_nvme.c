/* Methods for SSDs and remote targets. */
#include <ctype.h>

#include "bdev_modules/nvme/nvme_bdevs.h"
#include "nvmf/nvmf.h"
#include "rpc/handlers.h"
#include "rpc/methods/call.h"

/* The module begins a text with a capital only where it has SPDK's own phrase. */
static int keep_phrase(struct rpc_call *call, int rc)
{
	call->has_phrase = rc && isupper((unsigned char)*call->error.text);
	return rc;
}

int rpc_bdev_nvme_set_options(struct rpc_call *call, const struct api_bdev_nvme_set_options *params)
{
	return keep_phrase(call, nvme_bdevs_set_options(params, &call->error));
}

int rpc_bdev_nvme_attach_controller(struct rpc_call *call,
				    const struct api_bdev_nvme_attach_controller *params,
				    struct api_string_list *result)
{
	return keep_phrase(call,
			   nvme_bdevs_attach_await(params, &call->arena, result, &call->error));
}

int rpc_bdev_nvme_set_keys(struct rpc_call *call, const struct api_bdev_nvme_set_keys *params)
{
	return nvme_bdevs_set_keys_await(params, &call->error);
}

int rpc_bdev_nvme_detach_controller(struct rpc_call *call,
				    const struct api_bdev_nvme_detach_controller *params)
{
	return nvme_bdevs_detach_await(params, &call->error);
}

int rpc_bdev_nvme_reset_controller(struct rpc_call *call,
				   const struct api_bdev_nvme_reset_controller *params)
{
	return nvme_bdevs_reset_await(params, &call->error);
}

int rpc_bdev_nvme_get_controllers(struct rpc_call *call,
				  const struct api_bdev_nvme_get_controllers *params,
				  struct api_attached_controller_list *result)
{
	return keep_phrase(call, nvme_bdevs_report_controllers(params->name, &call->arena, result,
							       &call->error));
}

int rpc_bdev_nvme_get_controller_health_info(
	struct rpc_call *call, const struct api_bdev_nvme_get_controller_health_info *params,
	struct api_controller_health *result)
{
	return nvme_bdevs_report_health_await(params->name, &call->arena, result, &call->error);
}

int rpc_bdev_nvme_get_io_paths(struct rpc_call *call,
			       const struct api_bdev_nvme_get_io_paths *params,
			       struct api_io_paths *result)
{
	struct api_io_path_list paths = {0};

	nvme_bdevs_report_paths(params->name, &call->arena, &paths);
	if (!ARENA_LIST(&call->arena, &result->poll_groups, reactor_count))
		return error_no_memory(&call->error);
	for (unsigned int i = 0; i < reactor_count && paths.count; i++)
		result->poll_groups.items[result->poll_groups.count++] = (struct api_reactor_paths){
			arena_printf(&call->arena, NVMF_THREAD_NAME, i), paths};
	return 0;
}

int rpc_bdev_nvme_set_multipath_policy(struct rpc_call *call,
				       const struct api_bdev_nvme_set_multipath_policy *params)
{
	return nvme_bdevs_set_policy(params, &call->error);
}
