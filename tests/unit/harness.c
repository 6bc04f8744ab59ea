#include "tests/unit/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "apps/perf/rng.h"
#include "core/control.h"
#include "core/env.h"

/* A lost wake-up shows as a hang, which this ends. */
enum { HANG_SECONDS = 60 };

static struct suite *suites;
static uint64_t seed = 1;
static int failures;

void suite_register(struct suite *suite)
{
	suite->next = suites;
	suites = suite;
}

struct random random_start(uint64_t stream)
{
	return (struct random){seed << 16 ^ stream};
}

uint64_t random_below(struct random *random, uint64_t limit)
{
	return split_mix(&random->state) % limit;
}

void settle_await(void)
{
	reactors_synchronize();
	task_yield_await();
}

void note_progress(void)
{
	alarm(HANG_SECONDS);
}

void spawn(void (*function)(void *), void *argument)
{
	assert_int_equal(task_start(function, argument), 0);
}

struct visit {
	struct message message;
	void (*function)(void *);
	void *argument;
	struct task *waiter;
};

static void visit_await(void *argument)
{
	const struct visit *visit = argument;

	visit->function(visit->argument);
	task_wake(visit->waiter);
}

static void start_visit(struct message *message)
{
	spawn(visit_await, CONTAINER_OF(message, struct visit, message));
}

void run_on_await(struct reactor *reactor, void (*function)(void *), void *argument)
{
	struct visit visit = {{.run = start_visit}, function, argument, task_current()};

	reactor_send(reactor, &visit.message);
	task_wake_await();
}

static void run_suite(void *argument)
{
	const struct suite *suite = argument;

	failures = _cmocka_run_group_tests(suite->name, suite->tests, suite->count, NULL, NULL);
}

/* Both reactors start on one core, and must be able to run at the same instant. */
static void move_to_spare_cores(void *unused)
{
	sched_setaffinity(0, sizeof(cpu_set_t), env_spare_cpus());
}

static int run_beside_reactors(struct suite *suite, struct error *error)
{
	const struct env_options options = {.buffer_bytes = (size_t)TEST_REACTORS * TEST_POOL_BYTES,
					    .no_hugepages = true,
					    .least_reactors = TEST_REACTORS};

	setenv("CMOCKA_TEST_ABORT", "1", true);

	int rc = env_start(&options, error);
	if (rc)
		return rc;
	reactor_call(&reactors[1], move_to_spare_cores, NULL);
	rc = control_run(run_suite, suite, error);
	env_stop();
	return rc;
}

static int print_usage(void)
{
	fputs("usage: unit_tests SUITE [PATTERN]\nsuites:", stderr);
	for (const struct suite *suite = suites; suite; suite = suite->next)
		fprintf(stderr, " %s", suite->name);
	fputs("\n", stderr);
	return EXIT_FAILURE;
}

int main(int count, char **arguments)
{
	const char *given_seed = getenv("BASALT_TEST_SEED");
	struct suite *suite = count > 1 ? suites : NULL;
	struct error error;

	while (suite && strcmp(suite->name, arguments[1]) != 0)
		suite = suite->next;
	if (!suite)
		return print_usage();
	if (count > 2)
		cmocka_set_test_filter(arguments[2]);
	if (given_seed)
		seed = strtoull(given_seed, NULL, 0);
	printf("BASALT_TEST_SEED=%" PRIu64 "\n", seed);
	note_progress();

	if (suite->needs == NEEDS_NOTHING) {
		run_suite(suite);
	} else if (run_beside_reactors(suite, &error)) {
		fprintf(stderr, "%s\n", error.text);
		return EXIT_FAILURE;
	}
	return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
