/* The I/O that a store does for itself, on its owner. */
#include "blob/internal.h"

/* Steps that end soon enough for progress to show, and for a cancellation to be noticed. */
#define UNMAP_STEP_BYTES (UINT64_C(16) << 30)
enum { ZEROING_STEP_BYTES = 256 * MIB, LONG_TRANSFER_BYTES = 64 * KIB };

static void transfer_done(struct bdev_io *io, enum bdev_status status)
{
	struct transfer *transfer = CONTAINER_OF(io, struct transfer, io);

	transfer->status = status;
	task_wake(transfer->task);
}

static int explain(const struct transfer *transfer, struct error *error)
{
	static const char *const verbs[BDEV_OP_COUNT] = {
		[BDEV_READ] = "read",	      [BDEV_WRITE] = "write", [BDEV_UNMAP] = "unmap",
		[BDEV_WRITE_ZEROES] = "zero", [BDEV_FLUSH] = "flush",
	};
	const char *name = transfer->io.bdev->name, *verb = verbs[transfer->io.op];

	switch (transfer->status) {
	case BDEV_OK:
		return 0;
	case BDEV_NO_MEMORY:
		return error_no_memory(error);
	case BDEV_ABORTED:
		return error_set(error, -ECANCELED, "bdev \"%s\" is going away", name);
	case BDEV_NO_SPACE:
		return error_set(error, -ENOSPC,
				 "bdev \"%s\" has no room to %s %s; free some beneath it", name,
				 verb, transfer->purpose);
	default:
		return error_set(error, -EIO, "bdev \"%s\" failed to %s %s; see to that device",
				 name, verb, transfer->purpose);
	}
}

static void wait_for_device_await(struct blobstore *store)
{
	if (store->transfers_pending++ == 0)
		STORE_RELAXED(&store->silent_since, this_reactor->now);
	task_wake_await();
	STORE_RELAXED(&store->silent_since, --store->transfers_pending ? this_reactor->now : 0);
}

bool blobstore_is_stalled(const struct blobstore *store, unsigned int milliseconds)
{
	uint64_t since = LOAD_RELAXED(&store->silent_since);

	return since && since + ticks_from_ms(milliseconds) < ticks_now();
}

int device_transfer_await(struct blobstore *store, enum bdev_op op, uint64_t offset, uint64_t bytes,
			  void *data, const char *purpose, struct error *error)
{
	struct bdev *bdev = store->bdev;
	struct transfer transfer = {
		.io = {bdev, offset / bdev->block_size, bytes / bdev->block_size, &transfer.data,
		       transfer_done, data != NULL, op},
		.data = {data, bytes},
		.purpose = purpose,
		.task = task_current(),
	};

	assert(this_reactor == store->owner && (offset | bytes) % bdev->block_size == 0);
	transfer.status = store->given_up ? BDEV_ABORTED : bdev_submit(&transfer.io);
	if (transfer.status == BDEV_PENDING)
		wait_for_device_await(store);
	else if (bytes >= LONG_TRANSFER_BYTES)
		task_yield_await();
	return explain(&transfer, error);
}

int device_flush_await(struct blobstore *store, const char *purpose, struct error *error)
{
	return device_transfer_await(store, BDEV_FLUSH, 0, 0, NULL, purpose, error);
}

int device_clear_await(struct blobstore *store, enum blob_clearing clearing, uint64_t offset,
		       uint64_t bytes, struct blob_progress *progress, struct error *error)
{
	bool zeroes = clearing == BLOB_CLEAR_ZEROES;
	int rc = 0;

	for (uint64_t step; rc == 0 && bytes; offset += step, bytes -= step) {
		step = MIN(bytes, zeroes ? ZEROING_STEP_BYTES : UNMAP_STEP_BYTES);
		if ((rc = progress_check(progress, error)) == 0 && clearing != BLOB_CLEAR_NONE)
			rc = device_transfer_await(store, zeroes ? BDEV_WRITE_ZEROES : BDEV_UNMAP,
						   offset, step, NULL, "free clusters", error);
		progress_advance(progress, step);
	}
	return rc;
}

bool device_clearing_zeroes(const struct blobstore *store, enum blob_clearing clearing)
{
	return clearing == BLOB_CLEAR_ZEROES ||
	       (clearing == BLOB_CLEAR_UNMAP && store->bdev->unmap_zeroes &&
		!store->bdev->unmap_is_a_hint);
}

enum bdev_status device_status_of(int result)
{
	switch (result) {
	case 0:
		return BDEV_OK;
	case -ENOSPC:
		return BDEV_NO_SPACE;
	case -ENOMEM:
		return BDEV_NO_MEMORY;
	case -ECANCELED:
		return BDEV_ABORTED;
	default:
		return BDEV_FAILED;
	}
}

int progress_check(const struct blob_progress *progress, struct error *error)
{
	return progress && progress->cancelled ? error_set(error, -ECANCELED, "it was cancelled")
					       : 0;
}

void progress_expect(struct blob_progress *progress, uint64_t bytes)
{
	if (progress)
		progress->total_bytes += bytes;
}

void progress_advance(struct blob_progress *progress, uint64_t bytes)
{
	if (progress)
		progress->done_bytes += bytes;
}
