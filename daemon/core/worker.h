/* Workers are the threads that take whatever can block. They stay off the reactors' cores. */
#pragma once

#include <pthread.h>

#include "core/error.h"

/* Starts a detached thread. */
int worker_spawn(void *(*function)(void *), void *argument);
/* The same, with the stack that other people's libraries expect. */
int worker_spawn_deep(void *(*function)(void *), void *argument);
/* Says why a thread did not start, and returns `rc`. */
int worker_explain(int rc, struct error *error);

/*
 * Runs `function` on a thread of its own and returns its result. No pool is shared, so a call
 * that hangs delays no other. `error` is filled in only if the thread cannot start.
 */
int worker_run_await(int (*function)(void *), void *argument, struct error *error);
