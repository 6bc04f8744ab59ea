#include "bdev_modules/rbd/image.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bdev/bdev.h"
#include "bdev_modules/rbd/errand.h"
#include "core/log.h"

#define RESIZE_LOCK "basalt_resize"

enum { ROLL_CALL_MS = 1000, IMPATIENCE_MS = 100 };
/* The lock lapses, or a daemon that died with it would stop every later resize. */
enum { RESIZE_LOCK_SECONDS = 600, RESIZE_LOCK_POLL_MS = 50, RESIZE_RESERVE_MS = 1000 };

static LIST_HEAD(, ceph_image) images;
static struct event one_closed;

/* On Ceph's threads. No call follows the closing, so the message arrives before that has ended. */

static void tell_control_thread(void *argument)
{
	struct ceph_image *image = argument;

	if (!atomic_exchange(&image->has_news, true))
		reactor_send(&control_reactor, &image->news);
}

static int note_result(struct ceph_image *image, int rc)
{
	if (rc == CEPH_BLOCKLISTED)
		image->connection->is_blocklisted = true;
	return rc;
}

static void suspect(struct ceph_queue *queue, int reason)
{
	struct ceph_image *image = CONTAINER_OF(queue, struct ceph_image, queue);

	note_result(image, reason);
	tell_control_thread(image);
}

/* On errands. */

static int explain(struct ceph_image *image, int rc, const char *doing, struct error *error)
{
	const char *user = ceph_user_of(&image->connection->access);

	if (note_result(image, rc) == CEPH_BLOCKLISTED)
		return error_set(error, rc,
				 "the cluster has blocklisted %s; see `ceph osd blocklist ls`",
				 image->connection->address);
	if (rc == -EPERM || rc == -EACCES)
		return error_set(error, -EACCES,
				 "client.%.80s may not %s %s; give it the caps \"profile rbd\"",
				 user, doing, image->label);
	return error_set(error, rc, "Ceph cannot %s %s (%s); see `rbd info`", doing, image->label,
			 strerror(-rc));
}

static int open_handle(struct ceph_image *image, struct error *error)
{
	const struct ceph_image_name *name = &image->name;
	int rc = ceph.rados_ioctx_create(image->connection->rados, name->pool, &image->pool);

	if (rc == -ENOENT)
		return error_set(error, rc,
				 "pool \"%.300s\" does not exist; `ceph osd pool ls` lists those "
				 "that do",
				 name->pool);
	if (rc)
		return explain(image, rc, "reach", error);
	/* Only an opening for writing learns of growth, and keeps the image from being removed. */
	rc = ceph.rbd_open(image->pool, name->image, &image->handle, NULL);
	image->is_unheard = rc == -EPERM && name->read_only;
	if (image->is_unheard)
		rc = ceph.rbd_open_read_only(image->pool, name->image, &image->handle, NULL);
	if (rc == -ENOENT)
		return error_set(error, rc, "%s does not exist; `rbd ls` lists those that do",
				 image->label);
	return rc ? explain(image, rc, "open", error) : 0;
}

static int identify(struct ceph_image *image, struct error *error)
{
	uint64_t features;
	int rc = ceph.rbd_get_id(image->handle, image->id, sizeof(image->id));

	if (rc == -EINVAL)
		return error_set(
			error, rc,
			"%s has format 1, which has no ID; convert it with `rbd migration`",
			image->label);
	if (rc || (rc = ceph.rbd_get_features(image->handle, &features)) ||
	    (rc = ceph.rbd_get_stripe_unit(image->handle, &image->stripe_unit)))
		return explain(image, rc, "examine", error);
	if (image->name.id && strcmp(image->name.id, image->id) != 0)
		return error_set(error, -ENXIO,
				 "%s has the ID %s, not %.80s, so it is another image; to serve it "
				 "all the same, create the bdev without image_id",
				 image->label, image->id, image->name.id);
	snprintf(image->header, sizeof(image->header), "rbd_header.%s", image->id);
	image->has_exclusive_lock = features & RBD_FEATURE_EXCLUSIVE_LOCK;
	image->uuid = uuid_derive(image->connection->fsid, image->id);
	return 0;
}

static bool is_cache(const rbd_config_option_t *option)
{
	return (strcmp(option->name, "rbd_cache") == 0 && strcmp(option->value, "false") != 0) ||
	       (strcmp(option->name, "rbd_persistent_cache_mode") == 0 &&
		strcmp(option->value, "disabled") != 0);
}

/* A pool's or an image's own options outrank the client's. */
static int check_uncached(struct ceph_image *image, struct error *error)
{
	int count = 0, rc = ceph.rbd_config_image_list(image->handle, NULL, &count);
	rbd_config_option_t *options = NULL;

	if (rc == -ERANGE)
		rc = (options = calloc((size_t)count, sizeof(*options)))
			     ? ceph.rbd_config_image_list(image->handle, options, &count)
			     : -ENOMEM;
	if (rc || !options) {
		free(options);
		return rc ? explain(image, rc, "read the options of", error) : 0;
	}
	for (int i = 0; i < count; i++)
		if (is_cache(&options[i]))
			rc = error_set(error, -EINVAL,
				       "%s has %s on, which could lose writes; take that off with "
				       "`rbd config %s remove`",
				       image->label, options[i].name,
				       options[i].source == RBD_CONFIG_SOURCE_POOL ? "pool"
										   : "image");
	ceph.rbd_config_image_list_cleanup(options, count);
	free(options);
	return rc;
}

static int measure(struct ceph_image *image, struct error *error)
{
	uint64_t bytes;

	pthread_mutex_lock(&image->measuring);
	int rc = ceph.rbd_get_size(image->handle, &bytes);

	if (rc == 0)
		image->bytes = MIN(bytes, (uint64_t)INT64_MAX);
	pthread_mutex_unlock(&image->measuring);
	return rc ? explain(image, rc, "measure", error) : 0;
}

/*
 * The list of watchers would also have a daemon that has just crashed, so they are asked to answer.
 * librbd takes an empty notice as a cue to read the header again.
 */
static int call_roll(void *subject, struct error *error)
{
	struct ceph_image *image = subject;
	uint64_t own_id = ceph.rados_get_instance_id(image->connection->rados);
	struct notify_ack_t *answers = NULL;
	struct notify_timeout_t *silent = NULL;
	size_t length = 0, count = 0, silent_count = 0;
	char *reply = NULL;
	bool has_answered = false;
	int rc = ceph.rados_notify2(image->pool, image->header, NULL, 0, ROLL_CALL_MS, &reply,
				    &length);

	if (rc == 0 || rc == -ETIMEDOUT)
		rc = ceph.rados_decode_notify_response(reply, length, &answers, &count, &silent,
						       &silent_count);
	for (size_t i = 0; i < count; i++)
		has_answered |= !image->is_unheard && answers[i].notifier_id == own_id;
	image->is_open_elsewhere = count > (has_answered ? 1 : 0);
	ceph.rados_free_notify_response(answers, count, silent);
	ceph.rados_buffer_free(reply);
	return rc ? explain(image, rc, "call the clients of", error) : 0;
}

static int open_image(void *subject, struct error *error)
{
	struct ceph_image *image = subject;
	int rc;

	if ((rc = open_handle(image, error)) || (rc = identify(image, error)) ||
	    (rc = check_uncached(image, error)))
		return rc;
	if ((rc = ceph.rbd_update_watch(image->handle, &image->watch, tell_control_thread, image)))
		return explain(image, rc, "watch", error);
	image->is_watched = true;
	if ((rc = call_roll(image, error)) || (rc = measure(image, error)))
		return rc;
	return ceph_queue_start(&image->queue, image->handle, error);
}

/* librbd takes a missing object for zeroes, so it would go on serving an image that has gone. */
static int check_image(void *subject, struct error *error)
{
	struct ceph_image *image = subject;
	int rc = ceph.rados_stat(image->pool, image->header, NULL, NULL);

	if (rc == -ENOENT)
		return error_set(error, rc, "%s has been deleted", image->label);
	return rc ? explain(image, rc, "read", error) : measure(image, error);
}

struct growth {
	struct ceph_image *image;
	uint64_t bytes;
	uint64_t deadline;
};

static int ignore_progress(uint64_t done, uint64_t total, void *unused)
{
	return 0;
}

static int lock_size(const struct growth *growth, const char *cookie, struct error *error)
{
	struct ceph_image *image = growth->image;
	struct timeval duration = {.tv_sec = RESIZE_LOCK_SECONDS};
	int rc;

	while ((rc = ceph.rados_lock_exclusive(image->pool, image->header, RESIZE_LOCK, cookie, "",
					       &duration, LIBRADOS_LOCK_FLAG_MAY_RENEW)) ==
	       -EBUSY) {
		if (ticks_after_ms(RESIZE_RESERVE_MS) > growth->deadline)
			return error_set(error, rc,
					 "another daemon is resizing %s; try again. If that has "
					 "died, its lock lapses within %d s",
					 image->label, RESIZE_LOCK_SECONDS);
		usleep(RESIZE_LOCK_POLL_MS * 1000);
	}
	return rc ? explain(image, rc, "lock", error) : 0;
}

static int resize(const struct growth *growth, struct error *error)
{
	struct ceph_image *image = growth->image;

	/* Its caller has been told of a timeout, and may have chosen another size since. */
	if (ticks_now() > growth->deadline)
		return error_set(error, -ECANCELED,
				 "the cluster was too slow to resize %s; try again", image->label);

	int rc = ceph.rbd_resize2(image->handle, growth->bytes, false, ignore_progress, NULL);
	if (rc == 0)
		return measure(image, error);
	if (measure(image, error) == 0 && growth->bytes < image->bytes)
		return error_set(error, -EINVAL,
				 "%s has %" PRIu64 " MiB, and would lose data; only `rbd resize "
				 "--allow-shrink` shrinks it",
				 image->label, image->bytes / MIB);
	return explain(image, rc, "resize", error);
}

/* Only librbd refuses to shrink, by the size that it last read. So it reads that under a lock. */
static int grow_image(void *subject, struct error *error)
{
	const struct growth *growth = subject;
	struct ceph_image *image = growth->image;
	const struct uuid_text cookie = uuid_to_text(image->topic);
	int rc;

	/* To lock a header that has gone would make a new one. */
	if ((rc = check_image(image, error)) || (rc = lock_size(growth, cookie.text, error)))
		return rc;
	if ((rc = call_roll(image, error)) == 0)
		rc = resize(growth, error);
	ceph.rados_unlock(image->pool, image->header, RESIZE_LOCK, cookie.text);
	return rc;
}

static int close_image(void *subject, struct error *error)
{
	struct ceph_image *image = subject;

	ceph_queue_drain(&image->queue);
	if (image->is_watched)
		ceph.rbd_update_unwatch(image->handle, image->watch);
	if (image->handle)
		ceph.rbd_close(image->handle);
	ceph.rados_ioctx_destroy(image->pool);
	return 0;
}

/* On the control thread. */

static void free_image(void *subject)
{
	struct ceph_image *image = subject;

	LIST_REMOVE(image, link);
	event_signal(&one_closed);
	ceph_connection_release(image->connection);
	arena_free(&image->arena);
	free(image);
}

void ceph_image_release(struct ceph_image *image)
{
	if (--image->references > 0)
		return;
	ceph_queue_shut(&image->queue);
	if (image->pool)
		ceph_errand_start((struct ceph_errand){close_image, free_image, image});
	else
		free_image(image);
}

static void release(void *image)
{
	ceph_image_release(image);
}

static void take_news(struct message *message)
{
	struct ceph_image *image = CONTAINER_OF(message, struct ceph_image, news);

	image->has_news = false;
	if (image->changed)
		image->changed(image->listener);
}

static struct ceph_image *create(struct ceph_connection *connection, struct ceph_image_name name)
{
	struct ceph_image *image = calloc(1, sizeof(*image));

	if (!image)
		return NULL;
	image->connection = connection;
	connection->references++;
	image->name = (struct ceph_image_name){
		arena_printf(&image->arena, "%s", name.pool),
		arena_printf(&image->arena, "%s", name.image),
		name.id ? arena_printf(&image->arena, "%s", name.id) : NULL, name.read_only};
	image->label =
		arena_printf(&image->arena, "image \"%.200s/%.200s\"", name.pool, name.image);
	image->topic = uuid_random();
	image->measuring = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	image->news.run = take_news;
	image->references = 1;
	ceph_queue_init(&image->queue, image->label, suspect);
	LIST_INSERT_HEAD(&images, image, link);
	if (!image->arena.exhausted)
		return image;
	free_image(image);
	return NULL;
}

static int run_await(struct ceph_image *image, struct ceph_errand errand, uint64_t deadline,
		     struct error *error)
{
	/* Written now, since the image may be gone by the deadline. */
	error_set(error, 0,
		  "the OSDs have not answered for %s in %d s; see `ceph health`, and check "
		  "the network to them",
		  image->label, CEPH_PATIENCE_MS / 1000);
	image->references++;

	int rc = ceph_errand_await(errand, deadline, error);
	return rc == -ETIME ? -ETIMEDOUT : rc;
}

/* A bdev that is going has freed its name and UUID, but its users write until they are evicted. */
static bool may_stray(struct ceph_image *image)
{
	return image->bdev ? image->bdev->going : ceph_queue_is_writing(&image->queue);
}

/* Such a write could land on top of a newer one. Only an open image has an owner. */
int ceph_image_check_no_stray_writes(const struct ceph_image *image, struct error *error)
{
	struct ceph_image *other;

	LIST_FOREACH(other, &images, link)
		if (other->owner && uuid_equal(other->uuid, image->uuid) && may_stray(other))
			return error_set(
				error, -EBUSY,
				"writes of an earlier opening of %s may still be on their way; "
				"try again, or run `ceph osd blocklist add "
				"%s " CEPH_BLOCKLIST_SECONDS "`",
				image->label, other->connection->address);
	return 0;
}

int ceph_image_open_await(struct ceph_connection *connection, struct ceph_image_name name,
			  uint64_t deadline, struct ceph_image **image, struct error *error)
{
	struct ceph_image *fresh = create(connection, name);

	if (!fresh)
		return error_no_memory(error);

	struct uuid topic = uuid_derive(ceph_access_fingerprint(&connection->access), fresh->label);
	int rc = run_await(fresh, (struct ceph_errand){open_image, release, fresh, topic}, deadline,
			   error);

	if (rc || (rc = ceph_image_check_no_stray_writes(fresh, error)))
		ceph_image_release(fresh);
	else
		*image = fresh;
	return rc;
}

int ceph_image_check_await(struct ceph_image *image, struct error *error)
{
	return run_await(image, (struct ceph_errand){check_image, release, image, image->topic},
			 ticks_after_ms(CEPH_PATIENCE_MS), error);
}

int ceph_image_call_roll_await(struct ceph_image *image, bool *others_answer, struct error *error)
{
	image->references++;

	int rc = run_await(image, (struct ceph_errand){call_roll, release, image, image->topic},
			   ticks_after_ms(CEPH_PATIENCE_MS), error);
	*others_answer = rc || image->is_open_elsewhere;
	ceph_image_release(image);
	return rc;
}

static void end_growth(void *subject)
{
	struct growth *growth = subject;

	ceph_image_release(growth->image);
	free(growth);
}

int ceph_image_grow_await(struct ceph_image *image, uint64_t bytes, struct error *error)
{
	struct growth *growth = malloc(sizeof(*growth));

	if (!growth)
		return error_no_memory(error);
	*growth = (struct growth){image, bytes, ticks_after_ms(CEPH_PATIENCE_MS)};
	return run_await(image, (struct ceph_errand){grow_image, end_growth, growth, image->topic},
			 growth->deadline, error);
}

static void give_up_stalled(struct timer *timer)
{
	uint64_t owner = CONTAINER_OF(timer, struct ceph_impatience, timer)->owner;
	struct ceph_image *image;

	LIST_FOREACH(image, &images, link) {
		if (!image->owner || (owner && image->owner != owner) ||
		    !ceph_queue_is_stalled(&image->queue))
			continue;

		size_t writes = ceph_queue_give_up(&image->queue);
		if (writes)
			log_warning("%s: %zu stalled writes have been failed, and may still land; "
				    "to prevent that, run `ceph osd blocklist add "
				    "%s " CEPH_BLOCKLIST_SECONDS "`",
				    image->label, writes, image->connection->address);
	}
	timer_arm(timer, ticks_after_ms(IMPATIENCE_MS));
}

void ceph_images_lose_patience(struct ceph_impatience *impatience, uint64_t owner)
{
	impatience->owner = owner;
	impatience->timer.expired = give_up_stalled;
	give_up_stalled(&impatience->timer);
}

static bool is_closing(uint64_t owner)
{
	struct ceph_image *image;

	LIST_FOREACH(image, &images, link)
		if (image->owner == owner && !ceph_queue_is_stalled(&image->queue))
			return true;
	return false;
}

void ceph_images_closed_await(uint64_t owner, uint64_t deadline)
{
	while (is_closing(owner) && event_until_await(&one_closed, deadline) == 0)
		continue;
}
