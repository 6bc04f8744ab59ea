/* Sends and receives on a stream that does not block, for NVMe/TCP's two sides and for iSCSI. */
#pragma once

#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "core/util.h"

/* Reads beyond this wait for the next turn, so that one connection cannot starve the others. */
enum { SOCKET_SEND_BUDGET = 1 * MIB };

/* After a call that has failed: whether it only needs to be made again later. */
static inline bool socket_is_busy(void)
{
	return errno == EAGAIN || errno == EINTR;
}

/* Whether this result of a receive means that no more will ever come. */
static inline bool socket_has_ended(ssize_t received)
{
	return received == 0 || (received < 0 && !socket_is_busy());
}

/* Bytes that follow the last piece in memory lengthen it. There must be room for one more. */
static inline void socket_add_piece(struct iovec *pieces, unsigned int *count, void *base,
				    size_t bytes)
{
	struct iovec *next = &pieces[*count];

	if (*count && (uint8_t *)next[-1].iov_base + next[-1].iov_len == base)
		next[-1].iov_len += bytes;
	else
		pieces[(*count)++] = (struct iovec){base, bytes};
}

/* From a call's result: how much the socket has taken, perhaps nothing, or why it is broken. */
static inline ssize_t socket_taken(ssize_t sent)
{
	return sent >= 0 ? sent : socket_is_busy() ? 0 : -errno;
}

/* Returns as socket_taken(). */
static inline ssize_t socket_send(int fd, struct iovec *pieces, size_t count, int flags)
{
	const struct msghdr message = {.msg_iov = pieces, .msg_iovlen = count};

	return socket_taken(
		count == 1 ? send(fd, pieces->iov_base, pieces->iov_len, MSG_NOSIGNAL | flags)
			   : sendmsg(fd, &message, MSG_NOSIGNAL | flags));
}

/* What is still unsent is then dropped, and the port is free at once. */
static inline void socket_reset_on_close(int fd)
{
	setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){true, 0}, sizeof(struct linger));
}

/* As recv(), which ThreadSanitizer takes to write to its buffer despite MSG_TRUNC. */
static inline ssize_t socket_discard(int fd, size_t bytes)
{
	return syscall(SYS_recvfrom, fd, NULL, bytes, MSG_TRUNC, NULL, NULL);
}
