/* The body of a message from a daemon to its successor. An input is that body. */
#include <stdlib.h>

#include "bdev/reservation.h"
#include "tests/fuzz/harness.h"

struct sample {
	struct reservations table;
	const char *text;
	struct iovec bytes;
	uint16_t number;
};

static void pass(struct sample *sample, struct heirloom *heirloom)
{
	reservations_pass(&sample->table, heirloom);
	sample->text = heirloom_text(heirloom, "text", sample->text);
	sample->bytes = heirloom_bytes(heirloom, "bytes", sample->bytes);
	HEIRLOOM_PASS(heirloom, "number", sample->number);
}

static int receive(struct heritage *heritage, const void *bytes, size_t count)
{
	struct error error;

	*heritage = (struct heritage){.bytes = malloc(count), .length = count};
	CHECK(heritage->bytes);
	memcpy(heritage->bytes, bytes, count);
	return heritage_parse(heritage, &error);
}

static void check_passed_on(struct sample *sample)
{
	struct heritage sent = {0}, received;
	struct sample copy = {0};
	struct error error;

	pass(sample, heritage_add(&sent, "sample", "name"));
	CHECK_OK(heritage_finish(&sent, &error), &error);
	CHECK(receive(&received, sent.bytes, sent.length) == 0);
	pass(&copy, heritage_find(&received, "sample", "name"));
	CHECK_OK(heritage_check(&received, &error), &error);
	CHECK(copy.number == sample->number && strcmp(copy.text, sample->text) == 0);
	CHECK(copy.bytes.iov_len == sample->bytes.iov_len &&
	      memcmp(copy.bytes.iov_base, sample->bytes.iov_base, copy.bytes.iov_len) == 0);
	CHECK(copy.table.count == sample->table.count &&
	      memcmp(copy.table.registrants, sample->table.registrants,
		     sizeof(copy.table.registrants)) == 0);
	heritage_free(&received);
	heritage_free(&sent);
}

static void run_await(struct input input)
{
	struct heritage heritage;
	struct error error;
	int rc = receive(&heritage, input.at, input.left);

	for (struct heirloom *each = NULL;
	     rc == 0 && (each = heritage_next(&heritage, "sample", each));) {
		struct sample sample = {0};

		pass(&sample, each);
		if ((rc = heritage_check(&heritage, &error)) == 0)
			check_passed_on(&sample);
		for (struct heirloom *part = NULL; (part = heirloom_next_part(each, "part", part));)
			CHECK(heirloom_descriptor(part, "socket", -1) == -1);
	}
	heritage_free(&heritage);
}

static void seed_await(void)
{
	struct sample sample = {{.type = API_RESERVATION_TYPE_WRITE_EXCLUSIVE,
				 .count = 2,
				 .registrants = {{{{1}}, 1}, {{{2}}, UINT64_MAX}}},
				"text",
				{"a\0b", 3},
				UINT16_MAX};
	struct heritage heritage = {0};
	struct error error;

	pass(&sample, heritage_add(&heritage, "sample", "first"));
	pass(&sample, heritage_add(&heritage, "sample", ""));
	heirloom_descriptor(heritage_add(&heritage, "part", ""), "socket", 0);
	CHECK_OK(heritage_finish(&heritage, &error), &error);
	seed_bytes(heritage.bytes, heritage.length);
	seed_end();
	heritage_free(&heritage);
}

FUZZ_TARGET(heritage, run_await, seed_await, .max_bytes = 4 * KIB, .brief_runs = 10000)
