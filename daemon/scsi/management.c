/* Task management (SAM-5, clause 7), and the abort that follows a preemption. */
#include "scsi/internal.h"

enum { LONGEST_PAUSE_MS = 50 };

struct scope {
	bool has_lun;
	bool has_tag;
	uint32_t lun;
	uint64_t tag;
};

struct sweep {
	const struct scsi_target *target;
	struct scope scope;
	const struct scsi_nexus *only; /* or NULL, for all */
	const struct scsi_command *by; /* a preemption, which waits only for devices; or NULL */
	atomic_bool any_left;
};

static bool covers(const struct scope *scope, const struct scsi_command *command)
{
	return (!scope->has_lun || command->lun == scope->lun) &&
	       (!scope->has_tag || command->tag == scope->tag);
}

static void sweep_nexus(struct sweep *sweep, struct scsi_nexus *nexus)
{
	struct scsi_command *command, *next;

	TAILQ_FOREACH_SAFE(command, &nexus->commands, link, next)
		if (covers(&sweep->scope, command) && command != sweep->by &&
		    (nexus->to_be_fenced || command->aborted))
			scsi_abort(command, SCSI_ABORTED_BY_OTHER);
	TAILQ_FOREACH(command, &nexus->commands, link)
		if (covers(&sweep->scope, command) && command->aborted &&
		    (sweep->by ? command->stage == SCSI_AT_DEVICE : scsi_is_executing(command)))
			sweep->any_left = true;
}

/* The control thread waits meanwhile, so its lists hold still. */
static void sweep_here(void *argument)
{
	struct sweep *sweep = argument;
	struct scsi_nexus *nexus;

	TAILQ_FOREACH(nexus, &sweep->target->nexuses, link)
		if (nexus->reactor == this_reactor && (!sweep->only || nexus == sweep->only))
			sweep_nexus(sweep, nexus);
}

/* A preemption gives up when it is aborted itself. */
static void sweep_await(struct sweep *sweep)
{
	struct scsi_nexus *nexus;

	for (uint64_t pause_ms = 0;; pause_ms = MIN(2 * pause_ms + 1, LONGEST_PAUSE_MS)) {
		sweep->any_left = false;
		reactors_call(sweep_here, sweep);
		TAILQ_FOREACH(nexus, &sweep->target->nexuses, link)
			nexus->to_be_fenced = false;
		if (!sweep->any_left || (sweep->by && sweep->by->aborted))
			return;
		task_sleep_await(ticks_after_ms(pause_ms));
	}
}

/* A victim's reservation command waits behind this one, and will see that it is aborted. */
void scsi_fence_await(struct scsi_target *target, const struct scsi_command *by)
{
	sweep_await(&(struct sweep){target, {.has_lun = true, .lun = by->lun}, .by = by});
}

static struct scope scope_of(const struct scsi_management *management)
{
	enum scsi_function function = management->function;

	return (struct scope){
		.has_lun = function != SCSI_NEXUS_RESET && function != SCSI_TARGET_RESET,
		.has_tag = function == SCSI_ABORT_TASK || function == SCSI_QUERY_TASK,
		.lun = management->lun,
		.tag = management->tag,
	};
}

static bool reaches_others(enum scsi_function function)
{
	return function == SCSI_CLEAR_TASK_SET || function == SCSI_LOGICAL_UNIT_RESET ||
	       function == SCSI_TARGET_RESET;
}

static void report_answer(struct message *message)
{
	struct scsi_management *management = CONTAINER_OF(message, struct scsi_management, message);

	management->nexus->ops->managed(management);
}

static void answer(struct scsi_management *management, enum scsi_answer given)
{
	management->answer = given;
	management->message = (struct message){.run = report_answer};
	reactor_send(management->nexus->reactor, &management->message);
}

static void reset(const struct scsi_management *management, struct scsi_unit *unit)
{
	if (management->function == SCSI_NEXUS_RESET) {
		scsi_attention_raise(management->nexus, unit->lun, ATTENTION_NEXUS_LOSS);
		if (unit->reserver == management->nexus)
			unit->reserver = NULL;
	} else if (management->function == SCSI_TARGET_RESET ||
		   (management->function == SCSI_LOGICAL_UNIT_RESET &&
		    unit->lun == management->lun)) {
		scsi_attention_raise_for_all(unit, ATTENTION_UNIT_RESET);
		unit->reserver = NULL;
	}
}

static void see_through(void *argument)
{
	struct scsi_management *management = argument;
	struct scsi_target *target = management->nexus->target;
	bool is_wide = reaches_others(management->function);
	struct scsi_nexus *nexus;

	/* Before the wait, so that it undoes nothing which is granted meanwhile. */
	for (uint32_t lun = 0; lun < SCSI_LUNS_MAX; lun++)
		if (scsi_unit_at(target, lun))
			reset(management, scsi_unit_at(target, lun));
	TAILQ_FOREACH(nexus, &target->nexuses, link)
		nexus->to_be_fenced = is_wide && nexus != management->nexus;
	sweep_await(
		&(struct sweep){target, scope_of(management), is_wide ? NULL : management->nexus});
	answer(management, SCSI_FUNCTION_COMPLETE);
}

static void reach_control(struct message *message)
{
	struct scsi_management *management = CONTAINER_OF(message, struct scsi_management, message);

	if (task_start_service(see_through, management))
		answer(management, SCSI_FUNCTION_REJECTED);
}

/* Its own nexus's commands are aborted here and now, so that none which follows it is. */
void scsi_manage(struct scsi_management *management)
{
	const struct scope scope = scope_of(management);
	bool asks = management->function >= SCSI_QUERY_TASK, found = false;
	struct scsi_command *command, *next;

	if (scope.has_lun && !scsi_unit_at(management->nexus->target, scope.lun) &&
	    management->function != SCSI_ABORT_TASK) {
		answer(management, SCSI_FUNCTION_FOUND_NO_UNIT);
		return;
	}
	TAILQ_FOREACH_SAFE(command, &management->nexus->commands, link, next) {
		if (!covers(&scope, command) || command->stage == SCSI_DONE)
			continue;
		found = true;
		if (!asks)
			scsi_abort(command, SCSI_ABORTED_BY_OWNER);
	}
	if (asks || (scope.has_tag && !found)) {
		answer(management, found ? SCSI_FUNCTION_COMPLETE : SCSI_FUNCTION_FOUND_NO_TASK);
		return;
	}
	management->message = (struct message){.run = reach_control};
	reactor_send(&control_reactor, &management->message);
}
