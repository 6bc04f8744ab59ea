#include "nvmf/returning.h"

#include "core/log.h"
#include "nvmf/controller.h"

/* Less than the 30 s after which Linux gives a command up. */
enum { PATIENCE_MS = 25000, LOOK_EVERY_MS = 5 };

struct vigil {
	struct nvmf_subsystem *subsystem;
	uint8_t served[NVMF_NAMESPACES_MAX / NBBY];
};

void nvmf_returning_bequeath(const struct nvmf_subsystem *subsystem, struct heirloom *heirloom)
{
	struct vigil vigil = {0};

	for (uint32_t nsid = 1; nsid <= subsystem->max_namespaces; nsid++)
		if (nvmf_namespace_at(subsystem, nsid))
			setbit(vigil.served, nsid - 1);
	heirloom_array(heirloom, "namespaces", vigil.served, sizeof(vigil.served));
}

static bool is_absent(const struct vigil *vigil, uint32_t nsid)
{
	return isset(vigil->served, nsid - 1) && !nvmf_namespace_at(vigil->subsystem, nsid);
}

/* The hosts that see a namespace return in the same turn as it does. */
static bool any_is_awaited(const struct vigil *vigil)
{
	for (uint32_t nsid = 1; nsid <= vigil->subsystem->max_namespaces; nsid++)
		if (is_absent(vigil, nsid) &&
		    setting_is_missing(nvmf_namespace_setting(vigil->subsystem, nsid)))
			return true;
	return setting_is_restoring(nvmf_subsystem_setting(vigil->subsystem));
}

static void keep_vigil(void *first)
{
	const struct vigil vigil = *(const struct vigil *)first;
	struct nvmf_subsystem *subsystem = vigil.subsystem;
	uint64_t deadline = ticks_after_ms(PATIENCE_MS);
	struct nvmf_controller *controller;
	struct event never = {0};

	subsystem->references++;
	subsystem->is_returning = true;
	while (any_is_awaited(&vigil) && ticks_now() < deadline &&
	       event_until_await(&never, ticks_after_ms(LOOK_EVERY_MS)) != -ECANCELED)
		continue;
	subsystem->is_returning = false;
	for (uint32_t nsid = 1; nsid <= subsystem->max_namespaces; nsid++) {
		if (!is_absent(&vigil, nsid))
			continue;
		log_warning("namespace %u of %s has not come back, and hosts wait for it no longer",
			    nsid, subsystem->nqn);
		/* By a waiting command's next run, another namespace could have the ID. */
		nvmf_fence_all(subsystem, nsid, NVME_BAD_NAMESPACE);
		TAILQ_FOREACH(controller, &subsystem->controllers, link)
			nvmf_namespace_changed_for(controller, nsid);
	}
	nvmf_subsystem_unref(subsystem);
}

int nvmf_returning_inherit(struct nvmf_subsystem *subsystem, struct heirloom *heirloom,
			   struct error *error)
{
	struct vigil vigil = {subsystem};

	heirloom_array(heirloom, "namespaces", vigil.served, sizeof(vigil.served));
	for (uint32_t nsid = 1; nsid <= subsystem->max_namespaces; nsid++)
		if (is_absent(&vigil, nsid))
			return task_start(keep_vigil, &vigil) ? error_no_memory(error) : 0;
	return 0;
}

int nvmf_returning_check(struct error *error)
{
	const struct nvmf_subsystem *subsystem;

	TAILQ_FOREACH(subsystem, &nvmf_subsystems, link)
		if (subsystem->is_returning)
			return error_set(
				error, -EBUSY,
				"hosts of %s still wait for a device since the last upgrade; "
				"see state_get_status, and call again",
				subsystem->nqn);
	return 0;
}
