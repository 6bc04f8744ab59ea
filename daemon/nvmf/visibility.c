/* Which hosts see a namespace that was added with no_auto_visible. */
#include <stdlib.h>
#include <string.h>

#include "nvmf/controller.h"

enum { VIEWERS_MAX = 65536, DRAIN_MS = 10000 };

/* Under the subsystem, which admits no host until all its settings have been tried. */
static struct setting_key setting_of(const struct nvmf_subsystem *subsystem, uint32_t nsid,
				     const char *nqn)
{
	return setting_under(nvmf_subsystem_setting(subsystem), "viewer", "%u,%s", nsid, nqn);
}

static void describe(const struct nvmf_namespace *namespace, const char *nqn, struct api_sink *sink)
{
	api_emit_nvmf_ns_add_host(sink, &(struct api_nvmf_ns_add_host){namespace->subsystem->nqn,
								       namespace->id, nqn});
}

void nvmf_viewers_describe(const struct nvmf_namespace *namespace, struct api_sink *sink)
{
	const struct nvmf_viewer *viewer;

	TAILQ_FOREACH(viewer, &namespace->viewers, link)
		describe(namespace, viewer->nqn, sink);
}

void nvmf_views_open(struct nvmf_controller *controller)
{
	for (uint32_t nsid = 1; nsid <= controller->subsystem->max_namespaces; nsid++) {
		struct nvmf_namespace *namespace = nvmf_namespace_at(controller->subsystem, nsid);

		if (namespace && name_map_find(&namespace->viewer_names, controller->host_nqn))
			controller->views[nsid - 1].shown = namespace->serial;
	}
}

static void tell_host(const struct nvmf_namespace *namespace, const char *nqn, bool shown)
{
	struct nvmf_controller *controller;

	TAILQ_FOREACH(controller, &namespace->subsystem->controllers, link) {
		if (strcmp(controller->host_nqn, nqn) != 0)
			continue;
		controller->views[namespace->id - 1].shown = shown ? namespace->serial : 0;
		controller->to_be_fenced = !shown;
		nvmf_namespace_changed_for(controller, namespace->id);
	}
	namespace->subsystem->ana_changes++;
}

static int find_restricted(const struct nvmf_subsystem *subsystem, uint32_t nsid, const char *nqn,
			   struct nvmf_namespace **namespace, struct error *error)
{
	int rc = nvmf_namespace_find(subsystem, nsid, namespace, error);

	if (rc || (rc = nvme_check_nqn(nqn, error)) || (*namespace)->restricted)
		return rc;
	return error_set(error, -EINVAL,
			 "namespace %u of %s is visible to every host; remove it, and add it with "
			 "no_auto_visible",
			 nsid, subsystem->nqn);
}

int nvmf_viewer_add(struct nvmf_subsystem *subsystem, uint32_t nsid, const char *nqn,
		    struct error *error)
{
	struct nvmf_namespace *namespace;
	int rc = find_restricted(subsystem, nsid, nqn, &namespace, error);

	if (rc || name_map_find(&namespace->viewer_names, nqn))
		return rc;
	if (namespace->viewer_count == VIEWERS_MAX)
		return error_set(error, -ENOSPC,
				 "%d hosts see namespace %u of %s, which is the limit; remove one",
				 VIEWERS_MAX, nsid, subsystem->nqn);

	size_t size = strlen(nqn) + 1;
	struct nvmf_viewer *viewer = malloc(sizeof(*viewer) + size);
	if (!viewer)
		return error_no_memory(error);
	name_map_add(&namespace->viewer_names, &viewer->entry, memcpy(viewer->nqn, nqn, size));
	TAILQ_INSERT_TAIL(&namespace->viewers, viewer, link);
	namespace->viewer_count++;
	if (nvmf_namespace_is_wanted(namespace))
		describe(namespace, nqn,
			 SETTING_KEEP(setting_of(subsystem, nsid, nqn),
				      nvmf_namespace_setting(subsystem, nsid)));
	tell_host(namespace, nqn, true);
	return 0;
}

static void free_viewer(struct nvmf_namespace *namespace, struct nvmf_viewer *viewer)
{
	name_map_remove(&namespace->viewer_names, &viewer->entry);
	TAILQ_REMOVE(&namespace->viewers, viewer, link);
	namespace->viewer_count--;
	free(viewer);
}

void nvmf_viewers_clear(struct nvmf_namespace *namespace, bool are_lost)
{
	struct nvmf_viewer *viewer, *next;

	TAILQ_FOREACH_SAFE(viewer, &namespace->viewers, link, next) {
		if (are_lost)
			setting_lose(setting_of(namespace->subsystem, namespace->id, viewer->nqn));
		free_viewer(namespace, viewer);
	}
}

static bool is_before(const void *deadline)
{
	return ticks_now() < *(const uint64_t *)deadline;
}

int nvmf_viewer_remove_await(struct nvmf_subsystem *subsystem, uint32_t nsid, const char *nqn,
			     struct error *error)
{
	struct nvmf_namespace *namespace;
	int rc = find_restricted(subsystem, nsid, nqn, &namespace, error);

	if (rc)
		return setting_drop_if_missing(setting_of(subsystem, nsid, nqn)) ? 0 : rc;

	struct name_entry *entry = name_map_find(&namespace->viewer_names, nqn);
	setting_drop(setting_of(subsystem, nsid, nqn));
	if (entry) {
		free_viewer(namespace, CONTAINER_OF(entry, struct nvmf_viewer, entry));
		tell_host(namespace, nqn, false);
	}
	subsystem->references++;
	if (!nvmf_fence_await(subsystem, nsid, NVME_BAD_NAMESPACE, is_before,
			      &(uint64_t){ticks_after_ms(DRAIN_MS)}))
		rc = error_set(error, -ETIMEDOUT,
			       "namespace %u of %s is hidden from host %s, but its device has not "
			       "finished that host's I/O; that may still reach the media",
			       nsid, subsystem->nqn, nqn);
	nvmf_subsystem_unref(subsystem);
	return rc;
}
