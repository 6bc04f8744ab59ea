/* A blob as a bdev. */
#include "bdev_modules/lvol/internal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bdev/settings.h"
#include "blob/io.h"
#include "core/log.h"
#include "core/utf8.h"

struct volume_io {
	struct bdev_io *io;
	struct blob_io below;
};

static struct volume_io **state_of(struct bdev_io *io)
{
	return (struct volume_io **)io->scratch;
}

static struct bdev_io *finish(struct volume_io *state)
{
	struct bdev_io *io = state->io;

	io->nvme_status = state->below.below.nvme_status;
	buffer_release(state);
	return io;
}

static void below_done(struct blob_io *below, enum bdev_status status)
{
	bdev_complete(finish(CONTAINER_OF(below, struct volume_io, below)), status);
}

static enum bdev_status submit(struct bdev_io *io)
{
	struct blob *blob = CONTAINER_OF(io->bdev, struct volume, bdev)->blob;

	if (UNLIKELY(!blob))
		return BDEV_ABORTED;

	enum bdev_status status = blob_try_inline(blob, io);
	if (status != BDEV_PENDING)
		return status;

	struct volume_io *state = buffer_take_urgent(sizeof(*state));
	if (UNLIKELY(!state))
		return BDEV_NO_MEMORY;
	*state_of(io) = state;
	state->io = io;

	/* Member by member, since the private ones are many. */
	struct blob_io *below = &state->below;
	below->blob = blob;
	below->op = io->op;
	below->first_block = io->first_block;
	below->block_count = io->block_count;
	below->iov = io->iov;
	below->iov_count = io->iov_count;
	below->fua = io->fua;
	below->transient = io->op == BDEV_WRITE &&
			   bdev_takes_data_at_once_for(io->bdev->base, bdev_io_bytes(io));
	below->done = below_done;

	if ((status = blob_submit(below)) != BDEV_PENDING)
		finish(state);
	return status;
}

static void abort_io(struct bdev_io *io)
{
	blob_abort(&(*state_of(io))->below);
}

static const void *lend(struct bdev *bdev, uint64_t offset, size_t bytes, bool stable)
{
	struct blob *blob = CONTAINER_OF(bdev, struct volume, bdev)->blob;
	int shift = __builtin_ctz(bdev->block_size);

	return blob ? blob_borrow(blob, offset >> shift, bytes >> shift, stable) : NULL;
}

/* Its pool frees it. */
static void destroy_await(struct bdev *bdev)
{
	volume_of(bdev)->is_registered = false;
	event_signal(&pools_changed);
}

static struct setting_key setting_of(const struct bdev *bdev)
{
	return bdev_setting(bdev->base);
}

static struct uuid identity_of(const struct bdev *bdev)
{
	return bdev->uuid;
}

static const struct bdev_ops volume_ops = {
	.product_name = "Logical Volume",
	.method_prefix = "bdev_lvol",
	.submit = submit,
	.abort = abort_io,
	.lend = lend,
	.report = volume_report,
	.destroy_await = destroy_await,
	.setting = setting_of,
	.identity = identity_of,
};

struct volume *volume_of(const struct bdev *bdev)
{
	return bdev->ops == &volume_ops ? CONTAINER_OF(bdev, struct volume, bdev) : NULL;
}

struct alias volume_alias(const char *store_name, const char *name)
{
	struct alias alias;

	snprintf(alias.text, sizeof(alias.text), "%.63s/%.63s", store_name, name);
	return alias;
}

int volume_add(struct pool *pool, struct blob *blob, struct volume **added, struct error *error)
{
	size_t uuid_length = 0;
	const char *name = blob_text(blob, ATTRIBUTE_NAME, LVOL_NAME_MAX);
	const struct uuid *uuid = blob_attribute(blob, ATTRIBUTE_UUID, &uuid_length);

	if (!name || !utf8_is_valid(name) || name_map_find(&pool->names, name) ||
	    uuid_length != sizeof(*uuid) || !uuid_is_set(*uuid)) {
		error_set(error, 0, "blob %" PRIu64 " lacks a name and a UUID of its own",
			  blob_info(blob).id);
		return -EUCLEAN;
	}

	struct volume *volume = malloc(sizeof(*volume));
	if (!volume)
		return error_no_memory(error);
	*volume = (struct volume){{.ops = &volume_ops, .uuid = *uuid}, pool, blob};
	snprintf(volume->name, sizeof(volume->name), "%s", name);
	name_map_add(&pool->names, &volume->by_name, volume->name);
	TAILQ_INSERT_TAIL(&pool->volumes, volume, link);
	*added = volume;
	return 0;
}

void volume_free(struct volume *volume)
{
	assert(!volume->is_registered);
	name_map_remove(&volume->pool->names, &volume->by_name);
	TAILQ_REMOVE(&volume->pool->volumes, volume, link);
	free(volume);
}

static uint64_t block_count_of(const struct volume *volume)
{
	struct blobstore_info store = blobstore_info(volume->pool->store);

	return blob_info(volume->blob).clusters * (store.cluster_bytes / store.block_size);
}

static bool is_read_only(const struct volume *volume)
{
	return blob_info(volume->blob).read_only || volume->pool->read_only;
}

static void take_alias(struct volume *volume)
{
	struct error error;

	if (bdev_set_nickname(&volume->bdev, volume_alias(volume->pool->name, volume->name).text,
			      &error))
		log_warning("volume %s goes by its UUID alone: %s", volume->bdev.name, error.text);
}

int volume_register(struct volume *volume, struct error *error)
{
	struct blobstore_info store = blobstore_info(volume->pool->store);
	struct bdev *bdev = &volume->bdev;
	int rc = bdev_take_after(bdev, volume->pool->claim.bdev, error);

	if (rc)
		return rc;
	bdev->block_size = store.block_size;
	bdev->block_count = block_count_of(volume);
	bdev->read_only = is_read_only(volume);
	if (bdev->physical_block_size < store.block_size ||
	    store.cluster_bytes % bdev->physical_block_size)
		bdev->physical_block_size = 0;
	bdev->optimal_boundary = 0;
	/* Whatever its device does, the second copy of its metadata waits for a flush. */
	bdev->volatile_cache = true;
	bdev->can_unmap = bdev->unmap_is_a_hint = bdev->transparent = true;
	bdev->unmap_zeroes = false;
	bdev->unexamined = blob_attribute(volume->blob, ATTRIBUTE_EXAMINED, NULL) != NULL;
	if ((rc = bdev_register(bdev, uuid_to_text(bdev->uuid).text, error)))
		return rc;
	volume->is_registered = true;
	take_alias(volume);
	return 0;
}

void volume_unregister_await(struct volume *volume)
{
	while (volume->is_registered)
		if (volume->bdev.going)
			event_await(&pools_changed);
		else
			bdev_unregister_await(&volume->bdev);
}

void volume_take_name(struct volume *volume)
{
	name_map_remove(&volume->pool->names, &volume->by_name);
	snprintf(volume->name, sizeof(volume->name), "%s",
		 (const char *)blob_attribute(volume->blob, ATTRIBUTE_NAME, NULL));
	name_map_add(&volume->pool->names, &volume->by_name, volume->name);
	if (!volume->bdev.going)
		take_alias(volume);
}

void volume_take_shape(struct volume *volume)
{
	bdev_reshape(&volume->bdev, block_count_of(volume), is_read_only(volume));
}

int volume_lock_await(const char *name, struct volume **volume, struct error *error)
{
	struct bdev *bdev;

	for (;;) {
		int rc = bdev_find(name, &volume_ops, &bdev, error);

		if (rc)
			return rc;
		*volume = CONTAINER_OF(bdev, struct volume, bdev);
		if (!(*volume)->pool->locked && !(*volume)->pool->evicted)
			break;
		event_await(&pools_changed);
	}
	(*volume)->pool->locked = true;
	return 0;
}
