#include "transports/vhost/queue.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "core/log.h"
#include "core/stream.h"
#include "transports/vhost/session.h"

enum { SLOTS_MAX = 256, TURN_REQUESTS = 64, TURN_BYTES = 512 * KIB };
/* A guest that polls is shown its answers this often within a turn, and works while we do. */
enum { BATCH_REQUESTS = 16 };
enum { RETRY_US = 500, INTERRUPT_RETRY_US = 20, WINDOWS_PER_SECOND = 100 };

static uint16_t load_shared(const __virtio16 *field)
{
	return le16toh(__atomic_load_n(field, __ATOMIC_ACQUIRE));
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the built-in writes through it. */
static void store_shared(__virtio16 *field, uint16_t value)
{
	__atomic_store_n(field, htole16(value), __ATOMIC_RELEASE);
}

static bool is_abandoned(const struct vhost_queue *queue)
{
	return LOAD_RELAXED(&queue->session->is_gone);
}

static void interrupt(struct vhost_queue *queue)
{
	if (LIKELY(vhost_library_interrupt(&queue->session->library, queue->index)))
		timer_cancel(&queue->late_interrupt);
	else
		timer_arm(&queue->late_interrupt, ticks_now() + ticks_from_us(INTERRUPT_RETRY_US));
}

static void interrupt_late(struct timer *timer)
{
	struct vhost_queue *queue = CONTAINER_OF(timer, struct vhost_queue, late_interrupt);

	interrupt(queue);
	deferred_schedule(&queue->flush);
}

static bool is_busy_enough(struct vhost_queue *queue, uint16_t answers)
{
	uint64_t age = this_reactor->now - queue->window_start, rate = ticks_per_second();

	queue->answers_in_window += answers;
	if (age >= rate / WINDOWS_PER_SECOND) {
		queue->is_coalescing = queue->answers_in_window * rate / age >
				       LOAD_RELAXED(&queue->session->controller->iops_threshold);
		queue->window_start = this_reactor->now;
		queue->answers_in_window = 0;
	}
	return queue->is_coalescing;
}

static void publish(struct vhost_queue *queue)
{
	if (queue->next_used == queue->published_used)
		return;
	stream_settle();
	store_shared(&queue->ring.used->idx, queue->next_used);
	queue->published_used = queue->next_used;
	/* The record must not run ahead of the ring, wherever the process is killed. */
	atomic_signal_fence(memory_order_seq_cst);
	vhost_tracker_end_batch(&queue->tracker, queue->next_used);
}

static void announce(struct vhost_queue *queue)
{
	uint16_t answers = (uint16_t)(queue->published_used - queue->announced_used);
	uint32_t delay_us = LOAD_RELAXED(&queue->session->controller->delay_us);

	queue->announced_used = queue->published_used;
	if (LIKELY(delay_us == 0) || !is_busy_enough(queue, answers))
		interrupt(queue);
	else if (!queue->late_interrupt.armed)
		timer_arm(&queue->late_interrupt, this_reactor->now + ticks_from_us(delay_us));
}

static void start_polling(struct vhost_queue *queue)
{
	if (queue->poller.active || !queue->is_taking)
		return;
	store_shared(&queue->ring.used->flags, VRING_USED_F_NO_NOTIFY);
	queue->last_work = this_reactor->now;
	poller_start(&queue->poller);
	reactor_stay_awake();
}

static void stop_taking(struct vhost_queue *queue)
{
	if (!queue->is_taking)
		return;
	queue->is_taking = false;
	if (queue->ops->takes_whole_ring)
		LIST_REMOVE(queue, whole_link);
	watch_stop(&queue->kick);
	poller_stop(&queue->poller);
	store_shared(&queue->ring.used->flags, 0);
}

/* No answer can be given for such a fault. The connection stays, so a reset mends it. */
static void break_down(struct vhost_queue *queue, const char *cause)
{
	log_warning("vhost controller %s: queue %u stops until the guest resets it, since %s",
		    queue->session->controller->name, queue->index, cause);
	stop_taking(queue);
}

static void flush(struct deferred *deferred)
{
	struct vhost_queue *queue = CONTAINER_OF(deferred, struct vhost_queue, flush);

	if (queue->next_used != queue->announced_used) {
		start_polling(queue);
		publish(queue);
		announce(queue);
	}
	if (LIKELY(!queue->is_stopping) || !LIST_EMPTY(&queue->busy))
		return;
	if (queue->late_interrupt.armed)
		interrupt(queue);
	if (queue->late_interrupt.armed)
		return;
	timer_cancel(&queue->retry);
	queue->has_stopped = true;
	reactor_send(&control_reactor, &queue->stopped);
}

static void stop_waiting(struct vhost_request *request)
{
	TAILQ_REMOVE(&request->queue->waiting, request, link);
	request->is_waiting = false;
}

static void retry_by(struct vhost_queue *queue, uint64_t deadline)
{
	if (!queue->retry.armed || deadline < queue->retry.deadline)
		timer_arm(&queue->retry, deadline);
}

/* An abandoned request stays in the record, for the next connection to make again. */
void vhost_request_finish(struct vhost_request *request, uint32_t written)
{
	struct vhost_queue *queue = request->queue;

	if (UNLIKELY(request->is_waiting))
		stop_waiting(request);
	if (request->buffer) {
		buffer_release(request->buffer);
		queue->buffers_held--;
		if (!TAILQ_EMPTY(&queue->waiting))
			retry_by(queue, ticks_now());
	}
	if (LIKELY(!is_abandoned(queue))) {
		queue->ring.used->ring[queue->next_used++ & (queue->ring.size - 1)] =
			(struct vring_used_elem){htole32(request->head), htole32(written)};
		vhost_tracker_join_batch(&queue->tracker, request->head);
	}
	LIST_REMOVE(request, busy_link);
	TAILQ_INSERT_HEAD(&queue->free, request, link);
	STORE_RELAXED(&queue->busy_count, LOAD_RELAXED(&queue->busy_count) - 1);
	deferred_schedule(&queue->flush);
}

static void conclude_postponed(struct vhost_queue *queue)
{
	if (queue->postponed)
		queue->ops->conclude(queue->postponed);
	queue->postponed = NULL;
}

void vhost_request_postpone(struct vhost_request *request)
{
	conclude_postponed(request->queue);
	request->queue->postponed = request;
}

static void wait_for(struct vhost_request *request, uint64_t microseconds)
{
	request->is_waiting = request->has_waited = true;
	TAILQ_INSERT_TAIL(&request->queue->waiting, request, link);
	retry_by(request->queue, ticks_now() + ticks_from_us(microseconds));
}

void vhost_request_yield(struct vhost_request *request)
{
	wait_for(request, 0);
}

void vhost_request_retry(struct vhost_request *request)
{
	wait_for(request, RETRY_US);
}

/* A queue's first buffer may pass the pool's limit, so others that are stalled stop no one. */
bool vhost_request_reserve(struct vhost_request *request, size_t bytes)
{
	struct vhost_queue *queue = request->queue;

	if (request->buffer)
		return true;
	if (request->has_waited || TAILQ_EMPTY(&queue->waiting))
		request->buffer =
			queue->buffers_held ? buffer_take(bytes) : buffer_take_urgent(bytes);
	if (request->buffer)
		queue->buffers_held++;
	else
		vhost_request_retry(request);
	return request->buffer;
}

static void resume_waiting(struct timer *timer)
{
	struct vhost_queue *queue = CONTAINER_OF(timer, struct vhost_queue, retry);
	const struct vhost_request *last = TAILQ_LAST(&queue->waiting, vhost_request_list);
	struct vhost_request *request = NULL;

	for (queue->turn_bytes = 0; request != last && queue->turn_bytes < TURN_BYTES;) {
		request = TAILQ_FIRST(&queue->waiting);
		stop_waiting(request);
		queue->ops->resume(request);
	}
	if (request != last)
		retry_by(queue, ticks_now());
}

/* Once in a turn, since each look takes the cache line from a guest that is adding to the ring. */
static void look_at_ring(struct vhost_queue *queue)
{
	if (queue->next_available == queue->known_available)
		queue->known_available = load_shared(&queue->ring.available->idx);
}

static bool may_take(const struct vhost_queue *queue)
{
	return (queue->next_available != queue->known_available || queue->unanswered_count) &&
	       LOAD_RELAXED(&queue->busy_count) < queue->slot_count &&
	       (!queue->ops->wants_request || queue->ops->wants_request(queue));
}

static uint16_t head_at(const struct vhost_queue *queue, unsigned int position)
{
	return load_shared(&queue->ring.available->ring[position & (queue->ring.size - 1)]);
}

static bool take_head(struct vhost_queue *queue, uint16_t *head)
{
	if (UNLIKELY(queue->unanswered_count)) {
		*head = queue->unanswered[--queue->unanswered_count];
		return true;
	}

	uint16_t offered = (uint16_t)(queue->known_available - queue->next_available);
	*head = head_at(queue, queue->next_available);
	if (UNLIKELY(offered > queue->ring.size || *head >= queue->ring.size)) {
		break_down(queue, offered > queue->ring.size
					  ? "it offers more requests than its ring holds"
					  : "a request lies outside its ring");
		return false;
	}
	queue->next_available++;
	vhost_tracker_mark(&queue->tracker, *head);
	return true;
}

/* The slot used last is used next, so a quiet queue touches little of its memory. */
static struct vhost_request *take_slot(struct vhost_queue *queue)
{
	struct vhost_request *request = TAILQ_FIRST(&queue->free);

	if (LIKELY(request))
		TAILQ_REMOVE(&queue->free, request, link);
	else
		request = (void *)(queue->slots + queue->slots_touched++ * queue->slot_bytes);
	request->queue = queue;
	request->buffer = NULL;
	request->has_waited = false;
	LIST_INSERT_HEAD(&queue->busy, request, busy_link);
	STORE_RELAXED(&queue->busy_count, LOAD_RELAXED(&queue->busy_count) + 1);
	return request;
}

/* All of this is in another core's cache. So it is fetched in two steps, some requests ahead. */
static void look_ahead(const struct vhost_queue *queue)
{
	enum { TO_HEADER = 1, TO_DESCRIPTOR = 3 };
	unsigned int offered = (uint16_t)(queue->known_available - queue->next_available);
	unsigned int next = queue->next_available, mask = queue->ring.size - 1;
	const struct vring_desc *table = queue->ring.descriptors;

	if (offered > TO_DESCRIPTOR) {
		const struct vring_desc *first =
			&table[head_at(queue, next + TO_DESCRIPTOR) & mask];

		__builtin_prefetch(first);
		__builtin_prefetch((const char *)first + 2 * sizeof(*first));
	}
	if (offered > TO_HEADER) {
		uint64_t address = le64toh(table[head_at(queue, next + TO_HEADER) & mask].addr);

		__builtin_prefetch(
			vhost_memory_at(&queue->session->memory, address, &(uint64_t){1}));
	}
}

static unsigned int take_requests(struct vhost_queue *queue)
{
	unsigned int count = 0;
	uint16_t head;

	queue->turn_bytes = 0;
	look_at_ring(queue);
	while (count < TURN_REQUESTS && queue->turn_bytes < TURN_BYTES && may_take(queue) &&
	       take_head(queue, &head)) {
		struct vhost_request *request = take_slot(queue);

		look_ahead(queue);
		request->head = head;
		vhost_chain_read(
			&request->chain, (void *)((char *)request + queue->ops->request_bytes),
			&queue->session->memory, queue->ring.descriptors, queue->ring.size, head);
		queue->ops->start(request);
		if (++count % BATCH_REQUESTS == 0)
			publish(queue);
	}
	conclude_postponed(queue);
	return count;
}

static bool poll_ring(struct poller *poller)
{
	struct vhost_queue *queue = CONTAINER_OF(poller, struct vhost_queue, poller);
	const struct reactor *reactor = this_reactor;

	if (take_requests(queue)) {
		queue->last_work = reactor->now;
		return true;
	}
	if (reactor->skip_spin || reactor->now - queue->last_work > reactor->spin_ticks) {
		/* Either the guest sees that it must kick, or we see what it has added. */
		store_shared(&queue->ring.used->flags, 0);
		atomic_thread_fence(memory_order_seq_cst);
		poller_stop(poller);
		look_at_ring(queue);
		if (may_take(queue))
			start_polling(queue);
	} else {
		reactor_stay_awake();
	}
	return false;
}

/* Only edges are watched. To read the eventfd could block, if the front end had made it so. */
static void on_kick(struct watch *watch, uint32_t events)
{
	start_polling(CONTAINER_OF(watch, struct vhost_queue, kick));
}

void vhost_queues_catch_up(struct vhost_session *session)
{
	struct vhost_queue *queue, *next;

	LIST_FOREACH_SAFE(queue, &session->whole_queues, whole_link, next) {
		/* A guest that goes on adding cannot keep the reactor here. */
		unsigned int left = queue->ring.size, count;

		while (left && queue->is_taking && (count = take_requests(queue)))
			left -= MIN(left, count);
	}
}

/* The guest may have missed an interrupt, and we a kick, while no one served the ring. */
static void begin(void *argument)
{
	struct vhost_queue *queue = argument;

	queue->is_taking = true;
	if (queue->ops->takes_whole_ring)
		LIST_INSERT_HEAD(&queue->session->whole_queues, queue, whole_link);
	if (watch_start(&queue->kick, EPOLLIN | EPOLLET))
		break_down(queue, "its kicks cannot be waited for");
	start_polling(queue);
	interrupt(queue);
}

static int set_up(struct vhost_queue *queue, struct error *error)
{
	if (!vhost_tracker_open(&queue->tracker, &queue->session->inflight, queue->index,
				queue->ring.size))
		return error_set(error, -EINVAL, "the record of its requests has no room for it");
	queue->slot_count =
		queue->ops->takes_whole_ring ? queue->ring.size : MIN(queue->ring.size, SLOTS_MAX);
	queue->slot_bytes =
		roundup(queue->ops->request_bytes + VHOST_SEGMENTS_MAX * sizeof(struct iovec),
			CACHE_LINE_BYTES);
	queue->slots = mmap(NULL, queue->slot_count * queue->slot_bytes, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (queue->slots == MAP_FAILED)
		return error_no_memory(error);
	madvise(queue->slots, queue->slot_count * queue->slot_bytes, MADV_NOHUGEPAGE);
	TAILQ_INIT(&queue->free);
	TAILQ_INIT(&queue->waiting);

	/* Each request that was ever taken is either answered or in the record. */
	queue->next_used = load_shared(&queue->ring.used->idx);
	queue->published_used = queue->announced_used = queue->next_used;
	queue->unanswered_count =
		vhost_tracker_recover(&queue->tracker, queue->next_used, queue->unanswered);
	queue->next_available = (uint16_t)(queue->next_used + queue->unanswered_count);
	queue->known_available = queue->next_available;
	return 0;
}

int vhost_queue_start(struct vhost_session *session, unsigned int index, struct reactor *reactor,
		      void (*stopped)(struct message *message), struct vhost_queue **started,
		      struct error *error)
{
	struct vhost_ring ring = {.size = session->rings[index].size};

	if (!vhost_library_get_ring(&session->library, index, &session->memory, &ring))
		return error_set(error, -EFAULT, "its ring is not in the guest's memory");

	struct vhost_queue *queue = malloc(sizeof(*queue) + ring.size * sizeof(*queue->unanswered));
	if (!queue)
		return error_no_memory(error);
	*queue = (struct vhost_queue){
		.ops = session->controller->kind->queue_ops(index),
		.session = session,
		.reactor = reactor,
		.ring = ring,
		.index = index,
		.stopped.run = stopped,
		.kick = {on_kick, ring.kick_fd},
		.poller.poll = poll_ring,
		.flush.run = flush,
		.retry.expired = resume_waiting,
		.late_interrupt.expired = interrupt_late,
	};

	int rc = set_up(queue, error);
	if (rc) {
		free(queue);
		return rc;
	}
	*started = queue;
	reactor_call(reactor, begin, queue);
	return 0;
}

static void begin_to_stop(void *argument)
{
	struct vhost_queue *queue = argument;

	if (queue->has_stopped)
		return;
	queue->is_stopping = true;
	stop_taking(queue);
	if (is_abandoned(queue) && queue->ops->abort_all)
		queue->ops->abort_all(queue);
	deferred_schedule(&queue->flush);
}

void vhost_queue_stop(struct vhost_queue *queue)
{
	reactor_call(queue->reactor, begin_to_stop, queue);
}

static void go_on(void *argument)
{
	struct vhost_queue *queue = argument;

	if (!queue->is_stopping || queue->has_stopped)
		return;
	queue->is_stopping = false;
	begin(queue);
}

/* Only this thread has a reactor change `is_stopping`. */
bool vhost_queue_go_on(struct vhost_queue *queue)
{
	reactor_call(queue->reactor, go_on, queue);
	return !queue->is_stopping;
}

static void rouse(void *queue)
{
	start_polling(queue);
}

void vhost_queue_rouse(struct vhost_queue *queue)
{
	reactor_call(queue->reactor, rouse, queue);
}

void vhost_queue_free(struct vhost_queue *queue)
{
	munmap(queue->slots, queue->slot_count * queue->slot_bytes);
	free(queue);
}
