/*
 * A blobstore divides a bdev into clusters, and gives them to blobs as they are written. A blob is
 * a run of blocks with named attributes. It reads as zeroes, or as its parent, where it has not
 * been written.
 *
 * All of this belongs to the control thread; blob/io.h has the I/O. A change is atomic, and is on
 * the media when its function returns. Changes of one store take turns.
 */
#pragma once

#include "bdev/bdev.h"

enum {
	BLOBSTORE_DEFAULT_CLUSTER_BYTES = 4 * MIB,
	BLOBSTORE_MAX_CLUSTER_BYTES = 1024 * MIB,
	BLOBSTORE_MAX_CLUSTERS = 1 << 26,
	BLOBSTORE_MAX_BLOBS = 1 << 22,
	/* As much of a device as blobstore_is_in() needs. */
	BLOBSTORE_HEAD_BYTES = 132 * KIB,
	BLOB_MAX_ATTRIBUTES = 64,
	BLOB_MAX_NAME_BYTES = 255,
	BLOB_MAX_VALUE_BYTES = 4096,
};

#define BLOB_MAX_CLUSTERS (UINT32_MAX - 1)

struct blobstore;
struct blob;

/* What is done to clusters that are given back. Whichever it is, no other blob sees their data. */
enum blob_clearing { BLOB_CLEAR_UNMAP, BLOB_CLEAR_NONE, BLOB_CLEAR_ZEROES };

/* A list of these ends with a NULL name, and may itself be NULL. A NULL value removes. */
struct blob_attribute {
	const char *name;
	const void *value;
	size_t length;
};

/* Optional wherever it is taken. Any thread may read it, and may cancel. */
struct blob_progress {
	_Atomic uint64_t done_bytes;
	_Atomic uint64_t total_bytes;
	atomic_bool cancelled;
};

struct blobstore_options {
	uint32_t cluster_bytes;
	enum blob_clearing clearing; /* of the whole device, now and when the store is destroyed */
	const struct blob_attribute *attributes;
};

struct blobstore_info {
	struct uuid uuid;
	uint32_t block_size;
	uint32_t cluster_bytes;
	uint64_t data_clusters;
	uint64_t free_clusters;
	size_t blob_count;
	bool writable;
	bool copy_damaged; /* one copy of some metadata is; the next change writes it anew */
};

/* Whether the first bytes of a device are those of a store, damaged or not. */
bool blobstore_is_in(const void *head, size_t bytes);

/* The checks of blobstore_format_await(), for a caller that must first clear the way. */
int blobstore_check_options(struct bdev *bdev, const struct blobstore_options *options,
			    struct error *error);

/* The caller holds the device's claim from either of these until the store is closed. */
int blobstore_format_await(struct bdev *bdev, const struct blobstore_options *options,
			   struct blob_progress *progress, struct blobstore **store,
			   struct error *error);
/* Writes nothing. -EILSEQ means that there is no store, and -EUCLEAN that it is damaged. */
int blobstore_open_await(struct bdev *bdev, bool writable, struct blobstore **store,
			 struct error *error);
/* No I/O or change may be under way. Each frees the store, whatever it returns. */
int blobstore_close_await(struct blobstore *store, struct error *error);
/* `*erased` says that the store is gone, though its data may not all be cleared. */
int blobstore_destroy_await(struct blobstore *store, struct blob_progress *progress, bool *erased,
			    struct error *error);
/* Whether the store has waited so long for I/O of its own, with none ending. */
bool blobstore_is_stalled(const struct blobstore *store, unsigned int milliseconds);
/* For a device that has stalled: aborts its I/O, and fails all that the store would do itself. */
void blobstore_give_up(struct blobstore *store);

/*
 * A store that is not writable may be one that another process is changing. These read what has
 * been changed since; nothing else may use the store meanwhile, and deleted blobs are freed. After
 * any failure it can only be closed. -ESTALE means that it has fallen too far behind.
 */
int blobstore_catch_up_await(struct blobstore *store, struct error *error);
/* Catches up and becomes writable. The other process must have stopped. */
int blobstore_take_over_await(struct blobstore *store, struct error *error);

/* Has the roots vouch for all changes, so that whoever takes over need not write a checkpoint. */
int blobstore_seal_await(struct blobstore *store, struct error *error);

/* Puts all completed writes of every blob on the media. */
int blobstore_flush_await(struct blobstore *store, struct error *error);
/* Takes up what the device has gained. */
int blobstore_grow_await(struct blobstore *store, struct error *error);
/* Reads all metadata again, and compares it with what is in use. Damage gives -EUCLEAN. */
int blobstore_check_await(struct blobstore *store, struct error *error);

struct blobstore_info blobstore_info(const struct blobstore *store);
/* I/O that needs a new cluster is quickest on this reactor. */
struct reactor *blobstore_home(const struct blobstore *store);
/* Stands for the store itself in the functions of attributes, and in no other. */
struct blob *blobstore_label(struct blobstore *store);

struct blob_options {
	uint64_t clusters;   /* for a clone, its parent's size is taken */
	struct blob *parent; /* a read-only blob to clone */
	bool thick;	     /* room is reserved for all of it */
	enum blob_clearing clearing;
	const struct blob_attribute *attributes;
};

struct blob_info {
	uint64_t id; /* never used again in its store */
	uint64_t clusters;
	uint64_t allocated_clusters; /* its own and its reserved ones, without its parent's */
	struct blob *parent;
	enum blob_clearing clearing;
	bool thick;
	bool read_only;
	bool snapshot;
};

int blob_create_await(struct blobstore *store, const struct blob_options *options,
		      struct blob **blob, struct error *error);
int blob_set_attributes_await(struct blob *blob, const struct blob_attribute *attributes,
			      struct error *error);

/* The next four need the blob to have no I/O in flight, unless it is only to grow. */
int blob_resize_await(struct blob *blob, uint64_t clusters, struct error *error);
int blob_set_read_only_await(struct blob *blob, struct error *error);
/* The snapshot takes the blob's clusters and reservation, and becomes its parent. */
int blob_snapshot_await(struct blob *blob, const struct blob_attribute *attributes,
			struct blob **snapshot, struct error *error);
/* A blob with one child leaves its clusters to it, and one with more is refused. */
int blob_delete_await(struct blob *blob, struct error *error);

struct blob_edit {
	struct blob *blob;
	const struct blob_attribute *attributes;
	bool cuts; /* it keeps its size, but reads as zeroes beyond `kept_clusters` */
	uint64_t kept_clusters;
	bool deletes;
};

/*
 * Makes all of the edits in one change. Each names another blob of one store, which has neither a
 * parent nor a child if it is cut or deleted. No I/O may be in flight to what goes.
 */
int blobs_edit_await(const struct blob_edit *edits, size_t count, struct error *error);

/* What a delete or a resize has given back is cleared when it is needed, or now by this. */
int blobstore_clear_released_await(struct blobstore *store, struct blob_progress *progress,
				   struct error *error);

/*
 * Both copy while I/O and other changes go on. If they fail, the blob keeps its parent and the
 * copies so far. The first leaves it thick with no parent, and the second with its parent's parent.
 */
int blob_inflate_await(struct blob *blob, struct blob_progress *progress, struct error *error);
int blob_decouple_await(struct blob *blob, struct blob_progress *progress, struct error *error);

struct blob *blob_find(struct blobstore *store, uint64_t id);
/* In order of creation. Give NULL for the first. */
struct blob *blob_next(struct blobstore *store, struct blob *blob);
struct blob *blob_next_child(const struct blob *parent, const struct blob *child);
struct blob_info blob_info(const struct blob *blob);
/* How many clusters from its start take in all that it has itself. It must have no I/O. */
uint64_t blob_extent_await(const struct blob *blob);
/* NULL if it has none of that name. A zero byte follows the value, which lasts until a change. */
const void *blob_attribute(const struct blob *blob, const char *name, size_t *length);
/* Give NULL for the first. */
const char *blob_next_attribute(const struct blob *blob, const char *name);
/* A place for the caller's own pointer. */
void **blob_context(struct blob *blob);
