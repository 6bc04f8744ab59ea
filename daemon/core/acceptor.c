#include "core/acceptor.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "core/log.h"

enum { ACCEPTS_PER_TURN = 16, PAUSE_MS = 100 };

/* A connection can be refused only by accepting it, which takes a descriptor. */
static int spare_fd = -1;
static LIST_HEAD(, acceptor) acceptors;
static bool suspended;

static void keep_spare(void)
{
	if (spare_fd < 0)
		spare_fd = open("/", O_PATH | O_CLOEXEC);
}

static bool refuse_one(int listener)
{
	if (spare_fd >= 0)
		close(spare_fd);
	spare_fd = -1;

	int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	bool queue_moves = fd >= 0 || errno == EAGAIN;

	if (fd >= 0) {
		log_error("a connection is refused: descriptors have run out; raise ulimit -n");
		close(fd);
	}
	keep_spare();
	return queue_moves;
}

static void handle_failure(struct acceptor *acceptor, int code)
{
	if (code == EAGAIN || code == ECONNABORTED || code == EINTR)
		return;
	if ((code == EMFILE || code == ENFILE) && refuse_one(acceptor->watch.fd))
		return;
	log_error("cannot accept connections for now: %s", strerror(code));
	watch_change(&acceptor->watch, 0);
	timer_arm(&acceptor->pause, ticks_after_ms(PAUSE_MS));
}

static void accept_some(struct watch *watch, uint32_t events)
{
	struct acceptor *acceptor = CONTAINER_OF(watch, struct acceptor, watch);

	for (int i = 0; i < ACCEPTS_PER_TURN && !suspended; i++) {
		struct sockaddr_storage peer = {0};
		int fd = accept4(watch->fd, (struct sockaddr *)&peer, &(socklen_t){sizeof(peer)},
				 SOCK_NONBLOCK | SOCK_CLOEXEC);

		if (fd < 0) {
			handle_failure(acceptor, errno);
			return;
		}
		acceptor->accepted(acceptor, fd, &peer);
	}
}

static void end_pause(struct timer *pause)
{
	watch_change(&CONTAINER_OF(pause, struct acceptor, pause)->watch, suspended ? 0 : EPOLLIN);
}

void acceptors_suspend(bool suspend)
{
	struct acceptor *acceptor;

	suspended = suspend;
	LIST_FOREACH(acceptor, &acceptors, link)
		end_pause(&acceptor->pause);
}

int acceptor_start(struct acceptor *acceptor, int fd)
{
	assert(on_control_thread());
	keep_spare();
	acceptor->watch = (struct watch){accept_some, fd};
	acceptor->pause = (struct timer){.expired = end_pause};

	int rc = watch_start(&acceptor->watch, suspended ? 0 : EPOLLIN);
	if (rc)
		close(fd);
	else
		LIST_INSERT_HEAD(&acceptors, acceptor, link);
	return rc;
}

void acceptor_stop(struct acceptor *acceptor)
{
	LIST_REMOVE(acceptor, link);
	timer_cancel(&acceptor->pause);
	watch_stop(&acceptor->watch);
	close(acceptor->watch.fd);
}
