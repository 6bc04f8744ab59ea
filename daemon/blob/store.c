/* A store's life: formatting, opening and closing. */
#include "blob/internal.h"

#include <stdlib.h>

#include "core/env.h"

/* Partition tables and file systems keep their signatures this near either end of a device. */
enum { SIGNATURE_BYTES = 1 * MIB };
/* A load fails if another process writes two checkpoints meanwhile. */
enum { LOAD_ATTEMPTS = 4 };

struct job {
	struct blobstore *store;
	struct error *error;
	const struct blobstore_options *options;
	struct blob_progress *progress;
	bool writable;
	bool *erased;
};

struct blobstore *store_allocate(struct bdev *bdev, struct reactor *owner)
{
	struct blobstore *store = aligned_alloc(CACHE_LINE_BYTES, sizeof(*store));

	if (!store)
		return NULL;
	*store = (struct blobstore){.bdev = bdev, .owner = owner};
	blob_init(&store->label, store, 0);
	TAILQ_INIT(&store->mapper.queue);
	TAILQ_INIT(&store->mapper.stalled);
	return store;
}

void store_free(struct blobstore *store)
{
	catalog_free(store);
	lanes_free(store);
	free(store->space.states);
	free(store);
}

void store_take_geometry(struct blobstore *store)
{
	const struct root *root = &store->ledger.root;

	store->uuid = root->uuid;
	store->block_size = root->block_size;
	store->cluster_bytes = root->cluster_bytes;
	store->cluster_blocks = root->cluster_bytes / root->block_size;
	store->device_blocks = root->block_size / store->bdev->block_size;
}

int store_run_await(struct blobstore *store, int (*function)(void *), void *argument,
		    struct error *error)
{
	return task_run_await(store->owner, function, argument, error);
}

int store_start_task(struct blobstore *store, void (*function)(void *), void *argument)
{
	store->task_count++;

	int rc = task_start_service(function, argument);
	store->task_count -= rc != 0;
	return rc;
}

void store_end_task(struct blobstore *store)
{
	store->task_count--;
	event_signal(&store->task_ended);
}

static void stop_await(struct blobstore *store)
{
	store->closing = true;
	event_signal(&store->mapper.has_work);
	event_signal(&store->janitor.has_work);
	while (store->task_count)
		event_await(&store->task_ended);
}

static void drop_tail(struct blobstore *store)
{
	if (store->ledger.tail)
		buffer_release(store->ledger.tail);
	store->ledger.tail = NULL;
}

static int start_await(struct blobstore *store, struct error *error)
{
	if ((store->ledger.tail = buffer_take_urgent(FRAME_MAX_BYTES)) &&
	    store_start_task(store, mapper_run, store) == 0 &&
	    store_start_task(store, janitor_reclaim, store) == 0 &&
	    store_start_task(store, janitor_zero_ahead, store) == 0) {
		store->writable = true;
		return 0;
	}
	stop_await(store);
	drop_tail(store);
	return error_no_memory(error);
}

static int check_device(const struct bdev *bdev, struct error *error)
{
	if (!bdev->read_only)
		return 0;
	return error_set(error, -EROFS, "bdev \"%s\" is read-only", bdev->name);
}

static int lay_out(struct blobstore *store, struct change *change,
		   const struct blobstore_options *options)
{
	const struct bdev *bdev = store->bdev;
	struct root *root = &store->ledger.root;

	*root = (struct root){
		.uuid = uuid_random(),
		.block_size = bdev->block_size,
		.page_bytes = MAX(bdev->block_size, ROOT_BYTES),
		.cluster_bytes = options->cluster_bytes ? options->cluster_bytes
							: BLOBSTORE_DEFAULT_CLUSTER_BYTES,
	};

	int rc = check_device(bdev, change->error);
	if (rc || (rc = layout_check_geometry(root, bdev, change->error)) ||
	    (rc = change_add_attributes(change, 0, NULL, options->attributes)))
		return rc;
	store_take_geometry(store);

	uint64_t clusters = bdev->block_count * bdev->block_size / root->cluster_bytes;
	uint64_t strip = layout_ample_strip(root, clusters, change->catalog_bytes);
	uint64_t taken = howmany(ROOTS_END + STRIPS * strip, root->cluster_bytes);
	if (clusters > BLOBSTORE_MAX_CLUSTERS)
		return error_set(change->error, -EINVAL,
				 "bdev \"%s\" would have more than %d clusters; give larger ones",
				 bdev->name, BLOBSTORE_MAX_CLUSTERS);
	if (clusters <= taken)
		return error_set(change->error, -EINVAL,
				 "bdev \"%s\" holds %" PRIu64
				 " clusters of %u KiB, and the metadata "
				 "takes %" PRIu64 "; give smaller clusters or a larger device",
				 bdev->name, clusters, root->cluster_bytes / 1024, taken);
	root->regions = (struct regions){1, {{0, (uint32_t)taken}}};
	records_add_store(&change->records, (uint32_t)clusters, options->clearing, 0);
	records_add_region(&change->records, root->regions.items[0]);
	if (change->records.overflowed || options->clearing > BLOB_CLEAR_ZEROES)
		return error_set(change->error, -EINVAL,
				 "its attributes or its clearing is impossible");
	return 0;
}

static struct region data_region(const struct blobstore *store)
{
	uint32_t first = store->space.regions.items[0].count;

	return (struct region){first, store->space.cluster_count - first};
}

static int clear_data_await(const struct job *job)
{
	struct blobstore *store = job->store;
	struct region data = data_region(store);
	uint64_t size = store->cluster_bytes;

	progress_expect(job->progress, data.count * size);
	return device_clear_await(store, store->clearing, data.first * size, data.count * size,
				  job->progress, job->error);
}

/* To zero the metadata's clusters also has a sparse file set their space aside. */
static int clear_ends_await(struct blobstore *store, struct error *error)
{
	uint64_t size = store->bdev->block_count * store->bdev->block_size;
	uint64_t end = MIN(size, SIGNATURE_BYTES);
	uint64_t start = MAX((uint64_t)data_region(store).first * store->cluster_bytes, end);
	int rc = device_clear_await(store, BLOB_CLEAR_ZEROES, 0, start, NULL, error);

	return rc ? rc : device_clear_await(store, BLOB_CLEAR_ZEROES, size - end, end, NULL, error);
}

static int format_here_await(void *argument)
{
	const struct job *job = argument;
	struct blobstore *store = job->store;
	struct change change = {store, CHANGE_RECORDS(), job->error};
	int rc = lay_out(store, &change, job->options);

	if (rc || (rc = records_apply_await(store, change.records.bytes, change.records.length,
					    APPLY_TO_BOTH, job->error)))
		return rc;
	if (lanes_create(store))
		return error_no_memory(job->error);
	/* An older store goes in one step, before any of its data does. */
	if ((rc = roots_erase_await(store, job->error)) || (rc = clear_data_await(job)) ||
	    (rc = clear_ends_await(store, job->error)) ||
	    (rc = ledger_renew_await(store, job->error)))
		return rc;
	if (device_clearing_zeroes(store, store->clearing))
		space_set(&store->space, data_region(store), CLUSTER_CLEAN);
	return start_await(store, job->error);
}

int blobstore_check_options(struct bdev *bdev, const struct blobstore_options *options,
			    struct error *error)
{
	struct blobstore *trial = store_allocate(bdev, NULL);
	int rc = trial ? lay_out(trial, &(struct change){trial, CHANGE_RECORDS(), error}, options)
		       : error_no_memory(error);

	free(trial);
	return rc;
}

int blobstore_format_await(struct bdev *bdev, const struct blobstore_options *options,
			   struct blob_progress *progress, struct blobstore **store,
			   struct error *error)
{
	int rc;

	if (!(*store = store_allocate(bdev, env_choose_home())))
		return error_no_memory(error);
	if ((rc = store_run_await(*store, format_here_await,
				  &(struct job){*store, error, options, progress}, error))) {
		store_free(*store);
		*store = NULL;
	}
	return rc;
}

/* What a killed process left in a cache is about to be relied on. */
static int activate_await(struct blobstore *store, struct error *error)
{
	int rc = check_device(store->bdev, error);

	if (rc == 0 && store->ledger.root.is_too_new_to_write)
		rc = error_set(error, -EPROTONOSUPPORT,
			       "it has features that this release can only read; use a later "
			       "release, or a bdev that is read-only");
	if (rc || (rc = device_flush_await(store, "what was found", error)))
		return rc;
	store->ledger.root.session++;
	store->ledger.roots_stale = true;
	/* A crash has left frames in one copy alone, and the next flush will vouch for them. */
	if (store->ledger.lacks_mirror && !store->ledger.copy_damaged)
		store->ledger.unsynced = store->ledger.changed = true;
	return start_await(store, error);
}

static int open_here_await(void *argument)
{
	const struct job *job = argument;
	int rc = ledger_load_await(job->store, job->error);

	if (rc == 0 && lanes_create(job->store))
		rc = error_no_memory(job->error);
	return rc == 0 && job->writable ? activate_await(job->store, job->error) : rc;
}

int blobstore_open_await(struct bdev *bdev, bool writable, struct blobstore **store,
			 struct error *error)
{
	struct job job = {.error = error, .writable = writable};
	uint64_t former_sequence = 0;
	int rc = 0;

	for (int attempt = 0; attempt < LOAD_ATTEMPTS; attempt++) {
		if (!(*store = job.store = store_allocate(bdev, env_choose_home())))
			return error_no_memory(error);
		if ((rc = store_run_await(job.store, open_here_await, &job, error)) == 0)
			return 0;

		uint64_t sequence = job.store->ledger.root.sequence;
		store_free(job.store);
		*store = NULL;
		if (writable || rc != -EUCLEAN || (attempt && sequence == former_sequence))
			break;
		former_sequence = sequence;
	}
	return rc;
}

static int catch_up_here_await(void *argument)
{
	const struct job *job = argument;
	int rc = ledger_catch_up_await(job->store, job->error);

	return rc == 0 && job->writable ? activate_await(job->store, job->error) : rc;
}

int blobstore_catch_up_await(struct blobstore *store, struct error *error)
{
	assert(!store->writable);
	return store_run_await(store, catch_up_here_await, &(struct job){store, error}, error);
}

int blobstore_take_over_await(struct blobstore *store, struct error *error)
{
	assert(!store->writable);
	return store_run_await(store, catch_up_here_await,
			       &(struct job){store, error, .writable = true}, error);
}

/* A store that has not been changed is left as it was found. */
static int close_here_await(void *argument)
{
	const struct job *job = argument;
	struct blobstore *store = job->store;
	const struct ledger *ledger = &store->ledger;
	bool is_sealed = ledger->root.sealed_length == ledger->length && !ledger->roots_stale;
	int rc = 0;

	stop_await(store);
	if (store->writable && (!ledger->changed || store->out_of_step))
		rc = device_flush_await(store, "the data", job->error);
	else if (store->writable && (ledger->copy_damaged || ledger->lacks_mirror))
		rc = ledger_mend_await(store, job->error);
	else if (store->writable)
		rc = is_sealed ? ledger_sync_await(store, job->error)
			       : ledger_seal_await(store, job->error);
	drop_tail(store);
	return rc;
}

static int destroy_here_await(void *argument)
{
	const struct job *job = argument;
	struct blobstore *store = job->store;

	stop_await(store);

	/* With both roots alike, the store is whole until the second has gone. */
	int rc = store_check_writable(store, job->error);
	if (rc == 0 && (rc = ledger_seal_await(store, job->error)) == 0)
		rc = roots_erase_await(store, job->error);
	drop_tail(store);
	if (rc)
		return rc;
	*job->erased = true;
	if ((rc = clear_data_await(job)) ||
	    (rc = device_flush_await(store, "the data", job->error)))
		return error_prefix(job->error, rc,
				    "the store is gone, but its data is not cleared: ");
	return 0;
}

/* Its tasks must end before it is freed, so a want of memory for this one is waited out. */
static int end_await(struct job *job, int (*ending)(void *))
{
	int rc;

	while ((rc = store_run_await(job->store, ending, job, job->error)) && !job->store->closing)
		task_sleep_await(ticks_after_ms(10));
	store_free(job->store);
	return rc;
}

int blobstore_close_await(struct blobstore *store, struct error *error)
{
	return end_await(&(struct job){store, error}, close_here_await);
}

int blobstore_destroy_await(struct blobstore *store, struct blob_progress *progress, bool *erased,
			    struct error *error)
{
	*erased = false;
	return end_await(&(struct job){store, error, .progress = progress, .erased = erased},
			 destroy_here_await);
}

static int flush_here_await(void *argument)
{
	const struct job *job = argument;

	return device_flush_await(job->store, "the data", job->error);
}

int blobstore_flush_await(struct blobstore *store, struct error *error)
{
	return store_run_await(store, flush_here_await, &(struct job){store, error}, error);
}

static int seal_here_await(void *argument)
{
	const struct job *job = argument;
	struct blobstore *store = job->store;
	struct ledger *ledger = &store->ledger;
	int rc = 0;

	task_lock_await(&ledger->lock);
	/* To seal what one copy lacks would make damage of it. The successor mends that instead. */
	if (store->writable && ledger->changed && !store->out_of_step && !ledger->lacks_mirror &&
	    (ledger->root.sealed_length != ledger->length || ledger->roots_stale))
		rc = ledger_seal_await(store, job->error);
	/* A shared file reports a failed write-back once, and this process must hear of it. */
	else if (store->writable)
		rc = device_flush_await(store, "the data", job->error);
	task_unlock(&ledger->lock);
	return rc;
}

int blobstore_seal_await(struct blobstore *store, struct error *error)
{
	return store_run_await(store, seal_here_await, &(struct job){store, error}, error);
}

static void give_up_here(void *argument)
{
	struct blobstore *store = argument;

	store->given_up = true;
	if (store->image)
		store->image->given_up = true;
}

void blobstore_give_up(struct blobstore *store)
{
	reactor_call(store->owner, give_up_here, store);
	bdev_abort_all(store->bdev);
}
