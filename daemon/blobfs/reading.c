/*
 * Reads. One that follows the last starts a stream, which is read ahead. A page that was read
 * ahead carries the stream on, so other reads of the file do not break it. A short read that is in
 * no stream goes around the cache, since an engine has a cache of its own for those.
 */
#include "blobfs/internal.h"

#include <string.h>

enum { FIRST_WINDOW = 2, LAST_WINDOW = 16 };

static uint32_t units_in_file(const struct blobfs_file *file, uint64_t index)
{
	return page_units(file->fs, 0,
			  MIN(file->size - index * CACHE_PAGE_BYTES, CACHE_PAGE_BYTES));
}

static size_t widest_window(const struct cache *cache)
{
	return MIN(LAST_WINDOW, cache->page_count / 8);
}

/* Waits for nothing, so it leaves out what it has no page for. */
static void fetch(struct blobfs_file *file, uint64_t first, uint64_t count, unsigned int window)
{
	struct cache *cache = &file->fs->cache;
	uint64_t end = first + MIN(count, widest_window(cache));
	struct page *page;

	for (uint64_t index = first; index < end && index * CACHE_PAGE_BYTES < file->size;
	     index++) {
		if (page_find(file, index))
			continue;
		if (!(page = page_take(cache)))
			return;
		page_assign(page, file, index);
		page->window = window;
		page_move(page, BDEV_READ, units_in_file(file, index));
	}
}

static struct page *find_or_add(struct blobfs_file *file, uint64_t index)
{
	struct cache *cache = &file->fs->cache;
	struct page *page;

	while (!(page = page_find(file, index))) {
		if ((page = page_take(cache)))
			page_assign(page, file, index);
		else
			page_wait_for_one(cache);
	}
	return page;
}

/* It is pinned. A failure of another thread's job, or of reading ahead, is not this read's. */
static enum bdev_status make_valid(struct page *page, uint32_t needed)
{
	if ((page->valid & needed) != needed)
		page_wait(page);
	if ((page->valid & needed) == needed)
		return BDEV_OK;
	page_move(page, BDEV_READ, units_in_file(page->file, page->index) & ~page->valid);
	page_wait(page);
	if ((page->valid & needed) == needed)
		return BDEV_OK;
	/* What could not be read may lie beside what is wanted. */
	page_move(page, BDEV_READ, needed & ~page->valid);

	enum bdev_status status = page_wait(page);
	return (page->valid & needed) == needed ? BDEV_OK
	       : status == BDEV_OK		? BDEV_FAILED
						: status;
}

static enum bdev_status read_through(struct blobfs_file *file, uint64_t offset, char *data,
				     size_t bytes)
{
	struct cache *cache = &file->fs->cache;
	size_t from = offset % CACHE_PAGE_BYTES;
	struct page *page = find_or_add(file, offset / CACHE_PAGE_BYTES);
	unsigned int window = page->window;

	page->pins++;
	page->window = 0;
	page_note_use(page);
	/* A random read that happens on such a page seldom starts at its start. */
	if (window && from == 0)
		fetch(file, page->index + 1, window, MIN(2 * window, LAST_WINDOW));

	enum bdev_status status = make_valid(page, page_units(file->fs, from, from + bytes));
	if (status == BDEV_OK) {
		pthread_mutex_unlock(&cache->lock);
		memcpy(data, page->data + from, bytes);
		pthread_mutex_lock(&cache->lock);
	}
	page_unpin(cache, page);
	return status;
}

static enum bdev_status read_around(struct blobfs_file *file, uint64_t offset, char *data,
				    size_t bytes)
{
	struct cache *cache = &file->fs->cache;
	size_t skipped = offset % file->fs->block_size;
	struct page *page;

	while (!(page = page_take(cache)))
		page_wait_for_one(cache);
	pthread_mutex_unlock(&cache->lock);

	enum bdev_status status =
		job_run(file, BDEV_READ, offset - skipped,
			roundup(skipped + bytes, file->fs->block_size), page->data);
	if (status == BDEV_OK)
		memcpy(data, page->data + skipped, bytes);
	pthread_mutex_lock(&cache->lock);
	page_give_back(cache, page);
	return status;
}

enum bdev_status cache_read(struct blobfs_file *file, uint64_t offset, char *data, size_t bytes)
{
	struct cache *cache = &file->fs->cache;
	uint64_t end = offset + bytes, last = (end - 1) / CACHE_PAGE_BYTES;
	enum bdev_status status = BDEV_OK;

	pthread_mutex_lock(&cache->lock);

	bool follows = offset == file->next_read;
	file->next_read = end;
	if (!follows && offset % file->fs->block_size + bytes <= CACHE_PAGE_BYTES &&
	    !page_find(file, offset / CACHE_PAGE_BYTES) && !page_find(file, last)) {
		status = read_around(file, offset, data, bytes);
		offset = end;
	}
	for (size_t piece; status == BDEV_OK && offset < end; offset += piece, data += piece) {
		uint64_t index = offset / CACHE_PAGE_BYTES;

		piece = MIN(end - offset, CACHE_PAGE_BYTES - offset % CACHE_PAGE_BYTES);
		fetch(file, index, last + 1 - index + follows, follows ? FIRST_WINDOW : 0);
		status = read_through(file, offset, data, piece);
	}
	pthread_mutex_unlock(&cache->lock);
	return status;
}
