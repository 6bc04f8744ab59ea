/* Brings up DPDK and the reactors. The thread that does so becomes the control thread. */
#pragma once

#include <sched.h>

#include "core/error.h"

struct env_options {
	const char *cores;   /* a hexadecimal mask or a list such as [0,2-3]; NULL for one core */
	size_t buffer_bytes; /* for all reactors together; 0 for the default */
	bool no_hugepages;
	/* If this is more than there are cores, reactors share them. At most REACTORS_MAX. */
	unsigned int least_reactors;
	/* Optional: what each reactor's thread does in place of reactor_run(). */
	void (*reactor_loop)(void);
	/* The first so many reactors pass from thread to thread, and so can run no task. */
	unsigned int lent_reactors;
};

int env_start(const struct env_options *options, struct error *error);
void env_stop(void);

/* For an object with tasks of its own: each reactor that can run them, in turn. */
struct reactor *env_choose_home(void);

/* The cores that have no reactor, or all of them if each has one. */
const cpu_set_t *env_spare_cpus(void);

/* Those that the process was started with. */
const cpu_set_t *env_first_cpus(void);

int env_parse_cores(const char *text, cpu_set_t *cores, struct error *error);

/* The limits of all the reactors' buffer pools together. */
size_t env_buffer_bytes(void);
