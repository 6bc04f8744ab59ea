#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "apps/basaltd/flags.h"
#include "apps/basaltd/front_ends.h"
#include "apps/basaltd/hand_over.h"
#include "apps/basaltd/sponsor.h"
#include "apps/basaltd/take_over.h"
#include "apps/basaltd/watchdog.h"
#include "auth/secrets_folder.h"
#include "core/control.h"
#include "core/log.h"
#include "core/task.h"
#include "core/version.h"
#include "core/worker.h"
#include "library/parts.h"
#include "nvmf/nvmf.h"
#include "rpc/methods/lifecycle.h"
#include "rpc/server/server.h"
#include "rpc/server/socket_file.h"
#include "state/state.h"
#include "transports/vhost/vhost.h"

/* Less than the 90 s after which systemd kills a service without saying why it hung. */
enum { STOP_LIMIT_SECONDS = 60 };

struct daemon {
	struct flags flags;
	struct socket_file socket;
	struct watch signals;
	struct timer stop_limit;
	int exit_status;
};

static void on_signal(struct watch *watch, uint32_t events)
{
	struct signalfd_siginfo signal;

	if (read(watch->fd, &signal, sizeof(signal)) < 0)
		return;
	log_notice("stopping on SIG%s", sigabbrev_np((int)signal.ssi_signo));
	lifecycle_request_stop(EXIT_SUCCESS);
}

/* Before any thread starts, so that all of them inherit the mask. */
static void prepare_process(struct daemon *daemon)
{
	struct rlimit descriptors;
	sigset_t stopping;

	sigemptyset(&stopping);
	sigaddset(&stopping, SIGINT);
	sigaddset(&stopping, SIGTERM);
	sigprocmask(SIG_BLOCK, &stopping, NULL);
	daemon->signals =
		(struct watch){on_signal, signalfd(-1, &stopping, SFD_CLOEXEC | SFD_NONBLOCK)};
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);

	getrlimit(RLIMIT_NOFILE, &descriptors);
	descriptors.rlim_cur = descriptors.rlim_max;
	setrlimit(RLIMIT_NOFILE, &descriptors);
}

static int start_afresh_await(struct daemon *daemon, struct error *error)
{
	int rc;

	watchdog_start();
	if ((rc = lifecycle_open_state_await(daemon->flags.state_folder, error)) ||
	    (rc = lifecycle_start_await(daemon->flags.config_path,
					daemon->flags.wait_for_rpc ? START_ON_RPC : START_WHOLE,
					error)) ||
	    lifecycle_is_stopping())
		return rc;

	int fd = socket_file_publish(&daemon->socket, error);
	return fd < 0 ? fd : rpc_server_start(fd, error);
}

static int start_await(struct daemon *daemon, struct error *error)
{
	bool takes_over = daemon->flags.takes_over;
	int rc;

	parts_register();
	secrets_keep_beside(daemon->socket.address.sun_path);
	vhost_choose_folder(daemon->flags.vhost_folder, daemon->socket.address.sun_path);
	lifecycle_on_running(front_ends_started);
	if ((rc = nvmf_start(error)))
		return rc;
	/* Signals wait until then, since to stop would close what is not yet ours. */
	if (takes_over)
		take_over_await(daemon->flags.state_folder, &daemon->socket);
	if ((rc = watch_start(&daemon->signals, EPOLLIN)))
		return error_set(error, rc, "cannot wait for signals: %s", strerror(-rc));
	rc = takes_over ? take_over_finish_await(error) : start_afresh_await(daemon, error);
	if (rc || lifecycle_is_stopping())
		return rc;
	log_notice("Basalt v" BASALT_VERSION " takes RPC on %s, with %u reactor%s",
		   daemon->socket.address.sun_path, reactor_count, reactor_count == 1 ? "" : "s");
	sd_notify(false, "READY=1");
	return 0;
}

/* A task of its own, so that a signal can end a start that is stuck. */
static void start(void *daemon)
{
	struct error error;

	if (start_await(daemon, &error) && !lifecycle_is_stopping()) {
		log_error("%s", error.text);
		lifecycle_request_stop(EXIT_FAILURE);
	}
}

static void give_up(struct timer *timer)
{
	log_error("a file or device has not answered for %d s; exiting without it",
		  STOP_LIMIT_SECONDS);
	socket_file_remove(&CONTAINER_OF(timer, struct daemon, stop_limit)->socket);
	log_stop();
	_exit(EXIT_FAILURE);
}

static void run(void *argument)
{
	struct daemon *daemon = argument;

	if (task_start(start, daemon)) {
		log_error("cannot start: out of memory");
		return;
	}
	daemon->exit_status = lifecycle_stop_request_await();

	daemon->stop_limit.expired = give_up;
	timer_arm(&daemon->stop_limit, ticks_after_ms(STOP_LIMIT_SECONDS * UINT64_C(1000)));
	hand_over_abandon_await();
	sd_notify(false, "STOPPING=1");
	watchdog_stop();
	rpc_server_stop();
	parts_begin_to_stop();
	front_ends_stop_await();
	nvmf_stop_await();
	parts_stop_await();
	state_close_await();
	timer_cancel(&daemon->stop_limit);
}

static int serve(struct daemon *daemon, struct error *error)
{
	int rc = daemon->flags.takes_over
			 ? 0
			 : socket_file_reserve(&daemon->socket, daemon->flags.socket_path, error);

	if (rc)
		return rc;
	if ((rc = env_start(&daemon->flags.env, error)) == 0) {
		log_keep_to(env_spare_cpus());
		rc = control_run(run, daemon, error);
		env_stop();
	}
	if (*daemon->socket.address.sun_path)
		socket_file_remove(&daemon->socket);
	return rc;
}

int main(int count, char **arguments)
{
	if (count > 2 && strcmp(arguments[1], SPONSOR_FLAG) == 0)
		sponsor_run(arguments + 2);

	struct daemon daemon = {flags_parse(count, arguments), .exit_status = EXIT_FAILURE};
	struct error error;

	prepare_process(&daemon);
	hand_over_allow(arguments, &daemon.socket);
	int rc = log_start();
	if (rc) {
		worker_explain(rc, &error);
		fprintf(stderr, "basaltd: %s\n", error.text);
		return EXIT_FAILURE;
	}
	if (serve(&daemon, &error))
		log_error("%s", error.text);
	log_stop();
	return daemon.exit_status;
}
