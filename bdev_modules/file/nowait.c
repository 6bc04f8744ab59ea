/*
 * Direct I/O that a reactor submits itself, through one ring for all of an engine's devices.
 * RWF_NOWAIT also keeps it out of io_uring's thread pool, which one stalled device could fill.
 */
#include <stdlib.h>
#include <string.h>

#include "bdev_modules/file/device.h"
#include "core/worker.h"

/* The most reactors together still fit the default fs.aio-max-nr. */
enum { REACTOR_RING_DEPTH = 512 };

/* Owned by its reactor. */
struct reactor_ring {
	_Alignas(CACHE_LINE_BYTES) struct ring ring;
	struct deferred submission;
	struct poller poller;
	struct watch watch;
	int watch_result;
	unsigned int staged_count;
	struct bdev_io *staged[RING_BATCH];
};

static struct ring_share *share_of(const struct bdev_io *io)
{
	return &file_of(io->bdev)->shares[this_reactor->index];
}

static void pass_on(struct bdev_io *io, int reason)
{
	struct file_device *device = file_of(io->bdev);

	share_of(io)->in_use--;
	if (reason == -EOPNOTSUPP)
		STORE_RELAXED(&device->nowait, false);
	crew_add(&device->submitter, io);
}

static void submit_staged(struct deferred *submission)
{
	struct reactor_ring *here = CONTAINER_OF(submission, struct reactor_ring, submission);

	ring_submit(&here->ring, here->staged, here->staged_count, RWF_NOWAIT, pass_on);
	here->staged_count = 0;
	poller_start(&here->poller);
}

bool nowait_submit(struct bdev_io *io)
{
	struct reactor_ring *here = &file_of(io->bdev)->engine->by_reactor[this_reactor->index];
	struct ring_share *share = share_of(io);

	/* A device holds no more than it leaves, so one that stalls leaves room for the others. */
	if (share->in_use >= here->ring.depth - here->ring.in_flight - here->staged_count)
		return false;
	if (here->staged_count == RING_BATCH)
		submit_staged(&here->submission);
	share->in_use++;
	here->staged[here->staged_count++] = io;
	deferred_schedule(&here->submission);
	return true;
}

static bool reap(struct poller *poller)
{
	struct reactor_ring *here = CONTAINER_OF(poller, struct reactor_ring, poller);
	struct ring_outcome outcomes[RING_BATCH];
	unsigned int count = ring_reap(&here->ring, outcomes);

	if (here->ring.in_flight == 0)
		poller_stop(poller);
	for (unsigned int i = 0; i < count; i++) {
		struct bdev_io *io = outcomes[i].io;

		if (ring_gave_up(&outcomes[i])) {
			pass_on(io, (int)outcomes[i].result);
		} else {
			share_of(io)->in_use--;
			bdev_complete(io, file_status(io, outcomes[i].result));
		}
	}
	return count > 0;
}

/* Waking the reactor was all that was needed: the poller runs next. */
static void woken(struct watch *watch, uint32_t events)
{
}

static void attach_here(void *argument)
{
	struct reactor_ring *here = (struct reactor_ring *)argument + this_reactor->index;

	here->submission.run = submit_staged;
	here->poller.poll = reap;
	here->watch = (struct watch){.ready = woken, .fd = here->ring.event_fd};
	/* Edge-triggered, which saves reading the counter after each completion. */
	here->watch_result = watch_start(&here->watch, EPOLLIN | EPOLLET);
}

static void detach_here(void *argument)
{
	struct reactor_ring *here = (struct reactor_ring *)argument + this_reactor->index;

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

int nowait_join_await(struct file_engine *engine, struct error *error)
{
	task_lock_await(&engine->lock);
	int rc = engine->devices ? 0 : start_await(engine, error);
	engine->devices += rc == 0;
	task_unlock(&engine->lock);
	return rc;
}

void nowait_leave_await(struct file_engine *engine)
{
	task_lock_await(&engine->lock);
	if (--engine->devices == 0)
		stop_await(engine);
	task_unlock(&engine->lock);
}
