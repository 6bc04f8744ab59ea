/*
 * Keeps the file in step with the records. A line holds one change or several, with tabs between:
 *
 *   set KEY [needs KEY | after KEY] METHOD PARAMS
 *   drop KEY
 *
 * To replay a change over a state that already has it does no harm.
 */
#include <stdlib.h>
#include <string.h>

#include "core/log.h"
#include "core/task.h"
#include "core/worker.h"
#include "state/journal.h"
#include "state/record.h"

enum { CALL_BYTES = 16 * KIB, SLACK_BYTES = 256 * KIB, UNASKED_MS = 1000, RETRY_MS = 5000 };

struct text {
	FILE *stream;
	char *bytes;
	size_t length;
};

static void start_saving(struct timer *timer);

static struct journal journal;
static struct task_lock journal_lock;
static struct text changes;
static bool failed;
static struct error failure;
static size_t calls_under_way;
static off_t compact_beyond; /* after a failure to do so */
static bool saving_unasked;
static struct timer save_timer = {.expired = start_saving};

static FILE *text_stream(struct text *text)
{
	if (!text->stream)
		text->stream = state_insist(open_memstream(&text->bytes, &text->length));
	return text->stream;
}

/* Leaves `bytes` to the caller. */
static void text_finish(struct text *text)
{
	FILE *stream = text_stream(text);
	bool whole = !ferror(stream);

	state_insist(fclose(stream) == 0 && whole ? text->bytes : NULL);
	text->stream = NULL;
}

static void save_within(uint64_t ms)
{
	if (saving_unasked && (!save_timer.armed || ticks_after_ms(ms) < save_timer.deadline))
		timer_arm(&save_timer, ticks_after_ms(ms));
}

static void print_set(FILE *stream, const struct record *record)
{
	fprintf(stream, "set %s ", record->key);
	if (record->need)
		fprintf(stream, "%s %s ", record->outlives_need ? "after" : "needs",
			record->need->key);
	fputs(record->call, stream);
}

static FILE *next_change(void)
{
	if (changes.stream)
		fputc('\t', changes.stream);
	save_within(UNASKED_MS);
	return text_stream(&changes);
}

void saving_note_set(const struct record *record)
{
	if (journal.folder)
		print_set(next_change(), record);
}

void saving_note_drop(const struct record *record)
{
	if (journal.folder)
		fprintf(next_change(), "drop %s", record->key);
}

static bool take_word(char **text, const char *word)
{
	size_t length = strlen(word);

	if (!*text || strncmp(*text, word, length) != 0 || (*text)[length] != ' ')
		return false;
	*text += length + 1;
	return true;
}

static bool is_key(const char *text)
{
	return text && *text && strlen(text) < sizeof(struct setting_key);
}

static bool replay(char *change)
{
	if (take_word(&change, "drop")) {
		if (record_find(change))
			record_drop(record_find(change));
		return true;
	}
	if (!take_word(&change, "set"))
		return false;

	const char *key = strsep(&change, " "), *need = "";
	bool outlives_need = take_word(&change, "after");

	if (((outlives_need || take_word(&change, "needs")) &&
	     !is_key(need = strsep(&change, " "))) ||
	    !is_key(key) || !change)
		return false;
	if (record_set(key, need, outlives_need, strdup(change)) < 0)
		state_insist(NULL);
	return true;
}

static int replay_line(char *text, struct error *error)
{
	while (text)
		if (!replay(strsep(&text, "\t")))
			return error_set(error, -EBADMSG,
					 "this release does not know that kind of change; run the "
					 "release that wrote it");
	return 0;
}

struct errand {
	enum { OPEN, APPEND, REWRITE, RESERVE } kind;
	struct text lines;
	size_t bytes;
	struct error *error;
	struct journal journal; /* a copy, since other tasks look at the original meanwhile */
};

static int run_errand(void *argument)
{
	struct errand *errand = argument;
	const struct text *lines = &errand->lines;

	switch (errand->kind) {
	case OPEN:
		/* Nothing else has begun to use the records. */
		return journal_open(&errand->journal, replay_line, errand->error);
	case APPEND:
		return journal_append(&errand->journal, lines->bytes, lines->length, errand->error);
	case REWRITE:
		return journal_rewrite(&errand->journal, lines->bytes, lines->length,
				       errand->error);
	default:
		return journal_reserve(&errand->journal, errand->bytes, errand->error);
	}
}

static int errand_await(struct errand *errand)
{
	errand->journal = journal;

	int rc = worker_run_await(run_errand, errand, errand->error);

	journal = errand->journal;
	free(errand->lines.bytes);
	return rc;
}

int state_open_await(const char *folder, const struct state_codec *codec, struct error *error)
{
	struct record *record;

	journal = (struct journal){folder, -1, -1};

	int rc = errand_await(&(struct errand){OPEN, .error = error});
	state_codec = codec;
	TAILQ_FOREACH(record, &records, link)
		record_set_status(record, RECORD_UNTRIED);
	return rc;
}

/* With no file open, the first change writes one anew. */
void saving_adopt(const char *folder, int folder_fd, bool is_blank)
{
	journal = (struct journal){folder, folder_fd, -1, .blank = is_blank};
}

int saving_folder_fd(void)
{
	return journal.folder_fd;
}

const char *state_folder(void)
{
	return journal.folder;
}

bool state_is_blank(void)
{
	return !journal.folder || journal.blank;
}

const char *state_failure(void)
{
	return failed ? failure.text : NULL;
}

static void add_line(struct text *lines, struct text *text)
{
	text_finish(text);
	journal_format(text_stream(lines), text->bytes);
	free(text->bytes);
}

static int rewrite_await(struct error *error)
{
	struct errand errand = {REWRITE, .error = error};
	const struct record *record;

	TAILQ_FOREACH(record, &records, link) {
		struct text change = {0};

		print_set(text_stream(&change), record);
		add_line(&errand.lines, &change);
	}
	text_finish(&errand.lines);
	return errand_await(&errand);
}

static bool can_append(void)
{
	return !failed && journal.size > 0;
}

static bool is_bloated(void)
{
	return journal.end > MAX((off_t)(2 * record_bytes + SLACK_BYTES), compact_beyond);
}

/* With the lock. Returns when all the changes so far are on disk, and there is a file to add to. */
static int save_await(bool whole, struct error *error)
{
	struct errand errand = {APPEND, .error = error};
	int rc = 0;

	if (changes.stream) {
		add_line(&errand.lines, &changes);
		text_finish(&errand.lines);
		journal.blank = false;
	}
	if (whole || !can_append()) {
		free(errand.lines.bytes);
		rc = rewrite_await(error);
	} else if (errand.lines.length) {
		rc = errand_await(&errand);
	}
	if (rc && !failed)
		log_error("changes cannot be saved: %s", error->text);
	if (rc == 0 && failed)
		log_notice("changes are being saved again");
	if ((failed = rc != 0))
		failure = *error;
	if (failed || is_bloated())
		save_within(failed ? RETRY_MS : 0);
	return rc;
}

static bool has_room(void)
{
	return can_append() && journal.size - journal.end >= (off_t)(calls_under_way * CALL_BYTES);
}

int state_reserve_await(struct error *error)
{
	int rc = 0;

	calls_under_way++;
	if (!journal.folder || has_room())
		return 0;
	task_lock_await(&journal_lock);
	if (!can_append())
		rc = save_await(false, error);
	if (rc == 0 && !has_room())
		rc = errand_await(&(struct errand){RESERVE, .bytes = calls_under_way * CALL_BYTES,
						   .error = error});
	task_unlock(&journal_lock);
	calls_under_way -= rc != 0;
	return rc;
}

/* Calls that end while another is being saved then share one line, and one flush. */
int state_commit_await(struct error *error)
{
	int rc = 0;

	if (journal.folder) {
		task_lock_await(&journal_lock);
		rc = save_await(false, error);
		task_unlock(&journal_lock);
	}
	calls_under_way--;
	return rc;
}

static void save_unasked(void *unused)
{
	struct error error;

	task_lock_await(&journal_lock);
	if ((changes.stream || failed) && save_await(false, &error) != 0) {
		task_unlock(&journal_lock);
		return;
	}
	if (is_bloated())
		compact_beyond = rewrite_await(&error) ? 2 * journal.end : 0;
	task_unlock(&journal_lock);
}

static void start_saving(struct timer *timer)
{
	if (task_start(save_unasked, NULL))
		save_within(RETRY_MS);
}

int state_start_saving_await(struct error *error)
{
	int rc = 0;

	if (!journal.folder)
		return 0;
	task_lock_await(&journal_lock);
	if (journal.blank && changes.stream)
		rc = save_await(true, error);
	task_unlock(&journal_lock);
	saving_unasked = rc == 0;
	if (changes.stream)
		save_within(0);
	return rc;
}

int state_freeze_await(uint64_t deadline, struct error *error)
{
	while (journal_lock.held || changes.stream) {
		if (!journal_lock.held)
			save_within(0);
		if (event_until_await(&journal_lock.released, deadline))
			return error_set(
				error, -ETIMEDOUT,
				"the state has not been saved in time; see to the disk of %s",
				journal.folder);
	}
	if (failed)
		return error_set(error, -EIO, "changes are not saved: %s", failure.text);
	journal_lock.held = true;
	return 0;
}

void state_thaw(void)
{
	task_unlock(&journal_lock);
}

void state_close_await(void)
{
	timer_cancel(&save_timer);
	if (saving_unasked) {
		saving_unasked = false;
		save_unasked(NULL);
	}
	if (changes.stream) {
		text_finish(&changes);
		free(changes.bytes);
	}
	records_clear();
	if (journal.folder)
		journal_close(&journal);
	journal.folder = NULL;
	state_codec = NULL;
}
