#include "state/record.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct record_list records = TAILQ_HEAD_INITIALIZER(records);
struct record_list absent_records = TAILQ_HEAD_INITIALIZER(absent_records);
size_t untried_record_count;
size_t record_bytes;
uint64_t record_revision;
uint64_t record_upheavals;

static struct name_map keys;
static uint64_t last_rank;

void *state_insist(void *memory)
{
	if (memory)
		return memory;
	fputs("basaltd: there is no memory to save a change in\n", stderr);
	abort();
}

struct record *record_find(const char *key)
{
	struct name_entry *entry = name_map_find(&keys, key);

	return entry ? CONTAINER_OF(entry, struct record, entry) : NULL;
}

bool record_is_under(const struct record *record, const char *root)
{
	return strncmp(record->key, root, strlen(root)) == 0 && record->key[strlen(root)] == '/';
}

static struct record *find_or_add(const char *key, size_t length, struct record *parent)
{
	struct record *record = calloc(1, sizeof(*record) + length + 1);

	if (!record)
		return NULL;

	struct name_entry *twin =
		name_map_add(&keys, &record->entry, memcpy(record->key, key, length));
	if (twin) {
		free(record);
		return CONTAINER_OF(twin, struct record, entry);
	}
	TAILQ_INIT(&record->children);
	TAILQ_INIT(&record->dependents);
	if ((record->parent = parent))
		TAILQ_INSERT_TAIL(&parent->children, record, child_link);
	return record;
}

/* With a branch for each shorter key. */
static struct record *obtain(const char *key)
{
	struct record *record = NULL;
	unsigned int parts = 0;

	for (const char *end = key;; end++) {
		end = strchrnul(end, '/');
		if ((++parts % 2 == 0 || !*end) &&
		    !(record = find_or_add(key, (size_t)(end - key), record)))
			return NULL;
		if (!*end)
			return record;
	}
}

static void prune(struct record *branch)
{
	while (branch && !branch->call && !branch->doomed && TAILQ_EMPTY(&branch->children) &&
	       TAILQ_EMPTY(&branch->dependents)) {
		struct record *parent = branch->parent;

		if (parent)
			TAILQ_REMOVE(&parent->children, branch, child_link);
		name_map_remove(&keys, &branch->entry);
		free(branch);
		branch = parent;
	}
}

static size_t stored_bytes(const struct record *record)
{
	return strlen(record->key) + strlen(record->call) +
	       (record->need ? strlen(record->need->key) : 0);
}

static void set_need(struct record *record, struct record *need)
{
	struct record *former = record->need;

	if (former)
		TAILQ_REMOVE(&former->dependents, record, dependent_link);
	if ((record->need = need))
		TAILQ_INSERT_TAIL(&need->dependents, record, dependent_link);
	prune(former);
}

int record_set(const char *key, const char *need_key, bool outlives_need, char *call)
{
	struct record *record = obtain(key);
	struct record *need = *need_key ? obtain(need_key) : NULL;

	if (!call || !record || (*need_key && !need)) {
		free(call);
		return -ENOMEM;
	}

	char *former = record->call;
	bool moves = !former || need != record->need;
	if (!moves && outlives_need == record->outlives_need && strcmp(former, call) == 0) {
		free(call);
		return false;
	}
	record_bytes -= former ? stored_bytes(record) : 0;
	record->call = call;
	record->outlives_need = outlives_need;
	record->revision = ++record_revision;
	record_upheavals += moves;
	if (moves) {
		if (former)
			TAILQ_REMOVE(&records, record, link);
		TAILQ_INSERT_TAIL(&records, record, link);
		record->rank = ++last_rank;
		set_need(record, need);
	}
	record_bytes += stored_bytes(record);
	free(former);
	return true;
}

void record_set_status(struct record *record, enum record_status status)
{
	size_t untried = (size_t)(status == RECORD_UNTRIED) - (record->status == RECORD_UNTRIED);

	untried_record_count += untried;
	if (record->parent)
		record->parent->untried_children += untried;
	if (record->status == RECORD_PRESENT && status != RECORD_PRESENT)
		TAILQ_INSERT_TAIL(&absent_records, record, absent_link);
	if (record->status != RECORD_PRESENT && status == RECORD_PRESENT)
		TAILQ_REMOVE(&absent_records, record, absent_link);
	record_upheavals += record->status != status;
	record->status = status;
}

static void doom(struct record *record, struct record_list *doomed)
{
	if (record->doomed)
		return;
	record->doomed = true;
	record_upheavals++;
	if (record->call) {
		record_bytes -= stored_bytes(record);
		TAILQ_REMOVE(&records, record, link);
	}
	restore_abandon(record);
	record_set_status(record, RECORD_PRESENT);
	TAILQ_INSERT_TAIL(doomed, record, link);
}

/* Without recursion, since a file may hold chains of any length, and rings. */
void record_drop(struct record *first)
{
	struct record_list doomed = TAILQ_HEAD_INITIALIZER(doomed);
	struct record *record, *other, *next;

	doom(first, &doomed);
	TAILQ_FOREACH(record, &doomed, link) {
		TAILQ_FOREACH(other, &record->children, child_link)
			doom(other, &doomed);
		TAILQ_FOREACH(other, &record->dependents, dependent_link)
			if (!other->outlives_need)
				doom(other, &doomed);
	}
	TAILQ_FOREACH(record, &doomed, link) {
		set_need(record, NULL);
		free(record->call);
		free(record->reason);
		record->call = record->reason = NULL;
	}
	TAILQ_FOREACH_SAFE(record, &doomed, link, next) {
		record->doomed = false;
		prune(record);
	}
}

void records_clear(void)
{
	while (!TAILQ_EMPTY(&records))
		record_drop(TAILQ_FIRST(&records));
}
