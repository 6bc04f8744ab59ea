/*
 * The large mappings that data lives in. Each is aligned to a huge page, and uses them if it can.
 */
#pragma once

#include "core/util.h"

void memory_start(bool hugepages);

/* Whole huge pages' worth, or NULL. `huge` says whether they are hugetlb pages. */
void *memory_map_private(size_t bytes, bool *huge);

/* Zeroed, resident memory behind a descriptor, which another process could be given. */
struct shared_memory {
	void *base;
	size_t bytes;
	int fd;
};

/*
 * Both block; run them on a worker. `numa_node` is a preference, or -1. More than
 * memory_available() is refused with -ENOMEM, where the kernel would kill a process instead.
 */
int shared_memory_create(struct shared_memory *memory, size_t bytes, int numa_node);
void shared_memory_destroy(struct shared_memory *memory);
/* Maps what another process has created, and changes none of it. Takes over `fd`, and blocks. */
int shared_memory_open(struct shared_memory *memory, int fd, size_t least_bytes);

/* Ordinary memory that the machine, and our control group, can still give. */
size_t memory_available(void);

/* Read-only zeroes, aligned for any device. */
enum { ZERO_BYTES = 1 * MIB };
const void *memory_zeroes(void);
