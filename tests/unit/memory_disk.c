#include "tests/unit/memory_disk.h"

#include <stdlib.h>
#include <string.h>

#include "blob/internal.h"
#include "core/iov.h"

struct flight {
	struct message turn;
	struct bdev_io *io;
	uint64_t serial;
	uint64_t turns_left;
	bool lands;
	enum bdev_status status;
};

static_assert(sizeof(struct flight) <= sizeof(((struct bdev_io *)0)->scratch), "it lies there");

static struct memory_disk *disk_of(const struct bdev *bdev)
{
	return CONTAINER_OF(bdev, struct memory_disk, bdev);
}

static const char *purpose_of(const struct bdev_io *io)
{
	bool is_own = (uintptr_t)io->iov == (uintptr_t)io + offsetof(struct transfer, data);

	return is_own ? CONTAINER_OF(io, struct transfer, io)->purpose : PURPOSE_OF_HOSTS;
}

static bool has_effect(const struct memory_disk *disk, const struct bdev_io *io)
{
	if (io->op == BDEV_FLUSH)
		return !disk->omitted_flush || strcmp(purpose_of(io), disk->omitted_flush) != 0;
	return io->op != BDEV_UNMAP || disk->unmapping == UNMAP_ZEROES;
}

static void record(struct memory_disk *disk, const struct flight *flight, bool ends)
{
	const struct bdev_io *io = flight->io;

	if (!disk->is_recorded || io->op == BDEV_READ || !flight->lands)
		return;

	struct disk_event *event = malloc(sizeof(*event));
	assert_non_null(event);
	*event = (struct disk_event){
		.kind = (io->op == BDEV_FLUSH ? FLUSH_BEGINS : WRITE_BEGINS) + ends,
		.serial = flight->serial,
		.offset = bdev_io_offset(io),
		.bytes = bdev_io_bytes(io),
		.fua = io->fua && flight->status == BDEV_OK,
		.purpose = purpose_of(io),
	};
	if (event->kind == WRITE_BEGINS) {
		assert_non_null(event->data = calloc(1, event->bytes));
		if (io->op == BDEV_WRITE)
			iov_gather(event->data, io->iov, io->iov_count);
	}
	STAILQ_INSERT_TAIL(&disk->events, event, link);
}

/* Only now does the data move, so that I/O to a cluster that has changed hands does harm. */
static void land(const struct flight *flight)
{
	const struct bdev_io *io = flight->io;
	struct memory_disk *disk = disk_of(io->bdev);
	unsigned char *media = disk->media + bdev_io_offset(io);

	pthread_mutex_lock(&disk->lock);
	if (io->op == BDEV_READ)
		for (unsigned int i = 0; i < io->iov_count; media += io->iov[i++].iov_len)
			memcpy(io->iov[i].iov_base, media, io->iov[i].iov_len);
	else if (flight->lands && io->op == BDEV_WRITE)
		iov_gather(media, io->iov, io->iov_count);
	else if (flight->lands && io->op != BDEV_FLUSH)
		memset(media, 0, bdev_io_bytes(io));
	record(disk, flight, true);
	pthread_mutex_unlock(&disk->lock);
}

static void take_turn(struct message *message)
{
	struct flight *flight = CONTAINER_OF(message, struct flight, turn);

	if (flight->turns_left--) {
		reactor_send(this_reactor, message);
		return;
	}
	land(flight);
	bdev_complete(flight->io, flight->status);
}

static void judge(struct memory_disk *disk, struct flight *flight)
{
	if (flight->io->op == BDEV_READ) {
		uint64_t start = bdev_io_offset(flight->io),
			 end = start + bdev_io_bytes(flight->io);

		for (size_t i = 0; i < ARRAY_SIZE(disk->unreadable); i++)
			if (end > disk->unreadable[i].offset &&
			    start < disk->unreadable[i].offset + disk->unreadable[i].bytes)
				flight->status = BDEV_FAILED;
		return;
	}
	disk->changes += flight->io->op != BDEV_FLUSH;
	if (disk->successes_left) {
		disk->successes_left--;
	} else if (disk->failures_left) {
		disk->failures_left--;
		flight->status = BDEV_FAILED;
		flight->lands &= random_below(&disk->random, 2);
	}
}

static enum bdev_status submit(struct bdev_io *io)
{
	struct memory_disk *disk = disk_of(io->bdev);
	struct flight *flight = (struct flight *)io->scratch;

	if (io->op == BDEV_COMPARE)
		return BDEV_UNSUPPORTED;
	pthread_mutex_lock(&disk->lock);
	*flight = (struct flight){{.run = take_turn},
				  io,
				  ++disk->serial,
				  random_below(&disk->random, 1 << random_below(&disk->random, 7)),
				  has_effect(disk, io)};
	judge(disk, flight);
	record(disk, flight, false);
	pthread_mutex_unlock(&disk->lock);
	if (disk->is_inline) {
		land(flight);
		return flight->status;
	}
	reactor_send(this_reactor, &flight->turn);
	return BDEV_PENDING;
}

static void destroy_await(struct bdev *bdev)
{
	disk_events_free(&disk_of(bdev)->events);
}

static int call_roll_await(struct bdev *bdev, struct error *error)
{
	bdev->open_elsewhere = disk_of(bdev)->has_other_client;
	return 0;
}

static const struct bdev_ops ops = {
	.product_name = "Memory disk",
	.method_prefix = "none",
	.submit = submit,
	.destroy_await = destroy_await,
	.call_roll_await = call_roll_await,
};

void memory_disk_register(struct memory_disk *disk, const char *name, uint32_t block_size,
			  size_t bytes)
{
	struct error error;

	disk->bdev = (struct bdev){
		.ops = &ops,
		.block_size = block_size,
		.block_count = bytes / block_size,
		.synchronous = disk->is_inline,
		.volatile_cache = true,
		.can_unmap = disk->unmapping != UNMAP_IS_LACKING,
		.unmap_zeroes = disk->unmapping == UNMAP_ZEROES,
		.unexamined = disk->bdev.unexamined,
	};
	pthread_mutex_init(&disk->lock, NULL);
	STAILQ_INIT(&disk->events);
	disk->successes_left = disk->failures_left = 0;
	assert_int_equal(bdev_register(&disk->bdev, name, &error), 0);
}

void memory_disk_fail(struct memory_disk *disk, uint64_t after, uint64_t count)
{
	pthread_mutex_lock(&disk->lock);
	disk->successes_left = after;
	disk->failures_left = count;
	pthread_mutex_unlock(&disk->lock);
}

void memory_disk_take_events(struct memory_disk *disk, struct disk_events *events)
{
	STAILQ_INIT(events);
	pthread_mutex_lock(&disk->lock);
	STAILQ_CONCAT(events, &disk->events);
	pthread_mutex_unlock(&disk->lock);
}

void disk_events_free(struct disk_events *events)
{
	for (struct disk_event *event = STAILQ_FIRST(events), *next; event; event = next) {
		next = STAILQ_NEXT(event, link);
		free(event->data);
		free(event);
	}
	STAILQ_INIT(events);
}

struct waiter {
	struct bdev_io bdev_io;
	struct blob_io blob_io;
	struct task *task;
	enum bdev_status status;
};

static void wake(struct waiter *waiter, enum bdev_status status)
{
	waiter->status = status;
	task_wake(waiter->task);
}

static void bdev_done(struct bdev_io *io, enum bdev_status status)
{
	wake(CONTAINER_OF(io, struct waiter, bdev_io), status);
}

static void blob_done(struct blob_io *io, enum bdev_status status)
{
	wake(CONTAINER_OF(io, struct waiter, blob_io), status);
}

enum bdev_status access_here_await(struct access *access)
{
	size_t size = access->blob ? access->blob->store->block_size : access->bdev->block_size;
	uint64_t first = access->offset / size, count = access->bytes / size;
	/* In two segments, which a cluster's end may or may not fall between. */
	size_t cut = count / 2 * size;
	const struct iovec iov[] = {
		{access->data, cut},
		{cut ? (char *)access->data + cut : access->data, access->bytes - cut}};
	unsigned int segments = !access->data ? 0 : cut ? 2 : 1;
	struct waiter waiter = {
		{access->bdev, first, count, iov + !cut, bdev_done, segments, access->op,
		 access->fua},
		{access->blob, first, count, iov + !cut, blob_done, segments, access->op,
		 access->fua},
		task_current(),
	};

	waiter.status = access->blob ? blob_submit(&waiter.blob_io) : bdev_submit(&waiter.bdev_io);
	if (waiter.status == BDEV_PENDING)
		task_wake_await();
	return access->status = waiter.status;
}

static void visit_await(void *access)
{
	access_here_await(access);
}

enum bdev_status access_await(struct access *access)
{
	run_on_await(&reactors[access->reactor], visit_await, access);
	return access->status;
}
