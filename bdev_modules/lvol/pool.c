/* Finds, locks and takes down pools. */
#include "bdev_modules/lvol/internal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/log.h"
#include "core/suggest.h"

/* When its device or the daemon is going, a store has so long to end its I/O in good order. */
enum { PATIENCE_MS = 10000, ABORT_EVERY_MS = 200 };

struct pool_list pools = TAILQ_HEAD_INITIALIZER(pools);
struct event pools_changed;
static bool stopped;

static void cancel_operations(const struct pool *pool)
{
	struct operation *operation;

	LIST_FOREACH(operation, &pool->operations, link)
		operation->progress.cancelled = true;
}

void operation_begin(struct operation *operation, struct pool *pool, const char *activity,
		     const char *volume)
{
	*operation = (struct operation){activity, .progress.cancelled = stopped || pool->evicted};
	snprintf(operation->subject, sizeof(operation->subject), "%s",
		 volume ? volume_alias(pool->name, volume).text : pool->name);
	LIST_INSERT_HEAD(&pool->operations, operation, link);
}

void operation_end(struct operation *operation)
{
	LIST_REMOVE(operation, link);
	event_signal(&pools_changed);
}

/* Commands that wait for a store's metadata end only when its own I/O does. */
static void give_up(struct timer *timer)
{
	const struct pool *pool = CONTAINER_OF(timer, struct pool, patience);

	if (pool->store && (pool->evicted || blobstore_is_stalled(pool->store, PATIENCE_MS)))
		blobstore_give_up(pool->store);
	else if (pool->evicted)
		bdev_abort_all(pool->claim.bdev);
	timer_arm(timer, ticks_after_ms(ABORT_EVERY_MS));
}

void lvol_stop(void)
{
	struct pool *pool;

	stopped = true;
	TAILQ_FOREACH(pool, &pools, link) {
		cancel_operations(pool);
		if (!pool->patience.armed)
			timer_arm(&pool->patience, ticks_after_ms(ABORT_EVERY_MS));
	}
}

static void evict_await(struct bdev_claim *claim)
{
	struct pool *pool = CONTAINER_OF(claim, struct pool, claim);

	if (!pool->evicted) {
		timer_arm(&pool->patience, ticks_after_ms(PATIENCE_MS));
		/* Whoever has it locked may be waiting for the very volume that it lies on. */
		event_signal(&pools_changed);
	}
	pool->evicted = true;
	cancel_operations(pool);
	if (pool->locked) {
		event_await(&pools_changed);
		return;
	}
	pool->locked = true;
	pool_remove_await(pool);
}

static const char *connected_host(const struct bdev_claim *claim)
{
	const struct volume *volume;
	const char *host = NULL;

	TAILQ_FOREACH(volume, &CONTAINER_OF(claim, struct pool, claim)->volumes, link)
		if ((host = bdev_connected_host(&volume->bdev)))
			break;
	return host;
}

/* No `grown`: new space is taken up only when the operator says so, which cannot be undone. */
static const struct bdev_claim_ops claim_ops = {evict_await, .connected_host = connected_host};

int pool_add(struct bdev *base, struct pool **added, struct error *error)
{
	struct pool *pool = malloc(sizeof(*pool));

	if (!pool)
		return error_no_memory(error);
	*pool = (struct pool){
		.claim = {.ops = &claim_ops, .divides = true, .examiner_took = true},
		.locked = true,
		.patience.expired = give_up,
	};
	TAILQ_INIT(&pool->volumes);

	int rc = bdev_claim(base, &pool->claim, "a store of volumes", error);
	if (rc) {
		free(pool);
		return rc;
	}
	TAILQ_INSERT_TAIL(&pools, pool, link);
	*added = pool;
	return 0;
}

struct pool *pool_on(const struct bdev *bdev)
{
	return bdev && bdev->claim && bdev->claim->ops == &claim_ops
		       ? CONTAINER_OF(bdev->claim, struct pool, claim)
		       : NULL;
}

struct pool *pool_named(const char *name)
{
	struct pool *pool;

	TAILQ_FOREACH(pool, &pools, link)
		if ((*name && strcmp(pool->name, name) == 0) ||
		    (pool->wanted_name && strcmp(pool->wanted_name, name) == 0))
			break;
	return pool;
}

int pool_find(struct lvol_store_id id, struct pool **found, struct error *error)
{
	const struct uuid_text uuid = uuid_to_text(id.uuid);
	struct suggestion suggestion = {.typed = id.name ?: uuid.text};
	const struct pool *unusable = NULL;
	struct pool *pool;

	if (uuid_is_set(id.uuid) == (id.name != NULL)) {
		error_set(error, 0, "give either the store's UUID or its name");
		return -EINVAL;
	}
	TAILQ_FOREACH(pool, &pools, link) {
		unusable = pool->state == POOL_UNUSABLE ? pool : unusable;
		if (pool->state != POOL_OPEN || pool->evicted)
			continue;
		if (id.name ? strcmp(pool->name, id.name) == 0 : uuid_equal(pool->uuid, id.uuid)) {
			*found = pool;
			return 0;
		}
		suggestion_offer(&suggestion, pool->name);
	}
	if (unusable && !suggestion.nearest)
		error_set(error, 0, "store \"%.80s\" does not exist, unless it is this one: %s",
			  suggestion.typed, unusable->fault.text);
	else
		error_set(error, 0, "store \"%.80s\" does not exist%s", suggestion.typed,
			  suggestion.nearest ? suggestion_hint(&suggestion)
					     : "; bdev_lvol_get_lvstores lists those that do");
	return -ENODEV;
}

int pool_lock_await(struct lvol_store_id id, struct pool **pool, struct error *error)
{
	int rc;

	while ((rc = pool_find(id, pool, error)) == 0 && (*pool)->locked)
		event_await(&pools_changed);
	if (rc == 0)
		(*pool)->locked = true;
	return rc;
}

struct pool *pool_lock_on_await(const char *bdev_name)
{
	struct pool *pool;

	while ((pool = pool_on(bdev_look_up(bdev_name))) && pool->locked)
		event_await(&pools_changed);
	if (pool)
		pool->locked = true;
	return pool;
}

void pool_unlock(struct pool *pool)
{
	pool->locked = false;
	event_signal(&pools_changed);
}

void pool_withdraw_await(struct pool *pool)
{
	struct volume *volume;

	pool->state = POOL_CLOSING;
	timer_cancel(&pool->retry);
	cancel_operations(pool);
	TAILQ_FOREACH(volume, &pool->volumes, link)
		volume_unregister_await(volume);
	while (!LIST_EMPTY(&pool->operations))
		event_await(&pools_changed);
}

void pool_close_await(struct pool *pool)
{
	struct error error;

	pool_withdraw_await(pool);
	if (pool->store && blobstore_close_await(pool->store, &error))
		log_error("store \"%s\" was left as a power cut would leave it: %s", pool->name,
			  error.text);
	pool->store = NULL;
	while (!TAILQ_EMPTY(&pool->volumes))
		volume_free(TAILQ_FIRST(&pool->volumes));
	*pool->name = '\0';
	pool->uuid = (struct uuid){0};
}

void pool_remove_await(struct pool *pool)
{
	pool_close_await(pool);
	bdev_release_await(&pool->claim);
	timer_cancel(&pool->patience);
	TAILQ_REMOVE(&pools, pool, link);
	free(pool);
	event_signal(&pools_changed);
}

int lvol_check_name(const char *what, const char *name, struct error *error)
{
	if (*name && strlen(name) <= LVOL_NAME_MAX)
		return 0;
	return error_set(error, -EINVAL, "a %s's name must have 1 to %d bytes, not %zu", what,
			 LVOL_NAME_MAX, strlen(name));
}
