/* Keeps a bdev true to its image, which others may resize or delete, and past a blocklisting. */
#include <string.h>

#include "bdev/examine.h"
#include "bdev_modules/rbd/device.h"
#include "bdev_modules/rbd/errand.h"
#include "core/log.h"

enum {
	CHECK_PERIOD_MS = 5000,
	LEAST_PAUSE_MS = 20, /* between checks, however much I/O fails */
	/* Commands that hosts sent before a blocklisting must fail, not run late. */
	QUARANTINE_MS = 1000,
};

static void rouse(void *listener)
{
	struct ceph_device *device = listener;

	device->has_news = true;
	event_signal(&device->roused);
}

static void retire_image(struct ceph_device *device)
{
	struct ceph_image *image = atomic_exchange(&device->image, NULL);

	if (!image)
		return;
	image->changed = NULL;
	image->bdev = NULL;
	reactors_synchronize();
	ceph_queue_shut(&image->queue);
	ceph_image_release(image);
}

void ceph_device_close(struct ceph_device *device)
{
	device->is_closed = true;
	retire_image(device);
	rouse(device);
}

int ceph_device_open_await(struct ceph_device *device, struct error *error)
{
	uint64_t deadline = ticks_after_ms(CEPH_PATIENCE_MS);
	struct ceph_cluster *cluster = device->cluster;
	struct ceph_image *image = NULL;
	int rc = CEPH_BLOCKLISTED;

	/* An idle connection learns only from the first try that it is blocklisted. */
	for (int tries = 0; tries < 2 && rc == CEPH_BLOCKLISTED; tries++)
		if ((rc = ceph_cluster_connect_await(cluster, deadline, error)) == 0)
			rc = ceph_image_open_await(cluster->connection, device->name, deadline,
						   &image, error);
	if (rc)
		return rc;
	image->owner = device->serial;
	image->bdev = &device->bdev;
	image->changed = rouse;
	image->listener = device;
	device->image = image;
	if (device->is_closed)
		retire_image(device);
	return 0;
}

void ceph_device_follow_size(struct ceph_device *device)
{
	struct bdev *bdev = &device->bdev;

	if (!device->image || bdev->going)
		return;

	uint64_t block_count = device->image->bytes / bdev->block_size;
	if (block_count < bdev->block_count)
		log_warning("bdev \"%s\" has shrunk with its image, from %" PRIu64
			    " blocks to %" PRIu64,
			    bdev->name, (uint64_t)bdev->block_count, block_count);
	bdev_reshape(bdev, block_count, bdev->read_only);
}

/* Returns whether the device is still there to look after. */
static bool pause_await(struct ceph_device *device, uint64_t least_ms, uint64_t most_ms)
{
	uint64_t earliest = ticks_after_ms(least_ms), latest = ticks_after_ms(most_ms);

	while (!device->is_closed &&
	       event_until_await(&device->roused, device->has_news ? earliest : latest) == 0)
		continue;
	device->has_news = false;
	return !device->is_closed;
}

static void note_fault(struct ceph_device *device, int rc, const struct error *error)
{
	if (rc && strcmp(device->fault.text, error->text) != 0)
		log_warning("bdev \"%s\": %s", device->bdev.name, error->text);
	else if (rc == 0 && *device->fault.text)
		log_notice("bdev \"%s\" has its image again", device->bdev.name);
	device->fault = rc ? *error : (struct error){""};
}

/* Another daemon may take the image meanwhile, and a store's maps in memory would then ruin it. */
static void stand_back_await(struct ceph_device *device)
{
	struct bdev *bdev = &device->bdev;

	retire_image(device);
	bdev->open_elsewhere = true; /* until the next roll call */
	if (!bdev_bears_store(bdev)) {
		device->has_news = pause_await(device, QUARANTINE_MS, QUARANTINE_MS);
		return;
	}
	log_warning("bdev \"%s\" goes, since another daemon may now change the store on it; %s",
		    bdev->name,
		    settings_are_kept() ? "it will be opened afresh" : "create it again");
	bdev_unregister_await(bdev);
}

static int reopen_await(struct ceph_device *device, struct error *error)
{
	int rc = ceph_device_open_await(device, error);

	if (device->image)
		device->bdev.open_elsewhere = device->image->is_open_elsewhere;
	return rc;
}

static void look_after_await(struct ceph_device *device)
{
	struct error error;
	int rc = device->image ? ceph_image_check_await(device->image, &error)
			       : reopen_await(device, &error);

	if (device->is_closed || device->bdev.going)
		return;
	note_fault(device, rc, &error);
	if (rc == 0) {
		ceph_device_follow_size(device);
	} else if (rc == CEPH_BLOCKLISTED && device->image) {
		stand_back_await(device);
	} else if (rc == -ENOENT && device->image) {
		/* So that no data is made up while its users are evicted. */
		ceph_queue_shut(&device->image->queue);
		bdev_unregister_await(&device->bdev);
	}
}

static void supervise(void *argument)
{
	struct ceph_device *device = argument;

	device->references++;
	while (pause_await(device, LEAST_PAUSE_MS, CHECK_PERIOD_MS))
		look_after_await(device);
	ceph_device_release(device);
}

int ceph_device_supervise(struct ceph_device *device)
{
	return task_start_service(supervise, device);
}
