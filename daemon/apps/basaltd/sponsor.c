#include "apps/basaltd/sponsor.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <unistd.h>

#include "apps/basaltd/successor.h"

/* It reaps nothing, so the program's ID stays good, and its status passes to the next parent. */
void sponsor_run(char **command)
{
	pid_t pid = 0;

	if (fcntl(SPONSOR_FD, F_SETFD, FD_CLOEXEC))
		_exit(EXIT_FAILURE);

	int rc = posix_spawn(&pid, command[0], NULL, NULL, command, environ);
	int result = rc ? -rc : pid;

	close(SUCCESSOR_FD);
	_exit(write(SPONSOR_FD, &result, sizeof(result)) < 0 || read(SPONSOR_FD, &result, 1) < 0);
}
