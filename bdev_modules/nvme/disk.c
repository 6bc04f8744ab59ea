/* A namespace as a bdev, and its routes: the same namespace as each path has it. */
#include <stdio.h>
#include <stdlib.h>

#include "bdev/settings.h"
#include "bdev_modules/nvme/group.h"
#include "core/log.h"

static void note_deletion_await(struct bdev *bdev)
{
	struct nvme_disk *disk = nvme_disk_of(bdev);

	setting_lose(bdev_setting_under(bdev, "policy"));
	disk->registered = false;
	event_signal(&disk->group->disk_deleted);
}

static struct setting_key setting_of(const struct bdev *bdev)
{
	return setting_key(SETTING_CONTROLLER, nvme_disk_of(bdev)->group->name);
}

static struct uuid identity_of(const struct bdev *bdev)
{
	return nvme_disk_of(bdev)->identity;
}

const struct bdev_ops nvme_disk_ops = {
	.product_name = "NVMe disk",
	.method_prefix = "bdev_nvme",
	.submit = nvme_disk_submit,
	.abort = nvme_disk_abort,
	.report = nvme_disk_report,
	.destroy_await = note_deletion_await,
	.setting = setting_of,
	.identity = identity_of,
};

struct nvme_disk_name nvme_disk_name(const char *group_name, uint32_t nsid)
{
	struct nvme_disk_name name;

	snprintf(name.text, sizeof(name.text), "%sn%u", group_name, nsid);
	return name;
}

bool nvme_disk_is(const struct nvme_disk *disk, const struct nvme_namespace *namespace)
{
	return uuid_equal(disk->identity, namespace->uuid) &&
	       disk->bdev.block_size == namespace->block_size;
}

unsigned int nvme_disk_rank(const struct nvme_disk *disk, unsigned int slot)
{
	unsigned int rank = nvme_route_rank(disk->routes[slot]);

	return rank && nvme_state_of(disk->group->paths[slot]->controller) == NVME_READY ? rank : 0;
}

/* A namespace that this daemon serves itself has the UUID of the bdev behind it. */
static struct uuid choose_uuid(struct uuid identity, const char *name)
{
	struct error unused;
	struct bdev *twin;

	return bdev_find(uuid_to_text(identity).text, NULL, &twin, &unused)
		       ? identity
		       : uuid_derive(identity, name);
}

struct nvme_disk *nvme_disk_create(struct nvme_group *group, unsigned int slot,
				   const struct nvme_namespace *namespace)
{
	const struct nvme_details *details = nvme_details_of(group->paths[slot]->controller);
	const struct nvme_disk_name name = nvme_disk_name(group->name, namespace->id);
	struct nvme_disk *disk = aligned_alloc(
		CACHE_LINE_BYTES, sizeof(*disk) + reactor_count * sizeof(*disk->lanes));
	struct error error;

	if (!disk) {
		log_error("there is no memory for bdev \"%s\"", name.text);
		return NULL;
	}
	*disk = (struct nvme_disk){
		.bdev.ops = &nvme_disk_ops,
		.bdev.block_count = namespace->block_count,
		.bdev.block_size = namespace->block_size,
		.bdev.physical_block_size = namespace->physical_block_size,
		.bdev.optimal_boundary = namespace->optimal_boundary,
		.bdev.read_only = namespace->write_protected,
		/* A target may gain a cache, and another path may have one. */
		.bdev.volatile_cache = (details->identity.vwc & NVME_CTRL_VWC_PRESENT) ||
				       nvme_location_is_fabric(&details->location),
		.bdev.can_unmap = namespace->can_deallocate,
		.bdev.unmap_zeroes = namespace->can_deallocate && namespace->deallocate_zeroes,
		.bdev.unmap_is_a_hint = true,
		.bdev.unexamined = true,
		.bdev.writes_from_anywhere = true,
		.bdev.numa_node = details->numa_node,
		.bdev.uuid = choose_uuid(namespace->uuid, name.text),
		.group = group,
		.policy = group->policy,
		.fail_at = TICKS_NEVER,
		.can_write_zeroes = namespace->can_write_zeroes,
		.nsid = namespace->id,
		.identity = namespace->uuid,
	};
	for (unsigned int i = 0; i < reactor_count; i++)
		nvme_lane_init(&disk->lanes[i]);
	nvme_disk_add_route(disk, slot);
	disk->registered = bdev_register(&disk->bdev, name.text, &error) == 0;
	if (!disk->registered)
		log_error("namespace %u of controller \"%s\" gets no bdev: %s", disk->nsid,
			  group->name, error.text);
	return disk;
}

void nvme_disk_destroy_await(struct nvme_disk *disk)
{
	struct error unused;

	if (disk->registered)
		bdev_delete_await(nvme_disk_name(disk->group->name, disk->nsid).text,
				  &nvme_disk_ops, &unused);
	/* Another task may have begun to delete it. */
	while (disk->registered)
		event_await(&disk->group->disk_deleted);
	TAILQ_REMOVE(&disk->group->disks, disk, link);
	for (unsigned int slot = 0; slot < NVME_PATHS_MAX; slot++)
		if (disk->routes[slot])
			nvme_namespace_put(disk->routes[slot]);
	free(disk);
}

void nvme_disk_add_route(struct nvme_disk *disk, unsigned int slot)
{
	const struct nvme_path *path = disk->group->paths[slot];
	const struct nvme_namespace *namespace = nvme_namespace_get(path->controller, disk->nsid);

	if (nvme_disk_is(disk, namespace)) {
		if (path->settings.ddgst)
			disk->bdev.digests_data = true;
		disk->routes[slot] = namespace;
		disk->mismatched &= ~(1U << slot);
		return;
	}
	if (!(disk->mismatched >> slot & 1))
		log_warning("namespace %u of %s is not the one behind bdev \"%s\", and is not used",
			    disk->nsid, nvme_location_to_text(nvme_path_location(path)).text,
			    nvme_disk_name(disk->group->name, disk->nsid).text);
	disk->mismatched |= 1U << slot;
	nvme_namespace_put(namespace);
}

struct census {
	const struct nvme_disk *disk;
	unsigned int slot;
	bool busy;
};

static void take_census(void *argument)
{
	struct census *census = argument;

	census->busy = census->disk->lanes[this_reactor->index].in_flight[census->slot];
}

void nvme_disk_remove_route_await(struct nvme_disk *disk, unsigned int slot)
{
	const struct nvme_namespace *namespace = atomic_exchange(&disk->routes[slot], NULL);
	struct census census = {disk, slot};

	for (unsigned int i = 0; i < reactor_count; i += !census.busy) {
		task_visit_await(&reactors[i], take_census, &census);
		if (census.busy)
			task_sleep_await(ticks_after_ms(1));
	}
	disk->written &= ~(1U << slot);
	nvme_namespace_put(namespace);
}

/* Only as far as every path that is up agrees. */
void nvme_disk_follow_size(struct nvme_disk *disk)
{
	uint64_t block_count = UINT64_MAX;
	struct error error;

	for (unsigned int slot = 0; slot < NVME_PATHS_MAX; slot++)
		if (nvme_disk_rank(disk, slot))
			block_count = MIN(block_count, disk->routes[slot]->block_count);
	if (!disk->registered || block_count == UINT64_MAX)
		return;

	bool shrunk = bdev_grow(&disk->bdev, block_count, &error) != 0;
	if (shrunk && !disk->shrunk)
		log_warning("the namespace behind bdev \"%s\" has shrunk to %" PRIu64
			    " blocks, and I/O beyond them will fail; detach it and attach it again",
			    disk->bdev.name, block_count);
	disk->shrunk = shrunk;
}

int nvme_bdevs_set_policy(const struct api_bdev_nvme_set_multipath_policy *params,
			  struct error *error)
{
	struct bdev *bdev;
	int rc = bdev_find(params->name, &nvme_disk_ops, &bdev, error);

	if (rc)
		return rc;
	nvme_disk_of(bdev)->policy = (struct nvme_policy){
		.policy = params->policy,
		.selector = params->has_selector ? params->selector : API_PATH_SELECTOR_ROUND_ROBIN,
		.min_io = params->has_rr_min_io ? params->rr_min_io : 1,
	};
	nvme_disk_keep_policy(nvme_disk_of(bdev));
	return 0;
}
