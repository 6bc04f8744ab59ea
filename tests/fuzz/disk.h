/* A disk whose bytes a target sets. They are on the heap, where an overrun is seen. */
#pragma once

#include "bdev/module.h"

struct fuzz_disk {
	struct bdev bdev;
	uint8_t *media;
	size_t bytes;
	bool late; /* I/O is done in the next turn, as an NVMe bdev's would be, not inside submit */
	uint64_t bad_byte; /* a read that takes it in fails; 0 for none */
};

/* Zeroes the media, which the first call allocates. */
void disk_wipe(struct fuzz_disk *disk);
/* Leaves out whatever would lie past the end. */
void disk_put(struct fuzz_disk *disk, uint64_t offset, const void *bytes, size_t count);

void disk_register(struct fuzz_disk *disk, const char *name, uint32_t block_size);
/* Has every examiner look at it, and waits for them. */
void disk_examine_await(struct fuzz_disk *disk);
