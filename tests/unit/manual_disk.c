#include "tests/unit/manual_disk.h"

#include <string.h>

#include "bdev/stats.h"
#include "core/iov.h"
#include "core/tsan.h"
#include "tests/unit/harness.h"

/* Lies in an I/O's scratch space. */
struct parked {
	TAILQ_ENTRY(parked) link;
	struct bdev_io *io; /* NULL unless it waits for disk_finish() */
};

struct disk disk;

/* Each reactor's own. */
static TAILQ_HEAD(, parked) parked_ios[TEST_REACTORS];

static enum bdev_status transfer(const struct bdev_io *io)
{
	if (io->op == BDEV_READ)
		iov_scatter(io->iov, io->iov_count, disk.media[io->first_block]);
	if (io->op == BDEV_WRITE) {
		for (unsigned int i = 0; i < io->iov_count; i++)
			TSAN_READ(io->iov[i].iov_base, io->iov[i].iov_len);
		TSAN_BEGIN_MEDIUM_STORE();
		iov_gather(disk.media[io->first_block], io->iov, io->iov_count);
		TSAN_END_MEDIUM_STORE();
	}
	return BDEV_OK;
}

static enum bdev_status submit(struct bdev_io *io)
{
	struct parked *parked = (struct parked *)io->scratch;
	enum disk_pace pace = disk.pace;

	if (io->op != BDEV_READ && io->op != BDEV_WRITE && io->op != BDEV_FLUSH)
		return BDEV_UNSUPPORTED;
	assert_true(io->block_count && io->first_block + io->block_count <= DISK_BLOCKS);
	disk.submissions++;
	disk.fua_submissions += io->fua;
	if (pace == DISK_INLINE)
		return transfer(io);
	parked->io = pace == DISK_MANUAL ? io : NULL;
	if (parked->io)
		TAILQ_INSERT_TAIL(&parked_ios[this_reactor->index], parked, link);
	else
		bdev_complete_later(io, transfer(io));
	return BDEV_PENDING;
}

static struct bdev_io *unpark(struct parked *parked)
{
	struct bdev_io *io = parked->io;

	TAILQ_REMOVE(&parked_ios[this_reactor->index], parked, link);
	parked->io = NULL;
	return io;
}

static void abort_io(struct bdev_io *io)
{
	struct parked *parked = (struct parked *)io->scratch;

	disk.aborts++;
	if (parked->io && !disk.ignores_aborts)
		bdev_complete_later(unpark(parked), BDEV_ABORTED);
}

static const void *lend(struct bdev *bdev, uint64_t offset, size_t bytes, bool stable)
{
	return disk.media[offset / DISK_BLOCK_BYTES];
}

static void destroy_await(struct bdev *bdev)
{
	disk.destroyed = true;
}

static const struct bdev_ops disk_ops = {
	.product_name = "Manual disk",
	.submit = submit,
	.abort = abort_io,
	.lend = lend,
	.destroy_await = destroy_await,
};

static const struct bdev_claim_ops claim_ops = {.evict_await = bdev_release_await};

int disk_set_up(void **state)
{
	struct error error;

	memset(&disk, 0, sizeof(disk));
	memset(disk.media, DISK_FILL, sizeof(disk.media));
	disk.bdev = (struct bdev){&disk_ops, DISK_BLOCKS, DISK_BLOCK_BYTES, .can_unmap = true};
	disk.claim.ops = &claim_ops;
	for (size_t i = 0; i < TEST_REACTORS; i++)
		TAILQ_INIT(&parked_ios[i]);
	assert_int_equal(bdev_register(&disk.bdev, "disk", &error), 0);
	assert_int_equal(bdev_claim(&disk.bdev, &disk.claim, "the test", &error), 0);
	return 0;
}

static void check_idle(void *unused)
{
	assert_int_equal(bdev_pending_here(), 0);
	assert_int_equal(buffer_bytes_in_use(), 0);
}

int disk_tear_down(void **state)
{
	tasks_finish_await();
	reactors_call(check_idle, NULL);
	bdevs_delete_all_await();
	assert_true(disk.destroyed);
	return 0;
}

static void finish_here(void *argument)
{
	enum bdev_status status = *(const enum bdev_status *)argument;
	struct parked *oldest = TAILQ_FIRST(&parked_ios[this_reactor->index]);

	assert(oldest);

	struct bdev_io *io = unpark(oldest);
	io->nvme_status = status == BDEV_NVME_STATUS ? DISK_NVME_STATUS : 0;
	bdev_complete(io, status == BDEV_OK ? transfer(io) : status);
}

void disk_finish(unsigned int reactor, enum bdev_status status)
{
	reactor_call(&reactors[reactor], finish_here, &status);
}

static void request_done(struct bdev_io *io, enum bdev_status status)
{
	struct request *request = CONTAINER_OF(io, struct request, io);

	assert_ptr_equal(this_reactor, request->reactor);
	assert_int_equal(request->status, BDEV_PENDING);
	request->status = status;
}

void request_prepare(struct request *request, enum bdev_op op, uint64_t first, uint64_t count)
{
	static _Alignas(PAGE_BYTES) char zeroes[32 * KIB];

	*request = (struct request){
		.io = {&disk.bdev, first, count, &request->data, request_done, 1, op},
		.data = {zeroes, count * DISK_BLOCK_BYTES},
	};
}

struct submission {
	struct request *request;
	enum bdev_status status;
};

static void submit_here(void *argument)
{
	struct submission *submission = argument;

	submission->status = bdev_submit(&submission->request->io);
	submission->request->status = submission->status;
}

enum bdev_status request_submit(struct request *request, unsigned int reactor)
{
	struct submission submission = {request};

	request->reactor = &reactors[reactor];
	reactor_call(request->reactor, submit_here, &submission);
	return submission.status;
}

static void abort_here(void *argument)
{
	struct request *request = argument;

	bdev_abort(&request->io);
	bdev_abort(&request->io);
	assert_int_equal(request->status, BDEV_PENDING);
}

void request_abort(struct request *request)
{
	reactor_call(request->reactor, abort_here, request);
}

enum bdev_status request_end_await(const struct request *request)
{
	while (request->status == BDEV_PENDING)
		settle_await();
	return request->status;
}
