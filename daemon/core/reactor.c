#include "core/reactor.h"

#include <semaphore.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "core/stream.h"

/* Waking costs about as much as this much polling, so a shorter sleep was not worth taking. */
enum { LONGEST_SPIN_US = 50, SHORTEST_SPIN_US = 2 };
enum { LOAD_WINDOW_MS = 100 };

_Thread_local struct reactor *this_reactor;
struct reactor control_reactor = {.index = REACTORS_MAX};
struct reactor reactors[REACTORS_MAX];
unsigned int reactor_count;

/* Equal deadlines compare as "later", so such timers expire in the order they were armed. */
static int compare_timers(const struct timer *a, const struct timer *b)
{
	return a->deadline < b->deadline ? -1 : 1;
}

RB_GENERATE_INTERNAL(timer_tree, timer, node, compare_timers, __attribute__((unused)) static)

static void note_first_deadline(struct reactor *reactor)
{
	const struct timer *first = RB_MIN(timer_tree, &reactor->timers);

	reactor->first_deadline = first ? first->deadline : TICKS_NEVER;
}

void timer_cancel(struct timer *timer)
{
	if (!timer->armed)
		return;
	timer->armed = false;
	RB_REMOVE(timer_tree, &this_reactor->timers, timer);
	this_reactor->timer_count--;
	if (timer->deadline == this_reactor->first_deadline)
		note_first_deadline(this_reactor);
}

void timer_arm(struct timer *timer, uint64_t deadline)
{
	timer_cancel(timer);
	timer->armed = true;
	timer->deadline = deadline;
	RB_INSERT(timer_tree, &this_reactor->timers, timer);
	this_reactor->timer_count++;
	this_reactor->first_deadline = MIN(this_reactor->first_deadline, deadline);
}

void deferred_cancel(struct deferred *deferred)
{
	if (deferred->queued)
		TAILQ_REMOVE(&this_reactor->deferred, deferred, link);
	deferred->queued = false;
}

static int register_watch(struct reactor *reactor, int operation, struct watch *watch,
			  uint32_t events)
{
	struct epoll_event event = {.events = events, .data.ptr = watch};

	watch->events = events;
	return epoll_ctl(reactor->epoll_fd, operation, watch->fd, &event) ? -errno : 0;
}

int watch_start(struct watch *watch, uint32_t events)
{
	return register_watch(this_reactor, EPOLL_CTL_ADD, watch, events);
}

void watch_change(struct watch *watch, uint32_t events)
{
	if (events != watch->events)
		register_watch(this_reactor, EPOLL_CTL_MOD, watch, events);
}

void watch_stop(struct watch *watch)
{
	struct reactor *reactor = this_reactor;

	register_watch(reactor, EPOLL_CTL_DEL, watch, 0);
	for (int i = 0; i < reactor->event_count; i++)
		if (reactor->events[i].data.ptr == watch)
			reactor->events[i].data.ptr = NULL;
}

void poller_start(struct poller *poller)
{
	if (!poller->active)
		TAILQ_INSERT_TAIL(&this_reactor->pollers, poller, link);
	poller->active = true;
}

void poller_stop(struct poller *poller)
{
	if (!poller->active)
		return;
	if (this_reactor->next_poller == poller)
		this_reactor->next_poller = TAILQ_NEXT(poller, link);
	TAILQ_REMOVE(&this_reactor->pollers, poller, link);
	poller->active = false;
}

void reactor_send(struct reactor *reactor, struct message *message)
{
	struct message *head = LOAD_RELAXED(&reactor->mailbox);

	/*
	 * Sequentially consistent, as is sleep(): either the reactor sees this message before it
	 * sleeps, or we see that it sleeps. Whoever filled an empty mailbox has rung already.
	 */
	do
		message->next = head;
	while (!atomic_compare_exchange_weak(&reactor->mailbox, &head, message));
	if (!head && atomic_load(&reactor->sleeping))
		eventfd_write(reactor->doorbell.fd, 1);
}

struct call {
	struct message message;
	void (*function)(void *);
	void *argument;
	sem_t *done;
};

static void run_call(struct message *message)
{
	struct call *call = CONTAINER_OF(message, struct call, message);

	call->function(call->argument);
	sem_post(call->done);
}

static void call_range(struct reactor *first, unsigned int count, void (*function)(void *),
		       void *argument)
{
	struct call calls[REACTORS_MAX];
	sem_t done;

	assert(on_control_thread());
	sem_init(&done, 0, 0);
	for (unsigned int i = 0; i < count; i++) {
		calls[i] = (struct call){{.run = run_call}, function, argument, &done};
		reactor_send(&first[i], &calls[i].message);
	}
	while (count)
		count -= sem_wait(&done) == 0;
	sem_destroy(&done);
}

void reactor_call(struct reactor *reactor, void (*function)(void *), void *argument)
{
	call_range(reactor, 1, function, argument);
}

void reactors_call(void (*function)(void *), void *argument)
{
	call_range(reactors, reactor_count, function, argument);
}

static void do_nothing(void *unused)
{
}

void reactors_synchronize(void)
{
	reactors_call(do_nothing, NULL);
}

static void run_deferred(struct reactor *reactor)
{
	struct deferred *deferred;

	while ((deferred = TAILQ_FIRST(&reactor->deferred))) {
		TAILQ_REMOVE(&reactor->deferred, deferred, link);
		deferred->queued = false;
		stream_settle();
		deferred->run(deferred);
	}
}

static void collect_events(struct reactor *reactor, int timeout)
{
	int count = epoll_wait(reactor->epoll_fd, reactor->events, REACTOR_EVENT_BATCH, timeout);

	reactor->event_count = MAX(count, 0);
}

static bool run_events(struct reactor *reactor)
{
	bool any = reactor->event_count > 0;

	for (int i = 0; i < reactor->event_count; i++) {
		struct watch *watch = reactor->events[i].data.ptr;

		if (watch) {
			reactor->now = ticks_now();
			watch->ready(watch, reactor->events[i].events);
			run_deferred(reactor);
		}
	}
	reactor->event_count = 0;
	return any;
}

static bool run_pollers(struct reactor *reactor)
{
	bool any = false;

	for (struct poller *poller = TAILQ_FIRST(&reactor->pollers); poller;
	     poller = reactor->next_poller) {
		reactor->next_poller = TAILQ_NEXT(poller, link);
		any |= poller->poll(poller);
		run_deferred(reactor);
	}
	return any;
}

static bool run_messages(struct reactor *reactor)
{
	struct message *oldest = NULL;

	if (!LOAD_RELAXED(&reactor->mailbox))
		return false;
	for (struct message *newest = atomic_exchange(&reactor->mailbox, NULL); newest;) {
		struct message *message = newest;

		newest = message->next;
		message->next = oldest;
		oldest = message;
	}
	while (oldest) {
		struct message *message = oldest;

		oldest = message->next;

		bool row_goes_on = message->batched && oldest && oldest->batched;
		message->run(message);
		if (!row_goes_on)
			run_deferred(reactor);
	}
	return true;
}

static bool run_timers(struct reactor *reactor)
{
	uint64_t now = reactor->now;
	bool any = reactor->first_deadline <= now;

	while (reactor->first_deadline <= now) {
		struct timer *timer = RB_MIN(timer_tree, &reactor->timers);

		timer_cancel(timer);
		timer->expired(timer);
		run_deferred(reactor);
	}
	return any;
}

/* Sockets come before timers, so that a keep-alive that has arrived is never taken for late. */
bool reactor_turn(void)
{
	struct reactor *reactor = this_reactor;

	reactor->now = ticks_now();
	if (reactor->event_count == 0)
		collect_events(reactor, 0);

	bool worked = run_events(reactor);
	worked |= run_pollers(reactor);
	worked |= run_messages(reactor);
	worked |= run_timers(reactor);
	return worked;
}

void reactor_settle(void)
{
	struct reactor *reactor = this_reactor;

	run_deferred(reactor);
	/*
	 * An alarm that is too early costs one empty turn; moving it would cost a call each time.
	 */
	if (reactor->first_deadline >= reactor->alarm_deadline)
		return;

	uint64_t now = ticks_now();
	uint64_t ticks = reactor->first_deadline - MIN(now, reactor->first_deadline);
	uint64_t rate = ticks_per_second();
	struct itimerspec wait = {
		.it_value = {(time_t)(ticks / rate),
			     (long)MAX(ticks % rate * 1000000000 / rate, 1)},
	};

	timerfd_settime(reactor->alarm.fd, 0, &wait, NULL);
	reactor->alarm_deadline = reactor->first_deadline;
}

static bool prepare_to_sleep(struct reactor *reactor)
{
	reactor_settle();
	atomic_store(&reactor->sleeping, true);
	return !atomic_load(&reactor->mailbox);
}

bool reactor_catch_up(void)
{
	struct reactor *reactor = this_reactor;

	reactor->stay_awake = false;
	return !reactor_turn() && !reactor->stay_awake && prepare_to_sleep(reactor);
}

static void sleep_until_event(struct reactor *reactor)
{
	if (prepare_to_sleep(reactor))
		collect_events(reactor, -1);
	STORE_RELAXED(&reactor->sleeping, false);
}

/* Polls through the gaps between requests only while they are short enough to be caught. */
static void adapt_spin(struct reactor *reactor, uint64_t gap)
{
	uint64_t longest = ticks_from_us(LONGEST_SPIN_US);

	if (gap < longest)
		reactor->spin_ticks = longest;
	else
		reactor->spin_ticks = MAX(reactor->spin_ticks / 2, ticks_from_us(SHORTEST_SPIN_US));
}

static void close_load_window(struct reactor *reactor, uint64_t now)
{
	uint64_t busy = reactor->busy_ticks - reactor->busy_before_window;

	STORE_RELAXED(&reactor->busy_percent,
		      (unsigned int)(100 * busy / (now - LOAD_RELAXED(&reactor->window_start))));
	STORE_RELAXED(&reactor->window_start, now);
	reactor->busy_before_window = reactor->busy_ticks;
}

/* A window that has stayed open too long means that the reactor sleeps. */
unsigned int reactor_busy_percent(const struct reactor *reactor)
{
	uint64_t stale_at =
		LOAD_RELAXED(&reactor->window_start) + 2 * ticks_from_ms(LOAD_WINDOW_MS);

	return ticks_now() < stale_at ? LOAD_RELAXED(&reactor->busy_percent) : 0;
}

void reactor_run_until(const bool *done)
{
	struct reactor *reactor = this_reactor;
	uint64_t turn_start = ticks_now();
	uint64_t last_work = turn_start;
	uint64_t window_ticks = ticks_from_ms(LOAD_WINDOW_MS);

	STORE_RELAXED(&reactor->sleeping, false);
	while (!*done) {
		bool worked = reactor_turn();
		uint64_t now = ticks_now();

		if (worked) {
			reactor->busy_ticks += now - turn_start;
			last_work = now;
		} else if (!reactor->stay_awake &&
			   (reactor->skip_spin || now - last_work > reactor->spin_ticks)) {
			sleep_until_event(reactor);
			now = ticks_now();
			adapt_spin(reactor, now - last_work);
		}
		if (now - LOAD_RELAXED(&reactor->window_start) >= window_ticks)
			close_load_window(reactor, now);
		reactor->skip_spin = false;
		reactor->stay_awake = false;
		turn_start = now;
	}
}

void reactor_run(void)
{
	STORE_RELAXED(&this_reactor->window_start, ticks_now());
	reactor_run_until(&this_reactor->stopping);
}

static void clear_doorbell(struct watch *watch, uint32_t events)
{
	eventfd_t count;

	eventfd_read(watch->fd, &count);
}

static void clear_alarm(struct watch *watch, uint32_t events)
{
	clear_doorbell(watch, events);
	this_reactor->alarm_deadline = TICKS_NEVER;
}

int reactor_init(struct reactor *reactor)
{
	TAILQ_INIT(&reactor->deferred);
	TAILQ_INIT(&reactor->pollers);
	RB_INIT(&reactor->timers);
	reactor->first_deadline = TICKS_NEVER;
	reactor->alarm_deadline = TICKS_NEVER;
	reactor->sleeping = true;
	reactor->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	reactor->doorbell.ready = clear_doorbell;
	reactor->doorbell.fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	reactor->alarm.ready = clear_alarm;
	reactor->alarm.fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);

	int rc = reactor->epoll_fd < 0 || reactor->doorbell.fd < 0 || reactor->alarm.fd < 0 ? -errno
											    : 0;
	if (rc || (rc = register_watch(reactor, EPOLL_CTL_ADD, &reactor->doorbell, EPOLLIN)) ||
	    (rc = register_watch(reactor, EPOLL_CTL_ADD, &reactor->alarm, EPOLLIN)))
		reactor_close(reactor);
	return rc;
}

void reactor_close(struct reactor *reactor)
{
	close(reactor->epoll_fd);
	close(reactor->doorbell.fd);
	close(reactor->alarm.fd);
}

void reactor_adopt(struct reactor *reactor)
{
	this_reactor = reactor;
	reactor->thread_id = gettid();
	reactor->started_at = ticks_now();
	reactor->now = reactor->started_at;
}
