/* The settings in memory: a tree by their keys, with further links to what they need. */
#pragma once

#include "core/name_map.h"
#include "state/state.h"

enum record_status { RECORD_PRESENT, RECORD_UNTRIED, RECORD_MISSING };

TAILQ_HEAD(record_list, record);

/* One without a call is only a branch, which lasts while others are under it or need it. */
struct record {
	struct name_entry entry;
	char *call;
	struct record *parent;
	struct record *need;
	bool outlives_need;
	uint64_t rank;
	uint64_t revision; /* of its call */
	struct record_list children;
	struct record_list dependents;
	TAILQ_ENTRY(record) link;
	TAILQ_ENTRY(record) child_link;
	TAILQ_ENTRY(record) dependent_link;
	bool doomed;

	enum record_status status;
	TAILQ_ENTRY(record) absent_link;
	size_t untried_children;
	char *reason;
	uint64_t retry_at;
	unsigned int pause_ms;
	struct attempt *attempt; /* while its call is being made */
	size_t child_attempts;
	bool is_inherited; /* the predecessor had its object */
	bool is_deferred;  /* until the predecessor has let go */
	char key[];
};

/* NULL while no settings are recorded. */
extern const struct state_codec *state_codec;

/* record.c */
extern struct record_list records;	  /* those with a call, by rank */
extern struct record_list absent_records; /* those that are not present */
extern size_t untried_record_count;
extern size_t record_bytes;	  /* about what they take in the file */
extern uint64_t record_revision;  /* the latest */
extern uint64_t record_upheavals; /* counts those that come, go, move, are lost or return */

struct record *record_find(const char *key);
/* `root` is a kind or a key. */
bool record_is_under(const struct record *record, const char *root);
/*
 * Takes the call, even if that is NULL. `need` may be empty. A new record is present. Returns
 * whether it has changed, or -ENOMEM.
 */
int record_set(const char *key, const char *need, bool outlives_need, char *call);
void record_set_status(struct record *record, enum record_status status);
void record_drop(struct record *first);
void records_clear(void);

/* restore.c */
void restore_note_present(struct record *record);
/* It is missing for that reason, and is tried when missing settings next are. */
void restore_note_missing(struct record *record, const char *reason);
void restore_rouse(struct record *record);
/* It is about to be freed. */
void restore_abandon(struct record *record);
bool restore_is_making(const struct record *record);

/* saving.c */
/* Takes over the folder, with the lock that is on it. */
void saving_adopt(const char *folder, int folder_fd, bool is_blank);
int saving_folder_fd(void);
void saving_note_set(const struct record *record);
void saving_note_drop(const struct record *record);
