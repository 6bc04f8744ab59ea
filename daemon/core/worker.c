#include "core/worker.h"

#include <string.h>

#include "core/env.h"
#include "core/task.h"

enum { WORKER_STACK_BYTES = 256 * KIB, DEEP_STACK_BYTES = 8 * MIB };

static int spawn(void *(*function)(void *), void *argument, size_t stack_bytes)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attributes, stack_bytes);
	pthread_attr_setaffinity_np(&attributes, sizeof(cpu_set_t), env_spare_cpus());
	int rc = -pthread_create(&thread, &attributes, function, argument);
	pthread_attr_destroy(&attributes);
	return rc;
}

int worker_spawn(void *(*function)(void *), void *argument)
{
	return spawn(function, argument, WORKER_STACK_BYTES);
}

int worker_spawn_deep(void *(*function)(void *), void *argument)
{
	return spawn(function, argument, DEEP_STACK_BYTES);
}

int worker_explain(int rc, struct error *error)
{
	return error_set(
		error, rc,
		"cannot start a thread (%s); raise the limit on tasks (ulimit -u) or memory",
		strerror(-rc));
}

struct errand {
	int (*function)(void *);
	void *argument;
	struct task *waiter;
	int result;
};

static void *run_errand(void *argument)
{
	struct errand *errand = argument;

	errand->result = errand->function(errand->argument);
	task_wake(errand->waiter);
	return NULL;
}

int worker_run_await(int (*function)(void *), void *argument, struct error *error)
{
	struct errand errand = {function, argument, task_current(), 0};
	int rc = worker_spawn(run_errand, &errand);

	if (rc)
		return worker_explain(rc, error);
	task_wake_await();
	return errand.result;
}
