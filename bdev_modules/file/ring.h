/* A kernel queue of reads and writes: all that differs between libaio and io_uring. */
#pragma once

#include <libaio.h>
#include <liburing.h>

#include "bdev/io.h"
#include "core/error.h"

enum { RING_BATCH = 64 };

/* Its reactor's, but that any thread may submit if the engine has no helpers of its own. */
struct ring {
	const struct ring_engine *engine;
	int event_fd; /* signalled for each completion */
	unsigned int depth;
	union {
		io_context_t aio;
		struct io_uring uring;
	};
};

struct ring_outcome {
	struct bdev_io *io;
	int64_t result; /* bytes, or a negative errno */
};

struct ring_engine {
	int (*open)(struct ring *ring, struct error *error);
	void (*close)(struct ring *ring);
	/*
	 * Only for an engine that passes I/O that may block to threads of the kernel's. Runs on the
	 * reactor, and keeps those threads on its core.
	 */
	void (*adopt_helpers)(struct ring *ring);
	/* Returns how many it took, or why it refused the first. */
	int (*submit)(struct ring *ring, struct bdev_io *const *ios, unsigned int count);
	/* Never waits. */
	unsigned int (*reap)(struct ring *ring, struct ring_outcome outcomes[RING_BATCH]);
};

extern const struct ring_engine aio_engine, uring_engine;

/* Both block. */
int ring_open(struct ring *ring, const struct ring_engine *engine, unsigned int depth,
	      struct error *error);
void ring_close(struct ring *ring);

/* Submits at most a batch, for which there is room, and hands back each that the kernel refuses. */
void ring_submit(struct ring *ring, struct bdev_io *const *ios, unsigned int count,
		 void (*refused)(struct bdev_io *io, int reason));

/* Whether the I/O was not tried, or not finished, and so should be repeated by other means. */
bool ring_gave_up(const struct ring_outcome *outcome);
