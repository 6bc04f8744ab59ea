#include "rpc/methods/upgrade.h"

#include <string.h>

#include "core/task.h"
#include "rpc/handlers.h"

static upgrader *upgrade_await;
static enum gate gate_now;
static struct event gate_changed;
static unsigned int changes_under_way;

void upgrades_run_by(upgrader *run_await)
{
	upgrade_await = run_await;
}

void gate_set(enum gate gate)
{
	gate_now = gate;
	event_signal(&gate_changed);
}

bool gate_has_handed_over(void)
{
	return gate_now == GATE_HANDED_OVER;
}

/* As the schema tells them. An operator must also be able to stop the daemon. */
bool gate_is_query(const char *method)
{
	return method && (strstr(method, "_get_") || strcmp(method, "spdk_kill_instance") == 0);
}

bool gate_enter_await(const char *method)
{
	while (gate_now == GATE_SHUT || (gate_now == GATE_FOR_QUERIES && !gate_is_query(method)))
		event_await(&gate_changed);
	if (gate_now == GATE_HANDED_OVER)
		return false;
	changes_under_way += !gate_is_query(method);
	return true;
}

void gate_leave(const char *method)
{
	changes_under_way -= !gate_is_query(method);
	event_signal(&gate_changed);
}

int gate_alone_await(uint64_t deadline, struct error *error)
{
	while (changes_under_way > 1)
		if (event_until_await(&gate_changed, deadline))
			return error_set(error, -EBUSY,
					 "another call is still at work; rpc.py status shows long "
					 "operations. Call again when it has ended");
	return 0;
}

int rpc_framework_upgrade(struct rpc_call *call, const struct api_framework_upgrade *params)
{
	if (!upgrade_await || changes_under_way == 0)
		return error_set(&call->error, -EPERM,
				 "only a client of the daemon may ask for an upgrade");
	if (params->path && *params->path != '/')
		return error_set(&call->error, -EINVAL,
				 "path \"%.300s\" is relative; give it from /", params->path);
	if (gate_now != GATE_OPEN)
		return error_set(&call->error, -EBUSY, "another upgrade is under way");
	return upgrade_await(params, &call->error);
}
