/*
 * An RPC connection: the framer, the envelope, batches and the replies. An input is what a client
 * sends. Where it is cut into sends follows from its bytes.
 */
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "core/control.h"
#include "rpc/server/framer.h"
#include "rpc/server/protocol.h"
#include "tests/fuzz/harness.h"
#include "tests/fuzz/json.h"

enum { MOST_SENDS = 8 };

struct conversation {
	int client_fd;
	int server_fd;
	char *replies;
	size_t reply_bytes;
	bool ended;
};

/* Byte by byte it must find what it finds at once, and that must be where jansson ends. */
static void check_framer(struct input input)
{
	const char *text = (const char *)input.at;
	struct framer at_once = {0}, slowly = {0};
	enum frame_status status = FRAME_PARTIAL;
	json_error_t syntax;

	for (size_t length = 1; status == FRAME_PARTIAL && length <= input.left; length++)
		status = framer_scan(&slowly, text, length);
	CHECK(framer_scan(&at_once, text, input.left) == status && at_once.length == slowly.length);

	json_t *json = json_loadb(text, input.left, JSON_DISABLE_EOF_CHECK, &syntax);
	if (json && status != FRAME_TOO_DEEP && !memchr(text, 0, input.left))
		CHECK(status == FRAME_WHOLE && at_once.length == (size_t)syntax.position);
	json_decref(json);
}

static void serve(void *argument)
{
	struct conversation *conversation = argument;
	struct stream stream = {0};

	uv_pipe_init(control_loop(), &stream.pipe, false);
	CHECK(uv_pipe_open(&stream.pipe, conversation->server_fd) == 0);
	rpc_converse_await(&stream);
	stream_close_await(&stream);
	conversation->ended = true;
}

static void listen_await(struct conversation *conversation)
{
	char bytes[16 * KIB];

	task_yield_await();
	for (ssize_t got; (got = recv(conversation->client_fd, bytes, sizeof(bytes), 0)) > 0;) {
		size_t before = conversation->reply_bytes;
		char *replies = realloc(conversation->replies, before + (size_t)got);

		CHECK(replies);
		memcpy(replies + before, bytes, (size_t)got);
		conversation->replies = replies;
		conversation->reply_bytes += (size_t)got;
	}
}

static void check_reply(const json_t *reply)
{
	CHECK(json_object_get(reply, "id"));
	CHECK(!json_object_get(reply, "result") != !json_object_get(reply, "error"));
}

static void check_replies(const char *text, size_t length)
{
	for (const char *end; length; length -= (size_t)(end + 1 - text), text = end + 1) {
		end = memchr(text, '\n', length);
		CHECK(end);

		json_t *line = json_loadb(text, (size_t)(end - text), JSON_ALLOW_NUL, NULL);
		if (json_array_size(line) == 0)
			check_reply(line);
		for (size_t i = 0; i < json_array_size(line); i++)
			check_reply(json_array_get(line, i));
		json_decref(line);
	}
}

static void run_await(struct input input)
{
	int ends[2];

	check_framer(input);
	CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);

	struct conversation conversation = {ends[0], ends[1]};
	CHECK(task_start(serve, &conversation) == 0);
	for (int sends = 1; input.left; sends++) {
		const struct input piece =
			input_take(&input, sends < MOST_SENDS ? *input.at % 64 + 1U : input.left);

		send(conversation.client_fd, piece.at, piece.left, MSG_NOSIGNAL);
		listen_await(&conversation);
	}
	shutdown(conversation.client_fd, SHUT_WR);
	while (!conversation.ended)
		listen_await(&conversation);
	close(conversation.client_fd);
	check_replies(conversation.replies, conversation.reply_bytes);
	free(conversation.replies);
}

static json_t *request_for(enum api_method method)
{
	json_t *request = example_call(method, false);

	json_object_update_new(request, json_pack("{ss si}", "jsonrpc", "2.0", "id", method));
	return request;
}

static void seed_await(void)
{
	static const char *const texts[] = {
		"{\"id\":\"a\\\"}\\\\\",\"method\":\"bdev_get_bdev\"} \r\n\t{\"id\":1e999}[]",
		"{\"id\":1,\"id\":2}[1,{\"method\":\"log_get_level\"}]x",
		"[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]",
	};

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		seed_text(texts[i]);
		seed_end();
	}
	for (enum api_method method = 1; method < API_METHOD_COUNT; method += 8) {
		seed_json(request_for(method));
		seed_end();
		seed_json(json_pack("[oo]", request_for(method - 1), example_call(method, false)));
		seed_end();
	}
}

FUZZ_TARGET(rpc_stream, run_await, seed_await, .max_bytes = 8 * KIB, .brief_runs = 5000,
	    .mutate = fuzz_mutate_json)
