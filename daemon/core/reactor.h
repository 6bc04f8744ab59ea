/*
 * A reactor is one thread's event loop. It polls while it has work and sleeps when it has none.
 * The control thread has one too, driven from libuv, so all of this works there as well.
 *
 * Every callback runs on the reactor that it was registered on. Only reactor_send() and the
 * reactor_call() family cross threads.
 */
#pragma once

#include <bsd/sys/tree.h>
#include <sched.h>
#include <sys/epoll.h>

#include "core/ticks.h"
#include "core/util.h"

enum { REACTORS_MAX = 127, REACTOR_EVENT_BATCH = 64 };

/* Lives in the object that it is about, so that sending can neither fail nor allocate. */
struct message {
	struct message *next;
	void (*run)(struct message *message);
	bool batched; /* a row of these counts as one callback, so one send can answer them all */
};

/* Runs when the current callback has returned, before the reactor does anything else. */
struct deferred {
	TAILQ_ENTRY(deferred) link;
	void (*run)(struct deferred *deferred);
	bool queued;
};

struct timer {
	RB_ENTRY(timer) node;
	void (*expired)(struct timer *timer);
	uint64_t deadline;
	bool armed;
};

/* A descriptor. It is level-triggered unless its events have EPOLLET. */
struct watch {
	void (*ready)(struct watch *watch, uint32_t events);
	int fd;
	uint32_t events;
};

/*
 * Called each turn while the reactor is awake; returns whether it found work. It does not keep
 * the reactor awake, so it needs a watch as well, or reactor_stay_awake().
 */
struct poller {
	TAILQ_ENTRY(poller) link;
	bool (*poll)(struct poller *poller);
	bool active;
};

struct reactor {
	/* Written by other threads. */
	_Alignas(CACHE_LINE_BYTES) struct message *_Atomic mailbox;
	atomic_bool sleeping;

	/* Fixed before the thread starts. */
	_Alignas(CACHE_LINE_BYTES) unsigned int index; /* REACTORS_MAX for the control thread */
	int cpu;
	int numa_node;
	int epoll_fd;
	struct watch doorbell;
	struct watch alarm;

	/* Written by the reactor's thread, for any to read. */
	_Atomic uint64_t window_start;
	atomic_uint busy_percent; /* in the window before */

	/* Owned by the reactor's thread. */
	_Alignas(CACHE_LINE_BYTES) uint64_t now;
	TAILQ_HEAD(, deferred) deferred;
	TAILQ_HEAD(, poller) pollers;
	struct poller *next_poller;
	RB_HEAD(timer_tree, timer) timers;
	uint64_t first_deadline;
	uint64_t alarm_deadline;
	struct epoll_event events[REACTOR_EVENT_BATCH];
	int event_count;
	uint64_t spin_ticks;
	uint64_t started_at;
	uint64_t busy_ticks;
	uint64_t busy_before_window;
	unsigned int timer_count;
	pid_t thread_id;
	bool skip_spin;
	bool stay_awake;
	bool stopping;
	struct copier *copier; /* its DMA engine, or NULL */
};

extern _Thread_local struct reactor *this_reactor;
extern struct reactor control_reactor;
extern struct reactor reactors[REACTORS_MAX];
extern unsigned int reactor_count;

static inline bool on_control_thread(void)
{
	return this_reactor == &control_reactor;
}

static inline cpu_set_t reactor_core(const struct reactor *reactor)
{
	cpu_set_t core;

	CPU_ZERO(&core);
	CPU_SET(reactor->cpu, &core);
	return core;
}

/* If this turn finds no work, the reactor sleeps at once and leaves its core to other threads. */
static inline void reactor_skip_spin(void)
{
	this_reactor->skip_spin = true;
}

/* For a poller whose source has no descriptor: another turn follows this one without sleep. */
static inline void reactor_stay_awake(void)
{
	this_reactor->stay_awake = true;
}

int reactor_init(struct reactor *reactor);
/* For one that has never run. */
void reactor_close(struct reactor *reactor);
/* Makes the calling thread the reactor's own. */
void reactor_adopt(struct reactor *reactor);
/* Polls and sleeps until `stopping` is set. */
void reactor_run(void);
/* The same, until one of the reactor's callbacks sets `done`. Not from a callback. */
void reactor_run_until(const bool *done);

/*
 * For a thread that runs another loop: wait there for `epoll_fd`, call reactor_settle() before
 * each wait, and reactor_turn() when it is readable.
 */
void reactor_settle(void);
bool reactor_turn(void);
/* Both in one, for a reactor with pollers: takes a turn, and says whether it may now wait. */
bool reactor_catch_up(void);

/* Any thread may ask how much of the last tenth of a second the reactor worked. */
unsigned int reactor_busy_percent(const struct reactor *reactor);

/* Any thread may send. One sender's messages arrive in order. */
void reactor_send(struct reactor *reactor, struct message *message);

/*
 * The control thread runs a short function on one reactor, or on all at once, and blocks until it
 * has run. Reactors never block, so this takes one turn, and no other task can change the object
 * graph meanwhile.
 */
void reactor_call(struct reactor *reactor, void (*function)(void *), void *argument);
void reactors_call(void (*function)(void *), void *argument);
/* Returns when no reactor still uses a pointer, or lent memory, that it took before the call. */
void reactors_synchronize(void);

static inline void deferred_schedule(struct deferred *deferred)
{
	if (deferred->queued)
		return;
	deferred->queued = true;
	TAILQ_INSERT_TAIL(&this_reactor->deferred, deferred, link);
}

void deferred_cancel(struct deferred *deferred);

/* Arming an armed timer moves it. */
void timer_arm(struct timer *timer, uint64_t deadline);
void timer_cancel(struct timer *timer);

int watch_start(struct watch *watch, uint32_t events);
void watch_change(struct watch *watch, uint32_t events);
/* No callback follows, not even for an event that the reactor has already collected. */
void watch_stop(struct watch *watch);

/* Both may be repeated, and may be called from a poller. */
void poller_start(struct poller *poller);
void poller_stop(struct poller *poller);
