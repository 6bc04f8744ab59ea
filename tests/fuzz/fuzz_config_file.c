/* A configuration file, up to the decoding of its calls. An input is the file. */
#include <limits.h>
#include <stdio.h>

#include "config/file.h"
#include "tests/fuzz/harness.h"
#include "tests/fuzz/json.h"

static void run_await(struct input input)
{
	struct config_file file;
	struct error error;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/config.json", fuzz_folder());
	fuzz_write_file(path, input.at, input.left);
	if (config_file_read_await(path, &file, &error))
		return;
	json_decref(config_file_used_bdevs(&file));
	for (size_t i = 0; i < file.count; i++)
		if (!config_is_foreign_tuning(file.calls[i].method))
			check_params(file.calls[i].method, file.calls[i].params);
	config_file_free(&file);
}

static void seed_await(void)
{
	for (enum api_method method = 1; method < API_METHOD_COUNT; method += 2) {
		seed_json(json_pack("{s[{ss s[o [o]]} {sn}]}", "subsystems", "subsystem", "bdev",
				    "config", example_call(method - 1, false),
				    example_call(method, false), "config"));
		seed_end();
	}
	seed_text(
		"\xef\xbb\xbf{\"subsystems\": [{\"config\": [{\"method\": \"nvmf_set_crdt\"}]}]}");
	seed_end();
}

FUZZ_TARGET(config_file, run_await, seed_await, .max_bytes = 8 * KIB, .brief_runs = 5000,
	    .mutate = fuzz_mutate_json)
