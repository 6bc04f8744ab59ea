/*
 * Ceph's calls block for as long as a cluster is silent, and cannot be cancelled. So each runs on
 * a thread of its own, which the caller may leave behind. For the control thread.
 */
#pragma once

#include "core/error.h"
#include "core/uuid.h"

/* The longest that a call waits for a cluster, in all. */
enum { CEPH_PATIENCE_MS = 9000 };

struct ceph_errand {
	/* On the thread, whose signals are blocked and whose cores are not the reactors'. */
	int (*run)(void *subject, struct error *error);
	/* On the control thread, exactly once: after `run`, or in its place. */
	void (*end)(void *subject);
	void *subject;
	/* Optional. Those of one topic take turns, so that attempts cannot pile up. */
	struct uuid topic;
};

/* Returns what `run` does, or -ETIME with `error` left alone, or another failure to wait. */
int ceph_errand_await(struct ceph_errand plan, uint64_t deadline, struct error *error);
/* For tidying up, which no one waits for. Without a thread for it, it is tried again. */
void ceph_errand_start(struct ceph_errand plan);
bool ceph_errands_are_running(void);
