#include "tests/unit/harness.h"

#include <string.h>

#include "core/stream.h"

enum { ROOM = 1024, MOST_OFFSET = 128 };

static void a_copy_changes_exactly_its_range_at_any_alignment(void **state)
{
	static _Alignas(CACHE_LINE_BYTES) uint8_t from[ROOM], to[ROOM], expected[ROOM];
	struct random random = random_start(0);

	for (int round = 0; round < 2000; round++) {
		size_t step = (size_t)1 << random_below(&random, 7);
		size_t at = random_below(&random, MOST_OFFSET / step) * step;
		size_t bytes = random_below(&random, (ROOM - MOST_OFFSET) / step) * step;
		const uint8_t *source = from + random_below(&random, MOST_OFFSET);

		for (size_t i = 0; i < ROOM; i++)
			from[i] = (uint8_t)random_below(&random, 256);
		stream_copy(to + at, source, bytes);
		memcpy(expected + at, source, bytes);
		assert_memory_equal(to, expected, ROOM);
	}
}

SUITE(streaming, NEEDS_NOTHING, cmocka_unit_test(a_copy_changes_exactly_its_range_at_any_alignment))
