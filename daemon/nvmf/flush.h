/* Flushes all that a controller sees at once, so that a stuck one keeps no other waiting. */
#pragma once

#include "core/util.h"
#include "nvme/wire.h"

struct nvmf_controller;

/* It stays on one reactor. */
struct nvmf_flush {
	void (*done)(struct nvmf_flush *flush);
	LIST_HEAD(, nvmf_flush_part) pending;
	enum nvme_status status; /* the first failure */
	bool aborted;
};

/* Returns the outcome, or NVME_PENDING, and only then calls `done`. */
enum nvme_status nvmf_flush_start(struct nvmf_flush *flush,
				  const struct nvmf_controller *controller,
				  void (*done)(struct nvmf_flush *));
/* Asks that it end soon. Does nothing once it has. */
void nvmf_flush_abort(struct nvmf_flush *flush);
