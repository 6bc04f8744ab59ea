#include "rpc/methods/lifecycle.h"

#include <stdlib.h>
#include <string.h>

#include "bdev/examine.h"
#include "config/file.h"
#include "core/log.h"
#include "core/task.h"
#include "rpc/handlers.h"
#include "rpc/methods/state.h"
#include "rpc/methods/upgrade.h"

static enum { WAITING, CONFIGURING, RUNNING, STOPPING } phase;
static struct event phase_changed;
static int status_at_exit;
static struct config_file config;
static json_t *bdevs_in_use; /* by the configuration */
static enum start_mode start_mode;
static void (*note_running)(void);

void lifecycle_on_running(void (*function)(void))
{
	note_running = function;
}

void lifecycle_request_stop(int exit_status)
{
	if (phase == STOPPING)
		return;
	phase = STOPPING;
	status_at_exit = exit_status;
	state_stop_retrying();
	bdevs_stop_examining();
	event_signal(&phase_changed);
}

bool lifecycle_is_stopping(void)
{
	return phase == STOPPING;
}

int lifecycle_stop_request_await(void)
{
	while (phase != STOPPING)
		event_await(&phase_changed);
	return status_at_exit;
}

static int report_stopping(struct error *error)
{
	return error_set(error, RPC_INTERNAL_ERROR, "Internal error: the daemon is stopping");
}

int lifecycle_admit(enum api_method method, struct error *error)
{
	if (gate_has_handed_over())
		return error_set(
			error, RPC_INTERNAL_ERROR,
			"Internal error: this call follows an upgrade in its batch, and has "
			"not been made; send it again");
	if (phase == STOPPING)
		return report_stopping(error);
	if (phase != RUNNING && !rpc_methods[method].before_init)
		return error_set(error, RPC_INVALID_STATE,
				 "Method may only be called after framework is initialized using "
				 "framework_start_init RPC. The daemon was started with "
				 "--wait-for-rpc, and %s must wait.",
				 rpc_methods[method].name);
	if (phase != WAITING && method == API_METHOD_FRAMEWORK_START_INIT)
		return error_set(error, RPC_INVALID_STATE,
				 "Method may only be called before framework is initialized. Start "
				 "the daemon with --wait-for-rpc to have it wait for this call.");
	return 0;
}

static int call_and_save_await(enum api_method method, json_t *params, json_t **result,
			       struct error *error)
{
	const char *name = rpc_methods[method].name;
	struct error unsaved;
	int code = state_reserve_await(error);

	if (code)
		return error_prefix(error, code,
				    "%s: %s has changed nothing, since it could not be saved: ",
				    strerror(-code), name);
	if ((code = lifecycle_admit(method, error)) == 0)
		code = rpc_call_await(method, params, result, error);
	/* Even a refusal, such as that a name is taken, should rest only on what is saved. */
	if (state_commit_await(&unsaved) == 0 || code)
		return code;
	json_decref(*result);
	*result = NULL;
	return error_set(error, RPC_INTERNAL_ERROR,
			 "Internal error: %s has taken effect, but a restart would undo it until "
			 "it can be saved: %s",
			 name, unsaved.text);
}

int lifecycle_call_await(enum api_method method, json_t *params, json_t **result,
			 struct error *error)
{
	int code = lifecycle_admit(method, error);

	if (code)
		return code;
	return rpc_methods[method].transient ? rpc_call_await(method, params, result, error)
					     : call_and_save_await(method, params, result, error);
}

static bool is_for_serving(const char *method)
{
	static const char *const prefixes[] = {"nvmf_", "iscsi_", "vhost_", "virtio_blk_"};

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (strncmp(method, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	return false;
}

static int replay_await(const struct config_call *call, bool early, struct error *error)
{
	enum api_method method;
	json_t *result = NULL;

	if (start_mode == START_DEVICES && is_for_serving(call->method))
		return 0;
	if (config_is_foreign_tuning(call->method)) {
		if (early)
			log_notice("%s: %s tunes a part that only SPDK has, and is skipped",
				   config.path, call->method);
		return 0;
	}
	if (rpc_method_find(call->method, &method, error))
		return -EINVAL;
	if (method == API_METHOD_FRAMEWORK_START_INIT || method == API_METHOD_FRAMEWORK_WAIT_INIT ||
	    method == API_METHOD_FRAMEWORK_UPGRADE)
		return error_set(error, -EINVAL, "%s has no place in a configuration; remove it",
				 call->method);
	if (rpc_methods[method].before_init != early)
		return 0;
	task_yield_await();
	if (phase == STOPPING)
		return report_stopping(error);
	if (rpc_call_await(method, call->params, &result, error))
		return error_prefix(error, -EINVAL, "%s: ", call->method);
	json_decref(result);
	return 0;
}

/* As in SPDK, the options that shape later objects take effect first, wherever they stand. */
static int replay_all_await(bool early, struct error *error)
{
	for (size_t i = 0; i < config.count; i++)
		if (replay_await(&config.calls[i], early, error))
			return error_prefix(error, -EINVAL, "%s: %s: ", config.path,
					    config.calls[i].where);
	return 0;
}

static bool is_spoken_for(const char *name)
{
	return json_object_get(bdevs_in_use, name) != NULL;
}

static int finish_start_await(struct error *error)
{
	phase = CONFIGURING;
	state_restore_await();
	/* A client must not take a store that is still being loaded for one that is not there. */
	bdevs_settled_await();
	bdevs_in_use = config_file_used_bdevs(&config);
	bdev_examine_spare(is_spoken_for);

	int rc = replay_all_await(false, error);

	bdev_examine_spare(NULL);
	json_decref(bdevs_in_use);
	config_file_free(&config);
	if (rc == 0 && phase == CONFIGURING)
		rc = state_start_saving_await(error);
	if (rc == 0 && phase == CONFIGURING) {
		phase = RUNNING;
		if (note_running)
			note_running();
		event_signal(&phase_changed);
	}
	return rc;
}

int lifecycle_open_state_await(const char *folder, struct error *error)
{
	state_record(&rpc_state_codec);

	int rc = folder ? state_open_await(folder, &rpc_state_codec, error) : 0;
	if (rc == 0)
		state_restore_options();
	return rc;
}

int lifecycle_start_await(const char *config_path, enum start_mode mode, struct error *error)
{
	int rc = 0;

	if (config_path && !state_is_blank())
		log_notice("%s is not read, since %s holds a state; rpc.py apply makes its changes",
			   config_path, state_folder());
	else if (config_path)
		rc = config_file_read_await(config_path, &config, error);
	start_mode = mode;
	if (rc || (rc = replay_all_await(true, error)))
		return rc;
	if (phase == STOPPING)
		return report_stopping(error);
	return mode == START_ON_RPC ? 0 : finish_start_await(error);
}

int rpc_framework_start_init(struct rpc_call *call)
{
	if (finish_start_await(&call->error) == 0)
		return 0;
	/* Half a configuration must not pass for a whole one. */
	log_error("%s", call->error.text);
	lifecycle_request_stop(EXIT_FAILURE);
	return error_prefix(&call->error, RPC_INTERNAL_ERROR, "framework_initialization failed: ");
}

int rpc_framework_wait_init(struct rpc_call *call)
{
	while (phase < RUNNING && event_until_await(&phase_changed, TICKS_NEVER) == 0)
		continue;
	return phase == RUNNING ? 0 : report_stopping(&call->error);
}
