/*
 * The saved state: its lines, their replay, and the order of restoring. An input is the file, but
 * a line that starts with + gets its checksum in place of that.
 */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "rpc/methods/state.h"
#include "state/journal.h"
#include "state/record.h"
#include "tests/fuzz/harness.h"

static void write_state(struct input input)
{
	char path[PATH_MAX], *bytes = NULL;
	size_t count = 0;
	FILE *file = open_memstream(&bytes, &count);

	CHECK(file);
	while (input.left) {
		const uint8_t *end = memchr(input.at, '\n', input.left);
		const struct input line =
			input_take(&input, end ? (size_t)(end + 1 - input.at) : SIZE_MAX);

		if (end && *line.at == '+') {
			char *text = input_text(&(struct input){line.at + 1, line.left - 2});

			journal_format(file, text);
			free(text);
		} else {
			fwrite(line.at, 1, line.left, file);
		}
	}
	CHECK(fclose(file) == 0);
	snprintf(path, sizeof(path), "%s/state", fuzz_folder());
	fuzz_write_file(path, bytes, count);
	free(bytes);
}

/* The caller frees it. */
static char *list_records(void)
{
	const struct record *record;
	size_t count = 0, counted_bytes = 0;
	char *text = NULL;
	FILE *list = open_memstream(&text, &count);

	CHECK(list);
	TAILQ_FOREACH(record, &records, link) {
		const char *need = record->need ? record->need->key : "";

		CHECK(record_find(record->key) == record);
		counted_bytes += strlen(record->key) + strlen(need) + strlen(record->call);
		fprintf(list, "%s %s %s\n", record->key, need, record->call);
	}
	CHECK(fclose(list) == 0 && counted_bytes == record_bytes);
	return text;
}

static void ignore_call(struct api_sink *sink, enum api_method method, const void *params)
{
}

static void forget_one_await(size_t choice)
{
	size_t count = state_missing_count();
	struct missing_setting *missing = calloc(count + 1, sizeof(*missing));
	struct error error;

	CHECK(missing);
	CHECK_OK(state_reserve_await(&error), &error);
	state_list_missing(missing);
	if (count)
		state_forget(missing[choice % count].key, &error);
	free(missing);
	CHECK_OK(state_commit_await(&error), &error);
}

/* What the daemon has after a change is what it must find at its next start. */
static void use_await(size_t choice)
{
	struct error error;

	state_restore_options();
	state_restore_await();
	settings_describe_missing(SETTING_BDEV, &(struct api_sink){ignore_call});
	fuzz_call_await("state_get_status", "{}");
	forget_one_await(choice);

	char *before = list_records();
	state_close_await();
	CHECK_OK(state_open_await(fuzz_folder(), &rpc_state_codec, &error), &error);

	char *after = list_records();
	CHECK(strcmp(before, after) == 0);
	free(before);
	free(after);
}

static void run_await(struct input input)
{
	struct error error;

	write_state(input);
	if (state_open_await(fuzz_folder(), &rpc_state_codec, &error) == 0)
		use_await(input.left);
	state_close_await();
	CHECK(record_bytes == 0 && untried_record_count == 0 && TAILQ_EMPTY(&absent_records));
}

static void seed_await(void)
{
	static const char *const texts[] = {
		"+blank\n    ",
		"+set option/log_level log_set_level {\"level\":\"INFO\"}\n"
		"+set bdev/a%20b bdev_null_create {\"name\":\"a "
		"b\",\"num_blocks\":8,\"block_size\":512}\n"
		"+whole\n"
		"+set bdev/d needs bdev/a%20b bdev_delay_create {}\tset bdev/d/limit/d x\n"
		"+set split/d after bdev/d bdev_split_create {}\n"
		"0123abcd set bdev/torn",
		"+whole\n"
		"+set subsystem/s nvmf_create_subsystem {\"nqn\":\"s\"}\n"
		"+set subsystem/s/host/h nvmf_subsystem_add_host {\"nqn\":\"s\",\"host\":\"h\"}\n"
		"+set controller/c/path/1 bdev_nvme_attach_controller {}\n"
		"+set subsystem/s/namespace/1 needs controller/c x {}\n"
		"+set subsystem/s/namespace/2 needs bdev/a/found/b log_get_level {}\n"
		"+drop subsystem/s/host/h\tdrop bdev/a\n",
		"+set a/1 needs b/1 x\n"
		"+set b/1 needs a/1/c/1 x\n"
		"+set a/1/c/1 x\n+whole\n+drop b/1\n",
	};

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		seed_text("Basalt state, format 1\n");
		seed_text(texts[i]);
		seed_end();
	}
}

FUZZ_TARGET(state, run_await, seed_await, .max_bytes = 4 * KIB, .brief_runs = 5000)
