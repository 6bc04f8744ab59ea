#include "apps/fio/instance.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "apps/fio/controller.h"
#include "apps/fio/guest.h"
#include "bdev/examine.h"
#include "core/log.h"
#include "library/library.h"

/* Guards all that follows. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static enum { UNSTARTED, RUNNING, ENDED } state;
static struct error why_ended;
static pid_t process;
static char *config_path;
static unsigned int jobs_left;

static int stop_examining_await(void *unused, struct error *error)
{
	bdevs_stop_examining();
	return 0;
}

/* With the affinity that fio began with, which this job's thread may have given up. */
static int start_on_all_cores(const struct basalt_options *options)
{
	cpu_set_t own, all;

	sched_getaffinity(0, sizeof(own), &own);
	sched_getaffinity(process, sizeof(all), &all);
	sched_setaffinity(0, sizeof(all), &all);

	int rc = basalt_start(options, &why_ended);
	sched_setaffinity(0, sizeof(own), &own);
	return rc;
}

static void stop(void)
{
	if (state != RUNNING)
		return;
	basalt_stop();
	state = ENDED;
	error_set(&why_ended, 0, "the engine has stopped, and starts only once a process");
}

/* A job that fio never started does not end. One that fio gave up on may be using a device. */
static void stop_at_exit(void)
{
	if (getpid() != process)
		return;
	pthread_mutex_lock(&lock);
	if (!guests_present())
		stop();
	pthread_mutex_unlock(&lock);
}

enum { CORE_LIST_BYTES = sizeof("[") + sizeof("1023,") * REACTORS_MAX };

static void list_cores(const cpu_set_t *cores, unsigned int most, char list[CORE_LIST_BYTES])
{
	char *end = list;

	for (int cpu = 0; cpu < CPU_SETSIZE && most; cpu++) {
		if (CPU_ISSET(cpu, cores)) {
			end += sprintf(end, "%c%d", end == list ? '[' : ',', cpu);
			most--;
		}
	}
	memcpy(end, "]", sizeof("]"));
}

static void start(const struct instance_plan *plan)
{
	static char cores[CORE_LIST_BYTES];
	static struct basalt_options options = {
		.env = {.cores = cores, .reactor_loop = guest_host_loop},
	};

	state = ENDED;
	process = getpid();
	jobs_left = plan->jobs;
	if ((plan->config_path && !(config_path = strdup(plan->config_path))) ||
	    atexit(stop_at_exit)) {
		error_set(&why_ended, 0, "out of memory");
		return;
	}
	options.config_path = config_path;
	controller_set_default_loss_timeout(plan->loss_timeout_sec);
	options.env.lent_reactors = MIN(plan->jobs_at_once, REACTORS_MAX - 1);
	guests_expect(options.env.lent_reactors);
	list_cores(&plan->cores, options.env.lent_reactors, cores);
	log_set_level(LOG_SINK_STDERR, LOG_LEVEL_WARNING);
	log_set_level(LOG_SINK_SYSLOG, LOG_LEVEL_ERROR);
	if (start_on_all_cores(&options))
		return;
	state = RUNNING;
	/* A job that names a controller wants its namespaces whole. */
	basalt_call(stop_examining_await, NULL, &why_ended);
}

static int check_running(struct error *error)
{
	return state == RUNNING ? 0 : error_set(error, -EINVAL, "%s", why_ended.text);
}

int instance_start(void (*make_plan)(struct instance_plan *plan), struct error *error)
{
	pthread_mutex_lock(&lock);
	if (state == UNSTARTED) {
		struct instance_plan plan = {0};

		make_plan(&plan);
		start(&plan);
	}

	int rc = check_running(error);
	pthread_mutex_unlock(&lock);
	return rc;
}

const char *instance_config_path(void)
{
	return config_path;
}

int instance_call(int (*function_await)(void *argument, struct error *error), void *argument,
		  struct error *error)
{
	pthread_mutex_lock(&lock);

	int rc = check_running(error);
	if (rc == 0)
		rc = basalt_call(function_await, argument, error);
	pthread_mutex_unlock(&lock);
	return rc;
}

void instance_job_ended(void)
{
	pthread_mutex_lock(&lock);
	if (state == RUNNING && --jobs_left == 0)
		stop();
	pthread_mutex_unlock(&lock);
}
