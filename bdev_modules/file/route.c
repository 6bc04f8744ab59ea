/* Chooses the way that each I/O takes, and the status that it ends with. */
#include <limits.h>
#include <string.h>

#include "bdev_modules/file/device.h"
#include "core/log.h"

static bool suits_a_ring(const struct file_device *device, const struct bdev_io *io)
{
	return (io->op == BDEV_READ || io->op == BDEV_WRITE) && device->direct &&
	       io->iov_count <= IOV_MAX;
}

enum bdev_status file_submit(struct bdev_io *io)
{
	struct file_device *device = file_of(io->bdev);

	switch (io->op) {
	case BDEV_READ:
	case BDEV_WRITE:
		if (device->bdev.synchronous)
			return file_status(io, file_transfer(io));
		break;
	case BDEV_FLUSH:
		if (device->bdev.synchronous || device->bdev.read_only)
			return BDEV_OK;
		break;
	case BDEV_WRITE_ZEROES:
		if (!device->can_zero)
			return BDEV_UNSUPPORTED;
		break;
	case BDEV_UNMAP:
		break;
	default:
		return BDEV_UNSUPPORTED;
	}

	*file_io_of(io) = (struct file_io){0};
	if (suits_a_ring(device, io))
		lane_submit(io);
	else
		crew_add(&device->workers, io);
	return BDEV_PENDING;
}

void file_note_sync_failure(struct file_device *device, int reason)
{
	/* A lack of memory would be retried, and this failure never ends. */
	int kept = reason == -ENOMEM ? -EIO : reason;

	if (atomic_compare_exchange_strong(&device->sync_failure, &(int){0}, kept))
		log_error(
			"bdev \"%s\": \"%s\" may have lost writes (%s), so every flush fails "
			"from now on; repair the storage, create the bdev again and check its data",
			device->bdev.name, device->path, strerror(-reason));
}

static enum bdev_status failure_status(int reason)
{
	switch (reason) {
	case -ENOSPC:
	case -EDQUOT:
	case -EFBIG:
		return BDEV_NO_SPACE;
	case -ENOMEM:
		return BDEV_NO_MEMORY;
	default:
		return BDEV_FAILED;
	}
}

enum bdev_status file_status(const struct bdev_io *io, int64_t result)
{
	static const char *const verbs[BDEV_OP_COUNT] = {
		[BDEV_READ] = "read",	      [BDEV_WRITE] = "write", [BDEV_UNMAP] = "unmap",
		[BDEV_WRITE_ZEROES] = "zero", [BDEV_FLUSH] = "flush",
	};

	if (LIKELY(result >= 0))
		return BDEV_OK;
	if (result == -ECANCELED)
		return BDEV_ABORTED;

	const struct file_device *device = file_of(io->bdev);
	int reason = (int)result;

	log_error("bdev \"%s\": cannot %s %" PRIu64 " bytes at %" PRIu64 " of \"%s\": %s",
		  io->bdev->name, verbs[io->op], bdev_io_bytes(io), bdev_io_offset(io),
		  device->path, reason == FILE_ENDED ? "it has shrunk" : strerror(-reason));
	return failure_status(reason);
}
