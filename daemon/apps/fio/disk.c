#include "apps/fio/disk.h"

#include <stdlib.h>

#include "apps/fio/instance.h"
#include "apps/fio/name_list.h"

/* None is ever freed, and this tells a leak checker so. */
static SLIST_HEAD(, disk) disks;

static void evict_await(struct bdev_claim *claim)
{
	/* The release visits every reactor before it drains, so each has seen this by then. */
	STORE_RELAXED(&CONTAINER_OF(claim, struct disk, claim)->gone, true);
	bdev_release_await(claim);
}

/* fio fixes a file's size before it starts. */
static const struct bdev_claim_ops claim_ops = {.evict_await = evict_await};

static int claim(struct bdev *bdev, struct disk **claimed, struct error *error)
{
	if (bdev->claim && bdev->claim->ops == &claim_ops) {
		*claimed = CONTAINER_OF(bdev->claim, struct disk, claim);
		return 0;
	}

	struct disk *disk = malloc(sizeof(*disk));
	if (!disk)
		return error_no_memory(error);
	*disk = (struct disk){
		.bdev = bdev,
		.bytes = LOAD_RELAXED(&bdev->block_count) * bdev->block_size,
		.block_size = bdev->block_size,
		.read_only = bdev->read_only,
		.can_trim = bdev->can_unmap,
		.claim.ops = &claim_ops,
	};

	int rc = bdev_claim(bdev, &disk->claim, "fio", error);
	if (rc) {
		free(disk);
		return rc;
	}
	SLIST_INSERT_HEAD(&disks, disk, link);
	*claimed = disk;
	return 0;
}

static int find_configured(const char *name, struct bdev **found, struct error *error)
{
	struct name_list names = {0};
	struct bdev *bdev;

	if (bdev_find(name, NULL, found, error) == 0)
		return 0;
	if (!instance_config_path())
		return error_set(
			error, -ENODEV,
			"no such bdev; give spdk_json_conf=FILE, or name a controller as in "
			"filename=trtype=PCIe traddr=0000.17.00.0 ns=1");
	TAILQ_FOREACH(bdev, &bdevs, link)
		name_list_add(&names, bdev->name);
	return error_set(error, -ENODEV, "no such bdev; %s has %s", instance_config_path(),
			 name_list_text(&names));
}

struct opening {
	const char *filename;
	const struct controller_options *options;
	struct disk **disk;
};

static int open_await(void *argument, struct error *error)
{
	const struct opening *opening = argument;
	struct bdev *bdev;
	int rc = controller_is_named_by(opening->filename)
			 ? controller_find_bdev_await(opening->filename, opening->options, &bdev,
						      error)
			 : find_configured(opening->filename, &bdev, error);

	return rc ? rc : claim(bdev, opening->disk, error);
}

int disk_open(const char *filename, const struct controller_options *options, struct disk **disk,
	      struct error *error)
{
	return instance_call(open_await, &(struct opening){filename, options, disk}, error);
}
