#include "core/memory.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/mman.h>
#include <numa.h>
#include <numaif.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Left to the daemon and the rest of the machine when a RAM disk takes all it may. */
enum { RESERVE_BYTES = 64 * MIB };

static bool use_hugepages;
/* Granted to creations still under way, and so perhaps not yet counted by the kernel. */
static atomic_size_t promised_bytes;

/* Never written, so every page of it is the kernel's one zero page. */
static _Alignas(PAGE_BYTES) char zeroes[ZERO_BYTES + PAGE_BYTES];

void memory_start(bool hugepages)
{
	use_hugepages = hugepages;
	/* A copy reads ahead into the next page, and takes twice as long if that is not mapped. */
	madvise(zeroes, sizeof(zeroes), MADV_POPULATE_READ);
}

const void *memory_zeroes(void)
{
	return zeroes;
}

static void *map_aligned(size_t bytes, int flags, int fd)
{
	size_t span = bytes + HUGE_PAGE_BYTES;
	char *start = mmap(NULL, span, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (start == MAP_FAILED)
		return NULL;

	size_t lead = -(uintptr_t)start % HUGE_PAGE_BYTES;
	void *mapped = mmap(start + lead, bytes, PROT_READ | PROT_WRITE, flags | MAP_FIXED, fd, 0);

	if (lead)
		munmap(start, lead);
	munmap(start + lead + bytes, HUGE_PAGE_BYTES - lead);
	/* A failure may have unmapped the middle, and another thread may own it by now. */
	if (mapped == MAP_FAILED)
		return NULL;
	madvise(mapped, bytes, MADV_HUGEPAGE);
	return mapped;
}

/* The kernel aligns these itself. */
static void *map_hugepages(size_t bytes, int flags, int fd)
{
	void *mapped = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, fd, 0);

	return mapped == MAP_FAILED ? NULL : mapped;
}

void *memory_map_private(size_t bytes, bool *huge)
{
	int flags = MAP_PRIVATE | MAP_ANONYMOUS;
	void *base = use_hugepages
			     ? map_hugepages(bytes, flags | MAP_HUGETLB | (int)MAP_HUGE_2MB, -1)
			     : NULL;

	/* A control group's limit strikes only at the first touch, and then as SIGBUS. */
	*huge = base && madvise(base, bytes, MADV_POPULATE_WRITE) == 0;
	if (*huge)
		return base;
	if (base)
		munmap(base, bytes);
	return map_aligned(bytes, flags, -1);
}

/* The number after `key` at the start of a line, or `otherwise`. */
static size_t read_figure(const char *folder, const char *name, const char *key, size_t otherwise)
{
	char path[PATH_MAX + 32], line[256];

	snprintf(path, sizeof(path), "%s/%s", folder, name);
	FILE *file = fopen(path, "re");
	if (!file)
		return otherwise;
	while (fgets(line, sizeof(line), file)) {
		if (strncmp(line, key, strlen(key)) == 0) {
			char *end;
			size_t figure = strtoull(line + strlen(key), &end, 10);

			otherwise = end > line + strlen(key) ? figure : otherwise;
			break;
		}
	}
	fclose(file);
	return otherwise;
}

/* The least room in our control group or any above it. Their file cache can be reclaimed. */
static size_t cgroup_available(void)
{
	char folder[PATH_MAX] = "/sys/fs/cgroup";
	char line[PATH_MAX / 2];
	size_t root_length = strlen(folder);
	size_t least = SIZE_MAX;
	FILE *file = fopen("/proc/self/cgroup", "re");

	if (!file)
		return least;
	while (fgets(line, sizeof(line), file))
		if (strncmp(line, "0::", 3) == 0)
			snprintf(folder + root_length, sizeof(folder) - root_length, "%.*s",
				 (int)strcspn(line + 3, "\n"), line + 3);
	fclose(file);

	for (; strlen(folder) >= root_length; *strrchr(folder, '/') = '\0') {
		size_t limit = read_figure(folder, "memory.max", "", SIZE_MAX);
		size_t used = read_figure(folder, "memory.current", "", 0);
		size_t cache = read_figure(folder, "memory.stat", "inactive_file ", 0) +
			       read_figure(folder, "memory.stat", "active_file ", 0);

		used -= MIN(used, cache);
		least = MIN(least, limit - MIN(limit, used));
	}
	return least;
}

size_t memory_available(void)
{
	size_t machine = read_figure("/proc", "meminfo", "MemAvailable:", SIZE_MAX / KIB) * KIB;
	size_t group = cgroup_available();
	size_t available = MIN(machine, group);

	return available - MIN(available, (size_t)RESERVE_BYTES);
}

static int create_resident(struct shared_memory *memory, unsigned int flags, int numa_node)
{
	memory->fd = memfd_create("basalt-ram-disk", MFD_CLOEXEC | flags);
	if (memory->fd < 0)
		return -errno;
	memory->base = NULL;
	if (ftruncate(memory->fd, (off_t)memory->bytes) == 0)
		memory->base = flags & MFD_HUGETLB
				       ? map_hugepages(memory->bytes, MAP_SHARED, memory->fd)
				       : map_aligned(memory->bytes, MAP_SHARED, memory->fd);
	if (!memory->base) {
		close(memory->fd);
		return -ENOMEM;
	}
	if (numa_node >= 0 && numa_node < (int)sizeof(long) * CHAR_BIT)
		mbind(memory->base, memory->bytes, MPOL_PREFERRED,
		      &(unsigned long){1UL << numa_node}, sizeof(long) * CHAR_BIT + 1, 0);

	/* A page at a time, since each call holds the address-space lock that reactors need. */
	for (size_t at = 0; at < memory->bytes; at += HUGE_PAGE_BYTES) {
		char *page = (char *)memory->base + at;
		size_t bytes = MIN(memory->bytes - at, HUGE_PAGE_BYTES);

		/* Shared memory gets transparent huge pages only when asked in this way. */
		if (!flags && madvise(page, PAGE_BYTES, MADV_POPULATE_WRITE) == 0)
			madvise(page, bytes, MADV_COLLAPSE);
		if (madvise(page, bytes, MADV_POPULATE_WRITE)) {
			shared_memory_destroy(memory);
			return -ENOMEM;
		}
	}
	return 0;
}

int shared_memory_create(struct shared_memory *memory, size_t bytes, int numa_node)
{
	if (bytes > SIZE_MAX >> 12)
		return -ENOMEM;
	memory->bytes = roundup(bytes, HUGE_PAGE_BYTES);
	if (use_hugepages && bytes >= HUGE_PAGE_BYTES &&
	    create_resident(memory, MFD_HUGETLB | MAP_HUGE_2MB, numa_node) == 0)
		return 0;

	memory->bytes = bytes = roundup(bytes, PAGE_BYTES);
	size_t promised = atomic_fetch_add(&promised_bytes, bytes) + bytes;
	int rc = promised > memory_available() ? -ENOMEM : create_resident(memory, 0, numa_node);
	atomic_fetch_sub(&promised_bytes, bytes);
	return rc;
}

int shared_memory_open(struct shared_memory *memory, int fd, size_t least_bytes)
{
	struct stat status;

	*memory = (struct shared_memory){.fd = fd};
	if (fstat(fd, &status) == 0 && (size_t)status.st_size >= least_bytes) {
		memory->bytes = (size_t)status.st_size;
		memory->base = map_aligned(memory->bytes, MAP_SHARED, fd);
	}
	if (!memory->base) {
		close(fd);
		return -ENOMEM;
	}
	/* Only the page tables are new. What this leaves out, a reactor faults in. */
	for (size_t at = 0; at < memory->bytes; at += HUGE_PAGE_BYTES)
		madvise((char *)memory->base + at, MIN(memory->bytes - at, HUGE_PAGE_BYTES),
			MADV_POPULATE_READ);
	return 0;
}

void shared_memory_destroy(struct shared_memory *memory)
{
	/* In pieces, for the same lock. Closing, which frees the pages, does not take it. */
	for (size_t at = 0; at < memory->bytes; at += 32 * MIB)
		munmap((char *)memory->base + at, MIN(memory->bytes - at, 32 * MIB));
	close(memory->fd);
}
