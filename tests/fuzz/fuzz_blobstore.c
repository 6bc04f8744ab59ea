/*
 * A blobstore's metadata, and the volumes or files that it describes. An input is a byte of
 * options, the start of a root, and then frames end to end. They get their checksums, and their
 * places in both copies. A store that loads must then take changes, and load again.
 */
#include <stdlib.h>

#include "blob/internal.h"
#include "blobfs/internal.h"
#include "tests/fuzz/disk.h"
#include "tests/fuzz/harness.h"

enum {
	AS_VOLUMES = 1 << 0,
	SPOIL_FIRST_ROOT = 1 << 1,
	SPOIL_SECOND_ROOT = 1 << 2,
	FOLLOW_FIRST = 1 << 3, /* open it to read, and then take it over */
	BAD_SECTOR = 1 << 4,
	DELETE_ALL = 1 << 5,
	AS_FILES = AS_VOLUMES | DELETE_ALL,
};

/* In the `reserved` of an input's frame. */
enum { NO_FIRST_COPY = 1 << 0, NO_SECOND_COPY = 1 << 1, OWN_HEADER = 1 << 2 };

enum { DISK_BYTES = MIB, CLUSTER_BYTES = 8 * KIB, BLOCK_BYTES = 512 };
enum { GIVEN_REGIONS = 2, MOST_BLOBS_USED = 8 };
#define GIVEN_ROOT_BYTES offsetof(struct disk_root, regions[GIVEN_REGIONS])

static struct fuzz_disk disk = {.bytes = DISK_BYTES};

/* Where a page of the ledger lies on the disk, by docs/blobstore.md. */
static uint64_t locate(const struct disk_root *root, unsigned int copy, uint64_t position)
{
	uint64_t cluster_bytes = le32toh(root->cluster_bytes);
	uint64_t strip = le64toh(root->generation) % 2 * COPIES + copy;

	for (const struct disk_region *region = root->regions;
	     region < root->regions + GIVEN_REGIONS; region++) {
		uint64_t first = le32toh(region->first) * cluster_bytes;
		uint64_t start = MAX(first, ROOTS_END);
		uint64_t end = MAX(first + le32toh(region->count) * cluster_bytes, start);
		uint64_t part = (end - start) / STRIPS / ROOT_BYTES * ROOT_BYTES;

		if (position < part)
			return start + strip * part + position;
		position -= part;
	}
	return DISK_BYTES;
}

/* Returns the position after it. */
static uint64_t put_frame(const struct disk_root *root, uint64_t position, struct input *input)
{
	struct disk_frame head;

	input_read(input, &head, sizeof(head));

	uint32_t flags = le32toh(head.reserved);
	const struct input records = input_take(input, le32toh(head.length) - sizeof(head));
	size_t length = sizeof(head) + records.left, padded = roundup(length, ROOT_BYTES);
	struct disk_frame *frame = calloc(1, padded);

	CHECK(frame);
	*frame = head;
	frame->reserved = 0;
	if (!(flags & OWN_HEADER)) {
		memcpy(frame->magic, FRAME_MAGIC, sizeof(frame->magic));
		frame->salt = root->salt;
		frame->session = root->session;
		frame->position = htole64(position);
		frame->length = htole32((uint32_t)length);
	}
	memcpy(frame + 1, records.at, records.left);
	frame->checksum =
		htole32(format_checksum(&frame->salt, length - offsetof(struct disk_frame, salt)));
	for (unsigned int copy = 0; copy < COPIES; copy++)
		for (size_t at = 0; at < padded && !(flags & NO_FIRST_COPY << copy);
		     at += ROOT_BYTES)
			disk_put(&disk, locate(root, copy, position + at), (char *)frame + at,
				 ROOT_BYTES);
	free(frame);
	return position + padded;
}

static void put_store(struct input input, uint8_t options)
{
	struct disk_root root = {0};

	disk_wipe(&disk);
	input_read(&input, &root, GIVEN_ROOT_BYTES);
	for (uint64_t position = 0; input.left;)
		position = put_frame(&root, position, &input);
	for (size_t copy = 0; copy < COPIES; copy++) {
		root.checksum = htole32(
			format_checksum(&root.version,
					sizeof(root) - offsetof(struct disk_root, version)) ^
			(options & SPOIL_FIRST_ROOT << copy));
		disk_put(&disk, copy * ROOT_SPACING, &root, sizeof(root));
	}
	disk.bad_byte =
		options & BAD_SECTOR ? locate(&root, 0, (size_t)(options >> 6) * ROOT_BYTES) : 0;
}

struct access {
	struct blob_io io;
	struct task *task;
};

static void access_done(struct blob_io *io, enum bdev_status status)
{
	task_wake(CONTAINER_OF(io, struct access, io)->task);
}

static int access_here_await(void *argument)
{
	struct access *access = argument;

	access->task = task_current();
	if (blob_submit(&access->io) == BDEV_PENDING)
		task_wake_await();
	return 0;
}

/* The first block of that cluster. */
static void access_await(struct blob *blob, enum bdev_op op, uint64_t cluster)
{
	static _Alignas(PAGE_BYTES) char block[FORMAT_MAX_PAGE_BYTES] = "data";
	const struct iovec data = {block, blob->store->block_size};
	struct access access = {
		{blob, cluster * blob->store->cluster_blocks, 1, &data, access_done, 1, op}};
	struct error error;

	CHECK_OK(task_run_await(&reactors[0], access_here_await, &access, &error), &error);
}

/* Any of these may be refused. */
static void use_blob_await(struct blob *blob, uint8_t options)
{
	struct blob *snapshot;
	struct error error;

	access_await(blob, BDEV_READ, 0);
	access_await(blob, BDEV_READ, blob_info(blob).clusters - 1);
	access_await(blob, BDEV_WRITE, 1);
	if (options & DELETE_ALL) {
		blob_delete_await(blob, &error);
		return;
	}
	switch (blob_info(blob).id % 4) {
	case 0:
		blob_inflate_await(blob, NULL, &error);
		break;
	case 1:
		blob_snapshot_await(blob, NULL, &snapshot, &error);
		break;
	case 2:
		blob_resize_await(blob, blob_info(blob).clusters / 2, &error);
		break;
	default:
		blob_decouple_await(blob, NULL, &error);
	}
}

static void use_store_await(uint8_t options)
{
	struct blobstore *store;
	struct blob *blob, *next;
	struct error error;

	if (blobstore_open_await(&disk.bdev, !(options & FOLLOW_FIRST), &store, &error))
		return;
	if ((options & FOLLOW_FIRST) && blobstore_take_over_await(store, &error)) {
		blobstore_close_await(store, &error);
		return;
	}
	disk.bad_byte = 0;
	next = blob_next(store, NULL);
	for (int left = MOST_BLOBS_USED; left && (blob = next); left--) {
		next = blob_next(store, blob);
		use_blob_await(blob, options);
	}
	blob_create_await(store, &(struct blob_options){.clusters = 1}, &blob, &error);
	blobstore_grow_await(store, &error);

	const struct blobstore_info before = blobstore_info(store);
	if (blobstore_check_await(store, &error))
		CHECK_OK(!strstr(error.text, "one copy"), &error);
	if (blobstore_close_await(store, &error))
		return;
	CHECK_OK(blobstore_open_await(&disk.bdev, false, &store, &error), &error);
	CHECK(blobstore_info(store).blob_count == before.blob_count &&
	      blobstore_info(store).free_clusters == before.free_clusters);
	CHECK_OK(blobstore_close_await(store, &error), &error);
}

/* A blobfs that mounts has been tidied, and must mount again with the same files. */
static void mount_twice_await(void)
{
	size_t count = 0;
	struct error error;

	for (int round = 0, rc = 0; rc == 0 && round < 2; round++) {
		struct blobfs fs = {0};

		CHECK(names_init(&fs.names) == 0);
		if ((rc = store_mount_await(&fs, "disk", false, &error)) == 0)
			rc = store_unmount_await(&fs, &error);
		CHECK(round == 0 || (rc == 0 && fs.names.count == count));
		count = fs.names.count;
		names_free(&fs.names);
	}
}

static void run_await(struct input input)
{
	uint8_t options = input_u8(&input);

	put_store(input, options);
	disk_register(&disk, "disk", BLOCK_BYTES);
	if ((options & AS_FILES) == AS_FILES) {
		mount_twice_await();
	} else if (options & AS_VOLUMES) {
		disk_examine_await(&disk);
		fuzz_call_await("bdev_lvol_get_lvstores", "{}");
		fuzz_call_await("bdev_lvol_get_lvols", "{}");
		fuzz_call_await("bdev_get_bdevs", "{}");
	} else {
		use_store_await(options);
	}
	bdev_unregister_await(&disk.bdev);
	CHECK(TAILQ_EMPTY(&bdevs));
}

/* From the store that is on the disk. */
static void seed_store(uint8_t options)
{
	const struct disk_root *root = (const void *)disk.media;

	seed_u8(options);
	seed_bytes(root, GIVEN_ROOT_BYTES);
	for (uint64_t position = 0; locate(root, 0, position) < DISK_BYTES;) {
		const struct disk_frame *frame =
			(const void *)(disk.media + locate(root, 0, position));

		if (frame->salt != root->salt)
			break;
		seed_bytes(frame, le32toh(frame->length));
		position += roundup(le32toh(frame->length), ROOT_BYTES);
	}
	seed_end();
}

static void seed_files_await(void)
{
	const struct disk_stat stat = disk_stat_of((struct blobfs_stat){.size = 100});
	const struct blob_attribute attributes[] = {
		{ATTRIBUTE_NAME, "a", 1}, {ATTRIBUTE_STAT, &stat, sizeof(stat)}, {0}};
	struct blobstore *store;
	struct blob *blob;
	struct error error;

	disk_wipe(&disk);
	disk_register(&disk, "disk", BLOCK_BYTES);
	fuzz_call_await("blobfs_create", "{'bdev_name': 'disk', 'cluster_sz': 8192}");
	CHECK_OK(blobstore_open_await(&disk.bdev, true, &store, &error), &error);
	for (size_t first = 0; first < 2; first++) {
		const struct blob_options options = {BLOB_MAX_CLUSTERS,
						     .attributes = attributes + first};

		CHECK_OK(blob_create_await(store, &options, &blob, &error), &error);
		access_await(blob, BDEV_WRITE, 2);
	}
	seed_store(AS_FILES);
	CHECK_OK(blobstore_close_await(store, &error), &error);
	bdev_unregister_await(&disk.bdev);
}

static void seed_await(void)
{
	struct blobstore *store;
	struct error error;

	seed_files_await();
	disk_wipe(&disk);
	disk_register(&disk, "disk", BLOCK_BYTES);
	fuzz_call_await("bdev_lvol_create_lvstore",
			"{'bdev_name': 'disk', 'lvs_name': 's', 'cluster_sz': 8192}");
	fuzz_call_await("bdev_lvol_create", "{'lvs_name': 's', 'lvol_name': 'a', 'size_in_mib': 1, "
					    "'thin_provision': true}");
	seed_store(0);
	fuzz_call_await("bdev_lvol_snapshot", "{'lvol_name': 's/a', 'snapshot_name': 'b'}");
	fuzz_call_await("bdev_lvol_clone", "{'snapshot_name': 's/b', 'clone_name': 'c'}");
	bdev_unregister_await(&disk.bdev);
	seed_store(AS_VOLUMES);

	disk_register(&disk, "disk", BLOCK_BYTES);
	CHECK_OK(blobstore_open_await(&disk.bdev, true, &store, &error), &error);

	struct blob *first = blob_next(store, NULL), *other;
	const struct blob_options thick = {.clusters = 3, .thick = true};
	access_await(first, BDEV_WRITE, 0);
	CHECK_OK(blob_snapshot_await(first, NULL, &other, &error), &error);
	access_await(first, BDEV_WRITE, 2);
	seed_store(FOLLOW_FIRST);
	CHECK_OK(blob_delete_await(other, &error), &error);
	CHECK_OK(blob_create_await(store, &thick, &other, &error), &error);
	seed_store(DELETE_ALL);
	CHECK_OK(blobstore_close_await(store, &error), &error);
	bdev_unregister_await(&disk.bdev);
}

static uint32_t pick(unsigned int *seed, uint32_t limit)
{
	return rand_r(seed) % 16 ? (uint32_t)rand_r(seed) % limit : UINT32_MAX - rand_r(seed) % 2;
}

static void add_any_record(struct records *records, unsigned int *seed)
{
	static const char *const names[] = {"name", "uuid", "kind", "examined", "stat"};
	uint32_t clusters = DISK_BYTES / CLUSTER_BYTES;
	uint64_t blob = (uint64_t)(int64_t)(int32_t)pick(seed, 8);

	switch (rand_r(seed) % RECORD_MAP + 1) {
	case RECORD_STORE:
		records_add_store(records, clusters, pick(seed, 3), blob);
		break;
	case RECORD_REGION:
		records_add_region(records, (struct region){pick(seed, clusters), pick(seed, 32)});
		break;
	case RECORD_BLOB:
		records_add_shape(records, blob,
				  (struct shape){pick(seed, 6), pick(seed, 16), pick(seed, 3),
						 pick(seed, BLOB_FLAGS + 1), pick(seed, 3)});
		break;
	case RECORD_SNAPSHOT:
		records_add_snapshot(records, blob, pick(seed, 16));
		break;
	case RECORD_DELETE:
		records_add_deletion(records, blob);
		break;
	case RECORD_ATTRIBUTE:
		records_add_attribute(records, blob,
				      &(struct blob_attribute){names[rand_r(seed) % 5],
							       rand_r(seed) % 4 ? ROOT_MAGIC : NULL,
							       rand_r(seed) % sizeof(ROOT_MAGIC)});
		break;
	default:
		records_add_mapping(records, blob,
				    (struct mapping){pick(seed, 4), pick(seed, clusters)});
	}
}

/* To insert or remove bytes mostly spoils all that follows, so it is done less often than this. */
static size_t mutate(uint8_t *bytes, size_t count, size_t room, unsigned int seed)
{
	struct records records = CHANGE_RECORDS();
	struct disk_frame head = {0};
	int way = rand_r(&seed) % 4;

	if (way == 0 || count < GIVEN_ROOT_BYTES)
		return LLVMFuzzerMutate(bytes, count, room);
	if (way == 1) {
		LLVMFuzzerMutate(bytes + (size_t)rand_r(&seed) % (count - 8), 8, 8);
		return count;
	}
	add_any_record(&records, &seed);
	head.length = htole32((uint32_t)(sizeof(head) + records.length));
	if (le32toh(head.length) > room - count)
		return count;
	memcpy(mempcpy(bytes + count, &head, sizeof(head)), records.bytes, records.length);
	return count + le32toh(head.length);
}

FUZZ_TARGET(blobstore, run_await, seed_await, .max_bytes = 8 * KIB, .brief_runs = 2000,
	    .mutate = mutate)
