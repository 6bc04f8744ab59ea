/* A queue of one device's I/O, and the threads that serve it. They exist only while it is busy. */
#pragma once

#include <pthread.h>

#include "bdev/io.h"
#include "core/task.h"

/* The start of an I/O's scratch space, from file_submit() on. */
struct crew_entry {
	TAILQ_ENTRY(crew_entry) link;
	struct crew *_Atomic waits_for; /* changed under that crew's lock */
	atomic_bool aborted;
};

struct crew {
	void *(*run)(void *crew);
	/* Takes an I/O that is aborted, or for which no thread can start. On any thread. */
	void (*drop)(struct bdev_io *io, enum bdev_status status);
	unsigned int most_threads;

	pthread_mutex_t lock; /* guards the rest, and is never held across I/O */
	pthread_cond_t arrived;
	TAILQ_HEAD(, crew_entry) waiting;
	unsigned int waiting_count;
	unsigned int threads;
	unsigned int idle_threads;
	struct task *dismisser;
};

static inline struct crew_entry *crew_entry_of(struct bdev_io *io)
{
	return (struct crew_entry *)io->scratch;
}

void crew_init(struct crew *crew, void *(*run)(void *crew),
	       void (*drop)(struct bdev_io *io, enum bdev_status status),
	       unsigned int most_threads);
/* No I/O is left. Returns when no thread will touch the crew again. */
void crew_dismiss_await(struct crew *crew);

/* On the I/O's reactor. */
void crew_add(struct crew *crew, struct bdev_io *io);
/* The same in two steps, so that one waking serves a batch. */
void crew_enqueue(struct crew *crew, struct bdev_io *io);
void crew_rouse(struct crew *crew);
/* Drops an I/O that still waits, and marks any other. On the I/O's reactor. */
void crew_abort(struct bdev_io *io);

/* Waits for I/O. After NULL the thread has left the crew, and the device may be gone. */
struct bdev_io *crew_next(struct crew *crew);
/* Takes what waits now. */
unsigned int crew_take(struct crew *crew, struct bdev_io **ios, unsigned int most);
