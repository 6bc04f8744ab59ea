#include "bdev_modules/file/ring.h"

#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "bdev/module.h"

int ring_open(struct ring *ring, const struct ring_engine *engine, unsigned int depth,
	      struct error *error)
{
	*ring = (struct ring){.engine = engine, .depth = depth};
	ring->event_fd = eventfd(0, EFD_CLOEXEC);
	if (ring->event_fd < 0)
		return error_set(error, -errno, "cannot open a descriptor (%s); raise ulimit -n",
				 strerror(errno));

	int rc = engine->open(ring, error);
	if (rc)
		close(ring->event_fd);
	return rc;
}

void ring_close(struct ring *ring)
{
	ring->engine->close(ring);
	close(ring->event_fd);
}

void ring_submit(struct ring *ring, struct bdev_io *const *ios, unsigned int count,
		 void (*refused)(struct bdev_io *io, int reason))
{
	assert(count <= RING_BATCH);
	for (unsigned int next = 0; next < count;) {
		int taken = ring->engine->submit(ring, ios + next, count - next);

		if (taken > 0)
			next += (unsigned int)taken;
		else
			refused(ios[next++], taken);
	}
}

bool ring_gave_up(const struct ring_outcome *outcome)
{
	int64_t result = outcome->result;

	if (result >= 0)
		return (uint64_t)result != bdev_io_bytes(outcome->io);
	return result == -EAGAIN || result == -EOPNOTSUPP || result == -EINTR ||
	       result == -ECANCELED || result == -ENOMEM;
}
