#pragma once

#include "core/env.h"

struct flags {
	struct env_options env;
	const char *socket_path;  /* NULL for the default */
	const char *config_path;  /* NULL for none */
	const char *state_folder; /* NULL for none */
	const char *vhost_folder; /* NULL for the default */
	bool wait_for_rpc;
	bool takes_over;
};

/* Exits after --help, --version or a mistake. */
struct flags flags_parse(int count, char **arguments);
