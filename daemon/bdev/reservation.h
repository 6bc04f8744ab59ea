/*
 * The rules of persistent reservations (NVMe 1.4, section 8.8), apart from any wire. Whoever serves
 * the device changes a copy of its table and publishes that, so reactors read one without a lock.
 */
#pragma once

#include "api/api.h"
#include "core/arena.h"
#include "core/error.h"
#include "core/heritage.h"

enum { REGISTRANTS_MAX = 256 };

struct registrant {
	struct uuid host;
	uint64_t key; /* never 0, which a preemption could not name */
};

/* A zeroed table is empty. */
struct reservations {
	enum api_reservation_type type; /* numbered as NVMe has them */
	struct uuid holder;		/* unless all registrants are */
	uint32_t generation;
	bool persistent;
	unsigned int count;
	struct registrant registrants[REGISTRANTS_MAX]; /* in order of host */
};

enum reservation_action {
	RESERVATION_REGISTER,
	RESERVATION_UNREGISTER,
	RESERVATION_REPLACE,
	RESERVATION_ACQUIRE,
	RESERVATION_PREEMPT,
	RESERVATION_RELEASE,
	RESERVATION_CLEAR,
};

struct reservation_change {
	enum reservation_action action;
	struct uuid host;
	uint64_t key;
	uint64_t other_key; /* the new one, or the one to preempt */
	bool ignore_key;    /* for the first three actions */
	enum api_reservation_type type;
};

enum reservation_outcome {
	RESERVATION_DONE,
	RESERVATION_CONFLICT,
	RESERVATION_INVALID,
	RESERVATION_FULL,
};

/* Numbered as in NVMe's log page. */
enum reservation_news {
	RESERVATION_NO_NEWS,
	RESERVATION_REGISTRATION_PREEMPTED,
	RESERVATION_RELEASED,
	RESERVATION_PREEMPTED,
};

bool reservations_allow(const struct reservations *table, struct uuid host, bool to_write);
bool reservations_held_by(const struct reservations *table, struct uuid host);

/* Changes nothing unless it is done. */
enum reservation_outcome reservations_change(struct reservations *table,
					     const struct reservation_change *change);
/* What a host is to be told of a change that was done. */
enum reservation_news reservations_news(const struct reservations *before,
					const struct reservations *after,
					const struct reservation_change *change, struct uuid host);

struct api_reservations reservations_describe(const struct reservations *table,
					      struct arena *arena);
/* Into an empty table. Refuses what no series of changes could have led to. */
int reservations_adopt(struct reservations *table, const struct api_reservations *described,
		       struct error *error);
/* To or from a daemon's successor. */
void reservations_pass(struct reservations *table, struct heirloom *heirloom);
