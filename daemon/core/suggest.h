#pragma once

#include "core/util.h"

/* Finds the nearest spelling: set `typed`, offer each candidate, then print the hint. */
struct suggestion {
	const char *typed;
	const char *nearest;
	size_t distance;
	char hint[288];
};

void suggestion_offer(struct suggestion *suggestion, const char *candidate);

/* ` (did you mean "x"?)`, or "" if no candidate was close. */
const char *suggestion_hint(struct suggestion *suggestion);
