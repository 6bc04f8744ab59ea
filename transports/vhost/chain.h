/*
 * Chains of descriptors (virtio 1.2, 2.7.5). The guest can change them at any time, so each
 * descriptor is read once, and only the copy is checked and used.
 */
#pragma once

#include <linux/virtio_ring.h>
#include <sys/uio.h>

#include "transports/vhost/memory.h"

enum { VHOST_RING_MAX = 1024 };
/* A whole ring's worth, and some more for those that are cut in two. */
enum { VHOST_SEGMENTS_MAX = VHOST_RING_MAX + 16 };

struct bdev;

/* Guest memory as one run of bytes, however the guest has cut it up. No segment is empty. */
struct vhost_span {
	struct iovec *iov;
	unsigned int count;
	uint32_t bytes;
};

struct vhost_chain {
	struct vhost_span out; /* what the guest has for us */
	struct vhost_span in;  /* what we may write */
	bool is_sound;
	/* Even in an unsound chain: where a failure can be told. Either may be empty. */
	struct iovec first_in;
	struct iovec last_in;
};

/* `head` is less than `size`. `room` has VHOST_SEGMENTS_MAX entries. */
void vhost_chain_read(struct vhost_chain *chain, struct iovec *room,
		      const struct vhost_guest_memory *memory, const struct vring_desc *table,
		      unsigned int size, unsigned int head);

/* None of these may be given more bytes than the span has. */
void vhost_span_peek(const struct vhost_span *span, void *to, uint32_t bytes);
/* These three use up its start. */
void vhost_span_skip(struct vhost_span *span, uint32_t bytes);
void vhost_span_take(struct vhost_span *span, void *to, uint32_t bytes);
void vhost_span_give(struct vhost_span *span, const void *from, uint32_t bytes);
/* Leaves only its first bytes. */
void vhost_span_trim(struct vhost_span *span, uint32_t bytes);
/* Takes its first bytes off as a span of their own. Only once, and only for a chain's `in`. */
struct vhost_span vhost_span_cut(struct vhost_span *span, uint32_t bytes);

/* Whether the device can be given this guest memory as it is. */
bool vhost_span_suits(const struct vhost_span *span, const struct bdev *bdev);
