#include "nvmf/request.h"

struct nvmf_flush_part {
	struct bdev_io io;
	struct nvmf_flush *whole;
	LIST_ENTRY(nvmf_flush_part) link;
};

static void note_failure(struct nvmf_flush *flush, enum nvme_status status)
{
	if (flush->status == NVME_OK)
		flush->status = status;
}

static void end_part(struct nvmf_flush_part *part, enum bdev_status status)
{
	/* Unless it was asked for, an abort means that the namespace is being removed. */
	if (status != BDEV_ABORTED || part->whole->aborted)
		note_failure(part->whole, nvmf_status_of(&part->io, status));
	buffer_release(part);
}

static void part_done(struct bdev_io *io, enum bdev_status status)
{
	struct nvmf_flush_part *part = CONTAINER_OF(io, struct nvmf_flush_part, io);
	struct nvmf_flush *flush = part->whole;

	LIST_REMOVE(part, link);
	end_part(part, status);
	if (LIST_EMPTY(&flush->pending))
		flush->done(flush);
}

static void start_part(struct nvmf_flush *flush, struct bdev *bdev)
{
	struct nvmf_flush_part *part = buffer_take_urgent(sizeof(*part));

	if (!part) {
		note_failure(flush, NVME_INTERNAL_ERROR);
		return;
	}
	*part = (struct nvmf_flush_part){{.bdev = bdev, .op = BDEV_FLUSH, .done = part_done},
					 flush};

	enum bdev_status status = bdev_submit(&part->io);
	if (status == BDEV_PENDING)
		LIST_INSERT_HEAD(&flush->pending, part, link);
	else
		end_part(part, status);
}

enum nvme_status nvmf_flush_start(struct nvmf_flush *flush,
				  const struct nvmf_controller *controller,
				  void (*done)(struct nvmf_flush *))
{
	*flush = (struct nvmf_flush){done};
	for (uint32_t nsid = 1; nsid <= controller->subsystem->max_namespaces; nsid++) {
		const struct nvmf_namespace *namespace = nvmf_namespace_seen(controller, nsid);

		if (namespace)
			start_part(flush, namespace->claim.bdev);
	}
	return LIST_EMPTY(&flush->pending) ? flush->status : NVME_PENDING;
}

void nvmf_flush_abort(struct nvmf_flush *flush)
{
	struct nvmf_flush_part *part;

	flush->aborted = true;
	LIST_FOREACH(part, &flush->pending, link)
		bdev_abort(&part->io);
}
