/* The libaio engine. */
#include <string.h>

#include "bdev_modules/file/device.h"
#include "core/tsan.h"

/* A context is the address of its completion ring, which the kernel maps in this layout. */
struct completion_ring {
	uint32_t id;
	uint32_t size;
	_Atomic uint32_t head;
	_Atomic uint32_t tail;
	uint32_t magic;
	uint32_t compatible_features;
	uint32_t incompatible_features;
	uint32_t header_bytes;
	struct io_event events[];
};

#define COMPLETION_RING_MAGIC 0xa10a10a1

static int open_context(struct ring *ring, struct error *error)
{
	int rc = io_setup((int)ring->depth, &ring->aio);

	if (rc == -EAGAIN)
		return error_set(error, rc,
				 "the machine has no room for %u more libaio requests; raise the "
				 "sysctl fs.aio-max-nr",
				 ring->depth);
	if (rc)
		return error_set(error, rc, "libaio is not available (%s); use bdev_uring_create",
				 strerror(-rc));
	return 0;
}

static void close_context(struct ring *ring)
{
	io_destroy(ring->aio);
}

static void prepare(struct iocb *iocb, struct bdev_io *io)
{
	int fd = file_of(io->bdev)->fd;
	long long offset = (long long)bdev_io_offset(io);
	int flags = file_ring_flags(io);

	if (io->op == BDEV_READ)
		io_prep_preadv2(iocb, fd, io->iov, (int)io->iov_count, offset, flags);
	else
		io_prep_pwritev2(iocb, fd, io->iov, (int)io->iov_count, offset, flags);
	iocb->data = io;
}

static int submit(struct ring *ring, struct bdev_io *const *ios, unsigned int count)
{
	struct iocb iocbs[RING_BATCH]; /* the kernel copies them */
	struct iocb *list[RING_BATCH];

	for (unsigned int i = 0; i < count; i++) {
		list[i] = &iocbs[i];
		prepare(list[i], ios[i]);
		io_set_eventfd(list[i], ring->event_fd);
		/* Another thread may reap it, but the kernel ends no I/O before it has it. */
		TSAN_RELEASE(ios[i]);
	}
	return io_submit(ring->aio, count, list);
}

static struct ring_outcome outcome_of(const struct io_event *event)
{
	TSAN_ACQUIRE(event->data);
	return (struct ring_outcome){event->data, (long)event->res};
}

static unsigned int reap_by_system_call(struct ring *ring, struct ring_outcome outcomes[RING_BATCH])
{
	struct io_event events[RING_BATCH];
	int count = io_getevents(ring->aio, 0, RING_BATCH, events, &(struct timespec){0});

	for (int i = 0; i < count; i++)
		outcomes[i] = outcome_of(&events[i]);
	return (unsigned int)MAX(count, 0);
}

static unsigned int reap(struct ring *ring, struct ring_outcome outcomes[RING_BATCH])
{
	struct completion_ring *shared = (struct completion_ring *)ring->aio;
	unsigned int count = 0;

	if (shared->magic != COMPLETION_RING_MAGIC || shared->incompatible_features)
		return reap_by_system_call(ring, outcomes);

	/* The kernel writes an event before the tail, and reuses it once the head has passed. */
	uint32_t head = LOAD_RELAXED(&shared->head);
	uint32_t tail = atomic_load_explicit(&shared->tail, memory_order_acquire);

	for (; head != tail && count < RING_BATCH; head = (head + 1) % shared->size)
		outcomes[count++] = outcome_of(&shared->events[head]);
	if (count)
		atomic_store_explicit(&shared->head, head, memory_order_release);
	return count;
}

const struct ring_engine aio_engine = {
	.open = open_context,
	.close = close_context,
	.submit = submit,
	.reap = reap,
};
