/*
 * Loads the store that is found on a device. One that cannot be loaded keeps its claim, so that
 * nothing writes over it, and says why it is unusable.
 */
#include "bdev_modules/lvol/internal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bdev/settings.h"
#include "blob/signature.h"
#include "core/log.h"
#include "core/utf8.h"

enum { RETRY_MS = 5000, VOLUMES_PER_TURN = 256 };

static_assert((size_t)BDEV_HEAD_BYTES >= BLOBSTORE_HEAD_BYTES, "an examiner sees both roots");

#define RESCAN ", and then run rpc.py bdev_examine --rescan"

static int take_identity(struct pool *pool, struct error *error)
{
	struct uuid uuid = blobstore_info(pool->store).uuid;
	const char *name = blob_text(blobstore_label(pool->store), ATTRIBUTE_NAME, LVOL_NAME_MAX);
	const struct pool *other;

	if (!name || !utf8_is_valid(name) || !uuid_is_set(uuid))
		return error_set(error, -EUCLEAN, "it lacks a name or a UUID");
	TAILQ_FOREACH(other, &pools, link)
		if (uuid_equal(other->uuid, uuid))
			return error_set(error, -EEXIST,
					 "it is a copy of store \"%s\" on bdev \"%s\"; to use it "
					 "instead, delete that bdev" RESCAN,
					 other->name, other->claim.bdev->name);
	if ((other = pool_named(name)))
		return error_set(
			error, -EEXIST,
			"the store on bdev \"%s\" is called \"%s\" too; rename that" RESCAN,
			other->claim.bdev->name, name);
	snprintf(pool->name, sizeof(pool->name), "%s", name);
	pool->uuid = uuid;
	return 0;
}

struct roll {
	struct uuid *uuids;
	size_t count;
};

static int compare_uuids(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct uuid));
}

static bool is_on_roll(const char *bdev_name, const void *argument)
{
	const struct roll *roll = argument;
	struct uuid uuid;

	return uuid_from_text(bdev_name, &uuid) &&
	       bsearch(&uuid, roll->uuids, roll->count, sizeof(uuid), compare_uuids);
}

/* Of a store and its copy, hosts must get the one that they had, whichever is found first. */
static int check_expected_here(const struct pool *pool, struct error *error)
{
	struct roll roll = {
		calloc(blobstore_info(pool->store).blob_count + 1, sizeof(struct uuid))};
	const struct volume *volume;

	if (!roll.uuids)
		return error_no_memory(error);
	TAILQ_FOREACH(volume, &pool->volumes, link)
		roll.uuids[roll.count++] = volume->bdev.uuid;
	qsort(roll.uuids, roll.count, sizeof(struct uuid), compare_uuids);

	const char *origin = bdev_awaited_elsewhere(pool->claim.bdev, is_on_roll, &roll);
	free(roll.uuids);
	if (!origin)
		return 0;
	return error_set(error, -EEXIST,
			 "its volumes were served from %s, so it may be a copy; to use it instead, "
			 "delete that" RESCAN,
			 origin);
}

static int add_volumes_await(struct pool *pool, struct error *error)
{
	struct volume *volume;
	size_t count = 0;
	int rc = 0;

	for (struct blob *blob = NULL; rc == 0 && (blob = blob_next(pool->store, blob));)
		rc = volume_add(pool, blob, &volume, error);
	if (rc || (rc = check_expected_here(pool, error)) || (rc = take_identity(pool, error)))
		return rc;
	TAILQ_FOREACH(volume, &pool->volumes, link) {
		if ((rc = volume_register(volume, error)))
			return error_prefix(error, rc, "volume \"%s\": ", volume->name);
		if (++count % VOLUMES_PER_TURN == 0)
			task_yield_await();
	}
	return 0;
}

/* A file system or a partition table may have been made over the first root alone. */
static int check_not_superseded_await(const struct pool *pool, struct error *error)
{
	struct bdev *base = pool->claim.bdev;
	struct signature signature;
	char *head = malloc(BDEV_HEAD_BYTES);
	int rc = head ? bdev_read_await(base, 0, BDEV_HEAD_BYTES, head, error)
		      : error_no_memory(error);

	if (rc == 0 && (rc = signature_in_head_await(base, head, &signature, error)) == 0 &&
	    *signature.text) {
		log_notice("bdev \"%s\" holds %s, so what is left of a store on it is passed over",
			   base->name, signature.text);
		rc = -EILSEQ;
	}
	free(head);
	return rc;
}

/* -EILSEQ means that the device is none of this module's business. */
static int load_await(struct pool *pool, struct error *error)
{
	struct bdev *base = pool->claim.bdev;
	struct error doubt;

	pool->read_only = base->read_only;
	pool->is_following = !pool->read_only && pools_follow();

	int rc = blobstore_open_await(base, !pool->read_only && !pool->is_following, &pool->store,
				      error);
	bool damaged = rc == -EUCLEAN || (rc == 0 && blobstore_info(pool->store).copy_damaged);
	int other = damaged ? check_not_superseded_await(pool, &doubt) : 0;

	if (other && other != -EILSEQ)
		*error = doubt;
	if (other || rc)
		return other ? other : rc;
	if (!blobstore_label_is(pool->store, LABEL_KIND, KIND_OF_STORE))
		return -EILSEQ;
	if ((rc = add_volumes_await(pool, error)) == 0 && damaged && !pool->is_following)
		log_warning("one copy of some metadata of store \"%s\" is damaged. The other is "
			    "whole, and the next change writes both anew; see to bdev \"%s\"",
			    pool->name, base->name);
	return rc;
}

static void reload(void *pool)
{
	pool_reload_await(pool);
}

static void retry(struct timer *timer)
{
	struct pool *pool = CONTAINER_OF(timer, struct pool, retry);
	bool was_locked = pool->locked;

	pool->locked = true;
	if (was_locked || task_start_service(reload, pool)) {
		pool->locked = was_locked;
		timer_arm(timer, ticks_after_ms(RETRY_MS));
	}
}

static void note_fault(struct pool *pool, int rc, struct error *error)
{
	error_prefix(error, rc, "the store on bdev \"%s\" %s: ", pool->claim.bdev->name,
		     rc == -EUCLEAN ? "is damaged, and is left untouched" : "is not loaded");
	if (strcmp(pool->fault.text, error->text) != 0 && !pool->evicted)
		log_error("%s", error->text);
	pool->fault = *error;
	pool->fault_code = rc;
	pool->claim.fault = &pool->fault;
	pool->state = POOL_UNUSABLE;
	pool->retry.expired = retry;
	if (rc == -EIO || rc == -ENOMEM)
		timer_arm(&pool->retry, ticks_after_ms(RETRY_MS));
}

void pool_reload_await(struct pool *pool)
{
	struct error error;

	if (pool->state == POOL_CLOSING)
		pool_close_await(pool);

	int rc = pool->evicted ? -EILSEQ : load_await(pool, &error);
	if (rc == -EILSEQ) {
		pool_remove_await(pool);
		return;
	}
	if (rc) {
		pool_close_await(pool);
		note_fault(pool, rc, &error);
	} else {
		pool->state = POOL_OPEN;
		pool->claim.fault = NULL;
		timer_cancel(&pool->retry);
	}
	pool_unlock(pool);
}

static bool examine_await(struct bdev *bdev, const char *head)
{
	struct error error;
	struct pool *pool;

	if (signature_is_spdk_store(head))
		log_warning(
			"bdev \"%s\" holds a store of SPDK's, whose format Basalt does not read; "
			"copy its volumes over, as the manual's page on migrating says",
			bdev->name);
	if (!blobstore_is_in(head, BDEV_HEAD_BYTES))
		return false;
	if (pool_add(bdev, &pool, &error))
		log_error("the store on bdev \"%s\" is not loaded: %s", bdev->name, error.text);
	else
		pool_reload_await(pool);
	return true;
}

struct bdev_examiner lvol_examiner = {examine_await};

void lvol_prepare_rescan_await(const char *bdev_name)
{
	struct pool *pool = pool_lock_on_await(bdev_name);
	struct error error;

	if (pool && pool->state == POOL_UNUSABLE)
		pool_reload_await(pool);
	else if (pool)
		pool_unlock(pool);
	else if (volume_mark_examined_await(bdev_name, &error))
		log_warning("%s", error.text);
}
