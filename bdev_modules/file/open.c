/* Opens a file, keeps other writers out, and explains each refusal. */
#include <fcntl.h>
#include <linux/fs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "bdev_modules/file/device.h"
#include "core/log.h"

enum { MOST_FIELDS = 6 };

/* Reads a line of a table in /proc. False at its end. Missing fields are "". */
static bool read_row(FILE *table, char *row, int row_bytes, const char *fields[MOST_FIELDS])
{
	char *rest;

	if (!table || !fgets(row, row_bytes, table))
		return false;
	for (int i = 0; i < MOST_FIELDS; i++) {
		const char *field = strtok_r(i ? NULL : row, " \n", &rest);

		fields[i] = field ? field : "";
	}
	return true;
}

/* The fifth field of the first row in which the field at `key_at` is `key`, or "". */
static struct line fifth_field(const char *path, int key_at, const char *key)
{
	FILE *table = fopen(path, "re");
	const char *fields[MOST_FIELDS];
	struct line found = {0};
	char row[4096];

	while (!found.text[0] && read_row(table, row, sizeof(row), fields))
		if (strcmp(fields[key_at], key) == 0 && strcmp(fields[4], "-1") != 0)
			snprintf(found.text, sizeof(found.text), "%s", fields[4]);
	if (table)
		fclose(table);
	return found;
}

static int explain_lock(const struct file_device *device, struct error *error)
{
	const struct stat *status = &device->status;
	char text[64];

	snprintf(text, sizeof(text), "%02x:%02x:%ju", major(status->st_dev), minor(status->st_dev),
		 (uintmax_t)status->st_ino);

	long pid = strtol(fifth_field("/proc/locks", 5, text).text, NULL, 10);
	if (pid <= 0)
		return error_set(error, -EBUSY,
				 "\"%s\" is locked by another program; stop that one first",
				 device->path);
	if (pid == getpid())
		return error_set(error, -EBUSY,
				 "\"%s\" is locked by a bdev that is being created or deleted; try "
				 "again when that is done",
				 device->path);
	snprintf(text, sizeof(text), "/proc/%ld/comm", pid);
	return error_set(error, -EBUSY, "\"%s\" is locked by process %ld (%s); stop that one first",
			 device->path, pid, line_of_file(text).text);
}

static int explain_busy_disk(const struct file_device *device, struct error *error)
{
	char number[32];

	snprintf(number, sizeof(number), "%u:%u", major(device->status.st_rdev),
		 minor(device->status.st_rdev));

	struct line mount_point = fifth_field("/proc/self/mountinfo", 2, number);
	if (mount_point.text[0])
		return error_set(error, -EBUSY, "\"%s\" is mounted on %s; unmount it first",
				 device->path, mount_point.text);
	return error_set(error, -EBUSY,
			 "\"%s\" or a partition of it is in use (mounted, swap, RAID, LVM or "
			 "another program); see lsblk, and release it first",
			 device->path);
}

static int explain(const struct file_device *device, int rc, struct error *error)
{
	const char *path = device->path;

	switch (rc) {
	case -ENOENT:
		return error_set(error, rc,
				 "\"%s\" does not exist; correct the path, or create the file, as "
				 "with truncate -s 1G",
				 path);
	case -EACCES:
	case -EPERM:
		return error_set(
			error, rc,
			"the daemon's user (uid %u) may not %s \"%s\"; change its owner or "
			"mode, or those of its folders",
			geteuid(), device->bdev.read_only ? "read" : "read and write", path);
	case -EROFS:
		return error_set(
			error, rc,
			"\"%s\" is read-only; make it writable, or use bdev_aio_create with "
			"readonly",
			path);
	case -EMFILE:
	case -ENFILE:
		return error_set(error, rc, "no descriptor is left for \"%s\"; raise ulimit -n",
				 path);
	default:
		return error_set(error, rc, "cannot open \"%.600s\" (%s); check the path", path,
				 strerror(-rc));
	}
}

static int check_type(const struct file_device *device, struct error *error)
{
	mode_t mode = device->status.st_mode;

	if (S_ISREG(mode) || S_ISBLK(mode))
		return 0;
	return error_set(error, S_ISDIR(mode) ? -EISDIR : -EINVAL,
			 "\"%s\" is a %s; give a regular file or a block device", device->path,
			 S_ISDIR(mode)	  ? "directory"
			 : S_ISFIFO(mode) ? "FIFO"
			 : S_ISCHR(mode)  ? "character device"
					  : "socket");
}

/* Locks of flock() and of fcntl() do not see each other, and other programs use either. */
static int lock(const struct file_device *device, struct error *error)
{
	bool shared = device->bdev.read_only;
	struct flock whole = {.l_type = shared ? F_RDLCK : F_WRLCK, .l_whence = SEEK_SET};
	/* udev holds an flock() on a disk for a moment after each writer closes it. */
	int failed = file_is_block_device(device)
			     ? 0
			     : flock(device->fd, (shared ? LOCK_SH : LOCK_EX) | LOCK_NB);

	if (!failed && fcntl(device->fd, F_OFD_SETLK, &whole) == 0)
		return 0;
	if (errno == EAGAIN || errno == EACCES) {
		flock(device->fd, LOCK_UN); /* or we might name ourselves as the holder */
		return explain_lock(device, error);
	}
	log_warning("\"%s\" cannot be locked (%s); make sure that nothing else writes to it",
		    device->path, strerror(errno));
	return 0;
}

int file_open(struct file_device *device, struct error *error)
{
	bool writable = !device->bdev.read_only;
	int write_protected = 0;
	int rc;

	/* Look first, since merely to open some devices has effects. */
	if (stat(device->path, &device->status))
		return explain(device, -errno, error);
	if ((rc = check_type(device, error)))
		return rc;

	/* Should the path have changed meanwhile, O_NONBLOCK keeps a FIFO from hanging us. */
	bool exclusive = writable && file_is_block_device(device);
	device->fd = open(device->path, (writable ? O_RDWR : O_RDONLY) | (exclusive ? O_EXCL : 0) |
						O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (device->fd < 0 && errno == EBUSY && exclusive)
		return explain_busy_disk(device, error);
	if (device->fd < 0 || fstat(device->fd, &device->status) || fcntl(device->fd, F_SETFL, 0))
		return explain(device, -errno, error);
	if ((rc = check_type(device, error)))
		return rc;
	if (exclusive && ioctl(device->fd, BLKROGET, &write_protected) == 0 && write_protected)
		return explain(device, -EROFS, error);
	return lock(device, error);
}
