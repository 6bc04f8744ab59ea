#include "transports/vhost/chain.h"

#include <endian.h>
#include <string.h>

#include "bdev/bdev.h"

static struct vring_desc copy_of(const void *shared)
{
	struct vring_desc own;

	memcpy(&own, shared, sizeof(own));
	/* Keeps the compiler from reading the guest's again in place of the copy. */
	atomic_signal_fence(memory_order_seq_cst);
	return (struct vring_desc){le64toh(own.addr), le32toh(own.len), le16toh(own.flags),
				   le16toh(own.next)};
}

/* A descriptor that is no good leaves the chain unsound, but its end can still be found. */
static inline void add(struct vhost_chain *chain, const struct vhost_guest_memory *memory,
		       const struct vring_desc *descriptor)
{
	bool is_in = descriptor->flags & VRING_DESC_F_WRITE;
	struct vhost_span *span = is_in ? &chain->in : &chain->out;
	uint64_t address = descriptor->addr;

	if (UNLIKELY(!is_in && chain->in.iov) ||
	    UNLIKELY(descriptor->len > UINT32_MAX - span->bytes))
		chain->is_sound = false;
	for (uint64_t left = descriptor->len, bytes; left; left -= bytes, address += bytes) {
		bytes = left;

		void *base = vhost_memory_at(memory, address, &bytes);
		const struct iovec segment = {base, base ? bytes : 0};

		if (is_in && !chain->in.iov) {
			chain->in.iov = chain->out.iov + chain->out.count;
			chain->first_in = segment;
		}
		chain->last_in = is_in ? segment : (struct iovec){0};
		/* One entry is kept for vhost_span_cut(). */
		if (UNLIKELY(!base || chain->out.count + chain->in.count == VHOST_SEGMENTS_MAX - 1))
			chain->is_sound = false;
		if (LIKELY(chain->is_sound)) {
			span->iov[span->count++] = segment;
			span->bytes += (uint32_t)bytes;
		}
	}
}

/* Says whether the chain has an end. The table may lie across two regions. */
static bool follow_indirect(struct vhost_chain *chain, const struct vhost_guest_memory *memory,
			    const struct vring_desc *table)
{
	uint32_t size = table->len / sizeof(*table), index = 0;

	if (table->flags & VRING_DESC_F_NEXT || table->len % sizeof(*table))
		return false;
	for (uint32_t left = MIN(size, VHOST_SEGMENTS_MAX); left && index < size; left--) {
		uint64_t bytes = sizeof(*table);
		const void *shared = vhost_memory_at(memory, table->addr + index * bytes, &bytes);

		if (!shared || bytes < sizeof(*table))
			return false;

		const struct vring_desc descriptor = copy_of(shared);
		if (descriptor.flags & VRING_DESC_F_INDIRECT)
			return false;
		add(chain, memory, &descriptor);
		if (!(descriptor.flags & VRING_DESC_F_NEXT))
			return true;
		index = descriptor.next;
	}
	return false;
}

static bool follow(struct vhost_chain *chain, const struct vhost_guest_memory *memory,
		   const struct vring_desc *table, unsigned int size, unsigned int index)
{
	for (unsigned int left = size; left && index < size; left--) {
		const struct vring_desc descriptor = copy_of(&table[index]);

		if (descriptor.flags & VRING_DESC_F_INDIRECT)
			return follow_indirect(chain, memory, &descriptor);
		add(chain, memory, &descriptor);
		if (!(descriptor.flags & VRING_DESC_F_NEXT))
			return true;
		index = descriptor.next;
	}
	return false;
}

void vhost_chain_read(struct vhost_chain *chain, struct iovec *room,
		      const struct vhost_guest_memory *memory, const struct vring_desc *table,
		      unsigned int size, unsigned int head)
{
	*chain = (struct vhost_chain){.out.iov = room, .is_sound = true};
	if (UNLIKELY(!follow(chain, memory, table, size, head))) {
		chain->is_sound = false;
		chain->last_in = (struct iovec){0};
	}
}

/* Returns as much of the next bytes as lies in one segment. */
static inline struct iovec use_up(struct vhost_span *span, uint32_t bytes)
{
	const struct iovec part = {span->iov->iov_base, MIN(bytes, span->iov->iov_len)};

	assert(bytes <= span->bytes);
	span->bytes -= (uint32_t)part.iov_len;
	if (part.iov_len == span->iov->iov_len) {
		span->iov++;
		span->count--;
	} else {
		span->iov->iov_base = (char *)part.iov_base + part.iov_len;
		span->iov->iov_len -= part.iov_len;
	}
	return part;
}

void vhost_span_skip(struct vhost_span *span, uint32_t bytes)
{
	while (bytes)
		bytes -= (uint32_t)use_up(span, bytes).iov_len;
}

void vhost_span_peek(const struct vhost_span *span, void *to, uint32_t bytes)
{
	assert(bytes <= span->bytes);
	for (const struct iovec *segment = span->iov; bytes; segment++) {
		size_t part = MIN(bytes, segment->iov_len);

		to = mempcpy(to, segment->iov_base, part);
		bytes -= (uint32_t)part;
	}
	atomic_signal_fence(memory_order_seq_cst);
}

void vhost_span_take(struct vhost_span *span, void *to, uint32_t bytes)
{
	vhost_span_peek(span, to, bytes);
	vhost_span_skip(span, bytes);
}

void vhost_span_give(struct vhost_span *span, const void *from, uint32_t bytes)
{
	for (uint32_t done = 0; done < bytes;) {
		const struct iovec part = use_up(span, bytes - done);

		memcpy(part.iov_base, (const char *)from + done, part.iov_len);
		done += (uint32_t)part.iov_len;
	}
}

void vhost_span_trim(struct vhost_span *span, uint32_t bytes)
{
	assert(bytes <= span->bytes);
	while (span->bytes > bytes) {
		struct iovec *last = &span->iov[span->count - 1];
		size_t excess = MIN(span->bytes - bytes, last->iov_len);

		span->bytes -= (uint32_t)excess;
		last->iov_len -= excess;
		span->count -= last->iov_len == 0;
	}
}

struct vhost_span vhost_span_cut(struct vhost_span *span, uint32_t bytes)
{
	struct vhost_span start = {span->iov, 0, bytes};

	assert(bytes <= span->bytes);
	while (bytes && span->iov->iov_len <= bytes) {
		bytes -= (uint32_t)use_up(span, bytes).iov_len;
		start.count++;
	}
	if (bytes) {
		memmove(span->iov + 1, span->iov, span->count * sizeof(*span->iov));
		span->iov++;
		start.iov[start.count++] = use_up(span, bytes);
	}
	return start;
}

bool vhost_span_suits(const struct vhost_span *span, const struct bdev *bdev)
{
	bool is_inline = bdev_completes_inline_for(bdev, span->bytes);
	size_t lengths = 0, addresses = 0;

	for (unsigned int i = 0; i < span->count; i++) {
		lengths |= span->iov[i].iov_len;
		addresses |= (uintptr_t)span->iov[i].iov_base;
	}
	if (lengths & (bdev->block_size - 1))
		return false;
	return is_inline ||
	       (!(addresses & (MIN(bdev->block_size, PAGE_BYTES) - 1)) && !bdev_digests_data(bdev));
}
