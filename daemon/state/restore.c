/*
 * Makes the calls of the settings that are absent: at the start, and then again and again.
 *
 * Each call runs as a task, so devices open side by side and a stuck one delays only what needs
 * it. Calls that never wait, such as those for subsystems, hosts and listeners, are all made
 * within one pass, so no host sees them half made.
 */
#include <stdlib.h>
#include <string.h>

#include "core/log.h"
#include "core/task.h"
#include "state/record.h"

enum { FIRST_PAUSE_MS = 1000, LONGEST_PAUSE_MS = 10000, PATIENCE_MS = 30000, TURN_MS = 1000 };
enum { BUSY_GRACE_MS = 5000, BUSY_PAUSE_MS = 50 };
/* At most so many devices open at once, not counting those that have proved slow. */
enum { BRISK_MAX = 64, BRISK_MS = 100, PASS_PAUSE_MS = 10 };

struct attempt {
	struct record *record; /* NULL once it has been dropped */
	struct task *task;
	uint64_t rank;
	uint64_t started_at;
	bool is_first;
	bool kept; /* the object has told of itself */
	bool found_busy;
	bool overdue;
	TAILQ_ENTRY(attempt) link;
};

static void run_passes(struct timer *timer);

static TAILQ_HEAD(attempt_list, attempt) attempts = TAILQ_HEAD_INITIALIZER(attempts);
static enum { TRYING_NONE_YET, TRYING_OPTIONS, TRYING_INHERITED, TRYING_ALL, TRYING_NO_MORE } scope;
static struct timer next_pass = {.expired = run_passes};
static struct event pass_ended;
static struct record *next_in_pass;
static bool progressed, postponed, crowded;
static uint64_t busy_grace_end;

static bool is_trying(void)
{
	return scope != TRYING_NONE_YET && scope != TRYING_NO_MORE;
}

static void schedule(uint64_t when)
{
	if (is_trying() && (!next_pass.armed || when < next_pass.deadline))
		timer_arm(&next_pass, when);
}

static bool is_option(const struct record *record)
{
	return !record->parent && record_is_under(record, SETTING_OPTION);
}

static bool may_be_slow(const struct record *record)
{
	return record_is_under(record, SETTING_BDEV) ||
	       record_is_under(record, SETTING_CONTROLLER) ||
	       record_is_under(record, SETTING_KEYRING);
}

static struct attempt *own_attempt(void)
{
	struct attempt *attempt;

	TAILQ_FOREACH_REVERSE(attempt, &attempts, attempt_list, link)
		if (attempt->task == task_current())
			break;
	return attempt;
}

bool restore_is_making(const struct record *record)
{
	return record->attempt && record->attempt == own_attempt();
}

bool setting_is_returning(void)
{
	return own_attempt() != NULL;
}

bool setting_returns_with_need(void)
{
	const struct attempt *attempt = own_attempt();

	return attempt && attempt->record && attempt->record->need;
}

int setting_check_wanted(struct error *error)
{
	const struct attempt *attempt = own_attempt();

	return attempt && !attempt->record
		       ? error_set(error, -ECANCELED, "it was deleted while it was being restored")
		       : 0;
}

void setting_note_busy(void)
{
	struct attempt *attempt = own_attempt();

	if (attempt)
		attempt->found_busy = true;
}

bool setting_defer(void)
{
	const struct attempt *attempt = scope == TRYING_INHERITED ? own_attempt() : NULL;

	if (!attempt || !attempt->record)
		return false;
	attempt->record->is_deferred = true;
	return true;
}

uint64_t setting_rank(void)
{
	const struct attempt *attempt = own_attempt();

	return attempt ? attempt->rank : UINT64_MAX;
}

static void make_due(struct record *record)
{
	if (record->status == RECORD_PRESENT)
		return;
	record->retry_at = 0;
	schedule(0);
}

void restore_rouse(struct record *record)
{
	struct record *other;

	if (TAILQ_EMPTY(&absent_records) || untried_record_count > 0)
		return;
	TAILQ_FOREACH(other, &record->children, child_link)
		make_due(other);
	TAILQ_FOREACH(other, &record->dependents, dependent_link)
		make_due(other);
}

static void pass_over(const struct record *record)
{
	if (next_in_pass == record)
		next_in_pass = TAILQ_NEXT(record, absent_link);
}

void restore_note_present(struct record *record)
{
	if (record->attempt)
		record->attempt->kept = true;
	if (record->status == RECORD_PRESENT)
		return;
	if (record->status == RECORD_MISSING) {
		log_notice("%s is back", record->key);
		restore_rouse(record);
	}
	pass_over(record);
	record_set_status(record, RECORD_PRESENT);
	free(record->reason);
	record->reason = NULL;
	record->pause_ms = 0;
	progressed = true;
}

void restore_note_missing(struct record *record, const char *reason)
{
	if (!record->reason || strcmp(record->reason, reason) != 0) {
		if (is_trying() && scope != TRYING_INHERITED)
			log_warning("%s is missing, and will be tried again: %s", record->key,
				    reason);
		free(record->reason);
		record->reason = state_insist(strdup(reason));
	}
	progressed |= record->status == RECORD_UNTRIED;
	record_set_status(record, RECORD_MISSING);
	record->pause_ms = MIN(MAX(2 * record->pause_ms, FIRST_PAUSE_MS), LONGEST_PAUSE_MS);
	record->retry_at = ticks_after_ms(record->pause_ms);
	schedule(record->retry_at);
}

static void end_turn(struct record *record)
{
	if (record->parent)
		record->parent->child_attempts--;
	record->attempt = NULL;
}

void restore_abandon(struct record *record)
{
	if (record->attempt) {
		record->attempt->record = NULL;
		end_turn(record);
	}
	pass_over(record);
	if (record->status != RECORD_PRESENT)
		schedule(0);
}

static bool are_opening(unsigned int count)
{
	uint64_t since = ticks_now() - ticks_from_ms(BRISK_MS);
	const struct attempt *attempt;

	TAILQ_FOREACH_REVERSE(attempt, &attempts, attempt_list, link)
		if (attempt->started_at < since || --count == 0)
			break;
	return count == 0;
}

static void make_call(void *first)
{
	struct record *record = first;
	struct attempt attempt = {record, task_current(), record->rank, ticks_now(),
				  record->status == RECORD_UNTRIED};
	struct error error;

	TAILQ_INSERT_TAIL(&attempts, &attempt, link);
	record->attempt = &attempt;
	if (record->parent)
		record->parent->child_attempts++;

	int rc = state_codec->make_await(record->call, &error);

	TAILQ_REMOVE(&attempts, &attempt, link);
	/* A pass looks at every absent setting, so it should find room for many. */
	if (!crowded || !are_opening(BRISK_MAX / 2))
		schedule(0);
	if (!(record = attempt.record))
		return;
	end_turn(record);
	if (attempt.kept || (record->is_deferred && scope == TRYING_INHERITED))
		return;
	if (rc == 0)
		restore_note_present(record);
	else if (attempt.found_busy && attempt.is_first && ticks_now() < busy_grace_end)
		record->retry_at = ticks_after_ms(BUSY_PAUSE_MS);
	else
		restore_note_missing(record, error.text);
}

/* A controller has no call of its own, and is there if any of its paths is. */
static const struct record *missing_part(const struct record *record)
{
	const struct record *child;

	if (!record || record->call)
		return record && record->status == RECORD_MISSING ? record : NULL;
	TAILQ_FOREACH(child, &record->children, child_link)
		if (child->status != RECORD_MISSING)
			return NULL;
	return TAILQ_FIRST(&record->children);
}

/* Its object is there, but the call has yet to find what lies on that. */
static bool is_being_finished(const struct record *record)
{
	const struct attempt *attempt = record->attempt;

	if (record->call || record->child_attempts == 0)
		return attempt && attempt->kept && !attempt->overdue;
	TAILQ_FOREACH(attempt, &attempts, link)
		if (attempt->record && attempt->record->parent == record && attempt->kept &&
		    !attempt->overdue)
			return true;
	return false;
}

/* A device that is found has no call, and comes with the setting that it is under. */
static const struct record *source_of_need(const struct record *record)
{
	const struct record *need = record->need;

	return need && !need->call && need->parent ? need->parent : need;
}

/* Hosts wait for what was inherited, so it tries the first path that is up. */
static bool awaits_children(const struct record *record, const struct record *need)
{
	const struct record *child;

	if (need->untried_children && record->is_inherited && !need->call)
		TAILQ_FOREACH(child, &need->children, child_link)
			if (child->call && child->status == RECORD_PRESENT)
				return false;
	return need->untried_children;
}

static bool must_wait(const struct record *record)
{
	const struct record *parent = record->parent, *need = source_of_need(record);

	if (record_is_under(record, SETTING_CONTROLLER) &&
	    setting_is_restoring(setting_key(SETTING_KEYRING, "file")))
		return true;
	return (parent && (parent->status == RECORD_UNTRIED ||
			   (parent->call && is_being_finished(parent)))) ||
	       (need && (need->status == RECORD_UNTRIED || awaits_children(record, need) ||
			 is_being_finished(need)));
}

static bool are_alike(const struct record *sibling, const struct record *other)
{
	const char *name = strrchr(sibling->key, '/');

	return strncmp(sibling->key, other->key, (size_t)(name + 1 - sibling->key)) == 0;
}

/*
 * Siblings take turns, which keeps their order. A turn is short, so that a silent path does not
 * keep the others out, but a first attempt holds back siblings of other kinds, which may need it.
 */
static uint64_t next_turn(const struct record *record)
{
	const struct attempt *attempt;
	uint64_t turn = 0;

	if (!record->parent || !record->parent->child_attempts)
		return 0;
	TAILQ_FOREACH(attempt, &attempts, link) {
		if (!attempt->record || attempt->record->parent != record->parent)
			continue;

		bool leads = attempt->is_first && !are_alike(attempt->record, record);
		uint64_t end = attempt->started_at + ticks_from_ms(leads ? PATIENCE_MS : TURN_MS);

		turn = MAX(turn, end);
	}
	return turn;
}

static bool is_in_scope(const struct record *record)
{
	if (scope == TRYING_INHERITED)
		return record->is_inherited && !record->is_deferred &&
		       !record_is_under(record, SETTING_CONTROLLER);
	return scope != TRYING_OPTIONS || is_option(record);
}

static void consider(struct record *record, uint64_t now)
{
	const struct record *parent = record->parent, *lacking = NULL;
	struct error reason;

	if (record->attempt || !is_in_scope(record) || must_wait(record))
		return;

	uint64_t due = now < record->retry_at ? record->retry_at : next_turn(record);

	if (now < due) {
		postponed |= record->status == RECORD_UNTRIED;
		schedule(due);
		return;
	}
	if (parent && parent->call)
		lacking = missing_part(parent);
	if (!lacking && !record->outlives_need)
		lacking = missing_part(source_of_need(record));
	if (lacking) {
		error_set(&reason, 0, "it needs %s", lacking->key);
		restore_note_missing(record, reason.text);
	} else if (may_be_slow(record) && (crowded || are_opening(BRISK_MAX))) {
		crowded = postponed = true;
		schedule(now + ticks_from_ms(PASS_PAUSE_MS));
	} else if (task_start(make_call, record)) {
		restore_note_missing(record, "the daemon is out of memory");
	}
}

/* Returns whether any first attempt still has time. */
static bool review_attempts(uint64_t now)
{
	struct attempt *attempt;
	struct error reason;
	bool any = false;

	error_set(&reason, 0, "it has not answered for %d s", PATIENCE_MS / 1000);
	TAILQ_FOREACH(attempt, &attempts, link) {
		uint64_t deadline = attempt->started_at + ticks_from_ms(PATIENCE_MS);

		if (now < deadline) {
			schedule(deadline);
			any |= attempt->record != NULL && attempt->is_first;
		} else if (!attempt->overdue) {
			attempt->overdue = progressed = true;
			if (attempt->record && !attempt->kept)
				restore_note_missing(attempt->record, reason.text);
		}
	}
	return any;
}

static void pass(uint64_t now)
{
	progressed = postponed = crowded = false;
	for (struct record *record = TAILQ_FIRST(&absent_records); record; record = next_in_pass) {
		next_in_pass = TAILQ_NEXT(record, absent_link);
		consider(record, now);
	}
}

/* As when a subsystem has a namespace on a controller that leads to that same subsystem. */
static void break_deadlock(void)
{
	struct record *record;

	TAILQ_FOREACH(record, &absent_records, absent_link)
		if (record->status == RECORD_UNTRIED)
			restore_note_missing(record, "it needs something that needs it in turn");
}

static void run_passes(struct timer *timer)
{
	bool any_hope;

	do {
		uint64_t now = ticks_now();

		pass(now);
		any_hope = review_attempts(now) || postponed;
	} while (progressed);
	if (scope == TRYING_ALL && untried_record_count && !any_hope)
		break_deadlock();
	event_signal(&pass_ended);
}

void state_restore_options(void)
{
	if (scope == TRYING_NO_MORE)
		return;
	scope = TRYING_OPTIONS;
	run_passes(&next_pass);
}

void state_restore_await(void)
{
	if (scope == TRYING_NO_MORE)
		return;
	scope = TRYING_ALL;
	busy_grace_end = ticks_after_ms(BUSY_GRACE_MS);
	run_passes(&next_pass);
	while (untried_record_count && is_trying())
		event_await(&pass_ended);
}

int state_restore_inherited_await(struct error *error)
{
	struct record *record;

	scope = TRYING_INHERITED;
	TAILQ_FOREACH(record, &absent_records, absent_link)
		record->retry_at = 0;
	for (run_passes(&next_pass); !TAILQ_EMPTY(&attempts) || postponed; run_passes(&next_pass))
		event_await(&pass_ended);
	TAILQ_FOREACH(record, &absent_records, absent_link)
		if (record->status == RECORD_MISSING && record->is_inherited)
			return error_set(error, -ENOENT, "it cannot restore %s: %s", record->key,
					 record->reason);
	return 0;
}

static bool any_due(void)
{
	const struct record *record;

	TAILQ_FOREACH(record, &absent_records, absent_link)
		if (record->retry_at == 0 && !(record->attempt && record->attempt->overdue))
			return true;
	return false;
}

void state_retry_await(void)
{
	struct record *record;

	TAILQ_FOREACH(record, &absent_records, absent_link) {
		record->pause_ms = 0;
		make_due(record);
	}
	while (scope == TRYING_ALL && any_due())
		event_await(&pass_ended);
}

void state_stop_retrying(void)
{
	scope = TRYING_NO_MORE;
	timer_cancel(&next_pass);
	event_signal(&pass_ended);
}
