/*
 * Keeps other writes away from a compare-and-write, on every reactor. It is off until a device's
 * first one, and again once its claim is released.
 */
#pragma once

#include "bdev/bdev.h"

/* An I/O's standing. Its own reactor changes it. */
enum {
	EXCLUSION_NONE,
	EXCLUSION_COUNTED, /* in its stripes, and running */
	EXCLUSION_IN_LINE, /* and running */
	EXCLUSION_EARLY,   /* from here on, waiting: until every reactor counts its writes */
	EXCLUSION_EARLY_ABORTED,
	EXCLUSION_WAITING,
	EXCLUSION_ABORTED, /* but its turn was on the way */
	EXCLUSION_LEFT,	   /* aborted, and about to end */
};

/* For free(). NULL if memory is out. */
struct bdev_exclusion *bdev_exclusion_create(struct bdev *bdev);
/* On the control thread, with no I/O in flight. */
void bdev_exclusion_stop(struct bdev *bdev);

/* Whether the I/O may run now. If not, it is run or completed later. */
bool bdev_exclusion_enter(struct bdev_io *io);
void bdev_exclusion_leave(struct bdev_io *io);
/* For one that waits. */
void bdev_exclusion_abort(struct bdev_io *io);
