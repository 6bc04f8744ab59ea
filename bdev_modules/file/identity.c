/* A device's WWID and default UUID. Both are remembered, so the recipes must never change. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bdev_modules/file/device.h"

static struct uuid machine_uuid(void)
{
	struct line id = line_of_file("/etc/machine-id");

	if (!id.text[0])
		id = line_of_file("/var/lib/dbus/machine-id");
	if (!id.text[0])
		gethostname(id.text, sizeof(id.text) - 1);
	return uuid_derive(uuid_derive((struct uuid){0}, "basalt file device"), id.text);
}

static struct line wwid_of(dev_t number)
{
	static const char *const attributes[] = {"wwid", "device/wwid", "dm/uuid"};
	struct line partition = sysfs_block_attribute(number, "partition");
	struct line id = {0};

	for (size_t i = 0; i < ARRAY_SIZE(attributes) && !id.text[0]; i++)
		id = sysfs_disk_attribute(number, attributes[i]);

	/* It must pass through JSON unchanged. */
	char *end = id.text;
	for (; *end; end++)
		if (*end < ' ' || *end > '~')
			*end = '_';
	if (id.text[0] && partition.text[0])
		snprintf(end, sizeof(id.text) - (size_t)(end - id.text), "-part%.8s",
			 partition.text);
	return id;
}

int file_identify(struct file_device *device, const char *expected, struct error *error)
{
	if (file_is_block_device(device))
		device->wwid = wwid_of(device->status.st_rdev);
	if (!expected || strcmp(expected, device->wwid.text) == 0)
		return 0;
	return error_set(error, -ENXIO,
			 "\"%s\" has the WWID \"%s\", not \"%.200s\"; disks can change names at "
			 "boot, so give the right one's link in /dev/disk/by-id",
			 device->path, device->wwid.text, expected);
}

struct uuid file_derive_uuid(const struct file_device *device)
{
	char canonical[PATH_MAX];

	/* The kernel's names for disks change between boots, so a link to one is not resolved. */
	if (file_is_block_device(device))
		return uuid_derive(machine_uuid(),
				   device->wwid.text[0] ? device->wwid.text : device->path);
	return uuid_derive(machine_uuid(),
			   realpath(device->path, canonical) ? canonical : device->path);
}
