#include "rpc/server/socket_file.h"

#include <bsd/libutil.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/network.h"

/* One byte is kept for the draft's suffix. */
enum { LONGEST_PATH = sizeof(((struct sockaddr_un *)0)->sun_path) - 2 };

struct path {
	char text[PATH_MAX];
};

static struct path lock_path(const struct socket_file *file)
{
	struct path path;

	snprintf(path.text, sizeof(path.text), "%s.lock", file->address.sun_path);
	return path;
}

static int choose_default(struct path *path, struct error *error)
{
	const char *runtime = getenv("XDG_RUNTIME_DIR");
	struct stat folder;
	char shared[32];

	if (geteuid() == 0 || (runtime && *runtime)) {
		snprintf(path->text, sizeof(path->text), "%s/basalt/rpc.sock",
			 geteuid() == 0 ? "/run" : runtime);
		return 0;
	}
	/* Anyone can make this folder first, and then swap the socket for their own. */
	snprintf(shared, sizeof(shared), "/tmp/basalt-%u", geteuid());
	if (mkdir(shared, 0700) && lstat(shared, &folder) == 0 &&
	    (folder.st_uid != geteuid() || !S_ISDIR(folder.st_mode) || (folder.st_mode & 0022)))
		return error_set(
			error, -EPERM,
			"%s is not a folder that this user alone may change; remove it, or "
			"name another socket with -r",
			shared);
	snprintf(path->text, sizeof(path->text), "%s/rpc.sock", shared);
	return 0;
}

static int report_in_use(const struct sockaddr_un *address, struct error *error)
{
	return error_set(error, -EADDRINUSE,
			 "the RPC socket %s is in use by a running program; stop that, or name "
			 "another socket with -r",
			 address->sun_path);
}

static int report_failure(const struct sockaddr_un *address, struct error *error)
{
	return error_set(error, -errno,
			 "cannot create the RPC socket %s: %s; name another place with -r",
			 address->sun_path, strerror(errno));
}

/* Removes a socket that nothing listens on. Whatever else has the name is an error. */
static int remove_if_stale(const struct sockaddr_un *address, struct error *error)
{
	struct stat status;

	if (lstat(address->sun_path, &status))
		return 0;
	if (!S_ISSOCK(status.st_mode))
		return error_set(
			error, -EEXIST,
			"%s exists and is no socket; remove it, or name another RPC socket "
			"with -r",
			address->sun_path);

	int stale = network_is_stale(address);
	if (stale < 0)
		return report_failure(address, error);
	if (!stale)
		return report_in_use(address, error);
	return unlink(address->sun_path) ? report_failure(address, error) : 0;
}

int socket_file_reserve(struct socket_file *file, const char *path, struct error *error)
{
	struct path fallback = {0};
	int rc = path ? 0 : choose_default(&fallback, error);

	if (rc)
		return rc;
	path = path ? path : fallback.text;
	if (!*path || strlen(path) > LONGEST_PATH)
		return error_set(error, -ENAMETOOLONG,
				 "the RPC socket's path \"%s\" has %zu bytes; give one of 1 to %d "
				 "with -r",
				 path, strlen(path), LONGEST_PATH);
	*file = (struct socket_file){.address.sun_family = AF_UNIX};
	memcpy(file->address.sun_path, path, strlen(path));

	struct path lock = lock_path(file), folder = lock;
	mkdir(dirname(folder.text), 0750);
	file->lock_fd =
		flopen(lock.text, O_RDWR | O_CREAT | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (file->lock_fd < 0)
		return errno == EWOULDBLOCK ? report_in_use(&file->address, error)
					    : report_failure(&file->address, error);
	if ((rc = remove_if_stale(&file->address, error)))
		socket_file_remove(file);
	return rc;
}

int socket_file_publish(struct socket_file *file, struct error *error)
{
	struct sockaddr_un draft = file->address;

	draft.sun_path[strlen(draft.sun_path)] = '~';

	int rc = remove_if_stale(&draft, error);
	if (rc)
		return rc;

	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return report_failure(&file->address, error);
	/* Nobody can connect before listen(), so the umask never matters. */
	if (bind(fd, &draft, sizeof(draft)) || chmod(draft.sun_path, 0660) ||
	    listen(fd, SOMAXCONN) || rename(draft.sun_path, file->address.sun_path)) {
		rc = report_failure(&file->address, error);
		unlink(draft.sun_path);
		close(fd);
		return rc;
	}
	file->published = true;
	return fd;
}

void socket_file_remove(struct socket_file *file)
{
	if (file->published)
		unlink(file->address.sun_path);
	unlink(lock_path(file).text);
	close(file->lock_fd);
}

int socket_file_pass(struct socket_file *file, int listener, struct heirloom *heirloom)
{
	file->address.sun_family = AF_UNIX;
	heirloom_array(heirloom, "path", file->address.sun_path, LONGEST_PATH);
	heirloom_pass_descriptor(heirloom, "lock", &file->lock_fd);
	file->published = true;
	return heirloom_descriptor(heirloom, "socket", listener);
}
