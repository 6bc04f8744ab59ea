/* The state's calls as text, and the methods about the state. */
#include "rpc/methods/state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "rpc/handlers.h"
#include "rpc/methods/call.h"

static char *encode(enum api_method index, const void *params)
{
	const struct rpc_method *method = &rpc_methods[index];
	json_t *json = rpc_encode(method->params, params);
	char *text = json_dumps(json, JSON_COMPACT), *call = NULL;

	if (text && asprintf(&call, "%s %s", method->name, text) < 0)
		call = NULL;
	json_decref(json);
	free(text);
	return call;
}

struct parsed_call {
	char name[80];
	json_t *params; /* NULL if they are not JSON */
};

static struct parsed_call parse(const char *call)
{
	struct parsed_call parsed = {.params = json_loads(strchrnul(call, ' '), 0, NULL)};

	snprintf(parsed.name, sizeof(parsed.name), "%.*s", (int)strcspn(call, " "), call);
	return parsed;
}

static void describe(const char *call, struct api_sink *sink)
{
	struct parsed_call parsed = parse(call);
	struct arena arena = {0};
	enum api_method method;
	struct error unused;
	void *params;

	if (parsed.params && rpc_method_find(parsed.name, &method, &unused) == 0 &&
	    rpc_decode_params(&rpc_methods[method], parsed.params, &arena, &params, &unused) == 0)
		sink->emit(sink, method, params);
	arena_free(&arena);
	json_decref(parsed.params);
}

static int make_await(const char *call, struct error *error)
{
	struct parsed_call parsed = parse(call);
	enum api_method method;
	json_t *result = NULL;
	int rc = rpc_method_find(parsed.name, &method, error);

	if (rc == 0 && (!parsed.params || rpc_methods[method].transient))
		rc = error_set(error, -EINVAL,
			       "its call makes no setting; remove it with state_forget");
	if (rc == 0)
		rc = rpc_call_await(method, parsed.params, &result, error);
	json_decref(result);
	json_decref(parsed.params);
	return rc;
}

const struct state_codec rpc_state_codec = {encode, describe, make_await};

int rpc_state_get_status(struct rpc_call *call, struct api_state_status *result)
{
	size_t count = state_missing_count();
	struct missing_setting *missing = arena_alloc(&call->arena, count, sizeof(*missing));

	if (!missing || !ARENA_LIST(&call->arena, &result->missing, count))
		return error_no_memory(&call->error);
	result->folder = state_folder();
	result->unsaved = state_failure();
	state_list_missing(missing);
	for (size_t i = 0; i < count; i++) {
		struct parsed_call parsed = parse(missing[i].call);

		result->missing.items[result->missing.count++] =
			(struct api_missing_setting){missing[i].key, missing[i].reason,
						     arena_printf(&call->arena, "%s", parsed.name),
						     parsed.params ? parsed.params : json_object()};
	}
	return 0;
}

int rpc_state_retry(struct rpc_call *call, struct api_state_status *result)
{
	state_retry_await();
	return rpc_state_get_status(call, result);
}

int rpc_state_forget(struct rpc_call *call, const struct api_state_forget *params)
{
	return state_forget(params->name, &call->error);
}
