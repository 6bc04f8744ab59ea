#include "apps/basaltd/hand_over.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "apps/basaltd/front_ends.h"
#include "apps/basaltd/successor.h"
#include "apps/basaltd/watchdog.h"
#include "auth/keyring.h"
#include "bdev/limits.h"
#include "bdev_modules/file/file.h"
#include "bdev_modules/lvol/lvol.h"
#include "bdev_modules/nvme/nvme_bdevs.h"
#include "bdev_modules/rbd/rbd.h"
#include "core/acceptor.h"
#include "core/log.h"
#include "nvmf/handover.h"
#include "nvmf/returning.h"
#include "rpc/methods/upgrade.h"
#include "rpc/server/server.h"
#include "state/handover.h"
#include "transports/dma/accel.h"

enum {
	CALLS_MS = 10000,
	FLUSH_MS = 30000,
	/* Linux gives a keep-alive 5 s, so a pause that fails must end before that. */
	DRAIN_MS = 2000,
	PAUSE_MS = 4000,
	CLOSING_MS = 1000,
	DETACHING_MS = 10000,
	CLIENTS_MS = 2000,
};

static char **own_arguments;
static struct socket_file *own_socket;
static struct successor successor;
static bool is_under_way, is_committed, is_abandoned;
static struct event progress;

static int exchange_await(enum step step, struct heritage *heritage, uint64_t deadline,
			  struct error *error)
{
	int rc = line_send_await(&successor.line, step, heritage, deadline, error);

	/* One that has hung up may have said why. */
	if (rc == 0 || rc == -EPIPE)
		rc = line_receive_await(&successor.line, step + 1, NULL, deadline, error);
	if (rc == -ETIMEDOUT)
		return error_set(
			error, rc, "%.300s has not answered in time, %s", successor.path,
			step < STEP_TAKE
				? "as it got ready; see the log, or give a longer timeout_sec"
				: "while hosts were paused; see the log");
	if (rc == -ECANCELED)
		return error_set(error, rc, "the daemon is stopping");
	return rc ? error_prefix(error, rc, "%.300s has not taken over: ", successor.path) : 0;
}

static int check_ready_await(bool force, struct error *error)
{
	if (getpid() == 1)
		return error_set(error, -EPERM,
				 "the daemon is the first process of its container, which would "
				 "end with it; "
				 "replace the container instead");

	int rc = gate_alone_await(ticks_after_ms(CALLS_MS), error);
	if (rc == 0)
		bdevs_settled_await();
	if (is_abandoned)
		return error_set(error, -ECANCELED, "the daemon is stopping");
	if (rc || (rc = nvmf_returning_check(error)) ||
	    (rc = front_ends_check_upgrade(force, error)))
		return rc;
	return nvme_bdevs_check_attachable(error);
}

/* Hosts are served meanwhile. */
static int prepare_await(uint64_t deadline, struct error *error)
{
	struct heritage heritage = {0};
	int rc = state_bequeath(&heritage, error);

	socket_file_pass(own_socket, rpc_server_socket(), heritage_add(&heritage, "rpc", "socket"));
	keyring_bequeath(&heritage);
	bdevs_bequeath(&heritage);
	lvol_bequeath(&heritage);
	nvmf_bequeath_ports(&heritage);
	front_ends_bequeath_listeners(&heritage);
	if (rc == 0)
		rc = exchange_await(STEP_PREPARE, &heritage, deadline, error);
	heritage_free(&heritage);
	if (rc || (rc = lvol_flush_await(ticks_after_ms(FLUSH_MS), error)))
		return rc;
	return exchange_await(STEP_CATCH_UP, NULL, MAX(deadline, ticks_after_ms(PAUSE_MS)), error);
}

/* With all at rest. Once the last message is sent, this daemon must never serve again. */
static int commit_await(uint64_t deadline, struct error *error)
{
	struct heritage heritage = {0};

	state_bequeath_revised(&heritage);
	files_bequeath_failures(&heritage);
	nvmf_bequeath(&heritage);
	front_ends_bequeath(&heritage);

	int rc = exchange_await(STEP_TAKE, &heritage, deadline, error);
	heritage_free(&heritage);
	if (rc || (rc = state_check_bequest(error)) || (rc = nvme_bdevs_check_attachable(error)))
		return rc;
	return line_send_await(&successor.line, STEP_COMMIT, NULL, deadline, error);
}

static int pause_and_commit_await(struct error *error)
{
	uint64_t drained_by = ticks_after_ms(DRAIN_MS), ends_by = ticks_after_ms(PAUSE_MS);
	int rc;

	gate_set(GATE_SHUT);
	acceptors_suspend(true);
	bdev_limits_suspend(true);
	front_ends_pause();
	if ((rc = nvmf_pause_await(false, drained_by, error)) == 0 &&
	    (rc = front_ends_drain_await(drained_by, error)) == 0 &&
	    (rc = lvol_freeze_await(drained_by, error)) == 0 &&
	    (rc = state_freeze_await(drained_by, error)) == 0) {
		if ((rc = nvmf_pause_await(true, drained_by, error)) == 0 &&
		    (rc = commit_await(ends_by, error)) == 0)
			return 0;
		state_thaw();
	}
	bdev_limits_suspend(false);
	nvmf_resume();
	front_ends_resume();
	acceptors_suspend(false);
	return rc;
}

static void detach_devices(void *has_ended)
{
	nvme_bdevs_let_go_await();
	accel_stop_await();
	*(bool *)has_ended = true;
	event_signal(&progress);
}

static void let_go_await(void)
{
	static bool has_detached;
	uint64_t deadline = ticks_after_ms(DETACHING_MS);

	state_stop_retrying();
	bdevs_stop_examining();
	if (task_start_service(detach_devices, &has_detached))
		deadline = 0;
	front_ends_let_go();
	nvmf_let_go_await(ticks_after_ms(CLOSING_MS));
	ceph_stop_await();
	while (!has_detached && event_until_await(&progress, deadline) == 0)
		continue;
}

/* Nothing is closed or flushed, since all of it is the successor's now. */
static void leave(void *exit_status)
{
	struct heritage clients = {0};
	struct error unused;

	gate_set(GATE_HANDED_OVER);
	rpc_server_bequeath_await(&clients, ticks_after_ms(CLIENTS_MS));
	line_send_await(&successor.line, STEP_CLIENTS, &clients, ticks_after_ms(CLIENTS_MS),
			&unused);
	log_stop();
	_exit(*(const int *)exit_status);
}

static int see_through_await(uint64_t paused_at, struct error *error)
{
	static int exit_status;

	is_committed = true;
	watchdog_stop();

	int rc = line_receive_await(&successor.line, STEP_RESUMED, NULL, TICKS_NEVER, error);
	if (rc == 0) {
		log_notice("process %d has taken over, after a pause of %.1f ms", successor.pid,
			   (double)(ticks_now() - paused_at) * 1000 / (double)ticks_per_second());
		successor_release_await(&successor);
		sd_notifyf(false, "MAINPID=%d\nWATCHDOG=1", successor.pid);
		let_go_await();
		rc = exchange_await(STEP_LET_GO, NULL, TICKS_NEVER, error);
	}
	if (rc) {
		error_set(error, rc,
			  "%.300s has ended after it took over, so no daemon is running; "
			  "see the log",
			  successor.path);
		log_error("%s", error->text);
		exit_status = EXIT_FAILURE;
	}
	if (task_start(leave, &exit_status))
		leave(&exit_status);
	return rc;
}

static void carry_on_await(int rc, struct error *error)
{
	struct error ending;

	lvol_thaw();
	gate_set(GATE_FOR_QUERIES);
	successor_dismiss_await(&successor, rc == -EPIPE, &ending);
	if (*ending.text)
		error_set(error, rc, "%.300s %s", successor.path, ending.text);
}

static int upgrade_await(const struct api_framework_upgrade *params, struct error *error)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): that is how the kernel gives it. */
	const char *path = params->path ? params->path : (const char *)getauxval(AT_EXECFN);
	int rc;

	successor = (struct successor){path};
	is_under_way = true;
	gate_set(GATE_FOR_QUERIES);
	if ((rc = check_ready_await(params->force, error)) == 0 &&
	    (rc = successor_start_await(&successor, own_arguments, error)) == 0) {
		log_notice("upgrading to %s, which is process %d", path, successor.pid);
		rc = prepare_await(ticks_after_ms(params->timeout_sec * UINT64_C(1000)), error);

		uint64_t paused_at = ticks_now();
		/* A guest may have come while the successor got ready. */
		if (rc == 0 && (rc = front_ends_check_upgrade(params->force, error)) == 0 &&
		    (rc = pause_and_commit_await(error)) == 0)
			return see_through_await(paused_at, error);
		carry_on_await(rc, error);
	}
	log_error("the upgrade has failed, and this daemon goes on: %s", error->text);
	gate_set(GATE_OPEN);
	is_under_way = false;
	event_signal(&progress);
	return error_prefix(error, rc, "the old daemon goes on, since ");
}

void hand_over_allow(char **arguments, struct socket_file *socket)
{
	own_arguments = arguments;
	own_socket = socket;
	upgrades_run_by(upgrade_await);
}

void hand_over_abandon_await(void)
{
	is_abandoned = true;
	if (is_committed)
		kill(successor.pid, SIGTERM);
	else
		line_cut(&successor.line);
	while (is_under_way)
		event_await(&progress);
}
