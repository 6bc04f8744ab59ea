/* The host driver and its PCIe transport, against an SSD that is modelled in memory. */
#include "tests/unit/harness.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/model/ssd.h"

enum { ARENA_BYTES = 3 * HUGE_PAGE_BYTES, DEPTH = 16, SHORT_TIMEOUT_US = 40000 };

static struct ssd ssd;
static struct nvme_controller *controller;
static struct nvme_queue *queue;
static const struct nvme_namespace *namespaces[SSD_NAMESPACES];
static uint8_t *arena;

#define WAIT_UNTIL(condition) \
	while (!(condition))  \
	task_sleep_await(ticks_now() + ticks_from_us(200))

static void attach_with_await(struct nvme_options options)
{
	const struct nvme_location location = ssd_plug_in(&ssd);
	struct error error;

	if (nvme_attach_await(&location, &options, &controller, &error) ||
	    nvme_queue_open_await(controller, &reactors[0], DEPTH, &queue, &error))
		fail_msg("%s", error.text);
	for (uint32_t i = 0; i < SSD_NAMESPACES; i++)
		assert_non_null(namespaces[i] = nvme_namespace_get(controller, i + 1));
}

static void attach_await(void)
{
	attach_with_await(nvme_default_options);
}

static void attach_impatiently_await(enum nvme_timeout_action on_timeout)
{
	struct nvme_options options = nvme_default_options;

	options.io_timeout_us = SHORT_TIMEOUT_US;
	options.on_timeout = on_timeout;
	attach_with_await(options);
}

static int set_up(void **state)
{
	memset(&ssd, 0, sizeof(ssd));
	return !(arena = region_map(ARENA_BYTES));
}

static int tear_down(void **state)
{
	if (controller)
		nvme_detach_await(controller);
	controller = NULL;
	ssd_unplug(&ssd);
	region_unmap(arena, ARENA_BYTES);
	return 0;
}

struct job {
	struct nvme_request request;
	struct iovec iov;
	_Atomic enum nvme_status status;
};

static void note_end(struct nvme_request *request, enum nvme_status status)
{
	struct job *job = CONTAINER_OF(request, struct job, request);

	assert_int_equal(job->status, NVME_PENDING);
	job->status = status;
}

static void submit_here(void *argument)
{
	struct job *job = argument;

	job->request.done = note_end;
	job->status = nvme_submit(queue, &job->request);
}

static void start(struct job *job)
{
	reactor_call(&reactors[0], submit_here, job);
}

static enum nvme_status end_await(struct job *job)
{
	WAIT_UNTIL(job->status != NVME_PENDING);
	return job->status;
}

static enum nvme_status run_await(struct job *job)
{
	start(job);
	return end_await(job);
}

/* On namespace 1. */
static struct job *prepare(struct job *job, enum nvme_op op, uint64_t block, void *data,
			   size_t bytes)
{
	*job = (struct job){
		.request = {namespaces[0], .iov = &job->iov, .iov_count = 1, .op = op,
			    .first_block = block, .block_count = bytes / 512},
		.iov = {data, bytes},
	};
	return job;
}

static void fill(struct random *random, uint8_t *data, size_t bytes)
{
	uint64_t bits = random_below(random, UINT64_MAX);

	for (size_t i = 0; i < bytes; i++)
		data[i] = (uint8_t)((bits = bits * 6364136223846793005 + 1) >> 56);
}

static void assert_works_await(void)
{
	struct job job;

	memset(ssd.media[0], 0x5a, 512);
	assert_int_equal(run_await(prepare(&job, NVME_READ, 0, memset(arena, 0, 512), 512)),
			 NVME_OK);
	assert_memory_equal(arena, ssd.media[0], 512);
}

enum { MOST_SEGMENTS = 300, MOST_BYTES = 1536 * KIB };

/* Cuts and gaps are multiples of `grain`. The segments may lie across a huge page's edge. */
static uint32_t scatter(struct random *random, uint8_t *memory, size_t bytes, struct iovec *iov)
{
	static const size_t grains[] = {1, 4, 512, NVME_PAGE_BYTES};
	size_t grain = grains[random_below(random, ARRAY_SIZE(grains))];
	uint32_t most = 1 + (uint32_t)random_below(random, random_below(random, 4) ? 4 : 300);
	uint8_t *at =
		memory + HUGE_PAGE_BYTES - random_below(random, 2 * bytes) / 2 / grain * grain;
	uint32_t count = 0;

	for (size_t share = bytes / most; bytes; count++) {
		size_t length = random_below(random, 2 * share + 1) / grain * grain;

		iov[count] = (struct iovec){at, count + 1 == most ? bytes : MIN(length, bytes)};
		bytes -= iov[count].iov_len;
		at += iov[count].iov_len + random_below(random, 3) * grain;
	}
	return count;
}

static void move_at_random_await(struct random *random, uint8_t *memory)
{
	static struct iovec iov[MOST_SEGMENTS];
	size_t index = random_below(random, SSD_NAMESPACES);
	const struct nvme_namespace *namespace = namespaces[index];
	size_t most = random_below(random, 4) ? 40 * KIB : MOST_BYTES;
	uint64_t count = 1 + random_below(random, most / namespace->block_size);
	uint64_t first = random_below(random, namespace->block_count - count + 1);
	uint8_t *media = ssd.media[index] + first * namespace->block_size;
	struct job job = {
		.request = {namespace, .iov = iov, .first_block = first, .block_count = count,
			    .op = random_below(random, 2) ? NVME_READ : NVME_WRITE},
	};

	job.request.iov_count = scatter(random, memory, count * namespace->block_size, iov);
	if (job.request.op == NVME_READ)
		fill(random, media, count * namespace->block_size);
	else
		for (uint32_t i = 0; i < job.request.iov_count; i++)
			fill(random, iov[i].iov_base, iov[i].iov_len);
	assert_int_equal(run_await(&job), NVME_OK);
	for (uint32_t i = 0; i < job.request.iov_count; media += iov[i++].iov_len)
		assert_int_equal(memcmp(iov[i].iov_base, media, iov[i].iov_len), 0);
}

static void move_much_await(void)
{
	struct random random = random_start(ssd.has_sgls);
	uint8_t *unregistered = malloc(ARENA_BYTES);

	attach_await();
	for (int round = 0; round < 300; round++)
		move_at_random_await(&random, round % 5 ? arena : unregistered);
	free(unregistered);
}

static void any_scatter_list_arrives_whole_by_pages(void **state)
{
	move_much_await();
}

static void any_scatter_list_arrives_whole_by_sgls(void **state)
{
	ssd.has_sgls = true;
	ssd.transfer_shift = 6;
	move_much_await();
	assert_in_range(ssd.seen.sgls, 50, ssd.seen.io - 50);
}

static void registered_memory_is_not_copied(void **state)
{
	struct job job;

	attach_await();
	assert_int_equal(run_await(prepare(&job, NVME_WRITE, 0, arena + 72, 64 * KIB)), NVME_OK);
	assert_ptr_equal(ssd.last_data, arena + 72);
}

static bool ssd_can_reach(const void *page)
{
	for (size_t i = 0; i < SSD_DMA_PAGES; i++)
		if (ssd.pages[i] == page)
			return true;
	return false;
}

static void memory_that_is_unregistered_is_out_of_reach_again(void **state)
{
	uint8_t *memory = region_map(HUGE_PAGE_BYTES);
	struct job job;

	attach_await();
	assert_int_equal(run_await(prepare(&job, NVME_READ, 0, memory, 512)), NVME_OK);
	assert_true(ssd_can_reach(memory));
	region_unmap(memory, HUGE_PAGE_BYTES);
	assert_false(ssd_can_reach(memory));
}

static void long_requests_are_split_at_the_transfer_limit(void **state)
{
	struct job job;

	ssd.transfer_shift = 1;
	attach_await();
	assert_int_equal(nvme_details_of(controller)->max_transfer_bytes, 8 * KIB);
	prepare(&job, NVME_WRITE, 3, arena, MIB + 512)->request.fua = true;
	assert_int_equal(run_await(&job), NVME_OK);
	assert_int_equal(ssd.seen.io, 129);
	assert_int_equal(ssd.seen.fua, 129);
}

static void flush_deallocate_and_write_zeroes_reach_their_blocks(void **state)
{
	struct job job;

	ssd.transfer_shift = 3;
	attach_await();
	for (enum nvme_op op = NVME_DEALLOCATE; op <= NVME_WRITE_ZEROES; op++) {
		memset(ssd.media[0], 0xff, 2 * MIB);
		assert_int_equal(run_await(prepare(&job, op, 1, NULL, MIB)), NVME_OK);
		assert_ptr_equal(memchr(ssd.media[0], 0, 2 * MIB), ssd.media[0] + 512);
		assert_ptr_equal(memchr(ssd.media[0] + 512, 0xff, 2 * MIB),
				 ssd.media[0] + 512 + MIB);
	}
	assert_int_equal(run_await(prepare(&job, NVME_FLUSH, 0, NULL, 0)), NVME_OK);
	assert_int_equal(ssd.seen.flushes, 1);
}

static void bad_requests_never_reach_the_ssd(void **state)
{
	struct job job;

	attach_await();
	assert_int_equal(run_await(prepare(&job, NVME_READ, UINT64_MAX, arena, 1024)),
			 NVME_OUT_OF_RANGE);
	assert_int_equal(
		run_await(prepare(&job, NVME_WRITE, namespaces[0]->block_count - 1, arena, 1024)),
		NVME_OUT_OF_RANGE);
	assert_int_equal(run_await(prepare(&job, NVME_READ, 0, arena, 1000)), NVME_BAD_SGL_LENGTH);
	assert_int_equal(ssd.seen.io, 0);
}

static void a_raw_admin_command_gets_its_data_or_its_status(void **state)
{
	struct nvme_command command = {.opcode = nvme_admin_identify,
				       .cdw10 = htole32(NVME_IDENTIFY_CNS_CTRL)};
	struct nvme_id_ctrl page;

	attach_await();
	assert_int_equal(nvme_admin_await(controller, &command, &page, sizeof(page), NULL),
			 NVME_OK);
	assert_string_equal(page.mn, "Model");
	command.opcode = nvme_admin_format_nvm;
	assert_int_equal(nvme_admin_await(controller, &command, NULL, 0, NULL), NVME_BAD_OPCODE);
}

static struct job jobs[3 * DEPTH];

static void submit_five_here(void *argument)
{
	for (size_t i = 0; i < 5; i++)
		submit_here(prepare(&jobs[i], NVME_READ, i, arena, 512));
	assert_int_equal(ssd_doorbell(&ssd, 1), 0);
}

static void one_doorbell_serves_all_that_a_callback_submits(void **state)
{
	attach_await();
	reactor_call(&reactors[0], submit_five_here, NULL);
	for (size_t i = 0; i < 5; i++)
		assert_int_equal(end_await(&jobs[i]), NVME_OK);
	assert_int_equal(ssd_doorbell(&ssd, 1), 5);
}

static void the_reactor_sleeps_once_no_io_is_in_flight(void **state)
{
	attach_await();
	assert_works_await();
	WAIT_UNTIL(reactors[0].sleeping);
	assert_true(TAILQ_EMPTY(&reactors[0].pollers));
}

/* Returns when the SSD holds as many of them as the queue takes. */
static void start_held_writes_await(bool fail_fast)
{
	ssd.holds_io = true;
	for (size_t i = 0; i < ARRAY_SIZE(jobs); i++) {
		prepare(&jobs[i], NVME_WRITE, i, memset(arena + 512 * i, (int)i + 1, 512), 512);
		jobs[i].request.fail_fast = fail_fast;
		start(&jobs[i]);
	}
	WAIT_UNTIL(ssd.held_count == DEPTH);
}

static void assert_all_end_await(enum nvme_status status)
{
	for (size_t i = 0; i < ARRAY_SIZE(jobs); i++)
		assert_int_equal(end_await(&jobs[i]), status);
	if (status == NVME_OK)
		assert_memory_equal(ssd.media[0], arena, 512 * ARRAY_SIZE(jobs));
}

static void requests_beyond_the_depth_wait_their_turn(void **state)
{
	attach_await();
	start_held_writes_await(false);
	ssd.holds_io = false;
	assert_all_end_await(NVME_OK);
}

static void copies_wait_for_the_queues_own_pages(void **state)
{
	uint8_t *unregistered = malloc(6 * MIB);

	attach_await();
	fill(&(struct random){0}, ssd.media[0], 6 * MIB);
	for (size_t i = 0; i < 6; i++)
		start(prepare(&jobs[i], NVME_READ, i * MIB / 512, unregistered + i * MIB, MIB));
	for (size_t i = 0; i < 6; i++)
		assert_int_equal(end_await(&jobs[i]), NVME_OK);
	assert_int_equal(memcmp(unregistered, ssd.media[0], 6 * MIB), 0);
	free(unregistered);
}

static void an_overdue_command_is_aborted(void **state)
{
	struct job job;

	attach_impatiently_await(NVME_ABORT_THEN_RESET);
	ssd.holds_io = true;
	assert_int_equal(run_await(prepare(&job, NVME_READ, 0, arena, 512)), NVME_ABORTED);
	assert_int_equal(ssd.seen.aborts, 1);
}

static void assert_reset_recovers_await(const char *fault)
{
	WAIT_UNTIL(ssd.seen.enablings == 2);
	assert_non_null(strstr(nvme_last_fault(controller), fault));
	ssd.holds_io = false;
	assert_all_end_await(NVME_OK);
}

static void a_command_that_outlasts_its_abort_runs_again_after_a_reset(void **state)
{
	attach_impatiently_await(NVME_ABORT_THEN_RESET);
	ssd.ignores_aborts = true;
	start_held_writes_await(false);
	assert_reset_recovers_await("an I/O command unanswered");
	assert_int_not_equal(ssd.seen.aborts, 0);
}

static void a_timeout_can_reset_at_once(void **state)
{
	attach_impatiently_await(NVME_RESET_AT_ONCE);
	start_held_writes_await(false);
	assert_reset_recovers_await("an I/O command unanswered");
	assert_int_equal(ssd.seen.aborts, 0);
}

static void a_fatal_status_resets_the_controller(void **state)
{
	attach_await();
	start_held_writes_await(false);
	ssd_fail(&ssd);
	assert_reset_recovers_await("fatal error");
}

static void name_a_stale_command(struct nvme_completion *completion)
{
	completion->command_id ^= htole16(1 << NVME_SLOT_BITS);
}

static void name_a_slot_beyond_the_queue(struct nvme_completion *completion)
{
	completion->command_id = UINT16_MAX;
}

static void name_another_queue(struct nvme_completion *completion)
{
	completion->queue_id = htole16(2);
}

static void a_malformed_completion_resets_the_controller(void **state)
{
	void (*const spoilers[])(struct nvme_completion *) = {
		name_a_stale_command, name_a_slot_beyond_the_queue, name_another_queue};

	attach_await();
	for (size_t i = 0; i < ARRAY_SIZE(spoilers); i++) {
		ssd.spoil = spoilers[i];
		assert_works_await();
		assert_int_equal(ssd.seen.enablings, i + 2);
		assert_non_null(strstr(nvme_last_fault(controller), "not in flight"));
	}
}

static void a_controller_that_will_not_reset_has_its_function_reset(void **state)
{
	ssd.ignores_resets = true;
	ssd_fail(&ssd);
	attach_await();
	assert_int_equal(ssd.seen.function_resets, 1);
	assert_works_await();
}

static void a_request_that_fails_fast_ends_at_a_reset(void **state)
{
	attach_await();
	start_held_writes_await(true);
	ssd_fail(&ssd);
	assert_all_end_await(NVME_NO_PATH);
	/* Its buffer was the SSD's to use until then. */
	assert_int_equal(ssd.held_count, 0);
}

static void a_write_ends_only_when_the_ssd_can_no_longer_store_it(void **state)
{
	attach_await();
	start_held_writes_await(true);
	ssd.ignores_resets = true;
	ssd_fail(&ssd);
	assert_int_equal(end_await(&jobs[0]), NVME_NO_PATH);
	assert_int_equal(ssd.held_count, 0);
	assert_int_equal(ssd.seen.function_resets, 1);
}

static void an_ssd_that_is_detached_during_a_reset_is_still_shut_down(void **state)
{
	attach_await();
	for (unsigned int i = 0; i < 3; i++) {
		ssd_fail(&ssd);
		WAIT_UNTIL(ssd.seen.enablings == i + 2 && nvme_state_of(controller) == NVME_READY);
	}
	/* By now it pauses before it tries again. */
	ssd_fail(&ssd);
	WAIT_UNTIL(!ssd.queues[0].commands);
	task_sleep_await(ticks_after_ms(5));
	nvme_detach_await(controller);
	controller = NULL;
	assert_int_equal(ssd.seen.shutdowns, 1);
}

static void an_ssd_with_no_list_and_fickle_names_keeps_its_namespaces(void **state)
{
	struct error error;

	ssd.refuses_list = ssd.forgets_names = true;
	attach_await();
	assert_int_equal(nvme_reset_await(controller, &error), 0);
	assert_works_await();
}

static void a_lasting_health_warning_is_reported_once(void **state)
{
	attach_await();
	ssd.overheated = true;
	WAIT_UNTIL(ssd.seen.log_reads);
	task_sleep_await(ticks_after_ms(20));
	assert_int_equal(ssd.seen.log_reads, 1);
}

static void an_ssd_that_is_known_to_need_a_pause_gets_it(void **state)
{
	const __le16 pm1725[] = {htole16(0x144d), htole16(0xa821)};

	attach_await();
	assert_int_equal(pwrite(ssd.device.config_fd, pm1725, sizeof(pm1725), 0), sizeof(pm1725));

	uint64_t soonest = ticks_after_ms(2000);
	nvme_detach_await(controller);
	controller = NULL;
	assert_true(ticks_now() > soonest);
}

static void removal_ends_every_request_and_lets_go_of_the_device(void **state)
{
	struct job job;

	attach_await();
	start_held_writes_await(false);
	ssd.removed = true;
	assert_all_end_await(NVME_NO_PATH);
	WAIT_UNTIL(!ssd.open);
	assert_int_equal(nvme_state_of(controller), NVME_LOST);
	assert_string_equal(nvme_last_fault(controller), "the device has been removed");
	assert_int_equal(run_await(prepare(&job, NVME_READ, 0, arena, 512)), NVME_NO_PATH);
}

static void detaching_shuts_the_ssd_down(void **state)
{
	attach_await();
	assert_works_await();
	nvme_detach_await(controller);
	controller = NULL;
	assert_int_equal(ssd.seen.shutdowns, 1);
}

static void queues_are_limited_to_what_the_ssd_grants(void **state)
{
	struct nvme_queue *more[SSD_QUEUES];
	struct error error;

	attach_await();
	for (size_t i = 0; i < SSD_QUEUES; i++)
		assert_int_equal(
			nvme_queue_open_await(controller, &reactors[1], 10000, &more[i], &error),
			i + 1 < SSD_QUEUES ? 0 : -ENOSPC);
	assert_non_null(strstr(error.text, "only 4 I/O queues"));
	nvme_queue_close_await(more[1]);
	assert_int_equal(nvme_queue_open_await(controller, &reactors[1], 1, &more[1], &error), 0);
	assert_int_equal(nvme_reset_await(controller, &error), 0);
	assert_works_await();
}

static void vanished_registers_read_as_ones(void **state)
{
	int empty = memfd_create("empty", MFD_CLOEXEC);
	struct pcie_device device = {0};
	struct error error;

	assert_int_equal(pcie_map_registers(&device, empty, 0, 8 * KIB, &error), 0);
	assert_int_equal(*(volatile uint32_t *)device.registers, UINT32_MAX);
	pcie_unmap_registers(&device);
	close(empty);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

SUITE(pcie, NEEDS_REACTORS, TEST(any_scatter_list_arrives_whole_by_pages),
      TEST(any_scatter_list_arrives_whole_by_sgls), TEST(registered_memory_is_not_copied),
      TEST(memory_that_is_unregistered_is_out_of_reach_again),
      TEST(long_requests_are_split_at_the_transfer_limit),
      TEST(flush_deallocate_and_write_zeroes_reach_their_blocks),
      TEST(bad_requests_never_reach_the_ssd), TEST(a_raw_admin_command_gets_its_data_or_its_status),
      TEST(one_doorbell_serves_all_that_a_callback_submits),
      TEST(the_reactor_sleeps_once_no_io_is_in_flight),
      TEST(requests_beyond_the_depth_wait_their_turn), TEST(copies_wait_for_the_queues_own_pages),
      TEST(an_overdue_command_is_aborted),
      TEST(a_command_that_outlasts_its_abort_runs_again_after_a_reset),
      TEST(a_timeout_can_reset_at_once), TEST(a_fatal_status_resets_the_controller),
      TEST(a_malformed_completion_resets_the_controller),
      TEST(a_controller_that_will_not_reset_has_its_function_reset),
      TEST(a_request_that_fails_fast_ends_at_a_reset),
      TEST(a_write_ends_only_when_the_ssd_can_no_longer_store_it),
      TEST(an_ssd_that_is_detached_during_a_reset_is_still_shut_down),
      TEST(an_ssd_with_no_list_and_fickle_names_keeps_its_namespaces),
      TEST(a_lasting_health_warning_is_reported_once),
      TEST(an_ssd_that_is_known_to_need_a_pause_gets_it),
      TEST(removal_ends_every_request_and_lets_go_of_the_device),
      TEST(detaching_shuts_the_ssd_down), TEST(queues_are_limited_to_what_the_ssd_grants),
      cmocka_unit_test(vanished_registers_read_as_ones))
