#include "tests/unit/harness.h"

#include <string.h>

#include "bdev/stats.h"
#include "tests/unit/manual_disk.h"

static const enum disk_pace unattended[] = {DISK_INLINE, DISK_NEXT_TURN};

static void assert_only_zeroed(uint64_t first, uint64_t count)
{
	for (uint64_t block = 0; block < DISK_BLOCKS; block++) {
		int expected = block >= first && block < first + count ? 0 : DISK_FILL;

		assert_int_equal(disk.media[block][0], expected);
		assert_int_equal(disk.media[block][DISK_BLOCK_BYTES - 1], expected);
	}
}

static void zeroing_covers_exactly_its_range(void **state)
{
	static const uint64_t edges[] = {1, 511, 512, 513, 1024, DISK_BLOCKS};
	struct random random = random_start(0);
	struct request request;

	for (size_t round = 0; round < 30; round++) {
		uint64_t count = round < ARRAY_SIZE(edges) ? edges[round]
							   : 1 + random_below(&random, DISK_BLOCKS);
		uint64_t first = random_below(&random, DISK_BLOCKS - count + 1);

		memset(disk.media, DISK_FILL, sizeof(disk.media));
		disk.pace = unattended[random_below(&random, 2)];
		request_prepare(&request, round % 3 ? BDEV_WRITE_ZEROES : BDEV_UNMAP, first, count);
		request_submit(&request, round % TEST_REACTORS);
		assert_int_equal(request_end_await(&request), BDEV_OK);
		assert_only_zeroed(first, count);
	}
}

static void every_step_inherits_fua_and_none_is_counted(void **state)
{
	struct bdev *bdev = &disk.bdev;
	struct request request;

	disk.pace = DISK_NEXT_TURN;
	request_prepare(&request, BDEV_WRITE_ZEROES, 0, DISK_BLOCKS);
	request.io.fua = true;
	request_submit(&request, 0);
	assert_int_equal(request_end_await(&request), BDEV_OK);
	assert_true(disk.submissions > 1);
	assert_int_equal(disk.fua_submissions, disk.submissions);

	struct bdev_stats stats = bdev_stats_sum(&bdev, 1);
	assert_int_equal(stats.by_op[BDEV_WRITE_ZEROES].operations, 1);
	assert_int_equal(stats.by_op[BDEV_WRITE_ZEROES].bytes, sizeof(disk.media));
	assert_int_equal(stats.by_op[BDEV_WRITE].operations, 0);
}

static void a_failed_step_ends_the_zeroing_with_its_status(void **state)
{
	struct request request;

	request_prepare(&request, BDEV_WRITE_ZEROES, 0, DISK_BLOCKS);
	request_submit(&request, 1);
	disk_finish(1, BDEV_OK);
	disk_finish(1, BDEV_NVME_STATUS);
	assert_int_equal(request.status, BDEV_NVME_STATUS);
	assert_int_equal(request.io.nvme_status, DISK_NVME_STATUS);
	assert_int_equal(disk.submissions, 2);
}

static void an_abort_reaches_the_step_in_flight(void **state)
{
	static const enum bdev_op ops[] = {BDEV_WRITE_ZEROES, BDEV_COMPARE};
	struct request request;

	for (size_t i = 0; i < ARRAY_SIZE(ops); i++) {
		request_prepare(&request, ops[i], 0, 8);
		request_submit(&request, 0);
		request_abort(&request);
		assert_int_equal(request_end_await(&request), BDEV_ABORTED);
	}
}

static void after_an_abort_no_further_step_starts(void **state)
{
	struct request long_one, short_one;

	disk.ignores_aborts = true;
	request_prepare(&long_one, BDEV_WRITE_ZEROES, 0, DISK_BLOCKS);
	request_prepare(&short_one, BDEV_WRITE_ZEROES, 0, 1);
	request_submit(&long_one, 0);
	request_submit(&short_one, 0);
	request_abort(&long_one);
	request_abort(&short_one);
	disk_finish(0, BDEV_OK);
	disk_finish(0, BDEV_OK);
	assert_int_equal(long_one.status, BDEV_ABORTED);
	assert_int_equal(short_one.status, BDEV_OK);
	assert_int_equal(disk.submissions, 2);
}

static void submit_and_abort(void *argument)
{
	struct request *request = argument;

	request->reactor = this_reactor;
	request->status = bdev_submit(&request->io);
	assert_int_equal(request->status, BDEV_PENDING);
	bdev_abort(&request->io);
}

static void a_synchronous_disk_is_zeroed_a_step_each_turn(void **state)
{
	struct request request;

	disk.pace = DISK_INLINE;
	request_prepare(&request, BDEV_WRITE_ZEROES, 0, DISK_BLOCKS);
	reactor_call(&reactors[0], submit_and_abort, &request);
	assert_int_equal(request_end_await(&request), BDEV_ABORTED);
	assert_int_equal(disk.submissions, 1);
	assert_int_equal(disk.aborts, 0);
}

static void compare_notices_any_byte_of_any_segment(void **state)
{
	enum { FIRST = 7, BLOCKS = 4, BYTES = BLOCKS * DISK_BLOCK_BYTES };
	static _Alignas(PAGE_BYTES) unsigned char data[BYTES];
	const struct iovec halves[] = {{data, BYTES / 2}, {data + BYTES / 2, BYTES / 2}};
	static const size_t spoilt[] = {0, BYTES / 2 - 1, BYTES / 2, BYTES - 1, BYTES};
	struct random random = random_start(0);
	struct request request;

	for (size_t i = 0; i < 2 * ARRAY_SIZE(spoilt); i++) {
		size_t offset = spoilt[i / 2];

		for (size_t at = 0; at < BYTES; at++)
			data[at] = (unsigned char)random_below(&random, 256);
		memcpy(&disk.media[FIRST], data, BYTES);
		if (offset < BYTES)
			data[offset] ^= 1;
		disk.pace = unattended[i % 2];
		request_prepare(&request, BDEV_COMPARE, FIRST, BLOCKS);
		request.io.iov = halves;
		request.io.iov_count = ARRAY_SIZE(halves);
		assert_int_equal(request_submit(&request, 1) == BDEV_PENDING,
				 disk.pace != DISK_INLINE);
		assert_int_equal(request_end_await(&request),
				 offset < BYTES ? BDEV_MISCOMPARE : BDEV_OK);
	}
}

static void a_compare_that_cannot_read_fails_rather_than_differs(void **state)
{
	struct request request;

	request_prepare(&request, BDEV_COMPARE, 0, 1);
	request_submit(&request, 0);
	disk_finish(0, BDEV_FAILED);
	assert_int_equal(request.status, BDEV_FAILED);
}

static enum bdev_status try(enum bdev_op op, uint64_t first, uint64_t count)
{
	struct request request;

	request_prepare(&request, op, first, count);
	return request_submit(&request, 0);
}

static void what_is_refused_or_empty_never_reaches_the_module(void **state)
{
	assert_int_equal(try(BDEV_WRITE_ZEROES, DISK_BLOCKS - 1, 2), BDEV_OUT_OF_RANGE);
	assert_int_equal(try(BDEV_WRITE_ZEROES, 1, UINT64_MAX), BDEV_OUT_OF_RANGE);
	assert_int_equal(try(BDEV_WRITE_ZEROES, UINT64_MAX, 2), BDEV_OUT_OF_RANGE);
	assert_int_equal(try(BDEV_WRITE_ZEROES, DISK_BLOCKS, 0), BDEV_OK);
	disk.bdev.can_unmap = false;
	assert_int_equal(try(BDEV_UNMAP, 0, 1), BDEV_OK);
	disk.bdev.read_only = true;
	assert_int_equal(try(BDEV_WRITE, 0, 1), BDEV_READ_ONLY);
	assert_int_equal(try(BDEV_WRITE_ZEROES, 0, 1), BDEV_READ_ONLY);
	assert_int_equal(try(BDEV_UNMAP, 0, 1), BDEV_READ_ONLY);
	assert_int_equal(disk.submissions, 0);
}

SUITE(emulation, NEEDS_REACTORS, DISK_TEST(zeroing_covers_exactly_its_range),
      DISK_TEST(every_step_inherits_fua_and_none_is_counted),
      DISK_TEST(a_failed_step_ends_the_zeroing_with_its_status),
      DISK_TEST(an_abort_reaches_the_step_in_flight),
      DISK_TEST(after_an_abort_no_further_step_starts),
      DISK_TEST(a_synchronous_disk_is_zeroed_a_step_each_turn),
      DISK_TEST(compare_notices_any_byte_of_any_segment),
      DISK_TEST(a_compare_that_cannot_read_fails_rather_than_differs),
      DISK_TEST(what_is_refused_or_empty_never_reaches_the_module))
