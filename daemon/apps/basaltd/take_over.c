#include "apps/basaltd/take_over.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "apps/basaltd/front_ends.h"
#include "apps/basaltd/successor.h"
#include "apps/basaltd/watchdog.h"
#include "bdev_modules/file/file.h"
#include "bdev_modules/lvol/lvol.h"
#include "core/acceptor.h"
#include "core/log.h"
#include "nvmf/handover.h"
#include "rpc/methods/lifecycle.h"
#include "rpc/server/server.h"
#include "state/handover.h"

/* Longer than the predecessor gives itself. */
enum { LETTING_GO_MS = 15000, CLIENTS_MS = 5000, LAST_WORDS_MS = 1000 };

static struct line line;
static struct heritage estate;
static int rpc_socket;

static int exchange_await(enum step step, struct heritage *heritage, uint64_t deadline,
			  struct error *error)
{
	int rc = line_send_await(&line, step, NULL, deadline, error);

	return rc ? rc : line_receive_await(&line, step + 1, heritage, deadline, error);
}

static int restore_await(const char *state_folder, struct error *error)
{
	int rc;

	inheritance = &estate;
	acceptors_suspend(true);
	lvol_follow();
	if ((rc = lifecycle_open_state_await(NULL, error)) ||
	    (rc = state_inherit(&estate, state_folder, error)))
		return rc;
	state_restore_options();
	/* What lies on a store that is slow to load is found missing the first time. */
	state_restore_inherited_await(error);
	if ((rc = bdevs_all_examined_await(error)) || (rc = lvol_catch_up_await(error)) ||
	    (rc = state_restore_inherited_await(error)))
		return rc;
	return heritage_check(&estate, error);
}

static int prepare_await(const char *state_folder, struct socket_file *socket, struct error *error)
{
	int rc = line_receive_await(&line, STEP_PREPARE, &estate, TICKS_NEVER, error);

	if (rc)
		return rc;

	struct heirloom *rpc = heritage_find(&estate, "rpc", "socket");
	if (!rpc)
		return error_set(error, -EBADMSG, "it was handed no RPC socket");
	rpc_socket = socket_file_pass(socket, -1, rpc);
	if ((rc = restore_await(state_folder, error)) ||
	    (rc = exchange_await(STEP_PREPARED, NULL, TICKS_NEVER, error)))
		return rc;
	return lvol_catch_up_await(error);
}

/* Hosts are paused meanwhile. */
static int take_await(struct heritage *heritage, struct error *error)
{
	int rc;

	if ((rc = exchange_await(STEP_CAUGHT_UP, heritage, TICKS_NEVER, error)) ||
	    (rc = state_inherit_revised(heritage, error)) || (rc = lvol_take_over_await(error)))
		return rc;
	files_inherit_failures(heritage);
	if ((rc = nvmf_inherit(heritage, error)) || (rc = front_ends_inherit(heritage, error)))
		return rc;
	return exchange_await(STEP_TAKEN, NULL, TICKS_NEVER, error);
}

/* Nothing is closed or flushed, since all of it is still the predecessor's. */
static void give_up_await(const struct error *error)
{
	struct heritage failure = {0};

	heirloom_text(heritage_add(&failure, "failure", ""), "reason", error->text);
	if (line_send_await(&line, STEP_FAILED, &failure, ticks_after_ms(LAST_WORDS_MS),
			    &(struct error){0}))
		log_error("this process has not taken over: %s", error->text);
	log_stop();
	_exit(EXIT_FAILURE);
}

void take_over_await(const char *state_folder, struct socket_file *socket)
{
	struct heritage connections = {0};
	struct error error;

	line_open(&line, SUCCESSOR_FD);
	if (prepare_await(state_folder, socket, &error) || take_await(&connections, &error))
		give_up_await(&error);
	nvmf_resume();
	acceptors_suspend(false);
	heritage_free(&connections);
}

/* If the predecessor has died since the commit, it has let go all the same. */
int take_over_finish_await(struct error *error)
{
	struct heritage clients = {0};
	struct error unused;

	exchange_await(STEP_RESUMED, NULL, ticks_after_ms(LETTING_GO_MS), &unused);
	if (!lifecycle_is_stopping())
		watchdog_start();

	int rc = lifecycle_start_await(NULL, START_WHOLE, error);
	inheritance = NULL;
	heritage_free(&estate);
	if (rc == 0 && !lifecycle_is_stopping()) {
		/* So that clients who ask for the socket's process are told of this one. */
		listen(rpc_socket, SOMAXCONN);
		if (exchange_await(STEP_SERVING, &clients, ticks_after_ms(CLIENTS_MS), &unused) ==
		    0)
			rpc_server_inherit(&clients);
		if (!lifecycle_is_stopping())
			rc = rpc_server_start(rpc_socket, error);
	}
	heritage_free(&clients);
	line_close(&line);
	return rc;
}
