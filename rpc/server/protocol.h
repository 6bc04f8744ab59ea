/* JSON-RPC 2.0 with one client. Its requests run one at a time, in order. */
#pragma once

#include "rpc/server/stream.h"

/*
 * Returns when the client has no more to say, or says something that cannot be followed. Or it
 * returns true, and the stream's input is left for the daemon's successor to answer.
 */
bool rpc_converse_await(struct stream *stream);

/* Sends an error that answers no request in particular. */
void rpc_refuse(struct stream *stream, int code, const char *format, ...) PRINTF_LIKE(3);
