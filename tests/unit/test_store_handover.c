#include "bdev_modules/lvol/lvol.h"
#include "tests/unit/memory_disk.h"

/* So it is for a client that Ceph has blocklisted: flushes succeed, and reads fail. */
static void a_store_is_not_handed_on_from_a_shared_disk_that_refuses_reads(void **state)
{
	static unsigned char media[4 * MIB];
	const struct api_bdev_lvol_create_lvstore params = {
		.bdev_name = "disk", .lvs_name = "store", .cluster_sz = 64 * KIB};
	struct memory_disk disk = {.media = media};
	struct error error;
	struct uuid uuid;

	memory_disk_register(&disk, "disk", SECTOR_BYTES, sizeof(media));
	disk.bdev.shared = true;
	assert_int_equal(lvol_store_create_await(&params, &uuid, &error), 0);
	assert_int_equal(lvol_flush_await(TICKS_NEVER, &error), 0);
	disk.unreadable[0].bytes = sizeof(media);
	assert_int_equal(lvol_flush_await(TICKS_NEVER, &error), -EIO);
	assert_string_equal(error.text, "store \"store\": bdev \"disk\" cannot be read");
	bdev_unregister_await(&disk.bdev);
}

SUITE(store_handover, NEEDS_REACTORS,
      cmocka_unit_test(a_store_is_not_handed_on_from_a_shared_disk_that_refuses_reads))
