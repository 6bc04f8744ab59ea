/* A file of reservations. An input is the file. */
#include <limits.h>
#include <stdio.h>

#include "bdev/reservation.h"
#include "config/ptpl_file.h"
#include "tests/fuzz/harness.h"

static void check_rewritten_await(struct nvmf_ptpl_file file, const struct reservations *table,
				  struct arena *arena)
{
	struct reservations again = {0};
	struct error error;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/reservations.json", fuzz_folder());
	file.reservations = reservations_describe(table, arena);
	CHECK_OK(ptpl_file_write_await(path, &file, &error), &error);
	CHECK_OK(ptpl_file_read_await(path, true, arena, &file, &error), &error);
	CHECK_OK(reservations_adopt(&again, &file.reservations, &error), &error);
	CHECK(again.type == table->type && again.count == table->count);
	for (unsigned int i = 0; i < table->count; i++) {
		struct uuid host = table->registrants[i].host;

		CHECK(uuid_equal(again.registrants[i].host, host));
		CHECK(again.registrants[i].key == table->registrants[i].key);
		CHECK(reservations_held_by(&again, host) == reservations_held_by(table, host));
	}
}

static void run_await(struct input input)
{
	struct reservations table = {0};
	struct nvmf_ptpl_file file;
	struct arena arena = {0};
	struct error error;

	if (ptpl_file_parse((const char *)input.at, input.left, &arena, &file, &error) == 0 &&
	    reservations_adopt(&table, &file.reservations, &error) == 0)
		check_rewritten_await(file, &table, &arena);
	arena_free(&arena);
}

static void seed_await(void)
{
#define UUID(last) "\"00000000-0000-4000-8000-00000000000" last "\""
	for (unsigned int type = 0; type <= API_RESERVATION_TYPE_EXCLUSIVE_ACCESS_ALL_REGISTRANTS;
	     type++) {
		seed_text("{\"ptpl\": true, \"rtype\": ");
		seed_u8('0' + type);
		seed_text(", \"crkey\": 1, \"bdev_uuid\": " UUID("1"));
		seed_text(", \"holder_uuid\": " UUID("2") ", \"registrants\": [");
		seed_text("{\"rkey\": 1, \"host_uuid\": " UUID("2") "},");
		seed_text("{\"rkey\": 18446744073709551615, \"host_uuid\": " UUID("3") "}]}");
		seed_end();
	}
}

FUZZ_TARGET(ptpl_file, run_await, seed_await, .max_bytes = 4 * KIB, .brief_runs = 5000)
