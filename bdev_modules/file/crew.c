#include "bdev_modules/file/crew.h"

#include <time.h>

#include "core/log.h"
#include "core/worker.h"

enum { IDLE_SECONDS = 2 };

void crew_init(struct crew *crew, void *(*run)(void *crew),
	       void (*drop)(struct bdev_io *io, enum bdev_status status), unsigned int most_threads)
{
	*crew = (struct crew){
		.run = run,
		.drop = drop,
		.most_threads = most_threads,
		.lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
		.arrived = PTHREAD_COND_INITIALIZER,
	};
	TAILQ_INIT(&crew->waiting);
}

void crew_dismiss_await(struct crew *crew)
{
	pthread_mutex_lock(&crew->lock);
	bool staffed = crew->threads > 0;
	crew->dismisser = task_current();
	pthread_cond_broadcast(&crew->arrived);
	pthread_mutex_unlock(&crew->lock);
	if (staffed)
		task_wake_await();
	pthread_cond_destroy(&crew->arrived);
	pthread_mutex_destroy(&crew->lock);
}

static struct bdev_io *remove_entry(struct crew *crew, struct crew_entry *entry)
{
	TAILQ_REMOVE(&crew->waiting, entry, link);
	crew->waiting_count--;
	STORE_RELAXED(&entry->waits_for, NULL);
	return CONTAINER_OF(entry, struct bdev_io, scratch);
}

static struct bdev_io *remove_first(struct crew *crew)
{
	return crew->waiting_count ? remove_entry(crew, TAILQ_FIRST(&crew->waiting)) : NULL;
}

static void leave_and_unlock(struct crew *crew)
{
	struct task *dismisser = --crew->threads ? NULL : crew->dismisser;

	pthread_mutex_unlock(&crew->lock);
	if (dismisser)
		task_wake(dismisser);
}

static void start_thread(struct crew *crew)
{
	struct error error;
	int rc = worker_spawn(crew->run, crew);

	if (rc == 0)
		return;
	worker_explain(rc, &error);
	log_error("file I/O: %s", error.text);
	pthread_mutex_lock(&crew->lock);
	while (crew->threads == 1 && crew->waiting_count)
		crew->drop(remove_first(crew), BDEV_NO_MEMORY);
	leave_and_unlock(crew);
}

void crew_enqueue(struct crew *crew, struct bdev_io *io)
{
	struct crew_entry *entry = crew_entry_of(io);

	if (LOAD_RELAXED(&entry->aborted)) {
		crew->drop(io, BDEV_ABORTED);
		return;
	}
	pthread_mutex_lock(&crew->lock);
	TAILQ_INSERT_TAIL(&crew->waiting, entry, link);
	STORE_RELAXED(&entry->waits_for, crew);
	crew->waiting_count++;
	pthread_mutex_unlock(&crew->lock);
}

void crew_rouse(struct crew *crew)
{
	pthread_mutex_lock(&crew->lock);
	bool wake = crew->waiting_count && crew->idle_threads;
	bool hire = crew->waiting_count > crew->idle_threads && crew->threads < crew->most_threads;

	crew->threads += hire;
	pthread_mutex_unlock(&crew->lock);
	/* Outside the lock, since a thread on our own core may run at once and want it. */
	if (wake)
		pthread_cond_signal(&crew->arrived);
	if (hire)
		start_thread(crew);
}

void crew_add(struct crew *crew, struct bdev_io *io)
{
	crew_enqueue(crew, io);
	crew_rouse(crew);
}

void crew_abort(struct bdev_io *io)
{
	struct crew_entry *entry = crew_entry_of(io);
	struct crew *crew = LOAD_RELAXED(&entry->waits_for);

	STORE_RELAXED(&entry->aborted, true);
	if (!crew)
		return;
	pthread_mutex_lock(&crew->lock);
	if (LOAD_RELAXED(&entry->waits_for) == crew)
		crew->drop(remove_entry(crew, entry), BDEV_ABORTED);
	pthread_mutex_unlock(&crew->lock);
}

struct bdev_io *crew_next(struct crew *crew)
{
	struct timespec deadline;
	int rc = 0;

	clock_gettime(CLOCK_MONOTONIC, &deadline);
	deadline.tv_sec += IDLE_SECONDS;
	pthread_mutex_lock(&crew->lock);
	crew->idle_threads++;
	while (!crew->waiting_count && !crew->dismisser && rc == 0)
		rc = pthread_cond_clockwait(&crew->arrived, &crew->lock, CLOCK_MONOTONIC,
					    &deadline);
	crew->idle_threads--;

	struct bdev_io *io = remove_first(crew);
	if (io)
		pthread_mutex_unlock(&crew->lock);
	else
		leave_and_unlock(crew);
	return io;
}

unsigned int crew_take(struct crew *crew, struct bdev_io **ios, unsigned int most)
{
	unsigned int count = 0;

	pthread_mutex_lock(&crew->lock);
	while (count < most && crew->waiting_count)
		ios[count++] = remove_first(crew);
	pthread_mutex_unlock(&crew->lock);
	return count;
}
