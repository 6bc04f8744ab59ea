/* The end of the process, which no cluster may hold up. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "bdev_modules/rbd/device.h"
#include "bdev_modules/rbd/errand.h"
#include "bdev_modules/rbd/rbd.h"

enum { POLL_MS = 1 };

static struct ceph_impatience impatience;

void ceph_begin_to_stop(void)
{
	ceph_images_lose_patience(&impatience, 0);
}

/* Ceph's destructors would run beneath its threads, and crash a process that has done its work. */
static void skip_destructors(int status, void *unused)
{
	fflush(NULL);
	_exit(status);
}

void ceph_stop_await(void)
{
	uint64_t deadline = ticks_after_ms(CEPH_CLOSING_MS);
	struct bdev *bdev;

	timer_cancel(&impatience.timer);
	/* Only after an upgrade are any left. */
	TAILQ_FOREACH(bdev, &bdevs, link)
		if (bdev->ops == &ceph_ops)
			ceph_device_close(ceph_device_of(bdev));
	ceph_clusters_clear();
	/* Supervisors let go in this turn. */
	task_yield_await();
	while (ceph_errands_are_running() && ticks_now() < deadline)
		task_sleep_await(ticks_after_ms(POLL_MS));
	if (ceph_errands_are_running())
		on_exit(skip_destructors, NULL);
}
