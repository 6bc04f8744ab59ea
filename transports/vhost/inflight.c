#include "transports/vhost/inflight.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/guard.h"
#include "transports/vhost/queue.h"

enum { VERSION = 1 };

_Static_assert(sizeof(struct vhost_tracker_page) == 16 && sizeof(struct vhost_tracker_entry) == 16,
	       "QueueRegionSplit and DescStateSplit");

static size_t page_bytes(const struct vhost_inflight_shape *shape)
{
	return roundup(sizeof(struct vhost_tracker_page) +
			       shape->queue_size * sizeof(struct vhost_tracker_entry),
		       CACHE_LINE_BYTES);
}

static int check(const struct vhost_inflight_shape *shape, struct error *error)
{
	if (shape->queue_count && shape->queue_count <= VHOST_QUEUES_MAX && shape->queue_size &&
	    shape->queue_size <= VHOST_RING_MAX)
		return 0;
	return error_set(error, -EINVAL, "it wants %u queues of %u entries; give at most %d of %d",
			 shape->queue_count, shape->queue_size, VHOST_QUEUES_MAX, VHOST_RING_MAX);
}

int vhost_inflight_create(struct vhost_inflight_shape *shape, struct error *error)
{
	if (check(shape, error))
		return -EINVAL;
	shape->bytes = shape->queue_count * page_bytes(shape);
	shape->file_offset = 0;

	int fd = memfd_create("vhost-inflight", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd >= 0 && ftruncate(fd, (off_t)shape->bytes) == 0 &&
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
		return fd;

	int rc = error_set(error, -errno, "cannot make a record of its requests: %s",
			   strerror(errno));
	if (fd >= 0)
		close(fd);
	return rc;
}

int vhost_inflight_map(struct vhost_inflight *inflight, int fd,
		       const struct vhost_inflight_shape *shape, int socket_fd, struct error *error)
{
	size_t bytes = shape->queue_count * page_bytes(shape);

	if (check(shape, error))
		return -EINVAL;
	if (shape->bytes < bytes || !vhost_file_holds(fd, shape->file_offset, bytes))
		return error_set(error, -EINVAL, "its record of requests is too short");

	void *base = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
			  (off_t)shape->file_offset);
	if (base == MAP_FAILED)
		return error_set(error, -errno, "cannot map its record of requests: %s",
				 strerror(errno));
	vhost_inflight_unmap(inflight);
	*inflight = (struct vhost_inflight){base, *shape};
	inflight->shape.bytes = bytes;
	return guard_add((struct guard){{base, bytes}, socket_fd}, error);
}

void vhost_inflight_unmap(struct vhost_inflight *inflight)
{
	if (!inflight->base)
		return;
	guard_remove(inflight->base);
	munmap(inflight->base, inflight->shape.bytes);
	inflight->base = NULL;
}

bool vhost_tracker_open(struct vhost_tracker *tracker, const struct vhost_inflight *inflight,
			unsigned int ring_index, unsigned int ring_size)
{
	*tracker = (struct vhost_tracker){.size = ring_size};
	if (!inflight->base)
		return true;
	if (ring_index >= inflight->shape.queue_count || ring_size > inflight->shape.queue_size)
		return false;
	tracker->page = (void *)(inflight->base + ring_index * page_bytes(&inflight->shape));
	tracker->page->size = inflight->shape.queue_size;
	return true;
}

void vhost_tracker_end_batch(struct vhost_tracker *tracker, uint16_t used_index)
{
	volatile struct vhost_tracker_page *page = tracker->page;

	if (!page)
		return;

	uint16_t length = (uint16_t)(used_index - page->used_index), head = page->batch_head;
	for (unsigned int left = MIN(length, tracker->size); left && head < tracker->size; left--) {
		page->entries[head].is_marked = 0;
		head = page->entries[head].next;
	}
	page->used_index = used_index;
}

unsigned int vhost_tracker_recover(struct vhost_tracker *tracker, uint16_t used_index,
				   uint16_t *heads)
{
	volatile struct vhost_tracker_page *page = tracker->page;
	unsigned int count = 0;

	if (!page)
		return 0;
	vhost_tracker_end_batch(tracker, used_index);
	page->version = VERSION;
	for (unsigned int head = 0; head < tracker->size; head++) {
		if (!page->entries[head].is_marked)
			continue;

		uint64_t order = page->entries[head].order;
		unsigned int at = count++;

		for (; at && page->entries[heads[at - 1]].order < order; at--)
			heads[at] = heads[at - 1];
		heads[at] = (uint16_t)head;
		tracker->next_order = MAX(tracker->next_order, order + 1);
	}
	return count;
}
