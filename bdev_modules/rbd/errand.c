#include "bdev_modules/rbd/errand.h"

#include <signal.h>
#include <stdlib.h>

#include "core/task.h"
#include "core/worker.h"

enum { RETRY_MS = 1000 };

struct errand {
	struct ceph_errand plan;
	struct message ending;
	struct timer retry;
	struct event ended;
	LIST_ENTRY(errand) link;
	unsigned int references; /* the thread's, and one for each task that waits */
	bool has_ended;
	/* The thread's, until it has ended. */
	int result;
	struct error error;
};

static LIST_HEAD(, errand) running;

static void release(struct errand *errand)
{
	if (--errand->references == 0)
		free(errand);
}

static void end(struct message *message)
{
	struct errand *errand = CONTAINER_OF(message, struct errand, ending);

	LIST_REMOVE(errand, link);
	errand->has_ended = true;
	errand->plan.end(errand->plan.subject);
	event_signal(&errand->ended);
	release(errand);
}

static void *run(void *argument)
{
	struct errand *errand = argument;
	sigset_t all;

	/* Ceph's own threads inherit this. */
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, NULL);
	errand->result = errand->plan.run(errand->plan.subject, &errand->error);
	reactor_send(&control_reactor, &errand->ending);
	return NULL;
}

static struct errand *create(struct ceph_errand plan)
{
	struct errand *errand = malloc(sizeof(*errand));

	if (errand) {
		*errand = (struct errand){.plan = plan, .ending.run = end, .references = 1};
		LIST_INSERT_HEAD(&running, errand, link);
	}
	return errand;
}

static int check_wait(int rc, struct error *error)
{
	if (rc == -ECANCELED)
		return error_set(error, rc, "the wait for the cluster was cut short");
	return rc == -ETIMEDOUT ? -ETIME : rc;
}

static int end_await(struct errand *errand, uint64_t deadline, struct error *error)
{
	int rc = 0;

	while (!errand->has_ended && rc == 0)
		rc = event_until_await(&errand->ended, deadline);
	return errand->has_ended ? 0 : check_wait(rc, error);
}

static struct errand *find(struct uuid topic)
{
	struct errand *errand = NULL;

	if (uuid_is_set(topic))
		LIST_FOREACH(errand, &running, link)
			if (uuid_equal(errand->plan.topic, topic))
				break;
	return errand;
}

static int turn_await(struct uuid topic, uint64_t deadline, struct error *error)
{
	int rc = 0;

	for (struct errand *earlier; rc == 0 && (earlier = find(topic));) {
		earlier->references++;
		rc = end_await(earlier, deadline, error);
		release(earlier);
	}
	return rc == 0 && ticks_now() >= deadline ? -ETIME : rc;
}

int ceph_errand_await(struct ceph_errand plan, uint64_t deadline, struct error *error)
{
	int rc = turn_await(plan.topic, deadline, error);
	struct errand *errand = rc ? NULL : create(plan);

	if (!errand) {
		plan.end(plan.subject);
		return rc ? rc : error_no_memory(error);
	}
	if ((rc = worker_spawn_deep(run, errand))) {
		end(&errand->ending);
		return worker_explain(rc, error);
	}
	errand->references++;
	if ((rc = end_await(errand, deadline, error)) == 0 && (rc = errand->result))
		*error = errand->error;
	release(errand);
	return rc;
}

static void try_to_start(struct timer *retry)
{
	if (worker_spawn_deep(run, CONTAINER_OF(retry, struct errand, retry)))
		timer_arm(retry, ticks_after_ms(RETRY_MS));
}

/* Without memory even for this, the subject stays as it is, which harms no data. */
void ceph_errand_start(struct ceph_errand plan)
{
	struct errand *errand = create(plan);

	if (!errand)
		return;
	errand->retry.expired = try_to_start;
	try_to_start(&errand->retry);
}

bool ceph_errands_are_running(void)
{
	return !LIST_EMPTY(&running);
}
