/*
 * Who owns what:
 *
 * - One reactor, the owner, has the ledger, the clusters' states and the maps.
 * - The control thread has the catalog: the blobs, their shapes and their attributes. It changes
 *   them only while it has the ledger's lock, so whoever has that lock may read them.
 * - Any reactor reads a blob's map and its atomic members, within one turn.
 */
#pragma once

#include "blob/blobstore.h"
#include "blob/io.h"
#include "blob/map.h"

struct attribute {
	STAILQ_ENTRY(attribute) link;
	size_t length;
	char *value;
	char name[];
};

struct blob {
	struct blobstore *store;
	struct map map;
	/* Written in this order and read in the reverse, so that no reader skips a cluster. */
	_Atomic uint32_t inherited;
	struct blob *_Atomic parent;
	_Atomic uint32_t size;
	_Atomic uint32_t flags;
	uint64_t id;
	enum blob_clearing clearing;

	/* Its part of the store's totals. */
	_Atomic uint32_t charge;
	uint32_t counted_clusters;
	uint32_t counted_markers;
	bool reserved; /* it is being made thick */

	RB_ENTRY(blob) node;
	TAILQ_HEAD(, blob) children;
	TAILQ_ENTRY(blob) sibling;
	STAILQ_HEAD(, attribute) attributes;
	unsigned int busy; /* copies that are being made into it, or from it */
	bool copying;
	void *context;
};

struct shape {
	uint64_t parent;
	uint32_t size;
	uint32_t inherited;
	uint32_t flags;
	enum blob_clearing clearing;
};

struct region {
	uint32_t first;
	uint32_t count;
};

struct regions {
	unsigned int count;
	struct region items[REGIONS_MAX];
};

/* See struct disk_root. */
struct root {
	struct uuid uuid;
	uint64_t sequence;
	uint32_t block_size;
	uint32_t page_bytes;
	uint32_t cluster_bytes;
	uint64_t generation;
	uint64_t salt;
	uint64_t session;
	uint64_t checkpoint_length;
	uint64_t sealed_length;
	uint64_t previous_length;
	bool is_too_new_to_write;
	struct regions regions;
};

struct ledger {
	struct task_lock lock;
	struct root root;
	unsigned int first_root; /* the one that can best be lost */
	uint64_t length;
	uint64_t durable_length;
	uint64_t slots_to_walk; /* in replaying the deletes and shrinks since the checkpoint */
	/* The second copy is written late, to keep it off the path of a first write. */
	uint64_t mirrored_length;
	char *tail;
	bool roots_stale;
	bool area_unsettled; /* the roots on the device may name either area */
	bool lacks_mirror;
	bool changed;
	atomic_bool copy_damaged;
	atomic_bool unsynced;
};

enum cluster_state {
	CLUSTER_DIRTY, /* free, and may hold anything; all free clusters start so */
	CLUSTER_CLEAN, /* free, and zeroes on the media */
	CLUSTER_TAKEN, /* being zeroed, filled or mapped */
	CLUSTER_USED,
	/* Each of these is three states, one for each enum blob_clearing. */
	CLUSTER_RELEASED,
	CLUSTER_DOOMED = CLUSTER_RELEASED + 3, /* nothing can reach it any more */
	CLUSTER_STATES = CLUSTER_DOOMED + 3,
};

struct space {
	uint8_t *states;
	uint32_t counts[CLUSTER_STATES];
	uint32_t cursors[CLUSTER_STATES];
	struct regions regions;
	_Atomic uint32_t cluster_count;
	_Atomic uint32_t metadata_clusters;
	_Atomic uint64_t charged;
	uint64_t mapped;
	uint64_t markers;
};

struct janitor {
	struct event has_work;
	struct task_lock reclaiming;
	bool reclaim_wanted;
	bool zeroing_wanted;
	uint32_t zeroing_batch;
};

TAILQ_HEAD(request_list, blob_request);

enum request_kind {
	REQUEST_OWN,  /* give the blob a cluster of its own at `first` */
	REQUEST_PIN,  /* make `first` independent of the parent */
	REQUEST_DROP, /* make `count` clusters read as zeroes; leaves in it how many do */
	REQUEST_SYNC,
};

struct blob_copy {
	LIST_ENTRY(blob_copy) link;
	struct blob_request *request;
	uint32_t source; /* CLUSTER_NONE once that has been given back */
	uint32_t target;
	bool target_is_clean;
	int result;
};

struct mapper {
	struct event has_work;
	struct request_list queue;
	struct request_list stalled;
	LIST_HEAD(, blob_copy) copies;
	unsigned int copy_count;
};

/* What a parent shows at one place. */
struct lookup {
	uint64_t parent;
	uint32_t logical;
	uint32_t cluster;
};

/* One reactor's share of a store. */
struct lane {
	_Alignas(CACHE_LINE_BYTES) unsigned int in_flight[2];
	uint8_t side;
	struct task *draining; /* waits for the other side */
	struct lookup *lookups;
	uint64_t lineage;
};

struct transfer {
	struct bdev_io io;
	struct iovec data;
	const char *purpose;
	struct task *task;
	enum bdev_status status;
};

struct blobstore {
	/* Fixed once it is open. */
	struct bdev *bdev;
	struct reactor *owner;
	struct uuid uuid;
	uint32_t block_size;
	uint32_t cluster_bytes;
	uint32_t cluster_blocks;
	uint32_t device_blocks; /* in one of its own */
	size_t lookup_count;
	struct lane *lanes;
	bool writable;
	_Atomic uint64_t lineage; /* changes when what is in the lanes' lookups may be wrong */

	/* The catalog. */
	_Alignas(CACHE_LINE_BYTES) struct task_lock change_lock;
	RB_HEAD(blob_tree, blob) blobs;
	struct blob label;
	size_t blob_count;
	uint64_t last_id;
	uint64_t catalog_bytes;
	enum blob_clearing clearing;

	/* The owner's. */
	struct ledger ledger;
	struct task_lock draining;
	struct space space;
	struct janitor janitor;
	struct mapper mapper;
	struct blobstore *image; /* while it is being checked */
	unsigned int task_count;
	struct event task_ended;
	unsigned int transfers_pending;
	_Atomic uint64_t silent_since; /* 0 while none is pending */
	bool closing;
	bool given_up;
	bool out_of_step; /* a change is on the device but not in memory */
};

/* device.c: the owner's own I/O. Offsets and lengths are in bytes. */
int device_transfer_await(struct blobstore *store, enum bdev_op op, uint64_t offset, uint64_t bytes,
			  void *data, const char *purpose, struct error *error);
int device_flush_await(struct blobstore *store, const char *purpose, struct error *error);
/* Does nothing for BLOB_CLEAR_NONE. */
int device_clear_await(struct blobstore *store, enum blob_clearing clearing, uint64_t offset,
		       uint64_t bytes, struct blob_progress *progress, struct error *error);
bool device_clearing_zeroes(const struct blobstore *store, enum blob_clearing clearing);
enum bdev_status device_status_of(int result);
int progress_check(const struct blob_progress *progress, struct error *error);
void progress_expect(struct blob_progress *progress, uint64_t bytes);
void progress_advance(struct blob_progress *progress, uint64_t bytes);

/* layout.c */
uint32_t format_checksum(const void *from, size_t bytes);
int layout_check_geometry(const struct root *root, const struct bdev *bdev, struct error *error);
uint64_t layout_strip_bytes(const struct root *root, const struct regions *regions);
int layout_transfer_await(struct blobstore *store, const struct root *root, unsigned int copy,
			  enum bdev_op op, uint64_t position, size_t bytes, char *data,
			  struct error *error);
/* What a strip must have, so that a checkpoint and a change always fit; and what it should. */
uint64_t layout_least_strip(const struct root *root, uint64_t clusters, uint64_t catalog_bytes);
uint64_t layout_ample_strip(const struct root *root, uint64_t clusters, uint64_t catalog_bytes);

/* root.c */
/* `*spoilt` is a copy that is damaged or behind, or -1; `*damaged` says which of those. */
int roots_read_await(struct blobstore *store, struct root *root, int *spoilt, bool *damaged,
		     struct error *error);
int roots_write_await(struct blobstore *store, struct error *error);
int roots_erase_await(struct blobstore *store, struct error *error);

/* records.c */
enum { CHANGE_MAX_BYTES = 32 * KIB - sizeof(struct disk_frame) };

struct records {
	char *bytes;
	size_t room;
	size_t length;
	struct disk_record *last;
	bool overflowed;
};

#define CHANGE_RECORDS() \
	((struct records){(char *)(uint64_t[CHANGE_MAX_BYTES / 8]){0}, CHANGE_MAX_BYTES})

/* Each sets `overflowed` and adds nothing if there is no room. */
void records_add_store(struct records *records, uint32_t cluster_count, enum blob_clearing clearing,
		       uint64_t last_id);
void records_add_region(struct records *records, struct region region);
void records_add_shape(struct records *records, uint64_t blob, struct shape shape);
void records_add_snapshot(struct records *records, uint64_t blob, uint64_t snapshot);
void records_add_deletion(struct records *records, uint64_t blob);
void records_add_attribute(struct records *records, uint64_t blob,
			   const struct blob_attribute *attribute);
void records_add_mapping(struct records *records, uint64_t blob, struct mapping mapping);
size_t attribute_record_bytes(size_t name_length, size_t value_length);
/* What a blob takes in a checkpoint, without its attributes and mappings. */
#define BLOB_CATALOG_BYTES (2 * RECORD_BYTES(shape) + RECORD_HEADER_BYTES)

/* apply.c: the only code that changes metadata in memory, when it is made and when it is read. */
enum apply_parts { APPLY_TO_MAPS = 1, APPLY_TO_CATALOG = 2, APPLY_TO_BOTH = 3 };
int records_apply_await(struct blobstore *store, const char *bytes, size_t length,
			enum apply_parts parts, struct error *error);

/* catalog.c */
void blob_init(struct blob *blob, struct blobstore *store, uint64_t id);
struct blob *blob_add(struct blobstore *store, uint64_t id);
void blob_remove(struct blob *blob);
void blob_set_parent(struct blob *blob, struct blob *parent, uint32_t inherited);
struct shape blob_shape(const struct blob *blob);
int blob_put_attribute(struct blob *blob, const struct blob_attribute *wanted);
size_t blob_attribute_count(const struct blob *blob);
void blob_recharge(struct blob *blob);
void catalog_free(struct blobstore *store);

/* ledger.c. All need its lock. */
int ledger_append_await(struct blobstore *store, const struct records *records, bool durably,
			struct error *error);
/* Always flushes the device. */
int ledger_sync_await(struct blobstore *store, struct error *error);
/* Has the roots vouch for all of it. */
int ledger_seal_await(struct blobstore *store, struct error *error);
/* Starts it anew in the other area, with a checkpoint. */
int ledger_renew_await(struct blobstore *store, struct error *error);
/* Renews it if a copy lacks anything. */
int ledger_mend_await(struct blobstore *store, struct error *error);
/* Completes the frame whose records have been put after it. Returns its length in the ledger. */
size_t frame_finish(struct disk_frame *frame, size_t record_bytes, const struct root *root,
		    uint64_t position, uint64_t durable_length);

/* checkpoint.c: writes all metadata to the area that `root` names, and gives its length there. */
int checkpoint_write_await(struct blobstore *store, struct root *root, struct error *error);

/* load.c */
int ledger_load_await(struct blobstore *store, struct error *error);
int ledger_catch_up_await(struct blobstore *store, struct error *error);

/* space.c */
int space_resize(struct space *space, uint32_t cluster_count);
void space_set(struct space *space, struct region run, enum cluster_state state);
/* The next run in that state, of at most `most` clusters. Its count is 0 if there is none. */
struct region space_find(struct space *space, enum cluster_state state, uint32_t most);
struct region space_longest_free(const struct space *space, uint32_t most);
void space_release(struct blobstore *store, uint32_t cluster, enum blob_clearing clearing);
uint64_t space_unpromised(const struct blobstore *store);

/* janitor.c. The argument of its tasks, and of the mapper's, is the store. */
void janitor_reclaim(void *argument);
void janitor_zero_ahead(void *argument);
int janitor_reclaim_await(struct blobstore *store, struct blob_progress *progress,
			  struct error *error);
void janitor_note_released(struct blobstore *store);
void janitor_note_taken(struct blobstore *store);

/* mapper.c */
void mapper_run(void *argument);
/* From any reactor. */
void mapper_ask(struct blob_request *request);
/* Something that the stalled requests may wait for has happened, or with a result has failed. */
void mapper_rouse(struct blobstore *store, int result);

/* lookup.c */
int lanes_create(struct blobstore *store);
void lanes_free(struct blobstore *store);
/* Returns when all I/O that had found its cluster before the call has ended. */
void lanes_drain_await(struct blobstore *store);
/* What the blob would show there without a cluster of its own, and which ancestor has that. */
uint32_t blob_inherited_cluster(const struct blob *blob, uint32_t logical,
				const struct blob **holder);
uint32_t blob_look_up(const struct blob *blob, uint32_t logical, bool *own);

/* change.c */
struct change {
	struct blobstore *store;
	struct records records;
	struct error *error;
	uint64_t catalog_bytes; /* the most that it adds */
	uint64_t thick_size;	/* what `subject`, or a new blob, is to have reserved */
	struct blob *subject;
};

/* With the change lock. */
int change_commit_await(struct change *change);
int change_add_attributes(struct change *change, uint64_t id, const struct blob *blob,
			  const struct blob_attribute *attributes);
/* With the ledger's lock. */
int store_check_room(const struct blobstore *store, uint64_t clusters, struct error *error);
int store_check_writable(const struct blobstore *store, struct error *error);

/* blob.c */
int blob_check_idle(const struct blob *blob, struct error *error);

/* store.c */
struct blobstore *store_allocate(struct bdev *bdev, struct reactor *owner);
void store_free(struct blobstore *store);
void store_take_geometry(struct blobstore *store);
int store_run_await(struct blobstore *store, int (*function)(void *), void *argument,
		    struct error *error);
int store_start_task(struct blobstore *store, void (*function)(void *), void *argument);
void store_end_task(struct blobstore *store);
