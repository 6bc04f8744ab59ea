/* Gives each reactor a ring while an engine has devices. */
#include <stdlib.h>
#include <string.h>

#include "bdev_modules/file/device.h"
#include "core/worker.h"

/* The most reactors together still fit the default fs.aio-max-nr. */
enum { REACTOR_RING_DEPTH = 512 };

/* Waking the reactor was all that was needed: the poller runs next. */
static void woken(struct watch *watch, uint32_t events)
{
}

static void attach_here(void *argument)
{
	struct reactor_ring *here = (struct reactor_ring *)argument + this_reactor->index;

	lanes_attach(here);
	if (here->ring.engine->adopt_helpers)
		here->ring.engine->adopt_helpers(&here->ring);
	here->watch = (struct watch){.ready = woken, .fd = here->ring.event_fd};
	/* Edge-triggered, which saves reading the counter after each completion. */
	here->watch_result = watch_start(&here->watch, EPOLLIN | EPOLLET);
}

static void detach_here(void *argument)
{
	struct reactor_ring *here = (struct reactor_ring *)argument + this_reactor->index;

	assert(here->slots_taken == 0);
	poller_stop(&here->poller);
	watch_stop(&here->watch);
}

struct opening {
	struct file_engine *engine;
	struct error *error;
};

static int open_rings(void *argument)
{
	const struct opening *opening = argument;
	struct file_engine *engine = opening->engine;
	struct reactor_ring *rings =
		aligned_alloc(CACHE_LINE_BYTES, reactor_count * sizeof(*rings));

	if (!rings)
		return error_no_memory(opening->error);
	memset(rings, 0, reactor_count * sizeof(*rings));
	for (unsigned int i = 0; i < reactor_count; i++) {
		int rc = ring_open(&rings[i].ring, engine->rings, REACTOR_RING_DEPTH,
				   opening->error);

		if (rc) {
			while (i--)
				ring_close(&rings[i].ring);
			free(rings);
			return rc;
		}
	}
	engine->by_reactor = rings;
	return 0;
}

static int close_rings(void *argument)
{
	struct reactor_ring *rings = argument;

	for (unsigned int i = 0; i < reactor_count; i++)
		ring_close(&rings[i].ring);
	free(rings);
	return 0;
}

static void stop_await(struct file_engine *engine)
{
	reactors_call(detach_here, engine->by_reactor);
	if (worker_run_await(close_rings, engine->by_reactor, &(struct error){0}))
		close_rings(engine->by_reactor);
	engine->by_reactor = NULL;
}

static int start_await(struct file_engine *engine, struct error *error)
{
	int rc = worker_run_await(open_rings, &(struct opening){engine, error}, error);

	if (rc)
		return rc;
	reactors_call(attach_here, engine->by_reactor);
	for (unsigned int i = 0; rc == 0 && i < reactor_count; i++)
		rc = engine->by_reactor[i].watch_result;
	if (rc == 0)
		return 0;
	stop_await(engine);
	return error_set(error, rc,
			 "cannot watch for completions (%s); free memory, or raise the sysctl "
			 "fs.epoll.max_user_watches",
			 strerror(-rc));
}

int engine_join_await(struct file_engine *engine, struct error *error)
{
	task_lock_await(&engine->lock);
	int rc = engine->devices ? 0 : start_await(engine, error);
	engine->devices += rc == 0;
	task_unlock(&engine->lock);
	return rc;
}

void engine_leave_await(struct file_engine *engine)
{
	task_lock_await(&engine->lock);
	if (--engine->devices == 0)
		stop_await(engine);
	task_unlock(&engine->lock);
}
