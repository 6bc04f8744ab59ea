#include "state/record.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/suggest.h"

const struct state_codec *state_codec;

/* No object's key fills the room, so one that is cut short finds nothing. */
static void extend(struct setting_key *key, const char *kind, const char *name)
{
	char *end = key->text + strlen(key->text);
	const char *limit = key->text + sizeof(key->text) - sizeof("%00");

	if (strlen(kind) + 2 > (size_t)MAX(limit - end, 0))
		return;
	end += sprintf(end, "%s%s/", *key->text ? "/" : "", kind);
	for (const unsigned char *at = (const unsigned char *)name; *at && end < limit; at++)
		if (*at <= ' ' || *at == '/' || *at == '%' || *at == 0x7f)
			end += sprintf(end, "%%%02X", *at);
		else
			*end++ = (char)*at;
	*end = '\0';
}

struct setting_key setting_key(const char *kind, const char *name)
{
	struct setting_key key;

	*key.text = '\0';
	extend(&key, kind, name);
	return key;
}

struct setting_key setting_under(struct setting_key parent, const char *kind, const char *format,
				 ...)
{
	char name[sizeof(parent.text)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(name, sizeof(name), format, arguments);
	va_end(arguments);
	extend(&parent, kind, name);
	return parent;
}

bool settings_are_kept(void)
{
	return state_folder() != NULL;
}

void state_record(const struct state_codec *codec)
{
	state_codec = codec;
}

/* Without a state only an upgrade needs the records, and that is better lost than the daemon. */
static void set(const char *key, const char *need, bool outlives_need, char *call)
{
	int changed = record_set(key, need, outlives_need, call);

	if (changed > 0)
		saving_note_set(record_find(key));
	if (changed >= 0)
		return;
	if (settings_are_kept())
		state_insist(NULL);
	state_stop_retrying();
	records_clear();
	state_codec = NULL;
}

void setting_emit(struct api_sink *sink, enum api_method method, const void *params)
{
	const struct setting *setting = CONTAINER_OF(sink, struct setting, sink);

	if (state_codec)
		set(setting->key.text, setting->need.text, setting->outlives_need,
		    state_codec->encode(method, params));
	if (state_codec)
		restore_note_present(record_find(setting->key.text));
}

static void drop(struct record *record)
{
	saving_note_drop(record);
	record_drop(record);
}

void setting_drop(struct setting_key key)
{
	struct record *record = record_find(key.text);

	if (record)
		drop(record);
}

void setting_lose(struct setting_key key)
{
	struct record *record = record_find(key.text);

	if (!record || !record->call || record->status != RECORD_PRESENT)
		return;
	if (settings_are_kept())
		restore_note_missing(record, "it has gone");
	else
		record_drop(record);
}

bool setting_is_dropped(struct setting_key key)
{
	const struct record *record = record_find(key.text);

	return state_codec && !(record && record->call);
}

bool setting_is_needed(struct setting_key key)
{
	const struct record *record = record_find(key.text);

	return record && !TAILQ_EMPTY(&record->dependents);
}

const char *setting_find_awaited(bool (*matches)(const char *key, const char *parent,
						 const void *argument),
				 const void *argument)
{
	const struct record *record;

	TAILQ_FOREACH(record, &absent_records, absent_link)
		if (record->need && record->need->parent &&
		    matches(record->need->key, record->need->parent->key, argument))
			return record->need->parent->key;
	return NULL;
}

void setting_rouse(struct setting_key key)
{
	struct record *record = record_find(key.text);

	if (record)
		restore_rouse(record);
}

static struct record *find_missing(const char *key)
{
	struct record *record = record_find(key);

	return record && record->status != RECORD_PRESENT && !restore_is_making(record) ? record
											: NULL;
}

bool setting_is_missing(struct setting_key key)
{
	return find_missing(key.text) != NULL;
}

const char *setting_missing_call(struct setting_key key)
{
	const struct record *record = find_missing(key.text);

	return record ? record->call : NULL;
}

const char *setting_missing_with(const char *root, const char *text)
{
	const struct record *record;

	TAILQ_FOREACH(record, &absent_records, absent_link)
		if (record_is_under(record, root) && strstr(record->call, text))
			return record->key;
	return NULL;
}

void setting_amend_missing(struct setting_key key, enum api_method method, const void *params)
{
	const struct record *record = find_missing(key.text);

	if (record)
		set(key.text, record->need ? record->need->key : "", record->outlives_need,
		    state_codec->encode(method, params));
}

bool setting_drop_if_missing(struct setting_key key)
{
	struct record *record = find_missing(key.text);

	if (record)
		drop(record);
	return record != NULL;
}

/* By their keys, since to drop one may drop any of the others. */
void settings_describe_missing(const char *root, struct api_sink *sink)
{
	size_t count = 0;
	const struct record *record;

	if (TAILQ_EMPTY(&absent_records))
		return;

	char **keys = state_insist(calloc(state_missing_count(), sizeof(*keys)));
	TAILQ_FOREACH(record, &absent_records, absent_link)
		if (record_is_under(record, root))
			keys[count++] = state_insist(strdup(record->key));
	for (size_t i = 0; i < count; i++) {
		if ((record = find_missing(keys[i])))
			state_codec->describe(record->call, sink);
		free(keys[i]);
	}
	free((void *)keys);
}

bool setting_is_restoring(struct setting_key key)
{
	const struct record *record = record_find(key.text);

	return record && record->untried_children;
}

size_t state_missing_count(void)
{
	const struct record *record;
	size_t count = 0;

	TAILQ_FOREACH(record, &absent_records, absent_link)
		count++;
	return count;
}

void state_list_missing(struct missing_setting *list)
{
	const struct record *record;

	TAILQ_FOREACH(record, &absent_records, absent_link)
		*list++ = (struct missing_setting){record->key, record->call,
						   record->reason ? record->reason
								  : "it has not been tried yet"};
}

int state_forget(const char *key, struct error *error)
{
	struct suggestion suggestion = {.typed = key};
	struct record *record = find_missing(key);

	if (record) {
		drop(record);
		return 0;
	}
	TAILQ_FOREACH(record, &absent_records, absent_link)
		suggestion_offer(&suggestion, record->key);
	return error_set(error, -ENOENT, "no missing setting is called \"%.300s\"%s", key,
			 suggestion.nearest ? suggestion_hint(&suggestion)
					    : "; state_get_status lists those that are missing");
}
