/* The control thread's side: takes the device, makes or opens its store, and lets go of both. */
#include "blobfs/internal.h"

#include <stdio.h>

#include "bdev/examine.h"
#include "bdev/settings.h"
#include "blob/signature.h"
#include "core/log.h"

enum { ABORT_EVERY_MS = 200, LOOK_EVERY_MS = 1 };

static struct event one_released;

static void give_up(struct timer *timer)
{
	const struct blobfs *fs = CONTAINER_OF(timer, struct blobfs, patience);

	if (fs->store)
		blobstore_give_up(fs->store);
	else
		bdev_abort_all(fs->claim.bdev);
	timer_arm(timer, ticks_after_ms(ABORT_EVERY_MS));
}

/* Once the state is GONE, another thread may free `fs`. */
static int release_await(struct blobfs *fs, struct error *error)
{
	struct blobstore *store = fs->store;

	fs->state = CLAIMED;
	while (fs->inside_gate)
		task_sleep_await(ticks_after_ms(LOOK_EVERY_MS));
	fs->store = NULL;

	int rc = store ? blobstore_close_await(store, error) : 0;
	bdev_release_await(&fs->claim);
	timer_cancel(&fs->patience);
	fs->state = GONE;
	event_signal(&one_released);
	return rc;
}

static void evict_await(struct bdev_claim *claim)
{
	struct blobfs *fs = CONTAINER_OF(claim, struct blobfs, claim);
	struct error error;

	give_up(&fs->patience);
	/* Whoever is making, opening or closing the store will fail, and release the device. */
	if (fs->state != MOUNTED) {
		event_await(&one_released);
		return;
	}
	log_warning("bdev \"%s\" goes while its blobfs is mounted; what was not synced is lost",
		    fs->device_name);
	release_await(fs, &error);
}

/* A mount takes up new space, since only the program can be using the device. */
static const struct bdev_claim_ops claim_ops = {.evict_await = evict_await};

/* The examiner of volumes has a store until it has seen that it is of another kind. */
static int find_await(const char *bdev_name, struct bdev **bdev, struct error *error)
{
	bdev_examined_await(bdev_name);
	return bdev_find(bdev_name, NULL, bdev, error);
}

static int claim(struct blobfs *fs, struct bdev *bdev, struct error *error)
{
	if (bdev->claim && bdev->claim->fault)
		return error_set(error, -EUCLEAN, "%s", bdev->claim->fault->text);
	fs->claim = (struct bdev_claim){.ops = &claim_ops, .mounts_store = true};
	fs->patience.expired = give_up;
	fs->state = CLAIMED;
	snprintf(fs->device_name, sizeof(fs->device_name), "%s", bdev->name);
	return bdev_claim(bdev, &fs->claim, "a blobfs", error);
}

static int open_await(struct blobfs *fs, struct error *error)
{
	int rc = blobstore_open_await(fs->claim.bdev, false, &fs->store, error);

	if (rc == -EILSEQ ||
	    (rc == 0 && !blobstore_label_is(fs->store, LABEL_KIND, KIND_OF_BLOBFS)))
		return error_set(error, -EILSEQ, "it holds none; blobfs_create makes one");
	return rc;
}

/* Keeps the first failure. */
static int end_await(struct blobfs *fs, int rc, struct error *error)
{
	struct error later;
	int result = release_await(fs, rc ? &later : error);

	return rc ? rc : result;
}

static int check_alone_await(const struct bdev *bdev, struct error *error)
{
	int rc = bdev_call_roll_await(bdev, error);

	if (rc || !bdev_is_open_elsewhere(bdev))
		return rc;
	return error_set(error, -EBUSY,
			 "it is open on another client too, and two writers would destroy it; "
			 "if that one mounts nothing, give force");
}

static int load_await(struct blobfs *fs, bool force, struct error *error)
{
	int rc = open_await(fs, error);

	if (rc)
		return rc;
	if (!blobstore_label_is(fs->store, LABEL_VERSION, VERSION_OF_BLOBFS))
		return error_set(error, -EPROTONOSUPPORT,
				 "its format is not version " VERSION_OF_BLOBFS
				 "; use a later release");
	fs->read_only |= fs->claim.bdev->read_only;
	if (!fs->read_only && !force && (rc = check_alone_await(fs->claim.bdev, error)))
		return rc;
	if (!fs->read_only && (rc = blobstore_take_over_await(fs->store, error)))
		return rc;

	const struct blobstore_info info = blobstore_info(fs->store);
	fs->reactor = blobstore_home(fs->store);
	fs->block_size = info.block_size;
	fs->unit_bytes = MAX(info.block_size, LEAST_UNIT_BYTES);
	fs->cluster_bytes = info.cluster_bytes;
	fs->most_clusters = MIN(BLOB_MAX_CLUSTERS, INT64_MAX / info.cluster_bytes);
	if ((rc = files_load_await(fs, error)) || fs->read_only)
		return rc;
	if (blobstore_grow_await(fs->store, error))
		log_warning("the blobfs on bdev \"%s\" keeps its size: %s", fs->device_name,
			    error->text);
	return 0;
}

int store_mount_await(struct blobfs *fs, const char *bdev_name, bool force, struct error *error)
{
	struct bdev *bdev;
	int rc = find_await(bdev_name, &bdev, error);

	if (rc || (rc = claim(fs, bdev, error)))
		return rc;
	if ((rc = load_await(fs, force, error)) == 0 && fs->patience.armed)
		rc = store_explain(fs, BDEV_ABORTED, error);
	if (rc)
		return error_prefix(error, end_await(fs, rc, error),
				    "cannot mount a blobfs from bdev \"%s\": ", fs->device_name);
	fs->state = MOUNTED;
	return 0;
}

int store_unmount_await(struct blobfs *fs, struct error *error)
{
	if (fs->state == MOUNTED)
		return release_await(fs, error);
	while (fs->state != GONE)
		event_await(&one_released);
	return 0;
}

int blobfs_detect_await(const char *bdev_name, bool *found, struct error *error)
{
	struct blobfs fs = {0};
	struct bdev *bdev;
	int rc = find_await(bdev_name, &bdev, error);
	const struct bdev_claim *other = rc ? NULL : bdev->claim;

	*found = other && other->ops == &claim_ops &&
		 CONTAINER_OF(other, struct blobfs, claim)->state == MOUNTED;
	if (rc || *found || (other && other->examiner_took && !other->fault))
		return rc;
	if ((rc = claim(&fs, bdev, error)))
		return rc;
	rc = end_await(&fs, open_await(&fs, error), error);
	*found = rc == 0;
	return rc == 0 || rc == -EILSEQ
		       ? 0
		       : error_prefix(error, rc, "the store on bdev \"%s\": ", fs.device_name);
}

static int check_blank_await(struct blobfs *fs, struct error *error)
{
	struct signature signature;
	int rc = signature_read_await(fs->claim.bdev, &signature, error);

	if (rc || !*signature.text)
		return rc;
	return signature_refuse(fs->claim.bdev,
				open_await(fs, error) == 0 ? "a blobfs" : signature.text, error);
}

static int format_await(struct blobfs *fs, const struct blobstore_options *options,
			struct error *error)
{
	struct bdev *bdev = fs->claim.bdev;
	struct found_devices former = found_devices_on(bdev, false);

	bdev_forget_finding_await(bdev);

	int rc = blobstore_format_await(bdev, options, NULL, &fs->store, error);
	found_devices_end(&former, rc == 0);
	return rc;
}

int blobfs_format_await(const char *bdev_name, const struct blobfs_format_options *wanted,
			struct error *error)
{
	const struct blob_attribute label[] = {
		TEXT_ATTRIBUTE(LABEL_KIND, KIND_OF_BLOBFS),
		TEXT_ATTRIBUTE(LABEL_VERSION, VERSION_OF_BLOBFS),
		{0},
	};
	const struct blobstore_options options = {
		wanted->cluster_bytes ? wanted->cluster_bytes : BLOBFS_DEFAULT_CLUSTER_BYTES,
		BLOB_CLEAR_UNMAP, label};
	struct blobfs fs = {0};
	struct bdev *bdev;
	int rc;

	while ((rc = find_await(bdev_name, &bdev, error)) == 0 &&
	       (rc = blobstore_check_options(bdev, &options, error)) == 0 && wanted->force &&
	       bdev->claim && bdev->claim->fault)
		bdev->claim->ops->evict_await(bdev->claim);
	if (rc || (rc = claim(&fs, bdev, error)))
		return rc;
	if (wanted->force || (rc = check_blank_await(&fs, error)) == 0)
		rc = format_await(&fs, &options, error);
	return end_await(&fs, rc, error);
}
