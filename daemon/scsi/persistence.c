/* A unit's reservations, with the ports of their registrants, in the state and in a heritage. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "scsi/internal.h"
#include "state/setting.h"

static void pass_ports(struct reservations *table, struct heirloom *heirloom)
{
	for (unsigned int i = 0; i < table->count; i++) {
		struct scsi_port *port = &scsi_ports_of(table)[i];

		heirloom_array(heirloom, HEIRLOOM_KEY("initiator_port", i), port->initiator,
			       SCSI_PORT_NAME_MAX);
		HEIRLOOM_PASS(heirloom, HEIRLOOM_KEY("target_port", i), port->target);
	}
}

static struct reservation_keeper *keeper_at(const struct reservation_orphans *orphans, uint32_t lun)
{
	struct scsi_unit *unit =
		scsi_unit_at(CONTAINER_OF(orphans, struct scsi_target, orphans), lun);

	return unit ? &unit->reservations : NULL;
}

static const struct reservation_format format = {"scsi_reservations", "lun", keeper_at,
						 sizeof(struct scsi_port), pass_ports};

struct uuid scsi_registrant_of(const char *initiator_port, uint16_t target_port)
{
	struct uuid port = {0};

	store_be16(port.bytes, target_port);
	return uuid_derive(port, initiator_port);
}

/* Does nothing unless it is a registrant. */
static void name_port(struct reservations *table, struct uuid host, const char *initiator,
		      uint16_t target)
{
	for (unsigned int i = 0; i < table->count; i++) {
		struct scsi_port *port = &scsi_ports_of(table)[i];

		if (!uuid_equal(table->registrants[i].host, host))
			continue;
		snprintf(port->initiator, sizeof(port->initiator), "%s", initiator);
		port->target = target;
	}
}

static bool describe(const struct reservations *table, struct arena *arena,
		     struct api_scsi_reservations *described)
{
	const struct api_reservations plain = reservations_describe(table, arena);
	const struct scsi_port *ports = scsi_ports_of(table);
	struct api_scsi_registrant_list *list = &described->registrants;

	*described = (struct api_scsi_reservations){plain.generation, plain.persistent, plain.type};
	if (!ARENA_LIST(arena, list, plain.registrants.count))
		return true;
	for (size_t i = 0; i < plain.registrants.count; i++)
		list->items[list->count++] = (struct api_scsi_registrant){
			ports[i].initiator, ports[i].target, plain.registrants.items[i].key,
			plain.registrants.items[i].holder};
	return true;
}

bool scsi_reservations_report(const struct scsi_unit *unit, struct arena *arena,
			      struct api_scsi_reservations *report)
{
	return unit->reservations.table && describe(unit->reservations.table, arena, report);
}

bool scsi_reservations_to_keep(const struct scsi_unit *unit, struct arena *arena,
			       struct api_scsi_reservations *kept)
{
	const struct reservations *table = reservations_to_keep(&unit->reservations);
	bool any = table && describe(table, arena, kept);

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
	unit->reservations.table = reservations_copy(&table, &format);
	if (!unit->reservations.table)
		return error_no_memory(error);
	for (size_t i = 0; i < list->count; i++)
		name_port(unit->reservations.table, registrants[i].hostid,
			  list->items[i].initiator_port, list->items[i].target_port);
	return 0;
}

int scsi_reservations_open(struct scsi_unit *unit, const struct api_scsi_reservations *first,
			   struct error *error)
{
	unit->can_persist = unit->target->ops->keep_unit && settings_are_kept();
	if (reservations_take_back(&unit->reservations, unit->lun, &unit->target->orphans))
		return 0;
	if (first && adopt(unit, first, error))
		return error_prefix(error, -EINVAL, "reservations: ");
	reservation_orphans_forget(&unit->target->orphans, unit->lun);
	return 0;
}

void scsi_reservations_set_aside(const struct scsi_unit *unit)
{
	reservations_set_aside(&unit->reservations, unit->lun, &format, &unit->target->orphans);
}

void scsi_reservations_bequeath(const struct scsi_target *target, struct heritage *heritage)
{
	reservations_bequeath(&target->orphans, SCSI_LUNS_MAX - 1, &format, heritage);
}

int scsi_reservations_inherit(struct scsi_target *target, const struct heirloom *owner,
			      struct error *error)
{
	return reservations_inherit(&target->orphans, &format, owner, error);
}

static bool is_wanted(const struct reservation_keeper *keeper)
{
	return !CONTAINER_OF(keeper, struct scsi_unit, reservations)->is_going;
}

static void keep(const struct reservation_keeper *keeper)
{
	struct scsi_unit *unit = CONTAINER_OF(keeper, struct scsi_unit, reservations);

	unit->target->ops->keep_unit(unit);
}

int scsi_reservations_replace_await(struct scsi_unit *unit, const struct reservations *wanted,
				    const struct scsi_nexus *newcomer)
{
	static const struct reservation_saver saver = {is_wanted, keep};
	const struct reservations *former = reservations_in_force(&unit->reservations);
	const struct scsi_port *ports = scsi_ports_of(former);
	struct reservations *next = reservations_copy(wanted, &format);

	if (!next)
		return -ENOMEM;
	for (unsigned int i = 0; i < former->count; i++)
		name_port(next, former->registrants[i].host, ports[i].initiator, ports[i].target);
	name_port(next, newcomer->registrant, newcomer->initiator_port, newcomer->target_port);
	return reservations_replace_await(&unit->reservations, next, &saver, unit->claim.owner);
}
