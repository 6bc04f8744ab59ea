#include "apps/basaltd/sponsor.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "apps/basaltd/successor.h"

static bool report(int number)
{
	return write(SPONSOR_FD, &number, sizeof(number)) > 0;
}

void sponsor_run(char **command)
{
	siginfo_t end;
	pid_t pid = 0;

	signal(SIGCHLD, SIG_DFL);
	if (fcntl(SPONSOR_FD, F_SETFD, FD_CLOEXEC))
		_exit(EXIT_FAILURE);

	int rc = posix_spawn(&pid, command[0], NULL, NULL, command, environ);
	close(SUCCESSOR_FD);
	if (report(rc ? -rc : pid) && rc == 0 &&
	    waitid(P_PID, (id_t)pid, &end, WEXITED | WNOWAIT) == 0 &&
	    report(end.si_code == CLD_EXITED ? W_EXITCODE(end.si_status, 0) : end.si_status) &&
	    read(SPONSOR_FD, &rc, 1) == 0)
		waitpid(pid, NULL, 0);
	_exit(EXIT_SUCCESS);
}
