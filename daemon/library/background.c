/* Runs Basalt on a thread of its own, for a program that keeps its threads. */
#include "library/library.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>

#include "core/control.h"
#include "core/task.h"
#include "core/worker.h"

struct start {
	const struct basalt_options *options;
	struct error *error;
	int result;
	struct task *keeper; /* once it runs */
};

static pthread_t control_thread;
static struct task *keeper;
static sem_t decided;

static int keep_running_await(void *argument, struct error *error)
{
	struct start **start = argument;

	(*start)->keeper = task_current();
	*start = NULL;
	sem_post(&decided);
	task_wake_await();
	return 0;
}

static void *run_control_thread(void *argument)
{
	struct start *start = argument;
	const struct basalt_options options = *start->options;
	struct error error;
	int rc = basalt_run(&options, keep_running_await, &start, &error);

	if (start) {
		start->result = rc;
		*start->error = error;
		sem_post(&decided);
	}
	return NULL;
}

static int spawn(pthread_t *thread, struct start *start)
{
	/* A fault that is blocked kills. The PCIe driver survives a removal by catching one. */
	static const int faults[] = {SIGBUS, SIGFPE, SIGILL, SIGSEGV};
	pthread_attr_t attributes;
	sigset_t signals;

	sigfillset(&signals);
	for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
		sigdelset(&signals, faults[i]);
	pthread_attr_init(&attributes);
	pthread_attr_setsigmask_np(&attributes, &signals);
	int rc = -pthread_create(thread, &attributes, run_control_thread, start);
	pthread_attr_destroy(&attributes);
	return rc;
}

int basalt_start(const struct basalt_options *options, struct error *error)
{
	struct start start = {options, error};
	pthread_t thread;

	sem_init(&decided, 0, 0);

	int rc = spawn(&thread, &start);
	if (rc)
		return worker_explain(rc, error);
	while (sem_wait(&decided))
		continue;
	if (start.keeper) {
		control_thread = thread;
		keeper = start.keeper;
	} else {
		pthread_join(thread, NULL);
	}
	return start.result;
}

void basalt_stop(void)
{
	if (!keeper)
		return;
	task_wake(keeper);
	pthread_join(control_thread, NULL);
	keeper = NULL;
}

int basalt_call(int (*function_await)(void *argument, struct error *error), void *argument,
		struct error *error)
{
	return control_call(function_await, argument, error);
}
