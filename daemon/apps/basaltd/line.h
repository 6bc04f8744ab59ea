/*
 * The socket between a daemon and its successor, on their control threads. This framing never
 * changes, so that any two releases can at least tell each other why they do not agree.
 */
#pragma once

#include "core/heritage.h"
#include "core/task.h"

/* A successor takes over from any format in this range. */
enum { HANDOVER_FORMAT = 1, OLDEST_HANDOVER_FORMAT = 1 };

/* In their order. The numbers are those of the format, and the successor sends the even ones. */
enum step {
	STEP_FAILED,  /* in place of any of the successor's */
	STEP_PREPARE, /* the settings, and what they have open */
	STEP_PREPARED,
	STEP_CATCH_UP,
	STEP_CAUGHT_UP,
	STEP_TAKE, /* hosts are paused: their connections */
	STEP_TAKEN,
	STEP_COMMIT,
	STEP_RESUMED,
	STEP_LET_GO, /* of what the successor must open anew */
	STEP_SERVING,
	STEP_CLIENTS,
};

struct line {
	struct watch watch;
	struct event ready;
	bool is_cut;
};

void line_open(struct line *line, int fd);
/* Ends the wait that there is, and fails all that follows. */
void line_cut(struct line *line);
void line_close(struct line *line);

/*
 * `heritage` may be NULL. Both fail with -EPIPE if the other has gone, -ETIMEDOUT, or -ECANCELED if
 * the line is cut, and leave it to the caller to explain those.
 */
int line_send_await(struct line *line, enum step step, struct heritage *heritage, uint64_t deadline,
		    struct error *error);
/* STEP_FAILED gives -EREMOTE, with the other's reason. Free the heritage even after a failure. */
int line_receive_await(struct line *line, enum step step, struct heritage *heritage,
		       uint64_t deadline, struct error *error);
