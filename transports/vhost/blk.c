/* Block controllers, and the bdevs beneath them. */
#include "transports/vhost/blk.h"

#include <endian.h>
#include <stdio.h>
#include <string.h>

#include "bdev/settings.h"

/* With its header and its status, such a request fits QEMU's ring, whose size we are not told. */
enum { ADVISED_SEGMENTS = 126 };

static const struct vhost_kind kind;

static struct vhost_blk *claimant(const struct bdev_claim *claim)
{
	return CONTAINER_OF(claim, struct vhost_blk, claim);
}

static void note_shape(struct vhost_blk *blk)
{
	const struct bdev *bdev = blk->claim.bdev;
	uint32_t physical = MAX(bdev->physical_block_size, bdev->block_size);
	uint32_t sectors = bdev->block_size / VHOST_SECTOR_BYTES;
	struct vhost_session *session;

	blk->config = (struct virtio_blk_config){
		.capacity = htole64(bdev->block_count * sectors),
		.seg_max = htole32(ADVISED_SEGMENTS),
		.blk_size = htole32(bdev->block_size),
		.physical_block_exp = (uint8_t)__builtin_ctz(physical / bdev->block_size),
		.min_io_size = htole16((uint16_t)MIN(physical / bdev->block_size, UINT16_MAX)),
		.num_queues = htole16(VHOST_QUEUES_MAX),
		.max_discard_sectors = htole32(VHOST_DISCARD_SECTORS),
		.max_discard_seg = htole32(1),
		.discard_sector_alignment = htole32(sectors),
		.max_write_zeroes_sectors = htole32(VHOST_ZEROES_SECTORS),
		.max_write_zeroes_seg = htole32(1),
	};
	/* A guest keeps its features through a restart, so only this one depends on the bdev. */
	blk->controller.features =
		VHOST_BIT(VIRTIO_BLK_F_SEG_MAX) | VHOST_BIT(VIRTIO_BLK_F_BLK_SIZE) |
		VHOST_BIT(VIRTIO_BLK_F_FLUSH) | VHOST_BIT(VIRTIO_BLK_F_TOPOLOGY) |
		VHOST_BIT(VIRTIO_BLK_F_MQ) | VHOST_BIT(VIRTIO_BLK_F_DISCARD) |
		VHOST_BIT(VIRTIO_BLK_F_WRITE_ZEROES) |
		(blk->is_read_only || bdev->read_only ? VHOST_BIT(VIRTIO_BLK_F_RO) : 0);
	TAILQ_FOREACH(session, &blk->controller.sessions, link)
		vhost_session_announce_change(session);
}

static void clear_await(struct vhost_controller *controller)
{
	struct vhost_blk *blk = vhost_blk_of(controller);

	while (blk->is_releasing)
		event_await(&blk->released);
	if (!blk->bdev)
		return;
	blk->bdev = NULL;
	blk->is_releasing = true;
	bdev_release_await(&blk->claim);
	blk->is_releasing = false;
	event_signal(&blk->released);
}

static void evict_await(struct bdev_claim *claim)
{
	struct vhost_controller *controller = &claimant(claim)->controller;

	/* One that is being deleted may have a namesake by now. */
	if (vhost_controller_look_up(controller->name) == controller)
		setting_lose(vhost_controller_setting(controller));
	clear_await(controller);
}

static void grown(struct bdev_claim *claim)
{
	note_shape(claimant(claim));
}

static const char *connected_host(const struct bdev_claim *claim)
{
	const struct vhost_session *session = vhost_session_attached(&claimant(claim)->controller);

	return session ? session->name : NULL;
}

static const struct bdev_claim_ops claim_ops = {evict_await, grown, connected_host};

static void describe(const struct vhost_blk *blk, struct api_sink *sink)
{
	const struct bdev *bdev = blk->bdev;
	struct api_vhost_create_blk_controller call = {
		.ctrlr = blk->controller.name,
		.dev_name = bdev->name,
		.cpumask = blk->controller.cpumask,
		.readonly = blk->is_read_only,
		.transport = VHOST_BLK_TRANSPORT,
	};

	if (sink->for_state)
		call.bdev_uuid = bdev_lasting_origin(bdev);
	api_emit_vhost_create_blk_controller(sink, &call);
}

void vhost_blk_describe(struct api_sink *sink)
{
	const struct vhost_controller *controller;

	TAILQ_FOREACH(controller, &vhost_controllers, link) {
		if (controller->kind != &kind || !vhost_blk_of(controller)->bdev)
			continue;
		describe(vhost_blk_of(controller), sink);
		vhost_controller_describe_coalescing(controller, sink);
	}
	settings_describe_missing(SETTING_VHOST_BLK, sink);
}

static int claim(struct vhost_blk *blk, const struct api_vhost_create_blk_controller *params,
		 struct error *error)
{
	char owner[VHOST_NAME_MAX + 32];
	struct bdev *bdev;
	int rc;

	if ((rc = bdev_find(params->dev_name, NULL, &bdev, error)) ||
	    (rc = bdev_check_can_serve(bdev, params->bdev_uuid, error)))
		return rc;
	if (blk->block_size && blk->block_size != bdev->block_size)
		return error_set(
			error, -EINVAL,
			"bdev \"%s\" has come back with blocks of %u bytes, not %u; delete "
			"the controller, and create it again",
			bdev->name, bdev->block_size, blk->block_size);
	snprintf(owner, sizeof(owner), "vhost controller %s", blk->controller.name);
	blk->claim.ops = &claim_ops;
	return bdev_claim(bdev, &blk->claim, owner, error);
}

static void serve(struct vhost_blk *blk)
{
	blk->controller.numa_node = blk->claim.bdev->numa_node;
	blk->bdev = blk->claim.bdev;
	note_shape(blk);
	describe(blk, SETTING_KEEP(vhost_controller_setting(&blk->controller),
				   bdev_need(blk->claim.bdev)));
}

static int take_back(struct vhost_blk *blk, const struct api_vhost_create_blk_controller *params,
		     struct error *error)
{
	if (blk->is_releasing)
		return error_set(error, -EBUSY, "I/O to its former bdev has not ended");

	int rc = claim(blk, params, error);
	if (rc == 0)
		serve(blk);
	return rc;
}

int vhost_blk_create(const struct api_vhost_create_blk_controller *params, struct error *error)
{
	struct vhost_controller *controller = vhost_controller_look_up(params->ctrlr);
	int rc;

	if (strcmp(params->transport, VHOST_BLK_TRANSPORT) != 0)
		return error_set(error, -EINVAL,
				 "there is no transport \"%.80s\"; give " VHOST_BLK_TRANSPORT,
				 params->transport);
	if (controller && controller->kind == &kind && !vhost_blk_of(controller)->bdev &&
	    setting_is_returning())
		return take_back(vhost_blk_of(controller), params, error);
	if ((rc = vhost_controller_create(&kind, sizeof(struct vhost_blk), params->ctrlr,
					  params->cpumask, &controller, error)))
		return rc;

	struct vhost_blk *blk = vhost_blk_of(controller);
	if ((rc = claim(blk, params, error)) == 0 &&
	    (rc = vhost_listener_open(&controller->listener, error)))
		bdev_release_unused(&blk->claim);
	if (rc) {
		vhost_controller_free(controller);
		return rc;
	}
	blk->block_size = blk->claim.bdev->block_size;
	blk->is_read_only = params->readonly;
	memcpy(blk->id, blk->claim.bdev->name, strnlen(blk->claim.bdev->name, sizeof(blk->id)));
	TAILQ_INSERT_TAIL(&vhost_controllers, controller, link);
	serve(blk);
	return 0;
}

static void report(const struct vhost_controller *controller, struct arena *arena,
		   struct api_vhost_backend *backend)
{
	const struct vhost_blk *blk = vhost_blk_of(controller);
	const struct bdev *bdev = blk->bdev;

	backend->has_block = true;
	backend->block = (struct api_vhost_block){blk->is_read_only, bdev ? bdev->name : NULL,
						  VHOST_BLK_TRANSPORT};
}

static void read_config(const struct vhost_controller *controller, uint8_t *config)
{
	_Static_assert(sizeof(struct virtio_blk_config) <= VHOST_CONFIG_MAX_BYTES, "it fits");
	memcpy(config, &vhost_blk_of(controller)->config, sizeof(struct virtio_blk_config));
}

static const struct vhost_queue_ops *queue_ops(unsigned int index)
{
	return &vhost_blk_queue_ops;
}

static const struct vhost_kind kind = {
	.setting = SETTING_VHOST_BLK,
	.session_bytes = sizeof(struct vhost_session),
	.survives_reconnection = true,
	.queue_ops = queue_ops,
	.report = report,
	.clear_await = clear_await,
	.read_config = read_config,
};
