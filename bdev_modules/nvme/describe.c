/* The calls that would attach the controllers again. */
#include <stdio.h>

#include "bdev/settings.h"
#include "bdev_modules/nvme/group.h"

static const char *unless_empty(const char *text)
{
	return *text ? text : NULL;
}

static void describe_path(const struct nvme_path *path, bool has_fellows, struct api_sink *sink)
{
	const struct nvme_location *location = nvme_path_location(path);
	struct api_bdev_nvme_attach_controller params = path->settings;
	const struct key_names keys = keys_names(&path->keys);
	char priority[16];

	snprintf(priority, sizeof(priority), "%u", path->priority);
	params.name = path->group->name;
	params.trtype = location->trtype;
	params.adrfam = unless_empty(location->adrfam);
	params.traddr = location->traddr;
	params.trsvcid = unless_empty(location->trsvcid);
	params.subnqn = unless_empty(location->subnqn);
	params.hostnqn = unless_empty(location->hostnqn);
	params.hostaddr = unless_empty(location->hostaddr);
	params.hostsvcid = unless_empty(location->hostsvcid);
	params.priority = path->priority ? priority : NULL;
	params.psk = keys.psk;
	params.dhchap_key = keys.host;
	params.dhchap_ctrlr_key = keys.controller;
	if (has_fellows && nvme_location_is_fabric(location))
		params.has_keep_trying = params.keep_trying = true;
	params.has_multipath = params.has_multipath_opts = true;
	params.multipath = API_MULTIPATH_MODE_MULTIPATH;
	params.multipath_opts = nvme_policy_spell_out(path->group->policy);
	api_emit_bdev_nvme_attach_controller(sink, &params);
}

static unsigned int count_paths(const struct nvme_group *group)
{
	unsigned int count = 0;

	FOR_EACH_PATH(group, slot, path)
		count += !path->leaving;
	return count;
}

static bool has_own_policy(const struct nvme_disk *disk)
{
	return disk->registered && !nvme_policy_equal(disk->policy, disk->group->policy);
}

static void describe_policy(const struct nvme_disk *disk, struct api_sink *sink)
{
	const struct nvme_policy policy = disk->policy;

	api_emit_bdev_nvme_set_multipath_policy(
		sink,
		&(struct api_bdev_nvme_set_multipath_policy){disk->bdev.name, policy.policy, true,
							     policy.selector, true, policy.min_io});
}

static void describe_group(const struct nvme_group *group, struct api_sink *sink)
{
	unsigned int count = count_paths(group);
	const struct nvme_disk *disk;

	FOR_EACH_PATH(group, slot, path)
		if (!path->leaving)
			describe_path(path, count > 1, sink);
	TAILQ_FOREACH(disk, &group->disks, link)
		if (count && has_own_policy(disk))
			describe_policy(disk, sink);
}

struct setting_key nvme_path_setting(const char *name, const struct nvme_location *location)
{
	struct setting_key controller = setting_key(SETTING_CONTROLLER, name);

	if (!nvme_location_is_fabric(location))
		return setting_under(controller, "path", "%s", location->traddr);
	return setting_under(controller, "path", "%s,%s,%s,%s,%s,%s", location->trtype,
			     location->adrfam, location->traddr, location->trsvcid,
			     location->hostaddr, location->hostsvcid);
}

void nvme_disk_keep_policy(const struct nvme_disk *disk)
{
	if (has_own_policy(disk))
		describe_policy(disk, SETTING_KEEP(bdev_setting_under(&disk->bdev, "policy")));
	else if (disk->registered)
		setting_drop(bdev_setting_under(&disk->bdev, "policy"));
}

static void keep_path(const struct nvme_path *path)
{
	const struct nvme_location *location = nvme_path_location(path);
	struct setting_key own = {0};

	if (path->is_own)
		own = setting_key(SETTING_SUBSYSTEM, location->subnqn);
	describe_path(
		path, count_paths(path->group) > 1,
		SETTING_KEEP(nvme_path_setting(path->group->name, location), own, path->is_own));
}

/* At the next start, it may be the first to return, and so set the policy. */
static void pass_policy_on(const struct api_bdev_nvme_attach_controller *call,
			   const struct nvme_location *location, void *policy)
{
	struct api_bdev_nvme_attach_controller amended = *call;

	amended.multipath_opts = *(const struct api_multipath_options *)policy;
	setting_amend_missing(nvme_path_setting(call->name, location),
			      API_METHOD_BDEV_NVME_ATTACH_CONTROLLER, &amended);
}

void nvme_group_keep(const struct nvme_group *group)
{
	struct api_multipath_options policy = nvme_policy_spell_out(group->policy);

	FOR_EACH_PATH(group, slot, path)
		if (!path->leaving)
			keep_path(path);
	nvme_visit_missing_paths(group->name, pass_policy_on, &policy);
}

static bool (*is_served_here)(const char *nqn, const char *host_nqn, uint16_t controller_id);

void nvme_bdevs_recognize_by(bool (*serves)(const char *nqn, const char *host_nqn,
					    uint16_t controller_id))
{
	is_served_here = serves;
}

void nvme_path_recognize(struct nvme_path *path)
{
	const struct nvme_details *details = nvme_details_of(path->controller);

	if (is_served_here && nvme_state_of(path->controller) == NVME_READY)
		path->is_own |= is_served_here(details->location.subnqn, details->location.hostnqn,
					       le16toh(details->identity.cntlid));
}

static const char *own_subsystem(const struct nvme_group *group)
{
	FOR_EACH_PATH(group, slot, path)
		if (path->is_own)
			return nvme_path_location(path)->subnqn;
	return NULL;
}

const char *nvme_bdevs_own_subsystem(const struct bdev *bdev)
{
	while (bdev->base)
		bdev = bdev->base;
	return bdev->ops == &nvme_disk_ops ? own_subsystem(nvme_disk_of(bdev)->group) : NULL;
}

void nvme_bdevs_describe(struct api_sink *sink,
			 bool (*choose)(const char *own_nqn, const void *argument),
			 const void *argument)
{
	const struct nvme_group *group;

	TAILQ_FOREACH(group, &nvme_groups, link)
		if (choose(own_subsystem(group), argument))
			describe_group(group, sink);
}
