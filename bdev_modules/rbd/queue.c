#include "bdev_modules/rbd/queue.h"

#include <stdlib.h>
#include <string.h>

#include "bdev/module.h"
#include "core/iov.h"
#include "core/log.h"
#include "core/worker.h"

/* Below librados's own throttles, and a bound on what a stall can hold. */
enum { REQUESTS_MAX = 512, REQUEST_BYTES_MAX = 64 * MIB };
/* librbd starts on all the objects of a range at once. */
enum { CLEARING_STEP_BYTES = 256 * MIB };

/* An I/O's scratch space. All but `queue` and `bytes_done` is under the queue's lock. */
struct ceph_io {
	TAILQ_ENTRY(ceph_io) link;
	struct ceph_queue *queue;
	struct ceph_request *request; /* while that is sent */
	uint64_t bytes_done;
	bool is_waiting;
	bool is_aborted;
};

static_assert(sizeof(struct ceph_io) <= sizeof(((struct bdev_io *)0)->scratch), "it fits");

struct ceph_request {
	TAILQ_ENTRY(ceph_request) link;
	struct ceph_queue *queue;
	struct bdev_io *io; /* NULL once that has ended without it; under the lock */
	enum bdev_op op;
	uint64_t offset;
	uint64_t bytes;
	uint64_t sent_at;
	uint64_t mismatch_offset;
	size_t data_bytes;
	char data[];
};

static struct ceph_io *state_of(struct bdev_io *io)
{
	return (struct ceph_io *)io->scratch;
}

static enum bdev_status lose_path(struct bdev_io *io)
{
	io->nvme_status = BDEV_NVME_INACCESSIBLE;
	return BDEV_NVME_STATUS;
}

/* These five are called with the lock. */

static enum bdev_status check_wanted(const struct ceph_queue *queue, struct bdev_io *io)
{
	if (state_of(io)->is_aborted)
		return BDEV_ABORTED;
	return queue->is_shut ? lose_path(io) : BDEV_PENDING;
}

static enum bdev_status enqueue(struct ceph_queue *queue, struct bdev_io *io)
{
	enum bdev_status status = check_wanted(queue, io);

	if (status == BDEV_PENDING) {
		state_of(io)->is_waiting = true;
		TAILQ_INSERT_TAIL(&queue->waiting, state_of(io), link);
	}
	return status;
}

static struct bdev_io *dequeue(struct ceph_queue *queue, struct ceph_io *state)
{
	TAILQ_REMOVE(&queue->waiting, state, link);
	state->is_waiting = false;
	return CONTAINER_OF(state, struct bdev_io, scratch);
}

static struct bdev_io *detach(struct ceph_request *request)
{
	struct bdev_io *io = request->io;

	if (io)
		state_of(io)->request = NULL;
	request->io = NULL;
	return io;
}

static bool has_work(const struct ceph_queue *queue)
{
	return !TAILQ_EMPTY(&queue->waiting) && queue->request_count < REQUESTS_MAX &&
	       queue->request_bytes < REQUEST_BYTES_MAX;
}

/* On Ceph's threads. */

static enum bdev_status translate_failure(const struct ceph_request *request, struct bdev_io *io,
					  int reason)
{
	if (reason == -EILSEQ && request->op == BDEV_COMPARE_AND_WRITE) {
		/* librbd adds the object's start, not the request's. Both are whole blocks. */
		io->mismatch_at = request->mismatch_offset % request->bytes;
		return BDEV_MISCOMPARE;
	}
	request->queue->suspect(request->queue, reason);
	if (reason == CEPH_BLOCKLISTED)
		return lose_path(io);
	log_error("%s: I/O of %" PRIu64 " bytes at %" PRIu64 " has failed (%s); see `ceph health`",
		  request->queue->label, request->bytes, request->offset, strerror(-reason));
	if (reason == -ENOSPC || reason == -EDQUOT)
		return BDEV_NO_SPACE;
	return reason == -EROFS ? BDEV_READ_ONLY : BDEV_FAILED;
}

/* BDEV_PENDING means that the I/O has a further step. */
static enum bdev_status translate(const struct ceph_request *request, struct bdev_io *io,
				  ssize_t result)
{
	if (result < 0)
		return translate_failure(request, io, (int)result);
	if (request->op == BDEV_READ) {
		/* librbd cuts off what lies past the end of an image that has just shrunk. */
		if ((uint64_t)result != request->bytes)
			return BDEV_OUT_OF_RANGE;
		iov_scatter(io->iov, io->iov_count, request->data);
	}
	state_of(io)->bytes_done += request->bytes;
	return state_of(io)->bytes_done < bdev_io_bytes(io) ? BDEV_PENDING : BDEV_OK;
}

static void finish(struct ceph_request *request, ssize_t result)
{
	struct ceph_queue *queue = request->queue;

	pthread_mutex_lock(&queue->lock);
	struct bdev_io *io = detach(request);

	TAILQ_REMOVE(&queue->sent, request, link);
	pthread_mutex_unlock(&queue->lock);

	enum bdev_status status = io ? translate(request, io, result) : BDEV_OK;

	/* The queue may be freed as soon as this lock is released. */
	pthread_mutex_lock(&queue->lock);
	if (status == BDEV_PENDING)
		status = enqueue(queue, io);
	queue->request_count--;
	queue->request_bytes -= request->data_bytes;
	if (has_work(queue) || queue->is_shut)
		pthread_cond_broadcast(&queue->changed);
	pthread_mutex_unlock(&queue->lock);
	if (io && status != BDEV_PENDING)
		bdev_complete_later(io, status);
	free(request);
}

static void on_completion(rbd_completion_t completion, void *request)
{
	ssize_t result = ceph.rbd_aio_get_return_value(completion);

	ceph.rbd_aio_release(completion);
	finish(request, result);
}

/* On the queue's thread. */

static struct ceph_request *create_request(struct ceph_queue *queue, struct bdev_io *io)
{
	bool clears = io->op == BDEV_UNMAP || io->op == BDEV_WRITE_ZEROES;
	uint64_t done = state_of(io)->bytes_done, left = bdev_io_bytes(io) - done;
	size_t copies = clears || io->op == BDEV_FLUSH ? 0 : 1 + (io->op == BDEV_COMPARE_AND_WRITE);
	struct ceph_request *request = malloc(sizeof(*request) + copies * left);

	if (!request)
		return NULL;
	*request = (struct ceph_request){
		.queue = queue,
		.io = io,
		.op = io->op,
		.offset = bdev_io_offset(io) + done,
		.bytes = left,
		.sent_at = ticks_now(),
		.data_bytes = copies * left,
	};
	/* Steps end between objects, so that each is freed whole. */
	if (clears)
		request->bytes =
			MIN(left, CLEARING_STEP_BYTES - request->offset % CLEARING_STEP_BYTES);
	if (copies && io->op != BDEV_READ)
		iov_gather(request->data, io->iov, io->iov_count);
	return request;
}

/* With no cache, a write ends only when the cluster has committed it, as FUA asks. */
static int call_librbd(struct ceph_request *request, rbd_completion_t completion)
{
	rbd_image_t image = request->queue->image;
	uint64_t offset = request->offset, bytes = request->bytes;
	char *data = request->data;

	switch (request->op) {
	case BDEV_READ:
		return ceph.rbd_aio_read(image, offset, bytes, data, completion);
	case BDEV_WRITE:
		return ceph.rbd_aio_write(image, offset, bytes, data, completion);
	case BDEV_UNMAP:
		return ceph.rbd_aio_discard(image, offset, bytes, completion);
	case BDEV_WRITE_ZEROES:
		return ceph.rbd_aio_write_zeroes(image, offset, bytes, completion, 0, 0);
	case BDEV_COMPARE_AND_WRITE:
		return (int)ceph.rbd_aio_compare_and_write(image, offset, bytes, data, data + bytes,
							   completion, &request->mismatch_offset,
							   0);
	default:
		assert(request->op == BDEV_FLUSH);
		return ceph.rbd_aio_flush(image, completion);
	}
}

static void send_request(struct ceph_request *request)
{
	rbd_completion_t completion;
	int rc = ceph.rbd_aio_create_completion(request, on_completion, &completion);

	if (rc == 0 && (rc = call_librbd(request, completion)) < 0)
		ceph.rbd_aio_release(completion);
	if (rc < 0)
		finish(request, rc);
}

static void submit(struct ceph_queue *queue, struct bdev_io *io)
{
	struct ceph_request *request = create_request(queue, io);

	pthread_mutex_lock(&queue->lock);
	enum bdev_status status = request ? check_wanted(queue, io) : BDEV_NO_MEMORY;

	if (status == BDEV_PENDING) {
		state_of(io)->request = request;
		TAILQ_INSERT_TAIL(&queue->sent, request, link);
		queue->request_count++;
		queue->request_bytes += request->data_bytes;
	}
	pthread_mutex_unlock(&queue->lock);
	if (status == BDEV_PENDING) {
		send_request(request);
	} else {
		free(request);
		bdev_complete_later(io, status);
	}
}

static void *serve(void *argument)
{
	struct ceph_queue *queue = argument;

	pthread_setname_np(pthread_self(), "rbd_submitter");
	pthread_mutex_lock(&queue->lock);
	while (!queue->is_shut) {
		if (!has_work(queue)) {
			pthread_cond_wait(&queue->changed, &queue->lock);
			continue;
		}

		struct bdev_io *io = dequeue(queue, TAILQ_FIRST(&queue->waiting));

		pthread_mutex_unlock(&queue->lock);
		submit(queue, io);
		pthread_mutex_lock(&queue->lock);
	}
	queue->has_thread = false;
	pthread_cond_broadcast(&queue->changed);
	pthread_mutex_unlock(&queue->lock);
	return NULL;
}

/* On reactors. */

enum bdev_status ceph_queue_submit(struct ceph_queue *queue, struct bdev_io *io)
{
	if (!queue)
		return lose_path(io);
	*state_of(io) = (struct ceph_io){.queue = queue};
	pthread_mutex_lock(&queue->lock);
	enum bdev_status status = enqueue(queue, io);

	pthread_mutex_unlock(&queue->lock);
	pthread_cond_signal(&queue->changed);
	return status;
}

/* An I/O of an earlier queue is left alone: that is shut, and may be gone. */
void ceph_queue_abort(struct ceph_queue *queue, struct bdev_io *io)
{
	struct ceph_io *state = state_of(io);

	if (!queue || state->queue != queue)
		return;
	pthread_mutex_lock(&queue->lock);
	state->is_aborted = true;
	if (state->is_waiting)
		bdev_complete_later(dequeue(queue, state), BDEV_ABORTED);
	else if (state->request && !bdev_op_changes(io->op))
		bdev_complete_later(detach(state->request), BDEV_ABORTED);
	pthread_mutex_unlock(&queue->lock);
}

/* On any other thread. */

void ceph_queue_init(struct ceph_queue *queue, const char *label,
		     void (*suspect)(struct ceph_queue *queue, int reason))
{
	*queue = (struct ceph_queue){
		.label = label,
		.suspect = suspect,
		.lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
		.changed = PTHREAD_COND_INITIALIZER,
	};
	TAILQ_INIT(&queue->waiting);
	TAILQ_INIT(&queue->sent);
}

int ceph_queue_start(struct ceph_queue *queue, rbd_image_t image, struct error *error)
{
	queue->image = image;
	queue->has_thread = true;

	int rc = worker_spawn_deep(serve, queue);
	if (rc == 0)
		return 0;
	queue->has_thread = false;
	return worker_explain(rc, error);
}

static void fail(struct bdev_io *io)
{
	bdev_complete_later(io, lose_path(io));
}

/* Returns how many writes it has failed. */
static size_t shut(struct ceph_queue *queue, bool with_writes)
{
	struct ceph_request *request;
	size_t writes = 0;

	pthread_mutex_lock(&queue->lock);
	queue->is_shut = true;
	while (!TAILQ_EMPTY(&queue->waiting))
		fail(dequeue(queue, TAILQ_FIRST(&queue->waiting)));
	TAILQ_FOREACH(request, &queue->sent, link) {
		if (!request->io || (bdev_op_changes(request->op) && !with_writes))
			continue;
		writes += bdev_op_changes(request->op);
		fail(detach(request));
	}
	pthread_cond_broadcast(&queue->changed);
	pthread_mutex_unlock(&queue->lock);
	return writes;
}

void ceph_queue_shut(struct ceph_queue *queue)
{
	shut(queue, false);
}

size_t ceph_queue_give_up(struct ceph_queue *queue)
{
	return shut(queue, true);
}

bool ceph_queue_is_stalled(struct ceph_queue *queue)
{
	pthread_mutex_lock(&queue->lock);
	const struct ceph_request *oldest = TAILQ_FIRST(&queue->sent);
	bool is_stalled = oldest && ticks_now() > oldest->sent_at + ticks_from_ms(CEPH_STALL_MS);

	pthread_mutex_unlock(&queue->lock);
	return is_stalled;
}

bool ceph_queue_is_writing(struct ceph_queue *queue)
{
	const struct ceph_request *request;

	pthread_mutex_lock(&queue->lock);
	TAILQ_FOREACH(request, &queue->sent, link)
		if (bdev_op_changes(request->op))
			break;
	pthread_mutex_unlock(&queue->lock);
	return request != NULL;
}

void ceph_queue_drain(struct ceph_queue *queue)
{
	pthread_mutex_lock(&queue->lock);
	while (queue->has_thread || queue->request_count)
		pthread_cond_wait(&queue->changed, &queue->lock);
	pthread_mutex_unlock(&queue->lock);
}
