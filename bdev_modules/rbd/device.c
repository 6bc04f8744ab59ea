/* An image's bdev: its operations, and the methods that create, grow and delete it. */
#include "bdev_modules/rbd/device.h"

#include <stdio.h>
#include <stdlib.h>

#include "bdev/range.h"
#include "bdev/settings.h"
#include "bdev_modules/rbd/rbd.h"
#include "core/heritage.h"
#include "core/log.h"

enum { LEAST_COMPARE_BYTES = 512 };

static struct ceph_queue *queue_of(const struct bdev_io *io)
{
	struct ceph_image *image = ceph_device_of(io->bdev)->image;

	return image ? &image->queue : NULL;
}

static enum bdev_status submit(struct bdev_io *io)
{
	if (io->op == BDEV_COMPARE)
		return BDEV_UNSUPPORTED;
	/* It may have shrunk while the I/O was held. */
	if (io->op != BDEV_FLUSH && !bdev_has_range(io->bdev, io->first_block, io->block_count))
		return BDEV_OUT_OF_RANGE;
	return ceph_queue_submit(queue_of(io), io);
}

static void abort_io(struct bdev_io *io)
{
	ceph_queue_abort(queue_of(io), io);
}

static void describe(const struct bdev *bdev, struct api_sink *sink)
{
	const struct ceph_device *device = ceph_device_of(bdev);
	const struct api_bdev_rbd_register_cluster *access = &device->cluster->access.params;
	const struct api_bdev_rbd_create params = {
		.name = bdev->name,
		.pool_name = device->name.pool,
		.rbd_name = device->name.image,
		.block_size = bdev->block_size,
		.cluster_name = access->name,
		.user_id = access->name ? NULL : access->user_id,
		.has_config = !access->name && access->has_config_param,
		.config = access->config_param,
		.uuid = bdev->uuid,
		.read_only = bdev->read_only,
		.image_id = device->name.id,
	};

	api_emit_bdev_rbd_create(sink, &params);
}

static struct setting_key need(const struct bdev *bdev)
{
	const char *name = ceph_device_of(bdev)->cluster->access.params.name;

	return name ? setting_key(SETTING_CEPH_CLUSTER, name) : (struct setting_key){""};
}

static void report(const struct bdev *bdev, struct arena *arena,
		   struct api_driver_specific *details)
{
	const struct ceph_device *device = ceph_device_of(bdev);
	const struct api_bdev_rbd_register_cluster *access = &device->cluster->access.params;
	const struct ceph_image *image = device->image;

	details->has_rbd = true;
	details->rbd = (struct api_rbd_details){
		.pool_name = device->name.pool,
		.rbd_name = device->name.image,
		.cluster_name = access->name,
		.user_id = access->user_id,
		.has_config = access->has_config_param,
		.config = access->config_param,
		.image_id = device->name.id,
		.has_exclusive_lock = image != NULL,
		.exclusive_lock = image && image->has_exclusive_lock,
		.client_address = image ? image->connection->address : NULL,
		.fault = *device->fault.text ? device->fault.text : NULL,
	};
}

/* To a successor, its predecessor would count as another user. */
static void pass(struct bdev *bdev, struct heirloom *heirloom)
{
	HEIRLOOM_PASS(heirloom, "open_elsewhere", bdev->open_elsewhere);
}

void ceph_device_release(struct ceph_device *device)
{
	if (--device->references > 0)
		return;
	ceph_cluster_release(device->cluster);
	arena_free(&device->arena);
	free(device);
}

/* It waits for the closing, so that the image can be removed as soon as the call is answered. */
static void destroy_await(struct bdev *bdev)
{
	struct ceph_device *device = ceph_device_of(bdev);

	timer_cancel(&device->impatience.timer);
	ceph_device_close(device);
	device->cluster->bdev_count--;
	ceph_images_closed_await(device->serial, ticks_after_ms(CEPH_CLOSING_MS));
	ceph_device_release(device);
}

/* Without an image it already counts as open elsewhere. */
static int call_roll_await(struct bdev *bdev, struct error *error)
{
	struct ceph_image *image = ceph_device_of(bdev)->image;

	return image ? ceph_image_call_roll_await(image, &bdev->open_elsewhere, error) : 0;
}

const struct bdev_ops ceph_ops = {
	.product_name = "Ceph Rbd Disk",
	.method_prefix = "bdev_rbd",
	.submit = submit,
	.abort = abort_io,
	.describe = describe,
	.report = report,
	.destroy_await = destroy_await,
	.bequeath = pass,
	.need = need,
	.call_roll_await = call_roll_await,
};

static int check_params(const struct api_bdev_rbd_create *params, struct error *error)
{
	const struct bdev geometry = {.block_size = params->block_size, .block_count = 1};

	if (!*params->pool_name || !*params->rbd_name)
		return error_set(error, -EINVAL, "%s is empty; `rbd ls POOL` lists a pool's images",
				 *params->pool_name ? "rbd_name" : "pool_name");
	return bdev_check_geometry(&geometry, error);
}

/* As in SPDK, a registered cluster's user and options stand in for any that the call has. */
static int take_cluster(const struct api_bdev_rbd_create *params, struct ceph_cluster **cluster,
			struct error *error)
{
	const struct api_bdev_rbd_register_cluster own = {.user_id = params->user_id,
							  .config_param = params->config};

	return params->cluster_name ? ceph_cluster_find(params->cluster_name, cluster, error)
				    : ceph_cluster_create(&own, cluster, error);
}

/* Takes over the reference to the cluster. */
static struct ceph_device *allocate(const struct api_bdev_rbd_create *params,
				    struct ceph_cluster *cluster)
{
	static uint64_t last_serial;
	struct ceph_device *device = malloc(sizeof(*device));

	if (!device) {
		ceph_cluster_release(cluster);
		return NULL;
	}
	*device = (struct ceph_device){
		.bdev.ops = &ceph_ops,
		.bdev.block_size = params->block_size,
		.bdev.read_only = params->read_only,
		.bdev.can_unmap = true, /* but librbd leaves the ragged ends as they are */
		.bdev.unexamined = true,
		.bdev.writes_from_anywhere = true,
		.bdev.numa_node = -1,
		.bdev.uuid = params->uuid,
		.bdev.shared = true,
		.cluster = cluster,
		.name = {params->pool_name, params->rbd_name, params->image_id, params->read_only},
		.serial = ++last_serial,
		.references = 1,
	};
	cluster->bdev_count++;
	return device;
}

static int take_after_image(struct ceph_device *device, struct error *error)
{
	const struct ceph_image *image = device->image;
	struct bdev *bdev = &device->bdev;
	bool blocks_are_whole = image->stripe_unit % bdev->block_size == 0;

	device->name.pool = arena_printf(&device->arena, "%s", image->name.pool);
	device->name.image = arena_printf(&device->arena, "%s", image->name.image);
	device->name.id = arena_printf(&device->arena, "%s", image->id);
	if (device->arena.exhausted)
		return error_no_memory(error);
	if (!uuid_is_set(bdev->uuid))
		bdev->uuid = image->uuid;
	if (blocks_are_whole)
		bdev->optimal_boundary = (uint32_t)(image->stripe_unit / bdev->block_size);
	/* More than one block could lie in two objects, and no call is atomic across those. */
	bdev->shared_compare_blocks = blocks_are_whole && (ceph.compares_stripe_units ||
							   bdev->block_size == LEAST_COMPARE_BYTES);
	if (image->has_exclusive_lock && !bdev->read_only)
		log_notice(
			"%s has the feature exclusive-lock, so daemons take turns to write it, and "
			"one that dies stalls the next; `rbd feature disable` lifts that",
			image->label);
	bdev->block_count = image->bytes / bdev->block_size;
	return bdev->block_count
		       ? 0
		       : error_set(error, -EINVAL,
				   "%s is smaller than a block; grow it with `rbd resize`",
				   image->label);
}

/* With the lock on names. */
static void erase_unused_key_await(const char *name)
{
	const struct bdev *bdev = bdev_look_up(name);

	if (!(bdev && bdev->ops == &ceph_ops) && !setting_is_returning() &&
	    !setting_is_missing(setting_key(SETTING_BDEV, name)))
		ceph_access_erase_key_await(setting_key(SETTING_BDEV, name));
}

static int publish_await(struct ceph_device *device, const char *name, struct error *error)
{
	struct ceph_access *access = &device->cluster->access;
	struct heirloom *heirloom = inherited("bdev", name);
	int rc;

	/* Every refusal comes first, since the key's file may be that of a missing bdev. */
	if ((rc = bdev_check_registration(&device->bdev, name, error)) ||
	    (rc = ceph_image_check_no_stray_writes(device->image, error)))
		return rc;
	if (heirloom)
		pass(&device->bdev, heirloom);
	else if ((device->bdev.open_elsewhere = device->image->is_open_elsewhere))
		log_notice("%s is open on another client too, so no store of volumes is loaded "
			   "from it",
			   device->image->label);
	if (!access->params.name)
		rc = ceph_access_store_key_await(access, setting_key(SETTING_BDEV, name), error);
	if (rc == 0 && (rc = bdev_register(&device->bdev, name, error)))
		erase_unused_key_await(name);
	return rc;
}

static int create_await(const struct api_bdev_rbd_create *params, char name[BDEV_NAME_MAX + 1],
			struct error *error)
{
	static unsigned int next_number;
	struct ceph_cluster *cluster;
	struct ceph_device *device;
	int rc;

	if ((rc = check_params(params, error)) || (rc = take_cluster(params, &cluster, error)))
		return rc;
	if (!(device = allocate(params, cluster)))
		return error_no_memory(error);
	if ((rc = ceph_device_open_await(device, error)) == 0 &&
	    (rc = take_after_image(device, error)) == 0) {
		task_lock_await(&ceph_names_lock);
		bdev_choose_name(params->name, "Ceph", &next_number, name);
		rc = publish_await(device, name, error);
		task_unlock(&ceph_names_lock);
	}
	if (rc) {
		ceph_device_close(device);
		cluster->bdev_count--;
		ceph_device_release(device);
	} else if (ceph_device_supervise(device)) {
		ceph_device_delete_await(name, error);
		rc = error_no_memory(error);
	}
	return rc;
}

int ceph_device_create_await(const struct api_bdev_rbd_create *params, char name[BDEV_NAME_MAX + 1],
			     struct error *error)
{
	int rc = params->name ? bdev_check_name(params->name, error) : 0;

	*name = '\0';
	if (rc == 0 && (rc = create_await(params, name, error)) && params->name && !*name)
		error_prefix(error, rc, "bdev \"%s\": ", params->name);
	return rc;
}

static int resize_await(struct ceph_device *device, uint64_t mebibytes, struct error *error)
{
	if (mebibytes > INT64_MAX / MIB)
		return error_set(error, -EINVAL,
				 "new_size %" PRIu64 " passes 8 EiB; give it in MiB", mebibytes);
	if (device->bdev.read_only)
		return error_set(error, -EROFS, "it is read-only; use `rbd resize`");
	if (!device->image)
		return error_set(error, -EAGAIN, "%s", device->fault.text);

	int rc = ceph_image_grow_await(device->image, mebibytes * MIB, error);
	if (rc == -ETIMEDOUT)
		return error_prefix(error, rc,
				    "it may still take that size, so give it no greater one until "
				    "the cluster answers: ");
	ceph_device_follow_size(device);
	return rc;
}

int ceph_device_resize_await(const char *name, uint64_t mebibytes, struct error *error)
{
	struct bdev *bdev;
	int rc = bdev_find(name, &ceph_ops, &bdev, error);

	if (rc)
		return rc;

	/* The bdev's lock has no deadline, and the image's errands take turns without it. */
	struct ceph_device *device = ceph_device_of(bdev);

	device->references++;
	if ((rc = resize_await(device, mebibytes, error)))
		error_prefix(error, rc, "bdev \"%s\": ", name);
	ceph_device_release(device);
	return rc;
}

int ceph_device_delete_await(const char *name, struct error *error)
{
	const struct bdev *bdev = bdev_look_up(name);
	char own_name[BDEV_NAME_MAX + 1];

	snprintf(own_name, sizeof(own_name), "%s", bdev ? bdev->name : name);
	if (bdev && bdev->ops == &ceph_ops)
		ceph_images_lose_patience(&ceph_device_of(bdev)->impatience,
					  ceph_device_of(bdev)->serial);

	int rc = bdev_delete_await(name, &ceph_ops, error);
	if (rc)
		return rc;
	task_lock_await(&ceph_names_lock);
	erase_unused_key_await(own_name);
	task_unlock(&ceph_names_lock);
	return 0;
}
