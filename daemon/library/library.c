#include "library/library.h"

#include "core/control.h"
#include "core/log.h"
#include "core/worker.h"
#include "library/parts.h"
#include "rpc/methods/lifecycle.h"

struct program {
	const struct basalt_options *options;
	int (*main_await)(void *argument, struct error *error);
	void *argument;
	struct error *error;
	int result;
};

static void run(void *argument)
{
	struct program *program = argument;

	parts_register();
	program->result =
		lifecycle_start_await(program->options->config_path, START_DEVICES, program->error);
	if (program->result == 0)
		program->result = program->main_await(program->argument, program->error);
	parts_stop_await();
}

int basalt_run(const struct basalt_options *options,
	       int (*main_await)(void *argument, struct error *error), void *argument,
	       struct error *error)
{
	static bool has_run;
	struct program program = {options, main_await, argument, error};

	if (has_run)
		return error_set(error, -EALREADY,
				 "basalt_run() starts only once in a process, as DPDK does; do all "
				 "the work in the first call");

	int rc = log_start();
	if (rc)
		return worker_explain(rc, error);
	if ((rc = env_start(&options->env, error)) == 0) {
		has_run = true;
		log_keep_to(env_spare_cpus());
		rc = control_run(run, &program, error);
		env_stop();
	}
	log_stop();
	return rc ? rc : program.result;
}
