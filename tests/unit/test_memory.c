#include "tests/unit/harness.h"

#include <pthread.h>
#include <sys/mman.h>

#include "core/memory.h"

/* More than any machine has, in hugepages or otherwise. */
static const size_t TOO_MANY_BYTES = (size_t)1 << 43;

static atomic_bool finished;

/* Counts the mappings that vanished. They are too large to fit the address space's small gaps. */
static void *map_and_check(void *lost)
{
	while (!finished) {
		size_t bytes = 1024 * MIB;
		void *mapped = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		for (int i = 0; i < 8; i++)
			*(size_t *)lost += msync(mapped, PAGE_BYTES, MS_ASYNC) != 0;
		munmap(mapped, bytes);
	}
	return NULL;
}

static void a_lack_of_hugepages_spares_the_mappings_of_other_threads(void **state)
{
	struct shared_memory memory;
	pthread_t thread;
	size_t lost = 0;
	int granted = 0;

	memory_start(true);
	assert_int_equal(pthread_create(&thread, NULL, map_and_check, &lost), 0);
	for (int i = 0; i < 3000; i++)
		granted += shared_memory_create(&memory, TOO_MANY_BYTES, -1) != -ENOMEM;
	finished = true;
	pthread_join(thread, NULL);
	assert_int_equal(granted, 0);
	assert_int_equal(lost, 0);
}

SUITE(memory, NEEDS_NOTHING,
      cmocka_unit_test(a_lack_of_hugepages_spares_the_mappings_of_other_threads))
