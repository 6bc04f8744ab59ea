/* The daemon's way from start to stop, and which methods may be called on it. */
#pragma once

#include "rpc/methods/call.h"

enum start_mode {
	START_WHOLE,
	START_ON_RPC,  /* makes the early calls, and leaves the rest for framework_start_init */
	START_DEVICES, /* leaves out the calls that would serve hosts */
};

/* Optional, before the start. With no folder, settings are only recorded for a successor. */
int lifecycle_open_state_await(const char *folder, struct error *error);
/* Restores the state or, if that is blank, makes the calls of any configuration file. */
int lifecycle_start_await(const char *config_path, enum start_mode mode, struct error *error);

/* Returns 0 if a client may call the method now, or else the error's code. */
int lifecycle_admit(enum api_method method, struct error *error);
/* A client's call, as rpc_call_await(). What it changes is saved before this returns. */
int lifecycle_call_await(enum api_method method, json_t *params, json_t **result,
			 struct error *error);

/* No call starts after this. The first request decides the exit status. */
void lifecycle_request_stop(int exit_status);
bool lifecycle_is_stopping(void);
/* Returns the exit status. */
int lifecycle_stop_request_await(void);
/* The function is called when the start is complete. */
void lifecycle_on_running(void (*function)(void));
