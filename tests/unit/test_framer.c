#include "tests/unit/harness.h"

#include <jansson.h>
#include <string.h>

#include "rpc/server/framer.h"

enum { FRAMES = 8, STREAM_BYTES = 256 * KIB };

struct stream {
	char text[STREAM_BYTES];
	size_t length;
	size_t ends[FRAMES];
};

/* Made of the characters that could mislead a framer. */
static const char *random_text(struct random *random, char text[8])
{
	static const char alphabet[] = "\"\"\\\\{}[] \n\001a";
	size_t length = random_below(random, 8);

	for (size_t i = 0; i < length; i++)
		text[i] = alphabet[random_below(random, sizeof(alphabet) - 1)];
	text[length] = '\0';
	return text;
}

static json_t *random_value(struct random *random, unsigned int depth)
{
	uint64_t kind = depth == 0 ? random_below(random, 2) : random_below(random, 5);
	char text[8];

	if (kind >= 2 || depth == 4)
		return kind == 2 ? json_integer(-12) : json_string(random_text(random, text));

	json_t *value = kind ? json_array() : json_object();
	for (uint64_t members = random_below(random, 5); members; members--) {
		json_t *member = random_value(random, depth + 1);

		if (kind)
			json_array_append_new(value, member);
		else
			json_object_set_new(value, random_text(random, text), member);
	}
	return value;
}

static void write_stream(struct random *random, struct stream *stream)
{
	stream->length = 0;
	for (size_t i = 0; i < FRAMES; i++) {
		json_t *value = random_value(random, 0);

		for (uint64_t blanks = random_below(random, 3); blanks; blanks--)
			stream->text[stream->length++] = " \t\r\n"[random_below(random, 4)];
		stream->length += json_dumpb(value, stream->text + stream->length,
					     STREAM_BYTES - stream->length,
					     JSON_INDENT(random_below(random, 2)));
		assert_true(stream->length < STREAM_BYTES);
		stream->ends[i] = stream->length;
		json_decref(value);
	}
}

static void check_frames(struct random *random, const struct stream *stream, size_t longest_piece)
{
	struct framer framer = {0};
	size_t start = 0, frames = 0;

	for (size_t arrived = 0; arrived < stream->length;) {
		size_t piece = 1 + random_below(random, longest_piece);
		enum frame_status status;

		arrived = MIN(arrived + piece, stream->length);
		while ((status = framer_scan(&framer, stream->text + start, arrived - start)) ==
		       FRAME_WHOLE) {
			start += framer.length;
			assert_true(frames < FRAMES && start <= arrived);
			assert_int_equal(start, stream->ends[frames++]);
			framer = (struct framer){0};
		}
		assert_int_equal(status, FRAME_PARTIAL);
	}
	assert_int_equal(frames, FRAMES);
}

static void any_split_of_a_stream_gives_the_same_frames(void **state)
{
	static struct stream stream;
	struct random random = random_start(0);

	for (int round = 0; round < 300; round++) {
		write_stream(&random, &stream);
		for (size_t longest_piece = 1; longest_piece < STREAM_BYTES; longest_piece *= 4)
			check_frames(&random, &stream, longest_piece);
	}
}

static enum frame_status scan(const char *text, size_t length)
{
	return framer_scan(&(struct framer){0}, text, length);
}

static void only_an_object_or_an_array_starts_a_frame(void **state)
{
	static const char *const texts[] = {"GET / HTTP/1.1", " \"{}\"", "1", "}", "\n]", ",{}"};

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		assert_int_equal(scan(texts[i], strlen(texts[i])), FRAME_NOT_JSON);
	assert_int_equal(scan("", 1), FRAME_NOT_JSON);
}

static void nesting_is_limited_exactly(void **state)
{
	char text[2 * RPC_REQUEST_MAX_DEPTH];

	memset(text, '[', RPC_REQUEST_MAX_DEPTH);
	memset(text + RPC_REQUEST_MAX_DEPTH, ']', RPC_REQUEST_MAX_DEPTH);
	assert_int_equal(scan(text, sizeof(text)), FRAME_WHOLE);
	text[RPC_REQUEST_MAX_DEPTH] = '{';
	assert_int_equal(scan(text, sizeof(text)), FRAME_TOO_DEEP);
}

static void length_is_limited_exactly_and_includes_leading_blanks(void **state)
{
	static char text[RPC_REQUEST_MAX_BYTES + 1];

	memset(text, ' ', sizeof(text));
	text[sizeof(text) - 2] = '{';
	text[sizeof(text) - 1] = '}';
	assert_int_equal(scan(text + 1, sizeof(text) - 1), FRAME_WHOLE);
	assert_int_equal(scan(text, sizeof(text)), FRAME_TOO_LONG);
}

SUITE(framer, NEEDS_NOTHING, cmocka_unit_test(any_split_of_a_stream_gives_the_same_frames),
      cmocka_unit_test(only_an_object_or_an_array_starts_a_frame),
      cmocka_unit_test(nesting_is_limited_exactly),
      cmocka_unit_test(length_is_limited_exactly_and_includes_leading_blanks))
