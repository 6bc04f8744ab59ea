/*
 * Writes. A page is written back when a write reaches its end, when too many are dirty, or at a
 * sync. It stays dirty until the device has taken it. Half of the cache at most is dirty, so reads
 * go on however long the device refuses writes.
 */
#include "blobfs/internal.h"

#include <string.h>

/* A writer runs no further ahead of the device, so that others' I/O meets no long queue. */
enum { PAGES_BEHIND = 16 };

/* Unless it fails, the page is clean, or another thread has it. */
static enum bdev_status clean(struct page *page)
{
	page_wait(page);
	if (!page->dirty || page->changing || page->file->frozen)
		return BDEV_OK;
	page_move(page, BDEV_WRITE, page->dirty);
	return page_wait(page);
}

/* A page that cannot be written goes to the back, and fails the caller only if all others do. */
static enum bdev_status make_room_for_dirt(struct cache *cache)
{
	for (size_t failures = 0; cache->dirty_count >= cache->page_count / 2;) {
		struct page *page;

		TAILQ_FOREACH(page, &cache->dirty, in_cache)
			if (!page->changing && !page->file->frozen)
				break;
		if (!page) {
			pthread_cond_wait(&cache->released, &cache->lock);
			continue;
		}

		enum bdev_status status = clean(page);
		if (status != BDEV_OK && page->dirty) {
			TAILQ_REMOVE(&cache->dirty, page, in_cache);
			TAILQ_INSERT_TAIL(&cache->dirty, page, in_cache);
		}
		failures = status == BDEV_OK ? 0 : failures + 1;
		if (failures && failures >= cache->dirty_count)
			return status;
	}
	return BDEV_OK;
}

/* The units that the range covers only in part. */
static uint32_t edges_of(const struct blobfs *fs, size_t from, size_t to)
{
	return (from % fs->unit_bytes ? page_units(fs, from, from + 1) : 0) |
	       (to % fs->unit_bytes ? page_units(fs, to - 1, to) : 0);
}

static uint32_t units_below_size(const struct blobfs_file *file, uint64_t index, uint64_t size)
{
	uint64_t start = index * CACHE_PAGE_BYTES;

	return size > start ? page_units(file->fs, 0, MIN(size - start, CACHE_PAGE_BYTES)) : 0;
}

/* Any wait may change everything, so each is followed by a fresh look. */
static enum bdev_status find_page_to_change(struct blobfs_file *file, uint64_t index,
					    uint32_t edges, struct page **found)
{
	struct cache *cache = &file->fs->cache;
	uint32_t kept = edges & units_below_size(file, index, file->size);
	enum bdev_status status = BDEV_OK;

	while (status == BDEV_OK) {
		struct page *page = page_find(file, index);

		if (page && !page_settle(page)) {
			page_wait(page);
		} else if ((!page || !page->dirty) && cache->dirty_count >= cache->page_count / 2) {
			status = make_room_for_dirt(cache);
		} else if (!page && (page = page_take(cache))) {
			page_assign(page, file, index);
		} else if (!page) {
			page_wait_for_one(cache);
		} else if (kept & ~page->valid) {
			page_move(page, BDEV_READ, kept & ~page->valid);
			status = page_wait(page);
		} else {
			*found = page;
			break;
		}
	}
	return status;
}

static enum bdev_status keep_pace(const struct blobfs_file *file, uint64_t index)
{
	struct page *behind = index >= PAGES_BEHIND ? page_find(file, index - PAGES_BEHIND) : NULL;

	return behind && behind->dirty ? clean(behind) : BDEV_OK;
}

/* So it is the write that finds the store full, and not a sync that nobody may be watching. */
static enum bdev_status allocate(struct blobfs_file *file, uint64_t offset, size_t bytes)
{
	if (LIKELY(offset >= file->allocated_from && offset + bytes <= file->allocated_to))
		return BDEV_OK;

	uint64_t cluster = file->fs->cluster_bytes;
	uint64_t from = offset - offset % cluster, to = roundup(offset + bytes, cluster);
	enum bdev_status status = job_allocate(file, from, to - from);
	bool adjoins = from <= file->allocated_to && to >= file->allocated_from;

	if (status == BDEV_OK) {
		file->allocated_from = adjoins ? MIN(from, file->allocated_from) : from;
		file->allocated_to = adjoins ? MAX(to, file->allocated_to) : to;
	}
	return status;
}

enum bdev_status cache_write(struct blobfs_file *file, uint64_t offset, const char *data,
			     size_t bytes)
{
	struct cache *cache = &file->fs->cache;
	size_t from = offset % CACHE_PAGE_BYTES, to = from + bytes, unit = file->fs->unit_bytes;
	uint32_t units = page_units(file->fs, from, to), edges = edges_of(file->fs, from, to);
	uint64_t index = offset / CACHE_PAGE_BYTES;
	enum bdev_status status = allocate(file, offset, bytes);
	struct page *page = NULL;

	if (status != BDEV_OK)
		return status;
	pthread_mutex_lock(&cache->lock);
	if ((from == 0 && (status = keep_pace(file, index)) != BDEV_OK) ||
	    (status = find_page_to_change(file, index, edges, &page)) != BDEV_OK) {
		pthread_mutex_unlock(&cache->lock);
		return status;
	}

	uint32_t blank = edges & ~page->valid;
	page->pins++;
	page->changing = true;
	page->window = 0;
	page->valid |= units;
	page_set_dirty(page, page->dirty | units);
	pthread_mutex_unlock(&cache->lock);

	for (; blank; blank &= blank - 1)
		memset(page->data + (size_t)__builtin_ctz(blank) * unit, 0, unit);
	memcpy(page->data + from, data, bytes);

	pthread_mutex_lock(&cache->lock);
	page->changing = false;
	if (to == CACHE_PAGE_BYTES)
		page_move(page, BDEV_WRITE, page->dirty);
	page_unpin(cache, page);
	pthread_mutex_unlock(&cache->lock);
	return BDEV_OK;
}

enum bdev_status cache_write_back(struct blobfs_file *file)
{
	struct cache *cache = &file->fs->cache;
	enum bdev_status status = BDEV_OK;
	struct page *page, *next;

	pthread_mutex_lock(&cache->lock);
	TAILQ_FOREACH_SAFE(page, &file->dirty, in_file, next)
		if (page_settle(page) && page->dirty)
			page_move(page, BDEV_WRITE, page->dirty);
	while (status == BDEV_OK && (page = TAILQ_FIRST(&file->dirty))) {
		status = clean(page);
		/* The job that failed may have been a reader's, after this one's. */
		status = page->dirty ? status : BDEV_OK;
	}
	pthread_mutex_unlock(&cache->lock);
	return status;
}

void cache_freeze(struct blobfs_file *file)
{
	struct cache *cache = &file->fs->cache;

	pthread_mutex_lock(&cache->lock);
	file->frozen = true;
	for (size_t i = 0; file->page_count && i < cache->page_count; i++)
		if (cache->pages[i].file == file)
			page_wait(&cache->pages[i]);
	pthread_mutex_unlock(&cache->lock);
}

void cache_thaw(struct blobfs_file *file, uint64_t size)
{
	struct cache *cache = &file->fs->cache;

	pthread_mutex_lock(&cache->lock);
	for (size_t i = 0; file->page_count && i < cache->page_count; i++) {
		struct page *page = &cache->pages[i];

		while (page->file == file && page->pins)
			pthread_cond_wait(&cache->released, &cache->lock);
		if (page->file != file)
			continue;

		uint32_t kept = units_below_size(file, page->index, size);
		page->valid &= kept;
		page_set_dirty(page, page->dirty & kept);
		if (!kept)
			page_discard(page);
	}
	file->frozen = false;
	pthread_cond_broadcast(&cache->released);
	pthread_mutex_unlock(&cache->lock);
}
