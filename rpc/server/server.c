#include "rpc/server/server.h"

#include <string.h>
#include <unistd.h>

#include "core/acceptor.h"
#include "core/control.h"
#include "core/log.h"
#include "rpc/methods/lifecycle.h"
#include "rpc/server/protocol.h"

enum { CLIENTS_MAX = 256 };

static struct acceptor listener;
static bool listening;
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

static void accept_client(struct acceptor *acceptor, int fd, const struct sockaddr_storage *peer)
{
	if (task_start(serve_client, &fd)) {
		log_error("an RPC client is refused: memory has run out");
		close(fd);
	}
}

int rpc_server_start(int fd, struct error *error)
{
	listener.accepted = accept_client;

	int rc = acceptor_start(&listener, fd);

	listening = rc == 0;
	return rc ? error_set(error, rc, "cannot wait for RPC clients: %s", strerror(-rc)) : 0;
}

void rpc_server_stop(void)
{
	if (listening)
		acceptor_stop(&listener);
}
