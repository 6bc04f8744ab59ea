#include "bdev_modules/file/crew.h"

#include <string.h>
#include <sys/eventfd.h>
#include <time.h>

#include "bdev/module.h"
#include "core/log.h"
#include "core/worker.h"

enum { IDLE_SECONDS = 2 };

static_assert(sizeof(struct crew_entry) <= sizeof(((struct bdev_io *)0)->scratch), "it fits");

void crew_init(struct crew *crew, void *(*run)(void *crew), unsigned int most_threads)
{
	*crew = (struct crew){
		.run = run,
		.most_threads = most_threads,
		.lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
		.arrived = PTHREAD_COND_INITIALIZER,
		.doorbell_fd = -1,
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
	int rc = worker_spawn(crew->run, crew);

	if (rc == 0)
		return;
	log_error("cannot start a thread for file I/O (%s); raise the limit on tasks or memory",
		  strerror(-rc));
	pthread_mutex_lock(&crew->lock);
	while (crew->threads == 1 && crew->waiting_count)
		bdev_complete_later(remove_first(crew), BDEV_NO_MEMORY);
	leave_and_unlock(crew);
}

void crew_add(struct crew *crew, struct bdev_io *io)
{
	struct crew_entry *entry = crew_entry_of(io);

	if (LOAD_RELAXED(&entry->aborted)) {
		bdev_complete_later(io, BDEV_ABORTED);
		return;
	}
	pthread_mutex_lock(&crew->lock);
	TAILQ_INSERT_TAIL(&crew->waiting, entry, link);
	STORE_RELAXED(&entry->waits_for, crew);

	bool has_taker = ++crew->waiting_count <= crew->idle_threads;
	bool hire = !has_taker && crew->threads < crew->most_threads;

	crew->threads += hire;
	if (has_taker)
		pthread_cond_signal(&crew->arrived);
	/* Under the lock, since the thread closes the descriptor when it has left. */
	if (crew->doorbell_fd >= 0)
		eventfd_write(crew->doorbell_fd, 1);
	crew->doorbell_fd = -1;
	pthread_mutex_unlock(&crew->lock);
	if (hire)
		start_thread(crew);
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
		bdev_complete_later(remove_entry(crew, entry), BDEV_ABORTED);
	pthread_mutex_unlock(&crew->lock);
}

struct bdev_io *crew_next(struct crew *crew)
{
	struct timespec deadline;
	int rc = 0;

	clock_gettime(CLOCK_MONOTONIC, &deadline);
	deadline.tv_sec += IDLE_SECONDS;
	pthread_mutex_lock(&crew->lock);
	crew->doorbell_fd = -1;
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

unsigned int crew_take(struct crew *crew, struct bdev_io **ios, unsigned int most, int doorbell_fd)
{
	unsigned int count = 0;

	pthread_mutex_lock(&crew->lock);
	while (count < most && crew->waiting_count)
		ios[count++] = remove_first(crew);
	crew->doorbell_fd = count < most ? doorbell_fd : -1;
	pthread_mutex_unlock(&crew->lock);
	return count;
}
