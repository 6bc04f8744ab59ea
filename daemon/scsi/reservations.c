/*
 * RESERVE, RELEASE and PERSISTENT RESERVE OUT (SPC-4, 5.13 and 6.16). One task on the control
 * thread makes a unit's changes in turn. Each is in force on every reactor, and on disk if it must
 * be, before it is answered.
 */
#include <string.h>

#include "core/log.h"
#include "scsi/internal.h"

enum action {
	REGISTER,
	RESERVE,
	RELEASE,
	CLEAR,
	PREEMPT,
	PREEMPT_AND_ABORT,
	REGISTER_IGNORING_KEY
};
enum { LIST_BYTES = 24, PERSIST = 0x01, ALL_TARGET_PORTS = 0x04, NAMES_PORTS = 0x08 };

static const uint8_t scsi_types[] = {0, 1, 3, 5, 6, 7, 8};
static struct event task_ended;

uint8_t scsi_type_from_table(enum api_reservation_type type)
{
	return scsi_types[type];
}

/* The high half is the scope, and only 0 is defined. */
static enum api_reservation_type type_of(const struct scsi_command *command)
{
	const uint8_t *found = memchr(scsi_types, command->cdb[2], sizeof(scsi_types));

	return found ? (enum api_reservation_type)(found - scsi_types) : API_RESERVATION_TYPE_NONE;
}

static enum action action_of(const struct scsi_command *command)
{
	return command->cdb[1] & SERVICE_ACTION_MASK;
}

static bool registers(const struct scsi_command *command)
{
	return action_of(command) == REGISTER || action_of(command) == REGISTER_IGNORING_KEY;
}

bool scsi_prepare_reserve_out(struct scsi_command *command, const struct scsi_unit *unit)
{
	if (action_of(command) == RESERVE && !type_of(command))
		return scsi_fail_field(command, 2);
	if (load_be32(command->cdb + 5) != LIST_BYTES)
		return scsi_fail(command, SENSE_BAD_LIST_LENGTH);
	return scsi_expect_parameters(command, LIST_BYTES);
}

enum scsi_next scsi_reserve_out(struct scsi_command *command, const struct scsi_unit *unit)
{
	const uint8_t *list = command->iov->iov_base;

	command->key = load_be64(list);
	command->other_key = load_be64(list + 8);
	command->persist = list[20] & PERSIST;
	if (!(list[20] & (NAMES_PORTS | (registers(command) ? ALL_TARGET_PORTS : 0))))
		return NEXT_CONTROL;
	scsi_fail(command, SENSE_BAD_PARAMETER);
	return NEXT_END;
}

enum scsi_next scsi_reserve_or_release(struct scsi_command *command, const struct scsi_unit *unit)
{
	return NEXT_CONTROL;
}

static const struct reservations *table_of(const struct scsi_unit *unit)
{
	return reservations_in_force(&unit->reservations);
}

/* SPC-4, 5.13.3: those whom a persistent reservation lets write are answered, to no effect. */
static void reserve_or_release(struct scsi_command *command, struct scsi_unit *unit)
{
	const struct reservations *table = table_of(unit);
	const struct scsi_nexus *nexus = command->nexus, *reserver = unit->reserver;
	bool reserves = command->cdb[0] == OP_RESERVE_6 || command->cdb[0] == OP_RESERVE_10;

	if (table->count) {
		if (!table->type || !reservations_allow(table, nexus->registrant, true))
			scsi_conflict(command);
	} else if (!reserver || reserver == nexus) {
		unit->reserver = reserves ? nexus : NULL;
		reactors_synchronize();
	} else if (reserves) {
		scsi_conflict(command);
	}
}

static bool has_registrant(const struct reservations *table, const struct uuid *host, uint64_t key)
{
	for (unsigned int i = 0; i < table->count; i++)
		if (host ? uuid_equal(table->registrants[i].host, *host)
			 : table->registrants[i].key == key)
			return true;
	return false;
}

static struct reservation_change change_of(const struct scsi_command *command)
{
	static const enum reservation_action actions[] = {
		[REGISTER] = RESERVATION_REPLACE,
		[RESERVE] = RESERVATION_ACQUIRE,
		[RELEASE] = RESERVATION_RELEASE,
		[CLEAR] = RESERVATION_CLEAR,
		[PREEMPT] = RESERVATION_PREEMPT,
		[PREEMPT_AND_ABORT] = RESERVATION_PREEMPT,
		[REGISTER_IGNORING_KEY] = RESERVATION_REPLACE,
	};

	return (struct reservation_change){
		.action = actions[action_of(command)],
		.host = command->nexus->registrant,
		.key = command->key,
		.other_key = command->other_key,
		.ignore_key = action_of(command) == REGISTER_IGNORING_KEY,
		.type = type_of(command),
	};
}

/* SCSI differs from the table's rules in how one first registers, and in a key that nobody has. */
static enum reservation_outcome decide(struct reservations *table,
				       struct reservation_change *change)
{
	if (change->action == RESERVATION_REPLACE && !has_registrant(table, &change->host, 0)) {
		if (change->key && !change->ignore_key)
			return RESERVATION_CONFLICT;
		if (change->other_key == 0)
			return RESERVATION_DONE;
		change->action = RESERVATION_REGISTER;
	}
	if (change->action == RESERVATION_PREEMPT && change->other_key &&
	    !has_registrant(table, NULL, change->other_key))
		return RESERVATION_CONFLICT;
	return reservations_change(table, change);
}

static bool apply(struct scsi_command *command, const struct scsi_unit *unit,
		  struct reservation_change *change, struct reservations *table)
{
	if (registers(command) && command->persist && !unit->can_persist) {
		log_warning(
			"an initiator wants its reservations on %s kept; that needs --state-dir",
			unit->claim.owner);
		return scsi_fail(command, SENSE_BAD_PARAMETER);
	}
	switch (decide(table, change)) {
	case RESERVATION_DONE:
		break;
	case RESERVATION_CONFLICT:
		return scsi_conflict(command);
	case RESERVATION_FULL:
		return scsi_fail(command, SENSE_TOO_MANY_REGISTRANTS);
	case RESERVATION_INVALID:
		if (action_of(command) == RELEASE)
			return scsi_fail(command, SENSE_BAD_RELEASE);
		return change->type ? scsi_fail(command, SENSE_BAD_PARAMETER)
				    : scsi_fail_field(command, 2);
	}
	if (registers(command) && table->generation != table_of(unit)->generation)
		table->persistent = command->persist;
	return true;
}

static void announce(const struct scsi_unit *unit, const struct reservations *before,
		     const struct reservation_change *change, bool fence)
{
	static const enum scsi_attention attentions[] = {
		[RESERVATION_REGISTRATION_PREEMPTED] = ATTENTION_REGISTRATIONS_PREEMPTED,
		[RESERVATION_RELEASED] = ATTENTION_RESERVATIONS_RELEASED,
		[RESERVATION_PREEMPTED] = ATTENTION_RESERVATIONS_PREEMPTED,
	};
	struct scsi_nexus *nexus;

	TAILQ_FOREACH(nexus, &unit->target->nexuses, link) {
		enum reservation_news news =
			reservations_news(before, table_of(unit), change, nexus->registrant);

		nexus->to_be_fenced = fence && (news == RESERVATION_REGISTRATION_PREEMPTED ||
						(change->key == change->other_key &&
						 uuid_equal(nexus->registrant, change->host)));
		if (news)
			scsi_attention_raise(nexus, unit->lun, attentions[news]);
	}
}

static void change_await(struct scsi_command *command, struct scsi_unit *unit)
{
	const struct reservations before = *table_of(unit);
	struct reservations after = before;
	struct reservation_change change = change_of(command);
	bool aborts = action_of(command) == PREEMPT_AND_ABORT;

	if (unit->reserver) {
		scsi_conflict(command);
	} else if (apply(command, unit, &change, &after)) {
		if (scsi_reservations_replace_await(unit, &after, command->nexus))
			scsi_fail(command,
				  unit->is_going ? scsi_absence(command) : SENSE_INTERNAL_FAILURE);
		else
			announce(unit, &before, &change, aborts);
	}
	/* An initiator that tries again may be told of a conflict, and take the fence for done. */
	if (aborts && command->status != SCSI_CHECK_CONDITION)
		scsi_fence_await(unit->target, command);
}

static void serve(void *argument)
{
	struct scsi_unit *unit = argument;
	struct scsi_command *command;

	while ((command = TAILQ_FIRST(&unit->requests))) {
		TAILQ_REMOVE(&unit->requests, command, request_link);
		if (unit->is_going || command->aborted)
			scsi_fail(command, scsi_absence(command));
		else if (command->cdb[0] == OP_PERSISTENT_RESERVE_OUT)
			change_await(command, unit);
		else
			reserve_or_release(command, unit);
		scsi_return(command);
	}
	unit->is_serving = false;
	event_signal(&task_ended);
}

void scsi_reservation_request(struct message *message)
{
	struct scsi_command *command = CONTAINER_OF(message, struct scsi_command, message);
	struct scsi_unit *unit = scsi_unit_of(command);

	if (!unit) {
		scsi_fail(command, scsi_absence(command));
		scsi_return(command);
		return;
	}
	TAILQ_INSERT_TAIL(&unit->requests, command, request_link);
	if (unit->is_serving)
		return;
	unit->is_serving = true;
	if (task_start_service(serve, unit) == 0)
		return;
	TAILQ_REMOVE(&unit->requests, command, request_link);
	unit->is_serving = false;
	command->status = SCSI_BUSY;
	scsi_return(command);
}

void scsi_reservations_quiet_await(const struct scsi_unit *unit)
{
	while (unit->is_serving)
		event_await(&task_ended);
}
