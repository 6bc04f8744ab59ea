/* An I/O goes a step at a time: to the device, or to the owner for a change of the map. */
#include "blob/internal.h"

#include "bdev/module.h"
#include "core/iov.h"

/* An unmap may pass over millions of places that have nothing. */
enum { STEPS_PER_TURN = 2048, DROPS_PER_REQUEST = 1024 };

static enum bdev_status run(struct blob_io *io);

static bool has_data(const struct blob_io *io)
{
	return io->op == BDEV_READ || io->op == BDEV_WRITE;
}

static void resume(struct blob_io *io, enum bdev_status status)
{
	if (status == BDEV_OK) {
		io->blocks_done += io->step_blocks;
		status = run(io);
	}
	if (status == BDEV_PENDING)
		return;
	if (UNLIKELY(io->kept.iov_base))
		buffer_release(io->kept.iov_base);
	io->done(io, status);
}

static void below_done(struct bdev_io *below, enum bdev_status status)
{
	struct blob_io *io = CONTAINER_OF(below, struct blob_io, below);
	struct lane *lane = &io->blob->store->lanes[this_reactor->index];

	io->at_device = false;
	if (--lane->in_flight[io->side] == 0 && UNLIKELY(lane->draining) &&
	    io->side != lane->side) {
		task_wake(lane->draining);
		lane->draining = NULL;
	}
	resume(io, status);
}

static enum bdev_status pass_down(struct blob_io *io, uint64_t first_block)
{
	const struct blobstore *store = io->blob->store;
	struct bdev_io *below = &io->below;

	below->bdev = store->bdev;
	below->op = io->op;
	below->fua = io->fua;
	below->first_block = first_block * store->device_blocks;
	below->block_count = io->step_blocks * store->device_blocks;
	below->done = below_done;

	enum bdev_status status = bdev_submit(below);
	if (status == BDEV_PENDING) {
		struct lane *lane = &store->lanes[this_reactor->index];

		io->at_device = true;
		io->side = lane->side;
		lane->in_flight[lane->side]++;
	}
	return status;
}

static void served(struct blob_request *request)
{
	struct blob_io *io = CONTAINER_OF(request, struct blob_io, request);

	if (request->kind == REQUEST_DROP) {
		io->step_blocks = (uint64_t)request->count * io->blob->store->cluster_blocks;
		io->cannot_drop = request->count == 0;
	}
	resume(io, request->status);
}

static enum bdev_status ask(struct blob_io *io, enum request_kind kind, uint32_t first,
			    uint32_t count)
{
	io->step_blocks = 0;
	io->request = (struct blob_request){
		.served = served, .blob = io->blob, .first = first, .count = count, .kind = kind};
	mapper_ask(&io->request);
	return BDEV_PENDING;
}

static void go_on(struct message *message)
{
	resume(CONTAINER_OF(message, struct blob_io, request.message), BDEV_OK);
}

static enum bdev_status give_way(struct blob_io *io)
{
	io->step_blocks = 0;
	io->request.message = (struct message){.run = go_on};
	reactor_send(this_reactor, &io->request.message);
	return BDEV_PENDING;
}

/* A step that is not the whole I/O keeps within one segment. */
static void select_data(struct blob_io *io)
{
	size_t block_size = io->blob->store->block_size, offset = io->blocks_done * block_size;
	const struct iovec *segment = io->iov;

	io->below.iov = io->iov;
	io->below.iov_count = has_data(io) ? io->iov_count : 0;
	if (LIKELY(io->step_blocks == io->block_count || !has_data(io)))
		return;
	for (; offset >= segment->iov_len; segment++)
		offset -= segment->iov_len;
	io->step_blocks = MIN(io->step_blocks, (segment->iov_len - offset) / block_size);
	io->slice =
		(struct iovec){(char *)segment->iov_base + offset, io->step_blocks * block_size};
	io->below.iov = &io->slice;
	io->below.iov_count = 1;
}

static enum bdev_status step(struct blob_io *io)
{
	uint64_t cluster_blocks = io->blob->store->cluster_blocks;
	uint64_t block = io->first_block + io->blocks_done,
		 left = io->block_count - io->blocks_done;
	uint64_t within = block % cluster_blocks;
	uint32_t logical = (uint32_t)(block / cluster_blocks);
	bool own;
	uint32_t cluster = blob_look_up(io->blob, logical, &own);

	io->step_blocks = MIN(left, cluster_blocks - within);
	if (UNLIKELY(!has_data(io))) {
		bool may_drop = io->step_blocks == cluster_blocks && !io->cannot_drop;

		if (io->allocates)
			return own ? BDEV_OK : ask(io, REQUEST_OWN, logical, 1);
		if (may_drop && cluster_is_real(cluster))
			return ask(io, REQUEST_DROP, logical,
				   (uint32_t)MIN(left / cluster_blocks, DROPS_PER_REQUEST));
		/* An unmap is only a hint, and must not take a cluster. */
		if (!cluster_is_real(cluster) || (!own && io->op == BDEV_UNMAP)) {
			io->cannot_drop = false;
			return BDEV_OK;
		}
	}
	if (UNLIKELY(!own && io->op != BDEV_READ))
		return ask(io, REQUEST_OWN, logical, 1);
	io->cannot_drop = false;
	select_data(io);
	if (LIKELY(cluster_is_real(cluster)))
		return pass_down(io, cluster * cluster_blocks + within);
	iov_zero(io->below.iov, io->below.iov_count);
	return BDEV_OK;
}

static enum bdev_status run(struct blob_io *io)
{
	for (unsigned int steps = 0; io->blocks_done < io->block_count; steps++) {
		if (UNLIKELY(io->verdict != BDEV_OK))
			return io->verdict;
		if (UNLIKELY(steps == STEPS_PER_TURN))
			return give_way(io);

		enum bdev_status status = step(io);
		if (status != BDEV_OK)
			return status;
		io->blocks_done += io->step_blocks;
	}
	if (LIKELY(!io->owes_sync))
		return BDEV_OK;
	io->owes_sync = false;
	if (io->blob->store->ledger.unsynced)
		return ask(io, REQUEST_SYNC, 0, 0);
	io->step_blocks = 0;
	io->below.iov_count = 0;
	return io->op == BDEV_FLUSH ? pass_down(io, 0) : BDEV_OK;
}

/* The device has taken whatever it was given, so only the steps to come need this. */
static void keep_data(struct blob_io *io)
{
	io->kept.iov_len = io->block_count * io->blob->store->block_size;
	if (!(io->kept.iov_base = buffer_take_urgent(io->kept.iov_len))) {
		io->verdict = BDEV_NO_MEMORY;
		return;
	}
	iov_gather(io->kept.iov_base, io->iov, io->iov_count);
	io->iov = &io->kept;
	io->iov_count = 1;
}

static bool is_writable(const struct blob *blob)
{
	return blob->store->writable && !(LOAD_RELAXED(&blob->flags) & BLOB_READ_ONLY);
}

static enum bdev_status start(struct blob_io *io)
{
	const struct blob *blob = io->blob;
	uint64_t size = (uint64_t)LOAD_RELAXED(&blob->size) * blob->store->cluster_blocks;
	bool changes = bdev_op_changes(io->op);

	if (UNLIKELY(io->op == BDEV_COMPARE))
		return BDEV_UNSUPPORTED;
	if (io->op == BDEV_FLUSH)
		io->first_block = io->block_count = 0;
	if (UNLIKELY(io->first_block > size || io->block_count > size - io->first_block))
		return BDEV_OUT_OF_RANGE;
	if (UNLIKELY(changes && !is_writable(blob)))
		return BDEV_READ_ONLY;
	io->at_device = io->cannot_drop = false;
	io->owes_sync = io->op == BDEV_FLUSH || (changes && io->fua);
	io->verdict = BDEV_OK;
	io->blocks_done = 0;
	io->kept.iov_base = NULL;

	enum bdev_status status = run(io);
	if (UNLIKELY(status == BDEV_PENDING && io->transient && io->op == BDEV_WRITE))
		keep_data(io);
	return status;
}

enum bdev_status blob_submit(struct blob_io *io)
{
	io->allocates = false;
	return start(io);
}

enum bdev_status blob_allocate(struct blob_io *io)
{
	io->op = BDEV_WRITE_ZEROES;
	io->allocates = true;
	return start(io);
}

void blob_abort(struct blob_io *io)
{
	io->verdict = BDEV_ABORTED;
	if (io->at_device)
		bdev_abort(&io->below);
}

/* The device's block, or 0 unless the range lies in one cluster that the blob shows, or owns. */
static uint64_t locate(const struct blob *blob, uint64_t first_block, uint64_t block_count,
		       bool must_own)
{
	const struct blobstore *store = blob->store;
	uint64_t cluster_blocks = store->cluster_blocks, within = first_block % cluster_blocks;
	bool own;

	if (within + block_count > cluster_blocks)
		return 0;

	uint32_t cluster = blob_look_up(blob, (uint32_t)(first_block / cluster_blocks), &own);
	if (must_own ? !own : !cluster_is_real(cluster))
		return 0;
	return (cluster * cluster_blocks + within) * store->device_blocks;
}

enum bdev_status blob_try_inline(struct blob *blob, const struct bdev_io *like)
{
	const struct blobstore *store = blob->store;
	bool writes = like->op == BDEV_WRITE;
	struct bdev_io io; /* member by member, since the private ones are many */

	if (like->op > BDEV_WRITE || like->fua ||
	    !bdev_completes_inline_for(store->bdev, like->block_count * store->block_size) ||
	    (writes && !is_writable(blob)) ||
	    !(io.first_block = locate(blob, like->first_block, like->block_count, writes)))
		return BDEV_PENDING;
	io.bdev = store->bdev;
	io.op = like->op;
	io.block_count = like->block_count * store->device_blocks;
	io.iov = like->iov;
	io.iov_count = like->iov_count;
	io.fua = false;

	enum bdev_status status = bdev_submit(&io);
	assert(status != BDEV_PENDING);
	return status;
}

const void *blob_borrow(struct blob *blob, uint64_t first_block, uint64_t block_count, bool stable)
{
	uint64_t block = locate(blob, first_block, block_count, false);

	return block ? bdev_borrow(blob->store->bdev, block,
				   block_count * blob->store->device_blocks, stable)
		     : NULL;
}

bool blob_read_blocking(const struct blob *blob, uint64_t first_block, uint64_t block_count,
			void *data)
{
	const struct blobstore *store = blob->store;
	uint64_t logical = first_block / store->cluster_blocks;
	uint64_t within = first_block % store->cluster_blocks;
	struct bdev *bdev = store->bdev;

	if (!bdev->ops->read_blocking || bdev->limits || logical >= blob->size ||
	    block_count > store->cluster_blocks - within)
		return false;

	uint64_t cluster = map_get(&blob->map, (uint32_t)logical);
	return cluster_is_real((uint32_t)cluster) &&
	       bdev->ops->read_blocking(bdev,
					cluster * store->cluster_bytes + within * store->block_size,
					block_count * store->block_size, data);
}
