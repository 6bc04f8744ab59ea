/* A lane's helper thread, for an engine that has none of its own. */
#include "bdev_modules/file/device.h"

/* The kernel holds back a longer batch until it has prepared all of it, and the disk idles. */
enum { BATCH = 2 };

static void *run(void *argument)
{
	struct crew *crew = argument;
	const struct file_lane *lane = CONTAINER_OF(crew, struct file_lane, submitter);
	const cpu_set_t core = reactor_core(lane->reactor);
	struct bdev_io *batch[BATCH];

	sched_setaffinity(0, sizeof(core), &core);
	while ((batch[0] = crew_next(crew))) {
		unsigned int count = 1 + crew_take(crew, batch + 1, BATCH - 1);

		ring_submit(&file_ring_of(lane)->ring, batch, count, lane_hand_back);
	}
	return NULL;
}

static void drop(struct bdev_io *io, enum bdev_status status)
{
	lane_hand_back(io, 0);
}

static void rouse(struct deferred *rousing)
{
	crew_rouse(&CONTAINER_OF(rousing, struct file_lane, rousing)->submitter);
}

void submitter_init(struct file_lane *lane)
{
	crew_init(&lane->submitter, run, drop, 1);
	lane->rousing.run = rouse;
}

void submitter_add(struct file_lane *lane, struct bdev_io *io)
{
	crew_enqueue(&lane->submitter, io);
	deferred_schedule(&lane->rousing);
}
