#include "transports/vhost/listener.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/network.h"
#include "state/setting.h"
#include "transports/vhost/vhost.h"

#define HEIRLOOM_KIND "vhost_socket"

static const char *given_folder, *neighbour;
static char folder[PATH_MAX];

void vhost_choose_folder(const char *given, const char *other_file)
{
	given_folder = given;
	neighbour = other_file;
}

/* The path is made absolute, since it is shown to those who start guests from elsewhere. */
static void settle_folder(void)
{
	const char *path = given_folder ? given_folder : neighbour, *slash = strrchr(path, '/');
	size_t length = given_folder ? strlen(path) : slash ? (size_t)(slash - path) + 1 : 0;
	char here[PATH_MAX / 2] = "";

	if (*path != '/' && !getcwd(here, sizeof(here)))
		*here = '\0';
	while (given_folder && length > 1 && path[length - 1] == '/')
		length--;
	snprintf(folder, sizeof(folder), "%s%s%.*s%s", here, *here ? "/" : "",
		 (int)MIN(length, PATH_MAX / 4), path, given_folder ? "" : "vhost");
}

static bool is_plain_name(const char *name)
{
	for (const char *at = name; *at; at++)
		if (*at == '/' || *at == '~' || iscntrl((unsigned char)*at))
			return false;
	return *name && *name != '.';
}

int vhost_listener_name(struct vhost_listener *listener, const char *name, struct error *error)
{
	struct sockaddr_un *address = &listener->address;
	const size_t room = sizeof(address->sun_path) - VHOST_SUFFIX_BYTES;

	if (!neighbour)
		return error_set(error, -ENOTSUP, "only basaltd serves vhost controllers");
	settle_folder();
	if (!is_plain_name(name))
		return error_set(error, -EINVAL,
				 "\"%.200s\" cannot name a socket; give a name with no /, ~ or "
				 "leading dot, and choose its folder with -S",
				 name);
	address->sun_family = AF_UNIX;
	if ((size_t)snprintf(address->sun_path, room, "%s/%s", folder, name) >= room)
		return error_set(error, -ENAMETOOLONG,
				 "the path %.200s/%.200s has more than %zu bytes; give a shorter "
				 "name, or a shorter folder with -S",
				 folder, name, room - 1);
	return 0;
}

static int report_failure(const struct sockaddr_un *address, struct error *error)
{
	return error_set(
		error, -errno,
		"cannot create the socket %s: %s; mend that, or name another folder with -S",
		address->sun_path, strerror(errno));
}

/* Removes a socket that nothing listens on, as a daemon that was killed leaves it. */
static int make_way(const struct sockaddr_un *address, struct error *error)
{
	struct stat file;

	if (lstat(address->sun_path, &file))
		return 0;

	int stale = S_ISSOCK(file.st_mode) ? network_is_stale(address) : 0;
	if (stale < 0)
		return report_failure(address, error);
	if (!stale)
		return error_set(error, -EEXIST, "%s is %s; choose another name", address->sun_path,
				 S_ISSOCK(file.st_mode) ? "in use by a running program"
							: "a file that is no socket");
	return unlink(address->sun_path) ? report_failure(address, error) : 0;
}

static int create_socket(const struct sockaddr_un *address, struct error *error)
{
	if (setting_defer())
		return error_set(error, -EBUSY, "%s is still the old daemon's", address->sun_path);
	mkdir(folder, 0750);

	int rc = make_way(address, error);
	if (rc)
		return rc;

	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return report_failure(address, error);
	/* Nobody can connect before listen(), so the umask never matters. */
	if (bind(fd, address, sizeof(*address)) || chmod(address->sun_path, 0660) ||
	    listen(fd, SOMAXCONN)) {
		rc = report_failure(address, error);
		close(fd);
		return rc;
	}
	return fd;
}

int vhost_listener_open(struct vhost_listener *listener, struct error *error)
{
	struct heirloom *heirloom = inherited(HEIRLOOM_KIND, listener->address.sun_path);
	int fd = heirloom ? heirloom_descriptor(heirloom, "socket", -1) : -1;

	if (fd < 0 && (fd = create_socket(&listener->address, error)) < 0)
		return fd;

	int rc = acceptor_start(&listener->acceptor, fd);
	if (rc)
		return error_set(error, rc, "cannot wait for guests: %s", strerror(-rc));
	listener->is_open = true;
	return 0;
}

void vhost_listener_let_go(struct vhost_listener *listener)
{
	if (listener->is_open)
		acceptor_stop(&listener->acceptor);
	listener->is_open = false;
}

void vhost_listener_close(struct vhost_listener *listener)
{
	if (listener->is_open)
		unlink(listener->address.sun_path);
	vhost_listener_let_go(listener);
}

void vhost_listener_bequeath(const struct vhost_listener *listener, struct heritage *heritage)
{
	if (listener->is_open)
		heirloom_descriptor(
			heritage_add(heritage, HEIRLOOM_KIND, listener->address.sun_path), "socket",
			listener->acceptor.watch.fd);
}
