/* The UUID of a device that was given none. Hosts remember it, so the recipe must never change. */
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "bdev_modules/file/device.h"
#include "bdev_modules/file/sysfs.h"

static struct uuid machine_uuid(void)
{
	struct line id = line_of_file("/etc/machine-id");

	if (!id.text[0])
		id = line_of_file("/var/lib/dbus/machine-id");
	if (!id.text[0])
		gethostname(id.text, sizeof(id.text) - 1);
	return uuid_derive(uuid_derive((struct uuid){0}, "basalt file device"), id.text);
}

/* The kernel's names for disks change between boots, so a link to one is not resolved. */
static struct uuid block_device_uuid(struct uuid machine, const struct file_device *device)
{
	static const char *const identifiers[] = {"wwid", "device/wwid", "dm/uuid"};
	dev_t number = device->status.st_rdev;

	for (size_t i = 0; i < ARRAY_SIZE(identifiers); i++) {
		struct line id = sysfs_disk_attribute(number, identifiers[i]);
		struct line partition = sysfs_block_attribute(number, "partition");

		if (id.text[0])
			return uuid_derive(uuid_derive(machine, id.text), partition.text);
	}
	return uuid_derive(machine, device->path);
}

struct uuid file_derive_uuid(const struct file_device *device)
{
	char canonical[PATH_MAX];

	if (file_is_block_device(device))
		return block_device_uuid(machine_uuid(), device);
	return uuid_derive(machine_uuid(),
			   realpath(device->path, canonical) ? canonical : device->path);
}
