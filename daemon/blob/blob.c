/* The changes that can be made to a blob. Each checks, and says in records what it wants. */
#include "blob/internal.h"

#define BEGIN_CHANGE(store, error) \
	(task_lock_await(&(store)->change_lock), (struct change){store, CHANGE_RECORDS(), error})

/* Commits, unless a check has failed. */
static int end_change_await(struct change *change, int rc)
{
	if (rc == 0)
		rc = change_commit_await(change);
	task_unlock(&change->store->change_lock);
	return rc;
}

static int check_size(const struct blobstore *store, uint64_t clusters, struct error *error)
{
	uint64_t most = MIN(BLOB_MAX_CLUSTERS, INT64_MAX / store->cluster_bytes);

	if (clusters <= most)
		return 0;
	return error_set(error, -EFBIG, "the size is beyond the limit of %" PRIu64 " clusters",
			 most);
}

static int check_count(const struct blobstore *store, struct error *error)
{
	if (store->blob_count < BLOBSTORE_MAX_BLOBS && store->last_id < UINT64_MAX - 1)
		return 0;
	return error_set(error, -ENOSPC, "the store has %d blobs, which is the limit; delete one",
			 BLOBSTORE_MAX_BLOBS);
}

int blob_check_idle(const struct blob *blob, struct error *error)
{
	if (blob->busy == 0)
		return 0;
	return error_set(error, -EBUSY,
			 "%s is being inflated or decoupled; try again when that has ended",
			 blob->copying ? "it" : "a clone of it");
}

static int check_writable(const struct blob *blob, int code, struct error *error)
{
	if (blob->flags & BLOB_READ_ONLY)
		return error_set(error, code, "it is read-only; make a clone of it instead");
	return blob_check_idle(blob, error);
}

static int describe_creation(struct change *change, uint64_t id, const struct blob_options *options)
{
	const struct blob *parent = options->parent;
	uint64_t size = parent ? parent->size : options->clusters;
	int rc = check_count(change->store, change->error);

	if (rc || (rc = check_size(change->store, size, change->error)))
		return rc;
	if (options->clearing > BLOB_CLEAR_ZEROES || (parent && parent->store != change->store))
		return error_set(change->error, -EINVAL,
				 "its clearing or its parent is impossible");
	if (parent && !(parent->flags & BLOB_READ_ONLY))
		return error_set(change->error, -EINVAL,
				 "only what is read-only can be cloned; take a snapshot first");
	records_add_shape(&change->records, id,
			  (struct shape){parent ? parent->id : 0, (uint32_t)size,
					 parent ? (uint32_t)size : 0,
					 options->thick ? BLOB_THICK : 0, options->clearing});
	change->thick_size = options->thick ? size : 0;
	change->catalog_bytes = BLOB_CATALOG_BYTES;
	return change_add_attributes(change, id, NULL, options->attributes);
}

int blob_create_await(struct blobstore *store, const struct blob_options *options,
		      struct blob **blob, struct error *error)
{
	struct change change = BEGIN_CHANGE(store, error);
	uint64_t id = store->last_id + 1;
	int rc = end_change_await(&change, describe_creation(&change, id, options));

	*blob = rc ? NULL : blob_find(store, id);
	return rc;
}

int blob_set_attributes_await(struct blob *blob, const struct blob_attribute *attributes,
			      struct error *error)
{
	struct change change = BEGIN_CHANGE(blob->store, error);

	return end_change_await(&change,
				change_add_attributes(&change, blob->id, blob, attributes));
}

int blob_resize_await(struct blob *blob, uint64_t clusters, struct error *error)
{
	struct change change = BEGIN_CHANGE(blob->store, error);
	struct shape shape = blob_shape(blob);
	int rc = check_writable(blob, -EPERM, error);

	if (rc == 0)
		rc = check_size(blob->store, clusters, error);
	/* If it grows again, it must not show what its parent has there. */
	shape.size = (uint32_t)clusters;
	shape.inherited = MIN(shape.inherited, shape.size);
	records_add_shape(&change.records, blob->id, shape);
	change.subject = blob;
	change.thick_size = shape.flags & BLOB_THICK ? clusters : 0;
	return end_change_await(&change, rc);
}

int blob_set_read_only_await(struct blob *blob, struct error *error)
{
	struct change change = BEGIN_CHANGE(blob->store, error);
	struct shape shape = blob_shape(blob);

	shape.flags |= BLOB_READ_ONLY;
	records_add_shape(&change.records, blob->id, shape);
	return end_change_await(&change, 0);
}

int blob_snapshot_await(struct blob *blob, const struct blob_attribute *attributes,
			struct blob **snapshot, struct error *error)
{
	struct blobstore *store = blob->store;
	struct change change = BEGIN_CHANGE(store, error);
	uint64_t id = store->last_id + 1;
	int rc = check_writable(blob, -EINVAL, error);

	records_add_snapshot(&change.records, blob->id, id);
	change.catalog_bytes = BLOB_CATALOG_BYTES;
	if (rc == 0 && (rc = check_count(store, error)) == 0)
		rc = change_add_attributes(&change, id, NULL, attributes);
	rc = end_change_await(&change, rc);
	*snapshot = rc ? NULL : blob_find(store, id);
	return rc;
}

int blob_delete_await(struct blob *blob, struct error *error)
{
	struct change change = BEGIN_CHANGE(blob->store, error);
	const struct blob *heir = TAILQ_FIRST(&blob->children);
	int rc = blob_check_idle(blob, error);

	if (rc == 0 && heir && TAILQ_NEXT(heir, sibling))
		rc = error_set(
			error, -EPERM,
			"it has several clones; delete or decouple all but one of them first");
	records_add_deletion(&change.records, blob->id);
	return end_change_await(&change, rc);
}

static int describe_edit(struct change *change, const struct blob_edit *edit)
{
	const struct blob *blob = edit->blob;
	struct shape whole = blob_shape(blob), cut = whole;

	if ((edit->cuts || edit->deletes) &&
	    (blob->parent || !TAILQ_EMPTY(&blob->children) || (blob->flags & BLOB_READ_ONLY)))
		return error_set(change->error, -EPERM,
				 "blob %" PRIu64 " is read-only or a clone, so an edit can change "
				 "only its attributes",
				 blob->id);
	if (edit->deletes) {
		records_add_deletion(&change->records, blob->id);
		return blob_check_idle(blob, change->error);
	}
	if (edit->cuts && edit->kept_clusters < whole.size) {
		cut.size = (uint32_t)edit->kept_clusters;
		records_add_shape(&change->records, blob->id, cut);
		records_add_shape(&change->records, blob->id, whole);
	}
	return change_add_attributes(change, blob->id, blob, edit->attributes);
}

int blobs_edit_await(const struct blob_edit *edits, size_t count, struct error *error)
{
	if (count == 0)
		return 0;

	struct change change = BEGIN_CHANGE(edits->blob->store, error);
	int rc = 0;

	for (size_t i = 0; rc == 0 && i < count && !change.records.overflowed; i++) {
		bool is_stray = edits[i].blob->store != change.store || edits[i].blob->id == 0;

		for (size_t before = 0; before < i; before++)
			is_stray |= edits[before].blob == edits[i].blob;
		rc = is_stray ? error_set(error, -EINVAL,
					  "each edit must name another blob of one store")
			      : describe_edit(&change, &edits[i]);
	}
	return end_change_await(&change, rc);
}

struct clearing {
	struct blobstore *store;
	struct blob_progress *progress;
	struct error *error;
};

static int clear_here_await(void *argument)
{
	const struct clearing *clearing = argument;

	return janitor_reclaim_await(clearing->store, clearing->progress, clearing->error);
}

int blobstore_clear_released_await(struct blobstore *store, struct blob_progress *progress,
				   struct error *error)
{
	return store_run_await(store, clear_here_await, &(struct clearing){store, progress, error},
			       error);
}
