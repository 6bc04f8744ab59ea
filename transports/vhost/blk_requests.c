/* A block request's way from its chain to its status. A long one goes to the device in steps. */
#include <endian.h>
#include <limits.h>

#include "bdev/range.h"
#include "transports/vhost/blk.h"

struct blk_request {
	struct vhost_request request;
	uint8_t *status;
	struct vhost_span *data; /* what has yet to move; NULL if it is no read or write */
	const void *lent;
	uint32_t written;
	bool is_direct;
	bool is_at_device;
	struct iovec piece;
	struct bdev_io io;
};

static struct blk_request *own_of(const struct vhost_request *request)
{
	return CONTAINER_OF(request, struct blk_request, request);
}

static const struct vhost_blk *controller_of(const struct blk_request *own)
{
	return vhost_blk_of(own->request.queue->session->controller);
}

static void finish(struct blk_request *own, uint8_t status)
{
	*own->status = status;
	vhost_request_finish(&own->request, own->written + 1);
}

static void follow_io(struct blk_request *own, enum bdev_status status)
{
	struct bdev_io *io = &own->io;
	uint32_t bytes = (uint32_t)io->block_count * controller_of(own)->block_size;

	if (UNLIKELY(status == BDEV_NO_MEMORY)) {
		vhost_request_retry(&own->request);
		return;
	}
	if (UNLIKELY(status != BDEV_OK || !own->data)) {
		finish(own, status == BDEV_OK ? VIRTIO_BLK_S_OK : VIRTIO_BLK_S_IOERR);
		return;
	}

	bool is_last = bytes == own->data->bytes;
	if (io->op == BDEV_READ)
		own->written += bytes;
	if (io->op == BDEV_READ && !own->is_direct)
		vhost_span_give(own->data, own->request.buffer, bytes);
	else if (!is_last)
		vhost_span_skip(own->data, bytes);
	if (LIKELY(is_last)) {
		finish(own, VIRTIO_BLK_S_OK);
		return;
	}
	io->first_block += io->block_count;
	vhost_request_yield(&own->request);
}

static void io_done(struct bdev_io *io, enum bdev_status status)
{
	struct blk_request *own = CONTAINER_OF(io, struct blk_request, io);

	own->is_at_device = false;
	follow_io(own, status);
}

/* As many whole segments as one I/O may have, or else a part of the first. */
static size_t aim_at_guest(struct blk_request *own)
{
	const struct vhost_span *data = own->data;
	struct bdev_io *io = &own->io;
	size_t bytes = 0;

	io->iov = data->iov;
	io->iov_count = 0;
	while (io->iov_count < MIN(data->count, IOV_MAX) &&
	       bytes + data->iov[io->iov_count].iov_len <= BDEV_MAX_TRANSFER_BYTES)
		bytes += data->iov[io->iov_count++].iov_len;
	if (LIKELY(bytes))
		return bytes;
	own->piece = (struct iovec){data->iov->iov_base, BDEV_MAX_TRANSFER_BYTES};
	io->iov = &own->piece;
	io->iov_count = 1;
	return own->piece.iov_len;
}

/* No step is longer than the first that needs a buffer. Returns 0 if the request must wait. */
static size_t aim_at_buffer(struct blk_request *own)
{
	size_t bytes = MIN(own->data->bytes, BDEV_MAX_TRANSFER_BYTES);

	if (!vhost_request_reserve(&own->request, bytes))
		return 0;
	if (own->io.op == BDEV_WRITE)
		vhost_span_peek(own->data, own->request.buffer, (uint32_t)bytes);
	own->piece = (struct iovec){own->request.buffer, bytes};
	own->io.iov = &own->piece;
	own->io.iov_count = 1;
	return bytes;
}

static void take_step(struct vhost_request *request)
{
	struct blk_request *own = own_of(request);
	struct bdev_io *io = &own->io;

	io->bdev = controller_of(own)->bdev;
	if (UNLIKELY(!io->bdev || LOAD_RELAXED(&request->queue->session->is_gone))) {
		finish(own, VIRTIO_BLK_S_IOERR);
		return;
	}
	if (LIKELY(own->data)) {
		own->is_direct = vhost_span_suits(own->data, io->bdev);

		size_t bytes = own->is_direct ? aim_at_guest(own) : aim_at_buffer(own);
		if (UNLIKELY(bytes == 0))
			return;
		io->block_count = bytes >> __builtin_ctz(io->bdev->block_size);
	}
	if (io->op != BDEV_FLUSH)
		request->queue->turn_bytes += io->block_count * io->bdev->block_size;

	enum bdev_status status = bdev_submit(io);
	if (status == BDEV_PENDING)
		own->is_at_device = true;
	else
		follow_io(own, status);
}

/* All of it is checked first, so that a write which runs off the end stores nothing. */
static uint8_t set_range(struct blk_request *own, const struct bdev *bdev, enum bdev_op op,
			 uint64_t sector, uint64_t sectors)
{
	unsigned int shift = (unsigned int)__builtin_ctz(bdev->block_size / VHOST_SECTOR_BYTES);
	struct bdev_io *io = &own->io;

	io->op = op;
	io->first_block = sector >> shift;
	io->block_count = sectors >> shift;
	if (UNLIKELY((sector | sectors) & ((1U << shift) - 1) ||
		     !bdev_has_range(bdev, io->first_block, io->block_count)))
		return VIRTIO_BLK_S_IOERR;
	if (op == BDEV_READ)
		return VIRTIO_BLK_S_OK;
	/* A driver that knows no flush takes each write to be durable (5.2.6.2). */
	io->fua = !(own->request.queue->session->features & VHOST_BIT(VIRTIO_BLK_F_FLUSH));
	return controller_of(own)->is_read_only ? VIRTIO_BLK_S_IOERR : VIRTIO_BLK_S_OK;
}

static uint8_t prepare_transfer(struct blk_request *own, const struct bdev *bdev, enum bdev_op op,
				uint64_t sector)
{
	struct vhost_chain *chain = &own->request.chain;
	struct vhost_span *data = op == BDEV_READ ? &chain->in : &chain->out;

	if (UNLIKELY((op == BDEV_READ ? chain->out : chain->in).bytes ||
		     data->bytes % VHOST_SECTOR_BYTES))
		return VIRTIO_BLK_S_IOERR;
	own->data = data->bytes ? data : NULL;
	return set_range(own, bdev, op, sector, data->bytes / VHOST_SECTOR_BYTES);
}

static uint8_t prepare_erasure(struct blk_request *own, const struct bdev *bdev, enum bdev_op op)
{
	struct vhost_span *out = &own->request.chain.out;
	uint32_t known_flags = op == BDEV_UNMAP ? 0 : VIRTIO_BLK_WRITE_ZEROES_FLAG_UNMAP;
	struct virtio_blk_discard_write_zeroes range;

	if (out->bytes != sizeof(range))
		return out->bytes > sizeof(range) ? VIRTIO_BLK_S_UNSUPP : VIRTIO_BLK_S_IOERR;
	vhost_span_take(out, &range, sizeof(range));
	if (le32toh(range.flags) & ~known_flags)
		return VIRTIO_BLK_S_UNSUPP;
	if (le32toh(range.num_sectors) >
	    (op == BDEV_UNMAP ? VHOST_DISCARD_SECTORS : VHOST_ZEROES_SECTORS))
		return VIRTIO_BLK_S_IOERR;
	return set_range(own, bdev, op, le64toh(range.sector), le32toh(range.num_sectors));
}

static void give_id(struct blk_request *own)
{
	struct vhost_span *in = &own->request.chain.in;

	own->written = MIN(in->bytes, VIRTIO_BLK_ID_BYTES);
	vhost_span_give(in, controller_of(own)->id, own->written);
	finish(own, VIRTIO_BLK_S_OK);
}

static uint8_t prepare(struct blk_request *own, const struct bdev *bdev,
		       const struct virtio_blk_outhdr *header)
{
	own->io.done = io_done;
	own->io.fua = false;
	own->io.iov_count = 0;
	switch (le32toh(header->type)) {
	case VIRTIO_BLK_T_IN:
		return prepare_transfer(own, bdev, BDEV_READ, le64toh(header->sector));
	case VIRTIO_BLK_T_OUT:
		return prepare_transfer(own, bdev, BDEV_WRITE, le64toh(header->sector));
	case VIRTIO_BLK_T_FLUSH:
		own->io.op = BDEV_FLUSH;
		return VIRTIO_BLK_S_OK;
	case VIRTIO_BLK_T_DISCARD:
		return prepare_erasure(own, bdev, BDEV_UNMAP);
	case VIRTIO_BLK_T_WRITE_ZEROES:
		return prepare_erasure(own, bdev, BDEV_WRITE_ZEROES);
	default:
		return VIRTIO_BLK_S_UNSUPP;
	}
}

/* A device in memory starts to fetch what it lends, which then comes while the last is copied. */
static bool borrow(struct blk_request *own, struct bdev *bdev)
{
	if (own->io.op != BDEV_READ || !own->data || own->data->bytes > BDEV_MAX_TRANSFER_BYTES ||
	    !(own->lent = bdev_borrow(bdev, own->io.first_block, own->io.block_count, false)))
		return false;
	own->request.queue->turn_bytes += own->data->bytes;
	vhost_request_postpone(&own->request);
	return true;
}

static void copy_loan(struct vhost_request *request)
{
	struct blk_request *own = own_of(request);

	own->written = own->data->bytes;
	vhost_span_give(own->data, own->lent, own->written);
	finish(own, VIRTIO_BLK_S_OK);
}

static void start(struct vhost_request *request)
{
	struct blk_request *own = own_of(request);
	struct vhost_chain *chain = &request->chain;
	struct bdev *bdev = controller_of(own)->bdev;
	struct virtio_blk_outhdr header;

	own->is_at_device = false;
	if (UNLIKELY(chain->last_in.iov_len == 0)) {
		vhost_request_finish(request, 0);
		return;
	}
	own->status = (uint8_t *)chain->last_in.iov_base + chain->last_in.iov_len - 1;
	own->written = 0;
	own->data = NULL;
	if (UNLIKELY(!chain->is_sound || chain->out.bytes < sizeof(header) || !bdev)) {
		finish(own, VIRTIO_BLK_S_IOERR);
		return;
	}
	vhost_span_trim(&chain->in, chain->in.bytes - 1);
	vhost_span_take(&chain->out, &header, sizeof(header));
	if (UNLIKELY(le32toh(header.type) == VIRTIO_BLK_T_GET_ID)) {
		give_id(own);
		return;
	}

	uint8_t status = prepare(own, bdev, &header);
	if (UNLIKELY(status != VIRTIO_BLK_S_OK))
		finish(own, status);
	else if (!borrow(own, bdev))
		take_step(request);
}

static void abort_all(struct vhost_queue *queue)
{
	struct vhost_request *request;

	LIST_FOREACH(request, &queue->busy, busy_link)
		if (own_of(request)->is_at_device)
			bdev_abort(&own_of(request)->io);
}

const struct vhost_queue_ops vhost_blk_queue_ops = {
	.request_bytes = sizeof(struct blk_request),
	.start = start,
	.resume = take_step,
	.conclude = copy_loan,
	.abort_all = abort_all,
};
