#include "transports/vhost/message.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union rights {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(VHOST_REGIONS_MAX * sizeof(int))];
};

/* The room is exact, so the kernel drops any descriptor beyond it. */
static int receive_part(int fd, struct vhost_message *message, void *to, size_t bytes)
{
	size_t room = (VHOST_REGIONS_MAX - message->fd_count) * sizeof(int);
	union rights rights;
	struct msghdr packet = {.msg_iov = &(struct iovec){to, bytes},
				.msg_iovlen = 1,
				.msg_control = &rights,
				.msg_controllen = CMSG_LEN(room)};
	ssize_t count = recvmsg(fd, &packet, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);

	if (count <= 0)
		return count == 0 || errno == ECONNRESET ? -EPIPE : -errno;
	if (CMSG_FIRSTHDR(&packet) && rights.header.cmsg_type == SCM_RIGHTS) {
		size_t length = rights.header.cmsg_len - CMSG_LEN(0);

		memcpy(message->fds + message->fd_count, CMSG_DATA(&rights.header), length);
		message->fd_count += (unsigned int)(length / sizeof(int));
	}
	message->received += (size_t)count;
	return packet.msg_flags & MSG_CTRUNC ? -EMFILE : 0;
}

int vhost_message_receive(int fd, struct vhost_message *message)
{
	const size_t head = sizeof(message->header);
	int rc = 0;

	while (rc == 0 && message->received < head)
		rc = receive_part(fd, message, (char *)&message->header + message->received,
				  head - message->received);
	if (rc == 0 && message->header.size > sizeof(message->payload))
		return -EMSGSIZE;
	while (rc == 0 && message->received < head + message->header.size)
		rc = receive_part(fd, message, (char *)&message->payload + message->received - head,
				  head + message->header.size - message->received);
	return rc;
}

int vhost_message_send(int fd, const struct vhost_message *message)
{
	size_t fd_bytes = message->fd_count * sizeof(int);
	union rights rights = {.header = {.cmsg_len = CMSG_LEN(fd_bytes),
					  .cmsg_level = SOL_SOCKET,
					  .cmsg_type = SCM_RIGHTS}};
	struct iovec parts[] = {{(void *)&message->header, sizeof(message->header)},
				{(void *)&message->payload, message->header.size}};
	const struct msghdr packet = {.msg_iov = parts,
				      .msg_iovlen = ARRAY_SIZE(parts),
				      .msg_control = &rights,
				      .msg_controllen = fd_bytes ? CMSG_SPACE(fd_bytes) : 0};

	memcpy(CMSG_DATA(&rights.header), message->fds, fd_bytes);

	ssize_t count = sendmsg(fd, &packet, MSG_DONTWAIT | MSG_NOSIGNAL);
	if (count < 0)
		return -errno;
	return (size_t)count == parts[0].iov_len + parts[1].iov_len ? 0 : -EAGAIN;
}

void vhost_message_close_fds(struct vhost_message *message)
{
	while (message->fd_count)
		close(message->fds[--message->fd_count]);
}
