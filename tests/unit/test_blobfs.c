/* What blobfs promises while the power stays on. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "blobfs/internal.h"
#include "core/control.h"
#include "tests/unit/blobfs_rig.h"

enum { DISK_BYTES = 32 * MIB, CLUSTER_BYTES = 64 * KIB, LONG_BYTES = 6 * MIB };

static unsigned char media[DISK_BYTES], written[LONG_BYTES], seen[LONG_BYTES];
static struct memory_disk disk;
static struct blobfs *fs;

static void start_with(size_t disk_bytes)
{
	const struct blobfs_format_options options = {CLUSTER_BYTES, .force = true};
	struct random random = random_start(0);

	disk = (struct memory_disk){.media = media};
	fill_with_noise(written, sizeof(written), &random);
	attach_disk(&disk, "disk", 512, disk_bytes);
	MUST(blobfs_format, "disk", &options);
	fs = mount_disk("disk", false);
}

static void start(void)
{
	start_with(DISK_BYTES);
}

static void remount(void)
{
	MUST(blobfs_unmount, fs);
	fs = mount_disk("disk", false);
}

static void stop(void)
{
	MUST(blobfs_unmount, fs);
	detach_disk(&disk);
}

static struct blobfs_file *open_file(const char *name)
{
	struct blobfs_file *file;

	MUST(blobfs_open, fs, name, BLOBFS_CREATE, &file);
	return file;
}

static void put(const char *name, size_t bytes)
{
	struct blobfs_file *file = open_file(name);

	MUST(blobfs_append, file, written, bytes);
	blobfs_close(file);
}

static void expect_range(struct blobfs_file *file, size_t offset, size_t bytes)
{
	size_t got;

	MUST(blobfs_read, file, offset, seen, bytes, &got);
	assert_int_equal(got, bytes);
	assert_true(memcmp(seen, written + offset, bytes) == 0);
}

static void expect_file(const char *name, size_t bytes)
{
	struct blobfs_file *file;

	MUST(blobfs_open, fs, name, 0, &file);
	assert_int_equal(blobfs_size(file), bytes);
	expect_range(file, 0, bytes);
	blobfs_close(file);
}

static uint64_t used_bytes(void)
{
	const struct blobfs_usage usage = blobfs_get_usage(fs);

	return usage.total_bytes - usage.free_bytes;
}

static void expect_listing(const char *prefix, const char *wanted)
{
	char listing[256] = "";

	for (struct blobfs_entry entry = {0}; blobfs_list_next(fs, prefix, &entry);)
		sprintf(listing + strlen(listing), "%.20s=%d ", entry.name, (int)entry.stat.size);
	assert_string_equal(listing, wanted);
}

static void files_are_listed_by_prefix_in_order(void)
{
	static const char *const names[] = {"db/b", "db", "db0", "db/", "da", "db/a"};

	start();
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		put(names[i], i);
	remount();
	expect_listing("db/", "db/=3 db/a=5 db/b=0 ");
	expect_listing("e", "");
	for (struct blobfs_entry entry = {0}; blobfs_list_next(fs, "db/", &entry);)
		MUST(blobfs_delete, fs, entry.name);
	expect_listing("", "da=4 db=1 db0=2 ");
	stop();
}

static void thousands_of_files_are_found_again(void)
{
	enum { COUNT = 3000 };
	struct blobfs_stat stat;
	char name[16];

	start();
	for (int i = 0; i < COUNT; i++) {
		sprintf(name, "%d", i);

		struct blobfs_file *file = open_file(name);
		MUST(blobfs_truncate, file, (uint64_t)i);
		blobfs_close(file);
	}
	remount();
	assert_int_equal(blobfs_get_usage(fs).file_count, COUNT);
	for (int i = 0; i < COUNT; i++) {
		sprintf(name, "%d", i);
		MUST(blobfs_look_up, fs, name, &stat);
		assert_int_equal(stat.size, i);
	}
	stop();
}

static void mistakes_are_refused_and_change_nothing(void)
{
	static char too_long[BLOBFS_MAX_NAME_BYTES + 2];
	const struct blobfs_format_options format = {0};
	const struct blobfs_options plain = {0}, tiny = {.cache_bytes = MIB};
	struct blobfs_file *file;
	struct blobfs *second;

	start();
	put("a", 10);
	memset(too_long, 'x', sizeof(too_long) - 1);
	EXPECT(-ENOENT, blobfs_open, fs, "b", 0, &file);
	EXPECT(-EINVAL, blobfs_open, fs, "", BLOBFS_CREATE, &file);
	EXPECT(-ENAMETOOLONG, blobfs_open, fs, too_long, BLOBFS_CREATE, &file);
	EXPECT(-EEXIST, blobfs_open, fs, "a", BLOBFS_EXCLUSIVE | BLOBFS_TRUNCATE, &file);
	EXPECT(-ENAMETOOLONG, blobfs_rename, fs, "a", too_long);
	EXPECT(-ENOENT, blobfs_rename, fs, "b", "a");
	EXPECT(-ENOENT, blobfs_delete, fs, too_long);
	EXPECT(-EPERM, blobfs_mount, "disk", &plain, &second);
	EXPECT(-ENODEV, blobfs_mount, "other", &plain, &second);
	EXPECT(-EINVAL, blobfs_mount, "disk", &tiny, &second);
	EXPECT(-EPERM, blobfs_format, "disk", &format);
	file = open_file("a");
	EXPECT(-EFBIG, blobfs_write, file, UINT64_MAX - 1, written, 2);
	EXPECT(-EFBIG, blobfs_truncate, file, INT64_MAX);
	EXPECT(-EBUSY, blobfs_unmount, fs);
	blobfs_close(file);
	MUST(blobfs_rename, fs, "a", too_long + 1);
	MUST(blobfs_unmount, fs);
	EXPECT(-EBUSY, blobfs_format, "disk", &format);

	uint64_t changes = disk.changes;
	fs = mount_disk("disk", true);
	expect_file(too_long + 1, 10);
	EXPECT(-EROFS, blobfs_open, fs, "b", BLOBFS_CREATE, &file);
	EXPECT(-EROFS, blobfs_open, fs, too_long + 1, BLOBFS_TRUNCATE, &file);
	EXPECT(-EROFS, blobfs_delete, fs, too_long + 1);
	stop();
	assert_int_equal(disk.changes, changes);
}

static void a_file_that_is_open_outlasts_its_name(void)
{
	start();
	put("old", 3 * (size_t)CLUSTER_BYTES);
	put("new", 10);

	struct blobfs_file *old = open_file("old");
	MUST(blobfs_rename, fs, "new", "old");
	MUST(blobfs_sync, old);
	expect_listing("", "old=10 ");
	expect_range(old, 0, 3 * (size_t)CLUSTER_BYTES);
	assert_int_equal(used_bytes(), 4 * (size_t)CLUSTER_BYTES);
	blobfs_close(old);
	assert_int_equal(used_bytes(), CLUSTER_BYTES);
	stop();
}

static void a_gap_takes_no_space_and_a_truncate_frees_some(void)
{
	const uint64_t far = UINT64_C(1) << 46;
	size_t got;

	start();

	struct blobfs_file *file = open_file("a");
	MUST(blobfs_append, file, written, 100);
	MUST(blobfs_write, file, far, "x", 1);
	MUST(blobfs_sync, file);
	assert_int_equal(used_bytes(), 2 * (size_t)CLUSTER_BYTES);
	MUST(blobfs_read, file, far - 2, seen, 10, &got);
	assert_int_equal(got, 3);
	assert_memory_equal(seen, "\0\0x", 3);
	MUST(blobfs_truncate, file, 50);
	assert_int_equal(used_bytes(), CLUSTER_BYTES);
	blobfs_close(file);
	remount();
	expect_file("a", 50);
	stop();
}

static void a_stream_is_read_ahead_and_a_random_read_is_not(void)
{
	start();
	put("a", LONG_BYTES);
	remount();

	struct blobfs_file *file = open_file("a");
	expect_range(file, 5 * MIB + 100, 1000);
	assert_int_equal(blobfs_get_usage(fs).bytes_read, 1536);
	/* Once it has begun, random reads do not break the stream. Nothing is read twice. */
	expect_range(file, 0, 32 * KIB);
	for (size_t at = 32 * KIB; at < 4 * MIB; at += 32 * KIB) {
		expect_range(file, at, 32 * KIB);
		expect_range(file, 5 * MIB, 512);
	}
	for (size_t i = 0; i < fs->cache.page_count; i++)
		job_join(&fs->cache.pages[i].job);
	assert_in_range(blobfs_get_usage(fs).bytes_read, 4 * MIB + 192 * KIB, 4 * MIB + 384 * KIB);

	uint64_t before = blobfs_get_usage(fs).bytes_read;
	expect_range(file, 4 * MIB + 64 * KIB, 1000);
	assert_int_equal(blobfs_get_usage(fs).bytes_read, before);
	/* The start has had to make way. */
	expect_range(file, 512, 512);
	assert_int_equal(blobfs_get_usage(fs).bytes_read, before + 512);
	blobfs_close(file);
	stop();
}

static void a_full_store_loses_nothing_that_it_took(void)
{
	struct error error;
	int rc = 0;

	start_with(6 * MIB);
	put("ballast", 3 * MIB);

	struct blobfs_file *file = open_file("a");
	while (rc == 0)
		rc = blobfs_append(file, written + blobfs_size(file), 5000, &error);
	assert_int_equal(rc, -ENOSPC);
	assert_string_equal(error.text,
			    "cannot append to file \"a\": bdev \"disk\" is full; delete "
			    "or shorten a file");

	size_t size = blobfs_size(file);
	MUST(blobfs_sync_all, fs);
	MUST(blobfs_delete, fs, "ballast");
	MUST(blobfs_append, file, written + size, MIB);
	blobfs_close(file);
	remount();
	expect_file("a", size + MIB);
	stop();
}

static void what_a_device_fails_to_write_is_kept_and_tried_again(void)
{
	const struct blobfs_options ample = {0};

	start();
	MUST(blobfs_unmount, fs);
	MUST(blobfs_mount, "disk", &ample, &fs);

	struct blobfs_file *file = open_file("a");
	MUST(blobfs_write, file, 0, written + 1, 4 * MIB);
	MUST(blobfs_sync, file);
	memory_disk_fail(&disk, 0, UINT64_MAX);
	MUST(blobfs_write, file, 0, written, 2 * MIB);
	EXPECT(-EIO, blobfs_write, file, 2 * MIB, written, 1);
	EXPECT(-EIO, blobfs_sync, file);
	expect_range(file, 0, 2 * MIB);
	memory_disk_fail(&disk, 0, 0);
	MUST(blobfs_truncate, file, 2 * MIB);
	blobfs_close(file);
	remount();
	expect_file("a", 2 * MIB);
	stop();
}

static void a_bad_sector_fails_only_the_reads_that_need_it(void)
{
	size_t got;

	start();
	put("a", MIB);
	remount();

	const unsigned char *place = memmem(media, DISK_BYTES, written + 200 * KIB, 512);
	struct blobfs_file *file = open_file("a");
	disk.unreadable[0].offset = (size_t)(place - media);
	disk.unreadable[0].bytes = 512;
	for (size_t at = 0; at < 200 * KIB; at += 4 * KIB)
		expect_range(file, at, 4 * KIB);
	EXPECT(-EIO, blobfs_read, file, 200 * KIB, seen, 1, &got);
	EXPECT(-EIO, blobfs_write, file, 200 * KIB, written, 1);
	MUST(blobfs_write, file, 200 * KIB, written + 200 * KIB, 4 * KIB);
	expect_file("a", MIB);
	blobfs_close(file);
	stop();
}

enum { THREADS = 12, ROUNDS = 25, ENTRY_BYTES = 1000 };

static struct blobfs_file *shared_log;

/* More threads than half of the pages, each with a stream of its own and a part in shared files. */
static void *work_beside_others(void *argument)
{
	const unsigned char id = *(const unsigned char *)argument;
	struct random random = random_start(id);
	unsigned char record[ENTRY_BYTES], *back = malloc(MIB);
	struct blobfs_file *file;
	char name[8];
	size_t got;

	sprintf(name, "%d", id);
	memset(record, id, sizeof(record));
	for (int round = 0; round < ROUNDS; round++) {
		size_t bytes = 1 + random_below(&random, 400 * KIB),
		       from = random_below(&random, bytes);

		MUST(blobfs_open, fs, name, BLOBFS_CREATE | BLOBFS_TRUNCATE, &file);
		MUST(blobfs_write, file, from, written + from, bytes - from);
		MUST(blobfs_write, file, 0, written, from);
		MUST(blobfs_append, shared_log, record, sizeof(record));
		blobfs_close(file);
		if (round % 4 == 0)
			MUST(blobfs_sync, shared_log);
		if (round % 9 == id)
			MUST(blobfs_sync_all, fs);
		if (round % 2)
			MUST(blobfs_rename, fs, name, "latest");
		MUST(blobfs_open, fs, round % 2 ? "latest" : name, 0, &file);
		from = random_below(&random, blobfs_size(file));
		MUST(blobfs_read, file, from, back, 1 + random_below(&random, 200 * KIB), &got);
		assert_true(got > 0 && memcmp(back, written + from, got) == 0);
		blobfs_close(file);
	}
	free(back);
	return NULL;
}

static void run_threads(void *(*function)(void *), void (*meanwhile)(void))
{
	pthread_t threads[THREADS];
	unsigned char ids[THREADS];

	for (size_t i = 0; i < THREADS; i++) {
		ids[i] = (unsigned char)i;
		assert_int_equal(pthread_create(&threads[i], NULL, function, &ids[i]), 0);
	}
	if (meanwhile)
		meanwhile();
	for (size_t i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

static void threads_share_files_and_a_small_cache(void)
{
	size_t records[THREADS] = {0}, got;

	start();
	shared_log = open_file("log");
	run_threads(work_beside_others, NULL);
	blobfs_close(shared_log);
	remount();
	shared_log = open_file("log");
	MUST(blobfs_read, shared_log, 0, seen, sizeof(seen), &got);
	for (const unsigned char *record = seen; record < seen + got; record += ENTRY_BYTES) {
		assert_true(*record < THREADS && memcmp(record, record + 1, ENTRY_BYTES - 1) == 0);
		records[*record]++;
	}
	for (size_t i = 0; i < THREADS; i++)
		assert_int_equal(records[i], ROUNDS);
	blobfs_close(shared_log);
	stop();
}

static void *work_until_refused(void *id)
{
	struct blobfs_file *file;
	struct error error;
	char name[8];
	int rc;

	sprintf(name, "%d", *(const unsigned char *)id);
	while ((rc = blobfs_open(fs, name, BLOBFS_CREATE | BLOBFS_TRUNCATE, &file, &error)) == 0) {
		if ((rc = blobfs_append(file, written, 300 * KIB, &error)) == 0)
			rc = blobfs_sync(file, &error);
		blobfs_close(file);
		if (rc)
			break;
	}
	assert_true(rc == -ENODEV || rc == -ECANCELED);
	return NULL;
}

static void detach_under_load(void)
{
	while (blobfs_get_usage(fs).bytes_written < 8 * MIB)
		continue;
	detach_disk(&disk);
}

static void a_device_may_go_while_it_is_in_use(void)
{
	struct error error;

	start();
	put("kept", MIB);
	MUST(blobfs_sync_all, fs);
	put("not synced", 10);
	run_threads(work_until_refused, detach_under_load);
	assert_int_equal(blobfs_unmount(fs, &error), -ENODEV);
	attach_disk(&disk, "disk", 512, DISK_BYTES);
	fs = mount_disk("disk", false);
	expect_file("kept", MIB);
	expect_file("not synced", 0);
	stop();
}

static void a_mount_takes_up_what_the_device_has_gained(void)
{
	start_with(DISK_BYTES / 2);
	put("a", MIB);
	stop();
	attach_disk(&disk, "disk", 512, DISK_BYTES);
	fs = mount_disk("disk", false);
	assert_in_range(blobfs_get_usage(fs).total_bytes, DISK_BYTES - 2 * MIB, DISK_BYTES);
	expect_file("a", MIB);
	stop();
}

static void a_device_that_is_open_elsewhere_is_written_only_with_force(void)
{
	const struct blobfs_options plain = {0}, forced = {.force = true};

	start();
	put("a", 10);
	MUST(blobfs_unmount, fs);
	disk.has_other_client = true;

	uint64_t changes = disk.changes;
	EXPECT(-EBUSY, blobfs_mount, "disk", &plain, &fs);
	fs = mount_disk("disk", true);
	expect_file("a", 10);
	MUST(blobfs_unmount, fs);
	assert_int_equal(disk.changes, changes);
	MUST(blobfs_mount, "disk", &forced, &fs);
	put("b", 10);
	MUST(blobfs_unmount, fs);
	disk.has_other_client = false;
	MUST(blobfs_mount, "disk", &plain, &fs);
	stop();
}

struct forgery {
	bool of_label;
	struct blob_attribute attribute;
	int result;
};

static int forge_await(void *argument, struct error *error)
{
	const struct forgery *forgery = argument;
	const struct blob_attribute attributes[] = {forgery->attribute, {0}};

	return blob_set_attributes_await(forgery->of_label ? blobstore_label(fs->store)
							   : blob_next(fs->store, NULL),
					 attributes, error);
}

static void impossible_attributes_are_refused_and_left_alone(void)
{
	static const struct disk_stat huge = {UINT64_MAX};
	static struct forgery forgeries[] = {
		{false, {ATTRIBUTE_NAME, "b", 1}, -EUCLEAN},
		{false, {ATTRIBUTE_NAME, "", 0}, -EUCLEAN},
		{false, {ATTRIBUTE_NAME, "x\0y", 3}, -EUCLEAN},
		{false, {ATTRIBUTE_NAME, written, BLOBFS_MAX_NAME_BYTES + 1}, -EUCLEAN},
		{false, {ATTRIBUTE_STAT}, -EUCLEAN},
		{false, {ATTRIBUTE_STAT, &huge, 8}, -EUCLEAN},
		{false, {ATTRIBUTE_STAT, &huge, sizeof(huge)}, -EUCLEAN},
		{true, {LABEL_VERSION, "2", 1}, -EPROTONOSUPPORT},
		{true, {LABEL_KIND, "lvol", 4}, -EILSEQ},
	};
	const struct blobfs_options options = {0};

	for (size_t i = 0; i < ARRAY_SIZE(forgeries); i++) {
		start_with(2 * MIB);
		put("a", 0);
		put("b", 0);
		MUST(control_call, forge_await, &forgeries[i]);
		MUST(blobfs_unmount, fs);

		uint64_t changes = disk.changes;
		EXPECT(forgeries[i].result, blobfs_mount, "disk", &options, &fs);
		assert_int_equal(disk.changes, changes);
		detach_disk(&disk);
	}
}

static void the_control_thread_is_told_not_to_block(void **state)
{
	const struct blobfs_format_options options = {0};

	EXPECT(-EDEADLK, blobfs_format, "disk", &options);
}

SUITE(blobfs, NEEDS_REACTORS, THREAD_TEST(files_are_listed_by_prefix_in_order),
      THREAD_TEST(thousands_of_files_are_found_again),
      THREAD_TEST(mistakes_are_refused_and_change_nothing),
      THREAD_TEST(a_file_that_is_open_outlasts_its_name),
      THREAD_TEST(a_gap_takes_no_space_and_a_truncate_frees_some),
      THREAD_TEST(a_stream_is_read_ahead_and_a_random_read_is_not),
      THREAD_TEST(a_full_store_loses_nothing_that_it_took),
      THREAD_TEST(what_a_device_fails_to_write_is_kept_and_tried_again),
      THREAD_TEST(a_bad_sector_fails_only_the_reads_that_need_it),
      THREAD_TEST(threads_share_files_and_a_small_cache),
      THREAD_TEST(a_device_may_go_while_it_is_in_use),
      THREAD_TEST(a_mount_takes_up_what_the_device_has_gained),
      THREAD_TEST(a_device_that_is_open_elsewhere_is_written_only_with_force),
      THREAD_TEST(impossible_attributes_are_refused_and_left_alone),
      cmocka_unit_test(the_control_thread_is_told_not_to_block))
