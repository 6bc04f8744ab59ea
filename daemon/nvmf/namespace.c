#include "nvmf/controller.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bdev/settings.h"

static const uint8_t no_identifier[16];

static struct nvmf_namespace *namespace_of(const struct bdev_claim *claim)
{
	return CONTAINER_OF(claim, struct nvmf_namespace, claim);
}

static void join_group(struct nvmf_subsystem *subsystem, uint32_t group)
{
	subsystem->ana_groups_used += subsystem->ana_members[group]++ == 0;
	subsystem->ana_changes++;
}

static void leave_group(struct nvmf_subsystem *subsystem, uint32_t group)
{
	subsystem->ana_groups_used -= --subsystem->ana_members[group] == 0;
	subsystem->ana_changes++;
}

/* Its ID is free at once; only its own I/O is waited for. */
static void destroy_await(struct nvmf_namespace *namespace)
{
	namespace->subsystem->namespaces[namespace->id - 1] = NULL;
	leave_group(namespace->subsystem, namespace->ana_group);
	nvmf_namespace_changed(namespace);
	nvmf_viewers_clear(namespace, false);
	namespace->is_going = true;
	nvmf_reservations_quiet_await(namespace);
	bdev_release_await(&namespace->claim);
	nvmf_reservations_close(namespace);
	free(namespace);
}

static void destroy(void *namespace)
{
	destroy_await(namespace);
}

/* All at once, so that a stuck device keeps no other claimed. */
void nvmf_namespaces_clear_await(struct nvmf_subsystem *subsystem)
{
	struct task_group group = {0};

	for (uint32_t nsid = 1; nsid <= subsystem->max_namespaces; nsid++)
		if (nvmf_namespace_at(subsystem, nsid))
			task_group_add_await(&group, destroy, nvmf_namespace_at(subsystem, nsid));
	task_group_await(&group);
}

static void evict_await(struct bdev_claim *claim)
{
	struct nvmf_namespace *namespace = namespace_of(claim);

	setting_lose(nvmf_namespace_setting(namespace->subsystem, namespace->id));
	nvmf_viewers_clear(namespace, true);
	nvmf_reservations_set_aside(namespace);
	destroy_await(namespace);
}

static void grown(struct bdev_claim *claim)
{
	nvmf_namespace_changed(namespace_of(claim));
}

static const char *connected_host(const struct bdev_claim *claim)
{
	const struct nvmf_controller *controller;

	TAILQ_FOREACH(controller, &namespace_of(claim)->subsystem->controllers, link)
		if (nvmf_controller_is_live(controller) &&
		    nvmf_sees(controller, namespace_of(claim)))
			return controller->host_nqn;
	return NULL;
}

static const struct bdev_claim_ops claim_ops = {evict_await, grown, connected_host};

static int parse_identifier(const char *what, const char *text, uint8_t *bytes, size_t size,
			    struct error *error)
{
	size_t digits = 0;

	if (!text || !*text)
		return 0;
	for (const char *at = text; *at && digits != SIZE_MAX; at++) {
		if (isxdigit((unsigned char)*at) && digits < 2 * size) {
			uint8_t *byte = &bytes[digits++ / 2];

			*byte = (uint8_t)(*byte << 4 | strtol((char[]){*at, '\0'}, NULL, 16));
		} else if (*at != '-' && *at != ':') {
			digits = SIZE_MAX;
		}
	}
	if (digits != 2 * size)
		return error_set(error, -EINVAL, "%s \"%.80s\" is not %zu hexadecimal digits", what,
				 text, 2 * size);
	return 0;
}

/* A host takes two namespaces that share any identifier for the same disk. */
static int check_unique(const struct nvmf_namespace *namespace, struct error *error)
{
	const struct nvmf_subsystem *subsystem = namespace->subsystem;
	bool has_eui64 = memcmp(namespace->eui64, no_identifier, sizeof(namespace->eui64)) != 0;

	for (uint32_t nsid = 1; nsid <= subsystem->max_namespaces; nsid++) {
		const struct nvmf_namespace *other = nvmf_namespace_at(subsystem, nsid);
		const char *shared = NULL;

		if (!other)
			continue;
		if (has_eui64 && memcmp(other->eui64, namespace->eui64, sizeof(other->eui64)) == 0)
			shared = "eui64";
		if (memcmp(other->nguid, namespace->nguid, sizeof(other->nguid)) == 0)
			shared = "nguid";
		if (memcmp(&other->uuid, &namespace->uuid, sizeof(other->uuid)) == 0)
			shared = "uuid";
		if (shared)
			return error_set(error, -EEXIST,
					 "namespace %u has the same %s; give this one another",
					 nsid, shared);
	}
	return 0;
}

static int choose_identifiers(struct nvmf_namespace *namespace, const struct api_namespace *params,
			      struct error *error)
{
	int rc = parse_identifier("nguid", params->nguid, namespace->nguid,
				  sizeof(namespace->nguid), error);

	if (rc || (rc = parse_identifier("eui64", params->eui64, namespace->eui64,
					 sizeof(namespace->eui64), error)))
		return rc;
	namespace->uuid_given = uuid_is_set(params->uuid);
	namespace->nguid_given =
		memcmp(namespace->nguid, no_identifier, sizeof(namespace->nguid)) != 0;
	namespace->uuid = namespace->uuid_given ? params->uuid : namespace->claim.bdev->uuid;
	if (!namespace->nguid_given)
		memcpy(namespace->nguid, namespace->uuid.bytes, sizeof(namespace->nguid));
	return check_unique(namespace, error);
}

static int choose_id(struct nvmf_namespace *namespace, uint32_t wanted, struct error *error)
{
	const struct nvmf_subsystem *subsystem = namespace->subsystem;
	const struct nvmf_namespace *other = nvmf_namespace_at(subsystem, wanted);

	if (other)
		return error_set(error, -EEXIST, "nsid %u is bdev \"%s\"; give another, or none",
				 wanted, other->claim.bdev->name);
	if (setting_is_missing(nvmf_namespace_setting(subsystem, wanted)))
		return error_set(
			error, -EEXIST,
			"nsid %u is kept for a namespace that is missing; give another, or "
			"free it with nvmf_subsystem_remove_ns",
			wanted);

	uint32_t id = MAX(wanted, 1);
	while (nvmf_namespace_at(subsystem, id) ||
	       setting_is_missing(nvmf_namespace_setting(subsystem, id)))
		id++;
	namespace->id = id;
	if (namespace->id > subsystem->max_namespaces)
		return error_set(
			error, -ENOSPC,
			"nsid %u is beyond its max_namespaces of %u; remove a namespace, or "
			"create the subsystem with more",
			namespace->id, subsystem->max_namespaces);
	return 0;
}

/* `vacated` says that the move empties another group. */
static int check_group(const struct nvmf_subsystem *subsystem, uint32_t group, bool vacated,
		       struct error *error)
{
	if (group == 0 || group > subsystem->max_namespaces)
		return error_set(error, -EINVAL, "anagrpid %u is out of range; give 1 to %u", group,
				 subsystem->max_namespaces);
	if (subsystem->ana_reporting && !vacated && subsystem->ana_members[group] == 0 &&
	    subsystem->ana_groups_used == NVMF_ANA_GROUPS_MAX)
		return error_set(
			error, -ENOSPC,
			"%d ANA groups are in use, which is the limit; give one of those as "
			"anagrpid, not %u",
			NVMF_ANA_GROUPS_MAX, group);
	return 0;
}

static int prepare(struct nvmf_namespace *namespace, const struct api_namespace *params,
		   const struct nvmf_ptpl_file *file, struct error *error)
{
	const struct nvmf_subsystem *subsystem = namespace->subsystem;
	char owner[NVME_NQN_MAX + 32];
	struct bdev *bdev;
	int rc = bdev_find(params->bdev_name, NULL, &bdev, error);

	if (rc || (rc = choose_id(namespace, params->nsid, error)) ||
	    (rc = bdev_check_can_serve(bdev, params->bdev_uuid, error)))
		return rc;
	namespace->ana_group =
		params->anagrpid ? params->anagrpid : (namespace->id - 1) % NVMF_ANA_GROUPS_MAX + 1;
	snprintf(owner, sizeof(owner), "namespace %u of %s", namespace->id, subsystem->nqn);
	if ((rc = check_group(subsystem, namespace->ana_group, false, error)) ||
	    (rc = bdev_claim(bdev, &namespace->claim, owner, error)))
		return rc;
	if ((rc = choose_identifiers(namespace, params, error)) ||
	    (rc = nvmf_reservations_open(namespace, params, file, error))) {
		nvmf_reservations_close(namespace);
		bdev_release_unused(&namespace->claim);
	}
	return rc;
}

/* Commands that wait for the former holder of an ID must not reach the next. */
static void forget_former(struct nvmf_subsystem *subsystem, uint32_t nsid)
{
	struct nvmf_controller *controller;

	TAILQ_FOREACH(controller, &subsystem->controllers, link)
		controller->views[nsid - 1].notice_mask = 0;
	if (subsystem->is_returning)
		nvmf_fence_all(subsystem, nsid, NVME_BAD_NAMESPACE);
}

int nvmf_namespace_add(struct nvmf_subsystem *subsystem, const struct api_namespace *params,
		       const struct nvmf_ptpl_file *file, uint32_t *nsid, struct error *error)
{
	static uint64_t last_serial;

	if (subsystem->is_discovery)
		return error_set(
			error, -EINVAL,
			"%s holds no namespaces; use nvmf_create_subsystem to make one that does",
			subsystem->nqn);

	struct nvmf_namespace *namespace = calloc(1, sizeof(*namespace));
	if (!namespace)
		return error_no_memory(error);
	namespace->claim.ops = &claim_ops;
	namespace->subsystem = subsystem;
	namespace->serial = ++last_serial;
	namespace->restricted = params->no_auto_visible;
	TAILQ_INIT(&namespace->viewers);
	TAILQ_INIT(&namespace->reservation_requests);

	int rc = prepare(namespace, params, file, error);
	if (rc) {
		free(namespace);
		return error_prefix(error, rc, "cannot add a namespace to %s: ", subsystem->nqn);
	}
	join_group(subsystem, namespace->ana_group);
	if (!subsystem->is_returning || !setting_is_returning())
		forget_former(subsystem, namespace->id);
	subsystem->namespaces[namespace->id - 1] = namespace;
	nvmf_namespace_changed(namespace);
	nvmf_namespace_keep(namespace);
	*nsid = namespace->id;
	return 0;
}

int nvmf_namespace_find(const struct nvmf_subsystem *subsystem, uint32_t nsid,
			struct nvmf_namespace **namespace, struct error *error)
{
	if ((*namespace = nvmf_namespace_at(subsystem, nsid)))
		return 0;
	error_set(error, -ENOENT, "%s has no namespace %u; nvmf_get_subsystems lists them",
		  subsystem->nqn, nsid);
	return -ENOENT;
}

int nvmf_namespace_remove_await(struct nvmf_subsystem *subsystem, uint32_t nsid,
				struct error *error)
{
	struct setting_key key = nvmf_namespace_setting(subsystem, nsid);
	struct nvmf_namespace *namespace;
	int rc = nvmf_namespace_find(subsystem, nsid, &namespace, error);

	if (rc)
		return setting_drop_if_missing(key) ? 0 : rc;
	setting_drop(key);
	destroy_await(namespace);
	return 0;
}

int nvmf_namespace_set_ana_group(struct nvmf_subsystem *subsystem, uint32_t nsid, uint32_t group,
				 struct error *error)
{
	struct nvmf_namespace *namespace;
	int rc = nvmf_namespace_find(subsystem, nsid, &namespace, error);

	if (rc)
		return rc;
	rc = check_group(subsystem, group, subsystem->ana_members[namespace->ana_group] == 1,
			 error);
	if (rc)
		return error_prefix(error, rc, "namespace %u of %s: ", nsid, subsystem->nqn);
	leave_group(subsystem, namespace->ana_group);
	join_group(subsystem, group);
	namespace->ana_group = group;
	if (nvmf_namespace_is_wanted(namespace))
		nvmf_namespace_keep(namespace);
	reactors_synchronize();
	nvmf_ana_changed(subsystem, NULL);
	return 0;
}
