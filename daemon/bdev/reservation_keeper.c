#include "bdev/reservation_keeper.h"

#include <stdlib.h>
#include <string.h>

#include "core/log.h"
#include "core/reactor.h"
#include "state/state.h"

struct reservation_orphan {
	LIST_ENTRY(reservation_orphan) link;
	uint32_t number;
	struct reservations *table;
};

const struct reservations *reservations_in_force(const struct reservation_keeper *keeper)
{
	static const struct reservations empty;
	const struct reservations *table = keeper->table;

	return table ? table : &empty;
}

const struct reservations *reservations_to_keep(const struct reservation_keeper *keeper)
{
	const struct reservations *table = keeper->saving ? keeper->saving : keeper->table;

	return table && table->persistent ? table : NULL;
}

/* Here and in the next, a write that has failed may have taken effect, so the old table follows. */
static int save_in_state_await(struct reservation_keeper *keeper, const struct reservations *next,
			       const struct reservation_saver *saver, struct error *error)
{
	int rc = state_reserve_await(error);

	if (rc)
		return rc;
	keeper->saving = next;
	if (saver->is_wanted(keeper))
		saver->keep(keeper);
	rc = state_commit_await(error);
	keeper->saving = NULL;
	if (rc && saver->is_wanted(keeper))
		saver->keep(keeper);
	return rc;
}

static int save_in_file_await(struct reservation_keeper *keeper, const struct reservations *next,
			      const struct reservation_saver *saver, struct error *error)
{
	keeper->saving = next;

	int rc = saver->write_file_await(keeper, error);
	keeper->saving = NULL;
	if (rc)
		saver->write_file_await(keeper, &(struct error){0});
	return rc;
}

int reservations_replace_await(struct reservation_keeper *keeper, struct reservations *next,
			       const struct reservation_saver *saver, const char *owner)
{
	struct error error;
	int rc = 0;

	if (next->persistent || reservations_in_force(keeper)->persistent)
		rc = saver->keep ? save_in_state_await(keeper, next, saver, &error)
				 : save_in_file_await(keeper, next, saver, &error);
	if (rc)
		log_error("a change to the reservations of %s is refused: %s", owner, error.text);
	if (rc || !saver->is_wanted(keeper)) {
		free(next);
		return rc ? -EIO : -ENODEV;
	}

	struct reservations *former = atomic_exchange(&keeper->table, next);
	reactors_synchronize();
	free(former);
	return 0;
}

static size_t size_of(const struct reservations *table, const struct reservation_format *format)
{
	return sizeof(*table) + table->count * format->extra_bytes;
}

struct reservations *reservations_copy(const struct reservations *table,
				       const struct reservation_format *format)
{
	struct reservations *copy = calloc(1, size_of(table, format));

	if (copy)
		*copy = *table;
	return copy;
}

/* With a copy of the table, as from reservations_copy(). NULL if memory is out. */
static struct reservation_orphan *add_orphan(struct reservation_orphans *orphans, uint32_t number,
					     const struct reservations *table,
					     const struct reservation_format *format)
{
	struct reservation_orphan *orphan = malloc(sizeof(*orphan));

	if (!orphan || !(orphan->table = reservations_copy(table, format))) {
		free(orphan);
		return NULL;
	}
	orphan->number = number;
	LIST_INSERT_HEAD(orphans, orphan, link);
	return orphan;
}

void reservations_set_aside(const struct reservation_keeper *keeper, uint32_t number,
			    const struct reservation_format *format,
			    struct reservation_orphans *orphans)
{
	const struct reservations *table = keeper->table;

	if (!table)
		return;

	const struct reservation_orphan *orphan =
		state_insist(add_orphan(orphans, number, table, format));
	memcpy(orphan->table, table, size_of(table, format));
}

static struct reservation_orphan *look_up(const struct reservation_orphans *orphans,
					  uint32_t number)
{
	struct reservation_orphan *orphan;

	LIST_FOREACH(orphan, orphans, link)
		if (orphan->number == number)
			break;
	return orphan;
}

static void forget(struct reservation_orphan *orphan)
{
	LIST_REMOVE(orphan, link);
	free(orphan->table);
	free(orphan);
}

/* No command has run on the disk yet. What its setting gave may be older. */
static void give_back(struct reservation_orphan *orphan, struct reservation_keeper *keeper)
{
	orphan->table = atomic_exchange(&keeper->table, orphan->table);
	forget(orphan);
}

bool reservations_take_back(struct reservation_keeper *keeper, uint32_t number,
			    struct reservation_orphans *orphans)
{
	struct reservation_orphan *orphan = look_up(orphans, number);

	if (!orphan || !setting_is_returning())
		return false;
	give_back(orphan, keeper);
	return true;
}

void reservation_orphans_forget(struct reservation_orphans *orphans, uint32_t number)
{
	struct reservation_orphan *orphan = look_up(orphans, number);

	if (orphan)
		forget(orphan);
}

void reservation_orphans_clear(struct reservation_orphans *orphans)
{
	struct reservation_orphan *orphan, *next;

	LIST_FOREACH_SAFE(orphan, orphans, link, next)
		forget(orphan);
}

static void bequeath(struct reservations *table, uint32_t number,
		     const struct reservation_format *format, struct heritage *heritage)
{
	struct heirloom *heirloom = heritage_add(heritage, format->heirloom_kind, "");

	heirloom_number(heirloom, format->number_key, number);
	reservations_pass(table, heirloom);
	if (format->pass_extras)
		format->pass_extras(table, heirloom);
}

void reservations_bequeath(const struct reservation_orphans *orphans, uint32_t last,
			   const struct reservation_format *format, struct heritage *heritage)
{
	const struct reservation_orphan *orphan;

	for (uint32_t number = 0; number <= last; number++) {
		const struct reservation_keeper *keeper = format->keeper_at(orphans, number);

		if (keeper && keeper->table)
			bequeath(keeper->table, number, format, heritage);
	}
	LIST_FOREACH(orphan, orphans, link)
		bequeath(orphan->table, orphan->number, format, heritage);
}

int reservations_inherit(struct reservation_orphans *orphans,
			 const struct reservation_format *format, const struct heirloom *owner,
			 struct error *error)
{
	for (struct heirloom *each = NULL;
	     (each = heirloom_next_part(owner, format->heirloom_kind, each));) {
		struct reservations table = {0};
		uint32_t number = 0;

		HEIRLOOM_PASS(each, format->number_key, number);
		reservations_pass(&table, each);
		if (heritage_check(each->heritage, error))
			return -EBADMSG;

		struct reservation_keeper *keeper = format->keeper_at(orphans, number);
		struct reservation_orphan *orphan = add_orphan(orphans, number, &table, format);
		if (!orphan)
			return error_no_memory(error);
		if (format->pass_extras)
			format->pass_extras(orphan->table, each);
		if (keeper)
			give_back(orphan, keeper);
	}
	return 0;
}
