/*
 * A message is one packet or more, each a header with descriptors. The first of them is a memfd
 * with the heritage's bytes, and the rest are the heritage's own.
 */
#include "apps/basaltd/line.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAGIC "Basalt\0\1"

/* The kernel's SCM_MAX_FD, and its usual fs.nr_open. */
enum { FDS_PER_PACKET = 253, FDS_MAX = 1 << 20 };

struct header {
	char magic[8];
	uint32_t format;
	uint32_t step;
	uint32_t fd_count; /* in all of the message's packets, without the memfd */
};

struct packet {
	struct header header;
	int fds[FDS_PER_PACKET];
	size_t count;
};

static void on_ready(struct watch *watch, uint32_t events)
{
	event_signal(&CONTAINER_OF(watch, struct line, watch)->ready);
}

void line_open(struct line *line, int fd)
{
	*line = (struct line){{on_ready, fd}};
}

void line_cut(struct line *line)
{
	line->is_cut = true;
	event_signal(&line->ready);
}

void line_close(struct line *line)
{
	close(line->watch.fd);
}

/* After a call that has failed. Returns 0 if that is worth another try. */
static int wait_await(struct line *line, uint32_t events, uint64_t deadline)
{
	if (errno != EAGAIN)
		return errno == ECONNRESET ? -EPIPE : -errno;

	int rc = watch_start(&line->watch, events);
	if (rc == 0) {
		rc = event_until_await(&line->ready, deadline);
		watch_stop(&line->watch);
	}
	return rc;
}

/* Sends the packet, or with EPOLLIN fills it in. */
static int transfer_await(struct line *line, struct packet *packet, uint32_t way, uint64_t deadline)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(packet->fds))] = {0};
	size_t fd_bytes = way == EPOLLIN ? sizeof(packet->fds) : packet->count * sizeof(int);
	struct iovec header = {&packet->header, sizeof(packet->header)};
	struct msghdr message = {.msg_iov = &header,
				 .msg_iovlen = 1,
				 .msg_control = control,
				 .msg_controllen = CMSG_SPACE(fd_bytes)};
	struct cmsghdr *rights = (void *)control;
	ssize_t done = -1;
	int rc = 0;

	if (way == EPOLLOUT) {
		*rights = (struct cmsghdr){CMSG_LEN(fd_bytes), SOL_SOCKET, SCM_RIGHTS};
		memcpy(CMSG_DATA(rights), packet->fds, fd_bytes);
	}
	while (rc == 0 && done < 0) {
		if (line->is_cut)
			return -ECANCELED;
		done = way == EPOLLIN
			       ? recvmsg(line->watch.fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC)
			       : sendmsg(line->watch.fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
		rc = done < 0 ? wait_await(line, way, deadline) : 0;
	}
	if (rc || way == EPOLLOUT)
		return rc;
	packet->count =
		CMSG_FIRSTHDR(&message) ? (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0;
	memcpy(packet->fds, CMSG_DATA(rights), packet->count * sizeof(int));
	if (message.msg_flags & MSG_CTRUNC)
		return -EMFILE;
	if (done == 0)
		return -EPIPE;
	return done == sizeof(packet->header) && packet->count &&
			       memcmp(packet->header.magic, MAGIC, sizeof(packet->header.magic)) ==
				       0
		       ? 0
		       : -EPROTO;
}

static int explain(int rc, struct error *error)
{
	if (rc == -EMFILE || rc == -ETOOMANYREFS)
		return error_set(error, rc, "descriptors have run out; raise ulimit -n");
	if (rc == -EPROTO)
		return error_set(error, rc, "the other program does not hand over as basaltd does");
	return rc ? error_set(error, rc, "the hand-over was broken off (%s)", strerror(-rc)) : 0;
}

/* Reads or writes it all. */
static int copy(int fd, char *bytes, size_t count, uint32_t way)
{
	for (size_t at = 0; at < count;) {
		ssize_t done = way == EPOLLIN ? pread(fd, bytes + at, count - at, (off_t)at)
					      : pwrite(fd, bytes + at, count - at, (off_t)at);

		if (done <= 0)
			return done ? -errno : -EPROTO;
		at += (size_t)done;
	}
	return 0;
}

int line_send_await(struct line *line, enum step step, struct heritage *heritage, uint64_t deadline,
		    struct error *error)
{
	const struct heritage *all = heritage ? heritage : &(struct heritage){0};
	int rc = heritage ? heritage_finish(heritage, error) : 0;

	if (rc)
		return rc;

	int body = memfd_create("basalt-heritage", MFD_CLOEXEC);
	if (body < 0)
		return explain(-errno, error);

	struct packet packet = {
		{MAGIC, htole32(HANDOVER_FORMAT), htole32(step), htole32((uint32_t)all->fd_count)},
		{body},
		1};
	rc = copy(body, all->bytes, all->length, EPOLLOUT);
	for (size_t sent = 0; rc == 0 && (packet.count || sent < all->fd_count); packet.count = 0) {
		while (packet.count < FDS_PER_PACKET && sent < all->fd_count)
			packet.fds[packet.count++] = all->fds[sent++];
		rc = transfer_await(line, &packet, EPOLLOUT, deadline);
	}
	close(body);
	return explain(rc, error);
}

static int take_body(int body, size_t fd_count, struct heritage *heritage)
{
	struct stat status;

	if (fd_count > FDS_MAX || fstat(body, &status))
		return -EPROTO;
	if (!(heritage->fds = calloc(fd_count + FDS_PER_PACKET, sizeof(int))) ||
	    !(heritage->bytes = malloc((size_t)status.st_size + 1)))
		return -ENOMEM;
	heritage->length = (size_t)status.st_size;
	return copy(body, heritage->bytes, heritage->length, EPOLLIN);
}

static int receive_await(struct line *line, struct header *header, struct heritage *heritage,
			 uint64_t deadline)
{
	bool is_first = true;
	int rc;

	heritage->is_received = true;
	do {
		struct packet packet = {0};

		if ((rc = transfer_await(line, &packet, EPOLLIN, deadline)) == 0 && is_first) {
			*header = packet.header;
			rc = take_body(packet.fds[0], le32toh(header->fd_count), heritage);
		}
		for (size_t i = 0; i < packet.count; i++) {
			if (rc || (is_first && i == 0))
				close(packet.fds[i]);
			else
				heritage->fds[heritage->fd_count++] = packet.fds[i];
		}
		is_first = false;
	} while (rc == 0 && heritage->fd_count < le32toh(header->fd_count));
	return rc;
}

static int take_message(struct header header, enum step step, struct heritage *heritage,
			struct error *error)
{
	uint32_t format = le32toh(header.format);

	/* A successor speaks the format that it is spoken to in. */
	if (le32toh(header.step) != STEP_FAILED &&
	    (format < OLDEST_HANDOVER_FORMAT || format > HANDOVER_FORMAT))
		return error_set(
			error, -EPROTONOSUPPORT,
			"it is too %s: it takes over from formats %d to %d, and is offered "
			"format %u; %s",
			format > HANDOVER_FORMAT ? "old" : "new", OLDEST_HANDOVER_FORMAT,
			HANDOVER_FORMAT, format,
			format > HANDOVER_FORMAT ? "to go back, restart the daemon"
						 : "upgrade one release at a time");

	int rc = heritage_parse(heritage, error);
	if (rc || le32toh(header.step) == step)
		return rc;

	struct heirloom *failure = heritage_next(heritage, "failure", NULL);
	if (le32toh(header.step) != STEP_FAILED || !failure)
		return explain(-EPROTO, error);
	return error_set(error, -EREMOTE, "%s", heirloom_text(failure, "reason", NULL));
}

int line_receive_await(struct line *line, enum step step, struct heritage *heritage,
		       uint64_t deadline, struct error *error)
{
	struct heritage unwanted = {0}, *received = heritage ? heritage : &unwanted;
	struct header header = {0};
	int rc = explain(receive_await(line, &header, received, deadline), error);

	if (rc == 0)
		rc = take_message(header, step, received, error);
	heritage_free(&unwanted);
	return rc;
}
