#include "bdev_modules/file/sysfs.h"

#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>

struct line line_of_file(const char *path)
{
	struct line line = {0};
	FILE *file = fopen(path, "re");

	if (!file)
		return line;
	if (!fgets(line.text, sizeof(line.text), file))
		line.text[0] = '\0';
	line.text[strcspn(line.text, "\n")] = '\0';
	fclose(file);
	return line;
}

static struct line read_attribute(dev_t device, const char *folder, const char *name)
{
	char path[128];

	snprintf(path, sizeof(path), "/sys/dev/block/%u:%u/%s/%s", major(device), minor(device),
		 folder, name);
	return line_of_file(path);
}

struct line sysfs_block_attribute(dev_t device, const char *name)
{
	return read_attribute(device, ".", name);
}

struct line sysfs_disk_attribute(dev_t device, const char *name)
{
	bool partition = sysfs_block_attribute(device, "partition").text[0];

	return read_attribute(device, partition ? ".." : ".", name);
}
