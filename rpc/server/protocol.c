#include "rpc/server/protocol.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "rpc/methods/lifecycle.h"
#include "rpc/methods/upgrade.h"
#include "rpc/server/framer.h"

enum { BATCH_MAX_CALLS = 65536 };

static int append_json(const char *text, size_t length, void *stream)
{
	stream_append(stream, text, length);
	return 0;
}

/* Takes the reference. NULL stands for a reply that there was no memory for. */
static void append_reply(struct stream *stream, json_t *reply)
{
	static const char no_memory[] =
		"{\"jsonrpc\":\"2.0\",\"id\":null,\"error\":{\"code\":-32603,"
		"\"message\":\"Internal error: the daemon is out of memory\"}}";

	if (!reply || json_dump_callback(reply, append_json, stream, JSON_COMPACT))
		stream_append(stream, no_memory, strlen(no_memory));
	json_decref(reply);
}

static void end_line(struct stream *stream)
{
	stream_append(stream, "\n", 1);
	stream_flush(stream);
}

static json_t *error_reply(json_t *id, int code, const char *message)
{
	return json_pack("{ss sO? s{si so}}", "jsonrpc", "2.0", "id", id, "error", "code", code,
			 "message", rpc_encode_text(message));
}

void rpc_refuse(struct stream *stream, int code, const char *format, ...)
{
	struct error error;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(error.text, sizeof(error.text), format, arguments);
	va_end(arguments);
	append_reply(stream, error_reply(NULL, code, error.text));
	end_line(stream);
}

static bool is_id(const json_t *id)
{
	return json_is_string(id) || json_is_number(id) || json_is_null(id);
}

static bool is_text(const json_t *json)
{
	return json_is_string(json) && strlen(json_string_value(json)) == json_string_length(json);
}

/* What is wrong with the request's envelope, or NULL. */
static const char *find_flaw(const json_t *request)
{
	const json_t *version = json_object_get(request, "jsonrpc");
	const json_t *id = json_object_get(request, "id");

	if (!json_is_object(request))
		return "Invalid request: a request is an object with \"method\" and \"id\"";
	if (version && !(is_text(version) && strcmp(json_string_value(version), "2.0") == 0))
		return "Invalid request: \"jsonrpc\" must be \"2.0\"";
	if (id && !is_id(id))
		return "Invalid request: \"id\" must be a string or a number";
	if (!is_text(json_object_get(request, "method")))
		return "Invalid request: \"method\" must be the name of a method";
	return NULL;
}

/* Returns false for a notification, which gets no reply. */
static bool answer_await(const json_t *request, json_t **reply)
{
	const char *name = json_string_value(json_object_get(request, "method"));
	json_t *id = json_object_get(request, "id");
	const char *flaw = find_flaw(request);
	enum api_method method;
	json_t *result = NULL;
	struct error error;

	if (flaw) {
		*reply = error_reply(is_id(id) ? id : NULL, RPC_INVALID_REQUEST, flaw);
		return true;
	}

	int code = rpc_method_find(name, &method, &error);
	if (code == 0)
		code = lifecycle_call_await(method, json_object_get(request, "params"), &result,
					    &error);
	if (!id)
		json_decref(result);
	else if (code)
		*reply = error_reply(id, code, error.text);
	else
		*reply = json_pack("{ss sO so}", "jsonrpc", "2.0", "id", id, "result", result);
	return id != NULL;
}

/* Between two calls, so that a long run of them holds up no host and no other client. */
static void give_way_await(struct stream *stream)
{
	stream_room_await(stream);
	task_yield_await();
}

static void answer_batch_await(struct stream *stream, const json_t *batch)
{
	size_t count = json_array_size(batch);
	bool any_reply = false;
	json_t *reply;

	if (count == 0 || count > BATCH_MAX_CALLS) {
		rpc_refuse(stream, RPC_INVALID_REQUEST,
			   "Invalid request: a batch holds 1 to %d calls, not %zu", BATCH_MAX_CALLS,
			   count);
		return;
	}
	for (size_t i = 0; i < count; i++) {
		give_way_await(stream);
		if (!answer_await(json_array_get(batch, i), &reply))
			continue;
		stream_append(stream, any_reply ? "," : "[", 1);
		append_reply(stream, reply);
		any_reply = true;
	}
	if (any_reply) {
		stream_append(stream, "]", 1);
		end_line(stream);
	}
}

enum outcome {
	ANSWERED,
	UNREADABLE, /* the next request cannot be trusted to start where this one seemed to end */
	LEFT_TO_SUCCESSOR,
};

/* A query that is still waiting at the end of an upgrade is made again by the successor. */
static enum outcome answer_alone_await(struct stream *stream, const json_t *request, bool is_query)
{
	json_t *reply = NULL;

	stream->querying = is_query;
	bool has_reply = answer_await(request, &reply);
	stream->querying = false;
	if (is_query && gate_has_handed_over()) {
		json_decref(reply);
		return LEFT_TO_SUCCESSOR;
	}
	if (has_reply) {
		append_reply(stream, reply);
		end_line(stream);
	}
	return ANSWERED;
}

static enum outcome answer_message_await(struct stream *stream, const json_t *message)
{
	const char *method = json_string_value(json_object_get(message, "method"));
	enum outcome outcome = ANSWERED;

	if (!gate_enter_await(method))
		return LEFT_TO_SUCCESSOR;
	if (json_is_array(message))
		answer_batch_await(stream, message);
	else
		outcome = answer_alone_await(stream, message, gate_is_query(method));
	gate_leave(method);
	return outcome;
}

static enum outcome answer_text_await(struct stream *stream, const char *text, size_t length)
{
	json_error_t syntax;
	json_t *message =
		json_loadb(text, length, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &syntax);

	if (!message) {
		rpc_refuse(stream, RPC_PARSE_ERROR, "Parse error: line %d, column %d: %s",
			   syntax.line, syntax.column, syntax.text);
		return json_error_code(&syntax) == json_error_numeric_overflow ||
				       json_error_code(&syntax) == json_error_duplicate_key
			       ? ANSWERED
			       : UNREADABLE;
	}

	enum outcome outcome = answer_message_await(stream, message);
	json_decref(message);
	return outcome;
}

static void refuse_frame(struct stream *stream, const struct framer *framer,
			 enum frame_status status)
{
	if (status == FRAME_TOO_LONG)
		rpc_refuse(stream, RPC_INVALID_REQUEST,
			   "Invalid request: it is longer than the limit of %zu MiB; split it",
			   RPC_REQUEST_MAX_BYTES / MIB);
	else if (status == FRAME_TOO_DEEP)
		rpc_refuse(stream, RPC_INVALID_REQUEST,
			   "Invalid request: it is nested deeper than the limit of %d",
			   RPC_REQUEST_MAX_DEPTH);
	else if (status == FRAME_NOT_JSON)
		rpc_refuse(stream, RPC_PARSE_ERROR, "Parse error: a request starts with { or [");
	else if (framer->depth)
		rpc_refuse(stream, RPC_PARSE_ERROR, "Parse error: the request is cut short");
}

bool rpc_converse_await(struct stream *stream)
{
	const struct bytes *input = &stream->input;
	enum frame_status status = FRAME_PARTIAL;
	enum outcome outcome = ANSWERED;
	struct framer framer = {0};

	do {
		size_t used = 0;

		while (used < input->length &&
		       (status = framer_scan(&framer, input->data + used, input->length - used)) ==
			       FRAME_WHOLE &&
		       (outcome = answer_text_await(stream, input->data + used, framer.length)) ==
			       ANSWERED) {
			used += framer.length;
			framer = (struct framer){0};
			status = FRAME_PARTIAL;
			give_way_await(stream);
		}
		stream_consume(stream, used);
	} while (status == FRAME_PARTIAL && !gate_has_handed_over() && stream_read_await(stream));
	if (outcome == LEFT_TO_SUCCESSOR || (status == FRAME_PARTIAL && gate_has_handed_over()))
		return true;
	if (outcome == ANSWERED)
		refuse_frame(stream, &framer, status);
	return false;
}
