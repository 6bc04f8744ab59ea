/* A client's socket, as a task reads and writes it. Waits end when the daemon stops. */
#pragma once

#include <uv.h>

#include "core/task.h"

struct bytes {
	char *data;
	size_t length;
	size_t capacity;
};

struct stream {
	uv_pipe_t pipe;
	uv_write_t write;
	struct event progress;
	struct bytes input;
	struct bytes unsent;
	struct bytes sending;
	bool reading;
	bool querying;
	bool input_ended;
	bool output_ended; /* what is appended from now on is dropped */
	bool closed;
};

/* Adds to the input. False at its end, or if the wait is cancelled. */
bool stream_read_await(struct stream *stream);
/* Drops bytes from its front. */
void stream_consume(struct stream *stream, size_t used);
/* Adds what another process has read. False if memory is out. */
bool stream_add_input(struct stream *stream, const void *bytes, size_t count);

void stream_append(struct stream *stream, const char *text, size_t length);
/* Starts to send what was appended. */
void stream_flush(struct stream *stream);
/* Returns at once unless the client has left much unread. */
void stream_room_await(struct stream *stream);
/* Returns when all is sent, or cannot be. */
void stream_drain_await(struct stream *stream);

/* Sends what is left, then frees all but the struct. */
void stream_close_await(struct stream *stream);
