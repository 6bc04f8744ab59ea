/* Methods of the NVMe-oF target. */
#include "nvmf/nvmf.h"
#include "bdev/examine.h"
#include "config/ptpl_file.h"
#include "core/log.h"
#include "rpc/handlers.h"
#include "rpc/methods/call.h"
#include "state/setting.h"

static int report_invalid(struct rpc_call *call)
{
	return error_prefix(&call->error, RPC_INVALID_PARAMS, "Invalid parameters: ");
}

int rpc_nvmf_set_config(struct rpc_call *call, const struct api_nvmf_set_config *params)
{
	return nvmf_set_config(params, &call->error) ? report_invalid(call) : 0;
}

int rpc_nvmf_set_max_subsystems(struct rpc_call *call,
				const struct api_nvmf_set_max_subsystems *params)
{
	return nvmf_set_max_subsystems(params->max_subsystems, &call->error);
}

int rpc_nvmf_create_transport(struct rpc_call *call, const struct api_nvmf_create_transport *params)
{
	int rc = nvmf_transport_create(params, &call->error);

	return rc == -EINVAL ? RPC_INVALID_PARAMS : rc;
}

int rpc_nvmf_get_transports(struct rpc_call *call, const struct api_nvmf_get_transports *params,
			    struct api_nvmf_create_transport_list *result)
{
	return nvmf_transports_report(params->trtype, &call->arena, result, &call->error);
}

int rpc_nvmf_get_stats(struct rpc_call *call, struct api_nvmf_stats *result)
{
	nvmf_report_stats(&call->arena, result);
	return 0;
}

int rpc_nvmf_get_host_stats(struct rpc_call *call, struct api_host_stats *result)
{
	nvmf_report_traffic(&call->arena, result);
	return 0;
}

int rpc_nvmf_create_subsystem(struct rpc_call *call, const struct api_nvmf_create_subsystem *params)
{
	int rc = nvmf_subsystem_create(params, &call->error);

	return rc == -EINVAL ? RPC_INVALID_PARAMS : rc;
}

int rpc_nvmf_get_subsystems(struct rpc_call *call, const struct api_nvmf_get_subsystems *params,
			    struct api_subsystem_list *result)
{
	struct nvmf_subsystem *only = NULL;
	int rc = params->nqn ? nvmf_subsystem_find(params->nqn, &only, &call->error) : 0;

	if (rc == 0)
		nvmf_subsystems_report(only, &call->arena, result);
	return rc;
}

int rpc_nvmf_delete_subsystem(struct rpc_call *call, const struct api_nvmf_delete_subsystem *params)
{
	struct nvmf_subsystem *subsystem;
	int rc = nvmf_subsystem_find(params->nqn, &subsystem, &call->error);

	if (rc)
		return setting_drop_if_missing(setting_key(SETTING_SUBSYSTEM, params->nqn)) ? 0
											    : rc;
	return nvmf_subsystem_delete_await(subsystem, &call->error);
}

int rpc_nvmf_subsystem_get_controllers(struct rpc_call *call,
				       const struct api_nvmf_subsystem_get_controllers *params,
				       struct api_controller_list *result)
{
	struct nvmf_subsystem *subsystem;
	int rc = nvmf_subsystem_find(params->nqn, &subsystem, &call->error);

	if (rc == 0)
		nvmf_controllers_report(subsystem, &call->arena, result);
	return rc;
}

int rpc_nvmf_subsystem_get_qpairs(struct rpc_call *call,
				  const struct api_nvmf_subsystem_get_qpairs *params,
				  struct api_qpair_list *result)
{
	struct nvmf_subsystem *subsystem;
	int rc = nvmf_subsystem_find(params->nqn, &subsystem, &call->error);

	if (rc == 0)
		nvmf_queues_report(subsystem, &call->arena, result);
	return rc;
}

static int read_ptpl_file_await(struct rpc_call *call, const char *path,
				struct nvmf_ptpl_file *file)
{
	uint64_t closed;
	int rc;

	do {
		closed = nvmf_ptpl_files_closed();
		rc = ptpl_file_read_await(path, setting_is_returning(), &call->arena, file,
					  &call->error);
	} while (rc == 0 && closed != nvmf_ptpl_files_closed());
	return rc;
}

int rpc_nvmf_subsystem_add_ns(struct rpc_call *call, const struct api_nvmf_subsystem_add_ns *params,
			      uint32_t *result)
{
	const char *path = params->namespace.ptpl_file;
	struct nvmf_ptpl_file contents, *file = path && *path ? &contents : NULL;
	struct nvmf_subsystem *subsystem;
	int rc;

	bdev_examined_await(params->namespace.bdev_name);
	if ((file && (rc = read_ptpl_file_await(call, path, file))) ||
	    (rc = setting_check_wanted(&call->error)) ||
	    (rc = nvmf_subsystem_find(params->nqn, &subsystem, &call->error)) ||
	    (rc = nvmf_namespace_add(subsystem, &params->namespace, file, result, &call->error)))
		return rc;
	if (file && !setting_is_returning() &&
	    ptpl_file_create_await(file->real_path, &call->error))
		log_error("namespace %u of %s will be missing after a restart: %s", *result,
			  params->nqn, call->error.text);
	return 0;
}

int rpc_nvmf_ns_add_host(struct rpc_call *call, const struct api_nvmf_ns_add_host *params)
{
	struct nvmf_subsystem *subsystem;
	int rc = nvmf_subsystem_find(params->nqn, &subsystem, &call->error);

	return rc ? rc : nvmf_viewer_add(subsystem, params->nsid, params->host, &call->error);
}

int rpc_nvmf_ns_remove_host(struct rpc_call *call, const struct api_nvmf_ns_remove_host *params)
{
	struct nvmf_subsystem *subsystem;
	int rc = nvmf_subsystem_find(params->nqn, &subsystem, &call->error);

	return rc ? rc
		  : nvmf_viewer_remove_await(subsystem, params->nsid, params->host, &call->error);
}

int rpc_nvmf_subsystem_remove_ns(struct rpc_call *call,
				 const struct api_nvmf_subsystem_remove_ns *params)
{
	struct nvmf_subsystem *subsystem;
	int rc = nvmf_subsystem_find(params->nqn, &subsystem, &call->error);

	return rc ? rc : nvmf_namespace_remove_await(subsystem, params->nsid, &call->error);
}

int rpc_nvmf_subsystem_set_ns_ana_group(struct rpc_call *call,
					const struct api_nvmf_subsystem_set_ns_ana_group *params)
{
	struct nvmf_subsystem *subsystem;
	int rc = nvmf_subsystem_find(params->nqn, &subsystem, &call->error);

	return rc ? rc
		  : nvmf_namespace_set_ana_group(subsystem, params->nsid, params->anagrpid,
						 &call->error);
}

int rpc_nvmf_subsystem_add_listener(struct rpc_call *call,
				    const struct api_nvmf_subsystem_add_listener *params)
{
	struct nvmf_subsystem *subsystem;
	int rc = nvmf_subsystem_find(params->nqn, &subsystem, &call->error);

	return rc ? rc : nvmf_listener_add(subsystem, params, &call->error);
}

int rpc_nvmf_subsystem_remove_listener(struct rpc_call *call,
				       const struct api_nvmf_subsystem_remove_listener *params)
{
	struct nvmf_subsystem *subsystem;
	int rc = nvmf_subsystem_find(params->nqn, &subsystem, &call->error);

	return rc ? rc : nvmf_listener_remove(subsystem, &params->listen_address, &call->error);
}

int rpc_nvmf_subsystem_listener_set_ana_state(
	struct rpc_call *call, const struct api_nvmf_subsystem_listener_set_ana_state *params)
{
	struct nvmf_subsystem *subsystem;
	int rc = nvmf_subsystem_find(params->nqn, &subsystem, &call->error);

	return rc ? rc
		  : nvmf_listener_set_ana_state(subsystem, &params->listen_address,
						params->anagrpid, params->ana_state, &call->error);
}

int rpc_nvmf_subsystem_get_listeners(struct rpc_call *call,
				     const struct api_nvmf_subsystem_get_listeners *params,
				     struct api_listener_list *result)
{
	struct nvmf_subsystem *subsystem;
	int rc = nvmf_subsystem_find(params->nqn, &subsystem, &call->error);

	if (rc == 0)
		nvmf_listeners_report(subsystem, &call->arena, result);
	return rc;
}

int rpc_nvmf_subsystem_add_host(struct rpc_call *call,
				const struct api_nvmf_subsystem_add_host *params)
{
	struct nvmf_subsystem *subsystem;
	const struct key_names keys = {params->psk, params->dhchap_key, params->dhchap_ctrlr_key};
	int rc = nvmf_subsystem_find(params->nqn, &subsystem, &call->error);

	rc = rc ? rc : nvmf_host_add(subsystem, params->host, keys, &call->error);
	return rc == -ENOKEY ? report_invalid(call) : rc;
}

int rpc_nvmf_subsystem_set_keys(struct rpc_call *call,
				const struct api_nvmf_subsystem_set_keys *params)
{
	struct nvmf_subsystem *subsystem;
	const struct key_names keys = {params->psk, params->dhchap_key, params->dhchap_ctrlr_key};

	if (nvmf_subsystem_find(params->nqn, &subsystem, &call->error))
		return report_invalid(call);

	int rc = nvmf_host_set_keys(subsystem, params->host, keys, &call->error);
	return rc == -ENOKEY ? report_invalid(call) : rc;
}

int rpc_nvmf_subsystem_remove_host(struct rpc_call *call,
				   const struct api_nvmf_subsystem_remove_host *params)
{
	struct nvmf_subsystem *subsystem;
	int rc = nvmf_subsystem_find(params->nqn, &subsystem, &call->error);

	return rc ? rc
		  : nvmf_host_remove_await(subsystem, params->host, params->timeout_ms,
					   &call->error);
}

int rpc_nvmf_subsystem_allow_any_host(struct rpc_call *call,
				      const struct api_nvmf_subsystem_allow_any_host *params)
{
	struct nvmf_subsystem *subsystem;
	int rc = nvmf_subsystem_find(params->nqn, &subsystem, &call->error);

	if (rc == 0)
		nvmf_allow_any_host(subsystem, params->allow_any_host);
	return rc;
}

int rpc_nvmf_discovery_add_referral(struct rpc_call *call,
				    const struct api_nvmf_discovery_add_referral *params)
{
	return nvmf_referral_add(params, &call->error);
}

int rpc_nvmf_discovery_remove_referral(struct rpc_call *call,
				       const struct api_nvmf_discovery_remove_referral *params)
{
	return nvmf_referral_remove(params, &call->error);
}

int rpc_nvmf_discovery_get_referrals(struct rpc_call *call,
				     struct api_nvmf_discovery_add_referral_list *result)
{
	nvmf_referrals_report(&call->arena, result);
	return 0;
}
