/*
 * Logical volumes: each blob of a store is a bdev. Stores and volumes are found on their device,
 * and are no settings. A store is named by `uuid` or by `name`, whichever is set.
 */
#pragma once

#include "bdev/examine.h"

struct lvol_store_id {
	struct uuid uuid;
	const char *name;
};

/* After any examiner of partitions. */
extern struct bdev_examiner lvol_examiner;
/* Before an examination that the operator asks for. */
void lvol_prepare_rescan_await(const char *bdev_name);
/* Cancels the long operations, now and from now on. */
void lvol_stop(void);

/*
 * For a daemon that hands over. The first shortens the flushes of the second, and fails if a shared
 * device no longer answers this daemon.
 */
int lvol_flush_await(uint64_t deadline, struct error *error);
/* With no host's I/O left. No store writes until lvol_thaw(), which must follow a failure too. */
int lvol_freeze_await(uint64_t deadline, struct error *error);
void lvol_thaw(void);
/* Which stores are open. */
void lvol_bequeath(struct heritage *heritage);

/* For its successor. Stores that are found from now on are only read. */
void lvol_follow(void);
/* Reads what the predecessor has written since. */
int lvol_catch_up_await(struct error *error);
/* The same, once that is frozen. They become writable, but nothing is written until a host asks. */
int lvol_take_over_await(struct error *error);

int lvol_store_create_await(const struct api_bdev_lvol_create_lvstore *params, struct uuid *uuid,
			    struct error *error);
int lvol_store_delete_await(struct lvol_store_id id, bool force, struct error *error);
int lvol_store_rename_await(const char *name, const char *new_name, struct error *error);
int lvol_store_grow_await(struct lvol_store_id id, struct error *error);
/* `bdev_name` may stand in for `id`, and is the only way to name a store that is unusable. */
int lvol_store_check_await(struct lvol_store_id id, const char *bdev_name, struct error *error);

int lvol_create_await(const struct api_bdev_lvol_create *params, uint64_t bytes, struct uuid *uuid,
		      struct error *error);
int lvol_snapshot_await(const char *name, const char *new_name, struct uuid *uuid,
			struct error *error);
int lvol_clone_await(const char *name, const char *new_name, struct uuid *uuid,
		     struct error *error);
int lvol_rename_await(const char *name, const char *new_name, struct error *error);
int lvol_resize_await(const char *name, uint64_t bytes, bool force, struct error *error);
int lvol_set_read_only_await(const char *name, struct error *error);
int lvol_inflate_await(const char *name, struct error *error);
int lvol_decouple_await(const char *name, struct error *error);
int lvol_delete_await(const char *name, bool force, struct error *error);

/* An empty `id` means every store. */
int lvol_report_stores(struct lvol_store_id id, struct arena *arena,
		       struct api_lvstore_list *report, struct error *error);
int lvol_report_volumes(struct lvol_store_id id, struct arena *arena, struct api_lvol_list *report,
			struct error *error);
void lvol_report_status(struct arena *arena, struct api_lvol_status *report);
