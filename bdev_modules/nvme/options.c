/* The options that controllers are attached with. */
#include <string.h>

#include "bdev_modules/nvme/group.h"

#define FOR_EACH_OPTION(DO)        \
	DO(action_on_timeout)      \
	DO(timeout_us)             \
	DO(timeout_admin_us)       \
	DO(keep_alive_timeout_ms)  \
	DO(bdev_retry_count)       \
	DO(transport_ack_timeout)  \
	DO(transport_tos)          \
	DO(tcp_connect_timeout_ms) \
	DO(write_holdoff_ms)       \
	FOR_EACH_PATH_OPTION(DO)

#define FOR_EACH_PATH_OPTION(DO)   \
	DO(ctrlr_loss_timeout_sec) \
	DO(reconnect_delay_sec)    \
	DO(fast_io_fail_timeout_sec)

static struct api_bdev_nvme_set_options options;
static struct chap_policy chap_policy;
static bool options_changed;

struct api_multipath_options nvme_policy_spell_out(struct nvme_policy policy)
{
	return (struct api_multipath_options){
		true, policy.policy, true, policy.selector, true, policy.min_io,
	};
}

bool nvme_policy_equal(struct nvme_policy a, struct nvme_policy b)
{
	return a.policy == b.policy && a.selector == b.selector && a.min_io == b.min_io;
}

struct nvme_policy nvme_policy_apply(struct nvme_policy policy,
				     const struct api_multipath_options *changes)
{
	return (struct nvme_policy){
		.policy = changes->has_policy ? changes->policy : policy.policy,
		.selector = changes->has_selector ? changes->selector : policy.selector,
		.min_io = changes->has_min_io ? changes->min_io : MAX(policy.min_io, 1),
	};
}

const struct api_bdev_nvme_set_options *nvme_bdevs_options(void)
{
	if (options_changed)
		return &options;
	options = (struct api_bdev_nvme_set_options){
		.action_on_timeout = API_TIMEOUT_ACTION_ABORT,
		.timeout_us = nvme_default_options.io_timeout_us,
		.timeout_admin_us = nvme_default_options.admin_timeout_us,
		.keep_alive_timeout_ms = nvme_default_options.keep_alive_ms,
		.bdev_retry_count = 3,
		.write_holdoff_ms = nvme_default_options.write_holdoff_ms,
		.has_multipath_opts = true,
		.multipath_opts = nvme_policy_spell_out((struct nvme_policy){.min_io = 1}),
	};
#define SHOW(option) options.has_##option = true;
	FOR_EACH_OPTION(SHOW)
	return &options;
}

int nvme_bdevs_set_options(const struct api_bdev_nvme_set_options *changes, struct error *error)
{
	struct api_bdev_nvme_set_options next = *nvme_bdevs_options();
	struct nvme_policy before =
		nvme_policy_apply((struct nvme_policy){0}, &next.multipath_opts);
	struct nvme_policy after = nvme_policy_apply(before, &changes->multipath_opts);
	struct chap_policy allowed =
		chap_policy_apply(chap_policy, changes->dhchap_digests, changes->dhchap_dhgroups);
	bool differs = !nvme_policy_equal(before, after) ||
		       memcmp(&allowed, &chap_policy, sizeof(allowed)) != 0;

#define TAKE(option)                                                        \
	differs |= changes->has_##option && changes->option != next.option; \
	next.option = changes->has_##option ? changes->option : next.option;
	FOR_EACH_OPTION(TAKE)
	next.multipath_opts = nvme_policy_spell_out(after);
	if (differs && !TAILQ_EMPTY(&nvme_groups))
		return error_set(error, -EPERM,
				 "RPC not permitted with nvme controllers already attached; set "
				 "options first, or detach \"%s\"",
				 TAILQ_FIRST(&nvme_groups)->name);
	options = next;
	chap_policy = allowed;
	options_changed |= differs;
	nvme_bdevs_describe_options(SETTING_KEEP(setting_key(SETTING_OPTION, "nvme")));
	return 0;
}

void nvme_path_settle(struct nvme_path *path, const struct api_bdev_nvme_attach_controller *params,
		      struct nvme_options *driver)
{
	static const enum nvme_timeout_action actions[] = {
		[API_TIMEOUT_ACTION_NONE] = NVME_KEEP_WAITING,
		[API_TIMEOUT_ACTION_RESET] = NVME_RESET_AT_ONCE,
		[API_TIMEOUT_ACTION_ABORT] = NVME_ABORT_THEN_RESET,
	};
	const struct api_bdev_nvme_set_options *all = nvme_bdevs_options();
	struct api_bdev_nvme_attach_controller *own = &path->settings;

	own->hdgst = params->hdgst;
	own->ddgst = params->ddgst;
	own->has_keep_trying = own->keep_trying = driver->keep_trying = params->keep_trying;
	own->has_fabrics_connect_timeout_us = params->has_fabrics_connect_timeout_us;
	own->fabrics_connect_timeout_us = params->fabrics_connect_timeout_us;
#define INHERIT(option)           \
	own->has_##option = true; \
	own->option = params->has_##option ? params->option : all->option;
	FOR_EACH_PATH_OPTION(INHERIT)

	driver->on_timeout = actions[all->action_on_timeout];
	driver->io_timeout_us = all->timeout_us;
	driver->admin_timeout_us = all->timeout_admin_us ? all->timeout_admin_us : all->timeout_us;
	driver->keep_alive_ms = all->keep_alive_timeout_ms;
	driver->ack_timeout_ms = all->transport_ack_timeout ? 1U << all->transport_ack_timeout : 0;
	driver->rdma_ack_timeout = all->transport_ack_timeout;
	driver->rdma_type_of_service = all->transport_tos;
	driver->write_holdoff_ms = all->write_holdoff_ms;
	driver->psk = key_secret(path->keys.psk);
	driver->dhchap_key = key_secret(path->keys.host);
	driver->dhchap_ctrlr_key = key_secret(path->keys.controller);
	driver->barred_digests = chap_policy.barred_digests;
	driver->barred_groups = chap_policy.barred_groups;
	driver->header_digest = own->hdgst;
	driver->data_digest = own->ddgst;
	driver->socket_priority = path->priority;
	driver->give_up_ms = (uint64_t)MAX(own->ctrlr_loss_timeout_sec, 0) * 1000;
	if (own->reconnect_delay_sec)
		driver->longest_backoff_ms = own->reconnect_delay_sec * UINT64_C(1000);
	/* SPDK saves its half second for SSDs too, whose first commands can take far longer. */
	if (strcasecmp(params->trtype, "PCIe") != 0)
		driver->connect_timeout_us = own->fabrics_connect_timeout_us
						     ? own->fabrics_connect_timeout_us
						     : all->tcp_connect_timeout_ms * UINT64_C(1000);
}

void nvme_bdevs_describe_options(struct api_sink *sink)
{
	struct api_bdev_nvme_set_options described = options;
	struct chap_policy_lists allowed;

	chap_policy_spell_out(chap_policy, &allowed);
	described.has_dhchap_digests = allowed.digests.count;
	described.dhchap_digests = allowed.digests;
	described.has_dhchap_dhgroups = allowed.groups.count;
	described.dhchap_dhgroups = allowed.groups;
	/* SPDK would refuse it. */
	described.has_write_holdoff_ms =
		options.write_holdoff_ms != nvme_default_options.write_holdoff_ms;
	if (options_changed)
		api_emit_bdev_nvme_set_options(sink, &described);
}
