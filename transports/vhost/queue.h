/*
 * A split virtqueue (virtio 1.2, 2.7), from its start to its stop. The control thread makes and
 * frees it, and in between it belongs to one reactor. It polls the ring while requests keep coming,
 * with the guest's kicks turned off, and otherwise waits for a kick.
 */
#pragma once

#include "bdev/io.h"
#include "transports/vhost/inflight.h"
#include "transports/vhost/library.h"

enum { VHOST_QUEUES_MAX = 128 };

struct vhost_queue;
struct vhost_session;

/* The start of each device's own request. Nothing of that is zeroed between uses. */
struct vhost_request {
	struct vhost_queue *queue;
	struct vhost_chain chain;
	void *buffer;
	uint16_t head;
	bool is_waiting;
	bool has_waited;
	TAILQ_ENTRY(vhost_request) link; /* among the free ones, or those that wait */
	LIST_ENTRY(vhost_request) busy_link;
};

struct vhost_queue_ops {
	size_t request_bytes;
	/*
	 * For a kind that keeps to one reactor: no request is left in the ring for want of a slot.
	 */
	bool takes_whole_ring;
	/* Optional, for a queue whose requests are room for what the device has to say. */
	bool (*wants_request)(const struct vhost_queue *queue);
	/* The chain may be unsound. */
	void (*start)(struct vhost_request *request);
	/* For one that has waited. */
	void (*resume)(struct vhost_request *request);
	/* For one that was postponed. */
	void (*conclude)(struct vhost_request *request);
	/* Optional. No one will hear the answers, so the requests are to end soon. */
	void (*abort_all)(struct vhost_queue *queue);
};

struct vhost_queue {
	/* Fixed. */
	const struct vhost_queue_ops *ops;
	struct vhost_session *session;
	struct reactor *reactor;
	struct vhost_ring ring;
	unsigned int index;
	char *slots;
	size_t slot_bytes;
	unsigned int slot_count;
	struct message stopped; /* for the control thread, which sets its `run` */

	uint16_t next_available;
	uint16_t known_available;
	uint16_t next_used;
	uint16_t published_used;
	uint16_t announced_used;
	struct vhost_tracker tracker;
	unsigned int unanswered_count;
	size_t turn_bytes;
	struct vhost_request *postponed;

	unsigned int slots_touched;
	unsigned int buffers_held;
	atomic_uint busy_count; /* any thread may read it */
	LIST_HEAD(, vhost_request) busy;
	TAILQ_HEAD(vhost_request_list, vhost_request) free, waiting;

	struct watch kick;
	struct poller poller;
	struct deferred flush;
	struct timer retry;
	uint64_t last_work;
	LIST_ENTRY(vhost_queue) whole_link;
	bool is_taking;
	bool is_stopping;
	bool has_stopped;

	struct timer late_interrupt;
	uint64_t window_start;
	uint32_t answers_in_window;
	bool is_coalescing;

	uint16_t unanswered[]; /* by an earlier daemon or connection; the oldest is last */
};

/* These are for the control thread. */
int vhost_queue_start(struct vhost_session *session, unsigned int index, struct reactor *reactor,
		      void (*stopped)(struct message *message), struct vhost_queue **started,
		      struct error *error);
/* It takes no more requests. `stopped` follows when it has none left. This may be repeated. */
void vhost_queue_stop(struct vhost_queue *queue);
/* Takes that back. False means that it is too late. */
bool vhost_queue_go_on(struct vhost_queue *queue);
/* For when `wants_request` has become true. */
void vhost_queue_rouse(struct vhost_queue *queue);
void vhost_queue_free(struct vhost_queue *queue);

/* The rest are for its reactor. `written` counts the bytes that the guest has been given. */
void vhost_request_finish(struct vhost_request *request, uint32_t written);
/* Starts all that the guest has offered so far, on the queues that take their whole ring. */
void vhost_queues_catch_up(struct vhost_session *session);
/* From `start`. Its `conclude` follows in this turn, once another may have begun. */
void vhost_request_postpone(struct vhost_request *request);
/* Its `resume` follows in a later turn. */
void vhost_request_yield(struct vhost_request *request);
/* The same, after a pause, for a device that is short of memory. */
void vhost_request_retry(struct vhost_request *request);
/* Gives it a `buffer`, if it has none, until it is finished. If this fails, `resume` follows. */
bool vhost_request_reserve(struct vhost_request *request, size_t bytes);
