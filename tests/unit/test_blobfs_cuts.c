/*
 * Runs random calls on a blobfs, and cuts the power at each of its writes. Whatever the cut leaves
 * must mount, and show the files as they were before the call or after it. Now and then the file
 * system goes on from such a cut, or from a kill, or has its disk fail once.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/unit/blobfs_rig.h"
#include "tests/unit/write_cache.h"

#if defined(__SANITIZE_THREAD__)
enum { CUTS = 100 };
#elif defined(__SANITIZE_ADDRESS__)
enum { CUTS = 400 };
#else
enum { CUTS = 2500 };
#endif
enum { FILES = 6, NO_NAME = -1, FILE_BYTES = 300 * KIB, DISK_BYTES = 3 * MIB, DRAFTS = 6 };
enum { STEPS_PER_LIFE = 120, STEPS_PER_RESTART = 10, STEPS_PER_AILMENT = 8 };

/* What a cut may show of a file: this size, with each byte from a draft that is not too old. */
struct promise {
	int name;
	size_t size;
	unsigned int oldest_draft;
};

struct file {
	struct promise before;
	struct promise after;
	struct blobfs_file *handle; /* which it may have without a name */
	size_t size;
	unsigned int draft; /* the newest */
	unsigned char drafts[DRAFTS][FILE_BYTES];
};

static struct simulation {
	struct random random;
	struct memory_disk disk;
	struct write_cache cache;
	struct blobfs *fs;
	uint32_t cluster_bytes;
	struct file files[FILES];
	const char *story;
	bool is_ailing;
	size_t cuts;
	bool has_failed;
	struct error fault;
	struct {
		bool exists;
		size_t size;
		unsigned char data[FILE_BYTES];
	} found[FILES];
	unsigned char live[DISK_BYTES];
	unsigned char safe[DISK_BYTES];
	unsigned char image[DISK_BYTES];
} sim;

static const char *const names[FILES] = {"a", "a/b", "ab", "c", "d", "\xff"};

/* A call that meets the disk's one failure must succeed when it is made again. */
#define PERSIST(function, ...)                                       \
	do {                                                         \
		struct error first;                                  \
		if (!sim.is_ailing || function(__VA_ARGS__, &first)) \
			MUST(function, __VA_ARGS__);                 \
	} while (0)

static size_t pick(size_t limit)
{
	return random_below(&sim.random, limit);
}

/* Often near the edge of a block, a cluster or a page. */
static size_t pick_place(size_t most)
{
	size_t place = pick(most + 1), grain = (size_t)512 << pick(9);
	size_t near_edge = place / grain * grain + pick(2);

	return pick(2) ? place : MIN(near_edge, most);
}

static unsigned char *draft_of(struct file *file, unsigned int draft)
{
	return file->drafts[draft % DRAFTS];
}

static void find_files(struct blobfs *fs)
{
	for (size_t i = 0; i < FILES; i++) {
		struct blobfs_file *file;
		struct error error;

		if (!(sim.found[i].exists = blobfs_open(fs, names[i], 0, &file, &error) == 0))
			continue;
		assert_in_range(blobfs_size(file), 0, FILE_BYTES);
		MUST(blobfs_read, file, 0, sim.found[i].data, FILE_BYTES, &sim.found[i].size);
		blobfs_close(file);
	}
}

static bool keeps(struct file *file, int name, const struct promise *promise)
{
	const unsigned char *found = sim.found[name].data;

	if (sim.found[name].size != promise->size)
		return false;
	if (memcmp(found, draft_of(file, file->draft), promise->size) == 0)
		return true;
	for (size_t at = 0; at < promise->size; at++)
		for (unsigned int draft = promise->oldest_draft;
		     draft_of(file, draft)[at] != found[at];)
			if (draft++ == file->draft)
				return false;
	return true;
}

/* All names change at once, but a rename stores its file's size first. */
static bool shows_names(bool of_after, bool step_has_ended)
{
	int balance = 0;

	for (size_t i = 0; i < FILES; i++) {
		struct file *file = &sim.files[i];
		int name = of_after ? file->after.name : file->before.name;

		balance += (name != NO_NAME) - sim.found[i].exists;
		if (name != NO_NAME && !(sim.found[name].exists &&
					 (keeps(file, name, &file->after) ||
					  (!step_has_ended && keeps(file, name, &file->before)))))
			return false;
	}
	return balance == 0;
}

static void check(struct blobfs *fs, bool step_has_ended)
{
	find_files(fs);
	if (sim.has_failed || shows_names(true, step_has_ended) ||
	    (!step_has_ended && shows_names(false, false)))
		return;
	sim.has_failed = true;
	error_set(&sim.fault, 0, "%s %s", step_has_ended ? "after" : "in", sim.story);
}

static void cut_power(bool step_has_ended)
{
	const struct blobfs_options options = {BLOBFS_LEAST_CACHE_BYTES, .read_only = true};
	struct memory_disk disk = {.media = sim.image, .is_inline = true};
	struct blobfs *fs;
	struct error error;

	write_cache_cut_power(&sim.cache, &sim.random, pick(2), sim.image);
	attach_disk(&disk, "image", sim.disk.bdev.block_size, DISK_BYTES);
	if (blobfs_mount("image", &options, &fs, &error) == 0) {
		check(fs, step_has_ended);
		MUST(blobfs_unmount, fs);
	} else if (!sim.has_failed) {
		sim.has_failed = true;
		error_set(&sim.fault, 0, "%s: %.700s", sim.story, error.text);
	}
	assert_int_equal(disk.changes, 0);
	detach_disk(&disk);
}

static void crash(void)
{
	struct error error;

	memory_disk_fail(&sim.disk, 0, UINT64_MAX);
	detach_disk(&sim.disk);
	for (struct file *file = sim.files; file < sim.files + FILES; file++) {
		if (file->handle)
			blobfs_close(file->handle);
		file->handle = NULL;
	}
	blobfs_unmount(sim.fs, &error);
}

/* What has been seen must not be taken back, and no space may be lost. */
static void start_from_found(void)
{
	const struct blobfs_usage usage = blobfs_get_usage(sim.fs);
	size_t needed = 0;

	for (int i = 0; i < FILES; i++) {
		struct file *file = &sim.files[i];

		file->size = sim.found[i].exists ? sim.found[i].size : 0;
		file->after = (struct promise){sim.found[i].exists ? i : NO_NAME, file->size,
					       file->draft};
		memset(draft_of(file, file->draft), 0, FILE_BYTES);
		memcpy(draft_of(file, file->draft), sim.found[i].data, file->size);
		needed += roundup(file->size, sim.cluster_bytes);
	}
	assert_in_range(usage.total_bytes - usage.free_bytes, 0, needed);
}

static void restart(bool step_has_ended)
{
	crash();
	if (pick(2)) {
		write_cache_cut_power(&sim.cache, &sim.random, false, sim.live);
		write_cache_stop(&sim.cache);
		write_cache_start(&sim.cache, memcpy(sim.safe, sim.live, DISK_BYTES), DISK_BYTES);
	} else {
		write_cache_kill(&sim.cache, sim.live);
	}
	attach_disk(&sim.disk, "disk", sim.disk.bdev.block_size, DISK_BYTES);
	sim.fs = mount_disk("disk", false);
	check(sim.fs, step_has_ended);
	start_from_found();
}

/* Goes through what the step did to the disk. With `restarts`, it stops somewhere on the way. */
static void review(bool restarts)
{
	const struct disk_event *event;
	struct disk_events events;

	memory_disk_take_events(&sim.disk, &events);
	STAILQ_FOREACH(event, &events, link) {
		write_cache_follow(&sim.cache, event);
		if (event->kind != WRITE_BEGINS)
			continue;
		cut_power(false);
		sim.cuts++;
		if (restarts && pick(4) == 0)
			break;
	}

	bool step_has_ended = !event;
	disk_events_free(&events);
	if (step_has_ended)
		cut_power(true);
	if (restarts && !sim.has_failed)
		restart(step_has_ended);
}

static unsigned char *next_draft(struct file *file)
{
	file->draft++;
	return memcpy(draft_of(file, file->draft), draft_of(file, file->draft - 1), FILE_BYTES);
}

static void note_sync(struct file *file)
{
	file->after.size = file->size;
	file->after.oldest_draft = file->draft;
}

static struct file *file_named(int name)
{
	for (struct file *file = sim.files; file < sim.files + FILES; file++)
		if (file->after.name == name)
			return file;
	return NULL;
}

static void step_open(struct file *file)
{
	int name = (int)pick(FILES);

	sim.story = "an open";
	if (file->after.name == NO_NAME) {
		while (file_named(name))
			name = (name + 1) % FILES;
		memset(next_draft(file), 0, FILE_BYTES);
		file->size = 0;
		file->after.name = name;
		note_sync(file);
	}
	PERSIST(blobfs_open, sim.fs, names[file->after.name], BLOBFS_CREATE, &file->handle);
}

static void step_write(struct file *file)
{
	size_t offset = pick(2) ? file->size : pick_place(FILE_BYTES);
	size_t most = (size_t)1024 << pick(9), bytes = pick_place(MIN(FILE_BYTES - offset, most));
	unsigned char *data = next_draft(file) + offset;

	sim.story = "a write";
	fill_with_noise(data, bytes, &sim.random);
	if (offset == file->size && !sim.is_ailing)
		MUST(blobfs_append, file->handle, data, bytes);
	else
		PERSIST(blobfs_write, file->handle, offset, data, bytes);
	file->size = bytes ? MAX(file->size, offset + bytes) : file->size;
}

static void step_truncate(struct file *file)
{
	size_t size = pick_place(pick(3) ? file->size : FILE_BYTES);

	sim.story = "a truncate";
	PERSIST(blobfs_truncate, file->handle, size);
	memset(next_draft(file) + size, 0, FILE_BYTES - size);
	file->size = size;
	file->after.size = MIN(file->after.size, size);
}

static void step_sync(struct file *file)
{
	sim.story = "a sync";
	PERSIST(blobfs_sync, file->handle);
	note_sync(file);
}

static void step_rename(struct file *file)
{
	int name = (int)pick(FILES);
	struct file *replaced = file_named(name);

	sim.story = "a rename";
	PERSIST(blobfs_rename, sim.fs, names[file->after.name], names[name]);
	if (replaced)
		replaced->after.name = NO_NAME;
	file->after.name = name;
	note_sync(file);
}

static void step_sync_all(void)
{
	sim.story = "a sync of all";
	PERSIST(blobfs_sync_all, sim.fs);
	for (struct file *file = sim.files; file < sim.files + FILES; file++)
		if (file->after.name != NO_NAME)
			note_sync(file);
}

static void step_read(struct file *file)
{
	size_t offset = pick_place(file->size), bytes = pick_place(FILE_BYTES), got;

	sim.story = "a read";
	MUST(blobfs_read, file->handle, offset, sim.found->data, bytes, &got);
	assert_int_equal(got, MIN(bytes, file->size - offset));
	assert_memory_equal(sim.found->data, draft_of(file, file->draft) + offset, got);
}

static void step(void)
{
	struct file *file = &sim.files[pick(FILES)];
	size_t choice = pick(40);
	bool has_name = file->after.name != NO_NAME;

	for (struct file *each = sim.files; each < sim.files + FILES; each++)
		each->before = each->after;
	if (!file->handle) {
		step_open(file);
	} else if (choice < 6 || file->draft - file->after.oldest_draft == DRAFTS - 2) {
		step_sync(file);
	} else if (choice < 11) {
		step_truncate(file);
	} else if (choice < 14 && has_name) {
		step_rename(file);
	} else if (choice < 15 && has_name) {
		sim.story = "a delete";
		PERSIST(blobfs_delete, sim.fs, names[file->after.name]);
		file->after.name = NO_NAME;
	} else if (choice < 19) {
		sim.story = "a close";
		blobfs_close(file->handle);
		file->handle = NULL;
	} else if (choice < 20) {
		step_sync_all();
	} else if (choice < 25) {
		step_read(file);
	} else {
		step_write(file);
	}
}

static void begin_life(const char *omitted_flush)
{
	const struct blobfs_format_options options = {sim.cluster_bytes = 8192 << pick(4), true};
	const struct disk_event *event;
	struct disk_events events;

	memset(sim.live, 0x5a, DISK_BYTES);
	write_cache_start(&sim.cache, memcpy(sim.safe, sim.live, DISK_BYTES), DISK_BYTES);
	sim.disk = (struct memory_disk){
		.media = sim.live,
		.unmapping = (enum unmapping)pick(UNMAPPINGS),
		.is_inline = pick(4) == 0,
		.is_recorded = true,
		.omitted_flush = omitted_flush,
		.random = {pick(UINT32_MAX)},
	};
	attach_disk(&sim.disk, "disk", pick(2) ? 512 : 4096 << pick(2), DISK_BYTES);
	MUST(blobfs_format, "disk", &options);
	memory_disk_take_events(&sim.disk, &events);
	STAILQ_FOREACH(event, &events, link)
		write_cache_follow(&sim.cache, event);
	disk_events_free(&events);
	sim.fs = mount_disk("disk", false);
	find_files(sim.fs);
	start_from_found();
}

static void simulate(const char *omitted_flush, size_t cuts)
{
	sim.random = random_start(0);
	sim.cuts = 0;
	sim.has_failed = false;
	while (sim.cuts < cuts && !sim.has_failed) {
		note_progress();
		begin_life(omitted_flush);
		for (size_t i = 0; i < STEPS_PER_LIFE && sim.cuts < cuts && !sim.has_failed; i++) {
			sim.is_ailing = !omitted_flush && pick(STEPS_PER_AILMENT) == 0;
			memory_disk_fail(&sim.disk, pick(4), sim.is_ailing);
			step();
			memory_disk_fail(&sim.disk, 0, 0);
			review(!omitted_flush && pick(STEPS_PER_RESTART) == 0);
		}
		crash();
		write_cache_stop(&sim.cache);
	}
}

static void no_power_cut_breaks_a_promise(void)
{
	simulate(NULL, CUTS);
	if (sim.has_failed)
		fail_msg("at cut %zu, %s", sim.cuts, sim.fault.text);
	printf("The power was cut at %zu writes\n", sim.cuts);
}

static void a_size_needs_the_flush_of_its_data(void)
{
	simulate(PURPOSE_OF_HOSTS, 20000);
	assert_true(sim.has_failed);
	printf("Without it, cut %zu fails\n", sim.cuts);
}

SUITE(blobfs_cuts, NEEDS_REACTORS, THREAD_TEST(no_power_cut_breaks_a_promise),
      THREAD_TEST(a_size_needs_the_flush_of_its_data))
