/*
 * The record of requests that have been taken but not answered. It lies in memory that the front
 * end keeps, so the next daemon can make them again however this one has ended. The layout and
 * the order of stores are those of the vhost-user specification, "Inflight I/O tracking":
 *
 *	1. a request is marked before it starts;
 *	2. when it ends it joins a list, the batch;
 *	3. the used ring's index moves past the batch;
 *	4. the batch is unmarked, and then the record's copy of that index catches up.
 *
 * So if the two indices differ, their difference is the length of a batch that the guest has seen.
 * DPDK has this too, but for batches of one, and it trusts the indices that it finds there.
 */
#pragma once

#include "core/error.h"
#include "transports/vhost/message.h"

struct vhost_tracker_page {
	uint64_t features;
	uint16_t version;
	uint16_t size;
	uint16_t batch_head;
	uint16_t used_index;
	struct vhost_tracker_entry {
		uint8_t is_marked;
		uint8_t padding[5];
		uint16_t next;
		uint64_t order;
	} entries[];
};

/* For all of a session's queues. Zeroed, there is none. */
struct vhost_inflight {
	char *base;
	struct vhost_inflight_shape shape;
};

/* One queue's part, for its reactor. Without a page, nothing is recorded. */
struct vhost_tracker {
	volatile struct vhost_tracker_page *page;
	unsigned int size;
	uint64_t next_order;
};

/* Fills in the rest of the shape, and returns a descriptor of a blank record. */
int vhost_inflight_create(struct vhost_inflight_shape *shape, struct error *error);
int vhost_inflight_map(struct vhost_inflight *inflight, int fd,
		       const struct vhost_inflight_shape *shape, int socket_fd,
		       struct error *error);
void vhost_inflight_unmap(struct vhost_inflight *inflight);

/* False if the record has no room for such a ring. */
bool vhost_tracker_open(struct vhost_tracker *tracker, const struct vhost_inflight *inflight,
			unsigned int ring_index, unsigned int ring_size);
/* Lists the heads that were left unanswered, the oldest last, and returns their number. */
unsigned int vhost_tracker_recover(struct vhost_tracker *tracker, uint16_t used_index,
				   uint16_t *heads);

static inline void vhost_tracker_mark(struct vhost_tracker *tracker, uint16_t head)
{
	if (!tracker->page)
		return;
	tracker->page->entries[head].order = tracker->next_order++;
	tracker->page->entries[head].is_marked = 1;
}

static inline void vhost_tracker_join_batch(struct vhost_tracker *tracker, uint16_t head)
{
	if (!tracker->page)
		return;
	tracker->page->entries[head].next = tracker->page->batch_head;
	tracker->page->batch_head = head;
}

void vhost_tracker_end_batch(struct vhost_tracker *tracker, uint16_t used_index);
