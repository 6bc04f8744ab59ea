/* The control thread's loop: libuv, with the control reactor inside it. */
#pragma once

#include <uv.h>

#include "core/error.h"

/* Runs `main` as a task, and the loop until that returns. Call after env_start(). */
int control_run(void (*main)(void *), void *argument, struct error *error);
uv_loop_t *control_loop(void);

/* For a thread that is no reactor: runs a task on the control thread, and blocks until its end. */
int control_call(int (*function_await)(void *argument, struct error *error), void *argument,
		 struct error *error);
