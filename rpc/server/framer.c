#include "rpc/server/framer.h"

static enum frame_status scan_byte(struct framer *framer, char byte)
{
	if (framer->in_string) {
		framer->in_string = framer->escaped || byte != '"';
		framer->escaped = !framer->escaped && byte == '\\';
		return FRAME_PARTIAL;
	}
	if (byte == '{' || byte == '[')
		return ++framer->depth > RPC_REQUEST_MAX_DEPTH ? FRAME_TOO_DEEP : FRAME_PARTIAL;
	if (byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n')
		return FRAME_PARTIAL;
	if (framer->depth == 0)
		return FRAME_NOT_JSON;
	if (byte == '}' || byte == ']')
		return --framer->depth ? FRAME_PARTIAL : FRAME_WHOLE;
	framer->in_string = byte == '"';
	return FRAME_PARTIAL;
}

enum frame_status framer_scan(struct framer *framer, const char *text, size_t length)
{
	enum frame_status status = FRAME_PARTIAL;

	while (status == FRAME_PARTIAL && framer->length < length) {
		if (framer->length == RPC_REQUEST_MAX_BYTES)
			return FRAME_TOO_LONG;
		status = scan_byte(framer, text[framer->length++]);
	}
	return status;
}
