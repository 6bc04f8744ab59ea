/* The settings as a whole, and the folder that they are kept in. For the control thread. */
#pragma once

#include "state/setting.h"

/* A call is the text METHOD PARAMS, with no tab or newline. */
struct state_codec {
	/* Returns new text, or NULL when memory is out. */
	char *(*encode)(enum api_method method, const void *params);
	void (*describe)(const char *call, struct api_sink *sink);
	/* Has finished with the text before it first suspends. */
	int (*make_await)(const char *call, struct error *error);
};

/*
 * From now on, settings are recorded in memory. Without this call or the next, the rest do nothing.
 */
void state_record(const struct state_codec *codec);
/* The same, and reads and locks the folder that they are to be kept in. */
int state_open_await(const char *folder, const struct state_codec *codec, struct error *error);
/* NULL if none is open. */
const char *state_folder(void);
/* Whether nothing has ever been saved. */
bool state_is_blank(void);

/* Each returns when all that it has tried is either back or found missing. */
void state_restore_options(void);
void state_restore_await(void);
void state_retry_await(void);
/*
 * Restores what it can while the predecessor still serves. To find any of that missing is an error.
 */
int state_restore_inherited_await(struct error *error);

/*
 * Ends the start. From now on, changes that no call waits for are saved too. If the state was
 * blank, all that it has gained is saved in one step, or the start has failed.
 */
int state_start_saving_await(struct error *error);

/* Around each call that may change a setting. If the first fails, the call must not be made. */
int state_reserve_await(struct error *error);
int state_commit_await(struct error *error);
/* Why there are changes that could not be saved, or NULL. */
const char *state_failure(void);

/* Returns when all is saved. The file is then left alone until state_thaw(). */
int state_freeze_await(uint64_t deadline, struct error *error);
void state_thaw(void);

/* Nothing more is tried. */
void state_stop_retrying(void);
/* When no other task is left. */
void state_close_await(void);

struct missing_setting {
	const char *key;
	const char *call;
	const char *reason;
};

size_t state_missing_count(void);
/* Fills in that many. They hold until the task suspends. */
void state_list_missing(struct missing_setting *list);
/* Drops a missing setting, by the key that the list has. */
int state_forget(const char *key, struct error *error);
