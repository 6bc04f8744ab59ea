#include "tests/unit/harness.h"

#include <string.h>

#include "core/suggest.h"

static const char *nearest(const char *typed, const char *first, const char *second)
{
	struct suggestion suggestion = {.typed = typed};

	suggestion_offer(&suggestion, first);
	suggestion_offer(&suggestion, second);
	return suggestion.nearest ? suggestion.nearest : "(none)";
}

static void each_kind_of_slip_is_one_edit(void **state)
{
	static const char *const slips[] = {"Maloc0", "Mallloc0", "Mallic0", "Mallco0", "aMlloc0"};

	for (size_t i = 0; i < ARRAY_SIZE(slips); i++) {
		struct suggestion suggestion = {.typed = slips[i]};

		suggestion_offer(&suggestion, "Malloc0");
		assert_string_equal(suggestion_hint(&suggestion), " (did you mean \"Malloc0\"?)");
		assert_int_equal(suggestion.distance, 1);
	}
}

static void case_costs_nothing(void **state)
{
	assert_string_equal(nearest("MALLOC0", "MALLOC1", "malloc0"), "malloc0");
}

static void the_nearest_wins_and_then_the_first(void **state)
{
	assert_string_equal(nearest("Maloc0", "Malloc1", "Malloc0"), "Malloc0");
	assert_string_equal(nearest("Maloc0", "Malloc0", "Malloc1"), "Malloc0");
	assert_string_equal(nearest("Null2", "Null1", "Null0"), "Null1");
}

static void longer_words_tolerate_more_edits_up_to_four(void **state)
{
	assert_string_equal(nearest("ab", "xy", "ax"), "ax");
	assert_string_equal(nearest("ab", "xy", "abcd"), "(none)");
	assert_string_equal(nearest("bdev_malloc_create", "", "bdev_malloc_cr"), "bdev_malloc_cr");
	assert_string_equal(nearest("bdev_malloc_create", "", "bdev_malloc_cXXXXX"), "(none)");
	assert_string_equal(suggestion_hint(&(struct suggestion){.typed = "ab"}), "");
}

static void the_longest_name_fits_the_hint_and_longer_ones_are_ignored(void **state)
{
	char name[257] = "";
	struct suggestion suggestion = {.typed = name + 1};

	memset(name, 'a', 256);
	suggestion_offer(&suggestion, name);
	assert_null(suggestion.nearest);
	suggestion_offer(&suggestion, name + 1);
	assert_int_equal(strlen(suggestion_hint(&suggestion)),
			 255 + strlen(" (did you mean \"\"?)"));
}

SUITE(suggestions, NEEDS_NOTHING, cmocka_unit_test(each_kind_of_slip_is_one_edit),
      cmocka_unit_test(case_costs_nothing), cmocka_unit_test(the_nearest_wins_and_then_the_first),
      cmocka_unit_test(longer_words_tolerate_more_edits_up_to_four),
      cmocka_unit_test(the_longest_name_fits_the_hint_and_longer_ones_are_ignored))
