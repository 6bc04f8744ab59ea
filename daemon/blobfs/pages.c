/*
 * The cache's pages. The reactor takes no lock, so it leaves the end of a page's job to be noted by
 * whichever thread next looks at the page.
 */
#include "blobfs/internal.h"

#include <stdlib.h>

#include "core/region.h"

int cache_init(struct cache *cache, size_t bytes)
{
	size_t count = bytes / CACHE_PAGE_BYTES, buckets = 1;
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_ADAPTIVE_NP);
	pthread_mutex_init(&cache->lock, &attributes);
	pthread_cond_init(&cache->released, NULL);
	TAILQ_INIT(&cache->clean);
	TAILQ_INIT(&cache->dirty);
	while (buckets < count)
		buckets *= 2;
	cache->page_count = count;
	cache->bucket_mask = buckets - 1;
	if (!(cache->memory = region_map(count * CACHE_PAGE_BYTES)) ||
	    !(cache->buckets = calloc(buckets, sizeof(*cache->buckets))) ||
	    !(cache->pages = calloc(count, sizeof(*cache->pages))))
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		cache->pages[i].data = cache->memory + i * CACHE_PAGE_BYTES;
		TAILQ_INSERT_TAIL(&cache->clean, &cache->pages[i], in_cache);
	}
	return 0;
}

void cache_free(struct cache *cache)
{
	for (size_t i = 0; cache->pages && i < cache->page_count; i++)
		job_join(&cache->pages[i].job);
	if (cache->memory)
		region_unmap(cache->memory, cache->page_count * CACHE_PAGE_BYTES);
	free(cache->pages);
	free(cache->buckets);
	pthread_cond_destroy(&cache->released);
	pthread_mutex_destroy(&cache->lock);
}

static struct cache *cache_of(const struct page *page)
{
	return &page->file->fs->cache;
}

static struct bucket *bucket_of(const struct blobfs_file *file, uint64_t index)
{
	const struct cache *cache = &file->fs->cache;

	return &cache->buckets[(((uintptr_t)file * 0x9e3779b97f4a7c15 >> 32) + index) &
			       cache->bucket_mask];
}

struct page *page_find(const struct blobfs_file *file, uint64_t index)
{
	struct page *page;

	LIST_FOREACH(page, bucket_of(file, index), in_bucket)
		if (page->file == file && page->index == index)
			break;
	return page;
}

void page_set_dirty(struct page *page, uint32_t units)
{
	struct cache *cache = cache_of(page);

	if (units && !page->dirty) {
		TAILQ_REMOVE(&cache->clean, page, in_cache);
		TAILQ_INSERT_TAIL(&cache->dirty, page, in_cache);
		TAILQ_INSERT_TAIL(&page->file->dirty, page, in_file);
		cache->dirty_count++;
	} else if (!units && page->dirty) {
		TAILQ_REMOVE(&cache->dirty, page, in_cache);
		TAILQ_REMOVE(&page->file->dirty, page, in_file);
		TAILQ_INSERT_TAIL(&cache->clean, page, in_cache);
		cache->dirty_count--;
	}
	page->dirty = units;
}

bool page_settle(struct page *page)
{
	if (!page->moving)
		return true;
	if (job_is_running(&page->job))
		return false;
	if (page->job.status == BDEV_OK && page->job.io.op == BDEV_READ)
		page->valid |= page->moving;
	else if (page->job.status == BDEV_OK)
		page_set_dirty(page, page->dirty & ~page->moving);
	page->moving = 0;
	return true;
}

void page_move(struct page *page, enum bdev_op op, uint32_t units)
{
	assert(units && !page->moving && !page->changing);
	page->moving = units;
	job_start_units(&page->job, page->file, op, page->index * CACHE_PAGE_BYTES, units,
			page->data);
}

void page_unpin(struct cache *cache, struct page *page)
{
	if (--page->pins == 0)
		pthread_cond_broadcast(&cache->released);
}

enum bdev_status page_wait(struct page *page)
{
	struct cache *cache = cache_of(page);

	page->pins++;
	while (!page_settle(page)) {
		pthread_mutex_unlock(&cache->lock);
		job_join(&page->job);
		pthread_mutex_lock(&cache->lock);
	}
	page_unpin(cache, page);
	return page->job.status;
}

static void take_out(struct cache *cache, struct page *page)
{
	TAILQ_REMOVE(&cache->clean, page, in_cache);
	if (page->file) {
		LIST_REMOVE(page, in_bucket);
		page->file->page_count--;
	}
	page->file = NULL;
	page->valid = page->window = 0;
}

struct page *page_take(struct cache *cache)
{
	struct page *page;

	TAILQ_FOREACH(page, &cache->clean, in_cache)
		if (page->pins == 0 && page_settle(page))
			break;
	if (page)
		take_out(cache, page);
	return page;
}

void page_wait_for_one(struct cache *cache)
{
	struct page *page;

	TAILQ_FOREACH(page, &cache->clean, in_cache)
		if (page->moving)
			break;
	if (page)
		page_wait(page);
	else
		pthread_cond_wait(&cache->released, &cache->lock);
}

void page_assign(struct page *page, struct blobfs_file *file, uint64_t index)
{
	page->file = file;
	page->index = index;
	file->page_count++;
	LIST_INSERT_HEAD(bucket_of(file, index), page, in_bucket);
	TAILQ_INSERT_TAIL(&file->fs->cache.clean, page, in_cache);
}

void page_give_back(struct cache *cache, struct page *page)
{
	TAILQ_INSERT_HEAD(&cache->clean, page, in_cache);
	pthread_cond_broadcast(&cache->released);
}

void page_discard(struct page *page)
{
	struct cache *cache = cache_of(page);

	page_set_dirty(page, 0);
	take_out(cache, page);
	page_give_back(cache, page);
}

void page_note_use(struct page *page)
{
	struct cache *cache = cache_of(page);

	if (page->dirty)
		return;
	TAILQ_REMOVE(&cache->clean, page, in_cache);
	TAILQ_INSERT_TAIL(&cache->clean, page, in_cache);
}

uint32_t page_units(const struct blobfs *fs, size_t from, size_t to)
{
	return (uint32_t)((UINT64_C(1) << howmany(to, fs->unit_bytes)) -
			  (UINT64_C(1) << from / fs->unit_bytes));
}
