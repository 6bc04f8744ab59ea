/* Runs Basalt inside a program. */
#pragma once

#include "core/env.h"

__BEGIN_DECLS

struct basalt_options {
	struct env_options env;
	/* Optional: a file as rpc.py save_config prints it. Only its devices are created. */
	const char *config_path;
};

/*
 * Starts the reactors, creates the devices, and runs `main_await` as a task of the calling thread,
 * which is the control thread meanwhile. Then it deletes every device and stops the reactors.
 * Returns the first failure, as a negative errno with `error` filled in. A process can do this
 * once.
 */
int basalt_run(const struct basalt_options *options,
	       int (*main_await)(void *argument, struct error *error), void *argument,
	       struct error *error);

/*
 * In place of basalt_run(), for a program that keeps its threads. The control thread is then a new
 * one, which takes no signals. No other call may overlap a start or a stop.
 */
int basalt_start(const struct basalt_options *options, struct error *error);
void basalt_stop(void);
/*
 * From a thread of the program's own: runs a task on the control thread, and blocks until its end.
 */
int basalt_call(int (*function_await)(void *argument, struct error *error), void *argument,
		struct error *error);

__END_DECLS
