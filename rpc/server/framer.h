/* Finds where each request ends in a stream of JSON, so that only whole ones are parsed. */
#pragma once

#include "core/util.h"

enum { RPC_REQUEST_MAX_BYTES = 8 * MIB, RPC_REQUEST_MAX_DEPTH = 32 };

enum frame_status { FRAME_PARTIAL, FRAME_WHOLE, FRAME_NOT_JSON, FRAME_TOO_LONG, FRAME_TOO_DEEP };

/* Zeroed for each request. */
struct framer {
	size_t length; /* scanned so far, with any white space in front */
	unsigned int depth;
	bool in_string;
	bool escaped;
};

/* `text` starts where the request does. Call again with more of it after FRAME_PARTIAL. */
enum frame_status framer_scan(struct framer *framer, const char *text, size_t length);
