#include "bdev_modules/file/file.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bdev/settings.h"
#include "bdev_modules/file/device.h"
#include "core/log.h"
#include "core/worker.h"
#include "state/setting.h"

static struct file_engine aio = {.rings = &aio_engine};
static struct file_engine uring = {.rings = &uring_engine};

static const char *saved_wwid(const struct bdev *bdev)
{
	return file_of(bdev)->wwid.text[0] ? file_of(bdev)->wwid.text : NULL;
}

/* The block size is given even if it was detected, since the data is laid out in it. */
static void describe_aio(const struct bdev *bdev, struct api_sink *sink)
{
	const struct api_bdev_aio_create params = {
		.name = bdev->name,
		.filename = file_of(bdev)->path,
		.block_size = bdev->block_size,
		.uuid = bdev->uuid,
		.wwid = saved_wwid(bdev),
		.has_least_blocks = sink->for_state,
		.least_blocks = bdev->block_count,
		.readonly = bdev->read_only,
		.fallocate = file_of(bdev)->fallocate_allowed,
	};

	api_emit_bdev_aio_create(sink, &params);
}

static void describe_uring(const struct bdev *bdev, struct api_sink *sink)
{
	const struct api_bdev_uring_create params = {
		.name = bdev->name,
		.filename = file_of(bdev)->path,
		.block_size = bdev->block_size,
		.uuid = bdev->uuid,
		.wwid = saved_wwid(bdev),
		.has_least_blocks = sink->for_state,
		.least_blocks = bdev->block_count,
	};

	api_emit_bdev_uring_create(sink, &params);
}

static void report_aio(const struct bdev *bdev, struct arena *arena,
		       struct api_driver_specific *details)
{
	details->has_aio = true;
	details->aio = (struct api_aio_details){
		.filename = file_of(bdev)->path,
		.block_size_override = file_of(bdev)->block_size_given,
		.readonly = bdev->read_only,
		.fallocate = file_of(bdev)->fallocate_allowed,
	};
}

static void report_uring(const struct bdev *bdev, struct arena *arena,
			 struct api_driver_specific *details)
{
	details->has_uring = true;
	details->uring.filename = file_of(bdev)->path;
}

static int close_file(void *argument)
{
	const struct file_device *device = argument;

	if (device->bdev.volatile_cache && fdatasync(device->fd))
		log_error("\"%s\" may have lost writes (%s); check its data", device->path,
			  strerror(errno));
	close(device->fd);
	return 0;
}

static void destroy_await(struct bdev *bdev)
{
	struct file_device *device = file_of(bdev);

	for (unsigned int i = 0; i < reactor_count; i++)
		crew_dismiss_await(&device->lanes[i].submitter);
	crew_dismiss_await(&device->workers);
	if (device->fd >= 0 && worker_run_await(close_file, device, &(struct error){0}))
		close_file(device);
	if (device->engine)
		engine_leave_await(device->engine);
	pthread_mutex_destroy(&device->sync_lock);
	free(device->lanes);
	free(device->path);
	free(device);
}

const struct bdev_ops file_aio_ops = {
	.product_name = "AIO disk",
	.method_prefix = "bdev_aio",
	.submit = file_submit,
	.abort = lane_abort,
	.describe = describe_aio,
	.report = report_aio,
	.destroy_await = destroy_await,
	.bequeath = file_pass,
	.read_blocking = file_read_blocking,
};

const struct bdev_ops file_uring_ops = {
	.product_name = "URING bdev",
	.method_prefix = "bdev_uring",
	.submit = file_submit,
	.abort = lane_abort,
	.describe = describe_uring,
	.report = report_uring,
	.destroy_await = destroy_await,
	.bequeath = file_pass,
	.read_blocking = file_read_blocking,
};

/* A saved configuration must find the file from any working directory. */
static char *absolute_path(const char *path)
{
	char folder[PATH_MAX];
	char *joined;

	if (path[0] == '/' || !getcwd(folder, sizeof(folder)))
		return strdup(path);
	return asprintf(&joined, "%s/%s", folder[1] ? folder : "", path) < 0 ? NULL : joined;
}

static struct file_device *allocate(const struct bdev_ops *ops,
				    const struct api_bdev_aio_create *params)
{
	struct file_device *device = malloc(sizeof(*device));
	struct file_lane *lanes = aligned_alloc(CACHE_LINE_BYTES, reactor_count * sizeof(*lanes));
	char *path = absolute_path(params->filename);

	if (!device || !lanes || !path) {
		free(device);
		free(lanes);
		free(path);
		return NULL;
	}
	*device = (struct file_device){
		.bdev.ops = ops,
		.bdev.block_size = params->block_size,
		.bdev.read_only = params->readonly,
		.bdev.unexamined = true,
		.bdev.numa_node = -1,
		.bdev.uuid = params->uuid,
		.lanes = lanes,
		.path = path,
		.fd = -1,
		.block_size_given = params->block_size != 0,
		.fallocate_allowed = params->fallocate,
		.sync_lock = PTHREAD_MUTEX_INITIALIZER,
	};
	for (unsigned int i = 0; i < reactor_count; i++)
		lane_init(&lanes[i], device, &reactors[i]);
	workers_init(device);
	return device;
}

struct inspection {
	struct file_device *device;
	struct error *error;
	const char *wwid;
	uint64_t block_count;
};

static int open_and_probe(void *argument)
{
	const struct inspection *inspection = argument;
	struct file_device *device = inspection->device;
	int rc = file_open(device, inspection->error);

	if (rc || (rc = file_identify(device, inspection->wwid, inspection->error)) ||
	    (rc = file_probe(device, inspection->error)))
		return rc;
	if (!uuid_is_set(device->bdev.uuid))
		device->bdev.uuid = file_derive_uuid(device);
	return 0;
}

static bool same_file(const struct stat *a, const struct stat *b)
{
	if (S_ISBLK(a->st_mode) && S_ISBLK(b->st_mode))
		return a->st_rdev == b->st_rdev;
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static const struct bdev *find_rival(const struct file_device *device)
{
	const struct bdev *other;

	TAILQ_FOREACH(other, &bdevs, link)
		if (other->ops->submit == file_submit &&
		    !(other->read_only && device->bdev.read_only) &&
		    same_file(&file_of(other)->status, &device->status))
			return other;
	return NULL;
}

static int examine_inherited(void *argument)
{
	const struct inspection *inspection = argument;
	struct file_device *device = inspection->device;

	return fstat(device->fd, &device->status)
		       ? error_set(inspection->error, -errno, "\"%s\" does not answer (%m)",
				   device->path)
		       : 0;
}

static int open_await(struct file_device *device, const struct api_bdev_aio_create *params,
		      struct error *error)
{
	struct heirloom *heirloom = inherited("bdev", params->name);

	if (heirloom)
		file_pass(&device->bdev, heirloom);

	int rc = worker_run_await(heirloom ? examine_inherited : open_and_probe,
				  &(struct inspection){device, error, params->wwid}, error);
	const struct bdev *rival = rc == -EBUSY ? find_rival(device) : NULL;
	if (rival)
		return error_set(error, rc,
				 "\"%s\" is in use by bdev \"%s\"; delete that first, since only "
				 "read-only bdevs can share a file",
				 device->path, rival->name);
	if (rc == -EBUSY)
		setting_note_busy();
	/* The usual advice, to create it, would give hosts a blank disk under the old identity. */
	if (rc == -ENOENT && params->least_blocks)
		return error_set(error, rc,
				 "\"%s\" does not exist; put it back, or mount its file system",
				 device->path);
	/* It may be half way through being copied back. */
	if (rc == 0 && device->bdev.block_count < params->least_blocks)
		return error_set(error, -ENXIO,
				 "\"%s\" has fewer than the %" PRIu64 " blocks that it had; put "
				 "the whole file back, or create the bdev again",
				 device->path, params->least_blocks);
	return rc;
}

static int check_params(const struct api_bdev_aio_create *params, struct error *error)
{
	const struct bdev geometry = {.block_size = params->block_size, .block_count = 1};

	if (!*params->filename)
		return error_set(error, -EINVAL,
				 "filename is empty; give a regular file or a block device");
	return params->block_size ? bdev_check_geometry(&geometry, error) : 0;
}

static int create_await(const struct bdev_ops *ops, struct file_engine *engine,
			const struct api_bdev_aio_create *params, struct error *error)
{
	int rc = bdev_check_name(params->name, error);

	if (rc)
		return rc;
	if ((rc = check_params(params, error)))
		return error_prefix(error, rc, "bdev \"%s\": ", params->name);

	struct file_device *device = allocate(ops, params);
	if (!device)
		return error_no_memory(error);
	if ((rc = open_await(device, params, error)) || (rc = engine_join_await(engine, error))) {
		destroy_await(&device->bdev);
		return error_prefix(error, rc, "bdev \"%s\": ", params->name);
	}
	device->engine = engine;
	/* Read-only bdevs may share a file, but not a UUID. */
	if (params->readonly && !uuid_is_set(params->uuid) &&
	    (bdev_look_up(uuid_to_text(device->bdev.uuid).text) ||
	     bdev_check_uuid_is_spare(device->bdev.uuid, params->name, error)))
		device->bdev.uuid = uuid_derive(device->bdev.uuid, params->name);
	if ((rc = file_check_restorable(device, params->name, error)))
		error_prefix(error, rc, "bdev \"%s\": ", params->name);
	if (rc || (rc = bdev_register(&device->bdev, params->name, error)))
		destroy_await(&device->bdev);
	return rc;
}

int file_aio_create_await(const struct api_bdev_aio_create *params, struct error *error)
{
	return create_await(&file_aio_ops, &aio, params, error);
}

int file_uring_create_await(const struct api_bdev_uring_create *params, struct error *error)
{
	const struct api_bdev_aio_create general = {
		.name = params->name,
		.filename = params->filename,
		.block_size = params->block_size,
		.uuid = params->uuid,
		.wwid = params->wwid,
		.fallocate = true,
		.least_blocks = params->least_blocks,
	};

	return create_await(&file_uring_ops, &uring, &general, error);
}

static int count_blocks(void *argument)
{
	struct inspection *inspection = argument;

	return file_count_blocks(inspection->device, &inspection->block_count, inspection->error);
}

int file_rescan_await(const char *name, const struct bdev_ops *kind, struct error *error)
{
	struct bdev *bdev;
	int rc = bdev_lock_await(name, kind, &bdev, error);

	if (rc)
		return rc;

	struct inspection inspection = {file_of(bdev), error};
	if ((rc = worker_run_await(count_blocks, &inspection, error)))
		error_prefix(error, rc, "bdev \"%s\": ", bdev->name);
	else
		rc = bdev_grow(bdev, inspection.block_count, error);
	bdev_unlock(bdev);
	return rc;
}
