#include "core/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

int file_sync_folder_of(const char *path)
{
	char copy[PATH_MAX];

	snprintf(copy, sizeof(copy), "%s", path);

	int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return -errno;

	int rc = fsync(fd) ? -errno : 0;
	close(fd);
	return rc;
}

/* Made anew, so that a link which another user has left there leads nowhere. */
static int write_draft(const char *draft, const char *text)
{
	unlink(draft);

	int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return -errno;

	int rc = dprintf(fd, "%s\n", text) < 0 || fdatasync(fd) ? -errno : 0;
	return close(fd) && rc == 0 ? -errno : rc;
}

int file_replace(const char *path, const char *text)
{
	char draft[PATH_MAX];

	if (snprintf(draft, sizeof(draft), "%s" FILE_DRAFT_SUFFIX, path) >= (int)sizeof(draft))
		return -ENAMETOOLONG;

	int rc = write_draft(draft, text);
	if (rc == 0 && rename(draft, path))
		rc = -errno;
	if (rc)
		unlink(draft);
	return rc ? rc : file_sync_folder_of(path);
}
