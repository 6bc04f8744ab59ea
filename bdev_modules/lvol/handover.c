/* How stores pass from a daemon to its successor. No call changes a catalog meanwhile. */
#include "bdev_modules/lvol/internal.h"

/* A visit to each store at once. One that is stuck on its device outlasts the wait for it. */
static struct {
	uint64_t number;
	bool freezes;
	unsigned int unfinished;
	int rc;
	struct error error;
} tour;

static bool following;

/* A store on one of its volumes has yet to be sealed through it. */
static bool carries_a_moving_store(const struct pool *pool)
{
	const struct pool *other;

	TAILQ_FOREACH(other, &pools, link)
		if (!other->is_still && bdev_lies_on(other->claim.bdev->base, pool->claim.bdev))
			return true;
	return false;
}

static void report(struct pool *pool, uint64_t number, int rc, const struct error *error)
{
	if (number != tour.number)
		return;
	if (rc)
		tour.rc = error_set(&tour.error, rc, "store \"%s\": %s", pool->name, error->text);
	pool->is_still = true;
	tour.unfinished--;
	event_signal(&pools_changed);
}

static void freeze_await(struct pool *pool, uint64_t number)
{
	struct bdev *base = pool->claim.bdev;
	struct error error;

	while (number == tour.number && carries_a_moving_store(pool))
		event_await(&pools_changed);

	int rc = number == tour.number && pool->store ? blobstore_seal_await(pool->store, &error)
						      : 0;
	if (number != tour.number)
		return;
	/* For the clusters that it clears unasked. */
	bdev_hold_await(base, 0, UINT64_MAX);
	report(pool, number, rc, &error);
	while (number == tour.number)
		event_await(&pools_changed);
	bdev_unhold(base);
}

/*
 * The successor has opened the device by now, as a new client. If this one has been blocklisted,
 * another daemon may have the store. A read would show that, and a flush need not.
 */
static int flush_await(struct pool *pool, struct error *error)
{
	struct bdev *base = pool->claim.bdev;
	char byte;
	int rc = base->shared ? bdev_read_await(base, 0, sizeof(byte), &byte, error) : 0;

	return rc ? rc : blobstore_flush_await(pool->store, error);
}

static void visit(void *argument)
{
	struct pool *pool = argument;
	uint64_t number = tour.number;
	struct error error;

	if (tour.freezes)
		freeze_await(pool, number);
	else
		report(pool, number, pool->store ? flush_await(pool, &error) : 0, &error);
	pool_unlock(pool);
}

static int report_late(const struct pool *pool, struct error *error)
{
	return error_set(
		error, -ETIMEDOUT,
		"the store on bdev \"%s\" has not finished its I/O in time; see to that device",
		pool->claim.bdev->name);
}

static int all_unlocked_await(uint64_t deadline, struct error *error)
{
	for (const struct pool *pool = TAILQ_FIRST(&pools); pool;) {
		if (!pool->locked) {
			pool = TAILQ_NEXT(pool, link);
			continue;
		}
		report_late(pool, error);
		if (event_until_await(&pools_changed, deadline))
			return -ETIMEDOUT;
		pool = TAILQ_FIRST(&pools);
	}
	return 0;
}

static int tour_await(bool freezes, uint64_t deadline, struct error *error)
{
	struct pool *pool, *next;
	int rc = all_unlocked_await(deadline, error);

	if (rc)
		return rc;
	tour = (__typeof__(tour)){tour.number + 1, freezes};
	TAILQ_FOREACH(pool, &pools, link) {
		pool->is_still = false;
		tour.unfinished++;
	}
	TAILQ_FOREACH_SAFE(pool, &pools, link, next) {
		pool->locked = true;
		if (task_start_service(visit, pool)) {
			pool_unlock(pool);
			return error_no_memory(error);
		}
	}
	while (tour.unfinished && event_until_await(&pools_changed, deadline) == 0)
		continue;
	TAILQ_FOREACH_REVERSE(pool, &pools, pool_list, link)
		if (!pool->is_still)
			return report_late(pool, error);
	*error = tour.error;
	return tour.rc;
}

int lvol_flush_await(uint64_t deadline, struct error *error)
{
	return tour_await(false, deadline, error);
}

int lvol_freeze_await(uint64_t deadline, struct error *error)
{
	return tour_await(true, deadline, error);
}

void lvol_thaw(void)
{
	tour.number++;
	event_signal(&pools_changed);
}

void lvol_bequeath(struct heritage *heritage)
{
	const struct pool *pool;

	TAILQ_FOREACH(pool, &pools, link)
		if (pool->state == POOL_OPEN)
			heritage_add(heritage, "store", pool->claim.bdev->name);
}

void lvol_follow(void)
{
	following = true;
}

bool pools_follow(void)
{
	return following;
}

/* For a store that has fallen behind. Its volumes stay, and get the same blobs anew. */
static int load_again_await(struct pool *pool, struct error *error)
{
	struct blobstore *store, *stale = pool->store;
	struct volume *volume;
	struct error unused;
	int rc = blobstore_open_await(pool->claim.bdev, false, &store, error);

	if (rc)
		return rc;
	pool->store = store;
	TAILQ_FOREACH(volume, &pool->volumes, link)
		if (!(volume->blob = blob_find(store, blob_info(volume->blob).id)))
			return error_set(error, -ESTALE, "volume \"%s\" has gone", volume->name);
	return blobstore_close_await(stale, &unused);
}

static int catch_up_await(struct pool *pool, bool takes_over, struct error *error)
{
	int (*step_await)(struct blobstore *, struct error *) =
		takes_over ? blobstore_take_over_await : blobstore_catch_up_await;
	int rc = step_await(pool->store, error);

	if (rc && (rc = load_again_await(pool, error)) == 0 && takes_over)
		rc = step_await(pool->store, error);
	pool->is_following = !takes_over;
	return rc ? error_prefix(error, rc, "store \"%s\": ", pool->name) : 0;
}

/* A store comes after any that it lies on, and so is read through maps that are up to date. */
static int catch_all_up_await(bool takes_over, struct error *error)
{
	struct pool *pool;
	int rc = all_unlocked_await(TICKS_NEVER, error);

	following = !takes_over;
	TAILQ_FOREACH(pool, &pools, link) {
		if (rc == 0 && pool->state == POOL_UNUSABLE &&
		    inherited("store", pool->claim.bdev->name))
			rc = error_set(error, pool->fault_code, "%s", pool->fault.text);
		if (rc == 0 && pool->state == POOL_OPEN && pool->is_following)
			rc = catch_up_await(pool, takes_over, error);
	}
	return rc;
}

int lvol_catch_up_await(struct error *error)
{
	return catch_all_up_await(false, error);
}

int lvol_take_over_await(struct error *error)
{
	return catch_all_up_await(true, error);
}
