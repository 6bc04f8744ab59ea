#include "transports/tcp/zero_copy.h"

#include <netinet/in.h>
#include <string.h>
#include <time.h>

#include <linux/errqueue.h>

#include "core/buffer.h"

void zero_copy_init(struct zero_copy *sends, int fd, uint32_t threshold)
{
	*sends = (struct zero_copy){0};
	TAILQ_INIT(&sends->unreleased);
	/* Without the option, the kernel would ignore the flag and never report. */
	if (threshold && setsockopt(fd, SOL_SOCKET, SO_ZEROCOPY, &(int){1}, sizeof(int)) == 0)
		sends->threshold = threshold;
}

struct parcel *parcel_create(unsigned int most_buffers, size_t framing_bytes)
{
	size_t own_bytes = sizeof(struct parcel) + most_buffers * sizeof(void *);
	struct parcel *parcel = buffer_take(own_bytes + framing_bytes);

	if (parcel)
		*parcel = (struct parcel){.framing = (uint8_t *)parcel + own_bytes};
	return parcel;
}

static void dispose(struct parcel *parcel, void (*of_buffer)(void *))
{
	for (unsigned int i = 0; i < parcel->buffer_count; i++)
		of_buffer(parcel->buffers[i]);
	of_buffer(parcel);
}

void parcel_destroy(struct parcel *parcel)
{
	dispose(parcel, buffer_release);
}

void zero_copy_sent(struct zero_copy *sends, struct parcel *parcel)
{
	parcel->number = sends->next_number++;
	TAILQ_INSERT_TAIL(&sends->unreleased, parcel, link);
}

void zero_copy_release(struct zero_copy *sends, uint32_t first, uint32_t last)
{
	struct parcel *parcel, *next;

	TAILQ_FOREACH_SAFE(parcel, &sends->unreleased, link, next) {
		uint32_t number = parcel->number;

		if (number - first <= last - first) {
			TAILQ_REMOVE(&sends->unreleased, parcel, link);
			parcel_destroy(parcel);
		}
		if (number == last)
			break;
	}
}

void zero_copy_collect(struct zero_copy *sends, int fd)
{
	struct sock_extended_err report;
	_Alignas(struct cmsghdr) char
		control[CMSG_SPACE(sizeof(report) + sizeof(struct sockaddr_in6))];

	/* A predecessor's sends are reported too, and have no parcel. */
	while (sends->threshold) {
		struct msghdr message = {.msg_control = control, .msg_controllen = sizeof(control)};

		if (recvmsg(fd, &message, MSG_ERRQUEUE) < 0 || !CMSG_FIRSTHDR(&message))
			return;
		memcpy(&report, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof(report));
		if (report.ee_origin == SO_EE_ORIGIN_ZEROCOPY)
			zero_copy_release(sends, report.ee_info, report.ee_data);
	}
}

void zero_copy_abandon(struct zero_copy *sends)
{
	struct parcel *parcel;

	TAILQ_FOREACH(parcel, &sends->unreleased, link)
		dispose(parcel, buffer_forsake);
	TAILQ_INIT(&sends->unreleased);
}
