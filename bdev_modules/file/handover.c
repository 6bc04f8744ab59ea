/* An open file passes to the successor with its locks. So does what was found out by trying it. */
#include "bdev_modules/file/device.h"
#include "bdev_modules/file/file.h"

void file_pass(struct bdev *bdev, struct heirloom *heirloom)
{
	struct file_device *device = file_of(bdev);

	heirloom_pass_descriptor(heirloom, "file", &device->fd);
	heirloom_array(heirloom, "wwid", device->wwid.text, sizeof(device->wwid.text) - 1);
	HEIRLOOM_PASS(heirloom, "block_size_given", device->block_size_given);
	HEIRLOOM_PASS(heirloom, "can_zero", device->can_zero);
	HEIRLOOM_PASS(heirloom, "direct", device->direct);
	HEIRLOOM_PASS(heirloom, "nowait", device->nowait);
	HEIRLOOM_PASS(heirloom, "block_count", bdev->block_count);
	HEIRLOOM_PASS(heirloom, "physical_block_size", bdev->physical_block_size);
	HEIRLOOM_PASS(heirloom, "synchronous", bdev->synchronous);
	HEIRLOOM_PASS(heirloom, "volatile_cache", bdev->volatile_cache);
	HEIRLOOM_PASS(heirloom, "can_unmap", bdev->can_unmap);
	HEIRLOOM_PASS(heirloom, "unmap_zeroes", bdev->unmap_zeroes);
}

void files_bequeath_failures(struct heritage *heritage)
{
	const struct bdev *bdev;

	TAILQ_FOREACH(bdev, &bdevs, link)
		if (bdev->ops->submit == file_submit && file_of(bdev)->sync_failure)
			heirloom_number(heritage_add(heritage, "failed_flush", bdev->name), "errno",
					(uint64_t)-file_of(bdev)->sync_failure);
}

void files_inherit_failures(struct heritage *heritage)
{
	for (struct heirloom *each = NULL;
	     (each = heritage_next(heritage, "failed_flush", each));) {
		const struct bdev *bdev = bdev_look_up(each->name);
		uint8_t reason = 0;

		HEIRLOOM_PASS(each, "errno", reason);
		if (heirloom_require(each, "name", bdev && bdev->ops->submit == file_submit))
			file_of(bdev)->sync_failure = -reason;
	}
}
