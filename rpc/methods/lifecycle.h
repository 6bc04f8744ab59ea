/* The daemon's way from start to stop, and which methods may be called on it. */
#pragma once

#include "rpc/methods/call.h"

/*
 * Makes the early calls of the configuration file, if there is one. The rest follow at once, or
 * with `wait_for_rpc` on framework_start_init.
 */
int lifecycle_start_await(const char *config_path, bool wait_for_rpc, struct error *error);

/* Returns 0 if a client may call the method now, or else the error's code. */
int lifecycle_admit(enum api_method method, struct error *error);

/* No call starts after this. The first request decides the exit status. */
void lifecycle_request_stop(int exit_status);
bool lifecycle_is_stopping(void);
/* Returns the exit status. */
int lifecycle_stop_request_await(void);
