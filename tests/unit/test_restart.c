#include "tests/unit/harness.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "core/log.h"
#include "library/library.h"

static int log_reactor_count_await(void *unused, struct error *error)
{
	log_info("running on %u", reactor_count);
	return 0;
}

static int run(void)
{
	return basalt_run(&(struct basalt_options){0}, log_reactor_count_await, NULL,
			  &(struct error){0});
}

/* With four descriptors to spare, where each of two reactors needs three. */
static int run_short_of_descriptors(void)
{
	struct rlimit limit;
	int first_free = dup(STDERR_FILENO);

	close(first_free);
	getrlimit(RLIMIT_NOFILE, &limit);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)first_free + 4, limit.rlim_max});

	int rc = run();
	setrlimit(RLIMIT_NOFILE, &limit);
	for (int fd = first_free; fd < first_free + 4; fd++)
		assert_int_equal(close(fd), -1);
	return rc;
}

static void a_start_after_a_failed_one_has_its_own_reactors_and_a_log(void **state)
{
	int own_stderr = dup(STDERR_FILENO), log = memfd_create("log", MFD_CLOEXEC);
	char text[4 * KIB] = "";

	assert_int_equal(run_short_of_descriptors(), -EMFILE);
	dup2(log, STDERR_FILENO);

	int rc = run();
	dup2(own_stderr, STDERR_FILENO);
	assert_int_equal(rc, 0);
	assert_int_equal(reactor_count, 1);
	assert_true(pread(log, text, sizeof(text) - 1, 0) > 0);
	assert_non_null(strstr(text, "running on 1"));
}

SUITE(restart, NEEDS_NOTHING,
      cmocka_unit_test(a_start_after_a_failed_one_has_its_own_reactors_and_a_log))
