#include "tests/unit/harness.h"

#include <sched.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { ALARMS = 300, SENDERS = TEST_REACTORS + 1, LETTERS = 5000 };

static struct alarm {
	struct timer timer;
	unsigned int armed_as; /* its place in the order of arming, or 0 if it must not ring */
} alarms[ALARMS];

static struct {
	uint64_t deadline;
	unsigned int armed_as;
} last_rung;

static void ring(struct timer *timer)
{
	struct alarm *alarm = CONTAINER_OF(timer, struct alarm, timer);

	assert_int_not_equal(alarm->armed_as, 0);
	assert_true(ticks_now() >= timer->deadline);
	assert_true(timer->deadline >= last_rung.deadline);
	if (timer->deadline == last_rung.deadline)
		assert_true(alarm->armed_as > last_rung.armed_as);
	last_rung.deadline = timer->deadline;
	last_rung.armed_as = alarm->armed_as;
	alarm->armed_as = 0;
}

static void sleep_until_await(uint64_t deadline)
{
	assert_int_equal(event_until_await(&(struct event){0}, deadline), -ETIMEDOUT);
}

static void shuffle_alarms_await(void *random)
{
	uint64_t start = ticks_now(), step = ticks_from_us(200);

	for (unsigned int i = 1; i <= 4 * ALARMS; i++) {
		struct alarm *alarm = &alarms[random_below(random, ALARMS)];

		alarm->timer.expired = ring;
		alarm->armed_as = random_below(random, 4) ? i : 0;
		if (alarm->armed_as)
			timer_arm(&alarm->timer, start + step * random_below(random, 20));
		else
			timer_cancel(&alarm->timer);
	}
	sleep_until_await(start + step * 20);
	for (size_t i = 0; i < ALARMS; i++)
		assert_int_equal(alarms[i].armed_as, 0);
	assert_int_equal(this_reactor->timer_count, 0);
}

static void timers_expire_by_deadline_and_then_in_the_order_of_arming(void **state)
{
	struct random random = random_start(0);

	shuffle_alarms_await(&random);
	run_on_await(&reactors[0], shuffle_alarms_await, &random);
}

static void overtake_distant_timer_await(void *unused)
{
	struct timer distant = {.expired = NULL};

	timer_arm(&distant, ticks_after_ms(UINT64_MAX));
	for (int i = 0; i < 3; i++) {
		reactor_settle();
		sleep_until_await(ticks_after_ms(1));
	}
	assert_true(distant.armed);
	timer_cancel(&distant);
}

static void a_near_timer_wakes_a_reactor_that_slept_for_a_distant_one(void **state)
{
	run_on_await(&reactors[0], overtake_distant_timer_await, NULL);
	run_on_await(&control_reactor, overtake_distant_timer_await, NULL);
}

static struct letter {
	struct message message;
	size_t sender;
	size_t number;
} letters[SENDERS][LETTERS];

static size_t letters_read[SENDERS];

static void read_letter(struct message *message)
{
	const struct letter *letter = CONTAINER_OF(message, struct letter, message);

	assert_ptr_equal(this_reactor, &reactors[0]);
	assert_int_equal(letter->number, letters_read[letter->sender]++);
}

static void send_letters(struct message *order)
{
	size_t sender = on_control_thread() ? TEST_REACTORS : this_reactor->index;

	for (size_t i = 0; i < LETTERS; i++) {
		letters[sender][i] = (struct letter){{.run = read_letter}, sender, i};
		reactor_send(&reactors[0], &letters[sender][i].message);
	}
}

static void each_senders_messages_arrive_once_and_in_order(void **state)
{
	struct message orders[TEST_REACTORS] = {0};

	for (size_t i = 0; i < TEST_REACTORS; i++) {
		orders[i].run = send_letters;
		reactor_send(&reactors[i], &orders[i]);
	}
	send_letters(NULL);
	reactors_synchronize(); /* all are sent */
	reactors_synchronize(); /* all are read */
	for (size_t i = 0; i < SENDERS; i++)
		assert_int_equal(letters_read[i], LETTERS);
}

struct ping {
	struct message message;
	atomic_bool arrived;
};

static void note_arrival(struct message *message)
{
	CONTAINER_OF(message, struct ping, message)->arrived = true;
}

static void spin_for(uint64_t ticks)
{
	for (uint64_t end = ticks_now() + ticks; ticks_now() < end;)
		continue;
}

/*
 * A lost wake-up hangs this. The pause before each message homes in on the moment at which the
 * reactor falls asleep. A busy machine gets through fewer rounds.
 */
static void a_message_wakes_a_reactor_that_is_just_falling_asleep(void **state)
{
	struct random random = random_start(0);
	struct reactor *reactor = &reactors[0];
	uint64_t end = ticks_after_ms(1000), step = ticks_from_us(1) / 8 + 1, pause = 0;

	for (int round = 0; round < 20000 && ticks_now() < end; round++) {
		struct ping ping = {.message.run = note_arrival};

		spin_for(pause + random_below(&random, step));

		bool asleep = reactor->sleeping;
		reactor_send(reactor, &ping.message);
		while (!ping.arrived)
			sched_yield();
		pause = asleep ? pause - MIN(pause, step) : pause + step;
	}
}

struct rally {
	struct message ball;
	struct task *umpire;
	unsigned int strokes_left;
};

static void hit(struct message *ball)
{
	struct rally *rally = CONTAINER_OF(ball, struct rally, ball);
	unsigned int player = --rally->strokes_left % SENDERS;

	if (rally->strokes_left == 0)
		task_wake(rally->umpire);
	else
		reactor_send(player < TEST_REACTORS ? &reactors[player] : &control_reactor, ball);
}

static void a_message_may_be_sent_on_from_its_own_callback(void **state)
{
	struct rally rally = {{.run = hit}, task_current(), 300};

	reactor_send(&reactors[0], &rally.ball);
	task_wake_await();
	assert_int_equal(rally.strokes_left, 0);
}

struct chore {
	struct deferred deferred;
	unsigned int runs;
};

static void do_chore(struct deferred *deferred)
{
	CONTAINER_OF(deferred, struct chore, deferred)->runs++;
}

static void deferred_work_runs_once_before_the_next_message(void **state)
{
	struct chore kept = {.deferred.run = do_chore}, dropped = kept;

	task_wake(task_current());
	deferred_schedule(&dropped.deferred);
	deferred_schedule(&kept.deferred);
	deferred_schedule(&kept.deferred);
	deferred_cancel(&dropped.deferred);
	assert_int_equal(kept.runs, 0);
	task_wake_await();
	assert_int_equal(kept.runs, 1);
	assert_int_equal(dropped.runs, 0);
}

static struct chore shared_chore = {.deferred.run = do_chore};

static void ask_for_chore(struct message *message)
{
	deferred_schedule(&shared_chore.deferred);
}

static void a_row_of_batched_messages_shares_its_deferred_work(void **state)
{
	const struct message plain = {.run = ask_for_chore}, batched = {NULL, ask_for_chore, true};
	struct message messages[] = {batched, batched, batched, plain, batched, batched};

	for (size_t i = 0; i < ARRAY_SIZE(messages); i++)
		reactor_send(this_reactor, &messages[i]);
	task_yield_await();
	assert_int_equal(shared_chore.runs, 3);
}

static struct watch watches[2];
static struct poller pollers[3];
static unsigned int calls[3];

static void stop_both_watches(struct watch *watch, uint32_t events)
{
	calls[0]++;
	watch_stop(&watches[0]);
	watch_stop(&watches[1]);
}

static void a_stopped_watch_misses_an_event_already_collected(void **state)
{
	calls[0] = 0;
	for (size_t i = 0; i < ARRAY_SIZE(watches); i++) {
		watches[i] = (struct watch){stop_both_watches, eventfd(1, EFD_CLOEXEC)};
		assert_int_equal(watch_start(&watches[i], EPOLLIN), 0);
	}
	task_yield_await();
	assert_int_equal(calls[0], 1);
	close(watches[0].fd);
	close(watches[1].fd);
}

static bool stop_self_and_second_poller(struct poller *poller)
{
	calls[poller - pollers]++;
	poller_stop(poller);
	poller_stop(&pollers[1]);
	return true;
}

static void a_poller_may_stop_itself_and_the_next(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(pollers); i++) {
		calls[i] = 0;
		pollers[i].poll = stop_self_and_second_poller;
		poller_start(&pollers[i]);
		poller_start(&pollers[i]);
	}
	task_yield_await();
	task_yield_await();
	assert_int_equal(calls[0], 1);
	assert_int_equal(calls[1], 0);
	assert_int_equal(calls[2], 1);
}

SUITE(reactors, NEEDS_REACTORS,
      cmocka_unit_test(timers_expire_by_deadline_and_then_in_the_order_of_arming),
      cmocka_unit_test(a_near_timer_wakes_a_reactor_that_slept_for_a_distant_one),
      cmocka_unit_test(each_senders_messages_arrive_once_and_in_order),
      cmocka_unit_test(a_message_wakes_a_reactor_that_is_just_falling_asleep),
      cmocka_unit_test(a_message_may_be_sent_on_from_its_own_callback),
      cmocka_unit_test(deferred_work_runs_once_before_the_next_message),
      cmocka_unit_test(a_row_of_batched_messages_shares_its_deferred_work),
      cmocka_unit_test(a_stopped_watch_misses_an_event_already_collected),
      cmocka_unit_test(a_poller_may_stop_itself_and_the_next))
