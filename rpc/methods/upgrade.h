/* Keeps requests out of an upgrade's way. A request is one call, or a whole batch. */
#pragma once

#include "rpc/methods/call.h"

/* Only the daemon has one. It returns 0 when the successor serves. */
typedef int upgrader(const struct api_framework_upgrade *params, struct error *error);
void upgrades_run_by(upgrader *run_await);

enum gate {
	GATE_OPEN,
	GATE_FOR_QUERIES, /* any other request waits */
	GATE_SHUT,
	GATE_HANDED_OVER, /* for good */
};

void gate_set(enum gate gate);
bool gate_has_handed_over(void);
bool gate_is_query(const char *method);
/* `method` is NULL for a batch. Returns false for a request that is left to the successor. */
bool gate_enter_await(const char *method);
void gate_leave(const char *method);
/* Returns when the caller's is the only request under way, but for queries. */
int gate_alone_await(uint64_t deadline, struct error *error);
