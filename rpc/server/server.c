#include "rpc/server/server.h"

#include <sys/socket.h>
#include <unistd.h>

#include "core/control.h"
#include "core/log.h"
#include "rpc/methods/lifecycle.h"
#include "rpc/server/protocol.h"

enum { CLIENTS_MAX = 256, RETRY_MS = 100 };

static struct watch listener;
static struct timer retry;
static unsigned int client_count;

static void serve_client(void *argument)
{
	struct stream stream = {0};
	int fd = *(const int *)argument;

	uv_pipe_init(control_loop(), &stream.pipe, false);
	if (uv_pipe_open(&stream.pipe, fd)) {
		close(fd);
	} else if (client_count == CLIENTS_MAX) {
		rpc_refuse(&stream, RPC_INTERNAL_ERROR,
			   "Internal error: %d RPC connections are open, which is the limit; close "
			   "some",
			   CLIENTS_MAX);
	} else {
		client_count++;
		rpc_converse_await(&stream);
		client_count--;
	}
	stream_close_await(&stream);
}

static void listen_again(struct timer *timer)
{
	watch_change(&listener, EPOLLIN);
}

static void accept_client(struct watch *watch, uint32_t events)
{
	int fd = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC);

	if (fd >= 0 && task_start(serve_client, &fd)) {
		log_warning("an RPC client is refused: the daemon is out of memory");
		close(fd);
	} else if (fd < 0 && errno != EAGAIN) {
		log_warning("an RPC client must wait: %m");
		watch_change(watch, 0);
		timer_arm(&retry, ticks_after_ms(RETRY_MS));
	}
}

int rpc_server_start(int fd, struct error *error)
{
	listener = (struct watch){accept_client, fd};
	retry.expired = listen_again;

	int rc = watch_start(&listener, EPOLLIN);
	if (rc) {
		close(fd);
		listener.ready = NULL;
		return error_set(error, rc, "cannot wait for RPC clients: %s", uv_strerror(rc));
	}
	return 0;
}

void rpc_server_stop(void)
{
	if (!listener.ready)
		return;
	timer_cancel(&retry);
	watch_stop(&listener);
	close(listener.fd);
}
