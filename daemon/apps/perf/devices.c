#include "apps/perf/devices.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bdev/examine.h"
#include "bdev_modules/file/file.h"

static struct event claim_released;

static void evict_await(struct bdev_claim *claim)
{
	CONTAINER_OF(claim, struct device, claim)->removed = true;
	event_await(&claim_released);
}

/* A run keeps to the size that it started with. */
static const struct bdev_claim_ops claim_ops = {.evict_await = evict_await};

static int report_too_many(struct error *error)
{
	return error_set(error, -E2BIG,
			 "there are more than %d devices, which is the limit; choose some with -T, "
			 "or with subnqn and ns",
			 JOBS_MAX);
}

static int check_abilities(const struct device *device, const struct flags *flags,
			   struct error *error)
{
	const struct bdev *bdev = device->bdev;
	const struct nvme_namespace *namespace = device->namespace;
	enum bdev_op op = flags->workload->op;

	if (flags_change_data(flags) && (bdev ? bdev->read_only : namespace->write_protected))
		return error_set(error, -EROFS, "%s is read-only, so it cannot take %s",
				 device->name, flags->workload->name);
	if ((op == BDEV_UNMAP && !(bdev ? bdev->can_unmap : namespace->can_deallocate)) ||
	    (op == BDEV_WRITE_ZEROES && !bdev && !namespace->can_write_zeroes))
		return error_set(error, -ENOTSUP, "%s does not support %s", device->name,
				 flags->workload->name);
	if (bdev && flags_move_data(flags) && flags->io_bytes > BDEV_MAX_TRANSFER_BYTES)
		return error_set(error, -EINVAL,
				 "-o %u is more than the %d bytes that %s takes at once",
				 flags->io_bytes, BDEV_MAX_TRANSFER_BYTES, device->name);
	return 0;
}

static int add_bdev(struct devices *devices, struct bdev *bdev, struct error *error)
{
	if (devices->count == JOBS_MAX)
		return report_too_many(error);

	struct device *device = &devices->items[devices->count];

	*device = (struct device){
		.uuid = bdev->uuid,
		.block_size = bdev->block_size,
		.block_count = bdev->block_count,
		.bdev = bdev,
		.claim.ops = &claim_ops,
	};
	snprintf(device->name, sizeof(device->name), "%s", bdev->name);

	int rc = bdev_claim(bdev, &device->claim, "basalt-perf", error);
	devices->count += rc == 0;
	return rc;
}

static int add_named_bdev(struct devices *devices, const char *name, struct error *error)
{
	struct bdev *bdev;
	int rc = bdev_find(name, NULL, &bdev, error);

	return rc ? rc : add_bdev(devices, bdev, error);
}

/* A disk's partitions stand for it, and snapshots are left out of a load that writes. */
static bool is_taken_unasked(const struct bdev *bdev, const struct flags *flags)
{
	return !bdev->claim && !bdev->finding &&
	       !(bdev->base && bdev->read_only && !bdev->base->read_only &&
		 flags->read_percent < 100);
}

static int add_configured(struct devices *devices, const struct flags *flags, struct error *error)
{
	struct bdev *bdev;
	int rc = 0;

	for (size_t i = 0; rc == 0 && i < flags->bdevs.count; i++)
		rc = add_named_bdev(devices, flags->bdevs.items[i], error);
	if (flags->bdevs.count)
		return rc;
	TAILQ_FOREACH(bdev, &bdevs, link)
		if (is_taken_unasked(bdev, flags) && (rc = add_bdev(devices, bdev, error)))
			return rc;
	if (devices->count == 0)
		return error_set(error, -ENODEV, "%s creates no bdev", flags->basalt.config_path);
	return 0;
}

static int add_file_await(struct devices *devices, const struct flags *flags, const char *path,
			  struct error *error)
{
	/* The end of a path says the most. */
	const char *name = path + (strlen(path) - MIN(strlen(path), (size_t)BDEV_NAME_MAX));
	const struct api_bdev_uring_create uring = {.name = name, .filename = path};
	const struct api_bdev_aio_create aio = {
		.name = name,
		.filename = path,
		.readonly = flags->read_percent == 100,
		.fallocate = true,
	};

	bdevs_stop_examining();

	int rc = flags->use_uring ? file_uring_create_await(&uring, error)
				  : file_aio_create_await(&aio, error);

	return rc ? rc : add_named_bdev(devices, name, error);
}

static int add_namespace(struct devices *devices, struct nvme_controller *controller, uint32_t id,
			 struct error *error)
{
	struct nvme_location_text place =
		nvme_location_to_text(&nvme_details_of(controller)->location);

	if (devices->count == JOBS_MAX)
		return report_too_many(error);

	const struct nvme_namespace *namespace = nvme_namespace_get(controller, id);
	if (!namespace)
		return error_set(error, -ENODEV, "%s has no namespace %u", place.text, id);

	struct device *device = &devices->items[devices->count++];
	*device = (struct device){
		.uuid = namespace->uuid,
		.block_size = namespace->block_size,
		.block_count = namespace->block_count,
		.controller = controller,
		.namespace = namespace,
	};
	snprintf(device->name, sizeof(device->name), "%s ns %u", place.text, id);
	return 0;
}

/* Two -r may name two namespaces of one controller, and an SSD can be attached only once. */
static int attach_await(struct devices *devices, const struct nvme_location *location,
			const struct nvme_options *options, struct nvme_controller **controller,
			struct error *error)
{
	for (size_t i = 0; i < devices->controller_count; i++) {
		*controller = devices->controllers[i];
		if (nvme_location_equal(location, &nvme_details_of(*controller)->location))
			return 0;
	}
	if (devices->controller_count == JOBS_MAX)
		return report_too_many(error);

	int rc = nvme_attach_await(location, options, controller, error);
	if (rc == 0)
		devices->controllers[devices->controller_count++] = *controller;
	return rc;
}

/* An `nsid` of 0 stands for all. */
static int add_controller_await(struct devices *devices, const struct nvme_location *location,
				uint32_t nsid, const struct nvme_options *options,
				struct error *error)
{
	struct nvme_controller *controller;
	int rc = attach_await(devices, location, options, &controller, error);

	if (rc || nsid)
		return rc ? rc : add_namespace(devices, controller, nsid, error);
	while (rc == 0 && (nsid = nvme_namespace_next(controller, nsid)))
		rc = add_namespace(devices, controller, nsid, error);
	return rc;
}

static int add_location_await(struct devices *devices, const char *text,
			      const struct nvme_options *options, struct error *error)
{
	struct nvme_location hint, *found;
	size_t count, before = devices->count;
	uint32_t nsid;
	int rc = nvme_location_parse(text, &hint, &nsid, error);

	if (rc || (rc = nvme_probe_await(&hint, options, &found, &count, error)))
		return rc;
	for (size_t i = 0; rc == 0 && i < count; i++)
		rc = add_controller_await(devices, &found[i], nsid, options, error);
	free(found);
	if (rc == 0 && devices->count == before)
		return error_set(error, -ENODEV, "there is no namespace at \"%s\"", text);
	return rc;
}

int devices_open_await(struct devices *devices, const struct flags *flags, struct error *error)
{
	struct nvme_options options = flags->nvme;
	int rc = flags->basalt.config_path ? add_configured(devices, flags, error) : 0;

	/* Each job opens its own, and how many jobs a controller gets is not yet known. */
	options.io_queues = JOBS_MAX;
	for (size_t i = 0; rc == 0 && i < flags->files.count; i++)
		rc = add_file_await(devices, flags, flags->files.items[i], error);
	for (size_t i = 0; rc == 0 && i < flags->locations.count; i++)
		rc = add_location_await(devices, flags->locations.items[i], &options, error);
	for (size_t i = 0; rc == 0 && i < devices->count; i++)
		rc = check_abilities(&devices->items[i], flags, error);
	return rc;
}

void devices_close_await(struct devices *devices)
{
	for (size_t i = 0; i < devices->controller_count; i++)
		nvme_detach_await(devices->controllers[i]);
	for (size_t i = 0; i < devices->count; i++)
		if (devices->items[i].bdev)
			bdev_release_await(&devices->items[i].claim);
	event_signal(&claim_released);
}
