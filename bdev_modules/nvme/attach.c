/* Adding, resetting and removing paths. */
#include <stdlib.h>
#include <string.h>

#include "bdev_modules/nvme/group.h"

enum { QUEUE_DEPTH = 511, DETACH_GRACE_MS = 10000 };
/* Leaves room for the n and the longest namespace ID. */
enum { GROUP_NAME_MAX = BDEV_NAME_MAX - 11 };

static void list_names(const struct nvme_group *group, unsigned int slot, struct arena *arena,
		       struct api_string_list *names)
{
	const struct nvme_disk *disk;
	size_t count = 0;

	TAILQ_FOREACH(disk, &group->disks, link)
		count++;
	if (ARENA_LIST(arena, names, count))
		TAILQ_FOREACH(disk, &group->disks, link)
			if (disk->registered && disk->routes[slot])
				names->items[names->count++] =
					arena_printf(arena, "%s", disk->bdev.name);
}

static void apply_policy(struct nvme_group *group, const struct api_multipath_options *changes)
{
	struct nvme_disk *disk;

	group->policy = nvme_policy_apply(group->policy, changes);
	TAILQ_FOREACH(disk, &group->disks, link) {
		disk->policy = nvme_policy_apply(disk->policy, changes);
		nvme_disk_keep_policy(disk);
	}
}

static void inherit_policy(const struct api_bdev_nvme_attach_controller *call,
			   const struct nvme_location *location, void *group)
{
	apply_policy(group, &call->multipath_opts);
}

/* With the group's lock. Returns the slot. */
static int join(struct nvme_group *group, struct nvme_path *path,
		const struct api_bdev_nvme_attach_controller *params, struct error *error)
{
	const struct api_bdev_nvme_set_options *options = nvme_bdevs_options();
	unsigned int slot = 0;
	int rc;

	if ((rc = setting_check_wanted(error)) ||
	    (rc = nvme_check_joining(group, path, params, error)))
		return rc;
	if (nvme_state_of(path->controller) != NVME_READY && !params->keep_trying)
		return error_set(error, -EIO, "%s went down as it was attached: %s",
				 nvme_location_to_text(nvme_path_location(path)).text,
				 nvme_last_fault(path->controller));
	if (!nvme_group_path(group)) {
		group->retry_limit = options->bdev_retry_count;
		group->policy =
			nvme_policy_apply((struct nvme_policy){0}, &options->multipath_opts);
		nvme_visit_missing_paths(group->name, inherit_policy, group);
	}
	/* A path that was missing must not undo what has been chosen since. */
	if (!nvme_group_path(group) || !setting_is_returning())
		apply_policy(group, &params->multipath_opts);
	while (group->paths[slot])
		slot++;
	group->paths[slot] = path;
	group->slots_used = MAX(group->slots_used, slot + 1);
	path->group = group;
	nvme_path_recognize(path);
	nvme_group_keep(group);
	return (int)slot;
}

static void end_grace(struct timer *timer)
{
	nvme_give_up(CONTAINER_OF(timer, struct nvme_path, grace)->controller);
}

static int parse_priority(const char *text, uint32_t *priority, struct error *error)
{
	if (text && (strlen(text) > 9 || text[strspn(text, "0123456789")]))
		return error_set(error, -EINVAL, "priority \"%.40s\" is not a number such as 6",
				 text);
	*priority = text ? (uint32_t)strtoul(text, NULL, 10) : 0;
	return 0;
}

static int connect_await(struct nvme_path *path, const struct nvme_location *location,
			 const struct api_bdev_nvme_attach_controller *params, struct error *error)
{
	struct nvme_options options = nvme_default_options;
	const struct key_names keys = {params->psk, params->dhchap_key, params->dhchap_ctrlr_key};
	int rc = parse_priority(params->priority, &path->priority, error);

	if (rc || (rc = keys_hold(keys, &path->keys, error)))
		return rc;
	nvme_path_settle(path, params, &options);
	options.io_queues = reactor_count;
	options.changed = nvme_path_changed;
	options.context = path;
	path->grace.expired = end_grace;
	rc = nvme_attach_await(location, &options, &path->controller, error);
	for (unsigned int i = 0; rc == 0 && i < reactor_count; i++)
		if ((rc = nvme_queue_open_await(path->controller, &reactors[i], QUEUE_DEPTH,
						&path->queues[i], error)))
			nvme_detach_await(path->controller);
	/* SPDK has one code for each transport's failures. */
	if (rc)
		rc = nvme_location_is_fabric(location) ? -EIO : -ENODEV;
	return rc;
}

int nvme_bdevs_attach_await(const struct api_bdev_nvme_attach_controller *params,
			    struct arena *arena, struct api_string_list *names, struct error *error)
{
	struct nvme_location location = {0};
	int rc;

	if (!*params->name || strlen(params->name) > GROUP_NAME_MAX)
		return error_set(error, -EINVAL,
				 "a controller's name must have 1 to %d bytes, not %zu",
				 GROUP_NAME_MAX, strlen(params->name));
	if ((rc = nvme_locate_path(params, &location, error)) ||
	    (rc = nvme_check_place(params, &location, error)))
		return rc;

	struct nvme_path *path =
		calloc(1, sizeof(*path) + reactor_count * sizeof(struct nvme_queue *));
	struct nvme_group *group = path ? nvme_group_hold(params->name) : NULL;
	if (!group) {
		free(path);
		return error_no_memory(error);
	}
	if ((rc = connect_await(path, &location, params, error))) {
		keys_release(&path->keys);
		free(path);
	} else {
		task_lock_await(&group->lock);
		if ((rc = join(group, path, params, error)) >= 0) {
			nvme_group_update_await(group);
			list_names(group, (unsigned int)rc, arena, names);
		}
		task_unlock(&group->lock);
		if (rc < 0)
			nvme_path_destroy_await(path);
	}
	nvme_group_let_go(group);
	return MIN(rc, 0);
}

/* I/O that is at the controller gets some time to end, since its bdev must wait for it. */
static void dismiss(struct nvme_path *path)
{
	if (!path->leaving)
		timer_arm(&path->grace, ticks_after_ms(DETACH_GRACE_MS));
	path->leaving = true;
}

static bool fits(const char *wanted, const char *actual)
{
	return !wanted || !*wanted || strcasecmp(wanted, actual) == 0;
}

static bool is_meant(const struct api_bdev_nvme_detach_controller *params,
		     const struct nvme_location *location)
{
	struct nvme_location respelled = *location;
	struct error unused;

	if (!fits(params->traddr, location->traddr) &&
	    (nvme_location_set(&respelled, "traddr", params->traddr, &unused) ||
	     nvme_location_normalize(&respelled, &unused) ||
	     strcmp(respelled.traddr, location->traddr) != 0))
		return false;
	return fits(params->trtype, location->trtype) && fits(params->adrfam, location->adrfam) &&
	       fits(params->trsvcid, location->trsvcid) && fits(params->subnqn, location->subnqn) &&
	       fits(params->hostaddr, location->hostaddr) &&
	       fits(params->hostsvcid, location->hostsvcid);
}

struct detachment {
	const struct api_bdev_nvme_detach_controller *params;
	unsigned int gone, staying;
};

static bool take(struct detachment *detachment, const struct nvme_location *location)
{
	if (!is_meant(detachment->params, location)) {
		detachment->staying++;
		return false;
	}
	detachment->gone++;
	setting_drop(nvme_path_setting(detachment->params->name, location));
	return true;
}

static void take_missing(const struct api_bdev_nvme_attach_controller *call,
			 const struct nvme_location *location, void *detachment)
{
	take(detachment, location);
}

int nvme_bdevs_detach_await(const struct api_bdev_nvme_detach_controller *params,
			    struct error *error)
{
	struct nvme_group *group = nvme_group_find(params->name, error);
	struct setting_key key = setting_key(SETTING_CONTROLLER, params->name);
	struct detachment detachment = {params};

	nvme_visit_missing_paths(params->name, take_missing, &detachment);
	if (group)
		FOR_EACH_PATH(group, slot, path) {
			if (take(&detachment, nvme_path_location(path)))
				dismiss(path);
			else
				detachment.staying -= path->leaving;
		}
	if (!detachment.gone && !group && !detachment.staying)
		return -ENODEV;
	if (!detachment.gone)
		return error_set(
			error, -ENXIO,
			"controller \"%s\" has no such path; bdev_nvme_get_controllers lists "
			"those that it has",
			params->name);
	if (!detachment.staying)
		setting_drop(key);
	if (!group)
		return 0;
	nvme_group_keep(group);
	group->holders++;
	task_lock_await(&group->lock);
	nvme_group_update_await(group);
	/* Its bdevs could still be put to use while they waited to go. */
	if (!detachment.staying && !nvme_group_path(group))
		setting_drop(key);
	task_unlock(&group->lock);
	nvme_group_let_go(group);
	return 0;
}

void nvme_bdevs_detach_all_await(void)
{
	struct task_group tasks = {0};
	struct nvme_group *group, *next;

	TAILQ_FOREACH(group, &nvme_groups, link) {
		group->holders++;
		FOR_EACH_PATH(group, slot, path)
			dismiss(path);
	}
	TAILQ_FOREACH(group, &nvme_groups, link)
		task_group_add_await(&tasks, nvme_group_lock_and_update_await, group);
	task_group_await(&tasks);
	TAILQ_FOREACH_SAFE(group, &nvme_groups, link, next)
		nvme_group_let_go(group);
	/* An update that was waiting for a lock has yet to find that there is nothing to do. */
	while (!TAILQ_EMPTY(&nvme_groups))
		task_yield_await();
}

int nvme_bdevs_reset_await(const struct api_bdev_nvme_reset_controller *params, struct error *error)
{
	struct nvme_group *group = nvme_group_find(params->name, error);
	bool any = false;
	int rc = 0;

	if (!group)
		return -ENODEV;
	group->holders++;
	FOR_EACH_PATH(group, slot, path) {
		uint16_t id = le16toh(nvme_details_of(path->controller)->identity.cntlid);

		if (path->leaving || (params->has_cntlid && params->cntlid != id))
			continue;
		any = true;
		if (nvme_reset_await(path->controller, error))
			rc = -EIO;
	}
	nvme_group_let_go(group);
	return any ? rc
		   : error_set(
			     error, -ENODEV,
			     "controller \"%s\" has no such path; bdev_nvme_get_controllers lists "
			     "their cntlid",
			     params->name);
}
