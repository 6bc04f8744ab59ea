/* No controller passes to a successor. It attaches each again, once this daemon has let go. */
#include "bdev_modules/nvme/group.h"

static const struct key *absent_key(const struct keys *keys)
{
	const struct key *all[] = {keys->psk, keys->host, keys->controller};

	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		if (key_is_absent(all[i]))
			return all[i];
	return NULL;
}

static int check_group(const struct nvme_group *group, struct error *error)
{
	const struct key *removed = NULL;

	FOR_EACH_PATH(group, slot, path)
		if (nvme_state_of(path->controller) == NVME_READY &&
		    !(removed = absent_key(&path->keys)))
			return 0;
	if (removed)
		return error_set(error, -ENOKEY,
				 "controller \"%s\" could not connect again without key \"%s\"; "
				 "add that with keyring_file_add_key",
				 group->name, removed->name);
	return error_set(error, -EBUSY,
			 "controller \"%s\" is down, so its bdevs would go missing; "
			 "call again when it is up, or detach it",
			 group->name);
}

int nvme_bdevs_check_attachable(struct error *error)
{
	const struct nvme_group *group;
	int rc = 0;

	TAILQ_FOREACH(group, &nvme_groups, link)
		if (rc == 0 && !TAILQ_EMPTY(&group->disks))
			rc = check_group(group, error);
	return rc;
}

static void detach(void *path)
{
	nvme_detach_await(((struct nvme_path *)path)->controller);
}

static void let_go(void *argument)
{
	struct nvme_group *group = argument;
	struct task_group farewells = {0};

	/* For good, so that no update follows. */
	group->holders++;
	task_lock_await(&group->lock);
	FOR_EACH_PATH(group, slot, path)
		path->group = NULL;
	FOR_EACH_PATH(group, slot, path)
		task_group_add_await(&farewells, detach, path);
	task_group_await(&farewells);
}

void nvme_bdevs_let_go_await(void)
{
	struct task_group tasks = {0};
	struct nvme_group *group;

	TAILQ_FOREACH(group, &nvme_groups, link)
		task_group_add_await(&tasks, let_go, group);
	task_group_await(&tasks);
}
