/* Keeps a unit's reservations through a loss of power, an upgrade, and the loss of its device. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/log.h"
#include "scsi/internal.h"
#include "state/state.h"

struct scsi_orphan {
	LIST_ENTRY(scsi_orphan) link;
	uint32_t lun;
	struct scsi_reservations *reservations;
};

struct uuid scsi_registrant_of(const char *initiator_port, uint16_t target_port)
{
	struct uuid port = {0};

	store_be16(port.bytes, target_port);
	return uuid_derive(port, initiator_port);
}

static struct scsi_reservations *create(const struct reservations *table)
{
	struct scsi_reservations *created =
		calloc(1, sizeof(*created) + table->count * sizeof(*created->ports));

	if (created)
		created->table = *table;
	return created;
}

/* Does nothing unless it is a registrant. */
static void name_port(struct scsi_reservations *reservations, struct uuid host,
		      const char *initiator, uint16_t target)
{
	for (unsigned int i = 0; i < reservations->table.count; i++) {
		struct scsi_port *port = &reservations->ports[i];

		if (!uuid_equal(reservations->table.registrants[i].host, host))
			continue;
		snprintf(port->initiator, sizeof(port->initiator), "%s", initiator);
		port->target = target;
	}
}

static bool describe(const struct scsi_reservations *reservations, struct arena *arena,
		     struct api_scsi_reservations *described)
{
	const struct api_reservations plain = reservations_describe(&reservations->table, arena);
	struct api_scsi_registrant_list *list = &described->registrants;

	*described = (struct api_scsi_reservations){plain.generation, plain.persistent, plain.type};
	if (!ARENA_LIST(arena, list, plain.registrants.count))
		return true;
	for (size_t i = 0; i < plain.registrants.count; i++)
		list->items[list->count++] = (struct api_scsi_registrant){
			reservations->ports[i].initiator, reservations->ports[i].target,
			plain.registrants.items[i].key, plain.registrants.items[i].holder};
	return true;
}

bool scsi_reservations_report(const struct scsi_unit *unit, struct arena *arena,
			      struct api_scsi_reservations *report)
{
	return unit->reservations && describe(unit->reservations, arena, report);
}

bool scsi_reservations_to_keep(const struct scsi_unit *unit, struct arena *arena,
			       struct api_scsi_reservations *kept)
{
	const struct scsi_reservations *reservations =
		unit->saving ? unit->saving : unit->reservations;
	bool any = reservations && reservations->table.persistent &&
		   describe(reservations, arena, kept);

	state_insist(arena->exhausted ? NULL : arena);
	return any;
}

static int adopt(struct scsi_unit *unit, const struct api_scsi_reservations *described,
		 struct error *error)
{
	const struct api_scsi_registrant_list *list = &described->registrants;
	struct api_registrant registrants[REGISTRANTS_MAX];
	const struct api_reservations plain = {described->generation,
					       described->persistent,
					       described->type,
					       {registrants, list->count}};
	struct reservations table = {0};

	if (described->persistent && !unit->can_persist)
		return error_set(error, -EINVAL, "they cannot be persistent without --state-dir");
	if (list->count > REGISTRANTS_MAX)
		return error_set(error, -EINVAL, "there are more than %d registrants",
				 REGISTRANTS_MAX);
	for (size_t i = 0; i < list->count; i++) {
		const struct api_scsi_registrant *each = &list->items[i];

		if (strlen(each->initiator_port) > SCSI_PORT_NAME_MAX)
			return error_set(error, -EINVAL, "the initiator port \"%.80s\" is too long",
					 each->initiator_port);
		registrants[i] = (struct api_registrant){
			scsi_registrant_of(each->initiator_port, each->target_port), each->key,
			each->holder};
	}

	int rc = reservations_adopt(&table, &plain, error);
	if (rc)
		return rc;
	unit->reservations = create(&table);
	if (!unit->reservations)
		return error_no_memory(error);
	for (size_t i = 0; i < list->count; i++)
		name_port(unit->reservations, registrants[i].hostid, list->items[i].initiator_port,
			  list->items[i].target_port);
	return 0;
}

static void forget(struct scsi_orphan *orphan)
{
	LIST_REMOVE(orphan, link);
	free(orphan->reservations);
	free(orphan);
}

int scsi_reservations_open(struct scsi_unit *unit, const struct api_scsi_reservations *first,
			   struct error *error)
{
	struct scsi_orphan *orphan;

	unit->can_persist = unit->target->ops->keep_unit && settings_are_kept();
	LIST_FOREACH(orphan, &unit->target->orphans, link)
		if (orphan->lun == unit->lun)
			break;
	if (orphan && setting_is_returning()) {
		unit->reservations = orphan->reservations;
		orphan->reservations = NULL;
	} else if (first && adopt(unit, first, error)) {
		return error_prefix(error, -EINVAL, "reservations: ");
	}
	if (orphan)
		forget(orphan);
	return 0;
}

static bool add_orphan(struct scsi_target *target, uint32_t lun,
		       struct scsi_reservations *reservations)
{
	struct scsi_orphan *orphan = malloc(sizeof(*orphan));

	if (!orphan) {
		free(reservations);
		return false;
	}
	*orphan = (struct scsi_orphan){.lun = lun, .reservations = reservations};
	LIST_INSERT_HEAD(&target->orphans, orphan, link);
	return true;
}

void scsi_reservations_set_aside(struct scsi_unit *unit)
{
	const struct scsi_reservations *reservations = unit->reservations;

	if (!reservations)
		return;

	struct scsi_reservations *copy = state_insist(create(&reservations->table));
	memcpy(copy->ports, reservations->ports, copy->table.count * sizeof(*copy->ports));
	state_insist(add_orphan(unit->target, unit->lun, copy) ? unit : NULL);
}

void scsi_orphans_clear(struct scsi_target *target)
{
	struct scsi_orphan *orphan, *next;

	LIST_FOREACH_SAFE(orphan, &target->orphans, link, next)
		forget(orphan);
}

static void pass_ports(struct scsi_reservations *reservations, struct heirloom *heirloom)
{
	for (unsigned int i = 0; i < reservations->table.count; i++) {
		struct scsi_port *port = &reservations->ports[i];

		heirloom_array(heirloom, HEIRLOOM_KEY("initiator_port", i), port->initiator,
			       SCSI_PORT_NAME_MAX);
		HEIRLOOM_PASS(heirloom, HEIRLOOM_KEY("target_port", i), port->target);
	}
}

static void bequeath(uint32_t lun, struct scsi_reservations *reservations,
		     struct heritage *heritage)
{
	struct heirloom *heirloom = heritage_add(heritage, "scsi_reservations", "");

	heirloom_number(heirloom, "lun", lun);
	reservations_pass(&reservations->table, heirloom);
	pass_ports(reservations, heirloom);
}

void scsi_reservations_bequeath(const struct scsi_target *target, struct heritage *heritage)
{
	const struct scsi_orphan *orphan;

	for (uint32_t lun = 0; lun < SCSI_LUNS_MAX; lun++) {
		const struct scsi_unit *unit = scsi_unit_at(target, lun);

		if (unit && unit->reservations)
			bequeath(lun, unit->reservations, heritage);
	}
	LIST_FOREACH(orphan, &target->orphans, link)
		bequeath(orphan->lun, orphan->reservations, heritage);
}

/* They replace what the settings gave, which may be older. No initiator's command has run yet. */
int scsi_reservations_inherit(struct scsi_target *target, const struct heirloom *owner,
			      struct error *error)
{
	for (struct heirloom *each = NULL;
	     (each = heirloom_next_part(owner, "scsi_reservations", each));) {
		struct reservations table = {0};
		uint32_t lun = 0;

		HEIRLOOM_PASS(each, "lun", lun);
		reservations_pass(&table, each);
		if (heritage_check(each->heritage, error))
			return -EBADMSG;

		struct scsi_reservations *reservations = create(&table);
		struct scsi_unit *unit = scsi_unit_at(target, lun);
		if (!reservations)
			return error_no_memory(error);
		pass_ports(reservations, each);
		if (unit)
			free(atomic_exchange(&unit->reservations, reservations));
		else if (!add_orphan(target, lun, reservations))
			return error_no_memory(error);
	}
	return 0;
}

static void keep(struct scsi_unit *unit, const struct scsi_reservations *saving)
{
	unit->saving = saving;
	if (!unit->is_going)
		unit->target->ops->keep_unit(unit);
}

/* A write that has failed may have taken effect all the same, so the old table follows it. */
static int save_await(struct scsi_unit *unit, const struct scsi_reservations *reservations)
{
	struct error error;
	int rc = state_reserve_await(&error);

	if (rc == 0) {
		keep(unit, reservations);
		if ((rc = state_commit_await(&error)))
			keep(unit, NULL);
		unit->saving = NULL;
	}
	if (rc)
		log_error("a change to the reservations of %s is refused: %s", unit->claim.owner,
			  error.text);
	return rc;
}

enum scsi_sense scsi_reservations_replace_await(struct scsi_unit *unit,
						const struct reservations *wanted,
						const struct scsi_nexus *newcomer)
{
	struct scsi_reservations *former = unit->reservations, *next = create(wanted);

	if (!next)
		return SENSE_INTERNAL_FAILURE;
	for (unsigned int i = 0; former && i < former->table.count; i++)
		name_port(next, former->table.registrants[i].host, former->ports[i].initiator,
			  former->ports[i].target);
	name_port(next, newcomer->registrant, newcomer->initiator_port, newcomer->target_port);

	bool is_kept = wanted->persistent || (former && former->table.persistent);
	if ((is_kept && save_await(unit, next)) || unit->is_going) {
		free(next);
		return SENSE_INTERNAL_FAILURE;
	}
	unit->reservations = next;
	reactors_synchronize();
	free(former);
	return SENSE_NONE;
}
