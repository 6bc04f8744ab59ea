#include "auth/private_file.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/file.h"

static int check_file(int fd, struct error *error)
{
	struct stat status;

	if (fstat(fd, &status))
		return error_set(error, -errno, "it cannot be examined (%m)");
	if (!S_ISREG(status.st_mode))
		return error_set(error, -EINVAL, "it is not a regular file");
	if (status.st_mode & (S_IRWXG | S_IRWXO))
		return error_set(error, -EPERM,
				 "its mode is %04o, which gives others access; chmod it to 600",
				 status.st_mode & ALLPERMS);
	if (status.st_uid != geteuid())
		return error_set(error, -EPERM, "it belongs to user %u; chown it to user %u",
				 status.st_uid, geteuid());
	if (status.st_size > PRIVATE_FILE_BYTES_MAX)
		return error_set(error, -EINVAL, "it has %jd bytes, far too many for a key",
				 (intmax_t)status.st_size);
	return 0;
}

ssize_t private_file_read(const char *path, char text[PRIVATE_FILE_BYTES_MAX], struct error *error)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	ssize_t length = fd < 0 ? -errno : 0;

	if (length == -EACCES)
		error_set(error, 0, "user %u cannot reach it; chown it, and check its folders",
			  geteuid());
	else if (length)
		error_set(error, 0, "it cannot be opened (%s)", strerror((int)-length));
	else if ((length = check_file(fd, error)) == 0 &&
		 (length = read(fd, text, PRIVATE_FILE_BYTES_MAX)) < 0)
		length = error_set(error, -errno, "it cannot be read (%m)");
	if (fd >= 0)
		close(fd);
	return length;
}

int private_file_write(const char *path, const char *text, struct error *error)
{
	char copy[PATH_MAX];

	if (snprintf(copy, sizeof(copy), "%s", path) >= (int)sizeof(copy))
		return error_set(error, -ENAMETOOLONG, "the path %.300s is too long", path);

	char *folder = dirname(copy);
	struct stat status;

	if ((mkdir(folder, 0700) && errno != EEXIST) || lstat(folder, &status))
		return error_set(error, -EIO, "cannot make the folder %.300s (%m)", folder);
	if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() ||
	    status.st_mode & (S_IRWXG | S_IRWXO))
		return error_set(
			error, -EPERM,
			"%.300s must be a folder of user %u with mode 700; mend it or remove it",
			folder, geteuid());

	int rc = file_replace(path, text);
	if (rc || (rc = file_sync_folder_of(folder)))
		return error_set(error, -EIO, "cannot write %.300s (%s)", path, strerror(-rc));
	return 0;
}
