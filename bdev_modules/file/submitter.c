/*
 * Direct I/O whose submission may block. One thread submits it, in batches, to a ring of its own,
 * so that a deep queue does not need a thread for each request.
 */
#include <sys/eventfd.h>

#include "bdev_modules/file/device.h"
#include "core/log.h"

enum { SUBMITTER_RING_DEPTH = 256 };

static void pass_on(struct bdev_io *io, int reason)
{
	crew_add(&file_of(io->bdev)->workers, io);
}

static void finish(struct bdev_io *io, int64_t result)
{
	struct file_device *device = file_of(io->bdev);
	enum bdev_status status = file_status(io, result);

	/* The sync inside such a write may have used up the kernel's one report of other losses. */
	if (status == BDEV_FAILED && file_write_flags(io) && !file_is_block_device(device))
		file_note_sync_failure(device, (int)result);
	bdev_complete_later(io, status);
}

static bool reap(struct ring *ring)
{
	struct ring_outcome outcomes[RING_BATCH];
	unsigned int count = ring_reap(ring, outcomes);

	for (unsigned int i = 0; i < count; i++) {
		struct bdev_io *io = outcomes[i].io;

		if (ring_gave_up(&outcomes[i]))
			pass_on(io, (int)outcomes[i].result);
		else
			finish(io, outcomes[i].result);
	}
	return count > 0;
}

static void run_until_empty(struct crew *crew, struct ring *ring, struct bdev_io *first)
{
	struct bdev_io *batch[RING_BATCH] = {first};
	unsigned int count = 1;

	do {
		unsigned int room = MIN(ring->depth - ring->in_flight, RING_BATCH);

		count += crew_take(crew, batch + count, room - count, ring->event_fd);
		ring_submit(ring, batch, count, 0, pass_on);
		if (!reap(ring) && count == 0)
			eventfd_read(ring->event_fd, &(eventfd_t){0});
		count = 0;
	} while (ring->in_flight);
}

static void *run(void *argument)
{
	struct crew *crew = argument;
	const struct file_device *device = CONTAINER_OF(crew, struct file_device, submitter);
	struct error error;
	struct ring ring;

	if (ring_open(&ring, device->engine->rings, SUBMITTER_RING_DEPTH, &error)) {
		log_warning("\"%s\" is served more slowly for now: %s", device->path, error.text);
		for (struct bdev_io *io; (io = crew_next(crew));)
			pass_on(io, 0);
		return NULL;
	}
	if (ring.engine->confine_helpers)
		ring.engine->confine_helpers(&ring);
	for (struct bdev_io *io; (io = crew_next(crew));)
		run_until_empty(crew, &ring, io);
	ring_close(&ring);
	return NULL;
}

void submitter_init(struct file_device *device)
{
	crew_init(&device->submitter, run, 1);
}
