/*
 * A setting is one thing that the operator has asked for, held as the call that makes it. Each
 * object tells of its own here as it changes, so a change costs the same however many there are.
 * A setting whose object is not there is missing, and its call is tried again from time to time.
 *
 * All of this is for the control thread, and does nothing in a program other than the daemon. A
 * daemon that keeps no state has its settings in memory, for a successor, and drops what it loses.
 */
#pragma once

#include "api/api.h"
#include "core/error.h"

/*
 * Pairs of kind and name, such as subsystem/NQN/namespace/1. A setting is restored after the one
 * that it is under, and is dropped with it. Keys are stored, so their spelling must never change.
 */
struct setting_key {
	char text[2560];
};

#define SETTING_OPTION "option"	  /* restored first */
#define SETTING_KEYRING "keyring" /* restored before controllers */
#define SETTING_BDEV "bdev"
#define SETTING_CONTROLLER "controller"
#define SETTING_SPLIT "split"
#define SETTING_TRANSPORT "transport"
#define SETTING_SUBSYSTEM "subsystem"
#define SETTING_REFERRAL "referral"

struct setting_key setting_key(const char *kind, const char *name);
struct setting_key setting_under(struct setting_key parent, const char *kind, const char *format,
				 ...) PRINTF_LIKE(3);

struct setting {
	struct api_sink sink;
	struct setting_key key;
	struct setting_key need; /* optional: as if it were under this one too */
	bool outlives_need;	 /* the need only comes first */
};

/* On disk. */
bool settings_are_kept(void);
/* A state with a hole must not be saved, so the daemon stops if this is NULL. */
void *state_insist(void *memory);

/* A sink for the one call that makes the setting now. Takes the other members of its struct. */
#define SETTING_KEEP(...) (&(struct setting){{setting_emit, true}, __VA_ARGS__}.sink)
void setting_emit(struct api_sink *sink, enum api_method method, const void *params);

/* The operator has deleted it, and so all that needs it. */
void setting_drop(struct setting_key key);
/* Its object has gone. Unless it was dropped, it is now missing. */
void setting_lose(struct setting_key key);
/* The settings that need it may work now. */
void setting_rouse(struct setting_key key);

/* For an object that lasts a while after the drop, and must not tell of itself again. */
bool setting_is_dropped(struct setting_key key);
/* Whether any other setting needs it. */
bool setting_is_needed(struct setting_key key);

/* Offers each key that is needed by an absent setting, and under another. Returns that other. */
const char *setting_find_awaited(bool (*matches)(const char *key, const char *parent,
						 const void *argument),
				 const void *argument);

/* Not for the task that is bringing it back. */
bool setting_is_missing(struct setting_key key);
/* Its call, as the text METHOD PARAMS, or NULL if it is not missing. */
const char *setting_missing_call(struct setting_key key);
/* The key of a missing setting under `root` whose call has this text in it, or NULL. */
const char *setting_missing_with(const char *root, const char *text);
/* Changes the call that is to bring it back. */
void setting_amend_missing(struct setting_key key, enum api_method method, const void *params);
/* Says whether it was missing, and so is dropped. */
bool setting_drop_if_missing(struct setting_key key);
/* Emits the call of each missing setting under `root`, a kind or a key. The sink may drop it. */
void settings_describe_missing(const char *root, struct api_sink *sink);
/* Whether any setting under it has yet to be either restored or found missing. */
bool setting_is_restoring(struct setting_key key);

/* Whether this task is bringing a setting back. */
bool setting_is_returning(void);
/* Whether that setting was made on top of another. */
bool setting_returns_with_need(void);
/* Fails if that setting has been dropped meanwhile. Ask after the last wait. */
int setting_check_wanted(struct error *error);
/*
 * Its device is in use. The kernel may hold a killed daemon's files a little longer, so a start
 * gives it some time before it finds the setting missing.
 */
void setting_note_busy(void);
/*
 * For a call that needs what a predecessor still holds. If this returns true the call must fail,
 * and is made again when that has let go.
 */
bool setting_defer(void);
/* That setting's place in the order in which they were made, or else UINT64_MAX. */
uint64_t setting_rank(void);
