#include "tests/unit/harness.h"

#include <stdio.h>
#include <string.h>

#include "core/env.h"

static void assert_parses_as(const char *text, const cpu_set_t *expected)
{
	struct error error;
	cpu_set_t cores;

	memset(&cores, 0xff, sizeof(cores));
	if (env_parse_cores(text, &cores, &error))
		fail_msg("%s", error.text);
	if (!CPU_EQUAL(&cores, expected))
		fail_msg("\"%s\" gave other cores", text);
}

static void assert_refused(const char *text, const char *reason)
{
	struct error error;
	cpu_set_t cores;

	if (env_parse_cores(text, &cores, &error) != -EINVAL || !strstr(error.text, reason))
		fail_msg("\"%s\" was not refused with \"%s\"", text, reason);
}

static void masks_and_lists_have_several_spellings(void **state)
{
	static const struct {
		const char *text;
		unsigned int mask;
	} cases[] = {
		{"0x3", 0x3},	      {"0XaF", 0xaf},	{"10", 0x10}, {"0x0001", 0x1},
		{"[10]", 0x400},      {"0,2-3", 0xd},	{"2-2", 0x4}, {"[ 3 , 0 - 1 ]", 0xb},
		{"[0-2,1-3,1]", 0xf}, {"[010]", 0x400},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		cpu_set_t expected;

		CPU_ZERO(&expected);
		for (unsigned int core = 0; core < 32; core++)
			if (cases[i].mask >> core & 1)
				CPU_SET(core, &expected);
		assert_parses_as(cases[i].text, &expected);
	}
}

static void any_set_survives_as_a_mask_and_as_a_list(void **state)
{
	struct random random = random_start(0);

	for (int round = 0; round < 200; round++) {
		char mask[CPU_SETSIZE / 4 + 1] = "", list[256] = "[";
		unsigned int digits[CPU_SETSIZE / 4] = {0};
		cpu_set_t cores;

		CPU_ZERO(&cores);
		for (uint64_t ranges = 1 + random_below(&random, 10); ranges; ranges--) {
			size_t first = random_below(&random, CPU_SETSIZE);
			size_t last = first + random_below(&random, MIN(CPU_SETSIZE - first, 12));

			snprintf(list + strlen(list), sizeof(list) - strlen(list), "%zu-%zu%c",
				 first, last, ranges > 1 ? ',' : ']');
			for (size_t core = first; core <= last; core++) {
				CPU_SET(core, &cores);
				digits[core / 4] |= 1U << core % 4;
			}
		}
		for (size_t i = 0; i < ARRAY_SIZE(digits); i++)
			mask[ARRAY_SIZE(digits) - 1 - i] = "0123456789abcdef"[digits[i]];
		assert_parses_as(mask, &cores);
		assert_parses_as(list, &cores);
	}
}

static void malformed_and_empty_sets_are_refused(void **state)
{
	static const char *const texts[] = {
		"",
		"0",
		"0x",
		"0xg",
		"0x1 ",
		"[]",
		"[1",
		"1]",
		"0,1]",
		"[1]x",
		"[1,]",
		",1",
		"-1",
		"1-",
		"3-1",
		"1-2-3",
		"[1 2]",
		"[+1]",
		"[0x1]",
		"[0,1024]",
		"[1023-1024]",
		"[18446744073709551617]",
	};
	char long_mask[CPU_SETSIZE / 4 + 2] = "";

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		assert_refused(texts[i], "names no cores");
	memset(long_mask, '0', sizeof(long_mask) - 1);
	long_mask[0] = long_mask[sizeof(long_mask) - 2] = '1';
	assert_refused(long_mask, "names no cores");
}

static void the_number_of_cores_is_limited_exactly(void **state)
{
	cpu_set_t cores;

	assert_int_equal(env_parse_cores("[897-1023]", &cores, &(struct error){0}), 0);
	assert_int_equal(CPU_COUNT(&cores), REACTORS_MAX);
	assert_refused("[896-1023]", "names 128 cores; the limit is 127");
}

SUITE(cores, NEEDS_NOTHING, cmocka_unit_test(masks_and_lists_have_several_spellings),
      cmocka_unit_test(any_set_survives_as_a_mask_and_as_a_list),
      cmocka_unit_test(malformed_and_empty_sets_are_refused),
      cmocka_unit_test(the_number_of_cores_is_limited_exactly))
