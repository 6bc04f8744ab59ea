/* The parameters of every method. An input is an object with "method" and "params". */
#include "tests/fuzz/harness.h"
#include "tests/fuzz/json.h"

static void run_await(struct input input)
{
	json_t *call = json_loadb((const char *)input.at, input.left, JSON_ALLOW_NUL, NULL);
	const char *method = json_string_value(json_object_get(call, "method"));

	if (method)
		check_params(method, json_object_get(call, "params"));
	json_decref(call);
}

static void seed_await(void)
{
	for (enum api_method method = 0; method < API_METHOD_COUNT; method++) {
		for (int whole = 0; whole < 2; whole++) {
			seed_json(example_call(method, whole));
			seed_end();
		}
	}
}

FUZZ_TARGET(rpc_params, run_await, seed_await, .max_bytes = 8 * KIB, .brief_runs = 10000,
	    .mutate = fuzz_mutate_json)
