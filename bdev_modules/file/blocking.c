/* I/O by plain system calls. Each function returns 0 or a negative errno. */
#include <fcntl.h>
#include <limits.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "bdev_modules/file/device.h"
#include "core/memory.h"

enum {
	/* An abort is noticed between steps. */
	CLEARING_STEP_BYTES = 256 * MIB,
	/* In memory a step holds the inode's lock, for which a reactor's write would wait. */
	MEMORY_CLEARING_STEP_BYTES = 1 * MIB,
};

static ssize_t transfer_once(int fd, bool write, const struct iovec *iov, unsigned int count,
			     off_t offset)
{
	if (count == 1)
		return write ? pwrite(fd, iov->iov_base, iov->iov_len, offset)
			     : pread(fd, iov->iov_base, iov->iov_len, offset);
	count = MIN(count, IOV_MAX);
	return write ? pwritev(fd, iov, (int)count, offset) : preadv(fd, iov, (int)count, offset);
}

static int transfer(int fd, bool write, const struct iovec *iov, unsigned int count,
		    uint64_t offset)
{
	size_t done = 0; /* of the first segment */

	while (count) {
		const struct iovec rest = {(char *)iov->iov_base + done, iov->iov_len - done};
		ssize_t moved = transfer_once(fd, write, done ? &rest : iov, done ? 1 : count,
					      (off_t)offset);

		if (moved < 0 && errno == EINTR)
			continue;
		if (moved <= 0)
			return moved ? -errno : FILE_ENDED;
		offset += (size_t)moved;
		for (done += (size_t)moved; count && done >= iov->iov_len; count--)
			done -= iov++->iov_len;
	}
	return 0;
}

int file_transfer(const struct bdev_io *io)
{
	return transfer(file_of(io->bdev)->fd, io->op == BDEV_WRITE, io->iov, io->iov_count,
			bdev_io_offset(io));
}

/*
 * The kernel reports lost writes to one caller, once, and then calls their pages clean. So syncs
 * take turns, and a failure is kept. One that began after this call did serves it as well.
 */
static int sync_data(struct file_device *device)
{
	uint64_t begun_before = atomic_load(&device->syncs_begun);

	pthread_mutex_lock(&device->sync_lock);
	if (atomic_load(&device->syncs_begun) == begun_before) {
		atomic_fetch_add(&device->syncs_begun, 1);
		if (TEMP_FAILURE_RETRY(fdatasync(device->fd)))
			file_note_sync_failure(device, -errno);
	}
	pthread_mutex_unlock(&device->sync_lock);
	return atomic_load(&device->sync_failure);
}

static int write_zeroes(const struct file_device *device, uint64_t offset, uint64_t bytes)
{
	int rc = 0;

	for (uint64_t done = 0; rc == 0 && done < bytes; done += ZERO_BYTES) {
		const struct iovec zeroes = {(void *)memory_zeroes(),
					     MIN(bytes - done, ZERO_BYTES)};

		rc = transfer(device->fd, true, &zeroes, 1, offset + done);
	}
	return rc;
}

static int change_allocation(int fd, int mode, uint64_t offset, uint64_t bytes)
{
	mode |= FALLOC_FL_KEEP_SIZE;
	return TEMP_FAILURE_RETRY(fallocate(fd, mode, (off_t)offset, (off_t)bytes)) ? -errno : 0;
}

/* Either operation leaves zeroes. Zeroing keeps the space reserved too, where that can be done. */
static int clear_in_file(const struct file_device *device, enum bdev_op op, uint64_t offset,
			 uint64_t bytes)
{
	int rc = -EOPNOTSUPP;

	if (op == BDEV_WRITE_ZEROES && !device->bdev.synchronous)
		rc = change_allocation(device->fd, FALLOC_FL_ZERO_RANGE, offset, bytes);
	if (rc == -EOPNOTSUPP || rc == -ENOSPC || rc == -EDQUOT)
		rc = change_allocation(device->fd, FALLOC_FL_PUNCH_HOLE, offset, bytes);
	return rc == -EOPNOTSUPP ? write_zeroes(device, offset, bytes) : rc;
}

static int clear_in_block_device(const struct file_device *device, enum bdev_op op, uint64_t offset,
				 uint64_t bytes)
{
	uint64_t range[] = {offset, bytes};

	if (ioctl(device->fd, op == BDEV_UNMAP ? BLKDISCARD : BLKZEROOUT, range) == 0)
		return 0;
	/* Here an unmap promises nothing about the data. */
	return op == BDEV_UNMAP && errno == EOPNOTSUPP ? 0 : -errno;
}

static int clear(const struct file_device *device, struct bdev_io *io)
{
	uint64_t step = device->bdev.synchronous ? MEMORY_CLEARING_STEP_BYTES : CLEARING_STEP_BYTES;
	uint64_t offset = bdev_io_offset(io);
	uint64_t end = offset + bdev_io_bytes(io);
	int rc = 0;

	while (rc == 0 && offset < end) {
		/* Steps end on round offsets, so that none splits a page or an extent. */
		uint64_t bytes = MIN(end - offset, step - offset % step);

		if (LOAD_RELAXED(&crew_entry_of(io)->aborted))
			return -ECANCELED;
		rc = file_is_block_device(device)
			     ? clear_in_block_device(device, io->op, offset, bytes)
			     : clear_in_file(device, io->op, offset, bytes);
		offset += bytes;
	}
	return rc;
}

static int perform(struct file_device *device, struct bdev_io *io)
{
	if (io->op == BDEV_FLUSH)
		return sync_data(device);
	if (io->op == BDEV_READ)
		return file_transfer(io);

	int rc = io->op == BDEV_WRITE ? file_transfer(io) : clear(device, io);
	return rc == 0 && io->fua ? sync_data(device) : rc;
}

static void *run(void *crew)
{
	for (struct bdev_io *io; (io = crew_next(crew));)
		bdev_complete_later(io, file_status(io, perform(file_of(io->bdev), io)));
	return NULL;
}

void workers_init(struct file_device *device)
{
	crew_init(&device->workers, run, bdev_complete_later, FILE_MOST_WORKERS);
}
