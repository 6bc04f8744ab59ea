/*
 * Reads by a program's own thread, which may block. It polls for the end, since to sleep and be
 * woken takes a good part of what a quick disk does, and meanwhile offers its core to others.
 */
#include <libaio.h>
#include <unistd.h>

#include "bdev_modules/file/device.h"

enum { SEATS = 64, POLL_US = 200 };
/* A thread that takes the core and keeps it is busy. A sleeper would have got it back at once. */
enum { LONG_YIELD_US = 500, PAUSE_MS = 100 };

/* These last as long as the process, since to destroy a context blocks for a grace period. */
static struct seat {
	_Alignas(CACHE_LINE_BYTES) atomic_bool taken;
	io_context_t context;
} seats[SEATS];
static _Atomic uint64_t paused_until;

static struct seat *take_seat(void)
{
	for (struct seat *seat = seats; seat < seats + SEATS; seat++) {
		if (LOAD_RELAXED(&seat->taken) || atomic_exchange(&seat->taken, true))
			continue;
		if (seat->context || io_setup(1, &seat->context) == 0)
			return seat;
		seat->taken = false;
		STORE_RELAXED(&paused_until, ticks_after_ms(PAUSE_MS));
		break;
	}
	return NULL;
}

static ssize_t read_polling(io_context_t context, int fd, void *data, size_t bytes, uint64_t offset)
{
	uint64_t now = ticks_now(), end = now + ticks_from_us(POLL_US);
	struct iocb request, *requests = &request;
	struct timespec no_wait = {0};
	struct io_event event;

	io_prep_pread(&request, fd, data, bytes, (long long)offset);
	if (io_submit(context, 1, &requests) != 1)
		return -1;
	while (io_getevents(context, 1, 1, &event, now < end ? &no_wait : NULL) != 1) {
		uint64_t before = ticks_now();

		sched_yield();
		if ((now = ticks_now()) - before > ticks_from_us(LONG_YIELD_US))
			STORE_RELAXED(&paused_until, ticks_after_ms(PAUSE_MS));
	}
	return (ssize_t)event.res;
}

bool file_read_blocking(struct bdev *bdev, uint64_t offset, size_t bytes, void *data)
{
	const struct file_device *device = file_of(bdev);
	bool polls = device->direct && ticks_now() >= LOAD_RELAXED(&paused_until);
	struct seat *seat = polls ? take_seat() : NULL;
	ssize_t moved = seat ? read_polling(seat->context, device->fd, data, bytes, offset)
			     : pread(device->fd, data, bytes, (off_t)offset);

	if (seat)
		seat->taken = false;
	return moved == (ssize_t)bytes;
}
