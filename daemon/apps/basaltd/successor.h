/* The process that is to take over, as the daemon before it sees it. */
#pragma once

#include "apps/basaltd/line.h"

/* The descriptor that it finds its line on, and the flag that says so. */
#define SUCCESSOR_FD 3
#define SUCCESSOR_FLAG "take-over"

struct successor {
	const char *path;
	pid_t pid;
	struct line line;
	pid_t sponsor;
	int sponsor_fd;
};

/* `arguments` are this daemon's own. The line is closed if this fails. */
int successor_start_await(struct successor *successor, char **arguments, struct error *error);
/* Makes it a child of init, or of the service manager. */
void successor_release_await(const struct successor *successor);
/* Kills and reaps it. If it had ended by itself, `ending` says how, and is empty if not. */
void successor_dismiss_await(struct successor *successor, bool has_hung_up, struct error *ending);
