/*
 * Runs random changes and I/O on a store of volumes, and cuts the power at each of its writes.
 * Whatever the cut leaves must load, and must hold all that had been promised. Now and then the
 * store goes on from such a cut, or from a kill, or has its disk fail for a while.
 *
 * The seed fixes the steps and the faults, but not how the threads interleave.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bdev_modules/lvol/internal.h"
#include "tests/unit/volume_steps.h"
#include "tests/unit/write_cache.h"

#if defined(__SANITIZE_THREAD__)
enum { CUTS = 500 };
#elif defined(__SANITIZE_ADDRESS__)
enum { CUTS = 2000 };
#else
enum { CUTS = 12000 };
#endif
enum { STEPS_PER_LIFE = 250, STEPS_PER_RESTART = 12, STEPS_PER_AILMENT = 10 };

static struct simulation {
	struct random random;
	struct memory_disk disk;
	struct write_cache cache;
	struct stepper stepper;
	struct model found;
	const char *omitted_flush;
	size_t cuts; /* those at a write */
	bool has_failed;
	struct error fault;
	unsigned char live[STEP_DISK_MOST_BYTES];
	unsigned char safe[STEP_DISK_MOST_BYTES];
	unsigned char image[STEP_DISK_MOST_BYTES];
} sim;

static size_t pick(size_t limit)
{
	return random_below(&sim.random, limit);
}

static size_t disk_bytes(void)
{
	return sim.disk.bdev.block_count * sim.disk.bdev.block_size;
}

static void check_await(const struct expectation *expectation, struct blobstore *store)
{
	if (sim.has_failed || model_check_await(expectation, store, &sim.found, &sim.fault))
		return;
	sim.has_failed = true;
	error_prefix(&sim.fault, 0,
		     "%s %s: ", expectation->before == expectation->after ? "after" : "in",
		     sim.stepper.story);
}

static void check_image_await(const struct expectation *expectation, bool may_be_garbled)
{
	struct memory_disk disk = {.media = sim.image, .is_inline = true};
	struct blobstore *store;
	struct error error;

	memory_disk_register(&disk, "image", sim.disk.bdev.block_size, disk_bytes());

	int rc = blobstore_open_await(&disk.bdev, false, &store, &error);
	if (rc == 0 && !may_be_garbled && blobstore_info(store).copy_damaged &&
	    expectation->before->catalog.text[0] && expectation->after->catalog.text[0])
		rc = error_set(&error, -EUCLEAN, "a power cut is taken for damage");
	if (rc == 0 || rc == -EILSEQ) {
		check_await(expectation, store);
	} else if (!sim.has_failed) {
		sim.has_failed = true;
		error_set(&sim.fault, 0, "%s: %.700s", sim.stepper.story, error.text);
	}
	if (store)
		assert_int_equal(blobstore_close_await(store, &error), 0);
	assert_int_equal(disk.changes, 0);
	bdev_unregister_await(&disk.bdev);
}

static void cut_power_await(const struct model *before, const struct model *after)
{
	/* While a store is made or deleted it has one root, which is then not known to be one. */
	bool garbles = *before->catalog.text && *after->catalog.text && pick(2);

	write_cache_cut_power(&sim.cache, &sim.random, garbles, sim.image);
	check_image_await(&(struct expectation){before, after, true}, garbles);
}

static void attach_await(uint32_t block_size, size_t bytes)
{
	sim.disk.bdev.unexamined = true;
	memory_disk_register(&sim.disk, "disk", block_size, bytes);
	bdevs_examined_await();
}

static void detach_await(void)
{
	memory_disk_fail(&sim.disk, 0, UINT64_MAX);
	bdev_unregister_await(&sim.disk.bdev);
}

static void restart_await(void)
{
	struct stepper *stepper = &sim.stepper;
	bool cuts = pick(2);

	detach_await();
	if (cuts) {
		write_cache_cut_power(&sim.cache, &sim.random, false, sim.live);
		write_cache_stop(&sim.cache);
		write_cache_start(&sim.cache, memcpy(sim.safe, sim.live, sizeof(sim.live)),
				  sizeof(sim.safe));
	} else {
		write_cache_kill(&sim.cache, sim.live);
	}
	attach_await(sim.disk.bdev.block_size, disk_bytes());
	check_await(&(struct expectation){&stepper->before, &stepper->after,
					  cuts || stepper->is_ailing},
		    stepper_store(stepper));
	/* What has been seen must not be taken back. */
	stepper->after = sim.found;
	for (size_t i = 0; i < MODEL_VOLUMES; i++)
		model_settle_volume(&stepper->after.volumes[i]);
}

/* Goes through what the step did to the disk. With `restarts`, it stops somewhere on the way. */
static void review_await(bool restarts)
{
	const struct stepper *stepper = &sim.stepper;
	const struct disk_event *event;
	struct disk_events events;

	memory_disk_take_events(&sim.disk, &events);
	STAILQ_FOREACH(event, &events, link) {
		write_cache_follow(&sim.cache, event);
		if (event->kind != WRITE_BEGINS || stepper->is_undone)
			continue;
		cut_power_await(&stepper->before, &stepper->after);
		sim.cuts++;
		if (restarts && pick(6) == 0)
			break;
	}
	disk_events_free(&events);
	if (!event)
		cut_power_await(&stepper->after, &stepper->after);
	if (restarts && !sim.has_failed)
		restart_await();
}

/* What a deleted volume could have left. */
static void soil_disk(void)
{
	memset(sim.live, 0x5a, sizeof(sim.live));
	write_cache_start(&sim.cache, memcpy(sim.safe, sim.live, sizeof(sim.live)),
			  sizeof(sim.safe));
}

static void create_store_await(void)
{
	struct error error;
	struct uuid uuid;

	soil_disk();
	sim.disk = (struct memory_disk){
		.media = sim.live,
		.unmapping = (enum unmapping)pick(UNMAPPINGS),
		.is_inline = pick(4) == 0,
		.is_recorded = true,
		.omitted_flush = sim.omitted_flush,
		.random = {pick(UINT32_MAX)},
	};
	sim.stepper = (struct stepper){&sim.disk, &sim.random, .story = "creating the store"};
	attach_await(pick(2) ? 512 : 4096, 640 * KIB + pick(4) * 128 * KIB);

	const struct api_bdev_lvol_create_lvstore params = {
		.bdev_name = "disk",
		.lvs_name = "store",
		.cluster_sz = 4096 << pick(3),
		.clear_method = pick(3),
	};
	if (lvol_store_create_await(&params, &uuid, &error))
		fail_msg("%s", error.text);
	sim.stepper.after.catalog = catalog_of(stepper_store(&sim.stepper));
}

static void delete_store_await(void)
{
	struct stepper *stepper = &sim.stepper;
	struct error error;

	assert_int_equal(lvol_store_check_await((struct lvol_store_id){0}, "disk", &error), 0);
	assert_int_equal(
		lvol_store_delete_await((struct lvol_store_id){.name = "store"}, false, &error), 0);
	stepper->before = stepper->after;
	stepper->after = (struct model){0};
	snprintf(stepper->story, sizeof(stepper->story), "deleting the store");
}

static void live_await(size_t most_cuts)
{
	struct stepper *stepper = &sim.stepper;

	note_progress();
	create_store_await();
	review_await(false);
	for (size_t i = 0; i < STEPS_PER_LIFE && sim.cuts < most_cuts && !sim.has_failed; i++) {
		if (pick(STEPS_PER_AILMENT) == 0) {
			stepper->is_ailing = true;
			memory_disk_fail(&sim.disk, pick(8), 1);
		}
		stepper_step_await(stepper);
		check_await(&(struct expectation){&stepper->after, &stepper->after},
			    stepper_store(stepper));
		review_await(pick(STEPS_PER_RESTART) == 0);
	}
	memory_disk_fail(&sim.disk, 0, 0);
	if (!sim.has_failed) {
		delete_store_await();
		review_await(false);
	}
	detach_await();
	write_cache_stop(&sim.cache);
}

static void simulate_await(const char *omitted_flush, size_t cuts)
{
	static bool has_examiner;

	if (!has_examiner)
		bdev_examiner_register(&lvol_examiner);
	has_examiner = true;
	sim.random = random_start(0);
	sim.omitted_flush = omitted_flush;
	sim.cuts = 0;
	sim.has_failed = false;
	while (sim.cuts < cuts && !sim.has_failed)
		live_await(cuts);
}

static void no_power_cut_breaks_a_promise(void **state)
{
	simulate_await(NULL, CUTS);
	if (sim.has_failed)
		fail_msg("at cut %zu, %s", sim.cuts, sim.fault.text);
	printf("The power was cut at %zu writes\n", sim.cuts);
}

static void each_flush_that_is_left_out_is_caught(void **state)
{
	static const char *const purposes[] = {
		PURPOSE_OF_HOSTS,   "the metadata",    "a root",	 "a checkpoint",
		"a copied cluster", "zeroed clusters", "what was found",
	};

	for (size_t i = 0; i < ARRAY_SIZE(purposes); i++) {
		simulate_await(purposes[i], 50000);
		if (!sim.has_failed)
			fail_msg("nothing needs the flush for %s", purposes[i]);
		printf("Without the flush for %s, cut %zu fails\n", purposes[i], sim.cuts);
	}
}

SUITE(power_cuts, NEEDS_REACTORS, cmocka_unit_test(no_power_cut_breaks_a_promise),
      cmocka_unit_test(each_flush_that_is_left_out_is_caught))
