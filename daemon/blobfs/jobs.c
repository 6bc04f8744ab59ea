/* How a caller's thread has the reactor or the control thread work for it, and waits. */
#include "blobfs/internal.h"

#include <limits.h>
#include <linux/futex.h>
#include <rte_pause.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/control.h"

enum job_state { JOB_IDLE, JOB_RUNNING, JOB_AWAITED };

/* To sleep and be woken costs several microseconds, which a quick read is better without. */
enum { SPIN_US = 100 };

static void gate_leave(struct blobfs *fs)
{
	fs->inside_gate--;
}

/*
 * Keeps the store open, unless the device has gone. Sequentially consistent: either this sees the
 * state change, or the control thread sees the count.
 */
static bool gate_enter(struct blobfs *fs)
{
	fs->inside_gate++;
	if (LIKELY(fs->state == MOUNTED))
		return true;
	gate_leave(fs);
	return false;
}

/* The job may be gone as soon as its state has changed. A futex is only an address. */
static void finish(struct job *job, enum bdev_status status)
{
	job->status = status;
	gate_leave(job->fs);
	if (atomic_exchange(&job->state, JOB_IDLE) == JOB_AWAITED)
		syscall(SYS_futex, &job->state, FUTEX_WAKE_PRIVATE, INT_MAX);
}

static enum bdev_status submit(struct job *job, uint64_t from, uint64_t bytes)
{
	struct blobfs *fs = job->fs;
	_Atomic uint64_t *total = job->io.op == BDEV_READ ? &fs->bytes_read : &fs->bytes_written;

	job->io.first_block = (job->offset + from) / fs->block_size;
	job->io.block_count = bytes / fs->block_size;
	if (job->data) {
		job->piece = (struct iovec){job->data + from, bytes};
		*total += bytes;
	}
	return job->allocates ? blob_allocate(&job->io) : blob_submit(&job->io);
}

static void go_on(struct blob_io *io, enum bdev_status status)
{
	struct job *job = CONTAINER_OF(io, struct job, io);
	uint64_t unit = job->fs->unit_bytes;

	while (status == BDEV_OK && job->units) {
		unsigned int first = (unsigned int)__builtin_ctz(job->units);
		unsigned int count =
			(unsigned int)__builtin_ctzll(~((uint64_t)job->units >> first));

		job->units &= (uint32_t)(UINT64_MAX << (first + count));
		status = submit(job, first * unit, count * unit);
	}
	if (status != BDEV_PENDING)
		finish(job, status);
}

static void begin(struct message *message)
{
	struct job *job = CONTAINER_OF(message, struct job, message);

	go_on(&job->io, job->units ? BDEV_OK : submit(job, 0, job->bytes));
}

static void dispatch(struct job *job, const struct blobfs_file *file, enum bdev_op op,
		     uint64_t offset, void *data)
{
	assert(!this_reactor);
	job->fs = file->fs;
	job->offset = offset;
	job->data = data;
	job->io = (struct blob_io){
		.blob = file->blob,
		.iov = &job->piece,
		.iov_count = data != NULL,
		.done = go_on,
		.op = op,
	};
	job->status = BDEV_ABORTED;
	if (!gate_enter(job->fs))
		return;
	job->state = JOB_RUNNING;
	job->message = (struct message){.run = begin, .batched = true};
	reactor_send(job->fs->reactor, &job->message);
}

void job_start_units(struct job *job, const struct blobfs_file *file, enum bdev_op op,
		     uint64_t offset, uint32_t units, void *data)
{
	job->units = units;
	dispatch(job, file, op, offset, data);
}

bool job_is_running(const struct job *job)
{
	return job->state != JOB_IDLE;
}

void job_join(struct job *job)
{
	unsigned int state = JOB_RUNNING;

	while (atomic_compare_exchange_strong(&job->state, &state, JOB_AWAITED) ||
	       state == JOB_AWAITED) {
		syscall(SYS_futex, &job->state, FUTEX_WAIT_PRIVATE, JOB_AWAITED, NULL);
		state = JOB_RUNNING;
	}
}

/* The caller holds `contents`, and only a writer changes the map. */
static bool read_unaided(const struct blobfs_file *file, uint64_t offset, uint64_t bytes,
			 void *data)
{
	struct blobfs *fs = file->fs;

	if (!gate_enter(fs))
		return false;

	bool done = blob_read_blocking(file->blob, offset / fs->block_size, bytes / fs->block_size,
				       data);
	fs->bytes_read += done ? bytes : 0;
	gate_leave(fs);
	return done;
}

enum bdev_status job_run(const struct blobfs_file *file, enum bdev_op op, uint64_t offset,
			 uint64_t bytes, void *data)
{
	struct job job = {.bytes = bytes};

	if (op == BDEV_READ && read_unaided(file, offset, bytes, data))
		return BDEV_OK;
	dispatch(&job, file, op, offset, data);
	if (op == BDEV_READ && sched_getcpu() != file->fs->reactor->cpu)
		for (uint64_t end = ticks_now() + ticks_from_us(SPIN_US);
		     job_is_running(&job) && ticks_now() < end;)
			rte_pause();
	job_join(&job);
	return job.status;
}

enum bdev_status job_allocate(const struct blobfs_file *file, uint64_t offset, uint64_t bytes)
{
	struct job job = {.bytes = bytes, .allocates = true};

	dispatch(&job, file, BDEV_WRITE, offset, NULL);
	job_join(&job);
	return job.status;
}

static int call_inside_gate(struct blobfs *fs, int (*function_await)(void *, struct error *),
			    void *argument, struct error *error)
{
	if (!gate_enter(fs))
		return store_explain(fs, BDEV_ABORTED, error);

	int rc = control_call(function_await, argument, error);
	gate_leave(fs);
	return rc;
}

struct creation {
	const struct blobfs *fs;
	struct blob_options options;
	struct blob **blob;
};

static int create_await(void *argument, struct error *error)
{
	const struct creation *creation = argument;

	return blob_create_await(creation->fs->store, &creation->options, creation->blob, error);
}

int store_create_blob(struct blobfs *fs, const struct blob_attribute *attributes,
		      struct blob **blob, struct error *error)
{
	struct creation creation = {
		fs, {.clusters = fs->most_clusters, .attributes = attributes}, blob};

	return call_inside_gate(fs, create_await, &creation, error);
}

struct edits {
	const struct blob_edit *items;
	size_t count;
};

static int edit_await(void *argument, struct error *error)
{
	const struct edits *edits = argument;

	return blobs_edit_await(edits->items, edits->count, error);
}

int store_edit(struct blobfs *fs, const struct blob_edit *edits, size_t count, struct error *error)
{
	return count ? call_inside_gate(fs, edit_await, &(struct edits){edits, count}, error) : 0;
}

struct inquiry {
	const struct blobfs *fs;
	struct blobstore_info info;
};

static int inquire_await(void *argument, struct error *error)
{
	struct inquiry *inquiry = argument;

	inquiry->info = blobstore_info(inquiry->fs->store);
	return 0;
}

struct blobstore_info store_info(struct blobfs *fs)
{
	struct inquiry inquiry = {fs};
	struct error error;

	call_inside_gate(fs, inquire_await, &inquiry, &error);
	return inquiry.info;
}

int store_explain(const struct blobfs *fs, enum bdev_status status, struct error *error)
{
	switch (status) {
	case BDEV_OK:
		return 0;
	case BDEV_NO_MEMORY:
		return error_no_memory(error);
	case BDEV_NO_SPACE:
		return error_set(error, -ENOSPC, "bdev \"%s\" is full; delete or shorten a file",
				 fs->device_name);
	case BDEV_ABORTED:
		return error_set(error, -ENODEV,
				 "bdev \"%s\" has gone, or Basalt has stopped; unmount it",
				 fs->device_name);
	case BDEV_READ_ONLY:
		return error_set(error, -EROFS, "the blobfs on bdev \"%s\" is read-only",
				 fs->device_name);
	default:
		return error_set(error, -EIO, "bdev \"%s\" has failed; see to that device",
				 fs->device_name);
	}
}

int store_check_mutable(const struct blobfs *fs, struct error *error)
{
	if (UNLIKELY(fs->state != MOUNTED))
		return store_explain(fs, BDEV_ABORTED, error);
	return fs->read_only ? store_explain(fs, BDEV_READ_ONLY, error) : 0;
}
