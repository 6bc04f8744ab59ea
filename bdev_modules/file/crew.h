/* A queue of one device's I/O, and the threads that serve it. They exist only while it is busy. */
#pragma once

#include <pthread.h>

#include "bdev/io.h"
#include "core/task.h"

/* An I/O's scratch space, from file_submit() on. */
struct crew_entry {
	TAILQ_ENTRY(crew_entry) link;
	struct crew *_Atomic waits_for; /* changed under that crew's lock */
	atomic_bool aborted;
};

struct crew {
	void *(*run)(void *crew);
	unsigned int most_threads;

	pthread_mutex_t lock; /* guards the rest, and is never held across I/O */
	pthread_cond_t arrived;
	TAILQ_HEAD(, crew_entry) waiting;
	unsigned int waiting_count;
	unsigned int threads;
	unsigned int idle_threads;
	int doorbell_fd; /* to signal for the next arrival, or -1 */
	struct task *dismisser;
};

static inline struct crew_entry *crew_entry_of(struct bdev_io *io)
{
	return (struct crew_entry *)io->scratch;
}

void crew_init(struct crew *crew, void *(*run)(void *crew), unsigned int most_threads);
/* No I/O is left. Returns when no thread will touch the crew again. */
void crew_dismiss_await(struct crew *crew);

/* Any thread may add. The I/O ends through bdev_complete_later(). */
void crew_add(struct crew *crew, struct bdev_io *io);
/* Ends an I/O that still waits, and marks any other. On the I/O's reactor. */
void crew_abort(struct bdev_io *io);

/* Waits for I/O. After NULL the thread has left the crew, and the device may be gone. */
struct bdev_io *crew_next(struct crew *crew);
/* Takes what waits now. If that is less than `most`, the next arrival signals the eventfd. */
unsigned int crew_take(struct crew *crew, struct bdev_io **ios, unsigned int most, int doorbell_fd);
