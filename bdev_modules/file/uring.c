/* The io_uring engine. */
#include <string.h>

#include "bdev_modules/file/device.h"

static int set_up(struct ring *ring, unsigned int flags)
{
	struct io_uring_params params = {
		.flags = flags | IORING_SETUP_CQSIZE,
		.cq_entries = ring->depth,
	};

	return io_uring_queue_init_params(RING_BATCH, &ring->uring, &params);
}

static int open_ring(struct ring *ring, struct error *error)
{
	/* The owner enters the kernel each turn, so completions need not interrupt it. */
	int rc = set_up(ring, IORING_SETUP_COOP_TASKRUN);

	if (rc == -EINVAL)
		rc = set_up(ring, 0); /* before Linux 5.19 */
	if (rc == 0 && (rc = io_uring_register_eventfd(&ring->uring, ring->event_fd)))
		io_uring_queue_exit(&ring->uring);
	if (rc == -ENOMEM || rc == -EMFILE || rc == -ENFILE)
		return error_set(error, rc,
				 "cannot set up io_uring (%s); raise ulimit -l and -n, or use "
				 "bdev_aio_create",
				 strerror(-rc));
	if (rc)
		return error_set(error, rc,
				 "io_uring is forbidden or missing here (%s); use bdev_aio_create",
				 strerror(-rc));
	return 0;
}

static void close_ring(struct ring *ring)
{
	io_uring_queue_exit(&ring->uring);
}

static void prepare(struct io_uring_sqe *sqe, struct bdev_io *io)
{
	int fd = file_of(io->bdev)->fd;
	bool read = io->op == BDEV_READ;

	if (io->iov_count == 1)
		io_uring_prep_rw(read ? IORING_OP_READ : IORING_OP_WRITE, sqe, fd,
				 io->iov->iov_base, (unsigned int)io->iov->iov_len,
				 bdev_io_offset(io));
	else
		io_uring_prep_rw(read ? IORING_OP_READV : IORING_OP_WRITEV, sqe, fd, io->iov,
				 io->iov_count, bdev_io_offset(io));
	sqe->rw_flags = file_ring_flags(io);
	io_uring_sqe_set_flags(sqe, file_io_of(io)->may_block ? IOSQE_ASYNC : 0);
	io_uring_sqe_set_data(sqe, io);
}

/* Safe because the kernel looks at the queue only while we are inside io_uring_submit(). */
static void take_back_unsubmitted(struct io_uring_sq *queue)
{
	queue->sqe_head = *queue->khead;
	queue->sqe_tail = *queue->khead;
	*queue->ktail = *queue->khead;
}

static int submit(struct ring *ring, struct bdev_io *const *ios, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		prepare(io_uring_get_sqe(&ring->uring), ios[i]);

	int taken = io_uring_submit(&ring->uring);
	if (taken != (int)count)
		take_back_unsubmitted(&ring->uring.sq);
	return taken;
}

static void adopt_helpers(struct ring *ring)
{
	const cpu_set_t core = reactor_core(this_reactor);
	/* As many as there are slots, so that a stalled device cannot take them all. */
	unsigned int limits[] = {ring->depth, ring->depth};

	/* A thread has no pool of helpers before its first submission. */
	io_uring_prep_nop(io_uring_get_sqe(&ring->uring));
	if (io_uring_submit_and_wait(&ring->uring, 1) == 1)
		io_uring_cq_advance(&ring->uring, 1);
	else
		take_back_unsubmitted(&ring->uring.sq);
	io_uring_register_iowq_aff(&ring->uring, sizeof(core), &core);
	io_uring_register_iowq_max_workers(&ring->uring, limits);
}

static unsigned int reap(struct ring *ring, struct ring_outcome outcomes[RING_BATCH])
{
	struct io_uring_cqe *cqes[RING_BATCH];
	unsigned int count = io_uring_peek_batch_cqe(&ring->uring, cqes, RING_BATCH);

	for (unsigned int i = 0; i < count; i++)
		outcomes[i] = (struct ring_outcome){io_uring_cqe_get_data(cqes[i]), cqes[i]->res};
	io_uring_cq_advance(&ring->uring, count);
	return count;
}

const struct ring_engine uring_engine = {
	.open = open_ring,
	.close = close_ring,
	.adopt_helpers = adopt_helpers,
	.submit = submit,
	.reap = reap,
};
