/* The files by name: hashed, so that a look-up takes no longer among many, and in order to list. */
#include "blobfs/internal.h"

#include <isa-l/crc.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_BUCKETS = 64 };

static uint32_t hash_of(const char *name)
{
	return crc32_iscsi((unsigned char *)name, (int)strnlen(name, BLOBFS_MAX_NAME_BYTES), 0);
}

static struct blobfs_file **bucket_of(const struct names *names, uint32_t hash)
{
	return &names->buckets[hash & (names->bucket_count - 1)];
}

static struct blobfs_file *file_of(struct name_entry *entry)
{
	return entry ? CONTAINER_OF(entry, struct blobfs_file, in_order) : NULL;
}

struct blobfs_file *names_from(struct names *names, const char *name)
{
	return file_of(name_map_from(&names->in_order, name));
}

struct blobfs_file *names_next(struct blobfs_file *file)
{
	return file_of(name_map_next(&file->in_order));
}

struct blobfs_file *names_find(const struct names *names, const char *name)
{
	uint32_t hash = hash_of(name);
	struct blobfs_file *file = *bucket_of(names, hash);

	while (file && (file->hash != hash || strcmp(file->name, name) != 0))
		file = file->next_in_bucket;
	return file;
}

static void put_in_bucket(struct names *names, struct blobfs_file *file)
{
	struct blobfs_file **bucket = bucket_of(names, file->hash);

	file->next_in_bucket = *bucket;
	*bucket = file;
}

/* Without memory the chains get longer, so adding never fails. */
static int rehash(struct names *names, size_t bucket_count)
{
	struct blobfs_file **buckets = calloc(bucket_count, sizeof(struct blobfs_file *));

	if (!buckets)
		return -ENOMEM;
	free(names->buckets);
	names->buckets = buckets;
	names->bucket_count = bucket_count;
	for (struct blobfs_file *file = names_from(names, ""); file; file = names_next(file))
		put_in_bucket(names, file);
	return 0;
}

void names_add(struct names *names, struct blobfs_file *file)
{
	if (++names->count > names->bucket_count / 2)
		rehash(names, 2 * names->bucket_count);
	file->hash = hash_of(file->name);
	put_in_bucket(names, file);
	name_map_add(&names->in_order, &file->in_order, file->name);
}

void names_remove(struct names *names, struct blobfs_file *file)
{
	struct blobfs_file **link = bucket_of(names, file->hash);

	while (*link != file)
		link = &(*link)->next_in_bucket;
	*link = file->next_in_bucket;
	name_map_remove(&names->in_order, &file->in_order);
	names->count--;
}

int names_init(struct names *names)
{
	pthread_mutex_init(&names->lock, NULL);
	return rehash(names, FIRST_BUCKETS);
}

void names_free(struct names *names)
{
	for (struct blobfs_file *file; (file = file_of(RB_ROOT(&names->in_order)));) {
		name_map_remove(&names->in_order, &file->in_order);
		file_free(file);
	}
	free(names->buckets);
	pthread_mutex_destroy(&names->lock);
}
