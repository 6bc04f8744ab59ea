/* Which hosts a subsystem admits. */
#include "nvmf/controller.h"

#include <stdlib.h>
#include <string.h>

#include "core/suggest.h"

enum { HOSTS_MAX = 65536 };

static size_t hosts_with_psk;

bool nvmf_any_host_has_psk(void)
{
	return hosts_with_psk;
}

struct nvmf_host *nvmf_host_look_up(struct nvmf_subsystem *subsystem, const char *nqn)
{
	struct name_entry *entry = name_map_find(&subsystem->host_names, nqn);

	return entry ? CONTAINER_OF(entry, struct nvmf_host, entry) : NULL;
}

bool nvmf_subsystem_admits(struct nvmf_subsystem *subsystem, const char *host_nqn)
{
	return subsystem->allow_any_host || name_map_find(&subsystem->host_names, host_nqn);
}

/* Hosts that are connected stay, so that an operator may close a subsystem and then list them. */
void nvmf_allow_any_host(struct nvmf_subsystem *subsystem, bool allow)
{
	if (subsystem->allow_any_host != allow && subsystem->listener_count)
		nvmf_discovery_changed(NULL);
	subsystem->allow_any_host = allow;
	nvmf_subsystem_keep(subsystem);
}

static struct setting_key setting_of(const struct nvmf_subsystem *subsystem, const char *nqn)
{
	return setting_under(nvmf_subsystem_setting(subsystem), "host", "%s", nqn);
}

static void tell_discovery(const struct nvmf_subsystem *subsystem, const char *nqn)
{
	if (!subsystem->allow_any_host && subsystem->listener_count)
		nvmf_discovery_changed_for(nqn);
}

bool nvmf_host_is_missing(const struct nvmf_subsystem *subsystem, const char *nqn)
{
	return setting_is_missing(setting_of(subsystem, nqn));
}

void nvmf_host_describe(const struct nvmf_subsystem *subsystem, const struct nvmf_host *host,
			struct api_sink *sink)
{
	const struct key_names keys = keys_names(&host->keys);

	api_emit_nvmf_subsystem_add_host(
		sink, &(struct api_nvmf_subsystem_add_host){subsystem->nqn, host->nqn, keys.psk,
							    keys.host, keys.controller});
}

/* Takes over the keys, and releases those that the host had. */
static void give_keys(struct nvmf_host *host, struct keys keys)
{
	hosts_with_psk += (size_t)(keys.psk != NULL) - (host->keys.psk != NULL);
	keys_release(&host->keys);
	host->keys = keys;
}

int nvmf_host_add(struct nvmf_subsystem *subsystem, const char *nqn, struct key_names keys,
		  struct error *error)
{
	static uint64_t last_serial;
	struct keys held;
	int rc;

	if (nvme_check_nqn(nqn, error))
		return error_prefix(error, -EINVAL, "cannot admit a host to %s: ", subsystem->nqn);
	if (name_map_find(&subsystem->host_names, nqn))
		return error_set(error, -EEXIST, "host %s is already admitted to %s", nqn,
				 subsystem->nqn);
	if (subsystem->host_count == HOSTS_MAX)
		return error_set(error, -ENOSPC,
				 "%s admits %d hosts, which is the limit; remove one",
				 subsystem->nqn, HOSTS_MAX);

	if ((rc = keys_hold(keys, &held, error)))
		return rc;

	size_t size = strlen(nqn) + 1;
	struct nvmf_host *host = calloc(1, sizeof(*host) + size);
	if (!host) {
		keys_release(&held);
		return error_no_memory(error);
	}
	give_keys(host, held);
	host->serial = ++last_serial;
	memcpy(host->nqn, nqn, size);
	name_map_add(&subsystem->host_names, &host->entry, host->nqn);
	TAILQ_INSERT_TAIL(&subsystem->hosts, host, link);
	subsystem->host_count++;
	nvmf_host_describe(subsystem, host, SETTING_KEEP(setting_of(subsystem, nqn)));
	tell_discovery(subsystem, nqn);
	return 0;
}

static void free_host(struct nvmf_subsystem *subsystem, struct nvmf_host *host)
{
	name_map_remove(&subsystem->host_names, &host->entry);
	TAILQ_REMOVE(&subsystem->hosts, host, link);
	subsystem->host_count--;
	give_keys(host, (struct keys){0});
	free(host);
}

void nvmf_hosts_clear(struct nvmf_subsystem *subsystem)
{
	struct nvmf_host *host, *next;

	TAILQ_FOREACH_SAFE(host, &subsystem->hosts, link, next)
		free_host(subsystem, host);
}

static int report_unknown(const struct nvmf_subsystem *subsystem, const char *nqn,
			  struct error *error)
{
	struct suggestion suggestion = {.typed = nqn};
	const struct nvmf_host *host;

	TAILQ_FOREACH(host, &subsystem->hosts, link)
		suggestion_offer(&suggestion, host->nqn);
	return error_set(error, -ENOENT, "host %.300s is not on the list of %s%s", nqn,
			 subsystem->nqn,
			 suggestion.nearest ? suggestion_hint(&suggestion)
					    : "; nvmf_get_subsystems shows the list");
}

int nvmf_host_set_keys(struct nvmf_subsystem *subsystem, const char *nqn, struct key_names keys,
		       struct error *error)
{
	struct nvmf_host *host = nvmf_host_look_up(subsystem, nqn);
	struct keys held;

	if (!host) {
		report_unknown(subsystem, nqn, error);
		return -EINVAL;
	}

	int rc = keys_hold(keys, &held, error);
	if (rc)
		return rc;
	if (!keys.psk)
		held.psk = key_share(host->keys.psk);
	else if (!keys.host && !keys.controller)
		held = (struct keys){held.psk, key_share(host->keys.host),
				     key_share(host->keys.controller)};
	give_keys(host, held);
	nvmf_host_describe(subsystem, host, SETTING_KEEP(setting_of(subsystem, nqn)));
	return 0;
}

static bool is_still_leaving(const struct nvmf_subsystem *subsystem, const char *nqn)
{
	const struct nvmf_controller *controller;

	TAILQ_FOREACH(controller, &subsystem->controllers, link)
		if (controller->retired && strcmp(controller->host_nqn, nqn) == 0)
			return true;
	return false;
}

int nvmf_host_remove_await(struct nvmf_subsystem *subsystem, const char *nqn, uint64_t timeout_ms,
			   struct error *error)
{
	struct nvmf_host *host = nvmf_host_look_up(subsystem, nqn);
	uint64_t deadline = timeout_ms ? ticks_after_ms(timeout_ms) : TICKS_NEVER;
	struct nvmf_controller *controller;
	int rc = 0;

	if (!host)
		return setting_drop_if_missing(setting_of(subsystem, nqn))
			       ? 0
			       : report_unknown(subsystem, nqn, error);
	setting_drop(setting_of(subsystem, nqn));
	free_host(subsystem, host);
	tell_discovery(subsystem, nqn);
	TAILQ_FOREACH(controller, &subsystem->controllers, link)
		if (strcmp(controller->host_nqn, nqn) == 0)
			nvmf_controller_retire(controller);

	subsystem->references++;
	while (rc == 0 && is_still_leaving(subsystem, nqn))
		rc = event_until_await(&nvmf_queue_gone, deadline);
	if (rc)
		error_set(error, rc,
			  "host %s is removed from %s and disconnected, but a device has not "
			  "finished its I/O; that may still reach the media",
			  nqn, subsystem->nqn);
	nvmf_subsystem_unref(subsystem);
	return rc;
}
