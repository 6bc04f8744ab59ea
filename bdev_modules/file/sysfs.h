/* One-line files, in which the kernel and the system describe themselves. */
#pragma once

#include <sys/types.h>

#include "core/util.h"

/* The first line, or "" if there is none. */
struct line {
	char text[512];
};

struct line line_of_file(const char *path);
struct line sysfs_block_attribute(dev_t device, const char *name);
/* The same, but for a partition it asks the disk that holds it. */
struct line sysfs_disk_attribute(dev_t device, const char *name);
