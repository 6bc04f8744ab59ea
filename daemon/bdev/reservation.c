#include "bdev/reservation.h"

#include <stdlib.h>
#include <string.h>

static bool is_shared_by_all(enum api_reservation_type type)
{
	return type >= API_RESERVATION_TYPE_WRITE_EXCLUSIVE_ALL_REGISTRANTS;
}

static bool admits_registrants(enum api_reservation_type type)
{
	return type >= API_RESERVATION_TYPE_WRITE_EXCLUSIVE_REGISTRANTS_ONLY;
}

static bool admits_readers(enum api_reservation_type type)
{
	return type % 2;
}

static bool is_type(enum api_reservation_type type)
{
	return type && type <= API_RESERVATION_TYPE_EXCLUSIVE_ACCESS_ALL_REGISTRANTS;
}

static int compare_hosts(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct uuid));
}

static struct registrant *find(const struct reservations *table, struct uuid host)
{
	return bsearch(&host, table->registrants, table->count, sizeof(*table->registrants),
		       compare_hosts);
}

bool reservations_held_by(const struct reservations *table, struct uuid host)
{
	return is_shared_by_all(table->type) ? find(table, host) != NULL
					     : table->type && uuid_equal(table->holder, host);
}

bool reservations_allow(const struct reservations *table, struct uuid host, bool to_write)
{
	if (!table->type || (!to_write && admits_readers(table->type)))
		return true;
	return admits_registrants(table->type) ? find(table, host) != NULL
					       : uuid_equal(table->holder, host);
}

static void reserve(struct reservations *table, enum api_reservation_type type, struct uuid host)
{
	table->type = type;
	table->holder = type && !is_shared_by_all(type) ? host : (struct uuid){0};
}

static enum reservation_outcome enrol(struct reservations *table, struct uuid host, uint64_t key)
{
	struct registrant *registrant = find(table, host);

	if (key == 0)
		return RESERVATION_INVALID;
	if (registrant) {
		registrant->key = key;
		return RESERVATION_DONE;
	}
	if (table->count == REGISTRANTS_MAX)
		return RESERVATION_FULL;
	table->registrants[table->count++] = (struct registrant){host, key};
	qsort(table->registrants, table->count, sizeof(*table->registrants), compare_hosts);
	return RESERVATION_DONE;
}

/* The reservation goes with its last holder. */
static void strike(struct reservations *table, struct registrant *registrant)
{
	if (uuid_equal(table->holder, registrant->host) || table->count == 1)
		reserve(table, API_RESERVATION_TYPE_NONE, registrant->host);
	table->count--;
	memmove(registrant, registrant + 1,
		(size_t)(table->registrants + table->count - registrant) * sizeof(*registrant));
	table->registrants[table->count] = (struct registrant){0};
}

/* Key 0 means any. Says whether it found one. */
static bool strike_by_key(struct reservations *table, uint64_t key, const struct uuid *spared)
{
	unsigned int before = table->count;

	for (unsigned int i = before; i--;) {
		struct registrant *registrant = &table->registrants[i];

		if ((key == 0 || registrant->key == key) &&
		    !(spared && uuid_equal(*spared, registrant->host)))
			strike(table, registrant);
	}
	return table->count < before;
}

static enum reservation_outcome preempt(struct reservations *table,
					const struct reservation_change *change)
{
	bool shared = is_shared_by_all(table->type);
	uint64_t holder_key = table->type && !shared ? find(table, table->holder)->key : 0;

	if (table->type && change->other_key == holder_key) {
		if (!is_type(change->type))
			return RESERVATION_INVALID;
		strike_by_key(table, change->other_key, &change->host);
		reserve(table, change->type, change->host);
		return RESERVATION_DONE;
	}
	if (change->other_key == 0)
		return RESERVATION_INVALID;
	return strike_by_key(table, change->other_key, NULL) || !shared ? RESERVATION_DONE
									: RESERVATION_CONFLICT;
}

static enum reservation_outcome acquire(struct reservations *table,
					const struct reservation_change *change)
{
	if (!is_type(change->type))
		return RESERVATION_INVALID;
	if (table->type &&
	    (table->type != change->type || !reservations_held_by(table, change->host)))
		return RESERVATION_CONFLICT;
	reserve(table, change->type, change->host);
	return RESERVATION_DONE;
}

static enum reservation_outcome release(struct reservations *table,
					const struct reservation_change *change)
{
	if (!reservations_held_by(table, change->host))
		return RESERVATION_DONE;
	if (table->type != change->type)
		return RESERVATION_INVALID;
	reserve(table, API_RESERVATION_TYPE_NONE, change->host);
	return RESERVATION_DONE;
}

static enum reservation_outcome decide(struct reservations *table,
				       const struct reservation_change *change)
{
	struct registrant *own = find(table, change->host);
	bool has_key = own && (change->ignore_key || own->key == change->key);

	if (change->action == RESERVATION_REGISTER)
		return own && own->key != change->other_key
			       ? RESERVATION_CONFLICT
			       : enrol(table, change->host, change->other_key);
	/* To replace a key with 0 is how Linux unregisters. */
	if (change->action == RESERVATION_REPLACE && change->other_key &&
	    (has_key || change->ignore_key))
		return enrol(table, change->host, change->other_key);
	if (!has_key)
		return RESERVATION_CONFLICT;
	switch (change->action) {
	case RESERVATION_ACQUIRE:
		return acquire(table, change);
	case RESERVATION_PREEMPT:
		return preempt(table, change);
	case RESERVATION_RELEASE:
		return release(table, change);
	case RESERVATION_CLEAR:
		strike_by_key(table, 0, NULL);
		return RESERVATION_DONE;
	default:
		strike(table, own);
		return RESERVATION_DONE;
	}
}

enum reservation_outcome reservations_change(struct reservations *table,
					     const struct reservation_change *change)
{
	enum reservation_outcome outcome = decide(table, change);

	table->generation += outcome == RESERVATION_DONE && change->action != RESERVATION_ACQUIRE &&
			     change->action != RESERVATION_RELEASE;
	return outcome;
}

enum reservation_news reservations_news(const struct reservations *before,
					const struct reservations *after,
					const struct reservation_change *change, struct uuid host)
{
	if (uuid_equal(host, change->host) || !find(before, host))
		return RESERVATION_NO_NEWS;
	if (!find(after, host))
		return change->action == RESERVATION_CLEAR ? RESERVATION_PREEMPTED
							   : RESERVATION_REGISTRATION_PREEMPTED;
	return before->type && before->type != after->type &&
			       (after->type || admits_registrants(before->type))
		       ? RESERVATION_RELEASED
		       : RESERVATION_NO_NEWS;
}

struct api_reservations reservations_describe(const struct reservations *table, struct arena *arena)
{
	struct api_reservations described = {table->generation, table->persistent, table->type};
	struct api_registrant_list *list = &described.registrants;

	if (!ARENA_LIST(arena, list, table->count))
		return described;
	for (const struct registrant *at = table->registrants; list->count < table->count; at++)
		list->items[list->count++] = (struct api_registrant){
			at->host, arena_printf(arena, "%016" PRIx64, at->key),
			reservations_held_by(table, at->host)};
	return described;
}

static int adopt_registrant(struct reservations *table, const struct api_registrant *registrant,
			    struct error *error)
{
	const char *key = registrant->key;
	struct uuid_text host = uuid_to_text(registrant->hostid);

	if (!uuid_is_set(registrant->hostid) || find(table, registrant->hostid))
		return error_set(error, -EINVAL, "the host ID %s is zero, or is listed twice",
				 host.text);
	if (strlen(key) != 16 || key[strspn(key, "0123456789abcdefABCDEF")])
		return error_set(error, -EINVAL, "the key of %s is not 16 hexadecimal digits",
				 host.text);
	if (enrol(table, registrant->hostid, strtoull(key, NULL, 16)) != RESERVATION_DONE)
		return error_set(error, -EINVAL,
				 "the key of %s is 0, or there are more than %d registrants",
				 host.text, REGISTRANTS_MAX);
	return 0;
}

int reservations_adopt(struct reservations *table, const struct api_reservations *described,
		       struct error *error)
{
	const struct api_registrant_list *list = &described->registrants;
	size_t holders = 0;

	for (size_t i = 0; i < list->count; i++) {
		int rc = adopt_registrant(table, &list->items[i], error);

		if (rc)
			return rc;
		if (list->items[i].holder)
			reserve(table, described->type, list->items[i].hostid);
		holders += list->items[i].holder;
	}
	if (holders !=
	    (is_shared_by_all(described->type) ? MAX(list->count, 1) : described->type != 0))
		return error_set(error, -EINVAL, "a reservation of type %s cannot have %zu holders",
				 api_reservation_type_name(described->type), holders);
	table->generation = described->generation;
	table->persistent = described->persistent;
	return 0;
}

void reservations_pass(struct reservations *table, struct heirloom *heirloom)
{
	HEIRLOOM_PASS(heirloom, "type", table->type);
	heirloom_array(heirloom, "holder", &table->holder, sizeof(table->holder));
	HEIRLOOM_PASS(heirloom, "generation", table->generation);
	HEIRLOOM_PASS(heirloom, "persistent", table->persistent);
	HEIRLOOM_PASS(heirloom, "count", table->count);
	if (!heirloom_require(
		    heirloom, "type",
		    table->count <= REGISTRANTS_MAX &&
			    table->type <= API_RESERVATION_TYPE_EXCLUSIVE_ACCESS_ALL_REGISTRANTS))
		return;
	for (unsigned int i = 0; i < table->count; i++) {
		struct registrant *registrant = &table->registrants[i];

		heirloom_array(heirloom, HEIRLOOM_KEY("host", i), &registrant->host,
			       sizeof(registrant->host));
		HEIRLOOM_PASS(heirloom, HEIRLOOM_KEY("key", i), registrant->key);
	}
}
