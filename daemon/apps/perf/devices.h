/* The devices that the flags name. They belong to the control thread. */
#pragma once

#include "apps/perf/flags.h"
#include "bdev/bdev.h"

struct device {
	/* Fixed once it is open. Reactors read these. */
	char name[sizeof(struct nvme_location_text) + 16];
	struct uuid uuid;
	uint32_t block_size;
	uint64_t block_count;
	struct bdev *bdev; /* or else the next two */
	struct nvme_controller *controller;
	const struct nvme_namespace *namespace;

	struct bdev_claim claim;
	bool removed; /* the bdev is being deleted, which waits for devices_close_await() */
};

/* Zeroed, it is empty. */
struct devices {
	struct device items[JOBS_MAX];
	size_t count;
	struct nvme_controller *controllers[JOBS_MAX];
	size_t controller_count;
};

/*
 * Opens at least one, and checks that each can take the workload. Close them after a failure too.
 */
int devices_open_await(struct devices *devices, const struct flags *flags, struct error *error);
/* Ends all I/O that is still in flight. */
void devices_close_await(struct devices *devices);
