#include "core/task.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "core/tsan.h"

enum { STACK_BYTES = 256 * KIB, SPARE_STACKS = 8 };

/* Lies at the top of its own stack mapping, whose lowest page is a guard. */
struct task {
	ucontext_t context;
	ucontext_t resumer;
	const void *resumer_stack;
	size_t resumer_stack_bytes;
	void *fiber;
	void *resumer_fiber;
	void (*function)(void *);
	void *argument;
	struct reactor *reactor;
	struct message wake;
	struct task *next_spare;
	bool service;
	bool finished;
};

struct event_waiter {
	LIST_ENTRY(event_waiter) link;
	LIST_ENTRY(event_waiter) cancel_link;
	struct task *task;
	struct timer timeout;
	int result;
	bool cancellable;
};

static _Thread_local struct {
	struct task *current;
	struct task *spares;
	unsigned int spare_count;
	unsigned int live_count;
	struct event one_finished;
	LIST_HEAD(, event_waiter) cancellable;
	bool cancelled;
} tasks;

#ifdef __SANITIZE_ADDRESS__
#define ANNOUNCE_SWITCH __sanitizer_start_switch_fiber
#define CONFIRM_SWITCH __sanitizer_finish_switch_fiber
#else
#define ANNOUNCE_SWITCH(saved, stack, bytes) ((void)(saved))
#define CONFIRM_SWITCH(saved, stack, bytes) ((void)(saved))
#endif

static char *stack_of(struct task *task)
{
	return (char *)(task + 1) - STACK_BYTES;
}

static struct task *take_stack(void)
{
	struct task *task = tasks.spares;

	if (task) {
		tasks.spares = task->next_spare;
		tasks.spare_count--;
		return task;
	}

	char *stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
	if (stack == MAP_FAILED)
		return NULL;
	if (mprotect(stack, PAGE_BYTES, PROT_NONE)) {
		munmap(stack, STACK_BYTES);
		return NULL;
	}
	return (struct task *)(stack + STACK_BYTES) - 1;
}

static void retire(struct task *task)
{
	tasks.live_count -= !task->service;
	TSAN_DESTROY_FIBER(task->fiber);
	ASAN_UNPOISON_MEMORY_REGION(stack_of(task), STACK_BYTES);
	if (tasks.spare_count < SPARE_STACKS) {
		task->next_spare = tasks.spares;
		tasks.spares = task;
		tasks.spare_count++;
	} else {
		munmap(stack_of(task), STACK_BYTES);
	}
	event_signal(&tasks.one_finished);
}

static void resume(struct task *task)
{
	struct task *outer = tasks.current;
	void *saved = NULL;

	tasks.current = task;
	task->resumer_fiber = TSAN_CURRENT_FIBER();
	ANNOUNCE_SWITCH(&saved, stack_of(task), STACK_BYTES);
	TSAN_SWITCH_TO_FIBER(task->fiber);
	swapcontext(&task->resumer, &task->context);
	CONFIRM_SWITCH(saved, NULL, NULL);
	tasks.current = outer;
	if (task->finished)
		retire(task);
}

void task_wake_await(void)
{
	struct task *task = task_current();
	void *saved = NULL;

	ANNOUNCE_SWITCH(task->finished ? NULL : &saved, task->resumer_stack,
			task->resumer_stack_bytes);
	TSAN_SWITCH_TO_FIBER(task->resumer_fiber);
	swapcontext(&task->context, &task->resumer);
	CONFIRM_SWITCH(saved, &task->resumer_stack, &task->resumer_stack_bytes);
}

static void enter(void)
{
	struct task *task = tasks.current;

	CONFIRM_SWITCH(NULL, &task->resumer_stack, &task->resumer_stack_bytes);
	task->function(task->argument);
	task->finished = true;
	task_wake_await();
}

static void on_wake(struct message *message)
{
	resume(CONTAINER_OF(message, struct task, wake));
}

static void prepare_context(struct task *task)
{
	getcontext(&task->context);
	task->context.uc_stack.ss_sp = stack_of(task) + PAGE_BYTES;
	task->context.uc_stack.ss_size = STACK_BYTES - PAGE_BYTES - sizeof(*task);
	makecontext(&task->context, enter, 0);
	/* Left set, this makes AddressSanitizer forget the stack's red zones at each switch. */
	task->context.uc_stack = (stack_t){0};
}

static int start(void (*function)(void *), void *argument, bool service)
{
	struct task *task = take_stack();

	if (!task)
		return -ENOMEM;
	*task = (struct task){
		.fiber = TSAN_CREATE_FIBER(),
		.function = function,
		.argument = argument,
		.reactor = this_reactor,
		.wake.run = on_wake,
		.service = service,
	};
	prepare_context(task);
	tasks.live_count += !service;
	resume(task);
	return 0;
}

int task_start(void (*function)(void *), void *argument)
{
	return start(function, argument, false);
}

int task_start_service(void (*function)(void *), void *argument)
{
	return start(function, argument, true);
}

struct task *task_current(void)
{
	assert(tasks.current);
	return tasks.current;
}

void task_wake(struct task *task)
{
	reactor_send(task->reactor, &task->wake);
}

void task_yield_await(void)
{
	task_wake(task_current());
	task_wake_await();
}

struct visit {
	struct message message;
	void (*function)(void *);
	void *argument;
	struct task *task;
};

static void run_visit(struct message *message)
{
	const struct visit *visit = CONTAINER_OF(message, struct visit, message);

	visit->function(visit->argument);
	task_wake(visit->task);
}

void task_visit_await(struct reactor *reactor, void (*function)(void *), void *argument)
{
	struct visit visit = {{.run = run_visit}, function, argument, task_current()};

	reactor_send(reactor, &visit.message);
	task_wake_await();
}

struct errand {
	struct message message;
	int (*function)(void *);
	void *argument;
	struct task *task;
	struct error *error;
	int result;
};

static void run_errand(void *argument)
{
	struct errand *errand = argument;

	errand->result = errand->function(errand->argument);
	task_wake(errand->task);
}

static void start_errand(struct message *message)
{
	struct errand *errand = CONTAINER_OF(message, struct errand, message);

	if (task_start_service(run_errand, errand)) {
		errand->result = error_no_memory(errand->error);
		task_wake(errand->task);
	}
}

int task_run_await(struct reactor *reactor, int (*function)(void *), void *argument,
		   struct error *error)
{
	struct errand errand = {{.run = start_errand}, function, argument, task_current(), error};

	reactor_send(reactor, &errand.message);
	task_wake_await();
	return errand.result;
}

static void end_wait(struct event_waiter *waiter, int result)
{
	LIST_REMOVE(waiter, link);
	if (waiter->cancellable)
		LIST_REMOVE(waiter, cancel_link);
	timer_cancel(&waiter->timeout);
	waiter->result = result;
	task_wake(waiter->task);
}

void event_signal(struct event *event)
{
	struct event_waiter *waiter, *next;

	LIST_FOREACH_SAFE(waiter, &event->waiters, link, next)
		end_wait(waiter, 0);
}

static void on_timeout(struct timer *timer)
{
	end_wait(CONTAINER_OF(timer, struct event_waiter, timeout), -ETIMEDOUT);
}

static int wait_await(struct event *event, uint64_t deadline, bool cancellable)
{
	struct event_waiter waiter = {
		.task = task_current(),
		.timeout.expired = on_timeout,
		.cancellable = cancellable,
	};

	if (cancellable && tasks.cancelled)
		return -ECANCELED;
	LIST_INSERT_HEAD(&event->waiters, &waiter, link);
	if (cancellable)
		LIST_INSERT_HEAD(&tasks.cancellable, &waiter, cancel_link);
	if (deadline != TICKS_NEVER)
		timer_arm(&waiter.timeout, deadline);
	task_wake_await();
	/* NOLINTNEXTLINE(clang-analyzer-core.StackAddressEscape): end_wait() unlinks it. */
	return waiter.result;
}

void event_await(struct event *event)
{
	wait_await(event, TICKS_NEVER, false);
}

int event_until_await(struct event *event, uint64_t deadline)
{
	return wait_await(event, deadline, !task_current()->service);
}

void task_sleep_await(uint64_t deadline)
{
	wait_await(&(struct event){0}, deadline, false);
}

bool task_cancel_wait(const struct task *task)
{
	struct event_waiter *waiter;

	LIST_FOREACH(waiter, &tasks.cancellable, cancel_link) {
		if (waiter->task == task) {
			end_wait(waiter, -ECANCELED);
			return true;
		}
	}
	return false;
}

void tasks_cancel_waits(void)
{
	struct event_waiter *waiter, *next;

	tasks.cancelled = true;
	LIST_FOREACH_SAFE(waiter, &tasks.cancellable, cancel_link, next)
		end_wait(waiter, -ECANCELED);
}

void tasks_finish_await(void)
{
	while (tasks.live_count > 1)
		event_await(&tasks.one_finished);
}

struct member {
	struct task_group *group;
	void (*function)(void *);
	void *argument;
};

static void run_member(void *argument)
{
	const struct member member = *(const struct member *)argument;

	member.group->running++;
	member.function(member.argument);
	member.group->running--;
	event_signal(&member.group->one_ended);
}

void task_group_add_await(struct task_group *group, void (*function)(void *), void *argument)
{
	if (task_start(run_member, &(struct member){group, function, argument}))
		function(argument);
}

void task_group_await(struct task_group *group)
{
	while (group->running)
		event_await(&group->one_ended);
}

void task_lock_await(struct task_lock *lock)
{
	while (lock->held)
		event_await(&lock->released);
	lock->held = true;
}

void task_unlock(struct task_lock *lock)
{
	lock->held = false;
	event_signal(&lock->released);
}
