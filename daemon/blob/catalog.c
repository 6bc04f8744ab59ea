/* The blobs of a store, as they are in memory. */
#include "blob/internal.h"

#include <stdlib.h>
#include <string.h>

static int compare_ids(const struct blob *a, const struct blob *b)
{
	return (a->id > b->id) - (a->id < b->id);
}

RB_GENERATE_INTERNAL(blob_tree, blob, node, compare_ids, __attribute__((unused)) static)

void blob_init(struct blob *blob, struct blobstore *store, uint64_t id)
{
	*blob = (struct blob){.store = store, .id = id};
	TAILQ_INIT(&blob->children);
	STAILQ_INIT(&blob->attributes);
}

struct blob *blob_add(struct blobstore *store, uint64_t id)
{
	struct blob *blob = malloc(sizeof(*blob));

	if (!blob)
		return NULL;
	blob_init(blob, store, id);
	RB_INSERT(blob_tree, &store->blobs, blob);
	store->blob_count++;
	store->last_id = MAX(store->last_id, id);
	store->catalog_bytes += BLOB_CATALOG_BYTES;
	return blob;
}

static void drop_attribute(struct blob *blob, struct attribute *attribute)
{
	blob->store->catalog_bytes -=
		attribute_record_bytes(strlen(attribute->name), attribute->length);
	STAILQ_REMOVE(&blob->attributes, attribute, attribute, link);
	free(attribute);
}

static void empty(struct blob *blob)
{
	while (!STAILQ_EMPTY(&blob->attributes))
		drop_attribute(blob, STAILQ_FIRST(&blob->attributes));
	map_free(&blob->map);
	blob->map = (struct map){.table = NULL};
}

/* No reactor may still be looking at it. */
void blob_remove(struct blob *blob)
{
	struct blobstore *store = blob->store;

	empty(blob);
	blob->flags = 0;
	blob_recharge(blob);
	RB_REMOVE(blob_tree, &store->blobs, blob);
	store->blob_count--;
	store->catalog_bytes -= BLOB_CATALOG_BYTES;
	free(blob);
}

void catalog_free(struct blobstore *store)
{
	struct blob *blob, *next;

	RB_FOREACH_SAFE(blob, blob_tree, &store->blobs, next)
		blob_remove(blob);
	empty(&store->label);
}

void blob_set_parent(struct blob *blob, struct blob *parent, uint32_t inherited)
{
	struct blob *former = blob->parent;

	blob->inherited = inherited;
	blob->parent = parent;
	if (former && former != parent)
		TAILQ_REMOVE(&former->children, blob, sibling);
	if (parent && former != parent)
		TAILQ_INSERT_TAIL(&parent->children, blob, sibling);
}

struct shape blob_shape(const struct blob *blob)
{
	const struct blob *parent = blob->parent;

	return (struct shape){parent ? parent->id : 0, blob->size, blob->inherited, blob->flags,
			      blob->clearing};
}

void blob_recharge(struct blob *blob)
{
	struct space *space = &blob->store->space;
	uint32_t charge =
		(blob->flags & BLOB_THICK) || blob->reserved ? blob->size : blob->map.clusters;

	space->charged += (uint64_t)charge - blob->charge;
	space->mapped += (uint64_t)blob->map.clusters - blob->counted_clusters;
	space->markers += (uint64_t)blob->map.markers - blob->counted_markers;
	blob->charge = charge;
	blob->counted_clusters = blob->map.clusters;
	blob->counted_markers = blob->map.markers;
}

static struct attribute *find_attribute(const struct blob *blob, const char *name)
{
	struct attribute *attribute;

	STAILQ_FOREACH(attribute, &blob->attributes, link)
		if (strcmp(attribute->name, name) == 0)
			break;
	return attribute;
}

int blob_put_attribute(struct blob *blob, const struct blob_attribute *wanted)
{
	struct attribute *former = find_attribute(blob, wanted->name);
	size_t name_length = strlen(wanted->name);

	if (wanted->value) {
		struct attribute *attribute =
			calloc(1, sizeof(*attribute) + name_length + wanted->length + 2);

		if (!attribute)
			return -ENOMEM;
		attribute->value = stpcpy(attribute->name, wanted->name) + 1;
		attribute->length = wanted->length;
		memcpy(attribute->value, wanted->value, wanted->length);
		STAILQ_INSERT_TAIL(&blob->attributes, attribute, link);
		blob->store->catalog_bytes += attribute_record_bytes(name_length, wanted->length);
	}
	if (former)
		drop_attribute(blob, former);
	return 0;
}

size_t blob_attribute_count(const struct blob *blob)
{
	const struct attribute *attribute;
	size_t count = 0;

	STAILQ_FOREACH(attribute, &blob->attributes, link)
		count++;
	return count;
}

const void *blob_attribute(const struct blob *blob, const char *name, size_t *length)
{
	const struct attribute *attribute = find_attribute(blob, name);

	if (attribute && length)
		*length = attribute->length;
	return attribute ? attribute->value : NULL;
}

const char *blob_next_attribute(const struct blob *blob, const char *name)
{
	const struct attribute *before = name ? find_attribute(blob, name) : NULL;
	const struct attribute *attribute = before ? STAILQ_NEXT(before, link)
					    : name ? NULL
						   : STAILQ_FIRST(&blob->attributes);

	return attribute ? attribute->name : NULL;
}

struct blob *blob_find(struct blobstore *store, uint64_t id)
{
	struct blob *blob = RB_ROOT(&store->blobs);

	while (blob && blob->id != id)
		blob = id < blob->id ? RB_LEFT(blob, node) : RB_RIGHT(blob, node);
	return blob;
}

struct blob *blob_next(struct blobstore *store, struct blob *blob)
{
	return blob ? RB_NEXT(blob_tree, &store->blobs, blob) : RB_MIN(blob_tree, &store->blobs);
}

struct blob *blob_next_child(const struct blob *parent, const struct blob *child)
{
	return child ? TAILQ_NEXT(child, sibling) : TAILQ_FIRST(&parent->children);
}

struct blob_info blob_info(const struct blob *blob)
{
	return (struct blob_info){
		.id = blob->id,
		.clusters = blob->size,
		.allocated_clusters = blob->charge,
		.parent = blob->parent,
		.clearing = blob->clearing,
		.thick = blob->flags & BLOB_THICK,
		.read_only = blob->flags & BLOB_READ_ONLY,
		.snapshot = (blob->flags & BLOB_SNAPSHOT) || !TAILQ_EMPTY(&blob->children),
	};
}

uint64_t blob_extent_await(const struct blob *blob)
{
	struct mapping mapping;
	uint64_t extent = 0;

	for (size_t cursor = 0; map_next_await(&blob->map, &cursor, &mapping);)
		extent = MAX(extent, mapping.logical + UINT64_C(1));
	return extent;
}

struct reactor *blobstore_home(const struct blobstore *store)
{
	return store->owner;
}

void **blob_context(struct blob *blob)
{
	return &blob->context;
}

struct blob *blobstore_label(struct blobstore *store)
{
	return &store->label;
}

struct blobstore_info blobstore_info(const struct blobstore *store)
{
	uint64_t data_clusters = store->space.cluster_count - store->space.metadata_clusters;
	uint64_t charged = store->space.charged;

	return (struct blobstore_info){
		.uuid = store->uuid,
		.block_size = store->block_size,
		.cluster_bytes = store->cluster_bytes,
		.data_clusters = data_clusters,
		.free_clusters = data_clusters - MIN(charged, data_clusters),
		.blob_count = store->blob_count,
		.writable = store->writable,
		.copy_damaged = store->ledger.copy_damaged,
	};
}
