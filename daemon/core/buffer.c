#include "core/buffer.h"

#include <sanitizer/asan_interface.h>

#include "core/reactor.h"
#include "core/region.h"

enum { SMALLEST_SHIFT = 9, LARGEST_SHIFT = 20, TRIM_AFTER_MS = 2000, TRIM_BATCH = 4 };

static_assert(BUFFER_MAX_BYTES == 1 << LARGEST_SHIFT, "the largest size has a class");

/* A huge page cut into buffers of one size. This header takes the place of the first. */
struct slab {
	LIST_ENTRY(slab) link;
	void *released; /* each holds the address of the next */
	size_t fresh_offset;
	unsigned int shift;
	unsigned int taken;
};

LIST_HEAD(slab_list, slab);

static _Thread_local struct {
	struct slab_list with_room[LARGEST_SHIFT + 1];
	struct slab_list empty;
	size_t limit_bytes;
	size_t bytes_in_use;
	uint64_t empty_last_needed;
	struct timer trim;
} pool;

static void unmap_empty_slabs(size_t most)
{
	for (struct slab *slab; most && (slab = LIST_FIRST(&pool.empty)); most--) {
		LIST_REMOVE(slab, link);
		ASAN_UNPOISON_MEMORY_REGION(slab, HUGE_PAGE_BYTES);
		region_unmap(slab, HUGE_PAGE_BYTES);
	}
}

static void trim(struct timer *timer)
{
	uint64_t due = pool.empty_last_needed + ticks_from_ms(TRIM_AFTER_MS);

	if (due <= this_reactor->now) {
		unmap_empty_slabs(TRIM_BATCH);
		due = ticks_after_ms(1);
	}
	if (!LIST_EMPTY(&pool.empty))
		timer_arm(timer, due);
}

void buffer_pool_start(size_t limit_bytes)
{
	pool.limit_bytes = limit_bytes;
	pool.trim.expired = trim;
}

void buffer_pool_stop(void)
{
	assert(pool.bytes_in_use == 0);
	timer_cancel(&pool.trim);
	unmap_empty_slabs(SIZE_MAX);
}

size_t buffer_bytes_in_use(void)
{
	return pool.bytes_in_use;
}

static struct slab *add_slab(unsigned int shift)
{
	struct slab *slab = LIST_FIRST(&pool.empty);

	if (slab)
		LIST_REMOVE(slab, link);
	else if ((slab = region_map(HUGE_PAGE_BYTES)))
		ASAN_POISON_MEMORY_REGION(slab + 1, HUGE_PAGE_BYTES - sizeof(*slab));
	else
		return NULL;
	/* Keep the slabs of a burst only while the load still reaches the last of them. */
	if (LIST_EMPTY(&pool.empty))
		pool.empty_last_needed = this_reactor->now;
	*slab = (struct slab){.shift = shift, .fresh_offset = (size_t)1 << shift};
	LIST_INSERT_HEAD(&pool.with_room[shift], slab, link);
	return slab;
}

static bool is_full(const struct slab *slab)
{
	return !slab->released && slab->fresh_offset == HUGE_PAGE_BYTES;
}

void *buffer_take_urgent(size_t bytes)
{
	assert(bytes <= BUFFER_MAX_BYTES && pool.limit_bytes);
	unsigned int shift =
		64 - (unsigned int)__builtin_clzll(MAX(bytes, 1U << SMALLEST_SHIFT) - 1);
	struct slab *slab = LIST_FIRST(&pool.with_room[shift]);

	if (!slab && !(slab = add_slab(shift)))
		return NULL;

	void **buffer = slab->released;
	if (buffer) {
		ASAN_UNPOISON_MEMORY_REGION(buffer, sizeof(*buffer));
		slab->released = *buffer;
	} else {
		buffer = (void **)((char *)slab + slab->fresh_offset);
		slab->fresh_offset += (size_t)1 << shift;
	}
	ASAN_UNPOISON_MEMORY_REGION(buffer, bytes);
	slab->taken++;
	pool.bytes_in_use += (size_t)1 << shift;
	if (is_full(slab))
		LIST_REMOVE(slab, link);
	return buffer;
}

void *buffer_take(size_t bytes)
{
	return pool.bytes_in_use + bytes <= pool.limit_bytes ? buffer_take_urgent(bytes) : NULL;
}

void *buffer_take_spare(size_t bytes)
{
	return pool.bytes_in_use + bytes <= pool.limit_bytes / 2 ? buffer_take_urgent(bytes) : NULL;
}

void *buffer_take_overdrawn(size_t bytes)
{
	return (pool.bytes_in_use + bytes) / 2 <= pool.limit_bytes ? buffer_take_urgent(bytes)
								   : NULL;
}

static struct slab *slab_of(void *buffer)
{
	return (struct slab *)((char *)buffer - (uintptr_t)buffer % HUGE_PAGE_BYTES);
}

void buffer_set_standing(void *buffer, bool standing)
{
	size_t bytes = (size_t)1 << slab_of(buffer)->shift;

	pool.bytes_in_use += standing ? -bytes : bytes;
}

void buffer_forsake(void *buffer)
{
	buffer_set_standing(buffer, true);
}

void buffer_release(void *buffer)
{
	struct slab *slab = slab_of(buffer);

	if (is_full(slab))
		LIST_INSERT_HEAD(&pool.with_room[slab->shift], slab, link);
	ASAN_UNPOISON_MEMORY_REGION(buffer, sizeof(void *));
	*(void **)buffer = slab->released;
	ASAN_POISON_MEMORY_REGION(buffer, (size_t)1 << slab->shift);
	slab->released = buffer;
	pool.bytes_in_use -= (size_t)1 << slab->shift;
	if (--slab->taken)
		return;
	LIST_REMOVE(slab, link);
	LIST_INSERT_HEAD(&pool.empty, slab, link);
	if (!pool.trim.armed)
		timer_arm(&pool.trim, ticks_after_ms(TRIM_AFTER_MS));
}
