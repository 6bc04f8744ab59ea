/* Methods about the daemon itself. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "config/sections.h"
#include "core/log.h"
#include "core/reactor.h"
#include "core/version.h"
#include "rpc/handlers.h"
#include "rpc/methods/lifecycle.h"
#include "state/setting.h"
#include "transports/socket/options.h"

int rpc_rpc_get_methods(struct rpc_call *call, const struct api_rpc_get_methods *params,
			struct api_string_list *result)
{
	size_t room = API_METHOD_COUNT;

	for (size_t i = 0; i < API_METHOD_COUNT; i++)
		for (const char *const *alias = rpc_methods[i].aliases; *alias; alias++)
			room++;
	if (!ARENA_LIST(&call->arena, result, room))
		return error_no_memory(&call->error);
	for (enum api_method method = 0; method < API_METHOD_COUNT; method++) {
		const char *const *alias = rpc_methods[method].aliases;

		if (params->current && lifecycle_admit(method, &call->error))
			continue;
		result->items[result->count++] = rpc_methods[method].name;
		while (params->include_aliases && *alias)
			result->items[result->count++] = *alias++;
	}
	return 0;
}

int rpc_spdk_get_version(struct rpc_call *call, struct api_version *result)
{
	*result = (struct api_version){
		.version = "Basalt v" BASALT_VERSION,
		.fields = {BASALT_VERSION_MAJOR, BASALT_VERSION_MINOR, BASALT_VERSION_PATCH, ""},
	};
	return 0;
}

static int requested_signal;

static void send_requested_signal(struct deferred *deferred)
{
	kill(getpid(), requested_signal);
}

int rpc_spdk_kill_instance(struct rpc_call *call, const struct api_spdk_kill_instance *params)
{
	static const int allowed[] = {SIGINT, SIGTERM, SIGQUIT, SIGHUP, SIGKILL, SIGUSR1};
	static struct deferred after_reply = {.run = send_requested_signal};
	const char *name = params->sig_name;
	char *end;
	long number = strtol(name, &end, 10);

	if (strncasecmp(name, "SIG", 3) == 0)
		name += 3;
	for (size_t i = 0; i < ARRAY_SIZE(allowed); i++) {
		if (strcasecmp(name, sigabbrev_np(allowed[i])) == 0 ||
		    (number == allowed[i] && !*end)) {
			requested_signal = allowed[i];
			deferred_schedule(&after_reply);
			return 0;
		}
	}
	return error_set(&call->error, -EINVAL,
			 "sig_name \"%.40s\" is not one of SIGTERM, SIGINT, SIGQUIT, SIGHUP, "
			 "SIGKILL and SIGUSR1",
			 params->sig_name);
}

int rpc_framework_get_subsystems(struct rpc_call *call, struct api_framework_subsystem_list *result)
{
	config_sections_report(&call->arena, result);
	return 0;
}

int rpc_framework_get_config(struct rpc_call *call, const struct api_framework_get_config *params,
			     void **result)
{
	json_t *calls = NULL;
	int rc = config_section_describe(params->name, &calls, &call->error);

	*result = calls;
	return rc;
}

static_assert((int)API_LOG_LEVEL_ERROR == LOG_LEVEL_ERROR &&
		      (int)API_LOG_LEVEL_DEBUG == LOG_LEVEL_DEBUG,
	      "the schema lists the levels in the log's order");

int rpc_log_set_level(struct rpc_call *call, const struct api_log_set_level *params)
{
	log_set_level(LOG_SINK_SYSLOG, (enum log_level)params->level);
	api_emit_log_set_level(SETTING_KEEP(setting_key(SETTING_OPTION, "log_level")), params);
	return 0;
}

int rpc_log_get_level(struct rpc_call *call, enum api_log_level *result)
{
	*result = (enum api_log_level)log_get_level(LOG_SINK_SYSLOG);
	return 0;
}

int rpc_log_set_print_level(struct rpc_call *call, const struct api_log_set_print_level *params)
{
	log_set_level(LOG_SINK_STDERR, (enum log_level)params->level);
	api_emit_log_set_print_level(SETTING_KEEP(setting_key(SETTING_OPTION, "print_level")),
				     params);
	return 0;
}

int rpc_log_get_print_level(struct rpc_call *call, enum api_log_level *result)
{
	*result = (enum api_log_level)log_get_level(LOG_SINK_STDERR);
	return 0;
}

int rpc_sock_impl_set_options(struct rpc_call *call, const struct api_sock_impl_set_options *params)
{
	tcp_options_set(params);
	return 0;
}

int rpc_sock_impl_get_options(struct rpc_call *call, const struct api_sock_impl_get_options *params,
			      struct api_sock_impl_set_options *result)
{
	*result = tcp_options_get(params->impl_name);
	return 0;
}

/* Every parameter is marked unused in the schema: the pools size themselves. */
int rpc_iobuf_set_options(struct rpc_call *call)
{
	return 0;
}
