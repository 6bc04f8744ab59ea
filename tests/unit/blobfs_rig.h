/* For tests of blobfs, which block, and so run on a thread of their own. */
#pragma once

#include "blobfs/blobfs.h"
#include "tests/unit/memory_disk.h"

/* A test that has no parameter. */
#define THREAD_TEST(function)                                                       \
	{                                                                           \
#function, run_on_thread_await, .initial_state = (void *)(function) \
	}
void run_on_thread_await(void **function);

/* Calls a function of blobfs, adding its last argument, and expects a result. */
#define EXPECT(wanted, function, ...)                                             \
	do {                                                                      \
		struct error why = {""};                                          \
		int outcome = function(__VA_ARGS__, &why);                        \
		if (outcome != (wanted))                                          \
			fail_msg("%s gave %d: %s", #function, outcome, why.text); \
	} while (0)
#define MUST(function, ...) EXPECT(0, function, __VA_ARGS__)

void attach_disk(struct memory_disk *disk, const char *name, uint32_t block_size, size_t bytes);
void detach_disk(struct memory_disk *disk);
/* With the least cache. */
struct blobfs *mount_disk(const char *name, bool read_only);
/* No byte is zero. */
void fill_with_noise(unsigned char *data, size_t bytes, struct random *random);
