/* Finds out what an open file or block device can do. */
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>

#include "bdev_modules/file/device.h"
#include "core/log.h"

enum { SECTOR_BYTES = 512 };

/* STATX_DIO_READ_ALIGN and its field in struct statx, which headers before Linux 6.14 lack. */
enum { STATX_READ_ALIGNMENT = 0x20000, STATX_READ_ALIGNMENT_OFFSET = 0xb4 };

static bool add_open_flag(int fd, int flag)
{
	return fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | flag) == 0;
}

static int probe_block_device(struct file_device *device, struct error *error)
{
	struct bdev *bdev = &device->bdev;
	dev_t number = device->status.st_rdev;
	unsigned int logical = 0, physical = 0;

	if (ioctl(device->fd, BLKSSZGET, &logical) || ioctl(device->fd, BLKPBSZGET, &physical))
		return error_set(error, -errno,
				 "\"%s\" does not tell its block size (%s); check the device",
				 device->path, strerror(errno));
	logical = MAX(logical, SECTOR_BYTES);
	if (!bdev->block_size)
		bdev->block_size = logical;
	if (bdev->block_size % logical)
		return error_set(error, -EINVAL,
				 "block_size %u is not a multiple of the %u-byte blocks of \"%s\"; "
				 "give %u, or leave it out",
				 bdev->block_size, logical, device->path, logical);
	if (physical > bdev->block_size && physical % bdev->block_size == 0)
		bdev->physical_block_size = physical;

	struct line cache = sysfs_disk_attribute(number, "queue/write_cache");
	struct line discard = sysfs_disk_attribute(number, "queue/discard_max_bytes");

	device->direct = add_open_flag(device->fd, O_DIRECT);
	device->nowait = true;
	device->can_zero = device->fallocate_allowed;
	bdev->can_unmap = device->fallocate_allowed && strtoull(discard.text, NULL, 10) > 0;
	bdev->volatile_cache = !device->direct || strcmp(cache.text, "write through") != 0;
	return 0;
}

/*
 * Whether the file system states what direct I/O needs; 0 then means that it has none. To find
 * out by reading would depend on chance, since a hole can be read at any alignment.
 */
static bool ask_direct_alignment(int fd, uint32_t *alignment)
{
	struct statx answer;

	if (statx(fd, "", AT_EMPTY_PATH, STATX_DIOALIGN | STATX_READ_ALIGNMENT, &answer) ||
	    !(answer.stx_mask & STATX_DIOALIGN))
		return false;
	*alignment = answer.stx_dio_offset_align;
	/* XFS asks more of writes once a file has been cloned, though it still takes small ones. */
	if (answer.stx_mask & STATX_READ_ALIGNMENT) {
		uint32_t for_reads;

		memcpy(&for_reads, (char *)&answer + STATX_READ_ALIGNMENT_OFFSET,
		       sizeof(for_reads));
		if (for_reads)
			*alignment = for_reads;
	}
	if (*alignment == 0 || *alignment > BDEV_MAX_BLOCK_BYTES ||
	    answer.stx_dio_mem_align > PAGE_BYTES)
		*alignment = 0;
	else
		*alignment = MAX(*alignment, answer.stx_dio_mem_align);
	return true;
}

static void choose_direct_io(struct file_device *device, uint32_t file_system)
{
	struct bdev *bdev = &device->bdev;
	uint32_t alignment = file_system == NFS_SUPER_MAGIC ? SECTOR_BYTES : PAGE_BYTES;
	bool stated =
		file_system != NFS_SUPER_MAGIC && ask_direct_alignment(device->fd, &alignment);

	if (!bdev->block_size)
		bdev->block_size = stated ? roundup(MAX(alignment, 1), SECTOR_BYTES) : SECTOR_BYTES;
	if (alignment && bdev->block_size % alignment)
		log_notice(
			"\"%s\" goes through the page cache; direct I/O needs a block_size of %u",
			device->path, alignment);
	else
		device->direct = alignment && add_open_flag(device->fd, O_DIRECT);
}

/* Tries it past the end of the file, where there is nothing to lose. */
static bool can_punch_holes(const struct file_device *device)
{
	struct stat now;

	if (fstat(device->fd, &now) || now.st_size > INT64_MAX / 2)
		return false;
	return fallocate(device->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			 now.st_size + (off_t)MIB, 1) == 0 ||
	       errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
}

static int probe_regular_file(struct file_device *device, struct error *error)
{
	struct bdev *bdev = &device->bdev;
	struct statfs about;
	uint32_t file_system = fstatfs(device->fd, &about) ? 0 : (uint32_t)about.f_type;

	if (file_system == HUGETLBFS_MAGIC && !bdev->read_only)
		return error_set(error, -EINVAL,
				 "\"%s\" is on hugetlbfs, which takes no writes; use tmpfs or "
				 "bdev_malloc_create",
				 device->path);
	/* Spares reads a write to the journal. Only the file's owner may ask. */
	add_open_flag(device->fd, O_NOATIME);

	bdev->synchronous = file_system == TMPFS_MAGIC || file_system == RAMFS_MAGIC;
	if (!bdev->synchronous)
		choose_direct_io(device, file_system);
	else if (!bdev->block_size)
		bdev->block_size = SECTOR_BYTES;
	/* Even direct writes may lie in the disk's cache, or in extents that are not yet logged. */
	bdev->volatile_cache = !bdev->synchronous;
	device->can_zero = !bdev->read_only && device->fallocate_allowed && can_punch_holes(device);
	bdev->can_unmap = device->can_zero;
	bdev->unmap_zeroes = device->can_zero;
	return 0;
}

int file_count_blocks(const struct file_device *device, uint64_t *block_count, struct error *error)
{
	uint32_t block_size = device->bdev.block_size;
	struct stat now = {0};
	uint64_t bytes = 0;

	if (file_is_block_device(device) ? ioctl(device->fd, BLKGETSIZE64, &bytes)
					 : fstat(device->fd, &now))
		return error_set(error, -errno,
				 "cannot find the size of \"%s\" (%s); check its storage",
				 device->path, strerror(errno));
	if (!file_is_block_device(device))
		bytes = (uint64_t)now.st_size;
	if (bytes < block_size)
		return error_set(error, -EINVAL,
				 "\"%s\" has %" PRIu64 " bytes, less than one block of %u; %s",
				 device->path, bytes, block_size,
				 file_is_block_device(device)
					 ? "attach its medium"
					 : "enlarge it, as with truncate -s 1G");
	*block_count = bytes / block_size;
	return 0;
}

int file_probe(struct file_device *device, struct error *error)
{
	uint64_t block_count = 0;
	int rc = file_is_block_device(device) ? probe_block_device(device, error)
					      : probe_regular_file(device, error);

	if (rc || (rc = file_count_blocks(device, &block_count, error)))
		return rc;
	device->bdev.block_count = block_count;
	device->bdev.volatile_cache &= !device->bdev.read_only;
	return 0;
}
