/*
 * Direct I/O through the reactor's ring. The reactor always collects the completions itself. What
 * could block it is submitted by a helper thread on the same core, which is there to be blocked in
 * its place: to switch to that costs less than to wake another core.
 */
#include "bdev_modules/file/device.h"

/* With more in flight, the helpers and the kernel's threads that end writes need the core. */
enum { SPIN_DEPTH = 2 };

static struct file_lane *lane_of(const struct bdev_io *io)
{
	return &file_of(io->bdev)->lanes[this_reactor->index];
}

static void submit_staged(struct deferred *submission)
{
	struct reactor_ring *here = CONTAINER_OF(submission, struct reactor_ring, submission);

	ring_submit(&here->ring, here->staged, here->staged_count, lane_hand_back);
	here->staged_count = 0;
}

/* The I/O has its slot. */
static void dispatch(struct file_lane *lane, struct bdev_io *io)
{
	struct reactor_ring *here = file_ring_of(lane);

	if (file_io_of(io)->may_block && !here->ring.engine->adopt_helpers) {
		submitter_add(lane, io);
		return;
	}
	if (here->staged_count == RING_BATCH)
		submit_staged(&here->submission);
	here->staged[here->staged_count++] = io;
	deferred_schedule(&here->submission);
}

static void leave_backlog(struct file_lane *lane, struct bdev_io *io)
{
	TAILQ_REMOVE(&lane->backlog, crew_entry_of(io), link);
	file_io_of(io)->in_backlog = false;
}

static void advance(struct file_lane *lane)
{
	struct reactor_ring *here = file_ring_of(lane);
	struct crew_entry *first;

	while ((first = TAILQ_FIRST(&lane->backlog))) {
		struct bdev_io *io = CONTAINER_OF(first, struct bdev_io, scratch);
		/* A device holds no more than it leaves, so a stalled one shuts out no other. */
		bool has_room = lane->slots_taken < here->ring.depth - here->slots_taken;

		/* With only a few slots, the workers give it a deeper queue. */
		if (!has_room && lane->slots_taken >= FILE_MOST_WORKERS)
			return;
		leave_backlog(lane, io);
		if (has_room) {
			lane->slots_taken++;
			here->slots_taken++;
			poller_start(&here->poller);
			dispatch(lane, io);
		} else {
			crew_add(&lane->device->workers, io);
		}
	}
}

static void free_slot(struct file_lane *lane)
{
	lane->slots_taken--;
	file_ring_of(lane)->slots_taken--;
	advance(lane);
}

void lane_submit(struct bdev_io *io)
{
	struct file_lane *lane = lane_of(io);

	file_io_of(io)->may_block = !LOAD_RELAXED(&lane->device->nowait);
	file_io_of(io)->in_backlog = true;
	TAILQ_INSERT_TAIL(&lane->backlog, crew_entry_of(io), link);
	advance(lane);
}

void lane_abort(struct bdev_io *io)
{
	crew_abort(io);
	if (file_io_of(io)->in_backlog) {
		leave_backlog(lane_of(io), io);
		bdev_complete_later(io, BDEV_ABORTED);
	}
}

static void try_next_way(struct bdev_io *io, int64_t reason)
{
	struct file_lane *lane = lane_of(io);

	if (LOAD_RELAXED(&crew_entry_of(io)->aborted)) {
		free_slot(lane);
		bdev_complete(io, BDEV_ABORTED);
	} else if (file_io_of(io)->may_block) {
		free_slot(lane);
		crew_add(&lane->device->workers, io);
	} else {
		if (reason == -EOPNOTSUPP)
			STORE_RELAXED(&lane->device->nowait, false);
		file_io_of(io)->may_block = true;
		dispatch(lane, io);
	}
}

static void take_back(struct message *refusal)
{
	struct file_io *scratch = CONTAINER_OF(refusal, struct file_io, refusal);

	try_next_way(CONTAINER_OF(scratch, struct bdev_io, scratch), scratch->refused_with);
}

void lane_hand_back(struct bdev_io *io, int reason)
{
	struct file_io *scratch = file_io_of(io);

	scratch->refused_with = reason;
	scratch->refusal = (struct message){.run = take_back, .batched = true};
	reactor_send(bdev_io_reactor(io), &scratch->refusal);
}

static void finish(struct bdev_io *io, int64_t result)
{
	struct file_lane *lane = lane_of(io);
	enum bdev_status status = file_status(io, result);

	/* The sync inside such a write may have used up the kernel's one report of other losses. */
	if (status == BDEV_FAILED && (file_ring_flags(io) & RWF_DSYNC) &&
	    !file_is_block_device(lane->device))
		file_note_sync_failure(lane->device, (int)result);
	free_slot(lane);
	bdev_complete(io, status);
}

static bool reap(struct poller *poller)
{
	struct reactor_ring *here = CONTAINER_OF(poller, struct reactor_ring, poller);
	struct ring_outcome outcomes[RING_BATCH];
	unsigned int count = here->ring.engine->reap(&here->ring, outcomes);

	for (unsigned int i = 0; i < count; i++) {
		if (ring_gave_up(&outcomes[i]))
			try_next_way(outcomes[i].io, outcomes[i].result);
		else
			finish(outcomes[i].io, outcomes[i].result);
	}
	if (here->slots_taken == 0)
		poller_stop(poller);
	if (here->slots_taken > SPIN_DEPTH)
		reactor_skip_spin();
	return count > 0;
}

void lanes_attach(struct reactor_ring *here)
{
	here->submission.run = submit_staged;
	here->poller.poll = reap;
}

void lane_init(struct file_lane *lane, struct file_device *device, struct reactor *reactor)
{
	*lane = (struct file_lane){.device = device, .reactor = reactor};
	TAILQ_INIT(&lane->backlog);
	submitter_init(lane);
}
