/* Keeps a group's disks in step with what its controllers have. */
#include "bdev_modules/nvme/group.h"

#include <stdlib.h>
#include <string.h>

#include "core/log.h"
#include "core/suggest.h"

enum { UPDATE_RETRY_MS = 100, RETURN_PATIENCE_SECONDS = 60 };

struct nvme_group_list nvme_groups = TAILQ_HEAD_INITIALIZER(nvme_groups);

struct nvme_path *nvme_group_path(const struct nvme_group *group)
{
	FOR_EACH_PATH(group, slot, path)
		return path;
	return NULL;
}

struct nvme_group *nvme_group_find(const char *name, struct error *error)
{
	struct suggestion suggestion = {.typed = name};
	struct nvme_group *group;

	TAILQ_FOREACH(group, &nvme_groups, link) {
		if (!nvme_group_path(group))
			continue;
		if (strcmp(group->name, name) == 0)
			return group;
		suggestion_offer(&suggestion, group->name);
	}
	if (error)
		error_set(error, -ENODEV, "Controller %.300s does not exist%s", name,
			  suggestion.nearest ? suggestion_hint(&suggestion)
					     : "; bdev_nvme_get_controllers lists those that do");
	return NULL;
}

void nvme_group_lock_and_update_await(void *argument)
{
	struct nvme_group *group = argument;

	group->holders++;
	group->update_waits = true;
	task_lock_await(&group->lock);
	group->update_waits = false;
	nvme_group_update_await(group);
	task_unlock(&group->lock);
	nvme_group_let_go(group);
}

static void start_update(struct timer *timer)
{
	struct nvme_group *group = CONTAINER_OF(timer, struct nvme_group, update);

	if (!group->update_waits && task_start_service(nvme_group_lock_and_update_await, group))
		timer_arm(timer, ticks_after_ms(UPDATE_RETRY_MS));
}

struct nvme_group *nvme_group_hold(const char *name)
{
	struct nvme_group *group;

	TAILQ_FOREACH(group, &nvme_groups, link)
		if (strcmp(group->name, name) == 0)
			break;
	if (!group) {
		group = calloc(1, sizeof(*group));
		if (!group || !(group->name = strdup(name))) {
			free(group);
			return NULL;
		}
		group->update.expired = start_update;
		TAILQ_INIT(&group->disks);
		TAILQ_INSERT_TAIL(&nvme_groups, group, link);
	}
	group->holders++;
	return group;
}

void nvme_group_let_go(struct nvme_group *group)
{
	if (--group->holders || nvme_group_path(group))
		return;
	timer_cancel(&group->update);
	TAILQ_REMOVE(&nvme_groups, group, link);
	free(group->name);
	free(group);
}

/* The most patient path decides. */
static uint64_t fail_deadline(const struct nvme_group *group)
{
	uint64_t seconds = 0;

	FOR_EACH_PATH(group, slot, path) {
		if (path->settings.fast_io_fail_timeout_sec == 0)
			return TICKS_NEVER;
		seconds = MAX(seconds, path->settings.fast_io_fail_timeout_sec);
	}
	return ticks_after_ms(seconds * 1000);
}

static void set_fail_deadlines(const struct nvme_group *group)
{
	uint64_t deadline = fail_deadline(group);
	struct nvme_disk *disk;

	TAILQ_FOREACH(disk, &group->disks, link) {
		bool reachable = false;

		FOR_EACH_PATH(group, slot, path)
			reachable |= nvme_disk_rank(disk, slot) != 0;
		disk->fail_at = reachable || deadline == TICKS_NEVER ? TICKS_NEVER
								     : MIN(disk->fail_at, deadline);
	}
}

void nvme_path_changed(void *argument)
{
	struct nvme_path *path = argument;

	if (!path->group)
		return;
	nvme_path_recognize(path);
	set_fail_deadlines(path->group);
	timer_arm(&path->group->update, 0);
}

void nvme_path_destroy_await(struct nvme_path *path)
{
	timer_cancel(&path->grace);
	nvme_detach_await(path->controller);
	keys_release(&path->keys);
	free(path);
}

static bool is_over(const struct nvme_path *path)
{
	return path->leaving || nvme_state_of(path->controller) == NVME_LOST;
}

/*
 * A target that is being set up again may take connections before it has its namespaces. To delete
 * the bdev at once would also delete whatever uses it.
 */
static bool may_return(const struct nvme_path *path, const struct nvme_namespace *gone)
{
	int32_t limit = path->settings.ctrlr_loss_timeout_sec;
	uint64_t seconds = limit > 0 ? (uint64_t)limit : RETURN_PATIENCE_SECONDS;

	if (!gone->missed_at || nvme_namespace_next(path->controller, gone->id - 1) == gone->id ||
	    ticks_now() - gone->missed_at > ticks_from_ms(1000 * seconds))
		return false;
	if (!path->group->update.armed)
		timer_arm(&path->group->update, ticks_after_ms(UPDATE_RETRY_MS));
	return true;
}

/* `over` has a bit for each slot whose path is about to go. */
static void prune_disk_await(struct nvme_disk *disk, uint32_t over)
{
	uint32_t stale = 0, good = 0;

	FOR_EACH_PATH(disk->group, slot, path) {
		const struct nvme_namespace *route = disk->routes[slot];

		if (route && ((over >> slot & 1) || (route->gone && !may_return(path, route))))
			stale |= 1U << slot;
		else if (route)
			good |= 1U << slot;
	}
	disk->mismatched &= ~over;
	if (!good) {
		if (disk->registered && !(stale & over))
			log_warning("bdev \"%s\" is deleted, since its namespace has gone",
				    disk->bdev.name);
		nvme_disk_destroy_await(disk);
		return;
	}
	FOR_EACH_PATH(disk->group, slot, path)
		if (stale >> slot & 1)
			nvme_disk_remove_route_await(disk, slot);
}

static void add_routes(struct nvme_group *group, unsigned int slot)
{
	struct nvme_controller *controller = group->paths[slot]->controller;
	struct nvme_disk *next = TAILQ_FIRST(&group->disks);

	for (uint32_t nsid = 0; (nsid = nvme_namespace_next(controller, nsid));) {
		while (next && next->nsid < nsid)
			next = TAILQ_NEXT(next, link);
		if (next && next->nsid == nsid) {
			if (!next->routes[slot])
				nvme_disk_add_route(next, slot);
			continue;
		}

		const struct nvme_namespace *namespace = nvme_namespace_get(controller, nsid);
		struct nvme_disk *disk = nvme_disk_create(group, slot, namespace);

		nvme_namespace_put(namespace);
		if (disk && next)
			TAILQ_INSERT_BEFORE(next, disk, link);
		else if (disk)
			TAILQ_INSERT_TAIL(&group->disks, disk, link);
	}
}

/* A controller that is not ready may be half way through learning what it has. */
static void add_all_routes(struct nvme_group *group)
{
	FOR_EACH_PATH(group, slot, path)
		if (!path->leaving && nvme_state_of(path->controller) == NVME_READY)
			add_routes(group, slot);
}

static void destroy_path(void *path)
{
	nvme_path_destroy_await(path);
}

void nvme_group_update_await(struct nvme_group *group)
{
	struct task_group farewells = {0};
	struct nvme_disk *disk, *next;
	uint32_t over = 0;

	FOR_EACH_PATH(group, slot, path)
		over |= (uint32_t)is_over(path) << slot;
	/* Before as well as after, so that no disk goes which another path has just gained. */
	add_all_routes(group);
	TAILQ_FOREACH_SAFE(disk, &group->disks, link, next)
		prune_disk_await(disk, over);
	add_all_routes(group);
	TAILQ_FOREACH(disk, &group->disks, link)
		nvme_disk_follow_size(disk);
	FOR_EACH_PATH(group, slot, path) {
		if (!(over >> slot & 1))
			continue;
		setting_lose(nvme_path_setting(group->name, nvme_path_location(path)));
		group->paths[slot] = NULL;
		path->group = NULL;
		task_group_add_await(&farewells, destroy_path, path);
	}
	task_group_await(&farewells);
	set_fail_deadlines(group);
}
