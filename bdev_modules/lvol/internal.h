/*
 * A pool is a store, with the claim on its device and the bdevs of its volumes. All of it belongs
 * to the control thread. A task changes a pool only while it has it locked, and has no pointer to
 * it while it waits for that, so nothing is counted.
 */
#pragma once

#include "bdev/module.h"
#include "bdev_modules/lvol/lvol.h"
#include "blob/text.h"

enum { LVOL_NAME_MAX = 63 };

/* These are on the device, and so can never change. See docs/blobstore.md. */
#define KIND_OF_STORE "lvol"
#define ATTRIBUTE_NAME "name"
#define ATTRIBUTE_UUID "uuid"
#define ATTRIBUTE_EXAMINED "examined"

struct volume {
	struct bdev bdev;
	struct pool *pool;
	struct blob *blob; /* NULL once it is deleted; changes only under a hold */
	bool is_registered;
	bool is_being_copied;
	struct name_entry by_name;
	char name[LVOL_NAME_MAX + 1];
	TAILQ_ENTRY(volume) link;
};

enum pool_state { POOL_OPENING, POOL_OPEN, POOL_UNUSABLE, POOL_CLOSING };

struct pool {
	struct bdev_claim claim;
	struct blobstore *store;
	enum pool_state state;
	bool locked;
	bool evicted;
	bool read_only;
	bool is_following; /* its store is the predecessor's to change */
	bool is_still;	   /* its store is the successor's to take */
	struct uuid uuid;
	char name[LVOL_NAME_MAX + 1]; /* empty unless it is the one pool with that name */
	const char *wanted_name;      /* one that it is about to take */
	struct error fault;	      /* why it is unusable */
	int fault_code;
	struct timer retry;
	struct timer patience;
	struct name_map names;
	TAILQ_HEAD(, volume) volumes;
	LIST_HEAD(, operation) operations;
	TAILQ_ENTRY(pool) link;
};

/* Something long, which shows its progress and keeps its pool from closing. */
struct operation {
	const char *activity;
	char subject[2 * (LVOL_NAME_MAX + 1)];
	struct blob_progress progress;
	LIST_ENTRY(operation) link;
};

/* pool.c */
extern TAILQ_HEAD(pool_list, pool) pools;
/* Signalled when a pool is unlocked or goes, and when an operation ends. */
extern struct event pools_changed;

/* It comes locked. */
int pool_add(struct bdev *base, struct pool **added, struct error *error);
struct pool *pool_on(const struct bdev *bdev);
struct pool *pool_named(const char *name);
int pool_find(struct lvol_store_id id, struct pool **found, struct error *error);
int pool_lock_await(struct lvol_store_id id, struct pool **pool, struct error *error);
/* In any state. NULL if the bdev has none. */
struct pool *pool_lock_on_await(const char *bdev_name);
void pool_unlock(struct pool *pool);
/* These take a locked pool down, step by step. Each does the earlier steps if they are left. */
void pool_withdraw_await(struct pool *pool);
void pool_close_await(struct pool *pool);
void pool_remove_await(struct pool *pool);

/* `volume` may be NULL. */
void operation_begin(struct operation *operation, struct pool *pool, const char *activity,
		     const char *volume);
void operation_end(struct operation *operation);
int lvol_check_name(const char *what, const char *name, struct error *error);

/* volume.c */
struct alias {
	char text[2 * (LVOL_NAME_MAX + 1)];
};

struct alias volume_alias(const char *store_name, const char *name);
/* Takes the name and the UUID from the blob's attributes, which it does not trust. */
int volume_add(struct pool *pool, struct blob *blob, struct volume **added, struct error *error);
int volume_register(struct volume *volume, struct error *error);
void volume_unregister_await(struct volume *volume);
void volume_free(struct volume *volume);
/* Its name, or its store's, has changed. */
void volume_take_name(struct volume *volume);
/* Its size or its being read-only has changed. */
void volume_take_shape(struct volume *volume);
struct volume *volume_of(const struct bdev *bdev);
/* Locks its pool. */
int volume_lock_await(const char *name, struct volume **volume, struct error *error);

/* load.c */
/* For a locked pool that has no store. Unlocks it, or removes it if the device has none either. */
void pool_reload_await(struct pool *pool);

/* handover.c */
bool pools_follow(void);

/* changes.c */
/* If the bdev is a volume or lies on one, that is examined whenever it appears from now on. */
int volume_mark_examined_await(const char *bdev_name, struct error *error);
int volume_check_unused(const struct volume *volume, struct error *error);

/* report.c */
void volume_report(const struct bdev *bdev, struct arena *arena,
		   struct api_driver_specific *details);
