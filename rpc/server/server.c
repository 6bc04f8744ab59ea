#include "rpc/server/server.h"

#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "core/acceptor.h"
#include "core/control.h"
#include "core/log.h"
#include "rpc/methods/call.h"
#include "rpc/server/protocol.h"

enum { CLIENTS_MAX = 256, LEAVING_MS = 1000 };

struct client {
	LIST_ENTRY(client) link;
	struct task *task;
	struct stream stream;
	int fd;
	bool awaits_successor;
};

struct arrival {
	int fd;
	struct iovec input;
};

static struct acceptor listener;
static bool listening;
static LIST_HEAD(, client) clients;
static unsigned int client_count;
static struct event client_left;

/* Not so for a client that has only finished sending. */
static bool has_hung_up(const struct client *client)
{
	struct pollfd state = {.fd = client->fd};

	return poll(&state, 1, 0) > 0 && (state.revents & POLLHUP);
}

/* Calls go on when their client has gone, but one that merely waits must not keep others out. */
static bool make_room_await(void)
{
	uint64_t deadline = ticks_after_ms(LEAVING_MS);
	struct client *client;
	bool any_leaving = false;

	if (client_count < CLIENTS_MAX)
		return true;
	LIST_FOREACH(client, &clients, link)
		if (!client->stream.reading && has_hung_up(client))
			any_leaving |= task_cancel_wait(client->task);
	while (any_leaving && client_count == CLIENTS_MAX)
		any_leaving = event_until_await(&client_left, deadline) == 0;
	return client_count < CLIENTS_MAX;
}

static void converse_await(struct client *client)
{
	LIST_INSERT_HEAD(&clients, client, link);
	client_count++;

	bool goes_on = rpc_converse_await(&client->stream);
	stream_drain_await(&client->stream);
	while ((client->awaits_successor = goes_on)) {
		event_signal(&client_left);
		event_await(&(struct event){0});
	}
	LIST_REMOVE(client, link);
	client_count--;
	event_signal(&client_left);
}

static void serve_client(void *argument)
{
	const struct arrival *arrival = argument;
	struct client client = {.task = task_current(), .fd = arrival->fd};

	uv_pipe_init(control_loop(), &client.stream.pipe, false);
	if ((arrival->input.iov_len &&
	     !stream_add_input(&client.stream, arrival->input.iov_base, arrival->input.iov_len)) ||
	    uv_pipe_open(&client.stream.pipe, client.fd))
		close(client.fd);
	else if (make_room_await())
		converse_await(&client);
	else
		rpc_refuse(&client.stream, RPC_INTERNAL_ERROR,
			   "Internal error: %d RPC connections are open, which is the limit; close "
			   "some",
			   CLIENTS_MAX);
	stream_close_await(&client.stream);
}

static void welcome(struct arrival arrival)
{
	if (task_start(serve_client, &arrival)) {
		log_error("an RPC client is refused: memory has run out");
		close(arrival.fd);
	}
}

static void accept_client(struct acceptor *acceptor, int fd, const struct sockaddr_storage *peer)
{
	welcome((struct arrival){fd});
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

int rpc_server_socket(void)
{
	return listener.watch.fd;
}

static bool all_await_successor(void)
{
	const struct client *client;
	bool all = true;

	LIST_FOREACH(client, &clients, link) {
		if (client->stream.reading || client->stream.querying)
			task_cancel_wait(client->task);
		all &= client->awaits_successor;
	}
	return all;
}

void rpc_server_bequeath_await(struct heritage *heritage, uint64_t deadline)
{
	const struct client *client;

	while (!all_await_successor() && event_until_await(&client_left, deadline) == 0)
		continue;
	LIST_FOREACH(client, &clients, link) {
		if (!client->awaits_successor)
			continue;

		struct heirloom *heirloom = heritage_add(heritage, "client", "");
		heirloom_descriptor(heirloom, "socket", client->fd);
		heirloom_bytes(
			heirloom, "input",
			(struct iovec){client->stream.input.data, client->stream.input.length});
	}
}

void rpc_server_inherit(struct heritage *heritage)
{
	for (struct heirloom *each = NULL; (each = heritage_next(heritage, "client", each));)
		welcome((struct arrival){heirloom_descriptor(each, "socket", -1),
					 heirloom_bytes(each, "input", (struct iovec){0})});
}
