#include "rpc/server/stream.h"

#include <stdlib.h>
#include <string.h>

/* The backlog lets a client write many requests before it reads the first reply. */
enum { READ_BYTES = 16 * KIB, BACKLOG_BYTES = 8 * MIB };

static bool make_room(struct bytes *bytes, size_t more)
{
	if (bytes->capacity - bytes->length >= more)
		return true;

	size_t capacity = MAX(2 * bytes->length, bytes->length + more);
	char *data = realloc(bytes->data, capacity);
	if (!data)
		return false;
	bytes->data = data;
	bytes->capacity = capacity;
	return true;
}

static void clear(struct bytes *bytes)
{
	free(bytes->data);
	*bytes = (struct bytes){0};
}

static void offer_room(uv_handle_t *handle, size_t suggested, uv_buf_t *room)
{
	struct bytes *input = &CONTAINER_OF(handle, struct stream, pipe)->input;

	*room = (uv_buf_t){0};
	if (make_room(input, READ_BYTES))
		*room = (uv_buf_t){input->data + input->length, input->capacity - input->length};
}

static void on_read(uv_stream_t *handle, ssize_t length, const uv_buf_t *room)
{
	struct stream *stream = CONTAINER_OF(handle, struct stream, pipe);

	if (length == 0)
		return;
	if (length < 0)
		stream->input_ended = true;
	else
		stream->input.length += (size_t)length;
	uv_read_stop(handle);
	stream->reading = false;
	event_signal(&stream->progress);
}

static bool progress_await(struct stream *stream)
{
	return event_until_await(&stream->progress, TICKS_NEVER) == 0;
}

bool stream_add_input(struct stream *stream, const void *bytes, size_t count)
{
	struct bytes *input = &stream->input;

	if (!make_room(input, count + 1))
		return false;
	memcpy(input->data + input->length, bytes, count);
	input->length += count;
	return true;
}

void stream_consume(struct stream *stream, size_t used)
{
	struct bytes *input = &stream->input;

	input->length -= used;
	if (input->length == 0)
		clear(input);
	else if (used)
		memmove(input->data, input->data + used, input->length);
}

bool stream_read_await(struct stream *stream)
{
	if (stream->input_ended || uv_read_start((uv_stream_t *)&stream->pipe, offer_room, on_read))
		return false;
	for (stream->reading = true; stream->reading;) {
		if (!progress_await(stream)) {
			uv_read_stop((uv_stream_t *)&stream->pipe);
			return stream->reading = false;
		}
	}
	return !stream->input_ended;
}

static void end_output(struct stream *stream)
{
	uv_os_fd_t fd;

	/* A client that is still there must not wait for a reply that has been dropped. */
	if (uv_fileno((uv_handle_t *)&stream->pipe, &fd) == 0)
		shutdown(fd, SHUT_WR);
	stream->output_ended = true;
	clear(&stream->unsent);
}

void stream_append(struct stream *stream, const char *text, size_t length)
{
	struct bytes *unsent = &stream->unsent;

	if (!stream->output_ended && !make_room(unsent, length))
		end_output(stream);
	if (stream->output_ended || length == 0)
		return;
	memcpy(unsent->data + unsent->length, text, length);
	unsent->length += length;
}

static void on_written(uv_write_t *write, int status)
{
	struct stream *stream = CONTAINER_OF(write, struct stream, write);

	clear(&stream->sending);
	if (status)
		end_output(stream);
	stream_flush(stream);
	event_signal(&stream->progress);
}

void stream_flush(struct stream *stream)
{
	if (stream->sending.length || !stream->unsent.length)
		return;
	stream->sending = stream->unsent;
	stream->unsent = (struct bytes){0};

	const uv_buf_t all = {stream->sending.data, stream->sending.length};
	if (uv_write(&stream->write, (uv_stream_t *)&stream->pipe, &all, 1, on_written)) {
		clear(&stream->sending);
		end_output(stream);
	}
}

static void backlog_await(struct stream *stream, size_t limit)
{
	while (stream->unsent.length + stream->sending.length > limit) {
		stream_flush(stream);
		if (!stream->sending.length || !progress_await(stream))
			break;
	}
}

void stream_room_await(struct stream *stream)
{
	backlog_await(stream, BACKLOG_BYTES);
}

void stream_drain_await(struct stream *stream)
{
	backlog_await(stream, 0);
}

static void on_closed(uv_handle_t *handle)
{
	struct stream *stream = CONTAINER_OF(handle, struct stream, pipe);

	stream->closed = true;
	event_signal(&stream->progress);
}

void stream_close_await(struct stream *stream)
{
	stream_drain_await(stream);
	uv_close((uv_handle_t *)&stream->pipe, on_closed);
	while (!stream->closed)
		event_await(&stream->progress);
	clear(&stream->input);
	clear(&stream->unsent);
}
