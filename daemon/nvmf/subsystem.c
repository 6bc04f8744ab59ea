#include "nvmf/controller.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/suggest.h"

enum {
	SUBSYSTEMS_MAX = 65536,
	DEFAULT_MAX_NAMESPACES = 32,
	DEFAULT_UNMAP_BLOCKS = 1 << 21,
	DEFAULT_ZEROES_SHIFT = 12,
};

struct nvmf_subsystem_list nvmf_subsystems = TAILQ_HEAD_INITIALIZER(nvmf_subsystems);
uint32_t nvmf_max_subsystems = SUBSYSTEMS_MAX;

static struct name_map names;
static uint32_t subsystem_count; /* without the discovery subsystem */

int nvmf_set_max_subsystems(uint32_t limit, struct error *error)
{
	if (limit < subsystem_count)
		return error_set(error, -EINVAL,
				 "max_subsystems %u is below the %u that exist; delete some first",
				 limit, subsystem_count);
	nvmf_max_subsystems = limit;
	api_emit_nvmf_set_max_subsystems(
		SETTING_KEEP(setting_key(SETTING_OPTION, "max_subsystems")),
		&(struct api_nvmf_set_max_subsystems){limit});
	return 0;
}

struct nvmf_subsystem *nvmf_subsystem_look_up(const char *nqn)
{
	struct name_entry *entry = name_map_find(&names, nqn);

	assert(on_control_thread());
	return entry ? CONTAINER_OF(entry, struct nvmf_subsystem, entry) : NULL;
}

int nvmf_subsystem_find(const char *nqn, struct nvmf_subsystem **subsystem, struct error *error)
{
	struct suggestion suggestion = {.typed = nqn};
	const struct nvmf_subsystem *other;

	if ((*subsystem = nvmf_subsystem_look_up(nqn)))
		return 0;
	TAILQ_FOREACH(other, &nvmf_subsystems, link)
		suggestion_offer(&suggestion, other->nqn);
	error_set(error, -ENODEV, "subsystem \"%.300s\" does not exist%s", nqn,
		  suggestion.nearest ? suggestion_hint(&suggestion)
				     : "; nvmf_get_subsystems lists those that do");
	return -ENODEV;
}

static int check_text(const char *what, const char *text, size_t limit, struct error *error)
{
	if (!text)
		return 0;
	if (strlen(text) > limit)
		return error_set(error, -EINVAL,
				 "Invalid %s '%.80s': it has %zu characters, and the limit is %zu",
				 what, text, strlen(text), limit);
	for (const char *at = text; *at; at++)
		if (*at < ' ' || *at > '~')
			return error_set(error, -EINVAL,
					 "Invalid %s '%s': it may hold only printable ASCII", what,
					 text);
	return 0;
}

static int check_parameters(const struct api_nvmf_create_subsystem *params, struct error *error)
{
	int rc = check_text("SN", params->serial_number, 20, error);

	if (rc || (rc = check_text("MN", params->model_number, 40, error)))
		return rc;
	if (params->min_cntlid == 0 || params->min_cntlid > params->max_cntlid ||
	    params->max_cntlid > NVME_CONTROLLER_ID_MAX)
		return error_set(error, -EINVAL,
				 "Invalid cntlid range [%u-%u]: give min_cntlid and max_cntlid in "
				 "order, from 1 to %d",
				 params->min_cntlid, params->max_cntlid, NVME_CONTROLLER_ID_MAX);
	if (nvme_check_nqn(params->nqn, error))
		return error_prefix(error, -EBADMSG,
				    "Unable to create subsystem %.223s: ", params->nqn);
	if (nvmf_subsystem_look_up(params->nqn))
		return error_set(
			error, -EEXIST,
			"Unable to create subsystem %s: it already exists; choose another NQN "
			"or delete it",
			params->nqn);
	if (subsystem_count >= nvmf_max_subsystems)
		return error_set(error, -ENOSPC,
				 "Unable to create subsystem %s: the limit is %u subsystems; see "
				 "nvmf_set_max_subsystems",
				 params->nqn, nvmf_max_subsystems);
	return 0;
}

static void set_limits(struct nvmf_subsystem *subsystem,
		       const struct api_nvmf_create_subsystem *params)
{
	uint64_t zeroes_pages = params->max_write_zeroes_size_kib / (NVME_PAGE_BYTES / KIB);

	subsystem->max_unmap_blocks = DEFAULT_UNMAP_BLOCKS;
	if (params->has_dmrsl)
		subsystem->max_unmap_blocks = params->dmrsl;
	else if (params->has_max_discard_size_kib)
		subsystem->max_unmap_blocks = 2 * MIN(params->max_discard_size_kib, UINT32_MAX / 2);

	subsystem->max_zeroes_shift = DEFAULT_ZEROES_SHIFT;
	if (params->has_wzsl)
		subsystem->max_zeroes_shift = params->wzsl;
	else if (params->has_max_write_zeroes_size_kib)
		subsystem->max_zeroes_shift = (uint8_t)(63 - __builtin_clzll(zeroes_pages | 1));
}

/*
 * Hosts name disks after it. Made from the NQN, it is the same after a restart and on every path.
 */
static void set_serial_number(struct nvmf_subsystem *subsystem, const char *given)
{
	struct uuid hash = uuid_derive((struct uuid){0}, subsystem->nqn);
	const struct nvmf_hex derived = nvmf_to_hex(hash.bytes, sizeof(hash.bytes));

	snprintf(subsystem->serial_number, sizeof(subsystem->serial_number), "%.20s",
		 given ? given : derived.text);
}

int nvmf_subsystem_create(const struct api_nvmf_create_subsystem *params, struct error *error)
{
	int rc = check_parameters(params, error);

	if (rc)
		return rc;

	bool is_discovery = strcmp(params->nqn, NVME_DISCOVERY_NQN) == 0;
	uint32_t slots = params->max_namespaces ? params->max_namespaces : DEFAULT_MAX_NAMESPACES;
	struct nvmf_subsystem *subsystem =
		calloc(1, sizeof(*subsystem) + slots * sizeof(subsystem->namespaces[0]));
	if (!subsystem || !(subsystem->ana_members = calloc(slots + 1, sizeof(uint16_t)))) {
		free(subsystem);
		return error_no_memory(error);
	}
	snprintf(subsystem->nqn, sizeof(subsystem->nqn), "%s", params->nqn);
	set_serial_number(subsystem, params->serial_number);
	snprintf(subsystem->model_number, sizeof(subsystem->model_number), "%s",
		 params->model_number ? params->model_number : "Basalt");
	subsystem->references = 1;
	subsystem->is_discovery = is_discovery;
	subsystem->ana_reporting = params->ana_reporting;
	subsystem->allow_any_host = params->allow_any_host;
	subsystem->min_controller_id = params->min_cntlid;
	subsystem->max_controller_id = params->max_cntlid;
	subsystem->last_controller_id = params->max_cntlid;
	subsystem->max_namespaces = is_discovery ? 0 : slots;
	set_limits(subsystem, params);
	TAILQ_INIT(&subsystem->hosts);
	TAILQ_INIT(&subsystem->listeners);
	TAILQ_INIT(&subsystem->controllers);

	name_map_add(&names, &subsystem->entry, subsystem->nqn);
	TAILQ_INSERT_TAIL(&nvmf_subsystems, subsystem, link);
	subsystem_count += !is_discovery;
	if (!is_discovery)
		nvmf_subsystem_keep(subsystem);
	return 0;
}

void nvmf_subsystem_unref(struct nvmf_subsystem *subsystem)
{
	if (--subsystem->references)
		return;
	free(subsystem->ana_members);
	free(subsystem);
}

void nvmf_subsystem_destroy_await(struct nvmf_subsystem *subsystem)
{
	struct nvmf_listener *listener, *next;
	struct nvmf_controller *controller;

	name_map_remove(&names, &subsystem->entry);
	TAILQ_REMOVE(&nvmf_subsystems, subsystem, link);
	subsystem_count -= !subsystem->is_discovery;
	TAILQ_FOREACH_SAFE(listener, &subsystem->listeners, link, next)
		nvmf_listener_destroy(subsystem, listener);
	TAILQ_FOREACH(controller, &subsystem->controllers, link)
		nvmf_controller_retire(controller);
	nvmf_hosts_clear(subsystem);
	reservation_orphans_clear(&subsystem->orphans);
	nvmf_namespaces_clear_await(subsystem);
	nvmf_subsystem_unref(subsystem);
}

int nvmf_subsystem_delete_await(struct nvmf_subsystem *subsystem, struct error *error)
{
	if (subsystem->is_discovery)
		return error_set(error, -EINVAL,
				 "%s cannot be deleted; to close it, turn off allow_any_host",
				 subsystem->nqn);
	setting_drop(nvmf_subsystem_setting(subsystem));
	nvmf_subsystem_destroy_await(subsystem);
	return 0;
}
