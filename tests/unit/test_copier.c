/* A RAM disk over DPDK's software engine. Faults go in through dmadev's table of functions. */
#define ALLOW_EXPERIMENTAL_API

#include "tests/unit/harness.h"

#include <rte_dmadev.h>
#include <stdlib.h>
#include <string.h>

#include "bdev/module.h"
#include "bdev_modules/malloc/malloc.h"
#include "core/copier.h"
#include "transports/dma/accel.h"

#define LONG ((size_t)COPIER_LEAST_BYTES)

enum { BLOCK = 512, DISK_BYTES = 16 * MIB, MOST_IOS = 200, MOST_SEGMENTS = 3 };

static struct bdev *disk;
static char *data, *media;
static struct rte_dma_fp_object *driver, sound;

static struct transfer {
	struct bdev_io io;
	struct iovec iov[MOST_SEGMENTS];
} transfers[MOST_IOS];
static unsigned int planned, pended, doorbells;
static atomic_uint in_flight, ended_without_engine;

static struct api_accel_engine first_engine(void)
{
	struct api_accel_stats stats = {0};
	struct arena arena = {0};

	accel_report(&arena, &stats);
	assert_int_equal(stats.engines.count, TEST_REACTORS);

	struct api_accel_engine engine = stats.engines.items[0];
	arena_free(&arena);
	return engine;
}

static void fill(char *memory, uint64_t stream)
{
	struct random random = random_start(stream);

	for (uint64_t *word = (uint64_t *)memory; (char *)word < memory + DISK_BYTES; word++)
		*word = random_below(&random, UINT64_MAX);
}

static void find_media(void *unused)
{
	media = (char *)bdev_borrow(disk, 0, disk->block_count, false);
}

static void enable_await(void)
{
	assert_int_equal(accel_enable_await(API_ACCEL_MODULE_SKELETON, &(struct error){0}), 0);
	driver = &rte_dma_fp_objs[rte_dma_get_dev_id_by_name("dma_skeleton0")];
	sound = *driver;
	ended_without_engine = 0;
}

static int set_up(void **state)
{
	const struct api_bdev_malloc_create params = {.name = "disk",
						      .num_blocks = DISK_BYTES / BLOCK,
						      .block_size = BLOCK,
						      .numa_id = -1};
	char name[BDEV_NAME_MAX + 1];

	assert_int_equal(malloc_create_await(&params, name, &(struct error){0}), 0);
	disk = bdev_look_up(name);
	reactor_call(reactors, find_media, NULL);
	fill(data = region_map(DISK_BYTES), 0);
	enable_await();
	return 0;
}

static int tear_down(void **state)
{
	accel_disable_await(API_ACCEL_MODULE_SKELETON, &(struct error){0});
	region_unmap(data, DISK_BYTES);
	return malloc_delete_await("disk", false, &(struct error){0});
}

static void ended(struct bdev_io *io, enum bdev_status status)
{
	assert_int_equal(status, BDEV_OK);
	ended_without_engine += rte_dma_count_avail() == 0;
	in_flight--;
}

static struct transfer *plan(enum bdev_op op, size_t offset, void *memory, size_t bytes)
{
	struct transfer *transfer = &transfers[planned++];

	*transfer = (struct transfer){
		{disk, offset / BLOCK, bytes / BLOCK, transfer->iov, ended, 1, op},
		{{memory, bytes}},
	};
	return transfer;
}

/* In one callback, so the engine hears of none before the last. */
static void submit_all(void *unused)
{
	pended = 0;
	for (struct transfer *each = transfers; each < transfers + planned; each++) {
		bool is_promised = bdev_completes_inline_for(disk, bdev_io_bytes(&each->io));
		enum bdev_status status = bdev_submit(&each->io);

		assert_true(status == BDEV_OK || (status == BDEV_PENDING && !is_promised));
		assert_true(!bdev_completes_inline(disk) || status == BDEV_OK);
		pended += status == BDEV_PENDING;
	}
	in_flight += pended;
	planned = 0;
}

static void start_writes(unsigned int count)
{
	for (size_t at = 0; at < count * LONG; at += LONG)
		plan(BDEV_WRITE, at, data + at, LONG);
	reactor_call(reactors, submit_all, NULL);
}

static void drain_await(void)
{
	while (in_flight)
		task_sleep_await(ticks_after_ms(1));
	settle_await();
}

static void run_await(void)
{
	reactor_call(reactors, submit_all, NULL);
	drain_await();
}

static void a_copy_changes_exactly_its_bytes_however_it_is_cut_up(void **state)
{
	struct random random = random_start(1);
	char *expected[] = {[BDEV_READ] = malloc(DISK_BYTES), [BDEV_WRITE] = malloc(DISK_BYTES)};
	uint64_t total = 0;

	fill(media, 2);
	memcpy(expected[BDEV_READ], data, DISK_BYTES);
	memcpy(expected[BDEV_WRITE], media, DISK_BYTES);
	for (int round = 0; round < 40; round++) {
		enum bdev_op op = round % 2 ? BDEV_READ : BDEV_WRITE;
		size_t at = random_below(&random, (DISK_BYTES - MIB) / BLOCK) * BLOCK;
		struct transfer *transfer = plan(op, at, NULL, 0);
		unsigned int count = 1 + (unsigned int)random_below(&random, MOST_SEGMENTS);

		transfer->io.iov_count = count;
		for (size_t i = 0; i < count; i++) {
			size_t bytes =
				LONG + random_below(&random, (MIB / count - LONG) / BLOCK) * BLOCK;
			size_t place = i * 5 * MIB + random_below(&random, 4 * MIB);
			char *here = expected[BDEV_READ] + place,
			     *there = expected[BDEV_WRITE] + at;

			transfer->iov[i] = (struct iovec){data + place, bytes};
			transfer->io.block_count += bytes / BLOCK;
			memcpy(op == BDEV_READ ? here : there, op == BDEV_READ ? there : here,
			       bytes);
			at += bytes;
			total += bytes;
		}
		run_await();
		assert_int_equal(pended, 1);
	}
	assert_false(memcmp(data, expected[BDEV_READ], DISK_BYTES));
	assert_false(memcmp(media, expected[BDEV_WRITE], DISK_BYTES));
	assert_int_equal(first_engine().num_bytes, total);
	free(expected[BDEV_READ]);
	free(expected[BDEV_WRITE]);
}

static int count_doorbell(void *device, uint16_t channel)
{
	doorbells++;
	return sound.submit(device, channel);
}

static void what_a_full_ring_cannot_take_the_cpu_copies(void **state)
{
	driver->submit = count_doorbell;
	/* The ring wraps, and has all its room again each time. */
	for (unsigned int round = 1; round <= 3; round++) {
		fill(data, round);
		start_writes(MOST_IOS);
		drain_await();
		assert_int_equal(pended, COPIER_RING_SIZE - 1);
		assert_int_equal(doorbells, round);
		assert_int_equal(first_engine().executed, round * pended);
		assert_int_equal(first_engine().ring_full, round * (MOST_IOS - pended));
		assert_false(memcmp(media, data, MOST_IOS * LONG));
	}

	/* A copy of several pieces goes in whole, or not at all. */
	for (size_t i = 0; i < COPIER_RING_SIZE - 3; i++)
		plan(BDEV_READ, 0, data + i * LONG, LONG);
	plan(BDEV_WRITE, DISK_BYTES - MIB, data + DISK_BYTES - MIB, MIB);
	run_await();
	assert_int_equal(pended, COPIER_RING_SIZE - 3);
	assert_false(memcmp(media + DISK_BYTES - MIB, data + DISK_BYTES - MIB, MIB));
}

static void short_copies_and_memory_out_of_reach_stay_with_the_cpu(void **state)
{
	char *last_page = data + DISK_BYTES - HUGE_PAGE_BYTES;

	/* The engine has had that page, and loses it. */
	plan(BDEV_WRITE, 0, last_page, LONG);
	run_await();
	assert_int_equal(pended, 1);
	region_remove(last_page, HUGE_PAGE_BYTES);

	plan(BDEV_WRITE, 0, last_page - LONG + 1, LONG);
	plan(BDEV_WRITE, LONG, data, LONG - BLOCK);
	run_await();
	assert_int_equal(pended, 0);
	assert_int_equal(first_engine().unreachable, 1);
	assert_false(memcmp(media, last_page - LONG + 1, LONG));
	assert_false(memcmp(media + LONG, data, LONG - BLOCK));
}

static int copy_wrongly(void *device, uint16_t channel, rte_iova_t from, rte_iova_t to,
			uint32_t bytes, uint64_t flags)
{
	return sound.copy(device, channel, from + 1, to, bytes, flags);
}

static uint16_t report_error(void *device, uint16_t channel, const uint16_t most, uint16_t *last,
			     bool *has_error)
{
	uint16_t count = sound.completed(device, channel, most, last, has_error);

	*has_error = count > 0;
	return count;
}

static int ignore_doorbell(void *device, uint16_t channel)
{
	return 0;
}

static void expect_recovery_await(unsigned int count, const char *fault)
{
	drain_await();
	assert_false(memcmp(media, data, count * LONG));
	assert_int_equal(first_engine().redone, count);
	assert_int_equal(ended_without_engine, count);
	assert_string_equal(first_engine().fault, fault);
	assert_string_equal(accel_module_in_use(), "software");
	start_writes(1);
	assert_int_equal(pended, 0);

	enable_await();
	start_writes(1);
	drain_await();
	assert_int_equal(first_engine().executed, 1);
}

static void after_an_error_the_cpu_makes_every_copy_again(void **state)
{
	driver->copy = copy_wrongly;
	driver->completed = report_error;
	start_writes(100);
	expect_recovery_await(100, "has failed a copy");
}

static void a_hold_outwaits_an_engine_that_hangs(void **state)
{
	driver->submit = ignore_doorbell;
	start_writes(3);
	bdev_abort_all(disk);
	bdev_hold_await(disk, 0, disk->block_count);
	assert_int_equal(in_flight, 0);
	bdev_unhold(disk);
	expect_recovery_await(3, "has stopped answering");
}

static void an_engine_that_is_disabled_first_finishes_its_copies(void **state)
{
	start_writes(100);
	assert_int_equal(accel_disable_await(API_ACCEL_MODULE_SKELETON, &(struct error){0}), 0);
	assert_int_equal(in_flight, 0);
	assert_int_equal(ended_without_engine, 0);
	assert_false(memcmp(media, data, 100 * LONG));
	assert_int_equal(rte_dma_count_avail(), 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

SUITE(copier, NEEDS_REACTORS, TEST(a_copy_changes_exactly_its_bytes_however_it_is_cut_up),
      TEST(what_a_full_ring_cannot_take_the_cpu_copies),
      TEST(short_copies_and_memory_out_of_reach_stay_with_the_cpu),
      TEST(after_an_error_the_cpu_makes_every_copy_again),
      TEST(a_hold_outwaits_an_engine_that_hangs),
      TEST(an_engine_that_is_disabled_first_finishes_its_copies))
