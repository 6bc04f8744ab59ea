/*
 * A GUID partition table. An input is a byte of options, the end of the MBR, the primary and the
 * backup header, and then the entries, which go wherever each header says that they are.
 */
#include <isa-l/crc.h>
#include <stdlib.h>

#include "bdev/examine.h"
#include "bdev_modules/partition/gpt_table.h"
#include "core/utf8.h"
#include "tests/fuzz/disk.h"
#include "tests/fuzz/harness.h"

enum {
	LARGE_BLOCKS = 1 << 0,
	LARGE_SECTORS = 1 << 1,
	SPOIL_PRIMARY = 1 << 2,
	SPOIL_ARRAY = 1 << 3,
	BAD_SECTOR = 1 << 4,
	MAKE_BDEVS = 1 << 5,
};

enum { DISK_BYTES = 256 * KIB, MBR_TAIL_AT = 446, MBR_TAIL_BYTES = 66 };

/* UEFI 2.10, sections 5.3.2 and 5.3.3. */
struct __attribute__((packed)) header {
	char signature[8];
	uint32_t revision, bytes, checksum, reserved;
	uint64_t own_sector, other_sector, first_usable, last_usable;
	uint8_t guid[16];
	uint64_t array_sector;
	uint32_t entry_count, entry_bytes, array_checksum;
};

struct entry {
	uint8_t type[16], guid[16];
	uint64_t first_sector, last_sector, attributes;
	uint16_t name[GPT_NAME_UNITS];
};

static struct fuzz_disk disk = {.bytes = DISK_BYTES};

static uint32_t checksum_at(uint64_t offset, uint64_t bytes)
{
	return offset < DISK_BYTES && bytes <= DISK_BYTES - offset
		       ? htole32(crc32_gzip_refl(0, disk.media + offset, bytes))
		       : 0;
}

static void put_copy(struct header header, uint64_t offset, size_t sector_bytes,
		     struct input entries, uint8_t options)
{
	uint64_t array = le64toh(header.array_sector) * sector_bytes;
	uint64_t array_bytes = (uint64_t)le32toh(header.entry_count) * le32toh(header.entry_bytes);

	disk_put(&disk, array, entries.at, entries.left);
	header.array_checksum = checksum_at(array, array_bytes) ^ (options & SPOIL_ARRAY);
	header.checksum = 0;
	disk_put(&disk, offset, &header, sizeof(header));
	header.checksum = checksum_at(offset, le32toh(header.bytes)) ^ (options & SPOIL_PRIMARY);
	disk_put(&disk, offset, &header, sizeof(header));
}

static void check_table(const struct gpt_table *table)
{
	for (const struct gpt_entry *entry = table->entries; entry < table->entries + table->count;
	     entry++) {
		CHECK(entry->bytes && entry->offset < DISK_BYTES &&
		      entry->bytes <= DISK_BYTES - entry->offset);
		CHECK(utf8_is_valid(entry->name));
		for (const struct gpt_entry *other = table->entries; other < entry; other++)
			CHECK(other->offset + other->bytes <= entry->offset ||
			      entry->offset + entry->bytes <= other->offset);
	}
}

static void run_await(struct input input)
{
	static struct gpt_table table;
	uint8_t options = input_u8(&input);
	size_t sector_bytes = options & LARGE_SECTORS ? 4096 : 512;
	struct header primary, backup;
	struct error error;

	disk_wipe(&disk);
	input_read(&input, disk.media + MBR_TAIL_AT, MBR_TAIL_BYTES);
	input_read(&input, &primary, sizeof(primary));
	input_read(&input, &backup, sizeof(backup));
	put_copy(backup, le64toh(backup.own_sector) * sector_bytes, sector_bytes, input, 0);
	put_copy(primary, sector_bytes, sector_bytes, input, options);
	disk.bad_byte = options & BAD_SECTOR ? sector_bytes << (options >> 6) : 0;

	disk_register(&disk, "disk", options & LARGE_BLOCKS ? 4096 : 512);
	if (gpt_is_announced((const char *)disk.media) &&
	    gpt_read_await(&disk.bdev, (const char *)disk.media, &table, &error) == 0)
		check_table(&table);
	if (options & MAKE_BDEVS) {
		disk_examine_await(&disk);
		fuzz_call_await("bdev_get_bdevs", "{}");
	}
	bdev_unregister_await(&disk.bdev);
	CHECK(TAILQ_EMPTY(&bdevs));
}

static void seed_table(uint8_t options)
{
	uint64_t last = DISK_BYTES / (options & LARGE_SECTORS ? 4096 : 512) - 1;
	const uint8_t mbr[MBR_TAIL_BYTES] = {[4] = 0xee, [8] = 1, [12] = 63, [64] = 0x55, 0xaa};
	const struct entry entries[] = {
		{{1}, {2}, htole64(8), htole64(15), .name = {htole16('a'), htole16(0xe9)}},
		{{1}, {3}, htole64(17), htole64(40), .name = {htole16(0xd83d), htole16(0xde00)}},
	};
	struct header header = {
		"EFI PART",
		htole32(0x10000),
		htole32(sizeof(header)),
		.own_sector = htole64(1),
		.other_sector = htole64(last),
		.first_usable = htole64(4),
		.last_usable = htole64(last - 4),
		.guid = {4},
		.array_sector = htole64(2),
		.entry_count = htole32(4),
		.entry_bytes = htole32(sizeof(struct entry)),
	};

	seed_u8(options);
	seed_bytes(mbr, sizeof(mbr));
	seed_bytes(&header, sizeof(header));
	header.own_sector = htole64(last);
	header.array_sector = htole64(last - 2);
	seed_bytes(&header, sizeof(header));
	seed_bytes(entries, sizeof(entries));
	seed_end();
}

static void seed_await(void)
{
	seed_table(0);
	seed_table(MAKE_BDEVS | LARGE_BLOCKS);
	seed_table(LARGE_BLOCKS | LARGE_SECTORS | SPOIL_PRIMARY);
}

FUZZ_TARGET(gpt, run_await, seed_await, .max_bytes = 4 * KIB, .brief_runs = 4000)
