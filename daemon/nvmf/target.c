/* The target as a whole. */
#include <string.h>

#include "nvmf/controller.h"
#include "nvmf/strangers.h"

int nvmf_start(struct error *error)
{
	const struct api_nvmf_create_subsystem discovery = {
		.nqn = NVME_DISCOVERY_NQN,
		.allow_any_host = true,
		.min_cntlid = 1,
		.max_cntlid = NVME_CONTROLLER_ID_MAX,
	};

	return nvmf_subsystem_create(&discovery, error);
}

void nvmf_stop_await(void)
{
	struct nvmf_subsystem *subsystem;

	nvmf_ports_drain_await();
	while ((subsystem = TAILQ_LAST(&nvmf_subsystems, nvmf_subsystem_list)))
		nvmf_subsystem_destroy_await(subsystem);
	nvmf_ports_gone_await();
	nvmf_referrals_clear();
}

static void describe_config(struct api_sink *sink)
{
	const struct nvmf_filter_text filter = nvmf_discovery_filter();
	struct chap_policy_lists allowed;

	chap_policy_spell_out(nvmf_chap_policy, &allowed);
	api_emit_nvmf_set_config(sink, &(struct api_nvmf_set_config){
					       .discovery_filter = filter.text,
					       .has_dhchap_digests = allowed.digests.count,
					       .dhchap_digests = allowed.digests,
					       .has_dhchap_dhgroups = allowed.groups.count,
					       .dhchap_dhgroups = allowed.groups,
					       .has_max_unadmitted = nvmf_max_strangers !=
								     NVMF_DEFAULT_MAX_STRANGERS,
					       .max_unadmitted = nvmf_max_strangers,
				       });
}

int nvmf_set_config(const struct api_nvmf_set_config *changes, struct error *error)
{
	int rc = changes->discovery_filter
			 ? nvmf_discovery_set_filter(changes->discovery_filter, error)
			 : 0;

	if (rc)
		return rc;
	nvmf_chap_policy = chap_policy_apply(nvmf_chap_policy, changes->dhchap_digests,
					     changes->dhchap_dhgroups);
	if (changes->has_max_unadmitted)
		nvmf_max_strangers = changes->max_unadmitted;
	describe_config(SETTING_KEEP(setting_key(SETTING_OPTION, "nvmf")));
	return 0;
}

bool nvmf_serves(const char *nqn, const char *host_nqn, uint16_t controller_id)
{
	const struct nvmf_subsystem *subsystem = nvmf_subsystem_look_up(nqn);
	struct nvmf_controller *controller;

	if (subsystem)
		TAILQ_FOREACH(controller, &subsystem->controllers, link)
			if (controller->id == controller_id &&
			    strcmp(controller->host_nqn, host_nqn) == 0)
				return controller->is_own = true;
	return false;
}

static bool must_wait(const struct nvmf_subsystem *subsystem,
		      const char *(*needs)(const struct bdev *bdev))
{
	for (uint32_t nsid = 1; nsid <= subsystem->max_namespaces; nsid++) {
		const struct nvmf_namespace *namespace = nvmf_namespace_at(subsystem, nsid);
		const char *nqn = namespace ? needs(namespace->claim.bdev) : NULL;
		const struct nvmf_subsystem *needed = nqn ? nvmf_subsystem_look_up(nqn) : NULL;

		if (needed && !needed->described)
			return true;
	}
	return false;
}

void nvmf_describe(struct api_sink *sink, const char *(*needs)(const struct bdev *bdev),
		   void (*after)(const char *nqn, struct api_sink *sink))
{
	struct nvmf_subsystem *subsystem;
	size_t left = 0;

	describe_config(sink);
	api_emit_nvmf_set_max_subsystems(
		sink, &(struct api_nvmf_set_max_subsystems){nvmf_max_subsystems});
	nvmf_transports_describe(sink);
	nvmf_referrals_describe(sink);
	TAILQ_FOREACH(subsystem, &nvmf_subsystems, link) {
		subsystem->described = false;
		left++;
	}
	/* Subsystems that need each other have no right order, and come last. */
	for (size_t before = 0; left;) {
		bool stuck = before == left;

		before = left;
		TAILQ_FOREACH(subsystem, &nvmf_subsystems, link) {
			if (subsystem->described || (!stuck && must_wait(subsystem, needs)))
				continue;
			nvmf_subsystem_describe(subsystem, sink);
			after(subsystem->nqn, sink);
			subsystem->described = true;
			left--;
		}
	}
}
