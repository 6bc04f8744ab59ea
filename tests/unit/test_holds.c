#include "tests/unit/harness.h"

#include "bdev_modules/delay/delay.h"
#include "bdev_modules/error/faulty.h"
#include "tests/unit/manual_disk.h"

struct holder {
	uint64_t first;
	uint64_t count;
	bool holds;
};

static void hold_await(void *argument)
{
	struct holder *holder = argument;

	bdev_hold_await(&disk.bdev, holder->first, holder->count);
	holder->holds = true;
}

static bool holds_await(const struct holder *holder)
{
	settle_await();
	return holder->holds;
}

static enum bdev_status start_write(struct request *request, unsigned int reactor, uint64_t first,
				    uint64_t count)
{
	request_prepare(request, BDEV_WRITE, first, count);
	return request_submit(request, reactor);
}

static void a_hold_waits_for_io_in_its_range_on_every_reactor(void **state)
{
	struct request into_start, inside, over_end, before, after;
	struct holder holder = {100, 10};

	start_write(&into_start, 0, 96, 5);
	start_write(&inside, 1, 104, 1);
	start_write(&over_end, 1, 109, 5);
	start_write(&before, 0, 96, 4);
	start_write(&after, 1, 110, 4);
	spawn(hold_await, &holder);
	assert_false(holds_await(&holder));
	disk_finish(0, BDEV_OK);
	assert_false(holds_await(&holder));
	disk_finish(1, BDEV_FAILED);
	assert_false(holds_await(&holder));
	disk_finish(1, BDEV_OK);
	assert_true(holds_await(&holder));

	assert_int_equal(over_end.status, BDEV_OK);
	assert_int_equal(before.status, BDEV_PENDING);
	assert_int_equal(after.status, BDEV_PENDING);
	assert_int_equal(disk.aborts, 0);
	disk_finish(0, BDEV_OK);
	bdev_unhold(&disk.bdev);
	disk_finish(1, BDEV_OK);
}

static void io_outside_the_range_does_not_end_the_wait(void **state)
{
	struct request earlier, inside, later;
	struct holder holder = {100, 10};

	start_write(&earlier, 0, 0, 1);
	start_write(&inside, 0, 100, 1);
	spawn(hold_await, &holder);
	start_write(&later, 1, 0, 1);
	disk_finish(0, BDEV_OK);
	disk_finish(1, BDEV_OK);
	assert_false(holds_await(&holder));
	disk_finish(0, BDEV_OK);
	assert_true(holds_await(&holder));
	bdev_unhold(&disk.bdev);
}

static void only_io_that_touches_the_range_queues(void **state)
{
	struct request requests[TEST_REACTORS][4], passing;

	disk.pace = DISK_INLINE;
	bdev_hold_await(&disk.bdev, 100, 10);
	for (unsigned int i = 0; i < TEST_REACTORS; i++) {
		assert_int_equal(start_write(&passing, i, 99, 1), BDEV_OK);
		assert_int_equal(start_write(&passing, i, 110, 1), BDEV_OK);
		assert_int_equal(start_write(&requests[i][0], i, 99, 2), BDEV_PENDING);
		assert_int_equal(start_write(&requests[i][1], i, 109, 2), BDEV_PENDING);
		assert_int_equal(start_write(&requests[i][2], i, 90, 30), BDEV_PENDING);
		request_prepare(&requests[i][3], BDEV_FLUSH, 0, 0);
		assert_int_equal(request_submit(&requests[i][3], i), BDEV_PENDING);
	}
	settle_await();
	assert_int_equal(disk.submissions, 2 * TEST_REACTORS);
	assert_int_equal(disk.media[100][0], DISK_FILL);

	bdev_unhold(&disk.bdev);
	for (size_t i = 0; i < TEST_REACTORS; i++)
		for (size_t j = 0; j < ARRAY_SIZE(requests[i]); j++)
			assert_int_equal(request_end_await(&requests[i][j]), BDEV_OK);
	assert_int_equal(disk.media[100][0], 0);
}

static void io_that_arrives_during_the_drain_starts_afterwards_in_order(void **state)
{
	struct request in_flight, first, second;
	struct holder holder = {0, UINT64_MAX};

	start_write(&in_flight, 0, DISK_BLOCKS - 1, 1);
	spawn(hold_await, &holder);
	start_write(&first, 1, 0, 1);
	start_write(&second, 1, DISK_BLOCKS - 1, 1);
	disk_finish(0, BDEV_OK);
	assert_true(holds_await(&holder));
	assert_int_equal(disk.submissions, 1);

	bdev_unhold(&disk.bdev);
	disk_finish(1, BDEV_OK);
	assert_int_equal(first.status, BDEV_OK);
	assert_int_equal(second.status, BDEV_PENDING);
	disk_finish(1, BDEV_OK);
}

static void a_range_may_run_past_the_largest_block_number(void **state)
{
	struct request request;

	disk.pace = DISK_INLINE;
	bdev_hold_await(&disk.bdev, 100, UINT64_MAX);
	assert_int_equal(start_write(&request, 0, 99, 1), BDEV_OK);
	assert_int_equal(start_write(&request, 0, DISK_BLOCKS - 1, 1), BDEV_PENDING);
	bdev_unhold(&disk.bdev);
}

static void the_next_hold_waits_for_what_the_last_one_queued(void **state)
{
	struct holder next = {0, 10};
	struct request queued;

	bdev_hold_await(&disk.bdev, 5, 10);
	start_write(&queued, 1, 5, 1);
	spawn(hold_await, &next);
	assert_false(holds_await(&next));
	bdev_unhold(&disk.bdev);
	assert_false(holds_await(&next));
	disk_finish(1, BDEV_OK);
	assert_true(holds_await(&next));
	bdev_unhold(&disk.bdev);
}

static void an_emulation_under_way_runs_to_its_end_before_the_hold(void **state)
{
	struct holder holder = {DISK_BLOCKS - 1, 1};
	struct request zeroing;

	request_prepare(&zeroing, BDEV_WRITE_ZEROES, 0, DISK_BLOCKS);
	request_submit(&zeroing, 0);
	spawn(hold_await, &holder);
	while (zeroing.status == BDEV_PENDING) {
		assert_false(holds_await(&holder));
		disk_finish(0, BDEV_OK);
	}
	assert_true(holds_await(&holder));
	assert_int_equal(disk.media[DISK_BLOCKS - 1][0], 0);
	bdev_unhold(&disk.bdev);
}

static void check_shortcuts(void *held)
{
	assert_int_equal(bdev_completes_inline(&disk.bdev), !held);
	assert_ptr_equal(bdev_borrow(&disk.bdev, 99, 2, false), held ? NULL : disk.media[99]);
	assert_ptr_equal(bdev_borrow(&disk.bdev, 99, 1, false), disk.media[99]);
}

static void a_held_range_is_neither_lent_nor_promised_inline(void **state)
{
	disk.bdev.synchronous = true;
	bdev_hold_await(&disk.bdev, 100, 10);
	reactors_call(check_shortcuts, &disk);
	bdev_unhold(&disk.bdev);
	reactors_call(check_shortcuts, NULL);
}

static void delete_disk_await(void *unused)
{
	assert_int_equal(bdev_delete_await("disk", NULL, &(struct error){0}), 0);
}

static void deletion_waits_for_io_that_cannot_be_aborted(void **state)
{
	struct request requests[TEST_REACTORS];

	disk.ignores_aborts = true;
	for (unsigned int i = 0; i < TEST_REACTORS; i++)
		start_write(&requests[i], i, i, 1);
	spawn(delete_disk_await, NULL);
	assert_int_equal(disk.aborts, TEST_REACTORS);
	for (unsigned int i = 0; i < TEST_REACTORS; i++) {
		settle_await();
		assert_false(disk.destroyed);
		disk_finish(i, BDEV_OK);
	}
	tasks_finish_await();
	assert_true(disk.destroyed);
}

static void deleting_a_base_aborts_io_in_every_layer_above_it(void **state)
{
	const struct api_bdev_delay_create delay = {
		"slow", "EE_disk", .avg_read_latency = UINT32_MAX, .p99_read_latency = UINT32_MAX};
	const struct api_bdev_error_inject_error park = {"EE_disk", API_ERROR_IO_TYPE_FLUSH,
							 API_ERROR_TYPE_PENDING, 1};
	/* They stop in the delay, the error device and the disk, and in an emulation's step. */
	static const enum bdev_op ops[] = {BDEV_READ, BDEV_FLUSH, BDEV_WRITE, BDEV_WRITE_ZEROES};
	struct request requests[ARRAY_SIZE(ops)];
	struct error error;
	struct bdev *top;

	bdev_release_unused(&disk.claim);
	assert_int_equal(faulty_create(&(struct api_bdev_error_create){"disk"}, &error), 0);
	assert_int_equal(faulty_inject(&park, &error), 0);
	assert_int_equal(delay_create(&delay, &error), 0);
	assert_int_equal(bdev_find("slow", NULL, &top, &error), 0);
	assert_int_equal(bdev_claim(top, &disk.claim, "the test", &error), 0);
	for (unsigned int i = 0; i < ARRAY_SIZE(ops); i++) {
		request_prepare(&requests[i], ops[i], 0, 1);
		requests[i].io.bdev = top;
		request_submit(&requests[i], i % TEST_REACTORS);
	}
	while (disk.submissions < 2)
		settle_await();

	delete_disk_await(NULL);
	for (size_t i = 0; i < ARRAY_SIZE(ops); i++)
		assert_int_equal(requests[i].status, BDEV_ABORTED);
	assert_true(TAILQ_EMPTY(&bdevs));
}

enum { WRITERS = 16, BUSY_BLOCKS = 64 };

/* Writes, without pause, to blocks of its own a value that it has not just written. */
static struct writer {
	struct bdev_io io;
	struct iovec data;
	_Alignas(DISK_BLOCK_BYTES) unsigned char block[DISK_BLOCK_BYTES];
	struct random random;
} writers[WRITERS];

static atomic_bool writers_stop;
static atomic_uint writers_running;

static void write_next(struct bdev_io *io, enum bdev_status status)
{
	struct writer *writer = CONTAINER_OF(io, struct writer, io);

	assert_int_equal(status, BDEV_OK);
	if (writers_stop) {
		writers_running--;
		return;
	}
	io->first_block = random_below(&writer->random, BUSY_BLOCKS / WRITERS) * WRITERS +
			  (uint64_t)(writer - writers);
	writer->block[0]++;
	assert_int_equal(bdev_submit(io), BDEV_PENDING);
}

static void start_writers(void *unused)
{
	for (size_t i = this_reactor->index; i < WRITERS; i += TEST_REACTORS) {
		struct writer *writer = &writers[i];

		writer->io = (struct bdev_io){&disk.bdev, 0, 1,		&writer->data,
					      write_next, 1, BDEV_WRITE};
		writer->data = (struct iovec){writer->block, DISK_BLOCK_BYTES};
		writer->random = random_start(i + 1);
		writers_running++;
		write_next(&writer->io, BDEV_OK);
	}
}

static void hold_at_random_await(void *random)
{
	for (int round = 0; round < 15; round++) {
		uint64_t first = random_below(random, BUSY_BLOCKS);
		uint64_t count = 1 + random_below(random, BUSY_BLOCKS - first);
		unsigned char before[BUSY_BLOCKS];

		bdev_hold_await(&disk.bdev, first, count);
		for (uint64_t i = 0; i < count; i++)
			before[i] = disk.media[first + i][0];
		settle_await();
		for (uint64_t i = 0; i < count; i++)
			assert_int_equal(disk.media[first + i][0], before[i]);
		bdev_unhold(&disk.bdev);
		task_yield_await();
	}
}

static void held_blocks_stand_still_under_load_and_no_io_is_lost(void **state)
{
	struct random random = random_start(0);

	disk.pace = DISK_NEXT_TURN;
	reactors_call(start_writers, NULL);
	for (int i = 0; i < 3; i++)
		spawn(hold_at_random_await, &random);
	tasks_finish_await();
	writers_stop = true;
	while (writers_running)
		settle_await();
}

SUITE(holds, NEEDS_REACTORS, DISK_TEST(a_hold_waits_for_io_in_its_range_on_every_reactor),
      DISK_TEST(io_outside_the_range_does_not_end_the_wait),
      DISK_TEST(only_io_that_touches_the_range_queues),
      DISK_TEST(io_that_arrives_during_the_drain_starts_afterwards_in_order),
      DISK_TEST(a_range_may_run_past_the_largest_block_number),
      DISK_TEST(the_next_hold_waits_for_what_the_last_one_queued),
      DISK_TEST(an_emulation_under_way_runs_to_its_end_before_the_hold),
      DISK_TEST(a_held_range_is_neither_lent_nor_promised_inline),
      DISK_TEST(deletion_waits_for_io_that_cannot_be_aborted),
      DISK_TEST(deleting_a_base_aborts_io_in_every_layer_above_it),
      DISK_TEST(held_blocks_stand_still_under_load_and_no_io_is_lost))
