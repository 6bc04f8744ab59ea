#include "tests/unit/harness.h"

#include <stdlib.h>
#include <string.h>

#include "bdev/reservation_keeper.h"

/* It has disk 0 alone. */
struct server {
	struct reservation_keeper disk;
	struct reservation_orphans orphans;
};

static struct reservation_keeper *keeper_at(const struct reservation_orphans *orphans,
					    uint32_t number)
{
	return number ? NULL : &CONTAINER_OF(orphans, struct server, orphans)->disk;
}

static void pass_extras(struct reservations *table, struct heirloom *heirloom)
{
	heirloom_array(heirloom, "extras", table + 1, table->count);
}

static const struct reservation_format format = {"table", "number", keeper_at, 1, pass_extras};

/* With one registrant, whose key is also its extra byte. */
static struct reservations *table_with(uint8_t key, bool persistent)
{
	struct reservations *table = reservations_copy(
		&(struct reservations){.persistent = persistent, 1, {{.key = key}}}, &format);

	assert_non_null(table);
	*(uint8_t *)(table + 1) = key;
	return table;
}

static void assert_has_key(const struct reservation_keeper *keeper, uint8_t key)
{
	const struct reservations *table = reservations_in_force(keeper);

	assert_int_equal(table->registrants->key, key);
	assert_int_equal(*(const uint8_t *)(table + 1), key);
}

/* Frees the one. */
static void hand_over(struct server *from, struct server *to)
{
	struct heritage sent = {0};
	struct error error;

	heritage_add(&sent, "server", "it");
	reservations_bequeath(&from->orphans, 0, &format, &sent);
	assert_int_equal(heritage_finish(&sent, &error), 0);

	struct heritage received = {.bytes = malloc(sent.length), .length = sent.length};
	assert_non_null(received.bytes);
	memcpy(received.bytes, sent.bytes, sent.length);
	assert_int_equal(heritage_parse(&received, &error), 0);

	const struct heirloom *owner = heritage_find(&received, "server", "it");
	assert_int_equal(reservations_inherit(&to->orphans, &format, owner, &error), 0);
	heritage_free(&received);
	heritage_free(&sent);
	reservation_orphans_clear(&from->orphans);
	free(from->disk.table);
}

static void what_is_inherited_outranks_the_settings(void **state)
{
	struct server old = {{table_with(1, false)}}, new = {{table_with(2, true)}};

	hand_over(&old, &new);
	assert_has_key(&new.disk, 1);
	assert_true(LIST_EMPTY(&new.orphans));
	free(new.disk.table);
}

static void an_orphan_is_handed_over_whole(void **state)
{
	struct reservation_keeper lost = {table_with(7, false)};
	struct server old = {.orphans = {0}}, new = old;

	reservations_set_aside(&lost, 0, &format, &old.orphans);
	free(lost.table);
	hand_over(&old, &new);
	assert_has_key(&new.disk, 7);
	free(new.disk.table);
}

static void a_disk_that_is_not_returning_gets_no_orphan(void **state)
{
	struct reservation_keeper lost = {table_with(7, false)}, other = {.saving = NULL};
	struct reservation_orphans orphans = {0};

	reservations_set_aside(&lost, 3, &format, &orphans);
	free(lost.table);
	assert_false(reservations_take_back(&other, 3, &orphans));
	assert_null(other.table);
	reservation_orphans_forget(&orphans, 3);
	assert_true(LIST_EMPTY(&orphans));
}

static uint64_t key_on_disk;

static bool is_wanted(const struct reservation_keeper *keeper)
{
	return true;
}

static int write_and_fail(const struct reservation_keeper *keeper, struct error *error)
{
	assert_has_key(keeper, 1);
	key_on_disk = reservations_to_keep(keeper)->registrants->key;
	return error_set(error, -EIO, "the folder cannot be synced");
}

static void a_failed_save_that_took_effect_is_undone(void **state)
{
	const struct reservation_saver saver = {is_wanted, NULL, write_and_fail};
	struct reservation_keeper keeper = {table_with(1, true)};

	assert_int_equal(reservations_replace_await(&keeper, table_with(2, true), &saver, "a test"),
			 -EIO);
	assert_has_key(&keeper, 1);
	assert_int_equal(key_on_disk, 1);
	free(keeper.table);
}

SUITE(reservation_keeper, NEEDS_REACTORS, cmocka_unit_test(what_is_inherited_outranks_the_settings),
      cmocka_unit_test(an_orphan_is_handed_over_whole),
      cmocka_unit_test(a_disk_that_is_not_returning_gets_no_orphan),
      cmocka_unit_test(a_failed_save_that_took_effect_is_undone))
