#include "tests/unit/harness.h"

#include <string.h>
#include <unistd.h>

#include "core/worker.h"

enum { STILL_WAITING = 1, AN_HOUR_MS = 3600 * 1000 };

static void note(char *trace, char letter)
{
	trace[strlen(trace)] = letter;
}

static void inner_await(void *trace)
{
	note(trace, 'i');
	task_yield_await();
	note(trace, 'I');
}

static void outer_await(void *trace)
{
	const struct task *self = task_current();

	note(trace, 'o');
	spawn(inner_await, trace);
	assert_ptr_equal(task_current(), self);
	note(trace, 'p');
	task_yield_await();
	note(trace, 'O');
}

static void a_task_runs_at_once_up_to_its_first_suspension(void **state)
{
	char trace[8] = "";

	spawn(outer_await, trace);
	assert_string_equal(trace, "oip");
	tasks_finish_await();
	assert_string_equal(trace, "oipIO");
}

static void keep_locals_await(void *argument)
{
	unsigned int *finished = argument;
	const struct task *self = task_current();
	const struct task *volatile locals[4 * KIB];

	for (size_t i = 0; i < ARRAY_SIZE(locals); i++)
		locals[i] = self;
	task_yield_await();
	for (size_t i = 0; i < ARRAY_SIZE(locals); i++)
		assert_ptr_equal(locals[i], self);
	++*finished;
}

static void fresh_and_reused_stacks_are_private(void **state)
{
	unsigned int finished = 0;

	for (int wave = 0; wave < 3; wave++) {
		for (int i = 0; i < 40; i++)
			spawn(keep_locals_await, &finished);
		tasks_finish_await();
	}
	assert_int_equal(finished, 120);
}

struct wait {
	struct event *event;
	uint64_t deadline;
	int result;
};

static void wait_await(void *argument)
{
	struct wait *wait = argument;

	wait->result = STILL_WAITING;
	wait->result = event_until_await(wait->event, wait->deadline);
}

static void wait_regardless_await(void *argument)
{
	struct wait *wait = argument;

	wait->result = STILL_WAITING;
	event_await(wait->event);
	wait->result = 0;
}

static void a_signal_wakes_every_waiter_but_none_that_comes_later(void **state)
{
	struct event event = {0};
	struct wait plain = {&event}, timed = {&event, ticks_after_ms(AN_HOUR_MS)};
	struct wait late = {&event, TICKS_NEVER};

	spawn(wait_regardless_await, &plain);
	spawn(wait_await, &timed);
	event_signal(&event);
	event_signal(&event);
	assert_int_equal(plain.result, STILL_WAITING);
	spawn(wait_await, &late);
	settle_await();
	assert_int_equal(plain.result, 0);
	assert_int_equal(timed.result, 0);
	assert_int_equal(late.result, STILL_WAITING);
	assert_int_equal(this_reactor->timer_count, 0);
	event_signal(&event);
	tasks_finish_await();
}

static void a_timeout_ends_its_own_wait_only(void **state)
{
	struct event event = {0};
	struct wait patient = {&event, ticks_after_ms(AN_HOUR_MS)};
	uint64_t deadline = ticks_after_ms(2);

	spawn(wait_await, &patient);
	assert_int_equal(event_until_await(&event, deadline), -ETIMEDOUT);
	assert_true(ticks_now() >= deadline);
	assert_int_equal(event_until_await(&event, 0), -ETIMEDOUT);
	assert_int_equal(patient.result, STILL_WAITING);
	event_signal(&event);
	tasks_finish_await();
	assert_int_equal(patient.result, 0);
}

static void a_signal_beats_a_deadline_that_has_not_been_noticed(void **state)
{
	struct event event = {0};
	struct wait overdue = {&event, 0};

	spawn(wait_await, &overdue);
	event_signal(&event);
	tasks_finish_await();
	assert_int_equal(overdue.result, 0);
}

static void cancel_waits_await(void *unused)
{
	struct event event = {0};
	struct wait timed = {&event, ticks_after_ms(AN_HOUR_MS)}, endless = {&event, TICKS_NEVER};
	struct wait plain = {&event};

	spawn(wait_await, &timed);
	spawn(wait_regardless_await, &plain);
	spawn(wait_await, &endless);
	tasks_cancel_waits();
	task_yield_await();
	assert_int_equal(timed.result, -ECANCELED);
	assert_int_equal(endless.result, -ECANCELED);
	assert_int_equal(plain.result, STILL_WAITING);
	assert_int_equal(this_reactor->timer_count, 0);
	assert_int_equal(event_until_await(&event, TICKS_NEVER), -ECANCELED);
	event_signal(&event);
	tasks_finish_await();
}

/* On a reactor, since a thread cannot take it back. */
static void cancelling_ends_the_timed_waits_of_one_thread(void **state)
{
	run_on_await(&reactors[1], cancel_waits_await, NULL);
	assert_int_equal(event_until_await(&(struct event){0}, 0), -ETIMEDOUT);
}

struct account {
	struct task_lock lock;
	struct random random;
	unsigned int balance;
};

static void deposit_await(void *argument)
{
	struct account *account = argument;

	for (int i = 0; i < 20; i++) {
		task_lock_await(&account->lock);

		unsigned int balance = account->balance;
		task_yield_await();
		account->balance = balance + 1;
		task_unlock(&account->lock);
		if (random_below(&account->random, 2))
			task_yield_await();
	}
}

static void a_lock_admits_one_task_at_a_time(void **state)
{
	struct account account = {.random = random_start(0)};

	for (int i = 0; i < 10; i++)
		spawn(deposit_await, &account);
	tasks_finish_await();
	assert_int_equal(account.balance, 200);
	assert_false(account.lock.held);
}

static void wake_task(void *task)
{
	task_wake(task);
}

static void a_wake_from_another_thread_may_precede_the_suspension(void **state)
{
	pid_t thread = gettid();

	reactor_call(&reactors[0], wake_task, task_current());
	task_wake_await();
	assert_int_equal(gettid(), thread);
}

static int read_byte(void *fd)
{
	char byte;

	assert_null(this_reactor);
	return read(*(const int *)fd, &byte, 1) == 1 ? byte : -EIO;
}

static int write_byte(void *fd)
{
	return write(*(const int *)fd, "x", 1) == 1 ? 0 : -EIO;
}

static void read_on_worker_await(void *fd)
{
	assert_int_equal(worker_run_await(read_byte, fd, &(struct error){0}), 'x');
}

static void blocked_workers_hold_up_no_other(void **state)
{
	enum { READERS = 8 };
	int ends[2];

	assert_int_equal(pipe(ends), 0);
	for (int i = 0; i < READERS; i++)
		spawn(read_on_worker_await, &ends[0]);
	for (int i = 0; i < READERS; i++)
		assert_int_equal(worker_run_await(write_byte, &ends[1], &(struct error){0}), 0);
	tasks_finish_await();
	close(ends[0]);
	close(ends[1]);
}

SUITE(tasks, NEEDS_REACTORS, cmocka_unit_test(a_task_runs_at_once_up_to_its_first_suspension),
      cmocka_unit_test(fresh_and_reused_stacks_are_private),
      cmocka_unit_test(a_signal_wakes_every_waiter_but_none_that_comes_later),
      cmocka_unit_test(a_timeout_ends_its_own_wait_only),
      cmocka_unit_test(a_signal_beats_a_deadline_that_has_not_been_noticed),
      cmocka_unit_test(cancelling_ends_the_timed_waits_of_one_thread),
      cmocka_unit_test(a_lock_admits_one_task_at_a_time),
      cmocka_unit_test(a_wake_from_another_thread_may_precede_the_suspension),
      cmocka_unit_test(blocked_workers_hold_up_no_other))
