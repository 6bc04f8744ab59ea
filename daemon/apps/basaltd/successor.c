#include "apps/basaltd/successor.h"

#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "apps/basaltd/sponsor.h"
#include "core/env.h"
#include "core/worker.h"

enum { STARTING_MS = 30000, LAST_WORDS_MS = 500, REAPING_MS = 5000, LOOK_EVERY_MS = 2 };

struct launch {
	struct successor *successor;
	char **arguments;
	int line_fd;
	int report_fd;
};

/* Copies the list from `first` on, without what starts with `unwanted`. */
static char **copy_without(char **list, size_t first, const char *unwanted)
{
	size_t count = 0, kept = first;

	while (list[count])
		count++;

	char **copy = calloc(first + count + 1, sizeof(*copy));
	for (size_t i = 0; copy && i < count; i++)
		if (strncmp(list[i], unwanted, strlen(unwanted)) != 0)
			copy[kept++] = list[i];
	return copy;
}

/* On a worker, since it returns only when the program has been read. */
static int spawn_sponsor(void *argument)
{
	const struct launch *launch = argument;
	struct successor *successor = launch->successor;
	char **arguments = copy_without(launch->arguments + 1, 4, "--" SUCCESSOR_FLAG);
	/* With that set, the watchdog would be this process's alone. */
	char **environment = copy_without(environ, 0, "WATCHDOG_PID=");
	posix_spawn_file_actions_t actions;
	int rc = ENOMEM;

	sched_setaffinity(0, sizeof(cpu_set_t), env_first_cpus());
	posix_spawn_file_actions_init(&actions);
	if (arguments && environment &&
	    posix_spawn_file_actions_adddup2(&actions, launch->line_fd, SUCCESSOR_FD) == 0 &&
	    posix_spawn_file_actions_adddup2(&actions, launch->report_fd, SPONSOR_FD) == 0 &&
	    posix_spawn_file_actions_addclosefrom_np(&actions, SPONSOR_FD + 1) == 0) {
		arguments[0] = "basaltd";
		arguments[1] = SPONSOR_FLAG;
		arguments[2] = (char *)successor->path;
		arguments[3] = "--" SUCCESSOR_FLAG;
		rc = posix_spawn(&successor->sponsor, "/proc/self/exe", &actions, NULL, arguments,
				 environment);
	}
	posix_spawn_file_actions_destroy(&actions);
	free((void *)arguments);
	free((void *)environment);
	return -rc;
}

static void *reap_at_last(void *pid)
{
	waitpid((pid_t)(intptr_t)pid, NULL, 0);
	return NULL;
}

static void part_with_sponsor_await(const struct successor *successor)
{
	uint64_t deadline = ticks_after_ms(REAPING_MS);

	close(successor->sponsor_fd);
	while (successor->sponsor && waitpid(successor->sponsor, NULL, WNOHANG) == 0) {
		/* The successor may be stuck in the kernel, on a device that does not answer. */
		if (ticks_now() >= deadline) {
			/* NOLINTNEXTLINE(performance-no-int-to-ptr): it outlasts this frame. */
			worker_spawn(reap_at_last, (void *)(intptr_t)successor->sponsor);
			break;
		}
		task_sleep_await(ticks_after_ms(LOOK_EVERY_MS));
	}
}

void successor_release_await(const struct successor *successor)
{
	if (successor->sponsor)
		kill(successor->sponsor, SIGKILL);
	part_with_sponsor_await(successor);
}

/* Returns its next number, or a negative errno. */
static int hear_sponsor_await(const struct successor *successor, uint64_t patience_ms)
{
	uint64_t deadline = ticks_after_ms(patience_ms);
	int number = -ECHILD;

	while (recv(successor->sponsor_fd, &number, sizeof(number), MSG_DONTWAIT) < 0 &&
	       errno == EAGAIN) {
		if (successor->line.is_cut && !successor->pid)
			return -ECANCELED;
		if (ticks_now() >= deadline)
			return -ETIMEDOUT;
		task_sleep_await(ticks_after_ms(LOOK_EVERY_MS));
	}
	return number;
}

int successor_start_await(struct successor *successor, char **arguments, struct error *error)
{
	int line[2] = {-1, -1}, report[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, line) ||
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, report)) {
		close(line[0]);
		close(line[1]);
		return error_set(error, -EMFILE, "descriptors have run out; raise ulimit -n");
	}
	line_open(&successor->line, line[0]);
	successor->sponsor_fd = report[0];

	int rc = worker_run_await(
		spawn_sponsor, &(struct launch){successor, arguments, line[1], report[1]}, error);
	close(line[1]);
	close(report[1]);
	if (rc == 0 && (rc = hear_sponsor_await(successor, STARTING_MS)) > 0) {
		successor->pid = rc;
		return 0;
	}
	successor_release_await(successor);
	line_close(&successor->line);
	if (rc == -ECANCELED)
		return error_set(error, rc, "the daemon is stopping");
	return error_set(error, rc,
			 "%.300s cannot be started (%s); give the path of a basaltd that "
			 "the daemon's user may run",
			 successor->path, strerror(-rc));
}

static void explain_ending(int status, struct error *ending)
{
	if (WIFSIGNALED(status))
		error_set(ending, 0, "has died of SIG%s; the log may say more",
			  sigabbrev_np(WTERMSIG(status)) ?: "RT");
	else if (WEXITSTATUS(status) == 2)
		error_set(ending, 0,
			  "has refused its flags, so it is too old to take over, or is no basaltd");
	else
		error_set(ending, 0, "has exited with status %d; the log may say more",
			  WEXITSTATUS(status));
}

void successor_dismiss_await(struct successor *successor, bool has_hung_up, struct error *ending)
{
	int status = hear_sponsor_await(successor, has_hung_up ? LAST_WORDS_MS : 0);

	*ending->text = '\0';
	if (status >= 0 && has_hung_up)
		explain_ending(status, ending);
	if (status == -ETIMEDOUT) {
		kill(successor->pid, SIGKILL);
		hear_sponsor_await(successor, REAPING_MS);
	}
	part_with_sponsor_await(successor);
	line_close(&successor->line);
}
