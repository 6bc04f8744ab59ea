/* The calls that would make a subsystem again. */
#include <stdio.h>
#include <string.h>

#include "bdev/settings.h"
#include "nvmf/subsystem.h"

struct nvmf_hex nvmf_to_hex(const uint8_t *bytes, size_t size)
{
	struct nvmf_hex hex;

	for (size_t i = 0; i < size; i++)
		snprintf(hex.text + 2 * i, 3, "%02X", bytes[i]);
	if (strspn(hex.text, "0") == 2 * size)
		hex.text[0] = '\0';
	return hex;
}

static void describe_creation(const struct nvmf_subsystem *subsystem, struct api_sink *sink)
{
	const struct api_nvmf_create_subsystem params = {
		.nqn = subsystem->nqn,
		.serial_number = subsystem->serial_number,
		.model_number = subsystem->model_number,
		.max_namespaces = subsystem->max_namespaces,
		.allow_any_host = subsystem->allow_any_host,
		.ana_reporting = subsystem->ana_reporting,
		.min_cntlid = subsystem->min_controller_id,
		.max_cntlid = subsystem->max_controller_id,
		.has_dmrsl = true,
		.dmrsl = subsystem->max_unmap_blocks,
		.has_wzsl = true,
		.wzsl = subsystem->max_zeroes_shift,
	};

	if (!subsystem->is_discovery)
		api_emit_nvmf_create_subsystem(sink, &params);
	else if (!subsystem->allow_any_host || sink->for_state)
		api_emit_nvmf_subsystem_allow_any_host(
			sink, &(struct api_nvmf_subsystem_allow_any_host){
				      subsystem->nqn, subsystem->allow_any_host});
}

void nvmf_subsystem_keep(const struct nvmf_subsystem *subsystem)
{
	describe_creation(subsystem, SETTING_KEEP(nvmf_subsystem_setting(subsystem)));
}

static void describe_namespace(const struct nvmf_namespace *namespace, struct api_sink *sink)
{
	struct nvmf_hex nguid = nvmf_to_hex(namespace->nguid, sizeof(namespace->nguid));
	struct nvmf_hex eui64 = nvmf_to_hex(namespace->eui64, sizeof(namespace->eui64));
	const struct bdev *bdev = namespace->claim.bdev;
	struct api_nvmf_subsystem_add_ns params = {
		.nqn = namespace->subsystem->nqn,
		.namespace.bdev_name = bdev->name,
		.namespace.nsid = namespace->id,
		.namespace.uuid = namespace->uuid,
		.namespace.nguid = nguid.text,
		.namespace.eui64 = *eui64.text ? eui64.text : NULL,
		.namespace.anagrpid =
			namespace->subsystem->ana_reporting ? namespace->ana_group : 0,
		.namespace.ptpl_file = namespace->ptpl_file,
		.namespace.has_no_auto_visible = namespace->restricted,
		.namespace.no_auto_visible = namespace->restricted,
	};
	const struct reservations *table = reservations_to_keep(&namespace->reservations);
	struct arena arena = {0};

	/* The old identifiers must lead hosts to the old data, or to nothing. */
	if (sink->for_state && bdev_is_fleeting(bdev)) {
		params.namespace.uuid = namespace->uuid_given ? namespace->uuid : (struct uuid){0};
		params.namespace.nguid = namespace->nguid_given ? nguid.text : NULL;
	} else if (sink->for_state) {
		params.namespace.bdev_uuid = bdev_origin(bdev);
	}
	/* In the same call, so that the namespace is never served without them. */
	if (sink->for_state && table && !namespace->ptpl_file) {
		params.namespace.has_reservations = true;
		params.namespace.reservations = reservations_describe(table, &arena);
		state_insist(arena.exhausted ? NULL : &arena);
	}
	api_emit_nvmf_subsystem_add_ns(sink, &params);
	arena_free(&arena);
}

struct setting_key nvmf_namespace_setting(const struct nvmf_subsystem *subsystem, uint32_t nsid)
{
	return setting_under(nvmf_subsystem_setting(subsystem), "namespace", "%u", nsid);
}

bool nvmf_namespace_is_wanted(const struct nvmf_namespace *namespace)
{
	return !namespace->is_going &&
	       !setting_is_dropped(nvmf_namespace_setting(namespace->subsystem, namespace->id));
}

void nvmf_namespace_keep(const struct nvmf_namespace *namespace)
{
	describe_namespace(namespace,
			   SETTING_KEEP(nvmf_namespace_setting(namespace->subsystem, namespace->id),
					bdev_need(namespace->claim.bdev)));
}

/* Listeners come last, so that a returning host never finds its namespaces missing. */
void nvmf_subsystem_describe(const struct nvmf_subsystem *subsystem, struct api_sink *sink)
{
	const struct nvmf_listener *listener;
	const struct nvmf_host *host;

	describe_creation(subsystem, sink);
	TAILQ_FOREACH(host, &subsystem->hosts, link)
		nvmf_host_describe(subsystem, host, sink);
	for (uint32_t nsid = 1; nsid <= subsystem->max_namespaces; nsid++) {
		const struct nvmf_namespace *namespace = nvmf_namespace_at(subsystem, nsid);

		if (!namespace)
			continue;
		describe_namespace(namespace, sink);
		nvmf_viewers_describe(namespace, sink);
	}
	TAILQ_FOREACH(listener, &subsystem->listeners, link)
		nvmf_listener_describe(subsystem, listener, sink);
}
